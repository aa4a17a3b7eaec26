"""The contents of the figures. Plotly's validation, which production code skips, runs here."""

import html
import inspect
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pandas as pd
import plotly.graph_objects as go
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier

import explainers as ex
from explainers.bullets.scans.study_adapter import require_scan_set
from explainers.lab.case_summaries import WORST_CASE_COUNT
from explainers.methods.lime.diagnostics import get_wrong_side_mask
from explainers.methods.summaries.single_case import get_largest_attributions
from limewood import figures
from limewood.figures.common.theme import to_json
from limewood.figures.lab import settings_comparison
from tests.support.helpers import make_forest_study, make_mixed_dataset, make_numeric_dataset

FAST_SETTINGS = ex.LimeSettings(samples=256)
SETTINGS_GRID = [FAST_SETTINGS, replace(FAST_SETTINGS, sampling="kde")]
STUDY_KINDS = ["bullets", "regression", "three classes", "boosted", "black box"]
JOB_LEVELS = [f"job <{letter}> of the trade" for letter in "abcdefghijklmnopqrst"]


def make_study(kind):
    x, y = make_mixed_dataset(200)
    if kind == "bullets":
        return ex.load_study("bullets")
    if kind == "regression":
        return ex.Study(None, x[:150], x[150:], target=y[:150], truth=y[150:])
    if kind == "three classes":
        classes = np.digitize(y, [13, 16])
        return ex.Study(None, x[:150], x[150:], target=classes[:150], truth=classes[150:])
    if kind == "boosted":
        x = x.astype({"colour": "category"})
        return ex.Study(HistGradientBoostingClassifier(max_iter=5).fit(x, y > 14), x, x[:30], truth=y[:30] > 14)
    return ex.Study(lambda rows: rows.x0**2, make_numeric_dataset(60)[0][["x0"]], make_numeric_dataset(6)[0])


def generate_case_figures(study, cases):
    case = cases[0]
    shap = ex.explain_shap(study, cases[:2])
    lime_trace = ex.look_inside(study, case, FAST_SETTINGS)
    tree = ex.look_inside(study, case, replace(FAST_SETTINGS, sampling="local", surrogate="tree"))
    yield "force_plot", figures.force_plot(shap)
    yield "force_plot", figures.force_plot(shap, width=334)
    yield "waterfall", figures.waterfall(shap, max_bar_count=3)
    yield "side_by_side", figures.side_by_side(shap)
    yield "plot", figures.plot(lime_trace.result)
    yield "lime_bars", figures.lime_bars(tree.result, height=120)
    yield "rules_figure", figures.rules_figure(tree.rules())
    yield "bin_histograms", figures.bin_histograms(lime_trace)
    yield "sample_cloud", figures.sample_cloud(lime_trace)
    yield "sample_cloud", figures.sample_cloud(tree, study.features[-2:])
    yield "selection_path", figures.selection_path(lime_trace)


def generate_lab_figures(study, cases):
    comparison = ex.compare_settings(study, SETTINGS_GRID, cases)
    yield "ranking", figures.ranking(comparison)
    yield "ranking", figures.ranking(comparison, width=340)
    yield "surrogate_against_model", figures.surrogate_against_model(comparison)
    yield "feature_map", figures.feature_map(comparison.results, 2)
    yield "seed_map", figures.seed_map(ex.across_seeds(study, FAST_SETTINGS, cases, seeds=2))
    yield "logistic_plot", figures.logistic_plot(ex.logistic_check(study, SETTINGS_GRID[:1]))
    yield "recovery_plot", figures.recovery_plot(pd.DataFrame({"linear": [0.5, 1]}, ["kde", "TreeSHAP"]))


