"""The Hamby study, compared with its published results and with R."""

import numpy as np
import pandas as pd
import pytest

import explainers as ex
from explainers import LimeSettings
from explainers.bullets.lands import require_land_pairs
from explainers.cases.search import find_cases
from explainers.core.stats import compute_weighted_quantiles
from explainers.methods.lime.diagnostics import get_wrong_side_mask
from explainers.methods.lime.marginals import get_feature_statistics
from explainers.models.serialization.loader import load_model
from explainers.sources.source import get_default_study_name
from tests.support.helpers import EXPLAIN_FUNCTIONS, ORACLE_ROOT, assert_additive

R_LIME = pd.read_csv(ORACLE_ROOT / "hamby_lime.csv", dtype={"case": str}).fillna({"bins": 3})
R_SETTINGS = R_LIME.groupby(["sampling", "bins", "gower_power", "selection", "n_features"])
R_SELECTIONS = {
    "none": "auto",
    "lasso_path": "lasso",
    "forward_selection": "forward",
    "highest_weights": "highest-weights",
}
MISSCALED_FEATURES = {"rough_cor", "D", "sd_D", "mismatches", "non_cms"}


@pytest.fixture(scope="module")
def oracle_study(hamby, public_data_directory):
    """The study on which the oracles were computed: its reference has the file's D and sd_D divided by 1,000."""
    reference = pd.read_csv(public_data_directory / "hamby" / "hamby173and252_train_sub.csv")
    reference[["D", "sd_D"]] /= 1000
    forest = load_model(public_data_directory / "hamby" / "rtrees.rda")
    return ex.Study(forest, reference[hamby.features], hamby.cases, weights=hamby.weights)


def detect_suspects_without_caveats(study, cases=None):
    """Return the suspect features of the model and rows of `study`, without its glossary's caveats."""
    cases = study.cases if cases is None else cases
    return ex.suspect_features(ex.Study(study.model, study.reference[study.features], cases, weights=study.weights))


def compute_mse(result):
    return ((result.prediction - result.score) ** 2).mean()


def test_rtrees_reproduces_published_scores_and_confusion_matrix(hamby):
    score = ex.explain_shap(hamby).score
    assert len(score) == 364
    np.testing.assert_allclose(score, hamby.cases.rfscore[score.index], rtol=0, atol=1e-14)
    assert ex.performance(hamby, with_itself=True).confusion().to_numpy().tolist() == [[275, 45], [3, 41]]
    assert ex.performance(hamby).confusion().to_numpy().tolist() == [[275, 45], [3, 8]]
    assert ex.performance(hamby, with_itself=True).auc(1) == pytest.approx(0.939, abs=5e-4)


def test_reference_is_reweighted_and_rescaled(hamby):
    order = np.argsort(hamby.reference.ccf.to_numpy())
    quartiles = compute_weighted_quantiles(
        hamby.reference.ccf.to_numpy()[order], hamby.weights[order], [0.25, 0.5, 0.75]
    )
    np.testing.assert_allclose(quartiles, [0.217, 0.277, 0.349], atol=6e-4)
    np.testing.assert_allclose(hamby.reference.sd_D.agg(["min", "max"]), [0.00123, 0.00947], atol=5e-6)
    np.testing.assert_allclose(hamby.reference.D.agg(["min", "max"]), [0.000351, 0.006406], atol=1e-6)


def test_corrected_cases_have_two_false_matches(hamby, hamby_corrected):
    result = ex.performance(hamby_corrected, with_itself=True)
    assert result.confusion().to_numpy().tolist() == [[318, 2], [4, 40]]
    assert result.auc(1) == pytest.approx(0.973, abs=5e-4)
    assert hamby.cases.index[find_cases(hamby_corrected, "false")].tolist() == ["6", "26"]
    assert hamby.cases.index[find_cases(hamby_corrected, "missed")].tolist() == ["16", "27", "69", "323"]
    pairs = ex.bullet_scores(hamby_corrected).query("not itself")
    np.testing.assert_allclose(pairs.score, [0.4178, 0.0873, 0.1593, 0.9547, 0.1008, 0.0993], atol=5e-5)
    assert get_default_study_name() == "hamby-corrected"


@pytest.mark.parametrize("model", ["rtrees", "logistic"])
def test_study_variants_share_model(hamby, model):
    published = ex.load_study("hamby", model)
    corrected = ex.load_study(published.metadata.twin, model)
    assert corrected.metadata.twin == "hamby"
    assert corrected.metadata.models == published.metadata.models
    np.testing.assert_array_equal(corrected.reference_scores, published.reference_scores)


