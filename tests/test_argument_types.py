"""Row 103: public functions name the parameter and the expected type of a wrong argument."""

import inspect
import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression

import limewood
from limewood import figures

TABLE = pd.DataFrame(np.random.default_rng(0).normal(size=(20, 2)))
MODEL = LinearRegression().fit(TABLE, TABLE[0])
FUNCTIONS = [name for name in limewood.__all__ if inspect.isfunction(getattr(limewood, name))]
ACCEPT_ANY_TYPE = {"plot", "save_image", "settings_grid"}


@pytest.fixture(scope="module")
def study():
    return limewood.Study(MODEL, TABLE)


@pytest.mark.parametrize("name", sorted(set(FUNCTIONS) - ACCEPT_ANY_TYPE))
def test_model_as_first_argument_is_rejected(name):
    function = getattr(limewood, name)
    parameter = next(iter(inspect.signature(function).parameters))
    with pytest.raises(limewood.InputError, match=f"^{name}: {parameter} must be .*; got LinearRegression"):
        function(MODEL)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda _: limewood.explain_shap(MODEL, TABLE), r"study must be a Study.*Study\(model, reference\)"),
        (
            lambda study: limewood.model_report(study, "r.html"),
            "settings must be a LimeSettings or None; got str 'r.html'",
        ),
        (lambda study: limewood.explain_lime(study, settings={"bins": 4}), "settings must be a LimeSettings"),
        (lambda study: limewood.compare_settings(study, ["quantile"]), "settings must be a list of LimeSettings"),
        (lambda study: limewood.write_explanations(study, "x.csv", "shap"), "methods must be a list of str"),
        (lambda study: limewood.what_if(study, 0, [("0", 1)]), "changes must be a mapping"),
        (lambda study: limewood.tree_surrogate(study, "3"), "depth must be an int"),
        (lambda study: figures.waterfall(study), "waterfall: result must be an Explanation; got Study"),
        (lambda _: limewood.Study(MODEL, TABLE, threshold="0.5"), "Study: threshold must be a float or None"),
        (lambda study: study.with_threshold("0.5"), "Study.with_threshold: threshold must be a float or None"),
    ],
)
def test_wrong_type_is_named(study, call, message):
    with pytest.raises(limewood.InputError, match=message):
        call(study)


def test_numpy_scalars_and_numeric_column_names_are_accepted(study):
    assert limewood.partial_dependence(study, np.int64(0)).feature == "0"
    assert len(limewood.explain_shap(study, reference=np.True_)) == len(TABLE)


def test_zero_dimensional_array_is_a_scalar():
    """Row 103: release 0.2.0 accepted such a threshold."""
    classifier = LogisticRegression().fit(TABLE, TABLE[0] > 0)
    assert limewood.Study(classifier, TABLE, threshold=np.array(0.4)).threshold == 0.4


def test_integral_float_is_an_int(study):
    """Row 103: this raised TypeError."""
    expected = limewood.tree_surrogate(study, 2).fidelity
    assert limewood.tree_surrogate(study, 2.0).fidelity == expected
    assert limewood.tree_surrogate(study, depth=np.float32(2)).fidelity == expected


def test_weak_spots_accepts_no_seed():
    """Row 103: release 0.2.0 accepted seed=None."""
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(400, 2)))
    study = limewood.Study(MODEL, table, target=table[0] + 5 * (table[1] > 0.5))
    assert len(limewood.weak_spots(study, seed=None).to_frame()) > 0


def test_public_functions_can_be_pickled():
    for function in [*(getattr(limewood, name) for name in FUNCTIONS), figures.waterfall]:
        assert pickle.loads(pickle.dumps(function)) is function
