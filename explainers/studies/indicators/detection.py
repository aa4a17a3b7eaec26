"""Find the groups of mutually exclusive indicator columns in a reference.

Rare flags can be exclusive by chance. A group is therefore accepted only if independent columns with the same counts
of ones would be unlikely to be exclusive. Columns whose names share a prefix need less evidence than other columns.
"""

import math
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from explainers.core.errors import InputError, format_list
from explainers.core.formatting import normalize_level
from explainers.core.schema import Feature, Schema
from explainers.core.stats import make_strided_slice
from explainers.studies.indicators.groups import BASELINE_LEVEL, INDICATOR_VALUES, IndicatorGroup, describe_groups

PREFIXED_MAX_LOG_P = math.log(0.05)
UNPREFIXED_MAX_LOG_P = math.log(1e-6)
SCREENING_ROW_COUNT = 100
MIN_PREFIX_LENGTH = 3  # Applies to a prefix that does not end in a separator.
FLAG_PREFIXES = frozenset({"is", "has", "had", "was", "can", "did", "flag", "missing", "missingindicator"})
SEPARATOR = re.compile(r"[\W_]+")
# The start of a level that only looks like a part of the prefix, as in dose_0.5, age_(10, 20] and shift_-1.
NUMERIC_LEVEL_START = re.compile(r"(?<=[\W_])(?:[(\[<>≤≥$]*-?(?:\d+[.,:-] ?)+|[(\[<>≤≥$]+-?|(?<=[_=])-)$")
SCOPE_NOTE = "This applies to LIME, What if and counterfactuals. SHAP values and contributions are by column."


@dataclass(frozen=True)
class _BinaryColumn:
    """`ones` and `missing` are bit sets, with one bit per reference row."""

    index: int
    name: str
    ones: int
    missing: int
    one_count: int
    row_count: int  # Excludes the missing values.


_Columns = list[_BinaryColumn]


def find_indicator_groups(
    schema: Schema, rows: np.ndarray, declared: Mapping[str, Sequence[str]] | None = None
) -> tuple[tuple[IndicatorGroup, ...], list[str]]:
    """Return the groups in the encoded reference `rows`, in column order, and the notes on them.

    `declared` maps feature names to their columns. If it is given, it is validated and replaces the detection.
    """
    columns = _find_binary_columns(schema, rows)
    notes: list[str] = []
    if declared is None:
        detected, notes = _detect_groups(columns)
        columns_by_name = _name_groups(detected, schema.names)
    else:
        columns_by_name = _validate_groups(declared, columns, schema)
    groups = [_make_group(name, members) for name, members in columns_by_name.items()]
    groups.sort(key=lambda group: group.column_indices.min())
    if groups:
        notes.insert(0, f"{describe_groups(groups, schema)} {SCOPE_NOTE}")
    return tuple(groups), notes


def _can_be_binary(feature: Feature) -> bool:
    """Return whether `feature` is an integer other than a date, or has exactly the levels 0 and 1 or False and True."""
    if feature.levels is None:
        return feature.is_integer and feature.date_encoder is None
    levels = feature.reference_levels
    return len(levels) == 2 and [INDICATOR_VALUES.get(normalize_level(level)) for level in levels] == [0, 1]


def _to_bit_set(mask: np.ndarray) -> int:
    return int.from_bytes(np.packbits(mask).tobytes())


def _find_binary_columns(schema: Schema, rows: np.ndarray) -> _Columns:
    """Return the columns of the encoded `rows` that contain only 0, 1 and NaN, and not only NaN."""
    screened = rows[make_strided_slice(len(rows), SCREENING_ROW_COUNT)]
    is_candidate = ((screened == 0) | (screened == 1) | np.isnan(screened)).all(axis=0)
    columns = []
    for index in np.flatnonzero(is_candidate).tolist():
        if not _can_be_binary(schema[index]):
            continue
        values = np.ascontiguousarray(rows[:, index])
        is_one = values == 1
        one_count = int(np.count_nonzero(is_one))
        row_count = one_count + int(np.count_nonzero(values == 0))
        missing = 0 if row_count == len(values) else _to_bit_set(np.isnan(values))
        if row_count and row_count + missing.bit_count() == len(values):
            ones = _to_bit_set(is_one)
            columns.append(_BinaryColumn(index, schema.names[index], ones, missing, one_count, row_count))
    return columns


