"""Surrogates and the logistic model: categories, sentinel values and memory use."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest

import explainers as ex
from explainers.inspection import surrogates
from explainers.methods.shap import explain as shap_explain
from explainers.models.training import linear_model
from explainers.models.training.model_spec import ModelSpec
from explainers.models.training.sentinel_values import find_sentinel_values
from tests.support.helpers import fit_forest, make_mixed_dataset, make_numeric_dataset


def measure_peak_megabytes(function):
    tracemalloc.start()
    try:
        function()
        return tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()


def make_towns():
    """Return a column with 40 levels, in descending frequency from t0 to t39."""
    return pd.DataFrame({"town": np.repeat([f"t{k}" for k in range(40)], np.arange(60, 20, -1))})


@pytest.mark.parametrize("level", ["t0", "t7", "t39"])
def test_tree_splits_on_most_and_least_frequent_level(level):
    surrogate = ex.tree_surrogate(ex.Study(lambda rows: 2.5 * (rows.town == level), make_towns()), depth=1)
    assert [branch.condition for branch in surrogate.rules.nodes[1:]] == [f"not town = {level}", f"town = {level}"]
    assert surrogate.fidelity == pytest.approx(1)


@pytest.mark.parametrize("name", ["size", "colour"])
def test_tree_splits_on_missing_values(name):
    features, _ = make_mixed_dataset()
    features["colour"] = features.colour.mask(features.index % 5 == 0)
    surrogate = ex.tree_surrogate(ex.Study(lambda rows: 2.5 * rows[name].isna(), features), depth=1)
    values = {branch.condition: branch.value for branch in surrogate.rules.nodes[1:]}
    assert values == pytest.approx({f"{name} is missing": 2.5, f"not {name} is missing": 0})


def test_lasso_term_names_baseline_levels():
    surrogate = ex.lasso_surrogate(ex.Study(lambda rows: 2.5 * (rows.town == "t7"), make_towns()))
    assert surrogate.coefficients.index[0] == "town = t7 (vs t0 and 10 rare levels)"


def test_surrogates_of_the_census_forest(public_data_directory):
    names = "age work weight school years marital job relationship race sex gain loss hours country income"
    table = pd.read_csv(public_data_directory / "tables" / "adult.data", names=names.split(), skipinitialspace=True)
    study = ex.Study(ModelSpec(options={"n_estimators": 40}), table, target="income")
    tree = ex.tree_surrogate(study, depth=3)
    assert tree.rules.nodes[2].condition == "marital = Married-civ-spouse"
    assert tree.notes == (
        "A seeded sample of 10,000 of the 32,561 rows is used.",
        "Fidelity is measured on the out-of-bag scores of 2,500 held-out reference rows.",
    )
    assert "marital = Never-married (vs Married-civ-spouse)" in ex.lasso_surrogate(study).coefficients


def test_lasso_keeps_strongest_terms_above_limit_and_adds_note(monkeypatch):
    monkeypatch.setattr(surrogates, "MAX_TERM_COUNT", 2)
    features, _ = make_numeric_dataset(column_count=6)
    surrogate = ex.lasso_surrogate(ex.Study(lambda rows: 2 * rows.x4 - rows.x1, features))
    assert surrogate.coefficients.index.tolist() == ["x4", "x1"]
    assert surrogate.notes[1:] == ("Of 6 terms, the 2 that follow the score most closely are used.",)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("sentinel", [9.97e36, -1e100, -99999])
@pytest.mark.parametrize("classify", [True, False])
def test_sentinel_value_is_reported_and_does_not_affect_other_rows(sentinel, classify):
    features, y = make_numeric_dataset(400)
    target = np.where(y > 0, "yes", "no") if classify else y.to_numpy()
    clean = ex.Study(ModelSpec("logistic"), features[1:], target=target[1:])
    features.loc[0, "x0"] = sentinel
    with np.errstate(all="ignore"):  # The schema's digit count overflows.
        with_sentinel = ex.Study(ModelSpec("logistic"), features, target=target)
    np.testing.assert_allclose(with_sentinel.scores[1:], clean.scores, atol=0.01)
    assert f"{sentinel:.5g} in x0" in with_sentinel.model.description
    assert f"{sentinel:.5g} in x0" in ex.lasso_surrogate(with_sentinel).notes[-1]


def test_sentinel_value_in_linear_model_target_is_rejected():
    features, y = make_numeric_dataset(400)
    with pytest.raises(ex.InputError, match=r"9\.97e\+36 in the target"):
        ex.Study(ModelSpec("logistic"), features, target=y.mask(y.index == 3, 9.97e36))


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([0, 1] * 50 + [9.97e36] * 30 + [-9.97e36], (-9.97e36, 9.97e36)),
        ([*range(100), 1e20, 1e36], (1e20, 1e36)),
        ([0] * 99 + [99999], None),
        ([0] * 90 + [114, 2174, 41310, 99999], None),
        (np.geomspace(1e-30, 1e30, 100), None),
        ([np.nan], None),
    ],
)
def test_sentinel_value_detection(values, expected):
    sentinel = find_sentinel_values(np.array(values, float), "x")
    assert (sentinel and sentinel.values) == expected


def test_logistic_fit_is_scale_invariant():
    features, y = make_numeric_dataset()
    with np.errstate(all="ignore"):
        huge = ex.Study(ModelSpec("logistic"), features.assign(x0=features.x0 * 1e140), target=y)
    np.testing.assert_allclose(huge.scores, ex.Study(ModelSpec("logistic"), features, target=y).scores, atol=1e-9)


@pytest.mark.parametrize("classes", [0, 2, 3])
def test_sparse_fit_equals_dense_fit(monkeypatch, classes):
    features, y = make_mixed_dataset()
    target = pd.qcut(y, classes, labels=False) if classes else y
    dense = ex.Study(ModelSpec("logistic"), features, target=target, private=True)
    monkeypatch.setattr(linear_model, "MAX_DENSE_CELL_COUNT", 0)
    sparse = ex.Study(ModelSpec("logistic"), features, target=target, private=True)
    np.testing.assert_allclose(sparse.scores, dense.scores, atol=0.01 if classes else 1e-6)


def test_logistic_model_predicts_without_allocating_indicators():
    rng = np.random.default_rng(0)
    features = pd.DataFrame(rng.choice([f"l{k}" for k in range(30)], (500, 40))).add_prefix("c")
    study = ex.Study(ModelSpec("logistic"), features, target=rng.choice(["a", "b"], 500))
    rows = np.tile(study.reference_rows, (40, 1))  # Their indicator columns would take 186 MB.
    assert measure_peak_megabytes(lambda: study.model.predict(rows)) < 10


@pytest.mark.parametrize("label", [None, 0])
def test_interaction_memory_is_close_to_result_size(monkeypatch, label):
    features, y = make_numeric_dataset(1000, 50)
    study = ex.Study(fit_forest(features, np.digitize(y, [-1, 1]), 2, max_depth=3), features)
    expected = ex.shap_interactions(study, label=label)
    monkeypatch.setattr(shap_explain, "INTERACTION_BLOCK_BYTES", 500_000)
    np.testing.assert_array_equal(ex.shap_interactions(study, label=label), expected)  # This also compiles the kernels.
    assert measure_peak_megabytes(lambda: ex.shap_interactions(study, label=label)) < 1.25 * expected.nbytes / 1e6
