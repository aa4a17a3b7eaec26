"""`TreeModel`: a `Forest`, with the mapping from a study's rows to its columns and from its output to scores."""

import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace

import numpy as np

from explainers.core.cached_property import locked_cached_property
from explainers.core.errors import InputError
from explainers.core.hashing import compute_sha256
from explainers.models.forest import Forest
from explainers.models.protocol import Capabilities
from explainers.models.transforms import Composition, RowFunction
from explainers.models.trees.link_functions import IDENTITY_LINK, Link, OuterModelLink
from explainers.models.trees.sparse_values import SparseValues
from explainers.models.trees.traversal import predict_forest
from explainers.runtime.cache import Arrays

DEFAULT_BASE_POPULATION = "the rows that each tree was grown on, with their weights"
ZERO_TOLERANCE = 1e-35  # LightGBM's kZeroThreshold


@dataclass(frozen=True, eq=False)
class Recoder:
    """A row transform from a study's encoded rows to a forest's columns, which keeps numbers in the user's units.

    It selects the features `source_indices` (by default all), and maps the level codes of each column in `tables` to
    the model's values. It then replaces 0 in the columns `zero_as_missing`, and `missing_value` anywhere, with NaN.
    """

    tables: dict[int, np.ndarray] = field(default_factory=dict)
    source_indices: np.ndarray | None = None
    missing_value: float = np.nan
    zero_as_missing: tuple[int, ...] = ()

    @property
    def is_reindexable(self) -> bool:
        """Whether only `tables` refers to column indices, so that re-keying it suffices to move the columns."""
        return self.source_indices is None and not self.zero_as_missing

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        if self.source_indices is not None:
            rows = rows[:, self.source_indices]
        elif self._non_identity_tables or self.zero_as_missing:
            rows = rows.copy(order="K")
        for column, table in self._non_identity_tables.items():
            rows[:, column] = table[np.fmin(rows[:, column], len(table) - 1).astype(int)]
        for column in self.zero_as_missing:
            rows[np.abs(rows[:, column]) <= ZERO_TOLERANCE, column] = np.nan
        if np.isnan(self.missing_value):
            return rows
        return np.where(rows.astype(np.float32) == np.float32(self.missing_value), np.nan, rows)

    @locked_cached_property
    def _non_identity_tables(self) -> dict[int, np.ndarray]:
        """The tables that change at least one code, each extended by an entry for the missing value."""
        changed = {column: table for column, table in self.tables.items() if (table != np.arange(len(table))).any()}
        return {column: np.append(table, np.nan) for column, table in changed.items()}


@dataclass(frozen=True, eq=False)
class InBagRecord:
    """The reference rows on which each tree was trained, or the reason why they are unknown.

    `in_bag_mask` has shape (tree_count, row_count). Calling a record returns it, so it can serve as `find_bag`.
    """

    in_bag_mask: np.ndarray | None = None
    unavailable_reason: str = "the model keeps no record of its in-bag rows"

    def __call__(self) -> "InBagRecord":
        return self


REFERENCE_MISMATCH = InBagRecord(None, "the reference is not the model's training table in its original order")


