"""Build a `Study` from the user's tables and model file, as a `Manifest` describes them."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from explainers.bullets.simulation import make_bullet_glossary
from explainers.core import options
from explainers.core.dates import POSIX_MAX_YEAR, DateEncoder, check_max_year, describe_ambiguous_century
from explainers.core.errors import InputError, format_list
from explainers.core.messages import bind_manifest_keys, get_message
from explainers.core.schema import match_columns
from explainers.io.formats.sheet_selection import append_sheet_note
from explainers.io.parsing.column_types import is_text_column
from explainers.models.family import Family
from explainers.models.serialization.loader import load_model
from explainers.models.training.model_spec import ModelSpec
from explainers.models.validation import resolve_fitted_family
from explainers.sources.column_plan import ColumnPlan, describe_excluded_columns, plan_columns
from explainers.sources.levels.probing import PROBE_ROW_COUNT, try_predict
from explainers.sources.manifest import NAMED_MODELS, Manifest
from explainers.sources.rtrees import build_rtrees_study
from explainers.sources.table_loader import (
    LoadedTables,
    has_implicit_cases_sheet,
    load_tables,
    open_reference,
    set_cases_sheet,
)
from explainers.sources.training_data import flag_training_overlap, merge_level_variants, split_training_data
from explainers.studies.construction.column_roles import cast_column
from explainers.studies.construction.parsed_table import ParsedTable, ParseInfo
from explainers.studies.metadata import StudyMetadata
from explainers.studies.study import Study


def build_study(
    manifest: Manifest,
    directory: Path,
    model: str | None = None,
    arguments: tuple[str, ...] = (),
    trust_pickle: bool = False,
    private: bool = False,
    is_stored: bool = False,
) -> Study:
    """Build the study that `manifest` describes, from the files in `directory`.

    `model` is a name in `manifest.models`, and `arguments` select the study on the command line. `trust_pickle` is as
    in `load_study`, and `private` as in `Study`. `is_stored` says that `manifest` was read from study.toml. Notes then
    name its keys, and the defaults are those of format 1: two-digit years are 1969 to 2068, and the cases in the
    reference's workbook are the reference's sheet.
    """
    check_max_year(manifest.max_year)
    model_name = manifest.select_model(model)
    model_source = manifest.models[model_name]
    reference = open_reference(manifest, directory)
    if is_stored and has_implicit_cases_sheet(manifest, directory):
        manifest = set_cases_sheet(manifest, reference)
    is_file = model_source not in NAMED_MODELS
    family = resolve_fitted_family(load_model(directory / model_source, trust_pickle)) if is_file else None
    plan = plan_columns(reference, manifest, model_source, family)
    tables = load_tables(reference, manifest, directory, plan)
    reference_sheet = reference.sheet
    del reference  # This releases the raw text of every cell.
    metadata = StudyMetadata(
        manifest.title,
        manifest.origin,
        manifest.credit,
        tuple(manifest.caveats),
        models=tuple(manifest.models),
        model=model_name,
        cli_arguments=arguments,
        target=plan.target or StudyMetadata.target,
        class_titles=manifest.class_titles,
        notes=tuple(tables.notes),
    )
    if model_source == "rtrees":
        table, cases = _index_tables(tables, plan.find_column("id"))
        study = build_rtrees_study(table if cases is None else cases, plan.target, plan.lands, metadata, manifest)
    else:
        with append_sheet_note(reference_sheet):
            _cast_features(tables.reference, plan)
            max_year = manifest.max_year or (POSIX_MAX_YEAR if is_stored else None)
            ambiguities = _parse_date_features(tables, plan, max_year)
            if manifest.max_year is None:
                metadata = replace(metadata, notes=(*metadata.notes, *ambiguities))
            study = _assemble_study(tables, plan, manifest.model_copy(update={"max_year": max_year}), metadata, private)
    if is_stored:
        return study.with_metadata(replace(study.metadata, notes=tuple(map(bind_manifest_keys, study.metadata.notes))))
    return study


def _cast_features(table: pd.DataFrame, plan: ColumnPlan) -> None:
    """Cast each feature in `table` to its planned type, in place."""
    for name in plan.features:
        has_text_levels = plan.get_rule(name).is_categorical and is_text_column(table[name])
        column_type = "category" if has_text_levels else plan.columns[name].type
        listed_levels = plan.get_entry(name).levels
        if plan.family and column_type == "category" and not listed_levels and table[name].dtype.kind in "fiu":
            # A Categorical would imply level codes that the user did not give.
            table[name] = table[name].astype(object)
        else:
            table[name] = cast_column(table[name], column_type, listed_levels)


def _parse_date_features(tables: LoadedTables, plan: ColumnPlan, max_year: int | None) -> list[str]:
    """Convert the date features of both `tables` in place, unless the user's model takes them as text.

    The reference determines the order of day and month. Returns a note for each column in which `max_year` resolved an
    ambiguous century.
    """
    table = tables.reference
    names = [name for name in plan.get_features_of_type("date") if not plan.get_rule(name).is_categorical]
    names = [name for name in names if table[name].dtype.kind != "M"]
    if not names or (plan.family and _can_score(plan.family, table[plan.features])):
        return []
    encoders = {}
    for name in names:
        try:
            encoders[name] = replace(DateEncoder.from_column(table[name], max_year), step_seconds=1)
        except InputError as error:
            raise InputError(f"{name} cannot be a feature. " + get_message(error)) from None
    dates = {name: encoder.parse_column(table[name]) for name, encoder in encoders.items()}
    if plan.family and not _can_score(plan.family, table.assign(**dates)[plan.features]):
        return []
    notes = []
    for name, encoder in encoders.items():
        ambiguity = describe_ambiguous_century(table[name])
        table[name] = dates[name]
        if tables.cases is not None:
            (case_column,) = match_columns(tables.cases, [name], "The table of cases")
            ambiguity = ambiguity or describe_ambiguous_century(tables.cases[case_column])
            tables.cases[case_column] = encoder.parse_column(tables.cases[case_column])
        if ambiguity and max_year:
            notes.append(f"Read the years of {name} as {max_year - 99} to {max_year}. " + ambiguity)
    return notes


def _can_score(family: Family, table: pd.DataFrame) -> bool:
    """Return whether the model scores the first rows of `table`, preferably rows without missing values."""
    complete = table.dropna()
    return try_predict(family, (complete if len(complete) else table).iloc[:PROBE_ROW_COUNT]) is not None


def _assemble_study(
    tables: LoadedTables, plan: ColumnPlan, manifest: Manifest, metadata: StudyMetadata, private: bool
) -> Study:
    """Create the `Study` from the typed `tables`. Without a model file, this holds out cases and trains a model."""
    table, cases = _index_tables(tables, plan.find_column("id"))
    target = plan.target
    notes = [*metadata.notes, *describe_excluded_columns(plan)]
    model = plan.family and plan.family.model
    if plan.family is None:
        if target is None:
            remedy = "Name the column to predict with " + options.TARGET + ", or give a model."
            raise InputError(remedy + f" Columns: {format_list(table.columns, 20)}.")
        if plan.columns[target].type == "number" and plan.task == "regression":
            table[target] = cast_column(table[target], "number")
        model = ModelSpec("logistic" if manifest.models[metadata.model] == "logistic" else "forest", plan.task)
        notes += merge_level_variants(table, [*plan.features, target])
        categories = [name for name in plan.features if name not in plan.get_features_of_type("date")]
        table, cases = split_training_data(table, cases, categories, target, plan.task == "classification")
        metadata = replace(metadata, is_held_out=True)
    glossary = _build_glossary(plan, tables.units)
    if target is not None:
        entry = glossary.get(target, {})
        metadata = replace(metadata, target=entry.get("title") or metadata.target, target_unit=entry.get("unit", ""))
    study = Study(
        model,
        ParsedTable(table, ParseInfo(is_file_order=not manifest.features)),
        None if cases is None else ParsedTable(cases),
        **_get_model_settings(manifest, plan.family),
        positive=manifest.positive,
        target=target,
        weights=plan.find_column("weight"),
        threshold=manifest.threshold,
        max_year=manifest.max_year,
        indicators=manifest.indicators,
        features=plan.model_columns,
        glossary=glossary,
        lands=plan.lands,
        metadata=replace(metadata, notes=tuple(notes)),
        private=private,
    )
    return flag_training_overlap(study) if plan.family is None and tables.cases is not None else study


def _get_model_settings(manifest: Manifest, family: Family | None) -> dict[str, Any]:
    """Return the `Study` arguments that apply only to a model file: `classes`, `missing` and `rounds`.

    If Limewood trains the model (`family` is None), they are omitted when the manifest also lists a model file.
    Otherwise they are passed, so that `Study` rejects any that is set.
    """
    if family is None and not set(manifest.models.values()) <= set(NAMED_MODELS):
        return {}
    return {"classes": manifest.classes, "missing": manifest.missing, "rounds": manifest.rounds}


def _set_id_index(table: pd.DataFrame, id_name: str | None) -> pd.DataFrame:
    if id_name is None:
        return table
    if table[id_name].isna().any():
        raise InputError(f"Row {table.index[table[id_name].isna()][0]} has no {id_name}, which is the id. Fill it in.")
    return table.set_index(id_name, drop=False).rename_axis(None)


def _index_tables(tables: LoadedTables, id_name: str | None) -> tuple[pd.DataFrame, pd.DataFrame | None]:
    """Return the reference and the cases, each indexed by its id column if it has one.

    The columns of the cases are renamed to the letter case of the reference.
    """
    table = _set_id_index(tables.reference, id_name)
    if tables.cases is None:
        return table, None
    names_by_key = {name.casefold(): name for name in table if name not in tables.cases}
    cases = tables.cases.rename(columns=lambda name: names_by_key.get(name.casefold(), name))
    return table, _set_id_index(cases, tables.case_id or (id_name if id_name in cases else None))


def _build_glossary(plan: ColumnPlan, units: dict[str, str]) -> dict[str, dict[str, str]]:
    """Merge the built-in glossary of bullet features, the detected `units` and the user's entries, in that order."""
    bullet_entries = make_bullet_glossary()
    glossary = dict(bullet_entries) if set(bullet_entries) <= set(plan.features) else {}
    for name, unit in units.items():
        glossary[name] = glossary.get(name, {}) | {"unit": unit}
    for name, entry in plan.entries.items():
        fields = entry.model_dump(include={"title", "unit", "meaning", "caveat"}, exclude_none=True)
        glossary[name] = glossary.get(name, {}) | fields
    return glossary
