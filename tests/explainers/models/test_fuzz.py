"""A randomly corrupted model file gives a result or an `InputError`. LIMEWOOD_FUZZ multiplies the iteration count."""

import json
import os
import re
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest

import explainers as ex
from explainers.io.formats.compression import read_decompressed
from tests.support import corrupt_models
from tests.support.helpers import FIXTURE_ROOT, ORACLE_ROOT, assert_additive

pytestmark = pytest.mark.slow

ITERATION_MULTIPLIER = int(os.environ.get("LIMEWOOD_FUZZ", "1"))
BOUNDARY_VALUES = [-1, 0, 1, 2, 3, 7, 255, -7, 10**6, 2**31 - 1, -(2**31)]
R_FILES = {
    "plain": (FIXTURE_ROOT / "r" / "plain.rda", FIXTURE_ROOT / "r" / "table.csv"),
    "caret": (FIXTURE_ROOT / "r" / "caret_xy.rds", FIXTURE_ROOT / "r" / "table.csv"),
    "ordered": (FIXTURE_ROOT / "r" / "order_lost.rds", FIXTURE_ROOT / "r" / "table.csv"),
    "in bag": (ORACLE_ROOT / "r_forests" / "iris.rds", ORACLE_ROOT / "r_forests" / "iris_train.csv"),
    "ranger": (FIXTURE_ROOT / "ranger" / "shares_partition.rds", FIXTURE_ROOT / "ranger" / "table.csv"),
}


def can_explain_file(data, table, path):
    """Write `data` to `path`, and return whether it loads and gives explanations, which must be additive."""
    path.write_bytes(data)
    with suppress(ex.InputError):
        study = ex.Study(ex.load_model(path), table, table[:5], private=True)
        ex.explain_lime(study, None, ex.LimeSettings(n_features=1, samples=64))
        assert_additive(ex.explain_floor(study))
        return True
    return False


def corrupt_bytes(data, rng):
    offset = int(rng.integers(len(data) - 8))
    replacement = rng.choice(
        [np.array(rng.choice(BOUNDARY_VALUES), ">i4").tobytes(), rng.bytes(8), b"", b"\x7f\xf8" * 4]
    )
    return data[:offset] + bytes(replacement) + data[offset + max(len(replacement), 1) :]


@pytest.mark.parametrize("name", R_FILES)
def test_corrupt_r_file_loads_or_raises_input_error(name, tmp_path):
    model, table = R_FILES[name]
    data = read_decompressed(model)
    table = pd.read_csv(table)
    if "wear" in table:
        table = table.astype({"wear": pd.CategoricalDtype(["low", "mid", "high"], ordered=True)})
    rng = np.random.default_rng(0)
    outcomes = {
        can_explain_file(corrupt_bytes(data, rng), table, tmp_path / "model") for _ in range(40 * ITERATION_MULTIPLIER)
    }
    assert outcomes == {True, False}


def corrupt_number(text, end, rng):
    matches = list(re.finditer(r"(?<![\w.-])-?\d+(?![\w.])", text[:end]))
    match = matches[rng.integers(len(matches))]
    return f"{text[: match.start()]}{rng.choice(BOUNDARY_VALUES)}{text[match.end() :]}".encode()


@pytest.mark.parametrize("library", ["lightgbm", "xgboost"])
def test_corrupt_booster_file_loads_or_raises_input_error(library, tmp_path):
    if library == "lightgbm":
        # With `tree_sizes`, LightGBM would reject nearly every edit before parsing the trees.
        text = re.sub(r"tree_sizes=.*\n", "", corrupt_models.dump_lightgbm_text())
        end = text.index("end of trees")
    else:
        text = json.dumps(json.loads(corrupt_models.fit_xgboost_booster().save_raw("json")))
        end = len(text)
    rng = np.random.default_rng(0)
    table = corrupt_models.make_categorical_dataset()[0]
    outcomes = {
        can_explain_file(corrupt_number(text, end, rng), table, tmp_path / "model")
        for _ in range(10 * ITERATION_MULTIPLIER)
    }
    assert outcomes == {True, False}