def generate_model_figures(study, cases):
    explain = ex.explain_shap if study.model.trees is None else ex.explain_floor
    label = study.get_class_label(study.resolve_output())
    result = explain(study, cases, label=label)
    reference = explain(study, study.reference.index[:40], reference=True, label=label)
    scatter = figures.ContributionScatter(reference, study.features[:4], 2)
    yield (
        "ContributionScatter",
        scatter.make_figure(scatter.make_case_overlay(result, ex.look_inside(study, cases[0], FAST_SETTINGS).bins)),
    )
    for colour in (None, "class", study.features[0], study.features[-1]):
        yield "main_effects", figures.main_effects([reference, result], study.features[:3], colour)
    yield "shap_importance", figures.shap_importance(result)
    yield "ranked_bars", figures.ranked_bars(study, result.weights.std(), "spread")
    yield "beeswarm", figures.beeswarm(result)
    yield "stacked_force", figures.stacked_force(result)
    yield "dependence_plot", figures.dependence_plot(ex.partial_dependence(study, study.features[-1]), reference)
    yield "plot_distributions", figures.plot_distributions(study, study.features[:4])
    yield "plot_score_strip", figures.plot_score_strip(study, 0, np.arange(5))
    for surrogate in (ex.lasso_surrogate(study), ex.tree_surrogate(study)):
        yield "surrogate_terms", figures.surrogate_terms(surrogate)
        yield "surrogate_fit", figures.surrogate_fit(surrogate)
    if study.model.trees is not None:
        yield "votes_plot", figures.votes_plot(ex.tree_votes(study, cases[0]), 1)
        yield "interaction_matrix", figures.interaction_matrix(study, ex.shap_interactions(study, cases=cases[:2]))
        yield "pair_surface", figures.pair_surface(result, study.features[:2])
        yield "pair_surface", figures.pair_surface(result, study.features[-2:], flat=True)
    if len(study.classes) == 3:
        yield "main_effects", figures.main_effects(result, study.features[:1], all_classes=True)
        yield "simplex_plot", figures.simplex_plot(result, zoom=True)
        yield "simplex_plot", figures.simplex_plot(result, "count", "colour", solid=True)


def generate_performance_figures(study):
    performance = ex.performance(study)
    if study.classes:
        yield "roc_plot", figures.roc_plot(performance, 1)
        yield "precision_recall_plot", figures.precision_recall_plot(performance, 1)
        yield "lift_plot", figures.lift_plot(performance, 1)
        yield "calibration_plot", figures.calibration_plot(performance, 1)
        yield "plot_score_distributions", figures.plot_score_distributions(performance, 1)
    else:
        yield "plot_residuals", figures.plot_residuals(performance)
    yield "plot_weak_spots", figures.plot_weak_spots(ex.weak_spots(study))
    yield "plot_cohort_gap", figures.plot_cohort_gap(ex.compare_cohorts(study, f"case = {performance.ids[0]}"))
    yield "plot_model_scores", figures.plot_model_scores(ex.compare_models(study, study))
    yield "plot_model_importances", figures.plot_model_importances(ex.compare_models(study, study))
    yield "plot_group_contributions", figures.plot_group_contributions(ex.fairness(study, study.features[-1]))


def generate_bullet_figures(study):
    pair = ex.explain_bullets(study, ex.bullet_scores(study)["name"].iloc[1])
    for name in ("phase_means", "bullet_by_feature", "bullet_by_land", "land_sensitivity", "known_pairs"):
        yield f"plot_{name}", getattr(figures, f"plot_{name}")(pair)


def generate_scan_figures(study):
    scans = require_scan_set(study)
    comparison = scans.compare_case(39)
    land_scans = [scans.load_scan(land) for land in scans.get_case_lands(39)]
    for scan, signature in [(land_scans[0], comparison.first), (land_scans[0], None), (None, comparison.first)]:
        yield "plot_land", figures.plot_land(scan, signature)
    for feature in ["", "cmps", *study.features]:
        yield "plot_striae", figures.plot_striae(comparison, land_scans, feature=feature)
    yield "plot_segment_attribution", figures.plot_segment_attribution(ex.explain_stretches(study, 39))
    yield "plot_crosscut_sensitivity", figures.plot_crosscut_sensitivity(ex.across_crosscuts(study, [1, 39]))


