"""Write tables as CSV that is safe to open in a spreadsheet, or as Parquet."""

import codecs
import io
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from pathlib import Path
from typing import IO, Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from explainers.core.atomic_write import is_stream, open_atomic
from explainers.core.errors import InputError, summarize_error

FORMULA_PREFIX = r"^[\s]*[=+\-@]|^[\t\r]"
NUMBER = r"^[+-]?\d+(\.\d+)?([eE][+-]?\d+)?$"
UNSUPPORTED_SUFFIXES = (".xlsx", ".xls", ".ods", ".json", ".html", ".feather", ".rds", ".pkl", ".gz", ".zip")


def _escape_formulas(texts: Any) -> Any:
    """Prefix an apostrophe to each value of the Arrow array `texts` that a spreadsheet would run as a formula."""
    if not (pa.types.is_string(texts.type) or pa.types.is_large_string(texts.type)):
        return texts
    distinct = texts.unique()
    formula_mask = pc.match_substring_regex(distinct, FORMULA_PREFIX)
    formula_mask = pc.and_not(formula_mask, pc.match_substring_regex(distinct, NUMBER))
    if not pc.any(formula_mask).as_py():
        return texts
    return pc.if_else(pc.is_in(texts, distinct.filter(formula_mask)), pc.utf8_replace_slice(texts, 0, 0, "'"), texts)


def to_csv_bytes(frame: pd.DataFrame, header: bool = True) -> bytes:
    """Serialize `frame` without its index as UTF-8 CSV, with numbers at full precision and formulas escaped."""
    text_dtypes = {name: "string" for name, dtype in frame.dtypes.items() if dtype.kind == "O"}
    table = pa.Table.from_pandas(frame.astype(text_dtypes), preserve_index=False, nthreads=1)
    names = _escape_formulas(pa.array(table.column_names)).to_pylist()
    needs_quotes = any(set(name) & set(',"\r\n') for name in names)
    buffer = io.BytesIO()
    if header and not needs_quotes:  # Arrow would quote every name.
        buffer.write(f"{','.join(names)}\n".encode())
    options = pyarrow.csv.WriteOptions(include_header=header and needs_quotes)
    pyarrow.csv.write_csv(pa.table([_escape_formulas(column) for column in table.columns], names), buffer, options)
    return buffer.getvalue()


def is_parquet(destination: Path | IO[bytes]) -> bool:
    return isinstance(destination, Path) and destination.suffix.lower() == ".parquet"


def check_table_suffix(destination: Path | IO[bytes]) -> None:
    """Raise `InputError` if the suffix of `destination` is that of a format other than CSV or Parquet."""
    if isinstance(destination, Path) and (suffix := destination.suffix).lower() in UNSUPPORTED_SUFFIXES:
        raise InputError(f"A table is written as CSV or Parquet, not as {suffix}. Name it {destination.stem}.csv.")


@contextmanager
def open_output(destination: Path | IO[bytes]) -> Iterator[IO[bytes]]:
    """Open the user's `destination`, atomically if it is a path, and convert write errors to `InputError`."""
    try:
        with open_atomic(destination) if isinstance(destination, Path) else nullcontext(destination) as file:
            yield file
            file.flush()
    except BrokenPipeError:  # The reader closed the pipe, as `head` does. This is not an input error.
        raise
    except OSError as error:
        name = destination if isinstance(destination, Path) else "the output"
        raise InputError(f"Could not write {name}: {error.strerror or summarize_error(error)}.") from error


def write_table(table: pd.DataFrame, destination: Path | IO[bytes]) -> None:
    """Write `table` as Parquet if `destination` ends in .parquet, and otherwise as CSV."""
    write_table_chunks([table if is_parquet(destination) else to_csv_bytes(table)], destination)


def write_table_chunks(chunks: Iterable[bytes | pd.DataFrame], destination: Path | IO[bytes]) -> None:
    """Write one table from `chunks`: data frames for a Parquet `destination`, else results of `to_csv_bytes`."""
    check_table_suffix(destination)
    with open_output(destination) as file:
        if is_parquet(destination):
            _write_parquet(chunks, file)
            return
        if isinstance(destination, Path) and not is_stream(destination):
            file.write(codecs.BOM_UTF8)  # Excel needs the byte order mark to recognize UTF-8.
        file.writelines(chunks)


def _write_parquet(frames: Iterable[pd.DataFrame], file: IO[bytes]) -> None:
    from pyarrow.parquet import ParquetWriter

    with ExitStack() as stack:
        writer = None
        for frame in frames:
            table = pa.Table.from_pandas(frame, preserve_index=False)
            writer = writer or stack.enter_context(ParquetWriter(file, table.schema))
            writer.write_table(table)
