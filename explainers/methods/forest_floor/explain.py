"""forestFloor's feature contributions: each split on a row's path credits its feature with the change in node value."""

from dataclasses import replace
from typing import Literal

import numpy as np

from explainers.core.errors import InputError
from explainers.core.notes import Note, NoteKind, describe_never_out_of_bag
from explainers.methods.feature_groups import FeatureGroups, GroupSpec
from explainers.methods.linear_terms import LINEAR_TERMS_NOTE, compute_linear_parts
from explainers.methods.parts import FloorParts, Parts
from explainers.methods.request import Request
from explainers.methods.results import Explanation, Method
from explainers.methods.shap.explain import make_one_hot_notes
from explainers.models.forest import Splits
from explainers.models.protocol import require_trees
from explainers.models.tree_model import TreeModel
from explainers.models.trees.traversal import ContributionAccumulator, allocate_buffers, route_rows, split_row_blocks
from explainers.models.units import LEAF_PROPORTION, VOTE_FRACTION, get_score_total
from explainers.runtime.jit import compile_kernel
from explainers.runtime.parallel import map_in_threads
from explainers.studies.selection import Cases, Selection
from explainers.studies.study import Study

LeafMode = Literal["votes", "shares"] | None
MAX_CACHED_CELL_COUNT = 1_000_000  # Rows × features. Larger results would evict others that are slower to recompute.


@compile_kernel(allocates=False)
def _accumulate_contributions(
    splits: Splits,
    roots: np.ndarray,
    accumulator: ContributionAccumulator,
    skip_mask: np.ndarray,
    columns: np.ndarray,
    row_buffers: np.ndarray,
    leaves: np.ndarray,
    endpoint_sums: np.ndarray,
) -> None:
    """Route a block of rows through every tree, adding value[child] − value[node] to each split's feature.

    This is the local increment of Welling et al. (2016), "Forest Floor Visualizations of Random Forests". `accumulator`
    receives the sums. `skip_mask` has shape (tree_count, row_count) and marks the trees that a row does not use; it is
    empty if all are used. `columns`, `row_buffers` and `leaves` come from `allocate_buffers`. `endpoint_sums` has shape
    (2, row_count) and receives the sums of the root values and of the leaf values.
    """
    value = accumulator.value
    for tree in range(len(roots) - 1):
        row_count = np.int64(0)  # A literal 0 would make numba compile another specialization of `route_rows`.
        for i in range(len(leaves)):
            row_buffers[0, row_count] = i
            row_count += not (len(skip_mask) and skip_mask[tree, i])
        route_rows(splits, roots[tree], columns, row_buffers, int(row_count), leaves, accumulator)
        for i in range(len(leaves)):
            if not (len(skip_mask) and skip_mask[tree, i]):
                endpoint_sums[0, i] += value[roots[tree]]
                endpoint_sums[1, i] += value[leaves[i]]


def explain_floor(
    study: Study,
    cases: Cases = None,
    *,
    label: object = None,
    reference: bool = False,
    leaves: LeafMode = None,
    groups: GroupSpec | None = None,
) -> Explanation:
    """Compute forestFloor's feature contributions of a tree model, or the terms of a linear model.

    Parameters
    ----------
    study : Study
        The model and its data.
    cases, label
        As in `explain_lime`.
    reference : bool, default=False
        Explain reference rows instead of cases. Each uses only the trees for which it was out of bag, if the model
        records that.
    leaves : {"votes", "shares"}, optional
        Whether the leaves of a classification forest count as votes or as class proportions. The default is the model's
        own rule.
    groups : mapping of str to sequence of str, optional
        Feature groups, as in `explain_shap`. Each gets the sum of its features' contributions.

    Returns
    -------
    Explanation
        The weights sum from `base` to `score`, in the unit of the trees' output: log-odds for a boosted classifier.

    Raises
    ------
    InputError
        If the model is a black box or does not support `leaves`, if no selected reference row is ever out of bag, or if
        `cases`, `label` or `groups` is invalid.

    Examples
    --------
    >>> import explainers as ex
    >>> result = ex.explain_floor(ex.load_study("iris"), ["5"])
    >>> abs(result.base.item() + result.weights.sum(axis=1).item() - result.score.item()) < 1e-9
    True
    """
    study = study.resolve_cases(cases, reference)
    feature_groups = FeatureGroups.from_spec(study.schema, groups)
    selection = study.select(cases, reference)
    return FLOOR.explain(Request(study, selection, label, reference, leaves=leaves, groups=feature_groups))