@pytest.fixture(scope="module")
def figures_by_study_kind(home_directory, scan_study):
    """Every applicable figure as (function name, figure), by kind of study."""
    by_kind = {}
    for kind in STUDY_KINDS:
        study = make_study(kind)
        cases = list(study.cases.index[:12])
        by_kind[kind] = [
            *generate_case_figures(study, cases),
            *generate_lab_figures(study, cases),
            *generate_model_figures(study, cases),
        ]
        if study.truth is not None:
            by_kind[kind] += generate_performance_figures(study)
        if kind == "bullets":
            by_kind[kind] += [*generate_bullet_figures(study), *generate_scan_figures(scan_study)]
    return by_kind


@pytest.mark.parametrize("kind", STUDY_KINDS)
def test_every_figure_is_valid(figures_by_study_kind, kind):
    for name, figure in figures_by_study_kind[kind]:
        assert go.Figure(figure.to_dict()).data, name


def test_validation_covers_every_exported_figure(figures_by_study_kind):
    exported = inspect.getmembers(figures, lambda member: getattr(member, "__module__", "").startswith("limewood."))
    assert {name for named_figures in figures_by_study_kind.values() for name, _ in named_figures} == {
        name for name, _ in exported
    }


@pytest.fixture(scope="module")
def wide_study():
    x, y = make_numeric_dataset(200, 12)
    return make_forest_study(x, y + 2 * x.x1 + x.sum(axis=1) / 3, tree_count=6)


@pytest.fixture(scope="module")
def job_study():
    """A study with a category of 20 long level names, in descending order of frequency."""
    rng = np.random.default_rng(0)
    job = np.repeat(JOB_LEVELS, np.arange(21, 1, -1))
    x = pd.DataFrame({"job": job, "age": rng.normal(40, 10, len(job))})
    return ex.Study(None, x, target=x.age + 30.0 * (x.job < JOB_LEVELS[4]))


def get_weights_trace(figure):
    return next(trace for trace in figure.data if trace.name == "weights")


def get_force_labels(figure):
    return next(trace.text for trace in figure.data if trace.type == "scatter" and trace.mode == "text")


@pytest.mark.parametrize("width", [890, 1050])
def test_force_plot_labels_largest_attribution_of_hamby_289(hamby, width):
    result = ex.explain_shap(hamby, ["289"])
    labels = get_force_labels(figures.force_plot(result, width=width))
    (ccf,) = [label for label in labels if f"{result.weights.ccf['289']:+.2g}" in label]
    assert "other" not in ccf


@pytest.mark.parametrize("max_count", range(2, 13))
def test_pooled_attributions_are_smaller_than_labelled_ones(wide_study, max_count):
    result = ex.explain_shap(wide_study)
    for i, weights in enumerate(result.parts.weights):
        attributions = get_largest_attributions(result, i, max_count)
        labelled = [abs(attribution.weight) for attribution in attributions if not attribution.is_pooled]
        pooled = [
            abs(weights[j])
            for attribution in attributions
            if attribution.is_pooled
            for j in attribution.feature_indices
        ]
        assert len(attributions) <= max_count
        assert max(pooled, default=0) <= min(labelled, default=np.inf)
        assert sum(attribution.weight for attribution in attributions) == pytest.approx(weights.sum())


def test_small_attribution_is_pooled_when_larger_one_is(wide_study):
    result = ex.explain_shap(wide_study, ["0"])
    weights = np.array([[9, 8, -3, -2, 1, *[0] * 7]], float)
    result = replace(result, parts=replace(result.parts, weights=weights))
    for figure in (figures.waterfall(result, max_bar_count=4), figures.force_plot(result, width=334)):
        bars = get_weights_trace(figure)
        by_weight = dict(zip(bars.x, bars.hovertext))
        assert sorted(by_weight) == [-5, 1, 8, 9]
        assert by_weight[1].startswith("1 other")


