"""Describe the prediction and explanations of one case in sentences."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from explainers.core.formatting import format_number, format_percent, join_with_and
from explainers.core.notes import NoteKind, filter_notes
from explainers.methods.feature_groups import GroupSpec
from explainers.methods.lime.conditions import format_interval
from explainers.methods.lime.diagnostics import get_wrong_side_mask, verdicts
from explainers.methods.lime.explain import LIME
from explainers.methods.lime.settings import LimeSettings
from explainers.methods.registry import explain_with_all_methods
from explainers.methods.results import Explanation, Method
from explainers.methods.shap.explain import SHAP
from explainers.methods.shap.options import DEFAULT_SHAP_OPTIONS, ShapOptions
from explainers.models.units import DECISION_FUNCTION, LEAF_PROPORTION, VOTE_FRACTION
from explainers.narratives.attributions import MAX_FEATURES_PER_SIGN, describe_attributions, describe_suspect_features
from explainers.narratives.formatting import format_score
from explainers.studies.scoring import predict_encoded
from explainers.studies.study import Study

SCORE_DESCRIPTIONS = {
    VOTE_FRACTION: ": the share of its trees that voted that way",
    LEAF_PROPORTION: ": the mean share of its trees' votes",
    DECISION_FUNCTION: ": the value of its decision function, which is no probability",
}
NUMBER_WORDS = {3: "three", 4: "four", 5: "five"}
TOP_FEATURE_COUNT = 3  # The number of features of each method that are compared.
NOT_COMPARED_MESSAGE = "LIME's local slopes answer another question, and are not compared."


def format_case_title(study: Study, case_index: int) -> str:
    """Return "Case ID" for the case at `case_index`, followed by the domain's description of it, if any."""
    title = f"Case {study.ids[case_index]}"
    descriptions = study.domain.describe_cases(study, slice(case_index, case_index + 1))
    return f"{title} · {descriptions[0]}" if descriptions else title


def describe_missing_truth(study: Study) -> str:
    """Return the text that replaces a case's true class or value if `study` hides it or does not have it."""
    return "hidden" if study.is_truth_hidden else "not known"


def format_truth(study: Study, case_index: int) -> str:
    """Return the true class or value of the case at `case_index`, or the reason why there is none."""
    code = study.truth_codes[case_index]
    if np.isnan(code):
        return describe_missing_truth(study)
    return study.get_class_title(int(code)) if study.classes else format_number(code)


def is_sensitivity(result: Explanation) -> bool:
    """Return whether the weights of `result` are local slopes (a ridge on `local` samples), not attributions."""
    return bool(result.settings and result.settings.sampling == "local" and result.settings.surrogate == "ridge")


def describe_lime_weights(lime: Explanation) -> str:
    """Return a sentence that defines a weight under the settings of the explanation `lime`."""
    settings = lime.settings
    assert settings is not None
    if is_sensitivity(lime):
        return "A bar is the change in score if this value were a little higher."
    if settings.surrogate == "tree":
        return "A bar is this feature's step along the case's path through a small tree."
    if not settings.is_near:
        return "A simple model's weights, on samples of the whole reference."
    precision = "Exact" if lime.study.model.has_additive_trees else "Estimated"
    return f"{precision}: what this value adds, against one outside its bin."


def describe_agreement(results: Mapping[Method, Explanation]) -> str:
    """Return a sentence on the features on which the `results` for one case agree; "" if there is only one result.

    Methods agree on a feature that is among the top three of each, with the same sign. If one result has groups, the
    weights of the others are summed by those groups. Otherwise a set of indicator columns counts as one feature, as in
    LIME.
    """
    groups = next((result.groups for result in results.values() if result.groups), None)
    compared = [
        result.expand().sum_groups(groups) if groups else result.collapse()
        for result in results.values()
        if not is_sensitivity(result)
    ]
    has_excluded = len(compared) < len(results)
    if len(compared) < 2:
        return NOT_COMPARED_MESSAGE if has_excluded else ""
    top_signs = [_get_top_signs(result) for result in compared]
    if not any(top_signs):
        return f"{_format_method_names(compared, 'All')} give every feature a weight of zero."
    sentence = _describe_common_features(compared, top_signs)
    if has_excluded:
        return f"{sentence}. {NOT_COMPARED_MESSAGE}"
    if LIME in results and verdicts(results[LIME])[0] == "poor":
        return f"{sentence} (LIME fits this case poorly)."
    return f"{sentence}."


