"""Fit a seeded random forest to a study's reference, which may contain categories and missing values."""

from collections.abc import Iterator
from dataclasses import replace
from importlib.metadata import version
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from explainers.core.hashing import compute_sha256
from explainers.core.schema import Feature, Schema
from explainers.core.stats import sample_indices
from explainers.models.encoding import encode_target
from explainers.models.families.sklearn.trees import SklearnTrees
from explainers.models.forest import Forest
from explainers.models.members import flatten_forest
from explainers.models.protocol import TrainingData
from explainers.models.tree_model import InBagRecord, Recoder, TreeModel
from explainers.models.trees.sparse_values import SparseValues
from explainers.runtime.cache import Cache
from explainers.runtime.parallel import CPU_COUNT
from explainers.runtime.progress import report

MAX_ROWS_PER_TREE = 50_000
MAX_LEAF_COUNT = 8000  # Approximate: larger tables get a larger minimum leaf size.
LARGE_CELL_COUNT = 100_000  # Above this, trees are fitted in more batches, so that progress is reported more often.
MIN_SPARSE_CLASS_COUNT = 8  # With this many classes, sparse node values use less memory.
MAX_SCALING_ROW_COUNT = 5000
MAX_ABSOLUTE_VALUE = 1e30  # Beyond every threshold, but small enough to be summed in float32.