def test_misscaled_features_have_unconfirmed_caveat(hamby, hamby_corrected):
    for study, expected in ((hamby, MISSCALED_FEATURES), (hamby_corrected, {"rough_cor"})):
        result = ex.suspect_features(study)
        assert set(result) == expected
        assert all("authors have not confirmed" in reason for reason in result.values())


def test_misscaled_features_are_detected_without_caveats(hamby, hamby_corrected):
    result = detect_suspects_without_caveats(hamby)
    assert set(result) == {"rough_cor", "D", "sd_D"}
    assert "equals ccf" in result["rough_cor"]
    assert all("another unit" in result[name] for name in ("D", "sd_D"))
    assert set(detect_suspects_without_caveats(hamby_corrected)) == {"rough_cor"}


@pytest.mark.parametrize("name", ["Set 1", "Set 11"])
def test_unit_mismatch_is_detected_in_each_set(hamby, hamby_corrected, name):
    set_mask = (require_land_pairs(hamby)["set"] == name).to_numpy()
    assert {"D", "sd_D"} <= set(detect_suspects_without_caveats(hamby, hamby.cases[set_mask]))
    assert set(detect_suspects_without_caveats(hamby_corrected, hamby_corrected.cases[set_mask])) == {"rough_cor"}


def test_reference_unit_mismatch_is_detected(hamby_corrected):
    study = hamby_corrected
    reference = study.reference[study.features].assign(D=study.reference.D * 1000, sd_D=study.reference.sd_D * 1000)
    assert set(ex.suspect_features(ex.Study(study.model, reference, study.cases))) == {"rough_cor", "D", "sd_D"}


@pytest.mark.parametrize(("method", "explain"), [("shap", ex.explain_shap), ("floor", ex.explain_floor)])
def test_attributions_match_oracle(oracle_study, method, explain):
    expected = pd.read_csv(ORACLE_ROOT / "hamby_attributions.csv", dtype={"case": str}).query("method == @method")
    result = explain(oracle_study, expected.case)
    np.testing.assert_allclose(result.weights, expected[oracle_study.features], rtol=0, atol=1e-9)
    np.testing.assert_allclose(result.base, expected.base, rtol=0, atol=1e-9)


@pytest.mark.parametrize(
    ("key", "expected"), list(R_SETTINGS), ids=lambda key: str(key) if isinstance(key, tuple) else ""
)
def test_lime_matches_r(oracle_study, key, expected):
    sampling, bins, power, selection, feature_count = key
    settings = LimeSettings(sampling, bins, feature_count, R_SELECTIONS[selection], gower_power=power)
    actual = ex.explain_lime(oracle_study, expected.case.unique(), settings).to_frame()
    merged = actual.merge(expected, on=["case", "feature"], suffixes=("", "_r"))
    assert len(merged) == len(expected)
    if not settings.is_binned:
        merged["weight"], merged["weight_r"] = (
            merged.slope,
            merged.weight_r
            * merged.feature.map(dict(zip(oracle_study.features, get_feature_statistics(oracle_study).sd))),
        )
    for name in ("weight", "prediction", "r2"):
        np.testing.assert_allclose(
            merged[name], merged[f"{name}_r"], rtol=0, atol=0.04 if (sampling, feature_count) == ("equal", 9) else 0.01
        )


@pytest.mark.parametrize("name", ["hamby", "hamby-corrected"])
def test_default_lime_fits_well(hamby, name):
    study = ex.load_study(name)
    result = ex.explain_lime(study)
    verdicts = ex.verdicts(result)
    assert np.mean(verdicts == "poor") <= 0.01
    assert np.mean(verdicts == "good") >= 0.9
    assert compute_mse(result) <= 0.0005
    assert get_wrong_side_mask(result).sum() <= 3
    assert ex.sufficiency(result) <= ex.sufficiency(ex.explain_shap(study))


@pytest.mark.slow
def test_sobol_sampling_stabilizes_classic_lime(hamby):
    settings = LimeSettings("quantile", 4, neighbours="classic")
    sobol, random = ex.across_seeds(hamby, settings, seeds=5).to_frame().top_three
    assert sobol >= 0.9
    assert random < 0.7


@pytest.mark.slow
def test_local_tree_and_sharp_bins_outperform_classic_lime(hamby):
    cases = hamby.select().ids[::4]
    tree, sharp, classic = (
        ex.explain_lime(hamby, cases, settings)
        for settings in (ex.LOCAL_TREE, ex.SHARP, LimeSettings(neighbours="classic"))
    )
    assert compute_mse(tree) <= 0.002
    assert tree.r2.mean() >= 0.7
    assert ex.sufficiency(sharp) < ex.sufficiency(classic)


