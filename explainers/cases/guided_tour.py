"""Select the cases of a guided tour through a study."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from explainers.cases.search import format_class_noun
from explainers.core.formatting import join_with_and
from explainers.methods.lime.diagnostics import get_wrong_side_mask
from explainers.methods.lime.explain import LIME
from explainers.methods.lime.settings import LIME_DEFAULTS, LimeSettings
from explainers.methods.request import Request
from explainers.methods.shap.explain import explain_shap
from explainers.studies.study import Study

MAX_SEARCHED_CASE_COUNT = 500  # The cases that are searched for a misleading LIME result.
MAX_NAMED_FEATURE_COUNT = 2  # The faulty features that a stop names.


@dataclass(frozen=True)
class TourStop:
    """One step of a guided tour.

    Attributes
    ----------
    title, text : str
        The heading, and what to look for.
    case : str
        The id of the case to show.
    settings : LimeSettings
        The settings with which LIME explains it.
    on_twin : bool
        Whether the case is shown in `twin`, the corrected or published version of the study.
    question : str
        The prompt that is shown while the truth is hidden.
    """

    title: str
    case: str
    text: str
    settings: LimeSettings
    on_twin: bool = False
    question: str = "Is the model right?"


class _Outcome(NamedTuple):
    """A cell of the confusion matrix, with the text of its tour stop."""

    adjective: str
    predicted_class: int
    true_class: int
    text: str


TOUR_OUTCOMES = (
    _Outcome("clear", 1, 1, "The model is sure, and it is right. See which features carry the score."),
    _Outcome("clear", 0, 0, "The score stays low, and rightly so. See what holds it down."),
    _Outcome("missed", 0, 1, "The truth is the opposite of the call. See which measurements let the model down."),
    _Outcome("false", 1, 0, "The score is high, but the truth is otherwise. See what misled the model."),
)


def tour(study: Study, twin: Study | None = None) -> list[TourStop]:
    """Select instructive cases of a study with two classes.

    The stops are a clear case of each class, a false negative, a false positive and a case in which lime's default
    settings mislead, as far as such cases exist.

    Parameters
    ----------
    study : Study
        The study whose cases are searched.
    twin : Study, optional
        The corrected or the published version of `study`. The tour then ends with a false positive as published and the
        same case corrected.

    Returns
    -------
    list of TourStop
        Each has a `title`, a `case` id, a `text` and LIME's `settings`. Empty unless `study` has two classes.

    Examples
    --------
    >>> import explainers as ex
    >>> ex.tour(ex.load_study("bullets"))[0].title
    'A clear match'
    """
    if len(study.classes) != 2:
        return []
    scores = study.scores[:, 1]
    eligible_mask = study.domain.find_example_cases(study)
    stops = []
    for outcome in TOUR_OUTCOMES:
        has_prediction = eligible_mask & (study.predicted_classes == outcome.predicted_class)
        indices = np.flatnonzero(has_prediction & (study.truth_codes == outcome.true_class))
        if not len(indices):
            continue
        best_index = indices[scores[indices].argmax() if outcome.predicted_class else scores[indices].argmin()]
        named_class = max(outcome.predicted_class, outcome.true_class)  # An error is named after the positive class.
        title = f"A {outcome.adjective} {format_class_noun(study, named_class)}"
        stops.append(TourStop(title, str(study.ids[best_index]), outcome.text, LimeSettings()))
    correction_stops = _make_correction_stops(study, twin) if twin else []
    correction_ids = [stop.case for stop in correction_stops if not stop.on_twin]
    stops = [stop for stop in stops if stop.case not in correction_ids]
    is_used = study.ids.isin([stop.case for stop in stops + correction_stops])
    return stops + _make_misleading_lime_stop(study, study.ids[eligible_mask & ~is_used]) + correction_stops


def _make_correction_stops(study: Study, twin: Study) -> list[TourStop]:
    """Return two stops, before and after, on the highest-scoring false positive that the correction fixes, if any."""
    published, corrected = (twin, study) if study.metadata.corrected else (study, twin)
    is_false_positive = (published.predicted_classes == 1) & (published.truth_codes == 0)
    is_fixed = published.domain.find_example_cases(published) & is_false_positive & (corrected.predicted_classes == 0)
    fixed_indices = np.flatnonzero(is_fixed)
    if not len(fixed_indices):
        return []
    index = fixed_indices[published.scores[fixed_indices, 1].argmax()]
    case = str(published.ids[index])
    is_changed = published.case_rows[index] != corrected.case_rows[index]
    attributions = explain_shap(published, [case]).weights.iloc[0][is_changed]
    top_features = attributions[attributions > 0].nlargest(MAX_NAMED_FEATURE_COUNT).index
    feature_titles = join_with_and([published.schema[name].title for name in top_features])
    cause = f"TreeSHAP shows faulty features (⚠) raising the score, above all {feature_titles}."
    score_change = f"from {published.scores[index, 1]:.2f} to {corrected.scores[index, 1]:.2f}"
    before = TourStop(
        f"A false {format_class_noun(study, 1)}, as published",
        case,
        cause if feature_titles else "See the faulty features (⚠).",
        LimeSettings(),
        on_twin=published is twin,
        question="A correction changes this score. What made it high?",
    )
    after = replace(
        before,
        title="After the correction",
        text=f"The score falls {score_change}, and the call is right. See in TreeSHAP how those pushes have gone.",
        on_twin=corrected is twin,
        question="The same case, corrected. Which call is right?",
    )
    return [before, after]


def _make_misleading_lime_stop(study: Study, case_ids: pd.Index) -> list[TourStop]:
    """Return a stop on one of `case_ids` for which LIME, under lime's defaults, predicts another class than the model.

    The case with the largest error is selected. The list is empty if there is no such case.
    """
    if case_ids.empty:
        return []
    selection = study.select(case_ids).subsample(MAX_SEARCHED_CASE_COUNT)
    lime = LIME.explain(Request(study, selection, settings=LIME_DEFAULTS))
    errors = np.where(get_wrong_side_mask(lime), np.abs(lime.parts.prediction - lime.parts.score), 0)
    if not errors.any():
        return []
    text = "With lime's own defaults, LIME ends on the wrong side of the threshold. Never read it without its fit."
    return [TourStop("Where lime's defaults mislead", str(lime.selection.ids[errors.argmax()]), text, LIME_DEFAULTS)]
