"""Load CatBoost's .cbm and JSON files. CatBoost checks no index in them, so models are rebuilt from validated JSON."""

import io
import json
import pickle
import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from explainers.core.errors import InputError
from explainers.core.messages import Option
from explainers.models.families.boosters import catboost_json
from explainers.models.families.boosters.catboost_json import ModelDump
from explainers.models.serialization.subprocess_loader import UnsupportedFileError, run_in_subprocess

CBM_SIGNATURE = b"CBM1"
JSON_SIGNATURE = re.compile(rb'\s*\{\s*"(ctr_data|features_info|model_info|oblivious_trees|scale_and_bias|trees)"')
SOURCE_ATTRIBUTE = "_limewood_source_file"
MAX_DEPTH = 16
LOG_LOSSES = ("Poisson", "Tweedie")
LOAD_WITHOUT_REBUILDING = Option(
    python="Pass the fitted model itself to `Study`.",
    cli="Save the model with joblib.dump, and open that file with --trust-pickle.",
    dashboard="Such a model cannot be uploaded, but Limewood's Python library and command line can explain it.",
)


def is_catboost_file(data: bytes) -> bool:
    return data.startswith(CBM_SIGNATURE) or JSON_SIGNATURE.match(data) is not None


@dataclass(frozen=True)
class SourceFile:
    """The original contents of a .cbm file, and those of the model that was rebuilt from it."""

    name: str
    original: bytes
    rebuilt: bytes

    def validate(self, model: Any, table: pd.DataFrame) -> None:
        """Raise `InputError` unless `model` gives the original file's raw predictions for `table`.

        The file stores only hashes of its levels, so this cannot be checked before a table supplies real levels. A
        model that was modified after loading is not checked.
        """
        if model != _deserialize_model(self.rebuilt):  # The user has changed the model since loading it.
            return
        output = run_in_subprocess(_predict_from_file, [self.original, pickle.dumps(table)], self.name, ["catboost"])
        expected = np.load(io.BytesIO(output), allow_pickle=False)
        max_difference = np.abs(_predict_raw(model, table) - expected).max(initial=0)
        if not max_difference <= 1e-9 * np.abs(expected).max(initial=0):
            raise InputError(
                f"{self.name} cannot be rebuilt exactly from its checked parts: the raw predictions differ from the "
                f"file's own by up to {max_difference:.3g}. " + LOAD_WITHOUT_REBUILDING
            )


def load_catboost(data: bytes, name: str) -> Any:
    """Return the model in `data`, the contents of the file `name`, after rebuilding it in a subprocess."""
    try:
        rebuilt = run_in_subprocess(_rebuild_file, [data], name, ["catboost"])
    except UnsupportedFileError as error:
        raise InputError(f"{error} " + LOAD_WITHOUT_REBUILDING) from None
    model = _deserialize_model(rebuilt)
    if data.startswith(CBM_SIGNATURE):  # A JSON file is not converted: CatBoost reads its own contents.
        setattr(model, SOURCE_ATTRIBUTE, SourceFile(name, data, rebuilt))
    return model


def get_training_parameters(model: Any) -> dict[str, Any]:
    return json.loads(dict(model.get_metadata()).get("params", "{}"))


def get_loss_name(model: Any) -> str:
    """Return the name of the loss function, or "" if `model` does not record it."""
    return get_training_parameters(model).get("loss_function", {}).get("type", "")


def _deserialize_model(data: bytes) -> Any:
    """Return the model in `data`. JSON is validated and rebuilt, but .cbm contents are loaded without validation."""
    import catboost

    if not data.startswith(CBM_SIGNATURE):
        return _rebuild_model(json.loads(data))
    model = catboost.CatBoost().load_model(blob=data)
    loss = get_loss_name(model)
    if loss in LOG_LOSSES:  # Only `CatBoostRegressor.predict` inverts their log link.
        return catboost.CatBoostRegressor(loss_function=loss).load_model(blob=data)
    return model


