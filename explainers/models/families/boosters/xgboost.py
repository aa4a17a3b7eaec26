"""The XGBoost family, converted from the library's JSON dump."""

import json
import re
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, pairwise
from typing import Any, Self

import numpy as np
import pandas as pd

from explainers.core import options
from explainers.core.errors import InputError
from explainers.core.formatting import to_text
from explainers.core.schema import factorize_column
from explainers.models.decision_rules import ArgmaxRule, DecisionRule, ThresholdRule
from explainers.models.encoding import LEVELS_HINT, CategorySpec, make_level_sets, make_recoder
from explainers.models.families.boosters.base import Booster, build_boosted_model, make_code_labels
from explainers.models.family import MULTIPLE_TARGETS_MESSAGE
from explainers.models.forest import Tree, adjust_thresholds_for_float32
from explainers.models.protocol import TrainingData, UnsupportedModelError
from explainers.models.serialization.subprocess_loader import run_in_subprocess
from explainers.models.tree_model import TreeModel
from explainers.models.trees import link_functions as links

LINK_BY_OBJECTIVE = {
    **dict.fromkeys(["reg:squarederror", "reg:absoluteerror", "reg:pseudohubererror"], links.IDENTITY_LINK),
    **dict.fromkeys(["reg:squaredlogerror", "reg:quantileerror"], links.IDENTITY_LINK),
    **dict.fromkeys(["count:poisson", "reg:gamma", "reg:tweedie", "survival:aft"], links.LOG_LINK),
    **dict.fromkeys(["binary:logistic", "multi:softprob", "multi:softmax"], links.SOFTMAX_LINK),
    **dict.fromkeys(["rank:pairwise", "rank:ndcg", "rank:map"], links.RANKING_LINK),
    "reg:logistic": links.LOGIT_LINK,
    "binary:logitraw": links.MARGIN_LINK,
    "survival:cox": links.HAZARD_LINK,
}
BINARY_OBJECTIVES = ("binary:logistic", "binary:logitraw")
MULTICLASS_OBJECTIVES = ("multi:softprob", "multi:softmax")
MEAN_OBJECTIVES = ("reg:squarederror", "reg:logistic", "binary:logistic", "count:poisson", "reg:gamma", "reg:tweedie")
LEARNER_KEY = re.compile(rb'"learner"\s*:|\x07learner\{')  # This matches both JSON and UBJSON.