def fit_forest(training: TrainingData, classes: tuple[str, ...], cache: Cache, **options: Any) -> TreeModel:
    """Fit a random forest, for regression if `classes` is empty, or load it from `cache`.

    `options` are scikit-learn's parameters. The defaults limit the tree size so that explanations stay fast.
    """
    rows_per_tree = min(len(training.rows), MAX_ROWS_PER_TREE)
    defaults = {
        "n_estimators": 200,
        "min_samples_leaf": max(1 if classes else 3, rows_per_tree // MAX_LEAF_COUNT),
        "max_features": "sqrt" if classes else 1 / 3,
        "max_samples": rows_per_tree,
    }
    options = defaults | options
    data_digest = compute_sha256(training.schema, training.rows, training.weights, training.target)
    key = ("fit", version("scikit-learn"), data_digest, classes, options)
    arrays = cache.get_or_compute(
        key, lambda: _fit_tree_model(training, classes, options).to_arrays(), always_persist=True
    )
    return TreeModel.from_arrays(arrays)


def _fit_tree_model(training: TrainingData, classes: tuple[str, ...], options: dict[str, Any]) -> TreeModel:
    """Fit on ranked levels and rescaled numbers, and return a model in the original units."""
    report("Fitting a forest", 0)
    assert training.target is not None
    y = encode_target(training.target, classes)
    ranks = {j: _rank_levels(training, j, y) for j, feature in enumerate(training.schema) if feature.levels is not None}
    columns = Recoder(ranks)(training.rows)
    column_scaling = _fit_scaling(columns)
    target_scaling = _fit_scaling(y)
    columns = np.clip(column_scaling.transform(columns), -MAX_ABSOLUTE_VALUE, MAX_ABSOLUTE_VALUE)
    labels = y.argmax(axis=1) if classes else target_scaling.transform(y)[:, 0]

    numeric_schema = Schema(tuple(Feature(name) for name in training.schema.names))
    scaled_training = TrainingData(numeric_schema, columns, training.weights)

    def convert_batch(estimator: Any) -> TreeModel:
        """Convert a fitted `estimator`, keeping no reference to it so that its memory is freed."""
        submodel = SklearnTrees(estimator).trees(scaled_training)
        value = np.asarray(submodel.forest.value)
        if not classes:
            value = value * target_scaling.scale + target_scaling.shift
        stored_value = SparseValues.from_dense(value) if len(classes) >= MIN_SPARSE_CLASS_COUNT else value
        # Evaluate `bag` now: its validation needs the scaled units that the trees were grown in.
        return replace(submodel, forest=replace(submodel.forest, value=stored_value), find_bag=submodel.bag)

    estimators = _fit_tree_batches(columns, labels, training.weights, len(classes), options)
    model = _concatenate_models(list(map(convert_batch, estimators)))
    splits = model.forest.splits
    shift, scale = column_scaling
    with np.errstate(over="ignore"):
        splits.threshold[:] = splits.threshold * scale[splits.column] + shift[splits.column]
    description = f"Random forest of {options['n_estimators']} trees, fitted by Limewood with scikit-learn (seed 0)"
    return replace(model, classes=classes, prepare=Recoder(ranks), description=description)


def _fit_tree_batches(
    columns: np.ndarray, labels: np.ndarray, weights: np.ndarray, class_count: int, options: dict[str, Any]
) -> Iterator[Any]:
    """Yield fitted forests that together have the trees of scikit-learn's forest with seed 0.

    Batches limit the peak memory, because scikit-learn stores a value for every node and class.
    """
    from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

    estimator_class = RandomForestClassifier if class_count else RandomForestRegressor
    random_state = np.random.RandomState(0)  # Shared, so that each batch continues the same random sequence.
    sample_weight = None if np.ptp(weights) == 0 else weights
    tree_count = options["n_estimators"]
    batch_count = 10 if columns.size > LARGE_CELL_COUNT or class_count >= MIN_SPARSE_CLASS_COUNT else 2
    boundaries = np.unique(np.ceil(np.linspace(0, tree_count, batch_count + 1)).astype(int))
    for start, stop in pairwise(boundaries):
        batch_options = options | {"n_estimators": stop - start}
        forest = estimator_class(**batch_options, random_state=random_state, n_jobs=CPU_COUNT)
        yield forest.fit(columns, labels, sample_weight)
        report("Fitting a forest", stop / tree_count)


def _concatenate_models(submodels: list[TreeModel]) -> TreeModel:
    """Return one model with the trees of all `submodels`."""
    values: list[Any] = [submodel.forest.value for submodel in submodels]
    value = SparseValues.concatenate(values) if isinstance(values[0], SparseValues) else np.hstack(values)
    structures = [replace(submodel.forest, value=np.empty((0, submodel.forest.node_count))) for submodel in submodels]
    forest = Forest.of([flatten_forest(structure) for structure in structures])
    in_bag_masks = [submodel.bag.in_bag_mask for submodel in submodels if submodel.bag.in_bag_mask is not None]
    unknown_bags = [submodel.bag for submodel in submodels if submodel.bag.in_bag_mask is None]
    bag = unknown_bags[0] if unknown_bags else InBagRecord(np.vstack(in_bag_masks))
    return replace(submodels[0], forest=replace(forest, value=value, offset=np.zeros(len(value))), find_bag=bag)


class _Scaling(NamedTuple):
    """The affine map (value − `shift`) / `scale`. Both arrays have shape (column_count,)."""

    shift: np.ndarray
    scale: np.ndarray

    def transform(self, values: np.ndarray) -> np.ndarray:
        return (values - self.shift) / self.scale


def _fit_scaling(values: np.ndarray) -> _Scaling:
    """Return a scaling that changes only the columns whose variation scikit-learn's float32 and tolerances lose."""
    sample_rows = pd.DataFrame(values[sample_indices(len(values), MAX_SCALING_ROW_COUNT)])
    median = sample_rows.median().fillna(0).to_numpy()
    deviations = (sample_rows - median).abs()
    # Medians are robust to a sentinel value such as 9.97e36.
    spread = deviations[deviations > 0].median().fillna(0).to_numpy()
    extreme_mask = (spread > 0) & ((spread < 1e-5) | (spread > 1e20))
    offset_mask = np.abs(median) > 1e4 * spread
    return _Scaling(shift=np.where(offset_mask, median, 0), scale=np.where(extreme_mask, spread, 1))


def _rank_levels(training: TrainingData, feature_index: int, y: np.ndarray) -> np.ndarray:
    """Return each level's rank along the first principal component of the levels' mean outcomes `y`.

    A threshold on these ranks separates the levels well. Ordered and two-level features keep their order.
    """
    feature = training.schema[feature_index]
    level_count = len(feature.levels or ())
    if level_count < 3 or feature.is_ordered:
        return np.arange(level_count, dtype=float)
    non_missing = ~np.isnan(training.rows[:, feature_index])
    codes = training.rows[non_missing, feature_index].astype(int)
    weights = training.weights[non_missing]
    centred = y[non_missing] - y.mean(axis=0)
    level_weights = np.bincount(codes, weights, level_count)[:, None]
    level_sums = np.array([np.bincount(codes, weights * column, level_count) for column in centred.T]).T
    means = level_sums / (level_weights + 1)
    direction = np.linalg.svd(means * np.sqrt(level_weights), full_matrices=False).Vh[0]
    projections = means @ direction * np.sign(direction[-1] or 1)
    return np.argsort(np.argsort(projections, kind="stable")).astype(float)
