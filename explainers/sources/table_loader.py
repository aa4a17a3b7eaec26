"""Read the reference and the cases of a study consistently: with the same ids, levels and units."""

import filecmp
import zipfile
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from explainers.core import options
from explainers.core.errors import InputError, find_name_index, format_list
from explainers.io.formats.sheet_selection import SheetHints
from explainers.io.parsing.numbers import CURRENCIES
from explainers.io.reader import Reading, match_column_names, open_table
from explainers.io.table import Table
from explainers.runtime.progress import report
from explainers.sources.case_ids import get_id_candidates, guess_case_id
from explainers.sources.column_plan import ColumnPlan
from explainers.sources.levels.column_rules import resolve_column
from explainers.sources.manifest import Manifest


@dataclass(frozen=True)
class LoadedTables:
    """The parsed tables of a study, and the reader's `notes`.

    `units` has, by column of the reference, the unit that was stripped from its numbers. `case_id` is the id column of
    the cases, if the reference lacks it.
    """

    reference: pd.DataFrame
    cases: pd.DataFrame | None
    units: dict[str, str]
    notes: list[str]
    case_id: str | None = None


def get_reading(manifest: Manifest) -> Reading:
    """Return the parsing options in `manifest.data`: the header, column names, decimal mark and sheet."""
    data = manifest.data
    return Reading(data.header, tuple(data.names), data.decimal, data.sheet)


def open_reference(manifest: Manifest, directory: Path) -> Table:
    """Read the reference table. In a workbook, prefer a sheet with the columns that `manifest` names."""
    report(f"Reading {Path(manifest.data.reference).name}")
    data = manifest.data
    path = directory / data.reference
    used_title = get_cases_sheet_in(path, directory / data.cases if data.cases else None, data.cases_sheet)
    hints = SheetHints(column_names=(*manifest.columns, *(manifest.features or ())), used_title=used_title)
    return open_table(path, get_reading(manifest), hints=hints)


def get_cases_sheet_in(reference_path: Path, cases_path: Path | None, cases_sheet: str | None) -> str | None:
    """Return `cases_sheet` if it refers to the workbook at `reference_path`, else None."""
    is_shared = cases_sheet and (cases_path is None or _has_same_content(cases_path, reference_path))
    return cases_sheet if is_shared else None


def has_implicit_cases_sheet(manifest: Manifest, directory: Path) -> bool:
    """Return whether the reference's file is also the file of cases, and `data.cases_sheet` is not set."""
    data = manifest.data
    if not data.cases or data.cases_sheet:
        return False
    return _has_same_content(directory / data.cases, directory / data.reference)


def set_cases_sheet(manifest: Manifest, table: Table) -> Manifest:
    """Return `manifest` with `data.cases_sheet` set to the sheet of `table`, if that was read from a workbook."""
    if table.sheet is None:
        return manifest
    return manifest.model_copy(update={"data": manifest.data.model_copy(update={"cases_sheet": table.sheet.title})})


def resolve_cases_sheet(manifest: Manifest, directory: Path) -> Manifest:
    """Return `manifest` with the automatically selected sheet of a shared workbook as `data.cases_sheet`.

    In study.toml, the default for a shared workbook is the reference's own sheet.
    """
    path = directory / manifest.data.reference
    if not has_implicit_cases_sheet(manifest, directory) or not zipfile.is_zipfile(path):
        return manifest
    reference = open_reference(manifest, directory)
    title = reference.sheet.title if reference.sheet else None
    return set_cases_sheet(manifest, open_cases(path, None, get_reading(manifest), reference.to_frame(), path, title))


def _has_same_content(first: Path, second: Path) -> bool:
    """Compare the files by content, because uploads and saved studies hold a shared workbook twice."""
    try:
        return filecmp.cmp(first, second, shallow=False)
    except OSError:  # Reading the file reports the cause.
        return False


def open_cases(
    path: Path,
    sheet: str | None,
    reading: Reading,
    reference: pd.DataFrame,
    reference_path: Path,
    reference_title: str | None,
) -> Table:
    """Read the cases from `path`, with the `reading` and the column types of the `reference`.

    Without `sheet`, the reference's workbook yields a sheet other than `reference_title`, if one has the same
    columns. Any other workbook yields the sheet named `reading.sheet`, if it has one.
    """
    report(f"Reading {path.name}")
    hints = SheetHints(options.CASES_SHEET, tuple(reference.columns))
    is_shared = reference_title and _has_same_content(path, reference_path)
    hints = replace(hints, used_title=reference_title) if is_shared else replace(hints, preferred_title=reading.sheet)
    cases = open_table(path, replace(reading, sheet=sheet), reference, hints)
    if sheet and cases.sheet is None:
        raise InputError(options.CASES_SHEET + f" is {sheet!r}, but {path.name} is not an Excel workbook.")
    return cases