def _get_top_signs(result: Explanation) -> dict[int, float]:
    """Return the sign of each non-zero weight among the first case's top features, by feature index."""
    weights = result.parts.weights[0]
    return {int(j): np.sign(weights[j]) for j in result.order[0, :TOP_FEATURE_COUNT] if abs(weights[j]) > 0}


def _format_method_names(results: list[Explanation], determiner: str) -> str:
    """Return both names of two `results`, or else their count after `determiner`, as in "All three methods"."""
    if len(results) == 2:
        return join_with_and([result.name for result in results])
    return f"{determiner} {NUMBER_WORDS.get(len(results), len(results))} methods"


def _describe_common_features(compared: list[Explanation], top_signs: list[dict[int, float]]) -> str:
    """Return a sentence, without a full stop, on the top features that the `compared` results share or do not.

    `top_signs` has the result of `_get_top_signs` for each of them.
    """
    schema = compared[0].players
    agreed = [j for j, sign in top_signs[-1].items() if all(signs.get(j) == sign for signs in top_signs)]
    if not agreed:
        return f"{_format_method_names(compared, 'The')} agree on none of their top three features"
    sentence = f"{_format_method_names(compared, 'All')} agree on {join_with_and([schema[j].title for j in agreed])}"
    top_union = dict.fromkeys(j for signs in reversed(top_signs) for j in signs)
    disputed = [schema[j].title for j in top_union if j not in agreed]
    if len(disputed) > 3:
        disputed = [*disputed[:2], f"{len(disputed) - 2} more"]
    return f"{sentence}; they differ on {join_with_and(disputed)}" if disputed else sentence


def describe_lime_fit(lime: Explanation) -> str:
    """Return a sentence with the verdict on the surrogate fit of the first case of `lime`, and its reason."""
    study = lime.study
    verdict = verdicts(lime)[0]
    r2 = lime.fit.r2[0]
    prediction = format_score(study, lime.parts.prediction[0])
    score = format_score(study, lime.parts.score[0])
    comparison = f"it ends at {prediction} where the model says {score}"
    if lime.fit.is_undersampled[0]:
        return "LIME's fit is poor, so it does not explain this case: the kernel leaves too few effective samples."
    if verdict == "poor":
        side = ", on the other side of the threshold" if get_wrong_side_mask(lime)[0] else ""
        return f"LIME's fit is poor, so it does not explain this case: {comparison}{side}."
    is_local = lime.settings and (lime.settings.is_near or lime.settings.sampling == "local")
    r2_text = f"it follows {r2:.0%} of the variation {'near the case' if is_local else 'in its samples'}"
    quality = "the model is constant around the case" if np.isnan(r2) else r2_text
    return f"LIME's fit is {verdict}: {quality}, and {comparison.removeprefix('it ')}."


def _describe_top_lime_weight(lime: Explanation) -> str:
    """Return a sentence on the largest weight of `lime`; "" unless it is a ridge on near neighbours."""
    settings = lime.settings
    j = lime.order[0, 0]
    weight = lime.parts.weights[0, j]
    if not (settings and settings.is_near and settings.surrogate == "ridge" and weight):
        return ""
    feature = lime.study.schema[j]
    lower, upper = lime.fit.lower[0, j], lime.fit.upper[0, j]
    condition = format_interval(feature, lower, upper, lime.selection.rows[0, j], feature.title)
    change = f"{format_number(abs(weight), 2)} {'lower' if weight > 0 else 'higher'}"
    return f"LIME names “{condition}” first: with a value outside that bin, the score would be {change} on average."


def _describe_prediction(study: Study, row: np.ndarray, output: int) -> str:
    """Return sentences on the score of the encoded `row` for the class at index `output`, and on
    its predicted class.
    """
    scores = predict_encoded(study, row[None])
    title = study.get_class_title(output)
    score = format_score(study, scores[0, output])
    if not study.classes:
        amount = _append_unit(score, study.metadata.target_unit)
        return f"The model predicts {amount} for {title}."
    predicted_class = int(study.predict_classes(scores, row[None])[0])
    if study.threshold is not None and predicted_class == study.predict_classes(scores)[0]:
        rule = f"With the threshold at {format_number(study.get_class_threshold(output))}"
    elif study.threshold is None and predicted_class == scores[0].argmax():
        rule = "As its highest score decides"
    else:
        rule = "By its own rule"
    score_sentence = f"The model gave “{title}” a score of {score}{SCORE_DESCRIPTIONS.get(study.model.unit, '')}."
    return f"{score_sentence} {rule}, it calls this case “{study.get_class_title(predicted_class)}”."


def _append_unit(value: str, unit: str) -> str:
    return f"{value} {unit}" if unit else value


