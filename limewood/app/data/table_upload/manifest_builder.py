"""Preview uploaded tables, and build a manifest and a study from the user's choices. This module does not use Shiny."""

import os
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from explainers.bullets import hamby
from explainers.bullets.simulation import make_bullet_glossary
from explainers.core.dates import check_max_year
from explainers.core.errors import InputError, format_list
from explainers.core.schema import match_columns
from explainers.io.formats.sheet_selection import SheetHints
from explainers.io.reader import Reading, match_column_names, open_table
from explainers.io.table import Table
from explainers.models.serialization.loader import load_model
from explainers.models.validation import resolve_fitted_family
from explainers.runtime.progress import report
from explainers.sources.archive import make_study_archive
from explainers.sources.case_ids import get_id_candidates, guess_case_id
from explainers.sources.column_plan import apply_column_overrides
from explainers.sources.manifest import ColumnEntry, Manifest, parse_name_list, validate_manifest
from explainers.sources.source import StudySource
from explainers.sources.table_loader import get_cases_sheet_in, open_cases
from explainers.sources.table_study import build_study
from explainers.studies.construction.column_roles import ColumnGuess, exclude_dates, guess_columns
from explainers.studies.construction.frames import get_used_columns
from explainers.studies.metadata import SAVED_STUDY_DIRECTORY
from explainers.studies.study import Study

MULTI_COLUMN_ROLES = ("feature", "left out")  # Any other role is assigned to at most one column.
PREVIEW_ROW_COUNT = 5


@dataclass(frozen=True)
class TablePreview:
    """The summary of a table that stays in memory while the user configures its columns.

    `head` holds the first rows. `missing_counts` and `guesses` are keyed by column name. `sheet_title` is None unless
    the file is a workbook. `id_candidates` are the columns that only a table of cases has and that can identify its
    rows, and `guessed_id` is the default among them.
    """

    head: pd.DataFrame
    row_count: int
    missing_counts: dict[str, int]
    notes: list[str]
    guesses: dict[str, ColumnGuess] = field(default_factory=dict)
    sheet_title: str | None = None
    id_candidates: list[str] = field(default_factory=list)
    guessed_id: str | None = None

    @classmethod
    def from_table(cls, table: Table, frame: pd.DataFrame, **fields: Any) -> "TablePreview":
        """Summarize `table`, whose `to_frame()` is `frame`. `fields` are the optional fields."""
        head = frame.head(PREVIEW_ROW_COUNT).copy()
        notes = [*table.layout_notes, *table.describe_conversions()]
        sheet_title = table.sheet.title if table.sheet else None
        return cls(head, len(frame), frame.isna().sum().to_dict(), notes, sheet_title=sheet_title, **fields)


def read_table_preview(path: Path, reading: Reading, cases_path: Path | None, cases_sheet: str | None) -> TablePreview:
    """Read the reference table at `path`, and guess each column's type and role.

    If `cases_path` and `cases_sheet` refer to a sheet of the same workbook, that sheet is not chosen for the table.
    """
    report(f"Reading {path.name}")
    table = open_table(path, reading, hints=SheetHints(used_title=get_cases_sheet_in(path, cases_path, cases_sheet)))
    frame = table.to_frame()
    return TablePreview.from_table(table, frame, guesses=guess_columns(frame))


def read_cases_preview(
    files: "UploadedFiles", reading: Reading, sheet: str | None, reference: TablePreview
) -> TablePreview:
    """Read the cases from `files.cases` or, if that is None, from `sheet` of the table's workbook."""
    table = open_cases(files.cases or files.table, sheet, reading, reference.head, files.table, reference.sheet_title)
    ids = get_id_candidates(table, reference.head)
    return TablePreview.from_table(table, table.to_frame(), id_candidates=list(ids), guessed_id=guess_case_id(ids))


def read_model_columns(path: Path) -> list[str]:
    """Return the columns that the model file at `path` uses, or an empty list if it stores no column names."""
    report(f"Reading {path.name}")
    return get_used_columns(resolve_fitted_family(load_model(path, trust_pickle=False)))


def match_rtrees_columns(table: TablePreview) -> list[str]:
    """Return the names in `table` of the features that rtrees uses.

    Raises InputError if one is missing, or if rtrees is not installed.
    """
    names = list(make_bullet_glossary())
    if missing := find_missing_columns(names, table):
        raise InputError(f"To be scored with rtrees, the table also needs {format_list(missing, len(names))}.")
    if not hamby.is_installed():
        raise InputError("rtrees comes with the Hamby study. Fetch that first, with the button above.")
    return match_columns(table.head, names, "The table")


def find_missing_columns(names: list[str], table: TablePreview) -> list[str]:
    """Return the `names` that match no column of `table`."""
    present = match_column_names(names, table.head)
    return [name for name in names if name not in present]


