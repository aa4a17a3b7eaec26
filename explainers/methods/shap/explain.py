"""Explain a study's cases with SHAP, dispatching on the model's capabilities."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from explainers.core.errors import InputError
from explainers.core.limits import MAX_FILE_BYTES
from explainers.core.notes import Note, NoteKind
from explainers.methods.feature_groups import FeatureGroups, GroupSpec
from explainers.methods.linear_terms import LINEAR_TERMS_NOTE, compute_linear_parts
from explainers.methods.parts import Parts
from explainers.methods.request import Request
from explainers.methods.results import Explanation, Method
from explainers.methods.shap.background import REFERENCE_BACKGROUND, ShapBackground
from explainers.methods.shap.options import ShapOptions
from explainers.methods.shap.permutation import MAX_BACKGROUND_ROW_COUNT, can_use_all_rows, estimate_permutation_shap
from explainers.methods.shap.rescaling import InterventionalFunction, compute_rescaled_parts
from explainers.methods.shap.tree.interventional import InterventionalExplainer, compute_linear_interventional
from explainers.methods.shap.tree.path_dependent import NodeStatistics, compute_tree_shap
from explainers.models.native_shap import NativeShap
from explainers.models.protocol import require_trees
from explainers.models.tree_model import TreeModel
from explainers.models.units import PROBABILITY, get_score_total
from explainers.runtime.cache import Arrays
from explainers.runtime.progress import report, report_step
from explainers.studies.selection import Cases, Selection
from explainers.studies.study import Study

INTERACTION_BLOCK_BYTES = 64_000_000  # The size of the interaction matrices that are computed at once.
RESCALED_TEXT = "A rescaling of the log-odds values, not the probability's own Shapley values."
ONE_HOT_TEXT = "The columns made from one feature, such as a one-hot group, count as that one feature in every tree."


def explain_shap(
    study: Study,
    cases: Cases = None,
    *,
    label: object = None,
    reference: bool = False,
    background: Any = None,
    unit: str | None = None,
    groups: GroupSpec | None = None,
) -> Explanation:
    """Compute SHAP values: by exact TreeSHAP for trees, in closed form for a linear model, and else by permutation.

    Parameters
    ----------
    study : Study
        The model and its data.
    cases, label, reference
        As in `explain_lime`.
    background : str or table, optional
        Compute interventional instead of path-dependent values, against "reference" (all weighted reference rows),
        "known:CLASS" (the reference rows of that class) or the rows of a table.
    unit : {"probability"}, optional
        Rescale log-odds values to probabilities. The default `background` is then "reference".
    groups : mapping of str to sequence of str, optional
        Features to treat as one player, such as {"size": ["height", "width"]}. The result's columns are then the groups
        followed by the ungrouped features.

    Returns
    -------
    Explanation
        The weights sum from `base` to `score`, in the result's `unit`: log-odds for a boosted or linear classifier, and
        usually the unit of the score otherwise.

    Raises
    ------
    InputError
        If the model's values cannot be given in `unit`, or if `cases`, `label`, `background` or `groups` is invalid.

    Examples
    --------
    >>> import explainers as ex
    >>> result = ex.explain_shap(ex.load_study("iris"), ["5"], groups={"petal": ["petal_length", "petal_width"]})
    >>> result.weights.iloc[0].idxmax()
    'petal'
    """
    study = study.resolve_cases(cases, reference)
    options = ShapOptions.from_arguments(study, background, unit, groups)
    return SHAP.explain(Request(study, study.select(cases, reference), label, reference, shap=options))


def _explain_shap_request(request: Request) -> Explanation:
    study = request.study
    options = request.shap
    if study.model.native_shap is not None and options.background is None and options.groups is None:
        return _explain_natively(request, study.model.native_shap)

    def compute(selection: Selection, output: int) -> Parts:
        rows = selection.rows
        # Computing these is faster than a cache look-up.
        if study.model.linear is not None and not options.is_rescaled:
            return _compute_linear_shap(study, rows, output, options)
        key = ("shap", output, rows, *options.cache_key)
        return request.get_cached_parts(Parts, *key, compute=lambda: _compute_parts(study, rows, output, options))

    unit = PROBABILITY if options.is_rescaled else study.model.attribution_unit
    outputs, parts = request.compute_by_output(get_score_total(unit), compute)
    notes = _make_notes(study, options)
    return Explanation(SHAP, request, unit, outputs, parts, notes, study.model.has_exact_attributions, options.groups)


SHAP = Method("shap", "TreeSHAP", _explain_shap_request, inexact_title="SHAP", options=("background", "unit", "groups"))


def _explain_natively(request: Request, native: NativeShap) -> Explanation:
    """Explain `request` with the native SHAP implementation of the model's library."""

    def compute(selection: Selection, output: int) -> Parts:
        def compute_parts() -> Parts:
            report("Computing the model's own SHAP values")
            weights, base = native.compute_values(selection.rows, output)
            total = base + weights.sum(axis=1)
            return Parts(weights, base, prediction=total, score=total)

        return request.get_cached_parts(Parts, "native shap", output, selection.rows, compute=compute_parts)

    outputs, parts = request.compute_by_output(get_score_total(native.output_unit), compute)
    notes = [Note.from_text(NoteKind.BASE, native.note)]
    return Explanation(SHAP, request, native.output_unit, outputs, parts, notes, exact=False)