def _count_exclusive(columns: _Columns, start: int = 0) -> int:
    """Return how many columns from `start` on are mutually exclusive, and are missing in the same rows."""
    union = 0
    for index in range(start, len(columns)):
        if union & columns[index].ones or columns[index].missing != columns[start].missing:
            return index - start
        union |= columns[index].ones
    return len(columns) - start


def _is_exclusive(columns: _Columns) -> bool:
    return _count_exclusive(columns) == len(columns)


def _count_ones(columns: _Columns) -> int:
    return sum(column.one_count for column in columns)


def _is_exhaustive(columns: _Columns) -> bool:
    """Return whether every row has an active column, given that the columns are exclusive."""
    return _count_ones(columns) == columns[0].row_count


def _compute_log_p(one_counts: Sequence[int], row_count: int) -> float:
    """Return the log probability that independently shuffled columns with these `one_counts` are exclusive."""

    def compute_log_permutations(count: int) -> float:
        return math.lgamma(row_count + 1) - math.lgamma(row_count - count + 1)

    return compute_log_permutations(sum(one_counts)) - sum(map(compute_log_permutations, one_counts))


def _is_significant(columns: _Columns, max_log_p: float) -> bool:
    """Return whether the log probability that `columns` are exclusive by chance is at most `max_log_p`."""
    return _compute_log_p([column.one_count for column in columns], columns[0].row_count) <= max_log_p


def _select_significant(columns: _Columns) -> _Columns:
    """Return each of the `columns` that is unlikely to be exclusive with the union of the others by chance."""
    total = _count_ones(columns)
    return [
        column
        for column in columns
        if _compute_log_p([column.one_count, total - column.one_count], column.row_count) <= UNPREFIXED_MAX_LOG_P
    ]


def _is_flag_prefix(prefix: str) -> bool:
    """Return whether `prefix`, such as "is_" or "has_", is typical of independent boolean columns."""
    return SEPARATOR.sub("", prefix).casefold() in FLAG_PREFIXES


def _get_prefix(columns: _Columns) -> str:
    """Return the names' common prefix, up to its last separator if it has one. It is empty if it is too short."""
    names = [column.name for column in columns]
    common = os.path.commonprefix(names)[: min(map(len, names)) - 1]  # noqa: RUF071, since these are not paths
    if ends := [match.end() for match in SEPARATOR.finditer(common) if match.start()]:
        return NUMERIC_LEVEL_START.sub("", common[: ends[-1]])
    common = common.rstrip("0123456789")
    return common if len(common) >= MIN_PREFIX_LENGTH else ""


def _iterate_exclusive_runs(columns: _Columns) -> Iterator[_Columns]:
    """Yield the maximal runs of consecutive exclusive columns. The runs can overlap."""
    start = 0
    while start < len(columns):
        stop = start + _count_exclusive(columns, start)
        if stop - start > 1:
            yield columns[start:stop]
        if stop == len(columns):
            return
        # The next run contains the column at `stop`, and starts after the last column that conflicts with it.
        start = stop + 1 - _count_exclusive(columns[start : stop + 1][::-1])


def _group_by_prefix(columns: _Columns) -> dict[str, _Columns]:
    """Return the columns of every prefix that ends in a separator, with the shortest prefixes first."""
    columns_by_prefix = defaultdict(list)
    for column in columns:
        for match in SEPARATOR.finditer(column.name):
            if match.start():
                for end in range(match.start() + 1, match.end() + 1):  # A level can start with punctuation: age_<30.
                    columns_by_prefix[column.name[:end]].append(column)
    return dict(sorted(columns_by_prefix.items(), key=lambda item: len(item[0])))


