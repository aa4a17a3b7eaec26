"""Matching of class codes to labels, selection of the positive class, and decision rules."""

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from sklearn.ensemble import GradientBoostingClassifier, IsolationForest, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import confusion_matrix, roc_auc_score
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, LinearSVC

import explainers as ex
from explainers.sources.source import TableOptions, open_source
from tests.support.helpers import (
    EXPLAIN_FUNCTIONS,
    ORACLE_ROOT,
    assert_additive,
    fit_forest,
    make_numeric_dataset,
    parse_stdout_table,
    run_limewood,
)

MODEL_FACTORIES = {
    "xgboost": lambda: xgboost.XGBClassifier(n_estimators=9),
    "lightgbm": lambda: lightgbm.LGBMClassifier(n_estimators=9, verbose=-1),
    "forest": lambda: RandomForestClassifier(9, random_state=0),
    "logistic": LogisticRegression,
}


@pytest.mark.parametrize("names", [("non-match", "match"), ("stayed", "churned"), ("yes", "no"), ("2", "1")])
@pytest.mark.parametrize("model_name", MODEL_FACTORIES)
def test_class_codes_are_matched_to_labels_by_score(model_name, names):
    features, target = make_numeric_dataset()
    labels = np.where(target > 1, names[1], names[0])
    model = MODEL_FACTORIES[model_name]().fit(features, labels == names[1])
    for study in (ex.Study(model, features, target=labels), ex.Study(model, features, features, truth=labels)):
        result = ex.explain_lime(study, ["0", "1", "2"], label=names[1])
        np.testing.assert_allclose(result.score, model.predict_proba(features[:3])[:, 1], atol=1e-6)
        assert study.classes == names
        assert f"as “{names[1]}”" in study.metadata.notes[0]
        assert ex.performance(study).summary()["accuracy"] == (model.predict(features) == (target > 1)).mean()


def test_rare_never_predicted_class_is_matched_by_score():
    features, target = make_numeric_dataset(2000)
    labels = np.where(target > 2.8, "fraud", "honest")
    model = xgboost.XGBClassifier(n_estimators=1, learning_rate=0.01).fit(features, labels == "fraud")
    assert not model.predict(features).any()
    assert ex.Study(model, features, target=labels).classes == ("honest", "fraud")


def test_ambiguous_labels_require_classes():
    features, target = make_numeric_dataset()
    model = fit_forest(features, (target > 0).astype(int))
    unrelated = np.resize(["a", "b"], len(features))
    with pytest.raises(ex.InputError, match="do not show which is which.*`classes`"):
        ex.Study(model, features, target=unrelated)
    study = ex.Study(model, features, target=unrelated, classes=["b", "a"])
    np.testing.assert_array_equal(ex.explain_shap(study, label="a").score, model.predict_proba(features)[:, 1])
    assert study.target_codes[:2].tolist() == [1, 0]
    # A code still identifies its class, as old bookmarks require.
    assert study.find_output(1) == study.find_output("a")


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"classes": ["a"]}, "one label for each"),
        ({"classes": ["a", "a"]}, "one label for each"),
        ({"classes": ["a", "b"], "target": np.resize(["c", "d"], 300)}, "not the model's classes"),
        ({"positive": "c"}, "no class 'c'"),
        ({"missing": -999}, "only to an XGBoost model"),
    ],
)
def test_invalid_class_options_are_rejected(keywords, message):
    features, target = make_numeric_dataset()
    with pytest.raises(ex.InputError, match=message):
        ex.Study(fit_forest(features, (target > 0).astype(int)), features, **keywords)


def test_unknown_label_is_treated_as_missing_and_noted():
    features, target = make_numeric_dataset()
    labels = np.where(target > 0, "yes", "no").astype(object)
    model = fit_forest(features, labels)
    labels[:5] = "unsure"
    study = ex.Study(model, features, target=labels)
    assert np.isnan(study.truth_codes).sum() == 5
    assert "'unsure'" in study.metadata.notes[0]


