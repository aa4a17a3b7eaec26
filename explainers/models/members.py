"""Convert the members of an ensemble or wrapper, and combine their forests or linear terms."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from explainers.core.schema import Schema
from explainers.models.black_box import BlackBox, compute_native_scores
from explainers.models.family import Family
from explainers.models.forest import Forest, Tree
from explainers.models.linear import LinearTerms
from explainers.models.protocol import TrainingData, UnsupportedModelError
from explainers.models.transforms import ColumnConcatenator
from explainers.models.tree_model import DEFAULT_BASE_POPULATION, InBagRecord, Recoder, TreeModel
from explainers.models.trees.link_functions import IDENTITY_LINK, OuterModelLink
from explainers.models.validation import find_mismatches


@dataclass(frozen=True, eq=False)
class Member:
    """An inner model's `family`, with the `trees` that it was converted to and the `schema` of their rows."""

    family: Family
    trees: TreeModel
    schema: Schema

    @classmethod
    def from_family(cls, family: Family, training: TrainingData) -> "Member":
        """Convert `family`, whose categories must be resolved, or raise `UnsupportedModelError`."""
        trees = family.trees(training)
        if not trees.has_outer_model:
            return cls(family, trees, training.schema)
        if not trees.is_additive:
            raise UnsupportedModelError(f"its {family.name} reworks the output of its trees as well")
        return cls(family, replace(trees, link=IDENTITY_LINK), training.schema)

    def find_mismatches(self, rows: np.ndarray) -> np.ndarray:
        """Return a mask of the encoded `rows` for which the trees' scores differ from the inner model's."""
        expected = compute_native_scores(self.family, self.schema.decode(rows), self.trees.classes, self.trees.unit)
        return find_mismatches(expected, self.trees.predict(rows), self.family.relative_tolerance)


def convert_additive_member(family: Family, training: TrainingData) -> TreeModel:
    """Convert a member for averaging. Raises `UnsupportedModelError` unless its trees sum to its score."""
    try:
        trees = Member.from_family(family, training).trees
    except UnsupportedModelError as error:
        detail = f": {error}" if str(error) else ""
        raise UnsupportedModelError(f"its {family.name} is not read as trees{detail}") from None
    if not trees.is_additive:
        reason = f"it averages the scores of its {family.name}, whose trees add up to {trees.output_unit}"
        raise UnsupportedModelError(reason)
    return trees


def with_final(
    trees: TreeModel, family: Family, training: TrainingData, inner_unit: str, members: Sequence[Member]
) -> TreeModel:
    """Return a tree model that is scored by an outer model and explained by the trees of its members.

    Parameters
    ----------
    trees : TreeModel
        The members' combined trees.
    family : Family
        The outer model, such as a calibrated classifier.
    training : TrainingData
        The encoded reference.
    inner_unit : str
        The unit of the trees' output, in which attributions are given.
    members : sequence of Member
        The inner models, against which the trees are validated.

    Returns
    -------
    TreeModel
        `trees`, with the outer model's classes, unit and scores.
    """
    outer_model = BlackBox.from_family(family, training)
    validators = tuple(member.find_mismatches for member in members)
    return replace(
        trees,
        classes=outer_model.classes,
        unit=outer_model.unit,
        link=OuterModelLink(inner_unit, model=outer_model, validators=validators),
        find_bag=InBagRecord(unavailable_reason="the final score is not that of single trees"),
        training_mean=None,
        leaf_proportions=None,
    )


def expand_features(model: TreeModel, feature_indices: np.ndarray, feature_count: int) -> TreeModel:
    """Return `model`, which uses only the features `feature_indices`, as a model of all `feature_count` features."""
    non_nullable = frozenset(feature_indices[list(model.non_nullable_features)].tolist())
    recoder = model.recoder
    if recoder is None or not recoder.is_reindexable:
        select_columns = partial(np.take, indices=feature_indices, axis=1)
        return model.prepend_transform(select_columns, feature_indices[model.owner], non_nullable)
    tables = {int(feature_indices[index]): table for index, table in recoder.tables.items()}
    return replace(
        model,
        forest=model.forest.replace_split_columns(feature_indices[model.forest.splits.column]),
        owner=np.arange(feature_count),
        prepare=replace(recoder, tables=tables),
        non_nullable_features=non_nullable,
    )


