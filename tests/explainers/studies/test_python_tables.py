"""Tables that are passed to a study from Python."""

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import explainers as ex
from explainers.models.training.model_spec import ModelSpec

COLOURS = pd.DataFrame({"c": ["red", "blue"] * 10})


@pytest.fixture(scope="module")
def colour_model():
    pipeline = make_pipeline(OneHotEncoder(handle_unknown="ignore"), LinearRegression())
    return pipeline.fit(COLOURS, (COLOURS.c == "red").astype(float))


@pytest.mark.parametrize("attrs", [{}, {"notes": "x"}, {"notes": "x", "blanks": 3}])
def test_attrs_do_not_change_the_scores(colour_model, attrs):
    """Row 59: "RED" is an unknown level to the model, whatever the frame's attrs are."""
    cases = pd.DataFrame({"c": ["RED", "blue"]})
    cases.attrs = attrs
    study = ex.Study(colour_model, COLOURS)
    for scores in (ex.Study(colour_model, COLOURS, cases).scores, study.with_cases(cases).scores, study.predict(cases)):
        np.testing.assert_allclose(scores[:, 0], [0.5, 0], atol=1e-9)


def test_table_from_a_file_has_its_levels_normalized(colour_model, tmp_path):
    """Row 59: a path and a result of `read_table` both get the levels of the model."""
    path = tmp_path / "cases.csv"
    path.write_text("c,n\nRED,1\nblue,2\n")
    study = ex.Study(colour_model, COLOURS, path)
    np.testing.assert_allclose(study.scores[:, 0], [1, 0], atol=1e-9)
    np.testing.assert_allclose(study.with_cases(ex.read_table(path)).scores[:, 0], [1, 0], atol=1e-9)


def test_repeated_index_is_rejected_only_for_cases(colour_model):
    """Row 67: results could not be joined to such a frame."""
    table = pd.concat([COLOURS, COLOURS])
    with pytest.raises(ex.InputError, match=r"repeated index labels \(0, 1, 2.*reset_index"):
        ex.Study(colour_model, table)
    result = ex.explain_shap(ex.Study(colour_model, table, COLOURS), reference=True)
    pd.testing.assert_index_equal(result.weights.index, table.index)


@pytest.mark.parametrize("name", ["dose", None])
def test_series_is_the_column_of_a_model_with_one_feature(name):
    """Row 103: a Series was read as one row."""
    doses = pd.Series(np.arange(12.0), np.arange(12) * 5, name=name)
    model = LinearRegression().fit(doses.to_frame("dose"), 2 * doses)
    study = ex.Study(model, doses, target=2 * doses)
    pd.testing.assert_series_equal(ex.explain_shap(study).score, 2 * doses, check_names=False)
    np.testing.assert_allclose(study.with_cases(doses.iloc[:3]).scores[:, 0], [0, 2, 4], atol=1e-9)
    np.testing.assert_allclose(study.with_cases(pd.Series({"dose": 4.0})).scores, [[8]])


def test_series_is_a_row_of_a_model_with_several_features():
    table = pd.DataFrame({"a": [1.0, 2, 3], "b": [5.0, 7, 6]})
    assert ex.Study(lambda rows: rows.a + rows.b, table, table.iloc[1]).scores.tolist() == [[9]]


def test_load_study_accepts_table_options(colour_model, tmp_path):
    """Row 103: every keyword was taken for an option of scans."""
    path = tmp_path / "t.csv"
    columns = {"x, cm": np.arange(20) % 7, "z": np.arange(20) % 3, "y": ["u", "u", "v", "v"] * 5}
    COLOURS.assign(**columns).to_csv(path, index=False)
    study = ex.load_study(
        path, "logistic", target="y", drop="z", positive="u", threshold=0.3, levels={"c": ["red", "blue"]}
    )
    assert (study.features, study.classes, study.threshold) == (["c", "x, cm"], ("v", "u"), 0.3)
    assert study.schema["c"].levels == ("red", "blue")
    joblib.dump(colour_model, tmp_path / "model.joblib")
    study = ex.load_study(path, tmp_path / "model.joblib", trust_pickle=True, features=["c"])
    np.testing.assert_allclose(study.scores[:2, 0], [1, 0], atol=1e-9)
    with pytest.raises(ex.InputError, match=r"no option 'taget'.*target"):
        ex.load_study(path, taget="y")
    with pytest.raises(ex.InputError, match=r"cases must be a single.*DataFrame"):
        ex.load_study(path, cases=COLOURS)


def test_invalid_cases_path_is_reported_before_the_model_is_fitted(tmp_path, monkeypatch):
    monkeypatch.setattr(ModelSpec, "fit", lambda *arguments: pytest.fail("The model was fitted."))
    with pytest.raises(ex.InputError, match="absent.csv"):
        ex.Study(None, COLOURS, tmp_path / "absent.csv", target=np.arange(len(COLOURS)))


def test_invalid_reference_path_is_reported_before_an_unfitted_model(tmp_path):
    with pytest.raises(ex.InputError, match="absent.csv"):
        ex.Study(LinearRegression(), tmp_path / "absent.csv")


def test_truth_overrides_target_when_reference_rows_are_the_cases(colour_model):
    target = pd.Series(np.arange(20.0), name="y")
    truth = target + 100
    assert ex.Study(colour_model, COLOURS, target=target).truth.tolist() == target.tolist()
    assert ex.Study(colour_model, COLOURS, target=target, truth=truth).truth.tolist() == truth.tolist()
    assert ex.Study(colour_model, COLOURS, target=target, truth=truth.to_numpy()).truth.tolist() == truth.tolist()
    assert ex.Study(colour_model, COLOURS.assign(y=target), target="y", truth="y").truth.tolist() == target.tolist()


def read_written_weights(study, cases):
    ex.write_explanations(study, "weights.csv", ["shap"], cases)
    return pd.read_csv("weights.csv").weight


@pytest.mark.parametrize(
    "compute",
    [
        ex.shap_interactions,
        read_written_weights,
        lambda study, cases: [r.score for r in ex.compare_settings(study, [ex.LimeSettings()], cases).results.values()],
        lambda study, cases: next(iter(ex.across_seeds(study, cases=cases, seeds=2).results.values()))[0].score,
    ],
    ids=["shap_interactions", "write_explanations", "compare_settings", "across_seeds"],
)
def test_edited_frame_of_cases_is_explained_with_its_own_values(iris, compute, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    edited = iris.cases[:2].assign(petal_length=5.0, petal_width=1.7)
    actual = compute(iris, edited)
    np.testing.assert_array_equal(actual, compute(iris.with_cases(edited), None))
    assert not np.allclose(actual, compute(iris, list(edited.index)))