@pytest.mark.parametrize(("height", "bar_count", "line_count"), [(None, 9, 2), (360, 9, 2), (330, 9, 1), (150, 6, 1)])
def test_lime_labels_fit_height(wide_study, height, bar_count, line_count):
    result = ex.explain_lime(wide_study, ["0"], replace(FAST_SETTINGS, n_features=9))
    figure = figures.lime_bars(result, height=height)
    layout = figure.layout
    assert [label.count("<br>") + 1 for label in layout.yaxis.ticktext] == [line_count] * bar_count
    assert (layout.height - layout.margin.t - layout.margin.b) / bar_count >= 15 * line_count
    assert layout.height <= (height or np.inf)
    assert sum(get_weights_trace(figure).x) == pytest.approx(result.weights.sum(axis=1).iloc[0])
    assert (layout.yaxis.ticktext[-1] == "4 others") == (bar_count == 6)


def make_category_axes(study, width):
    reference = ex.explain_floor(study, reference=True)
    return [
        figures.main_effects(reference, ["job", "age"], columns=2, width=width).layout.xaxis,
        figures.plot_distributions(study, ["job", "age"], 2, width=width).layout.xaxis,
        figures.dependence_plot(ex.partial_dependence(study, "job"), width=width).layout.xaxis,
        figures.pair_surface(reference, ["job", "age"], flat=True, width=width).layout.xaxis,
    ]


def test_category_axis_labels_all_levels_that_fit(job_study):
    for axis in make_category_axes(job_study, 1000):
        assert list(axis.tickvals) == list(range(20))
        assert axis.ticktext[2].startswith("job &lt;c&gt;")
    for axis in make_category_axes(job_study, 300):
        assert axis.tickvals[0] == 0
        assert 5 <= len(axis.tickvals) < 20
        assert min(np.diff(axis.tickvals)) >= 2


def test_scatter_labels_case_level_without_overlap(job_study):
    scatter = figures.ContributionScatter(ex.explain_floor(job_study, reference=True), ["job", "age"], 2, width=600)
    assert "&lt;t&gt;" not in "".join(scatter.make_figure().layout.xaxis.ticktext)
    rarest = ex.explain_floor(job_study, [job_study.cases.index[-1]])
    axis = scatter.make_figure(scatter.make_case_overlay(rarest)).layout.xaxis
    assert axis.ticktext[0].startswith("job &lt;a&gt;")
    assert axis.ticktext[-1].startswith("<b>job &lt;t&gt;")
    assert axis.minor.tickvals[-1] == 19
    level_width = 250 / 20  # Pixels.
    assert all((right - left) * level_width >= 70 for left, right in pairwise(axis.tickvals))


def test_reference_markers_use_hover_template(job_study):
    reference = ex.explain_floor(job_study, reference=True)
    for figure in (
        figures.ContributionScatter(reference, ["job"]).make_figure(),
        figures.main_effects(reference, ["job"]),
    ):
        markers = figure.data[0]
        assert figure.layout.hovermode is not False
        assert markers.hoverinfo != "skip"
        assert markers.hovertext is None
        assert markers.hovertemplate.startswith("%{x} → %{y")
        names = [figure.layout.xaxis.labelalias[f"{x:.0f}".replace("-", "−")] for x in markers.x]
        levels = [job.replace("<", "&lt;").replace(">", "&gt;") for job in reference.feature_values.job]
        all_points = set(zip(levels, reference.weights.job.round(4)))
        assert set(names) == set(levels)
        assert set(zip(names, np.round(np.array(markers.y, float), 4))) <= all_points


def test_histogram_has_bar_for_missing_values():
    x = pd.DataFrame({"flag": [0, 0, 0, 1, 1, 1, np.nan, np.nan]})
    figure = figures.plot_distributions(make_forest_study(x, np.arange(8.0), tree_count=2), ["flag"])
    bars = figure.data[0]
    assert dict(zip(bars.x, bars.y)) == {-1: 0.25, 0: 0.375, 1: 0.375}


@pytest.fixture(scope="module")
def comparison(bullets):
    return ex.compare_settings(bullets, SETTINGS_GRID, with_sufficiency=False)