def average_tree_models(models: Sequence[TreeModel], weights: Sequence[float] | None = None) -> TreeModel:
    """Return one tree model whose raw output is the mean of the raw outputs of `models`, with optional `weights`.

    The classes, unit, link and description are those of the first model.
    """
    if len(models) == 1:
        return models[0]
    weights = [1.0] * len(models) if weights is None else weights
    recoder = _merge_recoders(models)
    column_counts = [0 if recoder else len(model.owner) for model in models]
    is_boosted = all(model.is_boosted for model in models)
    divisor = 1 if is_boosted else sum(model.forest.tree_count for model in models)
    total_weight = sum(weights)
    trees = [
        flatten_forest(model.forest, first_column, factor=weight * divisor / (total_weight * model.forest.divisor))
        for model, weight, first_column in zip(models, weights, np.cumsum([0, *column_counts]))
    ]
    offset = np.average([model.forest.offset for model in models], axis=0, weights=weights)
    first = models[0]
    populations = {model.base_population for model in models}
    return TreeModel(
        replace(Forest.of(trees, offset), divisor=float(divisor)),
        first.classes,
        first.unit,
        first.description,
        owner=first.owner if recoder else np.concatenate([model.owner for model in models]),
        prepare=recoder or ColumnConcatenator(tuple(model.prepare for model in models)),
        link=first.link,
        is_boosted=is_boosted,
        non_nullable_features=frozenset[int]().union(*(model.non_nullable_features for model in models)),
        base_population=first.base_population if len(populations) == 1 else DEFAULT_BASE_POPULATION,
    )


def _merge_recoders(models: Sequence[TreeModel]) -> Recoder | None:
    """Return one recoder for all `models`, which keeps thresholds in the user's units, or None if theirs conflict."""
    tables: dict[int, np.ndarray] = {}
    missing_values = []
    for model in models:
        if model.recoder is None or not model.recoder.is_reindexable:
            return None
        missing_values.append(model.recoder.missing_value)
        for index, table in model.recoder.tables.items():
            if not np.array_equal(tables.setdefault(index, table), table, equal_nan=True):
                return None
    return Recoder(tables, missing_value=missing_values[0]) if len(np.unique(missing_values)) == 1 else None


def flatten_forest(forest: Forest, first_column: int = 0, factor: float = 1.0) -> Tree:
    """Return `forest` as a `Tree`, with columns shifted by `first_column` and values scaled by `factor`."""
    splits = forest.splits
    sizes = np.diff(forest.roots)
    root_offsets = np.where(forest.is_leaf, 0, np.repeat(forest.roots[:-1], sizes))
    categorical_nodes = np.flatnonzero(splits.level_set >= 0)
    return Tree(
        left=splits.left - root_offsets,
        right=splits.right - root_offsets,
        column=splits.column + first_column,
        threshold=splits.threshold,
        cover=forest.cover,
        value=np.transpose(forest.value) * factor,
        missing_left=splits.missing_left,
        level_sets=(categorical_nodes, splits.levels[splits.level_set[categorical_nodes]]),
        tree_sizes=sizes,
    )


def average_linear_terms(models: Sequence[LinearTerms]) -> LinearTerms:
    """Return the linear model whose output is the mean of the outputs of `models`."""
    return LinearTerms(
        coefficients=np.hstack([model.coefficients for model in models]) / len(models),
        intercepts=np.mean([model.intercepts for model in models], axis=0),
        output_unit=models[0].output_unit,
        owner=np.concatenate([model.owner for model in models]),
        prepare=ColumnConcatenator(tuple(model.prepare for model in models)),
    )