def _split_reference_by_class(study: Study, output: int) -> dict[str, np.ndarray]:
    """Return reference row masks by description: the class at index `output` and the other labelled rows.

    If either is empty, or for a regression, the only mask selects every row.
    """
    codes = study.target_codes
    class_mask = codes == output
    others_mask = ~np.isnan(codes) & ~class_mask
    if not (study.classes and class_mask.any() and others_mask.any()):
        return {"the reference rows": np.ones(len(codes), bool)}
    is_binary = len(study.classes) == 2
    others = f"known “{study.get_class_title(1 - output)}” cases" if is_binary else "the other known cases"
    return {f"known “{study.get_class_title(output)}” cases": class_mask, others: others_mask}


def _describe_value_rank(study: Study, row: np.ndarray, name: str, output: int) -> str:
    """Return a sentence on the percentile, or the frequency, of the feature `name` of `row` in the reference.

    It is given separately for the class at index `output` and for the other classes.
    """
    j = study.schema.get_index(name)
    feature = study.schema[j]
    column = study.reference_rows[:, j]
    value = row[j]
    if feature.levels is None and not np.isnan(value):
        comparative = "later" if feature.date_encoder else "higher"
        comparison = f"{_append_unit(feature.format_value(value), feature.unit)}: {comparative} than in"
        counted_mask = column < value
        weights = np.where(np.isnan(column), 0, study.weights)
    else:
        comparison = f"{feature.format_value(value)}: as in"
        counted_mask = np.isnan(column) if np.isnan(value) else column == value
        weights = study.weights
    if feature.levels is not None and not counted_mask.any():
        return f"{feature.title} is {feature.format_value(value)}, which no reference row has."
    parts = []
    for group_name, group_mask in _split_reference_by_class(study, output).items():
        fraction = (weights * group_mask) @ counted_mask / (weights @ group_mask or 1)
        parts.append(f"{format_percent(fraction)} of {group_name}")
    return f"{feature.title} is {comparison} {join_with_and(parts)}."


def plain_words(
    study: Study,
    case: object,
    settings: LimeSettings | None = None,
    *,
    label: object = None,
    background: Any = None,
    unit: str | None = None,
    groups: GroupSpec | None = None,
) -> dict[str, list[str]]:
    """Describe the prediction and explanation of one case in sentences.

    The attributions are SHAP values. LIME contributes only to the sections "trust" and "caveats".

    Parameters
    ----------
    study : Study
        The model and its data.
    case : object
        The id of the case.
    settings : LimeSettings, optional
        LIME's settings, as in `explain_lime`.
    label : object, optional
        The class to explain, as in `explain_lime`.
    background, unit, groups : optional
        The options of the SHAP values, as in `explain_shap`.

    Returns
    -------
    dict of str to list of str
        The sentences of the sections "score", "pushes" (the largest attributions), "values" (how unusual those
        features' values are), "trust" and "caveats".

    Raises
    ------
    InputError
        If `case` or `label` does not exist, or an option does not apply to the model.

    Examples
    --------
    >>> import explainers as ex
    >>> list(ex.plain_words(ex.load_study("iris"), "5"))
    ['score', 'pushes', 'values', 'trust', 'caveats']
    """
    options = ShapOptions.from_arguments(study, background, unit, groups)
    results = explain_with_all_methods(study, case, settings, label, options)
    shap = results[SHAP]
    row = shap.selection.rows[0]
    output = int(shap.outputs[0])
    members = options.groups.features_by_group if options.groups else {}

    def expand_groups(players: list[str]) -> list[str]:
        return [feature for player in players for feature in members.get(player, [player])]

    attributions, players = describe_attributions(study, row[None], shap.weights.iloc[0], output, shap.unit, members)
    if options != DEFAULT_SHAP_OPTIONS:
        attributions += filter_notes(shap.notes, NoteKind.BASE, NoteKind.RESCALED, NoteKind.GROUPS)
    mentioned = expand_groups(players)
    top_players = [result.players.names[j] for result in results.values() for j in result.order[0, :TOP_FEATURE_COUNT]]
    trust = describe_agreement(results), _describe_top_lime_weight(results[LIME]), describe_lime_fit(results[LIME])
    return {
        "score": [_describe_prediction(study, row, output)],
        "pushes": attributions,
        "values": [_describe_value_rank(study, row, name, output) for name in mentioned[:MAX_FEATURES_PER_SIGN]],
        "trust": [sentence for sentence in trust if sentence],
        "caveats": describe_suspect_features(study, list(dict.fromkeys([*mentioned, *expand_groups(top_players)]))),
    }
