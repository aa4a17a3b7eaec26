"""Decide the role, type and parsing rule of each column, from the manifest, the data and the model."""

from dataclasses import dataclass, field, replace

import pandas as pd

from explainers.bullets.land_columns import LAND_ROLES
from explainers.core.errors import InputError, find_name_index, format_list
from explainers.core.limits import check_limit
from explainers.core.schema import match_columns
from explainers.io.formats.sheet_selection import append_sheet_note
from explainers.io.table import Table
from explainers.models.family import Family
from explainers.models.pipelines.ignored_columns import hide_ignored_columns
from explainers.models.training.model_spec import Task, infer_task
from explainers.sources.levels.column_rules import ColumnRule
from explainers.sources.levels.resolution import infer_feature_rules
from explainers.sources.manifest import TRAINABLE_MODELS, ColumnEntry, Manifest
from explainers.studies.construction.column_roles import (
    UNUSED_DATE,
    ColumnGuess,
    cast_column,
    describe_excluded_column,
    exclude_dates,
    guess_columns,
)
from explainers.studies.construction.frames import get_used_columns

TASKS_BY_TYPE: dict[str | None, Task] = {"number": "regression", "category": "classification"}


@dataclass(frozen=True)
class ColumnPlan:
    """The role and type of each column of the reference. `family` is None unless the model is a file.

    `entries` are the user's settings, and `columns` the resolved types and roles. `model_columns` are the model's
    inputs in its order: the `features`, and the columns that it ignores. `case_id` is an id column that the user named
    and that the reference lacks. `rules` has the columns whose values may differ from the parsed ones.
    """

    family: Family | None
    entries: dict[str, ColumnEntry]
    columns: dict[str, ColumnGuess]
    features: list[str]
    model_columns: list[str]
    case_id: str | None
    task: Task | None = None
    rules: dict[str, ColumnRule] = field(default_factory=dict)

    def get_entry(self, name: str) -> ColumnEntry:
        return self.entries.get(name, ColumnEntry())

    def get_rule(self, name: str) -> ColumnRule:
        return self.rules.get(name, ColumnRule())

    def is_feature_or_target(self, name: str) -> bool:
        return name in self.features or self.columns[name].role == "target"

    def find_column(self, role: str) -> str | None:
        """Return the name of the column with `role`, or None."""
        return next((name for name, column in self.columns.items() if column.role == role), None)

    def get_features_of_type(self, column_type: str) -> list[str]:
        return [name for name in self.features if self.columns[name].type == column_type]

    @property
    def target(self) -> str | None:
        return self.find_column("target")

    @property
    def lands(self) -> dict[str, str]:
        """The column name for each of the `LAND_ROLES` that is assigned."""
        return {role: name for role in LAND_ROLES if (name := self.find_column(role))}


def plan_columns(reference: Table, manifest: Manifest, model_source: str, family: Family | None) -> ColumnPlan:
    """Return the plan for the columns of `reference`. `model_source` is one of `NAMED_MODELS` or a file name."""
    with append_sheet_note(reference.sheet):
        plan = _resolve_roles(reference.to_frame(), manifest, model_source, family)
    return replace(plan, rules=_make_column_rules(reference, manifest, plan))


def _resolve_roles(table: pd.DataFrame, manifest: Manifest, model_source: str, family: Family | None) -> ColumnPlan:
    """Return the plan without its `rules`."""
    case_id = _find_case_only_id(table, manifest)
    entries = {_resolve_column_name(table, name): entry for name, entry in manifest.columns.items() if name != case_id}
    guesses = guess_columns(table)
    if not (manifest.dates and model_source in TRAINABLE_MODELS):
        guesses = exclude_dates(guesses)
    columns = apply_column_overrides(guesses, entries)
    model_columns = [name for name, column in columns.items() if column.role == "feature"]
    if manifest.features:
        model_columns = _resolve_feature_list(table, manifest.features, columns)
    features = model_columns
    if family and family.columns:
        features = model_columns = match_columns(table, get_used_columns(family), "The table")
        family, _ = hide_ignored_columns(family, table, family.columns)
    elif family and family.column_count == len(model_columns):
        family, features = hide_ignored_columns(family, table, model_columns)
    check_limit(len(features), "features", "The study")
    plan = ColumnPlan(family, entries, columns, features, model_columns, case_id)
    if not (target := plan.target):
        return plan
    labels = table[target]
    if columns[target].type == "number" and model_source in TRAINABLE_MODELS:
        labels = cast_column(labels, "number")  # Text among the numbers is an error, and must not make them classes.
    return replace(plan, task=manifest.task or TASKS_BY_TYPE.get(plan.get_entry(target).type) or infer_task(labels))