@pytest.mark.parametrize("model_name", [None, *MODEL_FACTORIES])
def test_positive_selects_class_without_changing_scores(model_name):
    features, target = make_numeric_dataset()
    labels = np.where(target > 0, "stayed", "churned")
    model = model_name and MODEL_FACTORIES[model_name]().fit(features, target > 0)
    default_study = ex.Study(model, features, features[:9], target=labels)
    swapped_study = ex.Study(model, features, features[:9], target=labels, positive="churned")
    assert "The positive class is “stayed”" in default_study.metadata.notes[-1]
    for explain in EXPLAIN_FUNCTIONS if model_name != "logistic" else EXPLAIN_FUNCTIONS[:2]:
        expected = explain(default_study, label="churned")
        pd.testing.assert_frame_equal(explain(swapped_study).weights, expected.weights, atol=1e-9)
        assert set(explain(swapped_study).label) == {"churned"}
    np.testing.assert_array_equal(1 - swapped_study.predicted_classes, default_study.predicted_classes)
    np.testing.assert_array_equal(
        swapped_study.with_threshold(0.2).predicted_classes, default_study.scores[:, 0] >= 0.2
    )


@pytest.mark.slow
def test_classes_and_positive_apply_in_cli_and_manifest(tmp_path):
    features, target = make_numeric_dataset(60)
    model = xgboost.XGBClassifier(n_estimators=3).fit(features, target > 0)
    model.save_model(tmp_path / "model.json")
    features.to_csv(tmp_path / "t.csv", index=False)
    options = ["--model", tmp_path / "model.json", "--classes", "stayed, churned", "--positive", "stayed"]
    printed = parse_stdout_table(run_limewood("explain", tmp_path / "t.csv", *options, "--method", "lime", "--case", 1))
    assert (printed.label[0], printed.score[0]) == ("stayed", pytest.approx(model.predict_proba(features)[0, 0]))
    (tmp_path / "study.toml").write_text(
        'format = 1\nclasses = ["stayed", "churned"]\npositive = "stayed"\n[data]\nreference = "t.csv"\n'
        '[class_titles]\nstayed = "loyal"\n[models]\nours = "model.json"'
    )
    study = ex.load_study(tmp_path)
    assert (study.classes, study.get_class_title(1)) == (("churned", "stayed"), "loyal")


def test_rtrees_accepts_custom_labels(hamby, tmp_path):
    hamby.cases.assign(samesource=hamby.cases.samesource.map({"TRUE": "KM", "FALSE": "KNM"})).to_csv(tmp_path / "t.csv")

    def open_study(**options):
        return open_source(str(tmp_path / "t.csv"), "rtrees", TableOptions(target="samesource", **options)).get_study()

    np.testing.assert_array_equal(open_study().truth_codes, hamby.truth_codes)
    assert "TRUE as “KM”" in open_study().metadata.notes[-1]
    np.testing.assert_array_equal(open_study(classes="KM,KNM").truth_codes, 1 - hamby.truth_codes)


@pytest.mark.parametrize(
    ("names", "is_inferred"), [(("match", "non-match"), True), (("KM", "KNM"), True), (("A", "B"), False)]
)
def test_match_class_is_inferred_or_required(bullets, names, is_inferred):
    def make_study(**keywords):
        reference = bullets.reference[:800]
        target = np.where(bullets.target[:800] == "TRUE", *names)
        truth = bullets.truth.map({"TRUE": names[0], "FALSE": names[1]})
        return ex.Study(None, reference, bullets.cases, target=target, truth=truth, **keywords)

    if not is_inferred:
        with pytest.raises(ex.InputError, match="which of A, B is the match.*`positive`"):
            ex.bullet_scores(make_study())
    pairs = ex.bullet_scores(make_study() if is_inferred else make_study(positive=names[0])).set_index("name")
    assert pairs.truth["Set A/Known 1/Known 2"] == names[0]
    assert pairs.score["Set A/Known 1/Known 2"] > 0.5 > pairs.score["Set B/Known 1/Questioned"]


def make_small_forest():
    return RandomForestClassifier(10, random_state=0)


