"""The LightGBM family, converted from the library's text format."""

import re
from collections import defaultdict
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from explainers.core.errors import InputError
from explainers.models.encoding import CategorySpec, make_recoder, unpack_level_sets
from explainers.models.families.boosters.base import Booster, build_boosted_model, make_code_labels
from explainers.models.families.boosters.lightgbm_categories import ColumnEvidence, assign_level_lists
from explainers.models.forest import Forest, Tree
from explainers.models.protocol import TrainingData, UnsupportedModelError
from explainers.models.serialization.subprocess_loader import run_in_subprocess
from explainers.models.tree_model import TreeModel
from explainers.models.trees import link_functions as links

LOG_OBJECTIVES = ("poisson", "gamma", "tweedie")
LINK_BY_OBJECTIVE = {
    **dict.fromkeys(["regression", "regression_l1", "huber", "fair", "quantile", "mape"], links.IDENTITY_LINK),
    **dict.fromkeys(LOG_OBJECTIVES, links.LOG_LINK),
    **dict.fromkeys(["binary", "multiclass"], links.SOFTMAX_LINK),
    **dict.fromkeys(["lambdarank", "rank_xendcg"], links.RANKING_LINK),
    "cross_entropy": links.LOGIT_LINK,
    "cross_entropy_lambda": links.SOFTPLUS_LINK,
}
MEAN_OBJECTIVES = ("regression", "binary", "cross_entropy", *LOG_OBJECTIVES)
CLASS_WEIGHT_DEFAULTS = {
    "is_unbalance": "0",
    "scale_pos_weight": "1",
    "pos_bagging_fraction": "1",
    "neg_bagging_fraction": "1",
}
ZERO_IS_MISSING, NAN_IS_MISSING = 1, 2  # These are bits 2 and 3 of a split's `decision_type`.
FILE_END_PATTERN = re.compile(r"\nend of parameters\s+(pandas_categorical:(null|\[.*\])\s*)?\Z")
TreeFields = dict[str, list[str]]  # For each field name, its line of numbers in every tree.


