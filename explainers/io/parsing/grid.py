"""The cells of a table as text, before column types are inferred."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from explainers.core.errors import format_list
from explainers.core.limits import LIMITS, check_limit

MAX_COLUMN_COUNT = 2 * LIMITS["features"]


@dataclass(frozen=True)
class RawColumn:
    """The cells of one column. `text` is `raw` without surrounding whitespace, and "" for an empty cell.

    `native_values` has the numbers or dates that a workbook stores, with null in all other cells.
    """

    text: pa.ChunkedArray
    raw: pa.ChunkedArray
    native_values: pa.ChunkedArray | None = None

    @classmethod
    def from_raw(cls, raw: pa.ChunkedArray, native_values: pa.ChunkedArray | None = None) -> "RawColumn":
        text = pc.utf8_trim_whitespace(raw)
        return cls(raw if text.equals(raw) else text, raw, native_values)  # Share the array if nothing was trimmed.

    @cached_property
    def non_empty_mask(self) -> np.ndarray:
        return pc.binary_length(self.text).to_numpy() > 0

    def filter_rows(self, keep_mask: np.ndarray) -> "RawColumn":
        native_values = None if self.native_values is None else self.native_values.filter(keep_mask)
        return RawColumn.from_raw(self.raw.filter(keep_mask), native_values)


@dataclass(frozen=True)
class CellGrid:
    """The header and untyped columns of a file, with `notes` on what was skipped.

    `default_decimal_mark` is the usual mark of this file format, if it has one. For a worksheet, `row_numbers` has the
    number of each row, because `columns` omits the empty rows.
    """

    header: list[str] | None
    columns: list[RawColumn]
    notes: list[str]
    default_decimal_mark: str | None = "."
    row_numbers: np.ndarray | None = None


def check_column_count(column_count: int, file_name: str) -> None:
    """Raise `InputError` if `column_count` exceeds `MAX_COLUMN_COUNT`. The message states the limit on features."""
    check_limit(column_count * LIMITS["features"] / MAX_COLUMN_COUNT, "features", file_name)


def describe_skipped_texts(texts: list[str], singular: str, plural: str) -> list[str]:
    """Return one note that quotes the skipped `texts` and calls them `singular` or `plural`, or no note."""
    if not texts:
        return []
    subject = singular if len(texts) == 1 else f"{len(texts):,} {plural}"
    return [f"Left out {subject}: {format_list((repr(text[:60]) for text in texts), 3)}."]
