"""Compare two models on the same cases: their performance, feature importance and scores."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from explainers.core.errors import InputError, format_list
from explainers.core.formatting import format_count
from explainers.core.notebook_display import NotebookDisplayMixin
from explainers.core.notes import NoteKind, filter_notes
from explainers.inspection.importance import compute_importance
from explainers.inspection.performance import performance
from explainers.methods.results import Explanation
from explainers.methods.shap.explain import explain_shap
from explainers.studies.evaluation import EvaluatedCases
from explainers.studies.study import Study


@dataclass(frozen=True, eq=False)
class ModelComparison(NotebookDisplayMixin):
    """The result of `compare_models`. Each table has one column per model.

    Attributes
    ----------
    studies : tuple of Study
        Both studies, restricted to the cases that both models can score.
    names : tuple of str
        The models' column names.
    label : str or None
        The compared class; None for a regression.
    performance : pandas.DataFrame
        One row per metric; empty unless both studies have a truth.
    importance : pandas.DataFrame
        The permutation importance by feature.
    scores : pandas.DataFrame
        One row per evaluated case, by descending absolute `gap` between the scores. It also has the predicted classes
        and the truth, if there are any.
    notes : tuple of str
        Which cases were excluded, and how the models' scales or thresholds differ.
    importance_measure : str
        The name of the quantity in `importance`.
    """

    studies: tuple[Study, Study]
    names: tuple[str, str]
    label: str | None
    performance: pd.DataFrame
    importance: pd.DataFrame
    scores: pd.DataFrame
    notes: tuple[str, ...]
    importance_measure: str

    @property
    def study(self) -> Study:
        return self.studies[0]

    def explain(self, case: object) -> tuple[Explanation, Explanation]:
        """Return each model's SHAP values for the case with the id `case`."""
        first, second = (explain_shap(study, [case], label=self.label) for study in self.studies)
        return first, second


def compare_models(first: Study, second: Study, *, label: object = None) -> ModelComparison:
    """Compare the models of two studies on their common cases.

    Parameters
    ----------
    first, second : Study
        Studies with the same case ids, in any order, and the same classes.
    label : object, optional
        The class to analyse. The default is the positive class of a binary classifier, and otherwise the first class.

    Returns
    -------
    ModelComparison
        The tables `performance`, `importance` and `scores`, and the method `explain(case)`.

    Raises
    ------
    InputError
        If the studies differ in their classes or case ids, or no case can be scored by both models.

    Examples
    --------
    >>> import explainers as ex
    >>> result = ex.compare_models(ex.load_study("bullets", "forest"), ex.load_study("bullets", "logistic"))
    >>> result.names, list(result.performance.index)
    (('forest', 'logistic'), ['accuracy', 'AUC', 'precision', 'recall'])
    """
    if set(first.classes) != set(second.classes):
        first_text, second_text = (format_list(study.classes) or "a number" for study in (first, second))
        raise InputError(f"The models' outputs must match, but one has {first_text} and the other {second_text}.")
    if unmatched_ids := set(first.ids) ^ set(second.ids):
        raise InputError(f"The studies must have the same cases, but only one has the id {min(unmatched_ids)!r}.")
    label = first.get_class_label(first.resolve_output(label))
    shared_ids = first.select().ids.intersection(second.select().ids, sort=False)
    if shared_ids.empty:
        raise InputError(f"None of the {len(first.ids):,} cases can be scored by both models.")
    notes = []
    if unscorable_count := len(first.ids) - len(shared_ids):
        notes.append(f"Left out: {format_count(unscorable_count, 'case')} that one of the models cannot score.")
    studies = first.filter_by_ids(shared_ids), second.filter_by_ids(shared_ids)
    evaluated = EvaluatedCases.from_study(studies[0])
    notes += evaluated.get_notes()
    names = _choose_model_names(first, second)
    has_same_scale = first.score_total == second.score_total and first.response_scale == second.response_scale
    if not has_same_scale:
        notes.append("The scores are on different scales, so the gap is that of their ranks among the cases.")
    if first.threshold != second.threshold:
        pairs = zip(names, (study.get_class_threshold(study.find_output(label)) for study in studies))
        thresholds = " and ".join(f"{name} from {threshold:g}" for name, threshold in pairs)
        notes.append(f"The models make their calls at different thresholds: {thresholds}.")
    # Both importances must be the same measure, so the truth is used only if both studies have it.
    has_truth = all(EvaluatedCases.from_study(study).labelled_mask.any() for study in studies)
    importance_studies = studies if has_truth else [study.without_truth() for study in studies]
    importances = [compute_importance(study, "permutation") for study in importance_studies]
    ranking = pd.concat([result.values for result in importances], axis=1, keys=names).fillna(0)
    for note in filter_notes(importances[0].notes, NoteKind.SAMPLED):
        notes.append(f"For the importances: {note}")
    return ModelComparison(
        studies,
        names,
        label,
        performance=_make_performance_table(studies, names, label) if has_truth else pd.DataFrame(columns=names),
        importance=ranking.loc[ranking.max(axis=1).sort_values(ascending=False).index].rename_axis("feature"),
        scores=_make_score_table(studies, names, label, has_same_scale, studies[0].ids[evaluated.mask]),
        notes=tuple(notes),
        importance_measure=importances[0].measure,
    )


def _choose_model_names(first: Study, second: Study) -> tuple[str, str]:
    """Return two distinct, non-empty column names that do not collide with the score table's other columns."""
    for names in (first.metadata.model, second.metadata.model), (first.model.description, second.model.description):
        if len(set(names) - {"", "gap", "truth"}) == 2:
            return names
    return "first", "second"


def _make_performance_table(studies: tuple[Study, Study], names: tuple[str, str], label: str | None) -> pd.DataFrame:
    metrics = [performance(study).summary(study.resolve_output(label)) for study in studies]
    return pd.DataFrame(dict(zip(names, metrics))).rename_axis("measure")


def _make_score_table(
    studies: tuple[Study, Study], names: tuple[str, str], label: str | None, has_same_scale: bool, ids: pd.Index
) -> pd.DataFrame:
    """Return `ModelComparison.scores` for `ids`. Unless `has_same_scale`, `gap` compares percentile ranks."""
    first = studies[0]
    table = pd.DataFrame(index=ids.rename("case"))
    for study, name in zip(studies, names):
        table[name] = pd.Series(study.scores[:, study.resolve_output(label)], study.ids)
    comparable = table if has_same_scale else table.rank(pct=True)
    table["gap"] = comparable[names[0]] - comparable[names[1]]
    for study, name in zip(studies, names) if first.classes else ():
        table[f"call of {name}"] = pd.Series(study.predicted_classes, study.ids).map(study.get_class_title)
    if first.truth is not None:
        truth = pd.Series(first.truth_codes, first.ids)
        table["truth"] = truth.map(lambda code: first.get_class_title(int(code)), "ignore") if first.classes else truth
    return table.sort_values("gap", key=np.abs, ascending=False, kind="stable")