def test_sampled_fit_plot_includes_worst_cases_and_note(comparison, monkeypatch):
    assert not figures.surrogate_against_model(comparison).layout.annotations
    monkeypatch.setattr(settings_comparison, "MAX_POINT_COUNT", 120)
    figure = figures.surrogate_against_model(comparison)
    for panel, (name, result) in enumerate(comparison.results.items()):
        _, right, wrong = figure.data[3 * panel : 3 * panel + 3]
        plotted_ids = {*right.customdata, *wrong.customdata}
        assert set((result.prediction - result.score).abs().nlargest(WORST_CASE_COUNT).index) <= plotted_ids
        assert set(wrong.customdata) == set(result.score.index[get_wrong_side_mask(result)])
        assert len(plotted_ids) < len(result)
        assert right.meta == wrong.meta
        assert ex.LimeSettings.from_text(right.meta["set"]) == comparison.get_settings(name)
    assert any(len(trace.x) for trace in figure.data[2::3])
    assert f"a seeded 60 of {len(result)} cases" in figure.layout.annotations[0].text


def test_feature_map_metadata_has_settings_per_row(comparison, iris):
    meta = figures.feature_map(comparison.results).data[0].meta
    assert [ex.LimeSettings.from_text(row) for row in meta["rows"]] == SETTINGS_GRID
    assert (meta["key"], meta["set"]) == ("case", {"page": "explain"})
    rows = figures.seed_map(ex.across_seeds(iris, FAST_SETTINGS, iris.cases.index[:3], seeds=2)).data[0].meta["rows"]
    assert [f"{row['neighbours']} {row['seed']}" for row in rows] == ["near 0", "near 1", "classic 0", "classic 1"]


def test_sample_marker_size_decreases_with_distance():
    x, y = make_numeric_dataset(300, 2)
    study = make_forest_study(x, y**3, cases=pd.DataFrame({"x0": [2.2], "x1": [2.0]}))
    lime_trace = ex.look_inside(
        study, "0", ex.LimeSettings(sampling="equal", bins=5, samples=1024, neighbours="classic")
    )
    # The case's bins are rare, so they are oversampled and down-weighted.
    assert np.ptp(lime_trace.samples.prior_weights) > 1
    _, samples, case = figures.sample_cloud(lime_trace, ["x0", "x1"]).data
    gower = abs(samples.x - case.x[0]) / np.ptp(x.x0) + abs(samples.y - case.y[0]) / np.ptp(x.x1)
    assert np.corrcoef(gower, samples.marker.size)[0, 1] == pytest.approx(-1)


def test_only_suspect_features_are_flagged(wide_study):
    lime_trace = ex.look_inside(wide_study, "0", replace(FAST_SETTINGS, n_features=12))
    lasso = ex.lasso_surrogate(wide_study)
    tree = ex.tree_surrogate(wide_study, 4)
    for plot_with_suspects in (
        lambda suspects: figures.surrogate_terms(lasso, suspects),
        lambda suspects: figures.surrogate_terms(tree, suspects),
        lambda suspects: figures.bin_histograms(lime_trace, suspects=suspects),
        lambda suspects: figures.sample_cloud(lime_trace, ["x1", "x10"], suspects),
        lambda suspects: figures.selection_path(lime_trace, suspects),
    ):
        assert "⚠" not in to_json(plot_with_suspects(()))
        after_signs = to_json(plot_with_suspects({"x1": "why"})).split("⚠ ")[1:]
        assert after_signs
        assert all(text.startswith("x1") and not text[2].isdigit() for text in after_signs)


def test_beeswarm_has_one_lane_per_frequent_level(job_study):
    result = ex.explain_shap(job_study)
    figure = figures.beeswarm(result)
    markers = next(trace for trace in figure.data if trace.marker.coloraxis is None)
    ticks = np.array(figure.layout.yaxis.tickvals)
    lanes = pd.Series(
        np.abs(np.array(markers.y)[:, None] - ticks).argmin(axis=1), result.feature_values.job.astype(str)
    )
    assert (lanes.groupby(level=0).nunique() == 1).all()
    assert lanes.nunique() == min(result.feature_values.job.nunique(), 6)
    most_frequent = result.feature_values.job.value_counts().index[0]
    assert html.escape(most_frequent[:5]) in figure.layout.yaxis.ticktext[lanes[[most_frequent]].iloc[0]]