def _rebuild_file(data: bytes) -> bytes:
    """Validate and rebuild the model in `data`, predict one row as a smoke test, and return the .cbm contents."""
    model = _deserialize_model(data)
    if model.get_text_feature_indices() or model.get_embedding_feature_indices():
        raise UnsupportedFileError("has text or embedding features, whose part of the file Limewood cannot check.")
    if data.startswith(CBM_SIGNATURE):
        model = _rebuild_model(catboost_json.dump_model(model))
    categorical_indices = model.get_cat_feature_indices()
    row = ["a" if index in categorical_indices else 0.0 for index in range(len(model.feature_names_))]
    _predict_raw(model, pd.DataFrame([row], columns=model.feature_names_))
    return catboost_json.serialize_model(model)


def _predict_from_file(data: bytes, pickled_table: bytes) -> bytes:
    """Return the raw predictions of the model in `data` as .npy contents. It runs in the subprocess.

    `pickled_table` was pickled by `SourceFile.validate`, never by a user.
    """
    output = io.BytesIO()
    np.save(output, _predict_raw(_deserialize_model(data), pickle.loads(pickled_table)))
    return output.getvalue()


def _predict_raw(model: Any, table: pd.DataFrame) -> np.ndarray:
    import catboost

    pool = catboost.Pool(table, cat_features=model.get_cat_feature_indices())
    return model.predict(pool, prediction_type="RawFormulaVal")


def _rebuild_model(dump: ModelDump) -> Any:
    """Validate the JSON `dump` and return the CatBoost model built from it. Raise `ValueError` if it is invalid."""
    try:
        _validate_features(dump["features_info"])
        _validate_counters(dump)
        _validate_trees(dump)
    except (KeyError, TypeError, IndexError):
        raise ValueError("a section is missing or has an out-of-bounds index") from None
    return catboost_json.build_model(dump)


def _validate_features(features: dict[str, Any]) -> None:
    """Raise `ValueError` unless the indices in `features`, the dump's "features_info", count from 0 without gaps."""
    groups = [features.get(key, []) for key in ("float_features", "categorical_features")]
    columns = sorted(feature["flat_feature_index"] for group in groups for feature in group)
    is_sequential = all(feature["feature_index"] == index for group in groups for index, feature in enumerate(group))
    if not is_sequential or columns != list(range(len(columns))):
        raise ValueError("its columns are not numbered in order")


def _validate_counters(dump: ModelDump) -> None:
    """Raise `ValueError` unless each counter (CTR, a statistic by categorical level) is consistent with its table.

    In the table, a level has its hash followed by `hash_stride` − 1 values.
    """
    for counter in dump["features_info"].get("ctrs", []):
        table = dump["ctr_data"][counter["identifier"]]
        value_count = table["hash_stride"] - 1
        required_count = 1 if counter["ctr_type"] in ("Counter", "FeatureFreq") else 2
        is_mean = counter["ctr_type"] in catboost_json.MEAN_COUNTER_TYPES
        has_valid_stride = value_count == required_count if is_mean else value_count >= required_count
        has_valid_size = has_valid_stride and len(table["hash_map"]) % table["hash_stride"] == 0
        if not (has_valid_size and 0 <= counter["target_border_idx"] < value_count):
            raise ValueError("a counter does not match its table")


def _validate_trees(dump: ModelDump) -> None:
    """Raise `ValueError` unless the trees have one kind, and valid split indices, depths, leaves and output counts."""
    if ("oblivious_trees" in dump) == ("trees" in dump):
        raise ValueError("it has no trees, or two kinds")
    condition_count = len(catboost_json.list_conditions(dump))
    if not all(split["split_index"] in range(condition_count) for split in catboost_json.iterate_splits(dump)):
        raise ValueError("a tree has an out-of-bounds index")
    if any(len(tree["splits"] or ()) > MAX_DEPTH for tree in dump.get("oblivious_trees", ())):
        raise ValueError(f"a tree exceeds CatBoost's maximum depth of {MAX_DEPTH}")
    try:
        trees = catboost_json.read_trees(dump)
    except ValueError:
        raise ValueError("a tree has the wrong number of leaves") from None
    output_counts = {tree.value.shape[1] for tree in trees}
    if "scale_and_bias" in dump:
        output_counts.add(np.size(dump["scale_and_bias"][1]))
    if len(output_counts) != 1 or 0 in output_counts:
        raise ValueError(f"its output counts differ: {sorted(output_counts)}")
