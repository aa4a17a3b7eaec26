"""The CatBoost family. CatBoost stores only hashes of levels, so each level's branch is found by prediction."""

import threading
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
import pandas as pd

from explainers.core.errors import InputError
from explainers.core.formatting import format_count
from explainers.core.schema import Schema
from explainers.models.black_box import make_typical_row
from explainers.models.decision_rules import ArgmaxRule, DecisionRule, ThresholdRule
from explainers.models.encoding import CategorySpec, parse_numeric_levels
from explainers.models.families.boosters import catboost_json, catboost_loader
from explainers.models.families.boosters.base import make_code_labels, make_output_matrix
from explainers.models.families.boosters.catboost_json import ModelDump, SplitCondition
from explainers.models.families.boosters.catboost_loader import SOURCE_ATTRIBUTE
from explainers.models.family import MULTIPLE_TARGETS_MESSAGE, Family
from explainers.models.forest import Forest, adjust_thresholds_for_float32
from explainers.models.native_shap import NativeShap
from explainers.models.protocol import TrainingData, UnsupportedModelError
from explainers.models.tree_model import Recoder, TreeModel
from explainers.models.trees.link_functions import IDENTITY_LINK, LOG_LINK, RANKING_LINK, SOFTMAX_LINK, Link
from explainers.models.units import PROBABILITY

BINARY_LOSSES = ("Logloss", "CrossEntropy")
MULTI_LABEL_LOSSES = ("MultiLogloss", "MultiCrossEntropy")
MEAN_LOSSES = ("RMSE", *catboost_loader.LOG_LOSSES, *BINARY_LOSSES)
RANKING_LOSS_PREFIXES = ("Yeti", "PairLogit", "Query", "Stochastic", "LambdaMart")
MAX_LEAF_VALUE_COUNT = 10_000_000
UNSEEN_LEVEL = "a level that CatBoost has never seen"
NATIVE_SHAP_NOTE = "CatBoost's own values: the categories in a combined split share its attribution equally."
_shap_lock = threading.Lock()  # CatBoost's routine replaces a global logger, and already uses every core.