def _explain_floor_request(request: Request) -> Explanation:
    linear = request.study.model.linear
    if linear is not None and request.leaves is None:
        return _explain_linear(request, linear.output_unit).sum_groups(request.groups)
    return _explain_trees(request).sum_groups(request.groups)


def _explain_trees(request: Request) -> Explanation:
    study = request.study
    model = require_trees(study.model, "forestFloor needs a linear model or")
    unit = _resolve_unit(study, model, request.leaves)
    in_bag_mask = model.bag.in_bag_mask if request.reference else None
    if request.reference:
        request = replace(request, selection=select_out_of_bag_rows(study, request.selection))
    notes = _make_notes(model, request.reference)
    if len(request.selection.ids) == 0:
        return Explanation(FLOOR, request, unit, np.empty(0, int), _make_empty_parts(study), notes)

    def compute(selection: Selection, output: int) -> FloorParts:
        def compute_parts() -> FloorParts:
            skip_mask = None if in_bag_mask is None else in_bag_mask[:, selection.indices]
            node_values = _get_node_values(model, unit, output)
            parts = _compute_contributions(model, selection.rows, node_values, output, skip_mask)
            return FloorParts(**vars(parts), bootstrap=parts.base - _get_training_mean(study, model, output))

        if selection.rows.size > MAX_CACHED_CELL_COUNT:
            return compute_parts()
        key = ("floor", output, unit, selection.rows, None if in_bag_mask is None else selection.indices)
        return request.get_cached_parts(FloorParts, *key, compute=compute_parts)

    outputs, parts = request.compute_by_output(get_score_total(unit), compute)
    return Explanation(FLOOR, request, unit, outputs, parts, notes)


def _explain_linear(request: Request, unit: str) -> Explanation:
    def compute(selection: Selection, output: int) -> FloorParts:
        parts = compute_linear_parts(request.study, selection.rows, output)
        return FloorParts(**vars(parts), bootstrap=np.zeros(len(parts.base)))

    outputs, parts = request.compute_by_output(get_score_total(unit), compute)
    return Explanation(FLOOR, request, unit, outputs, parts, [LINEAR_TERMS_NOTE])


FLOOR = Method("floor", "forestFloor", _explain_floor_request, supports_black_box=False, options=("groups",))


def select_out_of_bag_rows(study: Study, selection: Selection) -> Selection:
    """Remove from the reference rows in `selection` those that are known to be in the bag of every tree.

    Raises InputError if no row remains, unless `selection` is a chunk of a larger one.
    """
    model = study.model.trees
    if model is None or model.bag.in_bag_mask is None:
        return selection
    always_in_bag = np.asarray(model.bag.in_bag_mask[:, selection.indices].all(axis=0))
    if not always_in_bag.any():
        return selection
    if always_in_bag.all() and not selection.is_chunk:
        raise InputError("These rows are in the bag of every tree, so they have no out-of-bag contributions.")
    return selection[~always_in_bag].with_note(describe_never_out_of_bag(int(always_in_bag.sum())))


def _make_notes(model: TreeModel, reference: bool) -> list[Note]:
    if not reference:
        return make_one_hot_notes(model)
    if model.bag.in_bag_mask is None:
        text = f"All trees are used, not out-of-bag ones: {model.bag.unavailable_reason}."
    else:
        text = "Out of bag: each reference row uses only the trees that did not learn from it."
    return [Note.from_text(NoteKind.TREES_USED, text), *make_one_hot_notes(model)]