@pytest.mark.parametrize(
    ("pair", "phase", "pair_count", "score", "next_score", "truth"),
    [
        ("Set 1/Known 1/Known 2", 0, 6, 0.4717, 0.3578, "match"),
        ("Set 1/Known 1/Questioned", 1, 5, 0.2853, 0.2627, "non-match"),
        ("Set 1/Known 2/Questioned", 5, 5, 0.3467, 0.2900, "non-match"),
        ("Set 11/Known 1/Known 2", 3, 5, 0.9620, 0.4533, "match"),
        ("Set 11/Known 1/Questioned", 1, 4, 0.4008, 0.3633, "non-match"),
        ("Set 11/Known 2/Questioned", 4, 5, 0.4100, 0.4080, "non-match"),
    ],
)
@pytest.mark.parametrize("method", ["shap", "floor"])
def test_bullet_scores_are_explained_exactly(hamby, method, pair, phase, pair_count, score, next_score, truth):
    result = ex.explain_bullets(hamby, pair, method)
    assert (result.pair.phase, result.pair.lands, result.pair.truth, len(result.others)) == (
        phase,
        pair_count,
        truth,
        5,
    )
    assert (result.score, result.pair.next_score) == pytest.approx((score, next_score), abs=5e-5)
    for parts in (result.by_feature, result.by_land):
        assert result.base + parts.sum() == pytest.approx(result.score, abs=1e-9)


@pytest.mark.parametrize("model", ["refit", "logistic"])
def test_refit_and_logistic_models_are_explained(hamby, model):
    study = ex.load_study("hamby", model)
    for explain in EXPLAIN_FUNCTIONS[: 3 if model == "refit" else 2]:
        assert_additive(explain(study, ["16", "324"]))
    assert ex.performance(study, with_itself=True).auc(1) > 0.85
    assert len(study.errors_by_row) == 68
    if model == "refit":
        assert "Out of bag" in ex.explain_floor(study, reference=True).notes[-1]


def test_errors_name_damaged_and_unknown_cases(hamby):
    with pytest.raises(ex.InputError, match="365 cannot be scored: a land is damaged"):
        ex.explain_lime(hamby, ["365"])
    with pytest.raises(ex.InputError, match="no case '999'"):
        ex.explain_shap(hamby, [999])
    assert "68 cases" in ex.explain_floor(hamby).notes[0]


def test_tour_stops_are_selected_from_data(hamby):
    stops = ex.tour(hamby)
    assert [stop.title for stop in stops][:4] == [
        "A clear match",
        "A clear non-match",
        "A missed match",
        "A false match",
    ]
    assert [stop.case for stop in stops][2:4] == ["16", "324"]
    assert get_wrong_side_mask(ex.explain_lime(hamby, [stops[4].case], ex.LIME_DEFAULTS))[0]
    assert not require_land_pairs(hamby).itself[[stop.case for stop in stops]].any()


@pytest.mark.parametrize("is_corrected", [False, True])
def test_tour_of_each_variant_ends_on_corrected_case(hamby, hamby_corrected, is_corrected):
    study, variant = (hamby_corrected, hamby) if is_corrected else (hamby, hamby_corrected)
    *others, before, after = ex.tour(study, variant)
    assert (before.case, after.case) == ("324", "324")
    assert (before.on_twin, after.on_twin) == (is_corrected, not is_corrected)
    assert "Signature distance and Non-matching striae" in before.text
    assert "from 0.71 to 0.23" in after.text
    assert not any(stop.on_twin or stop.case == "324" for stop in others)


def test_corrected_tour_case_is_selected_from_data(hamby, hamby_corrected):
    published, corrected = (
        study.with_cases(study.cases.drop("324"), "samesource") for study in (hamby, hamby_corrected)
    )
    case = ex.tour(published, corrected)[-1].case
    assert hamby.truth[case] == "FALSE"
    assert ex.explain_shap(corrected, [case]).score[case] < 0.5 <= ex.explain_shap(published, [case]).score[case]
    assert not any(stop.on_twin for stop in ex.tour(hamby.with_threshold(0.9), hamby_corrected.with_threshold(0.9)))


def test_interactions_on_rtrees_sum_to_its_shap_values(hamby):
    np.testing.assert_allclose(
        ex.shap_interactions(hamby, ["16", "324"]).sum(axis=2),
        ex.explain_shap(hamby, ["16", "324"]).weights,
        atol=1e-12,
    )


def test_csv_values_and_missing_values_are_read_exactly(hamby, public_data_directory):
    for frame, name in ((hamby.cases, "hamby224_test.csv"), (hamby.reference, "hamby173and252_train_sub.csv")):
        texts = pd.read_csv(public_data_directory / "hamby" / name, dtype=str)
        assert frame.samesource.isna().tolist() == texts.samesource.isna().tolist()
        for feature in ("ccf", "rough_cor", "sum_peaks"):
            np.testing.assert_array_equal(frame[feature], [float(text) for text in texts[feature]])
