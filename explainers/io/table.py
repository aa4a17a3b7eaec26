"""A parsed table, with notes on how it differs from its file."""

from dataclasses import dataclass, replace

import pandas as pd

from explainers.core.errors import format_list
from explainers.io.formats.sheet_selection import SelectedSheet
from explainers.io.parsing.column_types import ParsedColumn


@dataclass(frozen=True)
class Table:
    """The parsed `columns` of a file. `layout_notes` report the skipped parts, and `sheet` is set for a workbook."""

    columns: dict[str, ParsedColumn]
    layout_notes: tuple[str, ...] = ()
    sheet: SelectedSheet | None = None

    def with_columns(self, columns: dict[str, ParsedColumn]) -> "Table":
        """Return a copy in which `columns` replace those of the same name."""
        return replace(self, columns=self.columns | columns)

    def to_frame(self) -> pd.DataFrame:
        """Return the parsed values, with rows numbered from 1."""
        frame = pd.DataFrame({name: column.values for name, column in self.columns.items()})
        frame.index = pd.RangeIndex(1, len(frame) + 1)
        return frame

    def get_units(self) -> dict[str, str]:
        return {name: column.unit for name, column in self.columns.items() if column.unit}

    def describe_conversions(self) -> list[str]:
        """Return one note per kind of conversion, which lists the affected columns."""
        notes = []
        if units := [f"{name} ({unit})" for name, unit in self.get_units().items()]:
            notes.append(f"Read as numbers with a unit: {format_list(units)}.")
        for conversion in dict.fromkeys(key for column in self.columns.values() for key in column.conversions):
            names = [name for name, column in self.columns.items() if conversion in column.conversions]
            example = self.columns[names[0]].conversions[conversion]
            notes.append(f"Read {conversion} in {format_list(names)}: {example}.")
        errors_by_column = {name: column.find_error_values() for name, column in self.columns.items()}
        if names := [name for name, errors in errors_by_column.items() if errors]:
            errors = dict.fromkeys(repr(error) for name in names for error in errors_by_column[name])
            notes.append(f"Read spreadsheet errors as missing values in {format_list(names)}: {format_list(errors)}.")
        if names := [name for name, column in self.columns.items() if column.missing_tokens]:
            tokens = dict.fromkeys(repr(token) for name in names for token in self.columns[name].missing_tokens)
            remedy = "If that is a level, spell it another way."
            notes.append(f"Read {format_list(tokens)} as missing in {format_list(names)}. {remedy}")
        return notes
