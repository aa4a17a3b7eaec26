"""Expose the intermediate steps of one LIME explanation: its bins, samples, feature selection and surrogate."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from explainers.core.cached_property import locked_cached_property
from explainers.core.notebook_display import NotebookDisplayMixin
from explainers.core.schema import Feature
from explainers.core.stats import sample_indices
from explainers.methods.lime.bins import Bins
from explainers.methods.lime.conditions import format_interval
from explainers.methods.lime.explain import explain_lime, get_feature_bins, make_fitters
from explainers.methods.lime.feature_selection import fit_ridge
from explainers.methods.lime.regression_tree import RegressionNode, RegressionTree
from explainers.methods.lime.sampling import LimeSamples
from explainers.methods.lime.settings import LimeSettings
from explainers.methods.lime.surrogates import SurrogateFitter
from explainers.methods.lime.tree_rules import RuleTree, format_split_conditions
from explainers.methods.results import Explanation
from explainers.studies.distributions import make_value_grid
from explainers.studies.indicators.collapsed import collapse_study
from explainers.studies.study import Study

MAX_LISTED_LEVEL_COUNT = 10
MAX_PROJECTED_SAMPLE_COUNT = 1500
GRID_POINT_COUNT = 120


@dataclass(frozen=True, eq=False)
class LimeTrace(NotebookDisplayMixin):
    """The result of `look_inside`.

    Attributes
    ----------
    result : Explanation
        The explanation of the case.
    bins : list of Bins or None
        Each feature's bins; None if it is not binned.
    fitter : SurrogateFitter
        The fitter, whose only case is this one.
    mean, covariance : ndarray of shapes (1, feature_count + 1) and (1, feature_count + 1, feature_count + 1)
        The weighted moments of the encoded features followed by the score.
    selected_features : ndarray of int
        The indices of the selected features, in the order of their selection.
    samples : LimeSamples
        The samples and their scores.
    weights : ndarray of shape (sample_count,)
        Each sample's weight.
    """

    result: Explanation
    bins: list[Bins | None]
    fitter: SurrogateFitter
    mean: np.ndarray
    covariance: np.ndarray
    selected_features: np.ndarray

    @locked_cached_property
    def samples(self) -> LimeSamples:
        return self.fitter.get_samples(0)

    @locked_cached_property
    def weights(self) -> np.ndarray:
        return self.fitter.encode_samples(0, self.samples)[1]

    @property
    def effective_sample_count(self) -> float:
        """Kish's effective sample size, (Σw)² / Σw²."""
        return float(self.weights.sum() ** 2 / (self.weights**2).sum())

    @locked_cached_property
    def tree(self) -> RegressionTree | None:
        """The tree surrogate; None for a ridge surrogate."""
        is_tree = self.fitter.settings.surrogate == "tree"
        return self.fitter.grow_surrogate_tree(0, self.selected_features) if is_tree else None

    @property
    def path(self) -> list[int]:
        """The node indices on the case's path through the tree surrogate; empty for a ridge surrogate."""
        if self.tree is None:
            return []
        case_columns = self.fitter.encoding.encode_cases(self.fitter.kernel)[0]
        return self.tree.trace_path(case_columns[self.selected_features])

    def surrogate(self, rows: np.ndarray) -> np.ndarray:
        """Return the surrogate's predictions for the encoded `rows` (row_count, feature_count)."""
        samples = LimeSamples(np.array(rows.T, order="C"), prior_weights=np.ones(len(rows)), scores=np.empty(0))
        columns, _ = self.fitter.encode_samples(0, samples)
        columns = columns[self.selected_features]
        if self.tree:
            return self.tree.predict(columns)[:, 0]
        coefficients, _ = fit_ridge(self.covariance, self.selected_features[None], self.fitter.penalty)
        return self.mean[0, -1] + coefficients[0] @ (columns - self.mean[0, self.selected_features, None])

    def selection_path(self) -> pd.Series:
        """Return, by selected feature, the R² of the surrogate on that feature and those selected before it."""
        r2 = [self._compute_r2(self.selected_features[:size]) for size in range(1, len(self.selected_features) + 1)]
        return pd.Series(r2, [self.result.study.features[j] for j in self.selected_features], name="r2")

    def _compute_r2(self, features: np.ndarray) -> float:
        """Return the R² of a surrogate that is fitted to only the feature indices `features`."""
        fitter = self.fitter
        if fitter.settings.surrogate == "tree":
            return fitter.compute_tree_r2(0, features, fitter.grow_surrogate_tree(0, features))
        _, r2 = fit_ridge(self.covariance, features[None], fitter.penalty)
        return float(r2[0])

    def rule(self) -> list[str]:
        """Return the conditions on the case's path through the tree surrogate, one per feature; empty for a ridge."""
        if (tree := self.tree) is None:
            return []
        parts = self.result.fit
        row = self.result.selection.rows[0]
        schema = self.result.study.schema
        used = dict.fromkeys(self.selected_features[tree.nodes[index].column] for index in self.path[:-1])
        return [format_interval(schema[j], parts.lower[0, j], parts.upper[0, j], row[j], schema[j].title) for j in used]

    def rules(self) -> RuleTree | None:
        """Return the full tree surrogate as conditions, with the case's path; None for a ridge surrogate."""
        if (tree := self.tree) is None:
            return None
        encoding = self.fitter.encoding
        kernel = self.fitter.kernel

        def describe_split(node: RegressionNode) -> tuple[str, str]:
            j = self.selected_features[node.column]
            feature = self.result.study.schema[j]
            value, lower, upper, centre = encoding.table[0, :, j]
            if not encoding.continuous_mask[0, j]:
                text = format_interval(feature, lower, upper, value, feature.title)
                return f"not {text}", text
            thresholds = [other.threshold for other in tree.split_nodes if other.column == node.column]
            threshold, *other_thresholds = centre + np.array([node.threshold, *thresholds]) / kernel.inverse_sd[j]
            return format_split_conditions(feature, threshold, feature.title, [*other_thresholds, value])

        return RuleTree.from_tree(tree, describe_split, tuple(self.path))