def _compute_parts(study: Study, rows: np.ndarray, output: int, options: ShapOptions) -> Parts:
    """Return rescaled, permutation, interventional or path-dependent values, as the model and `options` require."""
    trees = study.model.trees
    background = options.background
    if background and options.is_rescaled:
        compute_values = _make_interventional_function(study, background, options.groups)
        return compute_rescaled_parts(study, rows, output, background, compute_values)
    if trees is None:
        weights, base = estimate_permutation_shap(study, rows, output, background, options.groups)
        scores = study.model.predict(rows)
    elif background:
        weights = _make_interventional_function(study, background, options.groups)(rows, output, background.weights)
        base = np.full(len(rows), _get_mean_output(study, trees, background, output))
        scores = trees.predict_raw(rows)
    else:
        statistics = _get_node_statistics(study, trees, output)
        weights = compute_tree_shap(trees, statistics, rows, groups=options.groups)
        base = np.full(len(rows), statistics.base)
        scores = trees.predict_raw(rows)
    return Parts(weights, base, prediction=base + weights.sum(axis=1), score=scores[:, output])


def _compute_linear_shap(study: Study, rows: np.ndarray, output: int, options: ShapOptions) -> Parts:
    """Return a linear model's values in closed form, against the background of `options` or else the reference."""
    background = options.background
    if background is None or background.name == REFERENCE_BACKGROUND:
        parts = compute_linear_parts(study, rows, output)
    else:
        parts = compute_linear_parts(study, rows, output, background.rows, background.weights)
    return replace(parts, weights=options.groups.sum_by_player(parts.weights)) if options.groups else parts


def _make_interventional_function(
    study: Study, background: ShapBackground, groups: FeatureGroups | None
) -> InterventionalFunction:
    """Return a function that computes exact interventional values of a linear or tree model.

    It takes the encoded rows, the class index and the weights of the `background` rows, and returns an array of shape
    (case_count, player_count).
    """
    if study.model.linear is not None:
        return partial(compute_linear_interventional, study.model.linear, background.rows, groups)
    trees = require_trees(study.model, "Exact interventional values need")
    explainer = InterventionalExplainer(trees, background.rows, groups)

    def compute_values(rows: np.ndarray, output: int, weights: np.ndarray) -> np.ndarray:
        return explainer.compute_values(_get_node_statistics(study, trees, output), rows, weights)

    return compute_values


def _get_mean_output(study: Study, trees: TreeModel, background: ShapBackground, output: int) -> float:
    """Return the weighted mean of the trees' raw output over `background`."""

    def compute() -> np.ndarray:
        return np.array([background.compute_mean(column) for column in trees.predict_raw(background.rows).T])

    return float(study.cached("mean output", background.digest, compute=compute)[output])