def _find_case_only_id(reference: pd.DataFrame, manifest: Manifest) -> str | None:
    """Return the id column that `manifest` names, if `reference` lacks it and there are cases that may have it."""
    id_names = [name for name, entry in manifest.columns.items() if entry.role == "id"]
    if manifest.data.has_cases and len(id_names) == 1:
        try:
            _resolve_column_name(reference, id_names[0])
        except InputError:
            return id_names[0]
    return None


def _resolve_column_name(table: pd.DataFrame, identifier: str) -> str:
    """Return the column of `table` that `identifier` denotes: a name, a number from 1, or "last"."""
    is_position = identifier == "last" or (identifier.isdigit() and 0 < int(identifier) <= table.shape[1])
    if is_position and identifier not in table.columns:
        return str(table.columns[-1 if identifier == "last" else int(identifier) - 1])
    return str(table.columns[find_name_index(identifier, table.columns, "column")])


def apply_column_overrides(
    guesses: dict[str, ColumnGuess], overrides: dict[str, ColumnEntry]
) -> dict[str, ColumnGuess]:
    """Replace `guesses` by the user's `overrides`. Both are keyed by the exact column names.

    A column whose inferred role the user gave to another column is left out. Raises `InputError` if a unique role is
    duplicated.
    """
    assigned_roles = {entry.role for entry in overrides.values()} - {"feature", "left out"}
    columns = {}
    for name, guess in guesses.items():
        entry = overrides.get(name, ColumnEntry())
        role = entry.role or ("left out" if guess.role in assigned_roles else guess.role)
        reason = guess.reason if entry.role in (None, guess.role) else ""
        columns[name] = ColumnGuess(entry.type or guess.type, role, reason)
    for role in ("target", "id", "weight", *LAND_ROLES):
        if len(names := [name for name, column in columns.items() if column.role == role]) > 1:
            raise InputError(f"Only one column can be the {role}, but {format_list(names)} are.")
    return columns


def _resolve_feature_list(table: pd.DataFrame, identifiers: list[str], columns: dict[str, ColumnGuess]) -> list[str]:
    """Return the column names for `identifiers`. Raise `InputError` if one is repeated or is the target."""
    names = [_resolve_column_name(table, name) for name in identifiers]
    for name in names:
        if names.count(name) > 1:
            raise InputError(f"The features list {name!r} twice. List each column once.")
        if columns[name].role == "target":
            raise InputError(f"{name} is the target, and so cannot be among the features.")
    return names


def _make_column_rules(reference: Table, manifest: Manifest, plan: ColumnPlan) -> dict[str, ColumnRule]:
    """Return the rules for the id, the class labels and the categorical and free-text columns of `reference`."""
    family = plan.family
    entries = {name: plan.get_entry(name) for name in plan.features}
    rules = {name: ColumnRule("category") for name in plan.lands.values() if name not in plan.features}
    if family is None:
        rules |= {name: ColumnRule("category") for name, entry in entries.items() if entry.type == "category"}
    else:
        features = {name: reference.columns[name] for name in plan.features}
        rules |= infer_feature_rules(family, features, entries, plan.get_features_of_type("text"))
    rules |= {name: ColumnRule("category", entry.levels) for name, entry in plan.entries.items() if entry.levels}
    if plan.target and (plan.task == "classification" or (family and family.classes)):
        classes = None if family is None else manifest.classes or family.classes
        rules.setdefault(plan.target, ColumnRule("category", classes))
    if (id_name := plan.find_column("id")) and id_name not in plan.features:
        rules[id_name] = ColumnRule("id")
    return rules


def describe_excluded_columns(plan: ColumnPlan) -> list[str]:
    """Return a note for each column that was left out by inference."""
    silent_names = {*plan.features, *plan.lands.values()}
    if plan.family and plan.family.columns:  # No role can add a date to a model that names its columns.
        silent_names |= {name for name, column in plan.columns.items() if column == UNUSED_DATE}
    reported = {name: column for name, column in plan.columns.items() if column.reason and name not in silent_names}
    return [describe_excluded_column(name, column) for name, column in reported.items()]
