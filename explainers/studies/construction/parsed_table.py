"""A table whose values were parsed from text, and so may differ in spelling or type from the model's levels."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from explainers.io.reader import MISSING_SPELLINGS_KEY, read_table


@dataclass(frozen=True)
class ParseInfo:
    """What a study needs to know about a table from a file or a form.

    `missing_spellings` has, by column, the texts that were parsed as missing values. `is_file_order` says that the
    study's `features` are in the file's column order, which the user has not confirmed.
    """

    missing_spellings: Mapping[str, Sequence[str]] = field(default_factory=dict)
    is_file_order: bool = False
    notes: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class ParsedTable:
    """Pass this to a `Study` in place of `frame` to have its levels normalized. A plain DataFrame is never changed."""

    frame: pd.DataFrame
    parse_info: ParseInfo = field(default_factory=ParseInfo)


def resolve_table(table: Any) -> tuple[Any, ParseInfo | None]:
    """Return the data of `table`, with its `ParseInfo` if it is a path, a `ParsedTable` or from `read_table`."""
    if isinstance(table, ParsedTable):
        return table.frame, table.parse_info
    if isinstance(table, str | os.PathLike):
        frame = read_table(Path(table))
        return frame, ParseInfo(frame.attrs[MISSING_SPELLINGS_KEY], notes=frame.attrs["notes"])
    if isinstance(table, pd.DataFrame) and MISSING_SPELLINGS_KEY in table.attrs:
        return table, ParseInfo(table.attrs[MISSING_SPELLINGS_KEY])
    return table, None
