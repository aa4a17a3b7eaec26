"""Row 58: mutually exclusive indicator columns are one categorical feature wherever rows are perturbed."""

import io
import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import ColumnTransformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import OneHotEncoder

import explainers as ex
from explainers.methods.lime.explain import LIME
from explainers.methods.request import Request
from explainers.sources.source import TableOptions, open_source

PLAN_COLUMNS = ["plan_basic", "plan_pro", "plan_team"]
SETTINGS = [
    ex.LimeSettings(samples=512),
    ex.LimeSettings(samples=512, bins="auto", surrogate="tree"),
    *(
        ex.LimeSettings(sampling, samples=512, neighbours="classic")
        for sampling in ("quantile", "equal", "tree-label", "tree-score", "normal", "kde", "local", "reference")
    ),
]

RANDOM = np.random.default_rng(0)
RAW = pd.DataFrame(
    {
        "age": RANDOM.normal(size=240),
        "debt": RANDOM.normal(size=240),
        "plan": RANDOM.choice(["basic", "pro", "team"], 240),
    }
)
TARGET = (0.4 * RAW.age - 0.2 * RAW.debt + RAW.plan.map({"basic": -1, "pro": 0, "team": 1}) > 0).astype(int)
DUMMIES = pd.get_dummies(RAW)
BASIC_CASE = int((RAW.plan == "basic").argmax())


class RecordingModel:
    """A black box that records the number of active plan columns in every row that it scores."""

    def __init__(self, table):
        self.model = LogisticRegression().fit(table, TARGET)
        self.active_counts = set()

    def __deepcopy__(self, memo):
        return self

    def __call__(self, table):
        self.active_counts |= set(table.filter(like="plan").sum(axis=1, skipna=False))
        return self.model.predict_proba(table)


@pytest.fixture(scope="module")
def forest_study():
    return ex.Study(RandomForestClassifier(8, random_state=0).fit(DUMMIES, TARGET), DUMMIES, target=TARGET)


def get_active_columns(study):
    return [name for name in study.cases.filter(like="plan") if study.cases[name].iloc[0]]


@pytest.mark.parametrize(("drop_first", "dtype"), [(False, bool), (True, int), (False, float)])
def test_model_receives_only_valid_rows(drop_first, dtype):
    table = pd.get_dummies(RAW, drop_first=drop_first, dtype=dtype)
    model = RecordingModel(table)
    study = ex.Study(model, table, target=TARGET)
    operations = {
        **{
            str(settings): lambda settings=settings: ex.sufficiency(ex.explain_lime(study, [0, 1], settings), 1)
            for settings in SETTINGS
        },
        "look_inside": lambda: ex.look_inside(study, 2, SETTINGS[0]).weights,
        "smallest_flip": lambda: [ex.smallest_flip(study, case) for case in range(3)],
        "what_if": lambda: [ex.what_if(study, case, {"plan_team": 1}).scores for case in range(5)],
        "column dependence": lambda: ex.partial_dependence(study, "plan_pro"),
        "group dependence": lambda: ex.partial_dependence(study, "plan"),
        "importance": lambda: ex.importance(study, "permutation"),
        "flip_attribute": lambda: [ex.flip_attribute(study, case, "plan_pro") for case in range(8)],
    }
    for name, run_operation in operations.items():
        model.active_counts.clear()
        run_operation()
        assert {1} <= model.active_counts <= {1, 0 if drop_first else 1}, name


@pytest.mark.parametrize("drop", [None, "first"])
@pytest.mark.parametrize("estimator", [RandomForestClassifier(8, random_state=0), LogisticRegression()], ids=type)
@pytest.mark.slow
@pytest.mark.lowest
def test_results_equal_those_of_the_one_hot_pipeline(estimator, drop):
    columns = [
        ("numbers", "passthrough", ["age", "debt"]),
        ("plan", OneHotEncoder(drop=drop, sparse_output=False), ["plan"]),
    ]
    encoder = ColumnTransformer(columns, verbose_feature_names_out=False).set_output(transform="pandas")
    pipeline = Pipeline([("encoder", encoder), ("model", estimator)]).fit(RAW, TARGET)
    expected_study = ex.Study(pipeline, RAW, target=TARGET)
    study = ex.Study(pipeline[-1], encoder.transform(RAW), target=TARGET)
    for settings in (SETTINGS[0], SETTINGS[2], SETTINGS[-2]):
        result, expected = (ex.explain_lime(variant, range(6), settings) for variant in (study, expected_study))
        pd.testing.assert_frame_equal(result.weights, expected.weights, atol=1e-9)
        assert ex.sufficiency(result, 1) == pytest.approx(ex.sufficiency(expected, 1))
    assert result.conditions.plan.tolist() == [
        f"plan = {'(other)' if drop and plan == 'basic' else plan}" for plan in RAW.plan[:6]
    ]
    for case in range(4):
        flip, expected_flip = ex.smallest_flip(study, case), ex.smallest_flip(expected_study, case)
        assert (list(flip.feature_changes), flip.score) == (
            list(expected_flip.changes),
            pytest.approx(expected_flip.score),
        )
    np.testing.assert_allclose(*(ex.partial_dependence(variant, "plan").curves for variant in (study, expected_study)))


def test_shap_values_and_contributions_stay_by_column(forest_study):
    ungrouped = ex.Study(RandomForestClassifier(8, random_state=0).fit(DUMMIES, TARGET), DUMMIES, indicators={})
    for explain in (ex.explain_shap, ex.explain_floor):
        weights = explain(forest_study, range(5)).weights
        assert list(weights) == list(DUMMIES)
        pd.testing.assert_frame_equal(weights, explain(ungrouped, range(5)).weights)


