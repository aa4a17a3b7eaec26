"""Find cases by filter and by text, and select the case that the dashboard shows first."""

from typing import NamedTuple

import numpy as np

from explainers.core.errors import find_name_index
from explainers.methods.lime.diagnostics import get_fit_tolerances
from explainers.studies.evaluation import EvaluatedCases
from explainers.studies.study import Study

TITLE_SEPARATOR = " · "  # Separates the parts of a case's title.


class CaseFilter(NamedTuple):
    """A filter of the case list: its displayed `title`, and the `mask` of the cases that pass it."""

    title: str
    mask: np.ndarray  # One entry per case.


def format_class_noun(study: Study, output: int) -> str:
    """Return the title of class index `output` as a noun: quoted, unless the domain defines it, like "match"."""
    title = study.get_class_title(output)
    return title if study.domain.is_active(study) else f"“{title}”"


def get_case_filters(study: Study) -> dict[str, CaseFilter]:
    """Return the filters that apply to `study`, by URL key."""
    filters = {"all": CaseFilter("All cases", study.scorable_mask)} | _get_truth_filters(study)
    if study.threshold is not None:
        distance = np.abs(study.scores[:, 1] - study.threshold)
        is_near = distance <= get_fit_tolerances(study).good + 1e-12
        filters["near"] = CaseFilter("Near the threshold", study.scorable_mask & is_near)
    return filters


def _get_truth_filters(study: Study) -> dict[str, CaseFilter]:
    """Return the filters for correct and incorrect predictions, by URL key; none if no case is labelled.

    A binary classifier also has filters for false positives and false negatives.
    """
    truth = study.truth_codes
    labelled_mask = EvaluatedCases.from_study(study).labelled_mask
    if not labelled_mask.any():
        return {}
    if not study.classes:
        is_close = np.abs(study.scores[:, 0] - truth) <= get_fit_tolerances(study).poor
        return {
            "right": CaseFilter("Close to the truth", labelled_mask & is_close),
            "wrong": CaseFilter("Far from the truth", labelled_mask & ~is_close),
        }
    is_correct = study.predicted_classes == truth
    is_wrong = labelled_mask & ~is_correct
    filters = {
        "right": CaseFilter("Called right", labelled_mask & is_correct),
        "wrong": CaseFilter("Called wrong", is_wrong),
    }
    if len(study.classes) == 2:
        noun = format_class_noun(study, 1)
        filters["false"] = CaseFilter(f"False {noun}", is_wrong & (truth == 0))
        filters["missed"] = CaseFilter(f"Missed {noun}", is_wrong & (truth == 1))
    return filters


def find_cases(study: Study, filter_key: str = "all", search: str = "") -> np.ndarray:
    """Return the indices of the cases that pass the filter `filter_key`, and whose title contains `search`.

    A case that `search` names exactly, as "16", "Case 16" or by its full title, comes first even if the filter excludes
    it. Unscorable cases are never returned.
    """
    filters = get_case_filters(study)
    filter_mask = list(filters.values())[find_name_index(filter_key, filters, "filter")].mask
    query = search.strip().lower().replace(TITLE_SEPARATOR, " ")
    if not query:
        return np.flatnonzero(filter_mask)
    id_query = query.removeprefix("case ").strip()

    ids = texts = study.ids.str.lower().str.replace(TITLE_SEPARATOR, " ", regex=False)
    if descriptions := study.domain.describe_cases(study, slice(None)):
        texts = ids + np.array([f" {text}".lower().replace(TITLE_SEPARATOR, " ") for text in descriptions], object)
    is_exact_match = np.asarray(ids == query)  # An id may itself begin with "case".
    if not is_exact_match.any():
        is_exact_match = np.asarray(ids == id_query) | np.asarray(texts == id_query)
    is_partial_match = np.asarray(texts.str.contains(id_query, regex=False)) & ~is_exact_match
    return np.r_[np.flatnonzero(is_exact_match & study.scorable_mask), np.flatnonzero(is_partial_match & filter_mask)]


def get_default_case(study: Study) -> str:
    """Return the id of the case to show first, as the domain selects it. Raises `InputError` if none is scorable."""
    study.select()  # This raises the error.
    return study.domain.select_default_case(study)