@dataclass(frozen=True, eq=False)
class XGBoost(Booster):
    """A native booster or its scikit-learn wrapper. Only the wrapper stores `missing` and stops at the best iteration.

    The fields `missing` and `rounds` hold the user's options, which override the model's settings.
    """

    missing: float | None = None
    rounds: int | None = None

    model_modules = ("xgboost.core", "xgboost.sklearn")
    suffixes = (".json", ".ubj")
    sparse_fill_value = np.nan
    relative_tolerance = 3e-5  # XGBoost sums in float32.

    @staticmethod
    def load(data: bytes, name: str) -> Any:
        if data.startswith(b"{") and LEARNER_KEY.search(data):
            return _deserialize_booster(run_in_subprocess(_make_validated_copy, [data], name, ["xgboost"]))
        return None

    def validate_structure(self) -> None:
        learner = _dump_learner(self.booster)
        parameters = learner["learner_model_param"]
        output_count = max(int(parameters["num_class"]), int(parameters.get("num_target", 1)))
        booster = learner["gradient_booster"]
        if booster["name"] != "gblinear":
            dump = booster.get("gbtree", booster)["model"]
            if not all(0 <= output < output_count for output in dump["tree_info"]):
                raise ValueError(f"a tree's output index is outside its {output_count} outputs")
            if not _are_valid_offsets(dump["iteration_indptr"], len(dump["trees"])):
                raise ValueError("its round offsets do not match its trees")
            if dump.get("cats", {}).get("enc") and not _are_valid_levels(dump["cats"], self.column_count):
                raise ValueError("its stored levels are inconsistent")
            if not all(_is_valid_tree(tree, self.column_count) for tree in dump["trees"]):
                raise ValueError("a tree has an out-of-bounds index")

    def list_split_values(self) -> tuple[np.ndarray, np.ndarray]:
        booster = _dump_learner(self.booster)["gradient_booster"]
        splits = [
            (column, threshold)
            for tree in booster.get("gbtree", booster)["model"].get("trees", ())
            for left, column, threshold in zip(tree["left_children"], tree["split_indices"], tree["split_conditions"])
            if left != -1
        ]
        columns, thresholds = np.reshape(splits, (-1, 2)).T
        return columns.astype(int), thresholds

    def predict_encoded(self, rows: np.ndarray) -> np.ndarray:
        import xgboost

        return self.booster.predict(xgboost.DMatrix(rows), validate_features=False)

    def get_input_metadata(self) -> object:
        return self.columns, self.booster.feature_types, self.booster.attributes()

    def apply_options(self, missing: float | None, rounds: int | None) -> Self:
        round_count = self.booster.num_boosted_rounds()
        if rounds is not None and rounds not in range(1, round_count + 1):
            allowed = f"from 1 to {round_count}, not {rounds}"
            raise InputError(f"The model has {round_count} rounds, so " + options.ROUNDS + f" must be {allowed}.")
        if missing is None and rounds is None:
            return self
        missing = getattr(self.model, "missing", None) if missing is None else missing
        return replace(self, missing=missing, rounds=rounds)

    @property
    def booster(self) -> Any:
        return self.model.get_booster() if self._is_wrapped else self.model

    @property
    def _is_wrapped(self) -> bool:
        """Whether the model is the scikit-learn wrapper, not a native booster."""
        return hasattr(self.model, "get_booster")

    @property
    def _missing_value(self) -> float:
        """The number that represents a missing value: the user's `missing`, else the wrapper's, else NaN."""
        return getattr(self.model, "missing", np.nan) if self.missing is None else self.missing

    @property
    def _best_round_count(self) -> int | None:
        """The number of rounds up to the best iteration of early stopping, or None if none is recorded."""
        best_iteration = self.booster.attr("best_iteration")
        return int(best_iteration) + 1 if best_iteration and best_iteration.isdecimal() else None

    @cached_property
    def _active_booster(self) -> Any:
        """The booster, truncated to the rounds that are used for prediction."""
        from_wrapper = self._is_wrapped or self.booster.attr("scikit_learn")
        rounds = self.rounds or (self._best_round_count if from_wrapper else None)
        return self.booster[:rounds] if rounds and rounds < self.booster.num_boosted_rounds() else self.booster

    @property
    def notes(self) -> tuple[str, ...]:
        notes = []
        round_count = self._active_booster.num_boosted_rounds()
        if self.rounds is None and self._best_round_count not in (None, round_count):
            notes.append(
                f"All {round_count} rounds are used, as by the booster's own predict. It records "
                f"{self.booster.attr('best_iteration')} as its best iteration: to stop there, as scikit-learn's "
                "wrapper does, set " + options.ROUNDS + f" to {self._best_round_count}."
            )
        if not self._is_wrapped and self.missing is None:
            notes.append(
                "An XGBoost booster does not record whether a number represented missing values. "
                "If one did, such as -999, set " + options.MISSING + " to it."
            )
        return tuple(notes)

    @cached_property
    def columns(self) -> list[str] | None:
        return self.booster.feature_names

    @property
    def column_count(self) -> int:
        return int(self.booster.num_features())

    @cached_property
    def _config(self) -> dict[str, Any]:
        """The "learner" section of the booster's configuration, which has its parameters but no trees."""
        return json.loads(self.booster.save_config())["learner"]

    @property
    def _objective(self) -> str:
        return self._config["objective"]["name"]

    @property
    def classes(self) -> tuple[str, ...]:
        if self._objective in MULTICLASS_OBJECTIVES:
            return make_code_labels(int(self._config["learner_model_param"]["num_class"]))
        return make_code_labels(2) if self._objective in BINARY_OBJECTIVES else super().classes

    @property
    def offset_parameter(self) -> str | None:
        positive_weight = float(self._config["objective"].get("reg_loss_param", {}).get("scale_pos_weight", 1))
        return "base_margin" if self._objective in MEAN_OBJECTIVES and positive_weight == 1 else None

    @property
    def rule(self) -> DecisionRule:
        """With "binary:logitraw", `XGBClassifier.predict` compares the raw margin, not a probability, with 0.5."""
        thresholds_raw_margin = self._objective == "binary:logitraw" and hasattr(self.model, "predict_proba")
        return ThresholdRule(0.5) if thresholds_raw_margin else ArgmaxRule()

    @property
    def response_method(self) -> str:
        return "decision_function" if self._objective == "binary:logitraw" else super().response_method

    def scores(self, table: pd.DataFrame) -> Any:
        import xgboost
        from scipy.special import softmax

        has_options = self.missing is not None or self.rounds is not None
        if self._is_wrapped and hasattr(self.model, self.response_method) and not has_options:
            return super().scores(table)
        model_input = self.prepare_input(table)
        types = self.booster.feature_types if self.requires_array else None
        matrix = xgboost.DMatrix(model_input, missing=self._missing_value, feature_types=types, enable_categorical=True)
        if self._objective == "multi:softmax":  # With this objective, `predict` returns only the class.
            return softmax(self._active_booster.predict(matrix, output_margin=True), axis=1)
        return self._active_booster.predict(matrix)

    def find_categories(self, table: pd.DataFrame) -> dict[int, CategorySpec]:
        if int(self._config["learner_model_param"].get("num_target", 1)) > 1:
            raise InputError(MULTIPLE_TARGETS_MESSAGE)
        indices = [index for index, code in enumerate(self.booster.feature_types or ()) if code == "c"]
        stored_levels = {}
        if indices and hasattr(self.booster, "get_categories"):  # XGBoost stores levels from version 3.1.
            arrays = self.booster.get_categories(export_to_arrow=True).to_arrow()
            stored_levels = {index: levels for index, (_, levels) in enumerate(arrays or ())}
        return {index: self._read_category(stored_levels.get(index), table.iloc[:, index]) for index in indices}

    def _read_category(self, stored_levels: Any, column: pd.Series) -> CategorySpec:
        """Return how the model encodes `column`, from the Arrow array `stored_levels` if it is present.

        Otherwise, a model fitted on an array received the codes themselves. One fitted on a pandas categorical used
        that dtype's codes, which `column` must supply.
        """
        if stored_levels is not None and len(stored_levels):
            return _read_stored_category(stored_levels, column)
        if self.columns is not None and isinstance(column.dtype, pd.CategoricalDtype):
            return CategorySpec.from_pandas_levels(column.cat.categories)
        if self.columns is None or (self._is_wrapped and self.model.feature_types):
            return CategorySpec(is_coded=True)
        raise InputError(
            f"XGBoost did not store the levels of {column.name!r}, so their codes are not known. " + LEVELS_HINT
        )

    def trees(self, training: TrainingData) -> TreeModel:
        learner = _dump_learner(self._active_booster)
        parameters = learner["learner_model_param"]
        booster = learner["gradient_booster"]
        if booster["name"] == "gblinear":
            raise UnsupportedModelError("it is linear")
        dump = booster.get("gbtree", booster)["model"]
        if not dump["trees"]:
            raise UnsupportedModelError("it has no trees")
        weights = booster.get("weight_drop") or dump.get("weight_drop") or [1.0] * len(dump["trees"])
        link = LINK_BY_OBJECTIVE.get(self._objective, links.IDENTITY_LINK)
        classes = self.resolve_classes(link, training)
        model = build_boosted_model(
            [_read_trees(dump["trees"], weights[: len(dump["trees"])])],
            dump["tree_info"],
            self._parse_offset(parameters["base_score"]),
            classes,
            "XGBoost",
            link,
            owner=np.arange(len(training.schema)),
            prepare=replace(make_recoder(training.schema, self.categories), missing_value=self._missing_value),
        )
        adjust_thresholds_for_float32(model.forest, is_exclusive=True)
        return model

    def _parse_offset(self, base_score: str) -> np.ndarray:
        """Return the initial raw prediction per output, by applying the objective's link to the JSON `base_score`."""
        base = np.atleast_1d(np.array(json.loads(base_score), np.float32)).astype(float)
        if self._objective in ("binary:logistic", "reg:logistic"):
            return np.log(base / (1 - base))
        if self._objective in MULTICLASS_OBJECTIVES:
            return np.broadcast_to(base, len(self.classes))
        if self._objective not in LINK_BY_OBJECTIVE:
            raise UnsupportedModelError(f"its objective is {self._objective}")
        return np.log(base) if LINK_BY_OBJECTIVE[self._objective].to_score is np.exp else base


