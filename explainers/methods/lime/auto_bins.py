"""Bins for `bins="auto"`: thresholds from one regression tree on all features of the reference."""

import numpy as np

from explainers.core.stats import sample_indices
from explainers.methods.lime import marginals
from explainers.methods.lime.bins import Bins, make_bins_from_edges
from explainers.methods.lime.regression_tree import RegressionTree, grow_regression_tree
from explainers.methods.lime.settings import DEFAULT_BIN_COUNT, MAX_BIN_COUNT
from explainers.runtime.progress import report
from explainers.studies.study import Study

MAX_LEAF_COUNT = 64
MIN_LEAF_SIZE = 5
MIN_EDGE_GAP = 0.5  # The minimum distance between two edges, in standard deviations.
MAX_CELL_COUNT = 2_000_000  # Rows × features on which the tree is grown.


def get_auto_bins(study: Study, sampling: str) -> list[Bins]:
    """Return each feature's bins, with edges from the thresholds of one best-first tree on all features.

    Thresholds are taken in split order and at least `MIN_EDGE_GAP` apart. A feature with fewer than `DEFAULT_BIN_COUNT`
    bins gets further edges from its single-feature tree. If `sampling` is "quantile" or "equal", only the bin counts
    come from the tree.
    """
    if sampling in ("quantile", "equal"):
        bin_counts = [max(len(bins.edges) + 1, 2) for bins in get_auto_bins(study, "tree-score")]
        return marginals.get_bins_by_count(study, sampling, bin_counts)
    return study.cached("auto bins", sampling, compute=lambda: _compute_joint_bins(study, sampling))


def _compute_joint_bins(study: Study, sampling: str) -> list[Bins]:
    report("Growing bins")
    tree = _grow_joint_tree(study, sampling)
    sd = marginals.get_feature_statistics(study).sd
    bins = marginals.get_bins_by_count(study, sampling, [DEFAULT_BIN_COUNT] * len(study.schema)).copy()
    for j, feature in enumerate(study.schema):
        counts = marginals.get_value_counts(study, j)
        if feature.levels is not None or len(counts.values) <= DEFAULT_BIN_COUNT or counts.has_dominant_value:
            continue  # These features keep their bins: one per value, or a separate one for the dominant value.
        joint_thresholds = [node.threshold for node in tree.split_nodes if node.column == j]
        edges = _extend_edges([], joint_thresholds, MAX_BIN_COUNT, MIN_EDGE_GAP * sd[j])
        edges = _extend_edges(edges, bins[j].edges.tolist(), DEFAULT_BIN_COUNT, MIN_EDGE_GAP * sd[j])
        bins[j] = make_bins_from_edges(feature, counts, np.array(edges))
    return bins


def _grow_joint_tree(study: Study, sampling: str) -> RegressionTree:
    """Grow one tree on a sample of the reference, with missing values imputed by the mean."""
    outcome = marginals.get_binning_outcome(study, sampling)
    assert outcome is not None
    row_indices = sample_indices(len(study.weights), marginals.MAX_ROW_COUNT)
    subsample = sample_indices(len(row_indices), MAX_CELL_COUNT // len(study.schema))
    row_indices = row_indices[subsample]
    rows = study.reference_rows[row_indices]
    rows = np.where(np.isnan(rows), marginals.get_feature_statistics(study).mean, rows)
    return grow_regression_tree(rows.T, outcome[subsample], study.weights[row_indices], MAX_LEAF_COUNT, MIN_LEAF_SIZE)


def _extend_edges(edges: list[float], thresholds: list[float], max_bin_count: int, min_gap: float) -> list[float]:
    """Return `edges` plus each of `thresholds` that is over `min_gap` from all edges, up to `max_bin_count` bins."""
    edges = edges.copy()
    for threshold in thresholds:
        if len(edges) + 1 < max_bin_count and all(abs(threshold - edge) > min_gap for edge in edges):
            edges.append(threshold)
    return edges