def _make_notes(study: Study, options: ShapOptions) -> list[Note]:
    """Return the notes on the base and, where they apply, on rescaling, groups and one-hot columns."""
    notes = [_make_base_note(study, options.background)]
    if options.is_rescaled:
        notes.append(Note.from_text(NoteKind.RESCALED, RESCALED_TEXT))
    if options.groups:
        notes.append(options.groups.note)
    return notes + (make_one_hot_notes(study.model.trees) if study.model.trees else [])


def _make_base_note(study: Study, background: ShapBackground | None) -> Note:
    """Return the note that says what the base is the mean of."""
    if not study.model.has_exact_attributions:
        source = background.title if background else "the reference"
        sampling_text = "" if can_use_all_rows(background) else f"{MAX_BACKGROUND_ROW_COUNT} seeded draws from "
        text = f"Estimated by shap's permutation explainer; the base is the mean over {sampling_text}{source}."
    elif background:
        text = f"Interventional: the base is the mean output over {background.title}."
    elif study.model.trees:
        text = f"The base is the model's mean output over {study.model.trees.base_population}."
    else:
        return LINEAR_TERMS_NOTE
    return Note.from_text(NoteKind.BASE, text)


def make_one_hot_notes(trees: TreeModel) -> list[Note]:
    """Return a note if a feature corresponds to several columns of `trees`, and otherwise an empty list."""
    has_shared_owner = len(np.unique(trees.owner)) < len(trees.owner)
    return [Note.from_text(NoteKind.ONE_HOT, ONE_HOT_TEXT)] if has_shared_owner else []


def _get_node_statistics(study: Study, trees: TreeModel, output: int) -> NodeStatistics:
    return study.cached("node statistics", output, compute=lambda: NodeStatistics.from_model(trees, output))


def shap_interactions(
    study: Study, cases: Cases = None, *, label: object = None, reference: bool = False
) -> np.ndarray:
    """Compute the path-dependent SHAP interaction values of a tree model, as the shap package defines them.

    Parameters
    ----------
    study : Study
        A tree model and its data.
    cases, label, reference
        As in `explain_lime`.

    Returns
    -------
    ndarray of shape (case_count, feature_count, feature_count)
        One symmetric matrix per case, whose rows sum to the weights of `explain_shap`, in the same unit.

    Raises
    ------
    InputError
        If the model is not made of trees, or if the result would exceed 2 GB.

    Examples
    --------
    >>> import explainers as ex
    >>> ex.shap_interactions(ex.load_study("iris"), ["5", "70"]).shape
    (2, 4, 4)
    """
    study = study.resolve_cases(cases, reference)
    trees = require_trees(study.model, "Exact interactions need")
    selection = study.select(cases, reference)
    case_count, feature_count = selection.rows.shape
    case_bytes = np.dtype(float).itemsize * feature_count**2
    if case_count * case_bytes > 4 * MAX_FILE_BYTES:
        subject = f"The interactions of {case_count:,} cases and {feature_count:,} features"
        raise InputError(f"{subject} would take more than the limit of 2 GB. Ask for fewer cases at a time.")
    outputs = Request(study, selection, label).outputs()
    block_size = INTERACTION_BLOCK_BYTES // case_bytes

    def get_interactions(rows: np.ndarray, output: int) -> np.ndarray:
        if len(study.classes) == 2 and output == 0:
            return 0 - get_interactions(rows, 1)

        def compute() -> Arrays:
            statistics = _get_node_statistics(study, trees, output)
            return {"values": compute_tree_shap(trees, statistics, rows, interactions=True)}

        if case_count > block_size:  # Too large to cache.
            return compute()["values"]
        return study.cached("interactions", output, rows, compute=compute)["values"]

    values = np.empty((case_count, feature_count, feature_count))
    for start in range(0, case_count, block_size):
        block_outputs = outputs[start : start + block_size]
        with report_step("Computing interactions", start / case_count):
            for output in np.unique(block_outputs).tolist():
                indices = start + np.flatnonzero(block_outputs == output)
                values[indices] = get_interactions(selection.rows[indices], output)
    return values