def load_tables(reference: Table, manifest: Manifest, directory: Path, plan: ColumnPlan) -> LoadedTables:
    """Read the cases, if `manifest` has any, and resolve the ids and levels of both tables as `plan` specifies."""
    columns = {name: resolve_column(reference.columns[name], rule) for name, rule in plan.rules.items()}
    reference = reference.with_columns(columns)
    frame = reference.to_frame()
    data = manifest.data
    if not data.has_cases:
        notes = [*reference.layout_notes, *reference.describe_conversions()]
        return LoadedTables(frame, None, reference.get_units(), notes)
    path, reference_path = directory / (data.cases or data.reference), directory / data.reference
    reference_title = reference.sheet.title if reference.sheet else None
    cases = open_cases(path, data.cases_sheet, get_reading(manifest), frame, reference_path, reference_title)
    names = match_column_names(list(cases.columns), frame)
    cases = _resolve_case_columns(cases, frame, names, plan)
    notes = [*reference.layout_notes, *cases.layout_notes]
    notes += dict.fromkeys([*reference.describe_conversions(), *cases.describe_conversions()])
    notes += _check_units(cases, reference, names, plan, path.name)
    has_id = any(plan.get_rule(name).kind == "id" for name in names.values())
    if case_id := _find_case_id(cases, frame, plan, has_id):
        cases = cases.with_columns({case_id: cases.columns[case_id].to_text_column()})
    return LoadedTables(frame, cases.to_frame(), reference.get_units(), notes, case_id)


def _find_case_id(cases: Table, reference: pd.DataFrame, plan: ColumnPlan, has_id: bool) -> str | None:
    """Return the id column that only the cases have. `has_id` says that they have the reference's id column."""
    if plan.case_id:
        names = list(dict.fromkeys([*cases.columns, *reference.columns]))
        return names[find_name_index(plan.case_id, names, "column")]
    return None if has_id else guess_case_id(get_id_candidates(cases, reference))


def _resolve_case_columns(cases: Table, reference: pd.DataFrame, names: dict[str, str], plan: ColumnPlan) -> Table:
    """Apply to `cases` the rules and the levels of `reference`. `names` maps their columns to the reference's."""
    columns = {}
    for name, reference_name in names.items():
        rule, values = plan.get_rule(reference_name), reference[reference_name]
        has_levels = plan.is_feature_or_target(reference_name) and (values.dtype.kind == "O" or rule.is_categorical)
        reference_levels = values.dropna().unique() if has_levels else ()
        if has_levels and rule.levels is None and values.dtype.kind in "fiu" and not (values.dropna() % 1).any():
            rule = replace(rule, levels=list(reference_levels))  # The model is trained on integers, so 01 is 1.
        columns[name] = resolve_column(cases.columns[name], rule, reference_levels)
    return cases.with_columns(columns)


def _check_units(cases: Table, reference: Table, names: dict[str, str], plan: ColumnPlan, file_name: str) -> list[str]:
    """Raise `InputError` if a feature or the target has another unit in `cases` than in `reference`.

    Returns a note on the columns that have a unit only in `reference`. `names` maps the columns of `cases` to those of
    `reference`, and `file_name` is the file of `cases`.
    """
    assumed_units = []
    for name, reference_name in names.items():
        column = cases.columns[name]
        if not plan.is_feature_or_target(reference_name) or column.values.isna().all():
            continue
        expected = reference.columns[reference_name].unit or plan.get_entry(reference_name).unit
        if not column.unit:
            if reference.columns[reference_name].unit:
                assumed_units.append(f"{name} ({expected})")
        elif column.unit != expected and (expected or column.unit not in CURRENCIES):
            state = f"is in {expected}" if expected else "has no unit"
            raise InputError(
                f"In {file_name}, {name} is in {column.unit}, but in the reference it {state}. Write both in one unit."
            )
    note = f"{file_name} gives no unit, so the reference's is assumed: {format_list(assumed_units)}."
    return [note] if assumed_units else []