@dataclass(frozen=True, eq=False)
class TreeModel(Capabilities):
    """A `Model` whose predictions come from a forest. `Family.trees` returns one.

    Parameters
    ----------
    forest : Forest
        The trees, with one output per class, or one for regression.
    classes : tuple of str
        The class labels; empty for regression.
    unit : str
        The unit of a score, such as "probability"; empty for regression.
    description : str
        The model's name for display.
    owner : numpy.ndarray of shape (column_count,)
        The index of the study's feature from which each of the forest's columns is derived.
    prepare : callable, optional
        Maps the study's encoded rows to the forest's columns. The default leaves them unchanged.
    link : Link, optional
        Maps the forest's output to scores. The default is the identity; `is_boosted` does not imply `SOFTMAX_LINK`.
    is_boosted : bool, default False
        Whether each tree corrects the previous ones, so that no tree is a prediction on its own.
    non_nullable_features : frozenset of int, optional
        The indices of the features that must not be missing.
    base_population : str, optional
        For notes: the rows over which the path-dependent base value is a mean.
    find_bag : callable, optional
        Returns the `InBagRecord`. It is called on first use, because reconstructing the record is slow.
    training_mean : numpy.ndarray of shape (output_count,), optional
        The mean of the encoded training target, if the model records it.
    leaf_proportions : numpy.ndarray of shape (output_count, node_count), optional
        For a forest whose leaves hold votes: node values with class proportions at the leaves.
    importance : numpy.ndarray of shape (column_count,), optional
        The impurity decrease that the model recorded for each column.
    native_column_indices : numpy.ndarray of shape (column_count,), optional
        If unused columns were pruned, the original model's index for each remaining one.

    Raises
    ------
    InputError
        If `forest` is malformed, or does not match `owner` or `classes`.
    """

    forest: Forest
    classes: tuple[str, ...]
    unit: str
    description: str
    owner: np.ndarray
    prepare: RowFunction = field(default_factory=Recoder)
    link: Link = IDENTITY_LINK
    is_boosted: bool = False
    non_nullable_features: frozenset[int] = frozenset()
    base_population: str = DEFAULT_BASE_POPULATION
    find_bag: Callable[[], InBagRecord] = field(default_factory=InBagRecord)
    training_mean: np.ndarray | None = None
    leaf_proportions: np.ndarray | None = None
    importance: np.ndarray | None = None
    native_column_indices: np.ndarray | None = None

    linear = None
    native_classifier = None
    native_shap = None

    def __post_init__(self) -> None:
        if not self.forest.is_valid(len(self.owner)) or len(self.forest.value) != max(len(self.classes), 1):
            raise InputError("The model's trees are damaged. Save the model again.")

    @property
    def output_unit(self) -> str:
        """The unit of `predict_raw`, in which TreeSHAP values and contributions are additive."""
        return self.unit if self.link.output_unit is None else self.link.output_unit

    @property
    def has_outer_model(self) -> bool:
        """Whether a model around the trees computes the score, which the trees therefore do not determine."""
        return isinstance(self.link, OuterModelLink)

    @property
    def is_additive(self) -> bool:
        """Whether the forest's raw output is the score."""
        return self.output_unit == self.unit

    @property
    def trees(self) -> "TreeModel":
        return self

    @property
    def recoder(self) -> Recoder | None:
        """`prepare` if it is a `Recoder`. Any other transform's thresholds are not in the user's units."""
        return self.prepare if isinstance(self.prepare, Recoder) else None

    @locked_cached_property
    def fingerprint(self) -> str | None:
        return None if self.has_outer_model else self._compute_hash(self.forest.value)

    def _compute_hash(self, *values: object) -> str:
        """Hash the trees and the recoder, with `values` in place of the node values. Reports print this hash."""
        forest = self.forest
        if self.native_column_indices is not None:
            forest = forest.replace_split_columns(self.native_column_indices[forest.splits.column])
        parts = [*forest.splits, forest.roots, forest.cover, *values, forest.offset, np.asarray(forest.divisor)]
        if (recoder := self.recoder) is not None:
            parts += [self.classes, self.output_unit, recoder.missing_value, self.owner]
            parts += [list(recoder.tables), *recoder.tables.values(), *recoder.zero_as_missing]
        return compute_sha256(*parts)

    @locked_cached_property
    def digest(self) -> str | None:
        if self.recoder is None or self.has_outer_model:
            return None
        recorded = self.importance, self.training_mean, self.leaf_proportions, sorted(self.non_nullable_features)
        is_sparse = isinstance(self.forest.value, SparseValues)  # Its fingerprint hashes every zero, which is slow.
        forest_hash = self._compute_hash(*self.forest.stored_values.values()) if is_sparse else self.fingerprint
        return compute_sha256(forest_hash, self.recoder.source_indices, *recorded)

    def relabel_classes(self, classes: tuple[str, ...], order: list[int]) -> "TreeModel":
        link = self.link.relabel_classes(classes, order)
        if order == sorted(order):
            return replace(self, classes=classes, link=link)
        return replace(
            self,
            classes=classes,
            link=link,
            forest=replace(self.forest, value=np.asarray(self.forest.value)[order], offset=self.forest.offset[order]),
            training_mean=None if self.training_mean is None else self.training_mean[order],
            leaf_proportions=None if self.leaf_proportions is None else self.leaf_proportions[order],
        )

    def prepend_transform(self, transform: RowFunction, owner: np.ndarray, non_nullable: Iterable[int]) -> "TreeModel":
        """Return the model that first applies `transform`. `owner` and `non_nullable` refer to the new features."""
        prepare, link = Composition(transform, self.prepare), self.link.prepend_transform(transform)
        return replace(self, owner=owner, prepare=prepare, link=link, non_nullable_features=frozenset(non_nullable))

    @locked_cached_property
    def bag(self) -> InBagRecord:
        """The reference rows on which each tree was trained, or the reason why they are unknown."""
        return self.find_bag()

    @locked_cached_property
    def split_feature(self) -> np.ndarray:
        """The index of the study's feature that each node splits."""
        return self.owner.astype(np.int32)[self.forest.splits.column]

    def supports_missing(self, feature_index: int) -> bool:
        return feature_index not in self.non_nullable_features

    def predict_raw(self, rows: np.ndarray) -> np.ndarray:
        """Return the forest's output for the encoded `rows`, before the link function."""
        return predict_forest(self.forest, self.prepare(rows))

    def predict(self, rows: np.ndarray) -> np.ndarray:
        return self.link.predict(rows, self.predict_raw)

    def to_arrays(self) -> Arrays:
        """Serialize the model for the disk cache, without `training_mean` and `leaf_proportions`.

        Only forests that Limewood fits or reads from R are supported.
        """
        assert self.recoder is not None and self.recoder.source_indices is None and self.link == IDENTITY_LINK
        metadata = {name: getattr(self, name) for name in ("classes", "unit", "description")}
        metadata["base_population"] = self.base_population
        metadata |= {"non_nullable": sorted(self.non_nullable_features), "no_bag_reason": self.bag.unavailable_reason}
        optional = {"in_bag_mask": self.bag.in_bag_mask, "importance": self.importance}
        return {
            **self.forest.to_arrays(),
            **{name: array for name, array in optional.items() if array is not None},
            **{f"table{column}": table for column, table in self.recoder.tables.items()},
            "owner": self.owner,
            "metadata": np.array(json.dumps(metadata)),
        }

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> "TreeModel":
        metadata = json.loads(str(arrays["metadata"]))
        tables = {int(name.removeprefix("table")): table for name, table in arrays.items() if name.startswith("table")}
        return cls(
            Forest.from_arrays(arrays),
            classes=tuple(metadata["classes"]),
            unit=metadata["unit"],
            description=metadata["description"],
            owner=arrays["owner"],
            prepare=Recoder(tables),
            non_nullable_features=frozenset(metadata["non_nullable"]),
            base_population=metadata["base_population"],
            find_bag=InBagRecord(arrays.get("in_bag_mask"), metadata["no_bag_reason"]),
            importance=arrays.get("importance"),
        )