THRESHOLD_MODELS = {
    "a tie": make_small_forest,
    "first class": lambda: FixedThresholdClassifier(make_small_forest(), threshold=0.3, pos_label="no"),
    "auto": lambda: FixedThresholdClassifier(make_small_forest()),
    "last step": lambda: make_pipeline(StandardScaler(), FixedThresholdClassifier(make_small_forest(), threshold=0.8)),
    "tuned": lambda: TunedThresholdClassifierCV(make_small_forest(), scoring="balanced_accuracy", cv=2),
    "on the decision": lambda: FixedThresholdClassifier(
        GradientBoostingClassifier(n_estimators=9), threshold=0.4, pos_label="no", response_method="decision_function"
    ),
}


@pytest.mark.parametrize("positive", [None, "no", "yes"])
@pytest.mark.parametrize("model_name", THRESHOLD_MODELS)
def test_predicted_classes_match_native_predictions(model_name, positive):
    features, target = make_numeric_dataset()
    cases, truth = make_numeric_dataset(seed=1)
    truth = np.where(truth > 0, "yes", "no")
    model = THRESHOLD_MODELS[model_name]().fit(features, np.where(target > 0, "yes", "no"))
    study = ex.Study(model, features, cases, truth=truth, positive=positive)
    assert np.array(study.classes)[study.predict_classes(study.scores)].tolist() == model.predict(cases).tolist()
    expected = confusion_matrix(truth, model.predict(cases), labels=study.classes)
    np.testing.assert_array_equal(ex.performance(study).confusion(), expected)
    assert study.with_threshold(0.9).with_threshold(None).threshold == study.threshold


def test_explicit_threshold_is_inclusive():
    features, target = make_numeric_dataset()
    study = ex.Study(fit_forest(features, target > 0, 10), features, make_numeric_dataset(seed=1)[0], threshold=0.5)
    assert set(study.predicted_classes[study.scores[:, 1] == 0.5]) == {1}


def test_r_cutoff_determines_predicted_class():
    directory = ORACLE_ROOT / "awkward_models"
    study = ex.Study(ex.load_model(directory / "r_cutoff.rds"), pd.read_csv(directory / "r_cutoff.csv"), target="y")
    expected = pd.read_csv(directory / "r_cutoff_own.csv")
    np.testing.assert_allclose(study.scores[:, 1], expected.score)
    assert (study.threshold, np.array(study.classes)[study.predicted_classes].tolist()) == (0.2, expected.call.tolist())


class HighThresholdClassifier(LogisticRegression):
    def predict(self, rows):
        return self.predict_proba(rows)[:, 1] > 0.8


def test_black_box_keeps_predictions_inconsistent_with_scores():
    features, target = make_numeric_dataset()
    model = HighThresholdClassifier().fit(features, target > 0)
    study = ex.Study(model, features, target=target > 0)
    np.testing.assert_array_equal(
        ex.performance(study).confusion(), confusion_matrix(target > 0, model.predict(features))
    )
    assert "do not follow its scores" in study.metadata.notes[0]
    borderline_id = features.index[(study.scores[:, 1] > 0.55) & (study.scores[:, 1] < 0.75)][0]
    assert "By its own rule, it calls this case “False”" in ex.plain_words(study, borderline_id)["score"][0]


@pytest.mark.parametrize("model", [LinearSVC(), SVC(), IsolationForest(n_estimators=20, random_state=0)], ids=str)
def test_model_without_probabilities_uses_decision_function(model):
    features, target = make_numeric_dataset(150)
    labels = np.where(target > 0, 1, -1)
    study = ex.Study(model.fit(features, labels), features, target=labels)
    for explain in (ex.explain_lime, ex.explain_shap):
        result = explain(study, ["0", "1"])
        np.testing.assert_allclose(result.score, model.decision_function(features[:2]))
        np.testing.assert_allclose(explain(study, ["0", "1"], label=-1).score, -result.score)
        assert_additive(explain(study, ["0"], label=-1))
        assert result.unit == "decision function"
    summary = ex.performance(study).summary()
    assert summary["accuracy"] == pytest.approx((model.predict(features) == labels).mean())
    assert summary["AUC"] == pytest.approx(roc_auc_score(labels, model.decision_function(features)))
    assert (study.threshold, study.with_threshold(-1.5).threshold) == (0, -1.5)