def look_inside(study: Study, case: object, settings: LimeSettings | None = None, *, label: object = None) -> LimeTrace:
    """Explain one case with LIME, and keep the intermediate steps for inspection.

    Parameters
    ----------
    study : Study
        The model and its data.
    case : str or int
        The case id.
    settings, label
        As in `explain_lime`.

    Returns
    -------
    LimeTrace
        It has the `result`, each sample's `weights`, the `selection_path()`, the `surrogate(rows)` and, for a tree
        surrogate, its `rule()` and `rules()`.

    Raises
    ------
    InputError
        If `case` or `label` is unknown, or if `settings` cannot be applied to the study.

    Examples
    --------
    >>> import explainers as ex
    >>> trace = ex.look_inside(ex.load_study("iris"), "5", ex.LimeSettings(n_features=2))
    >>> sorted(trace.selection_path().index)
    ['petal_length', 'petal_width']
    """
    settings = settings or LimeSettings()
    result = explain_lime(study, [case], settings, label=label)
    study = result.study
    bins = list(get_feature_bins(study, settings))
    (fitter,) = make_fitters(study, settings, bins, result.selection.rows, int(result.outputs[0]))
    mean, covariance = fitter.compute_moments()
    return LimeTrace(result, bins, fitter, mean, covariance, fitter.select_features(covariance)[0])


