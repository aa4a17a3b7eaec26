"""Read a Parquet file, with the column types that it declares."""

import pyarrow as pa
import pyarrow.compute as pc

from explainers.core.errors import InputError, format_list, summarize_error
from explainers.core.limits import check_limit, check_unpacked_size
from explainers.io.parsing.column_types import MAX_EXACT_INTEGER, ParsedColumn
from explainers.io.parsing.grid import check_column_count


def read_parquet(data: bytes, file_name: str) -> list[tuple[str, ParsedColumn]]:
    """Return the name and values of each column in the file content `data`. A named index becomes columns."""
    try:
        table = _read_arrow_table(data, file_name)
        frame = pa.table(list(map(_cast_losslessly, table.columns)), table.column_names, metadata=table.schema.metadata)
        frame = frame.to_pandas()
        frame = frame.reset_index(drop=frame.index.names == [None])
    except InputError:
        raise
    except Exception as error:  # Corrupt pandas metadata raises many types of exception.
        raise InputError(f"{file_name} cannot be read as a table: {summarize_error(error)}") from error
    texts = {
        key: pc.fill_null(column.cast(pa.string()), "")
        for key, column in zip(table.column_names, table.columns)
        if pa.types.is_decimal(column.type)
    }
    return [(str(key), ParsedColumn(values, texts.get(key))) for key, values in frame.items()]


def _read_arrow_table(data: bytes, file_name: str) -> pa.Table:
    """Decode `data` in batches, and raise `InputError` as soon as it exceeds a size limit."""
    from pyarrow.parquet import ParquetFile

    file = ParquetFile(pa.BufferReader(data))
    check_limit(file.metadata.num_rows, "rows", file_name)
    check_column_count(file.metadata.num_columns, file_name)
    row_groups = map(file.metadata.row_group, range(file.metadata.num_row_groups))
    check_unpacked_size(sum(group.total_byte_size for group in row_groups), file_name)
    batches = []
    byte_count = 0
    for batch in file.iter_batches(1024):  # Dictionary-encoded values can expand far beyond the declared size.
        batches.append(batch)
        byte_count += batch.nbytes
        check_unpacked_size(byte_count, file_name)
    table = pa.Table.from_batches(batches, file.schema_arrow)
    table.validate(full=True)
    if len(table) != file.metadata.num_rows:
        raise InputError(f"{file_name} is damaged: {len(table):,} of its {file.metadata.num_rows:,} rows can be read.")
    if nested_names := [field.name for field in table.schema if pa.types.is_nested(field.type)]:
        raise InputError(f"In {file_name}, {format_list(nested_names)} has lists or records. Give one value per cell.")
    return table


def _cast_losslessly(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Convert a decimal `column` to floats, and to text if it has integers that floats would round.

    An integer column with nulls, which pandas converts to floats, also becomes text in that case.
    """
    is_decimal = pa.types.is_decimal(column.type)
    if not is_decimal and not (pa.types.is_integer(column.type) and column.null_count):
        return column
    text = column.cast(pa.string())
    floats = text.cast(pa.float64())
    is_integer = not is_decimal or column.type.scale <= 0
    if is_integer and (pc.max(pc.abs(floats)).as_py() or 0) >= MAX_EXACT_INTEGER:
        return text
    return floats if is_decimal else column
