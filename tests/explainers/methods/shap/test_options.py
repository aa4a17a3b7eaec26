"""Interventional values, probabilities and groups, against shap and against their definitions."""

import io
import math
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
import shap
from sklearn.compose import make_column_transformer
from sklearn.ensemble import ExtraTreesRegressor, GradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeRegressor

from explainers import InputError, Study, explain_floor, explain_shap, plain_words, write_explanations
from explainers.methods.feature_groups import format_group_option, parse_group_options
from explainers.methods.shap.tree import interventional
from tests.support.helpers import (
    assert_additive,
    compute_brute_force_shap,
    fit_forest,
    make_mixed_dataset,
    make_numeric_dataset,
)

PAIR_GROUP = {"pair": ["x3", "x1"]}
PAIR_PLAYERS = [["x3", "x1"], ["x0"], ["x2"]]


def compute_brute_force_values(score, case, background, players=None):
    """Return the Shapley values (background_row_count, player_count) of `score`, by enumerating all subsets."""
    players = players or [[name] for name in case]
    player_count = len(players)
    subsets = [
        frozenset(members) for size in range(player_count + 1) for members in combinations(range(player_count), size)
    ]
    copies = case.iloc[[0] * len(background)].set_axis(background.index)
    hybrids = [background.assign(**{name: copies[name] for i in subset for name in players[i]}) for subset in subsets]
    payoffs = dict(zip(subsets, np.reshape(score(pd.concat(hybrids)), (len(subsets), -1))))
    return np.column_stack(
        [
            sum(
                (payoffs[subset | {i}] - payoffs[subset]) / (player_count * math.comb(player_count - 1, len(subset)))
                for subset in subsets
                if i not in subset
            )
            for i in range(player_count)
        ]
    )


def assert_matches_definition(result, score, cases, background, weights=None, players=None):
    for i in range(len(cases)):
        expected = np.average(
            compute_brute_force_values(score, cases[i : i + 1], background, players), axis=0, weights=weights
        )
        np.testing.assert_allclose(result.weights.iloc[i], expected, atol=1e-11)
    np.testing.assert_allclose(result.base, np.average(score(background), weights=weights), atol=1e-11)
    assert_additive(result)


def fit_booster(x, labels):
    return GradientBoostingClassifier(n_estimators=12, random_state=0).fit(x, labels)


@pytest.mark.parametrize("seed", range(5))
def test_weighted_reference_background_matches_definition(seed, monkeypatch):
    monkeypatch.setattr(interventional, "BLOCK_ROW_COUNT", 70)
    monkeypatch.setattr(interventional, "BLOCK_CASE_COUNT", 3)
    rng = np.random.default_rng(seed)
    x, y = make_numeric_dataset(150, 2 + seed, seed)
    x = x.round(1).mask(rng.random(x.shape) < 0.1).dropna(how="all")
    weights = rng.integers(0, 5, len(x))
    model = fit_forest(x, y[x.index], 3, max_depth=2 + 3 * seed)
    result = explain_shap(Study(model, x, x[:4], weights=weights), background="reference")
    assert_matches_definition(result, model.predict, x[:4], x, weights)
    assert f"{np.count_nonzero(weights)} reference rows, with their weights" in result.notes[0]


@pytest.mark.parametrize("groups", [None, {"look": ["colour", "size"]}])
@pytest.mark.parametrize("kind", ["categories", "one-hot"])
def test_background_with_categories_and_missing_values_matches_definition(kind, groups):
    x, y = make_mixed_dataset(200)
    if kind == "categories":
        x = x.astype({"colour": "category"})
        model = HistGradientBoostingRegressor(max_iter=8, categorical_features=["colour"]).fit(x, y)
    else:
        encoder = make_column_transformer((OneHotEncoder(), ["colour"]), remainder="passthrough")
        model = make_pipeline(encoder, DecisionTreeRegressor(random_state=0)).fit(x, y)
    result = explain_shap(Study(model, x, x[:5]), background=x[50:80].iloc[:, ::-1], groups=groups)
    players = groups and [["colour", "size"], ["count"], ["sealed"]]
    assert result.exact
    assert_matches_definition(result, model.predict, x[:5], x[50:80], players=players)


def test_deep_trees_match_shap_for_any_batch():
    x, y = make_numeric_dataset(700, 30)
    model = ExtraTreesRegressor(2, max_features=2, random_state=0).fit(x[:500], y[:500])
    study = Study(model, x[:100], x[500:])
    result = explain_shap(study, background="reference")
    np.testing.assert_allclose(result.weights, shap.TreeExplainer(model, x[:100]).shap_values(x[500:]), atol=1e-6)
    single_case = explain_shap(study, [503], background="reference")
    np.testing.assert_allclose(single_case.weights, result.weights[3:4], rtol=0, atol=1e-14)