def _make_empty_parts(study: Study) -> FloorParts:
    """Return the parts for zero rows without calling the model, because a pipeline rejects empty input."""
    empty = np.empty(0)
    return FloorParts(np.empty((0, len(study.schema))), base=empty, prediction=empty, score=empty, bootstrap=empty)


def get_leaf_modes(study: Study) -> list[str]:
    """Return the valid values of `leaves` for the study's model, its default first; empty if there is no choice."""
    model = study.model.trees
    if model is None or model.is_boosted or not model.classes:
        return []
    if model.unit == LEAF_PROPORTION:
        return ["shares", "votes"]
    return [] if model.leaf_proportions is None else ["votes", "shares"]


def _resolve_unit(study: Study, model: TreeModel, leaves: str | None) -> str:
    """Return the unit of the contributions under the leaf mode `leaves`, or raise InputError if it is unsupported."""
    if leaves is None or {"votes": VOTE_FRACTION, "shares": LEAF_PROPORTION}.get(leaves) == model.unit:
        return model.output_unit
    if leaves not in get_leaf_modes(study):
        raise InputError(f"This model's leaves cannot be counted as {leaves!r}. Omit the leaves option.")
    return VOTE_FRACTION if model.leaf_proportions is None else LEAF_PROPORTION


def _get_node_values(model: TreeModel, unit: str, output: int) -> np.ndarray:
    """Return every node's value for class index `output` in `unit`. For votes, a leaf's value is 0 or 1."""
    forest = model.forest
    class_values = forest.value[output]
    if unit == model.output_unit:
        return class_values
    if model.leaf_proportions is not None:
        return model.leaf_proportions[output]
    majority_mask = np.ones(forest.node_count, bool)
    for other_output, other_values in enumerate(forest.value):
        # A tie goes to the first class.
        majority_mask &= class_values > other_values if other_output < output else class_values >= other_values
    return np.where(forest.is_leaf, majority_mask, class_values)


def _get_training_mean(study: Study, model: TreeModel, output: int) -> float:
    """Return the mean training label: as the model records it, else from the reference, else the mean root value."""
    if model.training_mean is not None:
        return float(model.training_mean[output])
    forest = model.forest
    codes = study.target_codes
    if model.is_boosted or not model.is_additive or np.isnan(codes).any():
        return float(forest.offset[output] + forest.value[output][forest.roots[:-1]].sum() / forest.divisor)
    return float(np.average(codes == output if model.classes else codes, weights=study.weights))


def _compute_contributions(
    model: TreeModel, rows: np.ndarray, node_values: np.ndarray, output: int, skip_mask: np.ndarray | None
) -> Parts:
    """Return the contributions for the encoded `rows`, averaged (if boosted, summed) over the trees that each uses.

    `node_values` has shape (node_count,). `skip_mask` has shape (tree_count, row_count) and marks the unused trees.
    """
    forest = model.forest
    feature_count = rows.shape[1]
    columns = model.prepare(rows)
    means = np.empty((feature_count + 2, len(rows)))  # One row per feature, then the root values, then the leaf values.

    def compute_block(block: slice) -> None:
        sums = np.zeros((feature_count + 2, block.stop - block.start))
        if skip_mask is None:
            block_skip_mask = np.empty((0, 0), bool)
            divisor = forest.divisor
        else:
            block_skip_mask = np.array(skip_mask[:, block], order="C")
            divisor = (~block_skip_mask).sum(axis=0)
        accumulator = ContributionAccumulator(model.split_feature, node_values, np.empty(2), sums[:feature_count])
        buffers = allocate_buffers(columns[block])
        _accumulate_contributions(forest.splits, forest.roots, accumulator, block_skip_mask, *buffers, sums[-2:])
        np.divide(sums, divisor, out=means[:, block])

    list(map_in_threads(compute_block, split_row_blocks(forest, columns), "Computing contributions"))
    weights = means[:feature_count]
    base, score = means[feature_count:] + forest.offset[output]
    return Parts(weights.T, base, prediction=sum(weights, base), score=score)
