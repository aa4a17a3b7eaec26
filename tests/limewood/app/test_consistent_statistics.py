"""Row 73: for one cohort, the library, pages, downloads, report and plots give the values of an independent oracle."""

import base64
import io
import json
import re

import numpy as np
import pandas as pd
import pytest
import requests
from sklearn import metrics

import explainers as ex
import limewood
from explainers.cases.search import get_case_filters
from explainers.sources.source import open_source
from explainers.studies.evaluation import EvaluatedCases
from limewood.app.dashboard import Dashboard
from limewood.app.server.runner import Server
from limewood.reports import plot_catalog
from tests.support.helpers import parse_stdout_table
from tests.support.helpers import run_limewood as run_command
from tests.support.websocket_client import connect_client

CONDITION = "ccf > 0.3"


@pytest.fixture(scope="module")
def cohort(bullets):
    return bullets.where(CONDITION)


@pytest.fixture(scope="module")
def expected(bullets):
    """The evaluated cases of the cohort, selected with pandas alone."""
    table = bullets.cases.assign(score=bullets.scores[:, 1], truth=bullets.truth_codes == 1).set_axis(bullets.ids)
    table = table.query(CONDITION).dropna(subset="score")
    is_self_comparison = (table.bullet1 == table.bullet2) & (table.land1 == table.land2)
    assert is_self_comparison.sum() == 33
    table = table[~is_self_comparison].assign(call=lambda rows: rows.score >= 0.5)
    assert 0 < metrics.recall_score(table.truth, table.call) < 1
    return table


@pytest.fixture(scope="module")
def expected_shap(bullets, expected):
    return ex.explain_shap(bullets, expected.index).weights.abs().mean().sort_values(ascending=False)


@pytest.fixture(scope="module")
def server_url(bullets):
    server = Server(Dashboard(open_source("bullets"), "bullets"), "127.0.0.1", 0)
    yield server.url
    server.stop()


def load_view(url, view, outputs, downloads=(), **query):
    """Return the text of each of the `outputs` of a Forest view, and then each of the `downloads` as a table."""
    names = [f"forest-{view}-{name}" for name in (*outputs, *downloads)]
    query = {"page": "forest", "forest.view": view, "cohort": CONDITION} | query
    with connect_client(url, "bullets", names, query) as client:
        values = client.wait_until_idle()
        texts = [values[name] for name in names[: len(outputs)]]
        responses = [requests.get(client.url + values[name], timeout=60) for name in names[len(outputs) :]]
    return *texts, *(pd.read_csv(io.BytesIO(response.content), index_col=0) for response in responses)


def compute_rates(table):
    (true_negatives, false_positives), _ = metrics.confusion_matrix(table.truth, table.call)
    return {
        "cases": len(table),
        "mean score": table.score.mean(),
        "called rate": table.call.mean(),
        "true rate": table.truth.mean(),
        "true positive rate": metrics.recall_score(table.truth, table.call),
        "false positive rate": false_positives / (false_positives + true_negatives),
        "error rate": 1 - metrics.accuracy_score(table.truth, table.call),
    }


def compute_metrics(table):
    return {
        "accuracy": metrics.accuracy_score(table.truth, table.call),
        "AUC": metrics.roc_auc_score(table.truth, table.score),
        "precision": metrics.precision_score(table.truth, table.call),
        "recall": metrics.recall_score(table.truth, table.call),
    }


def strip_tags(html):
    return " ".join(re.sub(r"<[^>]+>", " ", html).split())


def get_x_values(figure_json):
    values = json.loads(figure_json)["data"][0]["x"]
    return np.frombuffer(base64.b64decode(values["bdata"]), values["dtype"]) if isinstance(values, dict) else values


def test_performance_page(server_url, cohort, expected):
    measures = compute_metrics(expected)
    assert ex.performance(cohort).summary() == pytest.approx(measures)
    summary, scores = load_view(server_url, "performance", ["summary"], ["csv"])
    for text in (f"rows {len(expected)}", f"accuracy {measures['accuracy']:.1%}", f"recall {measures['recall']:.1%}"):
        assert text in strip_tags(summary)
    assert scores.index.astype(str).tolist() == expected.index.tolist()


def test_cohorts_page(server_url, bullets, expected):
    rates = compute_rates(expected)
    library = ex.compare_cohorts(bullets, CONDITION)
    html, download = load_view(server_url, "cohorts", ["rates"], ["rates_csv"])
    for table in (library.rates, download):
        assert table.iloc[0].to_dict() == pytest.approx(rates)
    assert library.means[0] == pytest.approx(rates["mean score"])
    assert f"{rates['true rate']:.0%} {rates['true positive rate']:.0%}" in strip_tags(html)
    assert "33 cases in which a land meets itself" in html


def test_fairness_page(server_url, bullets, cohort, expected):
    rates = pd.DataFrame({name: compute_rates(group) for name, group in expected.groupby("set")}).T
    html, download, contributions = load_view(
        server_url,
        "fairness",
        ["groups-rates"],
        ["groups-rates_csv", "groups-contributions_csv"],
        **{"forest.attribute": "set"},
    )
    for table in (ex.fairness(cohort, "set").rates, download):
        np.testing.assert_allclose(table.loc[rates.index, rates.columns], rates)
    weights = ex.explain_floor(bullets, expected.index).weights
    np.testing.assert_allclose(contributions, weights.groupby(expected["set"].to_numpy()).mean(), atol=1e-12)
    assert "33 cases in which a land meets itself" in html