class CatBoost(Family):
    model_modules = ("catboost.core",)
    suffixes = (".cbm", ".json")
    has_native_labels = False

    @staticmethod
    def load(data: bytes, name: str) -> Any:
        return catboost_loader.load_catboost(data, name) if catboost_loader.is_catboost_file(data) else None

    def make_snapshot(self) -> Self:
        snapshot = super().make_snapshot()
        setattr(snapshot.model, SOURCE_ATTRIBUTE, getattr(self.model, SOURCE_ATTRIBUTE, None))  # `deepcopy` drops it.
        return snapshot

    def validate_against_file(self, table: pd.DataFrame) -> None:
        if (source_file := getattr(self.model, SOURCE_ATTRIBUTE, None)) and len(table):
            source_file.validate(self.model, self.prepare_input(table))

    @cached_property
    def _loss(self) -> str:
        return catboost_loader.get_loss_name(self.model) if self.model.is_fitted() else ""

    @property
    def notes(self) -> tuple[str, ...]:
        if self._loss or self.classes:
            return ()
        return ("The model does not record its loss function, so the sum of its trees is explained as it is.",)

    @property
    def offset_parameter(self) -> str | None:
        parameters = catboost_loader.get_training_parameters(self.model)
        class_weights = parameters.get("data_processing_options", {}).get("class_weights") or ()
        is_raw = self._loss in catboost_loader.LOG_LOSSES and self._link is not LOG_LINK
        return "baseline" if self._loss in MEAN_LOSSES and len(set(class_weights)) < 2 and not is_raw else None

    @property
    def column_count(self) -> int | None:
        return len(self.model.feature_names_ or ()) or None

    @property
    def classes(self) -> tuple[str, ...]:
        if not self.model.is_fitted():
            return ()
        return super().classes or (make_code_labels(2) if self._loss in BINARY_LOSSES else ())

    @property
    def rule(self) -> DecisionRule:
        threshold = float(dict(self.model.get_metadata()).get("binclass_probability_threshold", 0.5))
        return ArgmaxRule() if len(self.classes) != 2 or threshold == 0.5 else ThresholdRule(threshold)

    @property
    def response_method(self) -> str:
        return "predict_proba" if self.classes else "predict"

    @property
    def _link(self) -> Link:
        if self.classes:
            return SOFTMAX_LINK
        if self._loss in catboost_loader.LOG_LOSSES and type(self.model).__name__ == "CatBoostRegressor":
            return LOG_LINK  # The base class `CatBoost` predicts the raw sum instead.
        return RANKING_LINK if self._loss.startswith(RANKING_LOSS_PREFIXES) else IDENTITY_LINK

    def scores(self, table: pd.DataFrame) -> Any:
        options = {"prediction_type": "Probability"} if self.classes else {}
        return self.model.predict(self.prepare_input(table), **options)

    def find_categories(self, table: pd.DataFrame) -> dict[int, CategorySpec]:
        if not self.model.is_fitted():
            raise InputError(f"This {self.name} is not fitted. Call its fit method first.")
        if self._loss in MULTI_LABEL_LOSSES:
            raise InputError(MULTIPLE_TARGETS_MESSAGE)
        return dict.fromkeys(self.model.get_cat_feature_indices(), CategorySpec())

    def _make_pool(self, table: pd.DataFrame) -> Any:
        """Return `table` as a `catboost.Pool`, with the model's categorical and text columns marked."""
        import catboost

        categorical, text = self.model.get_cat_feature_indices(), self.model.get_text_feature_indices()
        return catboost.Pool(self.prepare_input(table), cat_features=categorical, text_features=text or None)

    def _require_supported_link(self) -> None:
        """Raise `UnsupportedModelError` unless the score is the trees' sum, its exponential or its softmax."""
        output_count = np.size(self.model.get_scale_and_bias()[1])
        if self._loss == "MultiClassOneVsAll" or (output_count > 1 and output_count != len(self.classes)):
            raise UnsupportedModelError(f"its loss function is {self._loss}")

    def trees(self, training: TrainingData) -> TreeModel:
        self._require_supported_link()
        schema = training.schema
        dump = self._dump_trees()
        conditions = catboost_json.list_conditions(dump)
        splits = {split["split_index"]: split for split in catboost_json.iterate_splits(dump)}
        if any(len(conditions[index].columns) > 1 for index in splits):
            raise UnsupportedModelError("its splits combine several columns")
        if any(schema[column].levels is None for column in self.categories):
            raise UnsupportedModelError("its categories reach it as numbers")
        categorical_splits = {index: split for index, split in splits.items() if conditions[index].border is None}
        truth_table = self._evaluate_categorical_splits(dump, categorical_splits, training)
        forest = _resolve_split_indices(self._read_forest(dump), conditions, list(categorical_splits), truth_table)
        tables = {}
        for column, feature in enumerate(schema):
            if feature.levels is not None:
                codes = np.arange(len(feature.levels), dtype=float)  # The level sets use the study's codes.
                tables[column] = codes if column in self.categories else parse_numeric_levels(feature)
        return TreeModel(
            forest,
            self.classes,
            PROBABILITY if self.classes else "",
            f"CatBoost, {format_count(forest.tree_count, 'tree')}",
            owner=np.arange(len(schema)),
            prepare=Recoder(tables),
            is_boosted=True,
            link=self._link,
            non_nullable_features=frozenset(self.categories),
        )

    def _dump_trees(self) -> ModelDump:
        if self.model.get_text_feature_indices() or self.model.get_embedding_feature_indices():
            raise UnsupportedModelError("it has text or embedding features")
        value_count = self.model.get_tree_leaf_counts().sum(dtype=float) * max(len(self.classes) - 1, 1)
        if not 0 < value_count <= MAX_LEAF_VALUE_COUNT:
            raise UnsupportedModelError("its trees are too large" if value_count else "it has no trees")
        return catboost_json.dump_model(self.model)

    def _read_forest(self, dump: ModelDump) -> Forest:
        """Return the forest in `dump`. Its `column` array holds CatBoost's `split_index`, which is not yet resolved."""
        scale, bias = self.model.get_scale_and_bias()
        forest = Forest.of(catboost_json.read_trees(dump), offset=np.atleast_1d(bias))
        output_matrix = make_output_matrix(self.classes, len(forest.value))
        forest = replace(
            forest,
            cover=forest.sum_subtrees(forest.cover),
            value=scale * output_matrix.T @ forest.value,
            offset=np.broadcast_to(forest.offset, len(output_matrix)) @ output_matrix,
        )
        if not forest.cover[forest.roots[:-1]].all():
            raise UnsupportedModelError("it does not record the weights of its leaves")
        return replace(forest, value=forest.compute_subtree_means())

    def _evaluate_categorical_splits(
        self, dump: ModelDump, splits: dict[int, Any], training: TrainingData
    ) -> np.ndarray:
        """Return a (split_count, code_count) table of whether each of `splits` is true for each level code.

        The last code represents any unseen level.
        """
        if not splits:
            return np.zeros((0, 1), bool)
        schema = training.schema
        level_counts = {column: len(schema[column].levels or ()) for column in self.categories}
        rows = np.repeat(make_typical_row(training.rows), max(level_counts.values()) + 1, axis=0)
        for column, level_count in level_counts.items():
            rows[:, column] = np.minimum(np.arange(len(rows)), level_count - 1)
        table = schema.decode(rows)
        for column, level_count in level_counts.items():
            name = schema[column].name
            table[name] = table[name].astype(object).where(table.index < level_count, UNSEEN_LEVEL)
        try:
            pool = self._make_pool(table)
        except Exception as error:  # CatBoost rejects a level's type. Scoring the reference reports the details.
            raise UnsupportedModelError("it does not take these levels") from error
        return catboost_json.build_stump_model(dump, list(splits.values())).calc_leaf_indexes(pool).T == 1

    def build_native_shap(self, training: TrainingData) -> NativeShap:
        self._require_supported_link()
        if self.model.get_all_params().get("grow_policy", "SymmetricTree") != "SymmetricTree":
            raise UnsupportedModelError  # CatBoost's values for non-symmetric trees may not sum to the score.
        link = IDENTITY_LINK if self._link is RANKING_LINK else self._link  # A black box's score has no ranking unit.
        compute_values = partial(self._compute_shap_values, training.schema)
        return NativeShap(compute_values, link.output_unit or "", NATIVE_SHAP_NOTE, link.to_score)

    def _compute_shap_values(self, schema: Schema, rows: np.ndarray) -> np.ndarray:
        """Return CatBoost's values (row_count, output_count, feature_count + 1). The last column is the base."""
        pool = self._make_pool(schema.decode(rows))
        with _shap_lock:
            values = self.model.get_feature_importance(pool, type="ShapValues")
        values = values.reshape(len(rows), -1, len(schema) + 1)
        return make_output_matrix(self.classes, values.shape[1]).T @ values


def _resolve_split_indices(
    forest: Forest, conditions: list[SplitCondition], categorical_indices: list[int], truth_table: np.ndarray
) -> Forest:
    """Replace the `split_index` in each node of `forest` with the column and test of its entry in `conditions`.

    `truth_table` has one row for each of the conditions `categorical_indices`.
    """
    level_set = np.full(len(conditions), -1, np.int32)
    level_set[categorical_indices] = np.arange(len(categorical_indices))
    missing_left = np.array([not condition.is_true_for_missing for condition in conditions], bool)
    missing_left[categorical_indices] = ~truth_table[:, -1]
    internal_mask = ~forest.is_leaf
    split_indices = forest.splits.column[internal_mask]
    splits = forest.splits._replace(levels=np.ascontiguousarray(~truth_table))
    splits.column[internal_mask] = np.array([min(condition.columns) for condition in conditions], int)[split_indices]
    thresholds = np.array([condition.border or 0 for condition in conditions], np.float32)
    splits.threshold[internal_mask] = thresholds[split_indices]
    splits.missing_left[internal_mask] = missing_left[split_indices]
    splits.level_set[internal_mask] = level_set[split_indices]
    return adjust_thresholds_for_float32(replace(forest, splits=splits))
