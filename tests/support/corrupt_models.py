"""Valid and corrupt model files in each format. The boosters are fitted to `make_categorical_dataset()`."""

import gzip
import io
import json
import re
import zipfile
from functools import cache

import lightgbm
import skops.io
import xgboost

from tests.support.helpers import ORACLE_ROOT, fit_forest, make_mixed_dataset, make_numeric_dataset


def make_categorical_dataset():
    x, y = make_mixed_dataset()
    return x.astype({"colour": "category"}), y


@cache
def fit_lightgbm_model():
    return lightgbm.LGBMRegressor(n_estimators=4, num_leaves=6, min_data_per_group=5, verbose=-1).fit(
        *make_categorical_dataset()
    )


def dump_lightgbm_text():
    return fit_lightgbm_model().booster_.model_to_string()


@cache
def fit_xgboost_booster():
    return (
        xgboost.XGBRegressor(n_estimators=3, max_depth=3, enable_categorical=True)
        .fit(*make_categorical_dataset())
        .get_booster()
    )


def corrupt_lightgbm_field(field, value):
    """Return a model file in which the first value of `field` is `value`.

    The `tree_sizes` line is removed, because LightGBM would otherwise detect the edit from the changed length.
    """
    text = re.sub(r"tree_sizes=.*\n", "", dump_lightgbm_text())
    return re.sub(rf"\n{field}=\S+", f"\n{field}={value}", text, count=1).encode()


def corrupt_xgboost_field(field, index, value):
    content = json.loads(fit_xgboost_booster().save_raw("json"))
    content["learner"]["gradient_booster"]["model"]["trees"][0][field][index] = value
    return json.dumps(content).encode()


def corrupt_skops_lightgbm():
    original = zipfile.ZipFile(io.BytesIO(skops.io.dumps(fit_lightgbm_model())))
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name in original.namelist():
            archive.writestr(name, original.read(name).replace(b"threshold=", b"threshold=1111", 1))
    return buffer.getvalue()


CORRUPT_MODEL_FILES = {
    "cut.txt": lambda: dump_lightgbm_text()[:2000].encode(),
    "cut before its levels.txt": lambda: dump_lightgbm_text().rpartition("categorical")[0].encode(),
    "edited.txt": lambda: dump_lightgbm_text().replace("\nthreshold=", "\nthreshold=1111", 1).encode(),
    "child.txt": lambda: corrupt_lightgbm_field("left_child", 99),
    "loop.txt": lambda: corrupt_lightgbm_field("left_child", 0),
    "leaves.txt": lambda: corrupt_lightgbm_field("num_leaves", 2_000_000_000),
    "parent.json": lambda: corrupt_xgboost_field("parents", 1, 2_000_000_000),
    "child.json": lambda: corrupt_xgboost_field("left_children", 0, 9999),
    "column.json": lambda: corrupt_xgboost_field("split_indices", 0, 9999),
    "cut.ubj": lambda: bytes(fit_xgboost_booster().save_raw("ubj"))[:900],
    "booster.skops": corrupt_skops_lightgbm,
    "cut.skops": lambda: skops.io.dumps(fit_forest(*make_numeric_dataset()))[:5000],
    "cut.rds": lambda: gzip.decompress((ORACLE_ROOT / "r_forests" / "iris.rds").read_bytes())[:9000],
}
