"""Parse and validate which set, bullets and lands each case of a study compares."""

from collections.abc import Mapping
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from explainers.bullets.land_columns import LAND_ROLES, find_self_comparisons, parse_land_numbers
from explainers.core import options
from explainers.core.errors import InputError, find_name_index, format_list
from explainers.core.formatting import to_text
from explainers.core.messages import get_message
from explainers.models.units import DECISION_FUNCTION
from explainers.studies.study import Study

NO_BULLETS_MESSAGE = "This study has no bullets: its cases need the columns bullet1, bullet2, land1 and land2."
DEFAULT_LAND_COUNT = 6  # Lands per bullet, unless the cases have a land_count column.
MIN_LAND_COUNT = 3  # The minimum number of land pairs that a phase needs for a bullet score.
MAX_LAND_COUNT = 24

_results_by_study: WeakKeyDictionary[Study, pd.DataFrame | str] = WeakKeyDictionary()


def _get_table_or_reason(study: Study) -> pd.DataFrame | str:
    """Return the cached `read_land_pairs` table of `study`, or the reason why it has none."""
    if not study.domain.columns or len(study.classes) != 2:
        return NO_BULLETS_MESSAGE
    if study not in _results_by_study:
        try:
            _check_match_score(study)
            _results_by_study[study] = read_land_pairs(study.cases.set_axis(study.ids), study.domain.columns)
        except InputError as error:
            _results_by_study[study] = "The bullets cannot be compared. " + get_message(error)
    return _results_by_study[study]


def _check_match_score(study: Study) -> None:
    """Raise `InputError` unless the positive class of `study` is the match, with scores from 0 to 1."""
    if study.model.unit == DECISION_FUNCTION:
        raise InputError(
            "A bullet score is a mean of land scores from 0 to 1, and this model gives a decision function."
        )
    if study.match_class == 0:
        raise InputError("The positive class must be the match. Set " + options.POSITIVE + f" to {study.classes[0]}.")
    if study.match_class is None:
        raise InputError(
            f"It is not known which of {format_list(study.classes)} is the match. Set " + options.POSITIVE + " to it."
        )


def get_land_pairs(study: Study) -> pd.DataFrame | None:
    """Return the `read_land_pairs` table of `study`, or None if its cases are not valid land pairs."""
    result = _get_table_or_reason(study)
    return None if isinstance(result, str) else result


def has_lands(study: Study) -> bool:
    return get_land_pairs(study) is not None


def has_scans(study: Study) -> bool:
    return study.measured_from is not None


def require_land_pairs(study: Study) -> pd.DataFrame:
    """Return `get_land_pairs(study)`, or raise an `InputError` that says why there is no such table."""
    if isinstance(result := _get_table_or_reason(study), str):
        raise InputError(result)
    return result


def get_land_notes(study: Study) -> list[str]:
    """Return the reason why `study` has no bullet scores although it has land columns, as a list of 0 or 1 notes."""
    result = _get_table_or_reason(study)
    return [result] if isinstance(result, str) and result != NO_BULLETS_MESSAGE else []


def read_land_pairs(cases: pd.DataFrame, columns: Mapping[str, str]) -> pd.DataFrame:
    """Return the validated land pair of each of `cases`. `columns` maps roles to column names.

    The result has the columns set, bullet1, bullet2, land1 and land2 (numbered from 1), land_count, pair (the number of
    the bullet pair) and itself (whether the case is a self-comparison). All rows of a bullet pair list its bullets in
    the order of its first row, with their lands swapped where necessary.
    """
    missing_roles = [role for role in LAND_ROLES[1:] if role not in columns]
    if missing_roles:
        raise InputError(f"lands must also name a column for {' and '.join(missing_roles)}.")
    land_pairs = pd.DataFrame({"set": "All bullets"}, index=cases.index)
    land_counts = _read_land_counts(cases)
    for role, name in columns.items():
        land_pairs[role] = _read_role_column(cases, name, land_counts if role.startswith("land") else None)
    land_pairs["pair"] = _number_bullet_pairs(land_pairs)
    duplicate_mask = land_pairs.duplicated()
    land_pairs["land_count"] = pd.Series(land_counts, land_pairs.index).groupby(land_pairs.pair).transform("max")
    if duplicate_mask.any():
        case_id = land_pairs.index[duplicate_mask][0]
        raise InputError(f"Case {case_id} repeats another case's set, bullets and lands. Keep one.")

    swap_mask = (land_pairs.bullet1 != land_pairs.groupby("pair").bullet1.transform("first")).to_numpy()
    for first, second in (("bullet1", "bullet2"), ("land1", "land2")):
        land_pairs[first], land_pairs[second] = _swap_where(land_pairs[first], land_pairs[second], mask=swap_mask)
    land_pairs["itself"] = find_self_comparisons(cases, columns)
    return land_pairs


def _read_land_counts(cases: pd.DataFrame) -> np.ndarray:
    """Return the number of lands per bullet for each of `cases`: its land_count, or else `DEFAULT_LAND_COUNT`."""
    if "land_count" not in cases:
        return np.full(len(cases), DEFAULT_LAND_COUNT)
    counts = pd.to_numeric(cases.land_count, errors="coerce")
    invalid_values = cases.land_count[~counts.isin(range(MIN_LAND_COUNT, MAX_LAND_COUNT + 1))]
    if len(invalid_values):
        raise InputError(
            f"land_count must be an integer from {MIN_LAND_COUNT} to {MAX_LAND_COUNT}; "
            f"got {to_text(invalid_values.iloc[0])!r} in case {invalid_values.index[0]}."
        )
    return counts.to_numpy(int)


def _read_role_column(cases: pd.DataFrame, name: str, land_counts: np.ndarray | None) -> np.ndarray:
    """Return the column `name` as text or, given each case's `land_counts`, as the last integer in that text."""
    column = cases.iloc[:, find_name_index(name, cases.columns, "column")]
    if column.isna().any():
        raise InputError(f"Column {name} has a missing value in case {column.index[column.isna()][0]}. Fill it in.")
    codes, unique_values = pd.factorize(column)
    texts = pd.Series([to_text(value) for value in unique_values])
    if land_counts is None:
        return texts.to_numpy()[codes]
    numbers = parse_land_numbers(texts)[codes]
    valid_mask = (numbers >= 1) & (numbers <= land_counts)
    if not valid_mask.all():
        index = valid_mask.argmin()
        raise InputError(f"Column {name} must contain lands 1 to {land_counts[index]}; got {texts[codes[index]]!r}.")
    return numbers.astype(int)


def _number_bullet_pairs(land_pairs: pd.DataFrame) -> pd.Series:
    """Return for each row a number that identifies its set and its two bullets, regardless of their order."""
    descending_mask = (land_pairs.bullet1 > land_pairs.bullet2).to_numpy()
    lower_names, higher_names = _swap_where(land_pairs.bullet1, land_pairs.bullet2, mask=descending_mask)
    return land_pairs.groupby([land_pairs["set"], lower_names, higher_names]).ngroup()


def _swap_where(first: pd.Series, second: pd.Series, mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return np.where(mask, second, first), np.where(mask, first, second)