def bin_table(study: Study, settings: LimeSettings | None = None, case: object = None) -> pd.DataFrame:
    """List the bins that LIME uses.

    Parameters
    ----------
    study : Study
        The model and its data.
    settings : LimeSettings, optional
        The default is `LimeSettings()`.
    case : str or int, optional
        The id of a case whose bins are marked.

    Returns
    -------
    DataFrame
        One row per bin, with the columns `feature`, `condition`, `share` (the fraction of the weighted reference) and
        `has_case`. The rare levels of a category with many levels are pooled in one row.

    Raises
    ------
    InputError
        If `case` is unknown, or if `settings` cannot be applied to the study.

    Examples
    --------
    >>> import explainers as ex
    >>> table = ex.bin_table(ex.load_study("iris"), ex.LimeSettings("equal", bins=2))
    >>> table.condition[table.feature == "petal_width"].tolist()
    ['petal_width ≤ 1.3', 'petal_width > 1.3']
    """
    study = collapse_study(study)
    row = None if case is None else study.select([case]).rows[0]
    records = []
    for j, bins in enumerate(get_feature_bins(study, settings or LimeSettings())):
        if bins is None:
            continue
        feature = study.schema[j]
        value = None if row is None else row[j]
        case_bin = None if value is None else int(bins.find_indices(value))
        bin_indices = _select_listed_bins(feature, bins, case_bin)
        for index, fraction in zip(bin_indices.tolist(), bins.fractions[bin_indices]):
            has_case = index == case_bin
            # Skip an empty missing-value bin, and the empty, unbounded bins beside a constant.
            if not (fraction or has_case or np.isfinite(bins.high[index] - bins.low[index])):
                continue
            condition = _format_bin_condition(feature, bins, index, value if has_case else None)
            records.append((feature.name, condition, fraction, has_case))
        if other_count := len(bins.fractions) - len(bin_indices):
            condition = f"{feature.name} is one of {other_count:,} other levels"
            records.append((feature.name, condition, np.delete(bins.fractions, bin_indices).sum(), False))
    return pd.DataFrame(records, columns=["feature", "condition", "share", "has_case"])


def _select_listed_bins(feature: Feature, bins: Bins, case_bin: int | None) -> np.ndarray:
    """Return all bin indices or, for many levels, the most frequent ones plus `case_bin` and the missing bin."""
    if not feature.has_many_levels:
        return np.arange(len(bins.fractions))
    frequent_indices = np.argsort(-bins.fractions, kind="stable")[:MAX_LISTED_LEVEL_COUNT]
    return np.union1d(frequent_indices, [bins.missing_index, bins.missing_index if case_bin is None else case_bin])


def _format_bin_condition(feature: Feature, bins: Bins, index: int, value: float | None) -> str:
    """Return the condition of bin `index`, printed so that it holds for the case's `value`, if one is given."""
    if index == bins.missing_index:
        return f"{feature.name} is missing"
    if bins.low[index] == bins.high[index]:
        return f"{feature.name} = {feature.format_value(bins.low[index])}"
    edges = np.r_[-np.inf, bins.edges, np.inf]
    return format_interval(feature, edges[index], edges[index + 1], value)


@dataclass(frozen=True, eq=False)
class SampleProjection:
    """A subset of LIME's samples in the plane of two features, and the surrogate's prediction over that plane."""

    values: np.ndarray  # Shape (2, sample_count).
    scores: np.ndarray
    proximity: np.ndarray  # The kernel weights, without the importance weights.
    x_grid: np.ndarray
    y_grid: np.ndarray
    surface: np.ndarray  # Shape (len(y_grid), len(x_grid)). All other features have the case's values.


def order_features_by_selection(trace: LimeTrace) -> list[int]:
    """Return all feature indices: the selected ones in their order of selection, and then the others."""
    all_indices = range(len(trace.result.study.schema))
    return list(dict.fromkeys([*trace.selected_features.tolist(), *all_indices]))


def project_samples(trace: LimeTrace, x_index: int, y_index: int) -> SampleProjection:
    """Project the samples and the surrogate of `trace` onto the features `x_index` and `y_index`."""
    schema = trace.result.study.schema
    row = trace.result.selection.rows[0]

    subset = sample_indices(len(trace.samples.scores), MAX_PROJECTED_SAMPLE_COUNT)
    values = np.ascontiguousarray(trace.samples.values[:, subset])
    scores = trace.samples.scores[subset]
    _, proximity = trace.fitter.encode_samples(0, LimeSamples(values, np.ones(len(subset)), scores))

    x_grid = make_value_grid(schema[x_index], np.r_[values[x_index], row[x_index]], GRID_POINT_COUNT)
    y_grid = make_value_grid(schema[y_index], np.r_[values[y_index], row[y_index]], GRID_POINT_COUNT)
    rows = np.tile(row, (len(y_grid) * len(x_grid), 1))
    rows[:, x_index] = np.tile(x_grid, len(y_grid))
    rows[:, y_index] = np.repeat(y_grid, len(x_grid))
    surface = trace.surrogate(rows).reshape(len(y_grid), len(x_grid))
    return SampleProjection(values[[x_index, y_index]], scores, proximity, x_grid, y_grid, surface)
