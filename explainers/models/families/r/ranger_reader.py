"""Convert a parsed ranger object to a `RangerRecord`."""

from dataclasses import dataclass

import numpy as np

from explainers.core.errors import InputError
from explainers.core.formatting import to_text
from explainers.models.families.r.base import RForestRecord
from explainers.models.families.r.rds_parser import RObject

CLASSIFICATION = "Classification"
PROBABILITY_ESTIMATION = "Probability estimation"
REGRESSION = "Regression"


@dataclass(frozen=True, eq=False, kw_only=True)
class RangerRecord(RForestRecord):
    """A ranger object. Node arrays concatenate the trees. Child indices are relative to the root, and 0 at a leaf."""

    is_voting: bool  # Whether a leaf holds one class, and not a probability for each. `out_of_bag` is then one-hot.
    missing_child: np.ndarray | None  # The child for a missing value, or 0. None if training had no missing values.
    value: np.ndarray  # Shape (node_count, output_count); meaningful only at the leaves.
    cover: np.ndarray | None  # By node; stored only with node.stats = TRUE.
    is_ordered: np.ndarray  # By column; False where a split has one bit per level.

    def get_thresholds(self, column_index: int) -> np.ndarray:
        is_threshold = (self.left > 0) & (self.column == column_index) & self.is_ordered[column_index]
        return np.unique(self.split[is_threshold & np.isfinite(self.split)])

    def is_valid(self) -> bool:
        index_arrays = [self.left, self.right, self.column]
        index_arrays += [] if self.missing_child is None else [self.missing_child]
        node_arrays = [*index_arrays, self.split, self.value, *([] if self.cover is None else [self.cover])]
        return super().is_valid() and bool(
            {len(array) for array in node_arrays} == {self.node_counts.sum()}
            and all(((array >= 0) & (array < 2**31)).all() for array in index_arrays)
            and self.column.max() < len(self.columns) == len(self.is_ordered)
            and (self.cover is None or (self.cover >= 0).all())
            and (not self.classes or np.allclose(self.value[self.left == 0].sum(axis=1), 1))
        )

    def are_same_predictions(self, computed: np.ndarray, stored: np.ndarray) -> bool:
        if self.is_voting:  # R breaks a tie at random, so any class with the most votes is accepted.
            return np.allclose((computed * stored).sum(axis=1), computed.max(axis=1))
        return super().are_same_predictions(computed, stored)


def read_ranger(model: RObject, file_name: str) -> RangerRecord:
    """Convert the ranger object `model`, without validating the record. `file_name` is used in error messages."""
    fields = model.read_fields()
    tree_type = fields["treetype"].read_strings()[0]
    if tree_type == "Survival":
        raise InputError(f"{file_name} holds a survival forest, which predicts a curve and not one score to explain.")
    if tree_type not in (CLASSIFICATION, PROBABILITY_ESTIMATION, REGRESSION):
        raise InputError(f"{file_name} holds a ranger forest of the kind {tree_type!r}, which Limewood does not read.")
    if "forest" not in fields:
        raise InputError(f"{file_name} holds no trees. Fit it with write.forest = TRUE.")
    forest = fields["forest"].read_fields()
    if "dependent.varID" in forest:
        raise InputError(f"{file_name} was grown by a ranger older than 0.11.5. Fit it again with a newer one.")
    if "snp.order" in forest:
        raise InputError(f"{file_name} was grown on GenABEL data, which Limewood does not read.")
    trees = forest["child.nodeIDs"].read_elements()
    children = [[side.read_numbers() for side in tree.read_elements()] for tree in trees]
    left, right, *missing_child = (np.concatenate(side) for side in zip(*children, strict=True))
    split = _concatenate_trees(forest["split.values"])
    codes = forest["class.values"].read_numbers() if tree_type != REGRESSION else np.empty(0)
    columns = forest["independent.variable.names"].read_strings()
    stored_levels = forest["covariate.levels"].read_elements() if "covariate.levels" in forest else []
    levels = {column: node.read_levels() for column, node in zip(columns, stored_levels) if node.read_strings()}
    has_impurity = fields["importance.mode"].read_strings() == ["impurity"]
    is_probability = tree_type == PROBABILITY_ESTIMATION
    in_bag = fields.get("inbag.counts")
    return RangerRecord(
        columns=columns,
        classes=_read_classes(forest, np.sort(codes)),
        is_voting=tree_type == CLASSIFICATION,
        node_counts=np.array([len(tree[0]) for tree in children]),
        left=left,
        right=right,
        missing_child=missing_child[0] if missing_child else None,
        column=_concatenate_trees(forest["split.varIDs"]),
        split=split,
        value=_read_leaf_probabilities(forest, codes) if is_probability else _encode_outputs(split, codes),
        cover=_concatenate_trees(forest["num.samples.nodes"]) if "num.samples.nodes" in forest else None,
        is_ordered=forest["is.ordered"].read_numbers() == 1,
        levels=levels,
        in_bag=np.array([tree.read_numbers() for tree in in_bag.read_elements()]) if in_bag else None,
        out_of_bag=_read_out_of_bag(fields, tree_type, codes),
        importance=fields["variable.importance"].read_numbers() if has_impurity else None,
        has_types=bool(levels) or "dependent.variable.name" in fields,  # That entry is newer than covariate.levels.
        are_midpoints="splitrule" not in fields or fields["splitrule"].read_strings() != ["extratrees"],
    )


def _concatenate_trees(by_tree: RObject) -> np.ndarray:
    """Concatenate the R list `by_tree`, which has one numeric vector per tree."""
    return np.concatenate([tree.read_numbers() for tree in by_tree.read_elements()])


def _read_classes(forest: dict[str, RObject], codes: np.ndarray) -> tuple[str, ...]:
    """Return the class labels for `codes`: a factor's levels, counted from 1, or else the numbers themselves."""
    if "levels" not in forest:
        return tuple(to_text(code) for code in codes.tolist())
    labels = dict(enumerate(forest["levels"].read_strings(), 1))
    return tuple(labels[code] for code in codes.tolist())


def _encode_outputs(values: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Return `values` one-hot encoded over the sorted class `codes`; for a regression, as a single column."""
    return (values[:, None] == np.sort(codes)).astype(float) if len(codes) else values[:, None]


def _read_leaf_probabilities(forest: dict[str, RObject], codes: np.ndarray) -> np.ndarray:
    """Return the class probabilities of every node in the order of the sorted `codes`; zeros at inner nodes.

    ranger stores the classes in order of first appearance.
    """
    trees = forest["terminal.class.counts"].read_elements()
    stored = [node.parsed.value for tree in trees for node in tree.read_elements()]
    is_leaf = [len(node) > 0 for node in stored]
    probabilities = np.zeros((len(stored), len(codes)))
    probabilities[is_leaf] = [node for node in stored if len(node)]
    return probabilities[:, np.argsort(codes)]


def _read_out_of_bag(fields: dict[str, RObject], tree_type: str, codes: np.ndarray) -> np.ndarray | None:
    """Return the stored out-of-bag predictions, with shape (row_count, output_count), or None."""
    if "inbag.counts" not in fields or "predictions" not in fields:
        return None
    stored = fields["predictions"]
    if stored.read_elements():  # With oob.error = FALSE, they remain an unconverted list.
        return None
    if tree_type != PROBABILITY_ESTIMATION:
        return _encode_outputs(stored.read_numbers(), codes)
    probabilities = stored.read_numbers().reshape(len(codes), -1).T
    is_sorted = "levels" in fields["forest"].read_fields()
    return probabilities if is_sorted else probabilities[:, np.argsort(codes)]