def test_study_and_lime_have_a_note(forest_study):
    assert "one categorical feature: plan (plan_basic, plan_pro, plan_team)" in " ".join(forest_study.metadata.notes)
    assert ex.explain_lime(forest_study, [0]).notes == ("Indicator columns count as one feature: plan.",)


@pytest.mark.parametrize(
    "changes",
    [{"plan": "team"}, {"plan_team": True}, {"plan_team": "1", "plan_basic": 0}, {"plan_basic": 0, "plan_pro": False}],
)
def test_what_if_switches_entire_group(forest_study, changes):
    assert get_active_columns(ex.what_if(forest_study, BASIC_CASE, changes)) == ["plan_team"]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"plan_pro": 1, "plan_team": 1}, "mutually exclusive"),
        ({"plan_basic": 0}, "without a level"),
        ({"plan_pro": 0.5}, "must be 0 or 1; got 0.5"),
        ({"plan": "gold"}, "no plan level 'gold'"),
        ({"plan": "pro", "plan_team": 1}, "Set only one"),
    ],
)
def test_what_if_rejects_an_impossible_row(forest_study, changes, message):
    with pytest.raises(ex.InputError, match=message):
        ex.what_if(forest_study, BASIC_CASE, changes)


def test_clearing_a_column_selects_the_dropped_level():
    table = pd.get_dummies(RAW, drop_first=True)
    study = ex.Study(LogisticRegression().fit(table, TARGET), table)
    assert get_active_columns(ex.what_if(study, table.plan_pro.argmax(), {"plan_pro": False})) == []


def test_flip_respects_limits_on_the_group_and_on_its_columns(forest_study):
    case = int(((RAW.plan == "basic") & RAW.age.between(0.5, 1) & (RAW.debt < 0)).argmax())

    def find_flip(locked=(), bounds=None):
        return ex.smallest_flip(forest_study, case, locked=["age", "debt", *locked], bounds=bounds)

    flip = find_flip(["plan_pro"])
    assert (flip.changes, flip.feature_changes) == ({"plan_basic": False, "plan_team": True}, {"plan": "team"})
    assert ex.what_if(forest_study, case, flip.changes).scores[0, 1] == flip.score
    assert find_flip(bounds="plan in (pro)").feature_changes == {"plan": "pro"}
    assert find_flip(bounds={"plan_team": [False]}).feature_changes == {"plan": "pro"}
    for bounds in ({"plan_team": [0]}, "plan_team = 0"):
        assert find_flip(bounds=bounds).feature_changes == {"plan": "pro"}
    assert ex.smallest_flip(forest_study, case, locked=None) == ex.smallest_flip(forest_study, case)
    assert find_flip(["plan"]) is None
    assert find_flip(["plan_basic"]) is None


def test_flip_attribute_selects_the_most_frequent_other_level(forest_study):
    case = int((RAW.plan == "pro").argmax())
    level = RAW.plan[RAW.plan != "pro"].mode()[0]
    table = ex.flip_attribute(forest_study, case, "plan_pro")
    assert table.value.tolist() == ["True", f"False (plan = {level})"]
    assert table.score[1] == ex.what_if(forest_study, case, {"plan": level}).scores[0, 1]


def test_case_with_invalid_pattern_keeps_its_score(forest_study):
    cases = DUMMIES[:3].copy()
    cases[PLAN_COLUMNS] = [[False, False, False], [True, False, True], [False, True, False]]
    study = forest_study.with_cases(cases)
    result = ex.explain_lime(study)
    np.testing.assert_array_equal(result.score, study.scores[:, 1])
    assert result.conditions.plan.tolist() == ["plan = (none)", "plan = (basic + team)", "plan = pro"]
    # A Dask worker receives a pickled study that does not contain the cases.
    request = Request(pickle.loads(pickle.dumps(forest_study)), study.select())
    np.testing.assert_allclose(LIME.explain(replace(request, use_cache=False)).parts.weights, result.parts.weights)


def test_variant_of_a_study_does_not_reuse_its_collapsed_cases(forest_study):
    ex.explain_lime(forest_study, [0])
    assert len(ex.explain_lime(forest_study.where("age > 2")).study.cases) == (RAW.age > 2).sum()


def test_methods_are_compared_by_group(forest_study):
    assert "plan_" not in ex.plain_words(forest_study, BASIC_CASE)["trust"][0]
    assert "agree on plans" in ex.plain_words(forest_study, BASIC_CASE, groups={"plans": PLAN_COLUMNS})["trust"][0]
    assert list(ex.logistic_check(forest_study, SETTINGS[:1]).terms) == list(RAW)
    assert set(ex.bin_table(forest_study, ex.LimeSettings(bins={"plan_pro": 2})).feature) == set(RAW)


@pytest.mark.parametrize("dtype", [bool, int])
def test_groups_are_detected_in_a_file(tmp_path, dtype):
    pd.get_dummies(RAW, dtype=dtype).assign(y=TARGET).to_csv(tmp_path / "t.csv", index=False)
    study = open_source(str(tmp_path / "t.csv"), "logistic", TableOptions(target="y")).get_study()
    output = io.BytesIO()
    ex.write_explanations(study, output, ["lime", "shap"], study.ids[:2], settings=SETTINGS[0])
    features = pd.read_csv(io.BytesIO(output.getvalue())).groupby("method").feature.agg(set)
    assert features.to_dict() == {"lime": set(RAW), "shap": set(DUMMIES)}