def test_path_with_more_than_64_features_matches_definition():
    x = pd.DataFrame(np.eye(90)).add_prefix("x")
    model = DecisionTreeRegressor(random_state=0).fit(x, np.arange(90.0) ** 2)
    assert model.get_depth() > 64
    result = explain_shap(Study(model, x, x[::9]), background="reference")
    for i, weights in zip(range(0, 90, 9), result.weights.to_numpy()):
        expected = np.zeros(90)
        for r in set(range(90)) - {i}:  # A case and a background row differ in exactly two features.
            neither, both, case, row = model.predict(
                pd.DataFrame([x.iloc[i] * 0, x.iloc[i] + x.iloc[r], x.iloc[i], x.iloc[r]])
            )
            expected[i] += (both - row + case - neither) / 2
            expected[r] += (neither - row + case - both) / 2
        np.testing.assert_allclose(weights, expected / 90, atol=1e-8)


@pytest.mark.parametrize("fit", [fit_booster, LogisticRegression().fit], ids=["boosted", "linear"])
def test_known_class_background_matches_definition(fit):
    x, y = make_numeric_dataset(80)
    labels = np.where(y > 0, "yes", "no")
    model = fit(x, labels)
    result = explain_shap(Study(model, x, x[:3], target=labels), background="known:no", groups=PAIR_GROUP)
    assert_matches_definition(result, model.decision_function, x[:3], x[y <= 0], players=PAIR_PLAYERS)
    assert f"{(y <= 0).sum()} known “no” rows" in result.notes[0]


def test_probability_unit_matches_shap():
    x, y = make_numeric_dataset(100)
    model = fit_booster(x, y > 0)
    study = Study(model, x, x[:30])
    result = explain_shap(study, unit="probability")
    shap_explainer = shap.TreeExplainer(model, x, model_output="probability")
    np.testing.assert_allclose(result.weights, shap_explainer.shap_values(x[:30]), atol=1e-6)
    np.testing.assert_allclose(result.prediction, model.predict_proba(x[:30])[:, 1], atol=1e-12)
    assert result.unit == "probability"
    assert "rescaling" in result.notes[1]
    other = explain_shap(study, label=False, unit="probability")
    np.testing.assert_allclose(other.prediction, model.predict_proba(x[:30])[:, 0], atol=1e-12)


@pytest.mark.parametrize("fit", [fit_booster, LogisticRegression().fit], ids=["boosted", "linear"])
def test_log_odds_are_rescaled_per_background_row(fit):
    x, y = make_numeric_dataset(60)
    model = fit(x[1:], y[1:] > 0)
    weights = np.arange(59) % 3 + 1
    case = x[:1] * 3
    result = explain_shap(Study(model, x[1:], case, weights=weights), unit="probability", groups=PAIR_GROUP)
    values = compute_brute_force_values(model.decision_function, case, x[1:], PAIR_PLAYERS)
    change = model.predict_proba(case)[0, 1] - model.predict_proba(x[1:])[:, 1]
    total = values.sum(axis=1)
    slope = np.full(59, model.predict_proba(case).prod())  # The limit for a row with the same log-odds as the case.
    scale = np.divide(change, total, out=slope, where=np.abs(total) > 1e-9)
    expected = np.average(values * scale[:, None], axis=0, weights=weights)
    np.testing.assert_allclose(result.weights.iloc[0], expected, atol=1e-10)


@pytest.mark.parametrize("fit", [fit_booster, LogisticRegression().fit], ids=["boosted", "linear"])
def test_multiclass_probability_values_sum_over_features_and_classes(fit):
    x, y = make_numeric_dataset(120)
    x["constant"] = 1.5
    model = fit(x, np.digitize(y, [-0.5, 0.5]))
    study = Study(model, x, x[:6])
    results = [explain_shap(study, label=k, unit="probability") for k in range(3)]
    for k, result in enumerate(results):
        np.testing.assert_allclose(result.base + result.weights.sum(axis=1), model.predict_proba(x[:6])[:, k])
        assert (result.weights.constant == 0).all()
    np.testing.assert_allclose(sum(result.weights for result in results), 0, atol=1e-12)


def test_probability_unit_leaves_forest_values_unchanged():
    x, y = make_numeric_dataset(60)
    study = Study(fit_forest(x, y > 0, 3), x, x[:2])
    pd.testing.assert_frame_equal(explain_shap(study, unit="probability").to_frame(), explain_shap(study).to_frame())


def test_probability_unit_is_rejected_without_logistic_link():
    x, y = make_numeric_dataset(90)
    one_vs_rest = SGDClassifier(loss="log_loss", random_state=0).fit(x, np.digitize(y, [-0.5, 0.5]))
    model_by_message = {
        "regression": fit_forest(x, y, 2),
        "decision function": LinearSVC().fit(x, y > 0),
        "softmax": one_vs_rest,
    }
    for message, model in model_by_message.items():
        with pytest.raises(InputError, match=message):
            explain_shap(Study(model, x), unit="probability")