def test_two_models_and_importance_pages(server_url, cohort, expected, expected_shap):
    other = ex.load_study("bullets", "logistic").filter_by_ids(cohort.ids)
    library = ex.compare_models(cohort, other)
    assert library.performance.iloc[:, 0].to_dict() == pytest.approx(compute_metrics(expected))
    summary, figure, scores = load_view(
        server_url, "models", ["summary", "importance"], ["csv"], **{"forest.rival": "logistic"}
    )
    assert f"of {len(expected)} cases" in summary
    assert set(scores.index.astype(str)) == set(expected.index)
    bars, notes, download = load_view(server_url, "overview", ["shap-sizes", "ranking-notes"], ["ranking-csv"])
    np.testing.assert_allclose(get_x_values(bars), expected_shap)
    assert f"among {len(expected)} cases" in notes
    # The study restricted to the oracle's cases has no self-comparison left to exclude.
    importance = ex.importance(cohort.filter_by_ids(expected.index), "permutation")[library.importance.index]
    for values in (library.importance.iloc[:, 0], get_x_values(figure), download.permutation[importance.index]):
        np.testing.assert_allclose(values, importance)


def test_weak_spots_and_case_filters(bullets, cohort, expected):
    spots = ex.weak_spots(cohort)
    is_error = expected.call != expected.truth
    assert spots.overall == pytest.approx(is_error[spots.unseen].mean())
    filters = get_case_filters(cohort)
    assert [filters[key].mask.sum() for key in ("right", "wrong")] == [(~is_error).sum(), is_error.sum()]


def test_report_and_catalog_plots(cohort, expected, expected_shap, monkeypatch):
    measures = compute_metrics(expected)
    report = limewood.model_report(cohort)
    assert f"calls {measures['accuracy']:.0%} of {len(expected)} cases right" in report
    assert f"It finds {measures['recall']:.0%}" in report
    assert f"{expected_shap[:3].sum() / expected_shap.sum():.0%} of all pushes" in report
    assert "another unit" not in report  # Row 75.
    saved = []
    monkeypatch.setattr(
        plot_catalog, "save_image", lambda figure, path, title, caption: saved.append((figure, caption))
    )
    for name in ("importance", "roc"):
        assert run_command("plot", "bullets", name, "--where", CONDITION, "--out", "unused.svg").returncode == 0
    (bars, bars_caption), (roc, roc_caption) = saved
    np.testing.assert_allclose(bars.data[0].x, expected_shap)
    assert roc.data[-1].y[0] == pytest.approx(measures["recall"])
    assert all("33 cases in which a land meets itself" in caption for caption in (bars_caption, roc_caption))


def test_score_condition_follows_the_selected_class(server_url, bullets):
    """Row 77: on the page and on the command line; a report's command reproduces its cohort, or is not given."""
    label = bullets.classes[0]
    expected_ids = bullets.ids[bullets.scores[:, 0] > 0.9]
    _, scores = load_view(server_url, "performance", ["summary"], ["csv"], cohort="score > 0.9", label=label)
    printed = parse_stdout_table(
        run_command("explain", "bullets", "--top", 1, "--where", "score > 0.9", "--label", label)
    )
    assert scores.index.astype(str).tolist() == printed.case.tolist() == expected_ids.tolist()
    cohort = bullets.where("score > 0.9", label=label)
    assert "--where" in limewood.case_report(cohort, expected_ids[0], label=label)
    assert "--where" not in limewood.case_report(cohort, expected_ids[0])


def test_format_2_bookmark_keeps_the_cases_of_its_score_condition(server_url, bullets):
    """In that format `score` was the positive class's, whichever class was selected."""
    evaluated_ids = bullets.ids[EvaluatedCases.from_study(bullets).mask]
    query = {"v": "2", "cohort": "Score > 0.5", "label": bullets.classes[0], "forest.against": "score < 0.1"}
    _, scores = load_view(server_url, "performance", ["summary"], ["csv"], **query)
    assert scores.index.astype(str).tolist() == bullets.where("score > 0.5").ids.intersection(evaluated_ids).tolist()
    _, rates = load_view(server_url, "cohorts", ["rates"], ["rates_csv"], **query)
    assert rates.cases.tolist() == ex.compare_cohorts(bullets, "score > 0.5", "score < 0.1").rates.cases.tolist()


def test_fairness_page_uses_one_grouping(server_url, expected):
    """Row 78: the one-case card names the groups of the table, whose boundary is the cohort's median."""
    card, _, rates = load_view(
        server_url, "fairness", ["one-summary", "groups-rates"], ["groups-rates_csv"], **{"forest.attribute": "ccf"}
    )
    assert rates.cases.sum() == len(expected)
    assert all(f"({group.replace('>', '&gt;')})" in card for group in rates.index)