def _deserialize_booster(data: bytes) -> Any:
    import xgboost

    return xgboost.Booster(model_file=bytearray(data))


def _make_validated_copy(data: bytes) -> bytes:
    """Validate the model in `data`, and return it as saved by XGBoost. This runs in a subprocess."""
    original = XGBoost(_deserialize_booster(data))
    original.validate_structure()
    copy = bytes(original.booster.save_raw("ubj"))
    original.validate_copy(XGBoost(_deserialize_booster(copy)))
    return copy


def _dump_learner(booster: Any) -> dict[str, Any]:
    """Return the "learner" section of `booster`'s JSON dump, which has its parameters and trees."""
    return json.loads(booster.save_raw("json").decode(errors="replace"))["learner"]


def _is_valid_tree(tree: dict[str, Any], column_count: int) -> bool:
    left, right, parent, column = (
        np.array(tree[name]) for name in ("left_children", "right_children", "parents", "split_indices")
    )
    internal_nodes = np.flatnonzero(left != -1)
    children = np.concatenate([left[internal_nodes], right[internal_nodes]])
    node_references = np.concatenate([children, parent[1:]])
    return bool(
        ((node_references >= 0) & (node_references < len(left))).all()
        and len(np.unique(children[children > 0])) == len(children)
        and (parent[children] == np.tile(internal_nodes, 2)).all()
        and ((column[internal_nodes] >= 0) & (column[internal_nodes] < column_count)).all()
    )