def test_group_is_one_shap_player_and_sum_of_contributions():
    x, y = make_numeric_dataset(120)
    model = fit_forest(x, y, 3)
    study = Study(model, x, x[:5])
    result = explain_shap(study, groups=PAIR_GROUP)
    assert list(result.weights) == ["pair", "x0", "x2"]
    for row, weights in zip(x.to_numpy(), result.weights.to_numpy()):
        expected = compute_brute_force_shap([tree.tree_ for tree in model], row, [[3, 1], [0], [2]])
        np.testing.assert_allclose(weights, expected, atol=1e-12)
    ungrouped = explain_floor(study).weights
    grouped = explain_floor(study, groups=PAIR_GROUP)
    np.testing.assert_allclose(
        grouped.weights, np.column_stack([ungrouped.x1 + ungrouped.x3, ungrouped.x0, ungrouped.x2])
    )
    assert_additive(grouped)


@pytest.mark.slow
def test_permutation_explainer_supports_background_and_groups():
    x, _ = make_numeric_dataset(150)

    def score(table):
        # Pairwise interactions of players at most, for which permutation is exact.
        return table.x0 * table.x1 * table.x3 + table.x2

    study = Study(score, x, x[:2])
    result = explain_shap(study, background=x[20:50], groups=PAIR_GROUP)
    assert_matches_definition(result, score, x[:2], x[20:50], players=PAIR_PLAYERS)
    assert "draws" not in result.notes[0]
    assert "100 seeded draws from the 150 rows" in explain_shap(study, background=x).notes[0]
    assert_additive(explain_shap(study, groups={"all": list(x)}))


@pytest.mark.slow
def test_groups_appear_in_tables_and_narratives():
    x, y = make_mixed_dataset(120)
    study = Study(None, x, x[:3], target=y)
    groups = {"size": ["size", "count"]}
    result = explain_shap(study, background="reference", groups=groups)
    table = result.to_frame().set_index(["case", "feature"]).loc["0"]
    assert table.weight.to_dict() == result.weights.iloc[0].to_dict()
    assert pd.isna(table.value["size"])
    assert table.value["colour"] == x.colour[0]
    assert result.to_shap().feature_names == ["size", "colour", "sealed"]
    narrative = " ".join(plain_words(study, 0, background="reference", groups=groups)["pushes"])
    assert "size (size, count)" in narrative
    assert "120 reference rows" in narrative

    file = io.BytesIO()
    write_explanations(study, file, ["shap"], background="reference", groups=groups)
    written = pd.read_csv(io.BytesIO(file.getvalue()))
    np.testing.assert_allclose(written.weight, result.to_frame().weight, atol=1e-14)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"groups": {"a": ["x0"], "b": ["x0"]}}, "both 'a' and 'b'"),
        ({"groups": {"x1": ["x0"]}}, "name of a feature"),
        ({"groups": {"a": ["x9"]}}, "no feature 'x9'"),
        ({"groups": {"a": []}}, "no features"),
        ({"groups": {"a": "x0"}}, "list of features"),
        ({"groups": [["x0", "x1"]]}, "groups must be a mapping"),
        ({"unit": "odds"}, "only other unit"),
        ({"background": "training"}, "or a table"),
        ({"background": "known:True"}, "no known “True” row"),
        ({"background": make_numeric_dataset(5, 3)[0]}, "background lacks the column 'x3'"),
        ({"background": make_numeric_dataset(5)[0][:0]}, "background has no rows"),
        ({"background": make_numeric_dataset(2)[0].assign(x1=[0, np.nan])}, "row 2 of the background, x1 is missing"),
    ],
)
def test_invalid_options_raise_input_error(options, message):
    x, y = make_numeric_dataset(40)
    with pytest.raises(InputError, match=message):
        explain_shap(Study(LogisticRegression().fit(x, y > 0), x), **options)


def test_group_option_round_trips():
    groups = {"odd": ["a,b", 'say "c"', "d=e", " f"]}
    assert parse_group_options([format_group_option("odd", groups["odd"])]) == groups


@pytest.mark.slow
def test_cluster_receives_background_and_groups():
    distributed = pytest.importorskip("distributed")
    x, y = make_mixed_dataset(120)
    study = Study(None, x, target=y)
    options = {"methods": ["shap"], "background": x[:9], "groups": {"amount": ["size", "count"]}}
    local_output = io.BytesIO()
    cluster_output = io.BytesIO()
    write_explanations(study, local_output, **options)
    with distributed.LocalCluster(n_workers=1, host="127.0.0.1", dashboard_address="127.0.0.1:0") as cluster:
        write_explanations(study, cluster_output, scheduler=cluster.scheduler_address, **options)
    assert cluster_output.getvalue() == local_output.getvalue()