def _detect_groups(binary_columns: _Columns) -> tuple[list[_Columns], list[str]]:
    """Return the groups, and a note on the prefixes whose columns are exclusive but too rare to decide."""
    remaining = {column.index: column for column in binary_columns if 0 < column.one_count < column.row_count}
    groups: list[_Columns] = []

    def select_remaining(columns: _Columns) -> _Columns:
        return [column for column in columns if column.index in remaining]

    def accept_group(columns: _Columns) -> None:
        groups.append(columns)
        for column in columns:
            del remaining[column.index]

    # Complete one-hot encodings come first: no other column can be exclusive with one, so their members are certain.
    for run in _iterate_exclusive_runs(list(remaining.values())):
        run = select_remaining(run)
        if run and _is_exhaustive(run) and _is_significant(run, UNPREFIXED_MAX_LOG_P):
            accept_group(run)

    undecided: dict[str, _Columns] = {}
    for prefix, columns in _group_by_prefix(list(remaining.values())).items():
        columns = select_remaining(columns)
        if len(columns) < 2 or not _is_exclusive(columns):
            continue
        is_flag = _is_flag_prefix(prefix)
        if _is_exhaustive(columns) or (not is_flag and _is_significant(columns, PREFIXED_MAX_LOG_P)):
            accept_group(columns)
        elif not is_flag and not prefix.startswith(tuple(undecided)):
            undecided[prefix] = columns

    for run in _iterate_exclusive_runs(list(remaining.values())):
        run = select_remaining(run)
        members = _select_significant(run)
        if len(members) > 1 and _is_significant(members, UNPREFIXED_MAX_LOG_P):
            if (prefix := _get_prefix(members)) and not _is_flag_prefix(prefix):
                members = [column for column in run if column.name.startswith(prefix)]
            accept_group(members)

    _attach_empty_columns(groups, [column for column in binary_columns if column.one_count == 0])
    names = [column.name for columns in undecided.values() for column in select_remaining(columns)]
    note = f"Kept as independent features, since they are rare enough to be exclusive by chance: {format_list(names)}."
    return groups, [note] if len(names) > 1 else []


def _attach_empty_columns(groups: list[_Columns], empty_columns: _Columns) -> None:
    """Add each all-zero column to the group that has its prefix: it is a level that the reference lacks."""
    groups_by_prefix = {_get_prefix(group): group for group in groups}
    prefixes = [prefix for prefix in groups_by_prefix if prefix and not _is_flag_prefix(prefix)]
    for column in empty_columns:
        if prefix := max(filter(column.name.startswith, prefixes), key=len, default=""):
            group = groups_by_prefix[prefix]
            if column.missing == group[0].missing:
                group.append(column)
                group.sort(key=lambda member: member.index)


def _name_groups(groups: list[_Columns], column_names: Sequence[str]) -> dict[str, _Columns]:
    """Name each group by its prefix or, if that is empty or in use, by its columns."""
    columns_by_name: dict[str, _Columns] = {}
    for columns in sorted(groups, key=lambda columns: columns[0].index):
        prefix = _get_prefix(columns)
        name = re.sub(r"[^\w)\]]+$|_+[\W_]*$", "", prefix)
        if not name or _is_flag_prefix(prefix) or name in column_names or name in columns_by_name:
            names = [column.name for column in columns]
            name = " / ".join(names if len(names) <= 3 else [names[0], "…", names[-1]])
        columns_by_name[name] = columns
    return columns_by_name


def _validate_groups(declared: Mapping[str, Sequence[str]], columns: _Columns, schema: Schema) -> dict[str, _Columns]:
    """Return the `declared` groups by name. Raise `InputError` unless each is an exclusive subset of `columns`."""
    if not isinstance(declared, Mapping):
        raise InputError(f"indicators must be a mapping from names to lists of columns; got {type(declared).__name__}.")
    available = {column.index: column for column in columns}
    columns_by_name = {}
    for name, column_names in declared.items():
        parameter = f"indicators[{name!r}]"
        if str(name) in schema.names:
            raise InputError(f"{parameter} has the name of a column. Choose another name.")
        if isinstance(column_names, str) or not np.iterable(column_names) or len(column_names) < 2:
            raise InputError(f"{parameter} must be a list of at least two columns; got {column_names!r}.")
        members = []
        for index in sorted(map(schema.get_index, column_names)):
            if index not in available:
                raise InputError(f"{parameter} lists {schema.names[index]}, which is not a 0/1 column or is repeated.")
            members.append(available.pop(index))
        if not _is_exclusive(members):
            conflicting = members[_count_exclusive(members)].name
            raise InputError(
                f"{parameter} is not mutually exclusive: in the reference, {conflicting} is 1 together with an "
                "earlier column, or is missing in other rows."
            )
        columns_by_name[str(name)] = members
    return columns_by_name


def _make_group(name: str, columns: _Columns) -> IndicatorGroup:
    prefix = _get_prefix(columns)
    labels = [column.name.removeprefix(prefix) if prefix.startswith(name) else column.name for column in columns]
    has_baseline = not _is_exhaustive(columns)
    levels = (BASELINE_LEVEL, *labels) if has_baseline else tuple(labels)
    feature = Feature(name, levels=levels, dtype=np.dtype(object), title=name)
    patterns = np.eye(len(levels), len(labels), k=-int(has_baseline))
    column_indices = np.array([column.index for column in columns])
    return IndicatorGroup(feature, column_indices, patterns, has_baseline, has_missing=bool(columns[0].missing))