@dataclass(frozen=True)
class ColumnChoices:
    """The user's overrides of the guessed columns, by column name. `levels` holds the raw comma-separated text."""

    target: str = ""
    roles: Mapping[str, str] = field(default_factory=dict)
    types: Mapping[str, str] = field(default_factory=dict)
    levels: Mapping[str, str] = field(default_factory=dict)

    def with_role(self, name: str, role: str) -> "ColumnChoices":
        """Assign `role` to the column `name`. A single-column role is removed from the column that had it."""
        roles = {column: old for column, old in self.roles.items() if old != role or role in MULTI_COLUMN_ROLES}
        return replace(self, roles=roles | {name: role})

    def with_type(self, name: str, column_type: str) -> "ColumnChoices":
        return replace(self, types={**self.types, name: column_type})

    def with_levels(self, name: str, levels: str) -> "ColumnChoices":
        return replace(self, levels={**self.levels, name: levels})

    def resolve_columns(
        self, table: TablePreview, model_columns: Sequence[str], has_model: bool = False
    ) -> dict[str, ColumnGuess]:
        """Return each column's type and role: the guess, aligned with the model and then overridden by these choices.

        `model_columns` are the model's columns, or empty if it stores no names. If `has_model` is true, dates are
        left out by default.
        """
        guesses = exclude_dates(table.guesses) if has_model else table.guesses
        roles = {**self.roles, self.target: "target"}
        overrides = {
            name: ColumnEntry.model_validate({"role": roles.get(name), "type": self.types.get(name)})
            for name in table.guesses
        }
        return apply_column_overrides(_align_roles_with_model(guesses, model_columns), overrides)

    def to_manifest_entries(self, columns: Mapping[str, ColumnGuess]) -> dict[str, dict[str, Any]]:
        """Return the `[columns]` table of study.toml for the resolved `columns`."""
        entries = {}
        for name, column in columns.items():
            levels = parse_name_list(self.levels.get(name)) if can_have_levels(column) else []
            entries[name] = {"role": column.role, "type": self.types.get(name), "levels": levels or None}
        return entries


def can_have_levels(column: ColumnGuess) -> bool:
    return column.type == "category" and column.role == "feature"


def _align_roles_with_model(guesses: Mapping[str, ColumnGuess], model_columns: Sequence[str]) -> dict[str, ColumnGuess]:
    """Make the left-out `model_columns` features, and leave out all other features unless `model_columns` is empty."""
    aligned = dict(guesses)
    for name, guess in guesses.items():
        if guess.role == "left out" and name in model_columns:
            aligned[name] = replace(guess, role="feature", reason="The model needs it.")
        elif guess.role == "feature" and model_columns and name not in model_columns:
            aligned[name] = replace(guess, role="left out", reason="The model does not use it.")
    return aligned


def check_roles(columns: Mapping[str, ColumnGuess], model_columns: Sequence[str]) -> None:
    """Raise InputError if one of `model_columns` is left out, or if any other column is a feature."""
    if excluded := [name for name in model_columns if columns[name].role == "left out"]:
        raise InputError(
            f"The model needs {format_list(excluded)}, which cannot be left out. To do without, have a forest fitted."
        )
    if unused := [name for name, column in columns.items() if column.role == "feature" and name not in model_columns]:
        raise InputError(f"The model does not use {format_list(unused)}, which must be left out.")


@dataclass(frozen=True)
class UploadedFiles:
    table: Path
    cases: Path | None
    model: Path | None

    def get_paths_by_name(self) -> dict[str, Path]:
        """Return each file by its relative path in the study. Each has a subdirectory, since names may be equal."""
        return {f"{slot}/{path.name}": path for slot, path in vars(self).items() if path}


def build_manifest(
    files: UploadedFiles, reading: Reading, content: Mapping[str, Any], cases_sheet: str | None
) -> Manifest:
    """Return the validated manifest for `files`. `content` holds additional top-level keys of study.toml."""
    check_max_year(content.get("max_year"))
    data = {
        "reference": f"table/{files.table.name}",
        "cases": files.cases and f"cases/{files.cases.name}",
        "header": reading.header,
        "names": list(reading.names),
        "decimal": reading.decimal,
        "sheet": reading.sheet,
        "cases_sheet": cases_sheet,
    }
    models = {"models": {files.model.name: f"model/{files.model.name}"}} if files.model else {}
    return validate_manifest({"title": files.table.name, "data": data, **content, **models}, "In the choices")


def create_private_source(manifest: Manifest, files: UploadedFiles, directory: Path) -> StudySource:
    """Load the study with a private cache, and return its source.

    The files are hard-linked into `directory`, so the study stays valid when an upload is replaced. If loading fails,
    `directory` is deleted.
    """

    def load_study(model: str | None) -> Study:
        arguments = (SAVED_STUDY_DIRECTORY, "--model", model or next(iter(manifest.models)))
        return build_study(manifest, directory, model, arguments, private=True)

    source = StudySource(load_study, make_archive=partial(make_study_archive, manifest, directory))
    try:
        for name, path in files.get_paths_by_name().items():
            (directory / name).parent.mkdir()
            os.link(path, directory / name)
        source.get_study().select()
    except BaseException:
        shutil.rmtree(directory, ignore_errors=True)
        raise
    return source