class LightGBM(Booster):
    model_modules = ("lightgbm.basic", "lightgbm.sklearn")
    suffixes = (".txt",)

    @staticmethod
    def load(data: bytes, name: str) -> Any:
        if not data.startswith(b"tree"):
            return None
        # `tree_sizes` assumes one byte per line ending.
        text = "\n".join(line.decode() for line in data.splitlines()) + "\n"
        if not FILE_END_PATTERN.search(text):
            raise InputError(f"{name} is truncated. Save the model again, and copy the whole file.")
        return _deserialize_booster(run_in_subprocess(_make_validated_copy, [text.encode()], name, ["lightgbm"]))

    def validate_structure(self) -> None:
        header, fields = self._parsed_model
        counts = {header["num_class"], header["num_tree_per_iteration"], self._objective_options.get("num_class", "1")}
        if len(counts) > 1 and self._objective != "custom":
            raise ValueError(f"its class counts differ: {sorted(counts)}")
        linear_features = _parse_field(fields, "leaf_features")
        is_valid = Forest.of([_read_trees(fields, 1)]).is_valid(self.column_count)
        if not is_valid or not ((linear_features >= 0) & (linear_features < self.column_count)).all():
            raise ValueError("a tree has an out-of-bounds index")

    def list_split_values(self) -> tuple[np.ndarray, np.ndarray]:
        fields = self._parsed_model[1]
        return _parse_field(fields, "split_feature"), _parse_field(fields, "threshold", float)

    def predict_encoded(self, rows: np.ndarray) -> np.ndarray:
        return self.booster.predict(rows)

    def get_input_metadata(self) -> object:
        return self.columns, self.booster.pandas_categorical

    @property
    def booster(self) -> Any:
        return getattr(self.model, "booster_", self.model)

    @cached_property
    def _model_string(self) -> str:
        return self.booster.model_to_string()

    @cached_property
    def _training_parameters(self) -> dict[str, str]:
        """The parameters in the model text. LightGBM 4.6 drops `params` when a booster is copied."""
        return dict(re.findall(r"^\[(\w+): (.*)\]$", self._model_string.rpartition("\nparameters:")[2], re.MULTILINE))

    @cached_property
    def _parsed_model(self) -> tuple[dict[str, str], TreeFields]:
        """The header's entries and the trees' fields, up to the best iteration."""
        header_text, _, trees = self._model_string.partition("\nend of trees")[0].partition("\nTree=")
        fields = defaultdict(list)
        for line in trees.splitlines():
            name, _, numbers = line.partition("=")
            fields[name].append(numbers)
        return dict(line.partition("=")[::2] for line in header_text.split("\n")), fields

    @property
    def _objective(self) -> str:
        return self._parsed_model[0].get("objective", "custom").split()[0]

    @property
    def _objective_options(self) -> dict[str, str]:
        """The options after the objective's name in the header, such as {"sigmoid": "1"}."""
        return dict(option.partition(":")[::2] for option in self._parsed_model[0].get("objective", "").split()[1:])

    @cached_property
    def columns(self) -> list[str] | None:
        names = self.booster.feature_name()
        return None if names == [f"Column_{index}" for index in range(len(names))] else names

    @property
    def column_count(self) -> int:
        return int(self.booster.num_feature())

    @property
    def classes(self) -> tuple[str, ...]:
        if self._objective in ("binary", "multiclass"):
            return super().classes or make_code_labels(max(int(self._parsed_model[0]["num_class"]), 2))
        return super().classes

    @property
    def offset_parameter(self) -> str | None:
        is_reweighted = getattr(self.model, "class_weight", None) is not None or any(
            self._training_parameters.get(name, default) != default for name, default in CLASS_WEIGHT_DEFAULTS.items()
        )
        is_mean = self._objective in MEAN_OBJECTIVES and "sqrt" not in self._objective_options
        return "init_score" if is_mean and not is_reweighted and "average_output" not in self._parsed_model[0] else None

    @property
    def starts_from_mean_label(self) -> bool:
        return self._training_parameters.get("boost_from_average") == "1"

    def scores(self, table: pd.DataFrame) -> Any:
        return self.booster.predict(self.prepare_input(table))  # The wrapper would warn that an array has no names.

    def find_categories(self, table: pd.DataFrame) -> dict[int, CategorySpec]:
        infos = self._parsed_model[0]["feature_infos"].split()
        columns = [ColumnEvidence(values, info) for (_, values), info in zip(table.items(), infos)]
        declared = {index: CategorySpec(is_coded=True) for index, column in enumerate(columns) if column.is_categorical}
        stored_levels = self.booster.pandas_categorical or []
        levels_by_column = assign_level_lists(stored_levels, columns)
        return declared | {index: CategorySpec.from_pandas_levels(levels) for index, levels in levels_by_column.items()}

    def trees(self, training: TrainingData) -> TreeModel:
        header, fields = self._parsed_model
        tree_count = len(fields["num_leaves"])
        trees_per_round = int(header["num_tree_per_iteration"])
        # With a custom objective, a regressor predicts the raw sum of its trees.
        is_raw = self._objective == "custom" and trees_per_round == 1 and not self.classes
        link = links.IDENTITY_LINK if is_raw else LINK_BY_OBJECTIVE.get(self._objective)
        if link is None:
            raise UnsupportedModelError(f"its objective is {header.get('objective', 'custom')}")
        if "1" in fields["is_linear"]:
            raise UnsupportedModelError("it has linear leaves")
        scale = float(self._objective_options.get("sigmoid", 1))
        if "average_output" in header:
            scale *= trees_per_round / tree_count
        if "sqrt" in self._objective_options:
            link = links.SQUARE_ROOT_LINK
        classes = self.resolve_classes(link, training)
        recoder = make_recoder(training.schema, self.categories)
        return build_boosted_model(
            [_read_trees(fields, scale)],
            list(range(trees_per_round)) * (tree_count // trees_per_round),
            np.zeros(trees_per_round),
            classes,
            "LightGBM",
            link,
            owner=np.arange(len(training.schema)),
            prepare=replace(recoder, zero_as_missing=_find_zero_as_missing(fields)),
        )


def _deserialize_booster(data: bytes) -> Any:
    import lightgbm

    return lightgbm.Booster(model_str=data.decode())


def _make_validated_copy(data: bytes) -> bytes:
    """Validate the model in `data`, and return it as saved by LightGBM. This runs in a subprocess."""
    original = LightGBM(_deserialize_booster(data))
    original.validate_structure()
    copy = original.booster.model_to_string().encode()
    original.validate_copy(LightGBM(_deserialize_booster(copy)))
    return copy


def _parse_field(fields: TreeFields, name: str, dtype: type = int) -> np.ndarray:
    """Return the numbers of the field `name`, concatenated over all trees."""
    text = " ".join(fields[name]).strip()
    return np.fromstring(text, dtype, sep=" ") if text else np.empty(0, dtype)


def _find_zero_as_missing(fields: TreeFields) -> tuple[int, ...]:
    """Return the indices of the columns whose numeric splits treat 0 as a missing value."""
    decision = _parse_field(fields, "decision_type")
    columns = _parse_field(fields, "split_feature")
    is_zero_missing = (decision >> 2 == ZERO_IS_MISSING) & (decision & 1 == 0)
    distinguishes_zero_from_nan = (decision >> 2 == NAN_IS_MISSING) | (decision & 1 == 1)
    if np.isin(columns[is_zero_missing], columns[distinguishes_zero_from_nan]).any():
        raise UnsupportedModelError("only some of its splits on a column treat zero as missing")
    return tuple(np.unique(columns[is_zero_missing]).tolist())


def _read_trees(fields: TreeFields, scale: float) -> Tree:
    """Concatenate all trees, with leaf values multiplied by `scale`.

    LightGBM numbers a tree's splits 0, 1, ... and its leaves −1, −2, ... The result has each tree's leaves after its
    splits.
    """
    split_counts = _parse_field(fields, "num_leaves") - 1
    run_lengths = np.column_stack([split_counts, split_counts + 1]).ravel()
    internal_mask = np.repeat([True, False] * len(split_counts), run_lengths)
    first_leaf = np.repeat(split_counts, split_counts)

    def interleave(split_values: np.ndarray | float, leaf_values: np.ndarray | float = 0) -> np.ndarray:
        node_values = np.empty(len(internal_mask))
        node_values[internal_mask] = split_values
        node_values[~internal_mask] = leaf_values
        return node_values

    def read_children(name: str) -> np.ndarray:
        child_indices = _parse_field(fields, name)
        if ((child_indices >= first_leaf) | (~child_indices > first_leaf)).any():
            raise ValueError("a tree has an out-of-bounds index")
        return interleave(np.where(child_indices < 0, first_leaf + ~child_indices, child_indices), -1)

    decision = _parse_field(fields, "decision_type")
    threshold = _parse_field(fields, "threshold", float)
    categorical_mask = decision & 1 == 1
    has_missing_type = np.isin(decision >> 2, (ZERO_IS_MISSING, NAN_IS_MISSING))
    # Without a missing type, NaN is treated as 0.
    missing_left = np.where(has_missing_type, decision & 2 == 2, threshold >= 0)
    fields["leaf_count"] = [counts or "1" for counts in fields["leaf_count"]]  # A tree without splits omits this field.
    level_sets = _read_level_sets(fields, split_counts, threshold, categorical_mask)
    return Tree(
        left=read_children("left_child"),
        right=read_children("right_child"),
        column=interleave(_parse_field(fields, "split_feature")),
        threshold=interleave(threshold),
        cover=interleave(_parse_field(fields, "internal_count"), _parse_field(fields, "leaf_count")),
        value=interleave(0, _parse_field(fields, "leaf_value", float) * scale)[:, None],
        missing_left=interleave(missing_left & ~categorical_mask),
        level_sets=(np.flatnonzero(internal_mask)[categorical_mask], level_sets),
        tree_sizes=2 * split_counts + 1,
    )


def _read_level_sets(
    fields: TreeFields, split_counts: np.ndarray, threshold: np.ndarray, categorical_mask: np.ndarray
) -> np.ndarray:
    """Return the left levels of each categorical split, whose `threshold` is the index of its bitset in its tree."""
    set_counts = _parse_field(fields, "num_cat")
    word_counts = np.diff(_parse_field(fields, "cat_boundaries"))
    word_counts = word_counts[word_counts > 0]  # The boundaries restart at 0 in each tree.
    set_indices = threshold[categorical_mask].astype(int)
    is_in_bounds = (set_indices >= 0) & (set_indices < np.repeat(set_counts, split_counts)[categorical_mask])
    if len(word_counts) != set_counts.sum() or not is_in_bounds.all():
        raise ValueError("a categorical split has an out-of-bounds bitset index")
    bitsets = np.zeros((len(word_counts), word_counts.max(initial=1)), np.uint32)
    bitsets[np.arange(bitsets.shape[1]) < word_counts[:, None]] = _parse_field(fields, "cat_threshold")
    first_set = np.repeat(np.cumsum(set_counts) - set_counts, split_counts)[categorical_mask]
    return unpack_level_sets(bitsets)[first_set + set_indices]
