"""Read the background rows for SHAP from a file, with the column types and levels of the study."""

from dataclasses import replace
from pathlib import Path

from explainers.core.errors import InputError
from explainers.core.messages import Option
from explainers.io.formats.sheet_selection import SheetHints
from explainers.io.reader import Reading, match_column_names, open_table
from explainers.methods.shap.background import ShapBackground
from explainers.sources.levels.column_rules import ColumnRule, resolve_column
from explainers.studies.construction.parsed_table import ParsedTable
from explainers.studies.study import Study

BACKGROUND_SHEET = Option(*["--background-sheet"] * 3)  # Only the command line reads a background from a file.


def read_background(
    study: Study, file: str, reading: Reading, sheet: str | None = None
) -> tuple[ShapBackground, list[str]]:
    """Return the background in `file`, and the reader's notes.

    `reading` has the options of the study's own table, and `sheet` names the sheet of `file`.
    """
    if not Path(file).is_file():
        raise InputError(f"There is no file {file!r}. The background is reference, known:CLASS or a table.")
    reference = study.reference[study.features]
    hints = SheetHints(BACKGROUND_SHEET, tuple(study.features), preferred_title=reading.sheet)
    table = open_table(Path(file), replace(reading, sheet=sheet), reference, hints)
    level_columns = {}
    for name, reference_name in match_column_names(list(table.columns), reference).items():
        feature = study.schema[reference_name]
        column = table.columns[name]
        if feature.levels is not None:
            level_columns[name] = resolve_column(column, ColumnRule("category", feature.levels))
        elif column.unit and feature.unit and column.unit != feature.unit:
            mismatch = f"{name} is in {column.unit}, but in the reference it is in {feature.unit}"
            raise InputError(f"In {file}, {mismatch}. Write both in one unit.")
    table = table.with_columns(level_columns)
    background = ShapBackground.from_table(study, ParsedTable(table.to_frame()), file)
    return background, [*table.layout_notes, *table.describe_conversions(), *background.level_notes]