def _are_valid_offsets(offsets: list[int], item_count: int) -> bool:
    """Return whether `offsets` ascend from 0 to `item_count`."""
    return offsets[:1] == [0] and offsets[-1] == item_count and offsets == sorted(offsets)


def _are_valid_levels(stored: dict[str, Any], column_count: int) -> bool:
    """Validate the `stored` levels: each column's `values`, their `offsets` if they are text, and `sorted_idx`."""
    segments = stored["feature_segments"]
    has_all_columns = len(stored["enc"]) == len(segments) - 1 == column_count
    if not has_all_columns or not _are_valid_offsets(segments, len(stored["sorted_idx"])):
        return False
    for column, (start, stop) in zip(stored["enc"], pairwise(segments)):
        offsets = column.get("offsets")
        level_count = len(offsets) - 1 if offsets else len(column["values"])
        if offsets and not _are_valid_offsets(offsets, len(column["values"])):
            return False
        if sorted(stored["sorted_idx"][start:stop]) != list(range(level_count)):
            return False
    return True


def _read_stored_category(stored: Any, column: pd.Series) -> CategorySpec:
    """Read the Arrow array `stored`. Some versions truncate non-ASCII names, which `column` must then supply."""
    if stored.type != "string":
        return CategorySpec.from_pandas_levels(pd.Index(stored.to_numpy()))
    stored_names = stored.cast("binary").to_pylist()
    column_levels = factorize_column(column)[1]
    if not isinstance(column.dtype, pd.CategoricalDtype):
        column_levels = sorted(column_levels, key=to_text)
    names = [to_text(level).encode() for level in column_levels]
    if all(name.isascii() for name in stored_names) or set(names) <= set(stored_names):
        return CategorySpec.from_pandas_levels([name.decode(errors="replace") for name in stored_names])
    if len(names) == len(stored_names) and b"".join(names).startswith(b"".join(stored_names)):
        return CategorySpec.from_pandas_levels(column_levels)
    raise InputError(
        f"The levels of {column.name!r} differ from those that XGBoost stored, or it truncated them. " + LEVELS_HINT
    )


def _read_trees(trees: list[dict[str, Any]], weights: list[float]) -> Tree:
    """Concatenate the JSON `trees`, and multiply each tree's values by its entry in `weights`."""
    if any(int(tree["tree_param"].get("size_leaf_vector", 1)) > 1 for tree in trees):
        raise UnsupportedModelError("its leaves hold several outputs")

    def concatenate_field(name: str, dtype: type = int) -> np.ndarray:
        return np.fromiter(chain.from_iterable(tree[name] for tree in trees), dtype)

    sizes = [len(tree["left_children"]) for tree in trees]
    # At a leaf, this holds the value in place of a threshold.
    split_conditions = concatenate_field("split_conditions", np.float32).astype(float)
    roots = np.repeat(np.cumsum(sizes) - sizes, [len(tree["categories_nodes"]) for tree in trees])
    set_indices = np.repeat(np.arange(len(roots)), concatenate_field("categories_sizes"))
    right_sets = make_level_sets(len(roots), set_indices, concatenate_field("categories"))
    return Tree(
        left=concatenate_field("left_children"),
        right=concatenate_field("right_children"),
        column=concatenate_field("split_indices"),
        threshold=split_conditions,
        cover=concatenate_field("sum_hessian", np.float32),
        value=(split_conditions * np.repeat(weights, sizes))[:, None],
        missing_left=concatenate_field("default_left"),
        level_sets=(roots + concatenate_field("categories_nodes"), ~right_sets),
        tree_sizes=sizes,
    )
