"""SHAP's background, unit and groups on the command line, in figures and in reports."""

import html
import re
import shlex

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import limewood
from explainers import InputError, Study, explain_floor, explain_shap, goodness_of_fit, load_study
from explainers.sources.source import TableOptions, open_source
from limewood import figures
from limewood.cli.commands import app
from tests.support.helpers import fit_forest, make_mixed_dataset, make_numeric_dataset

GROUPS = {"pair": ["x3", "x1"]}


def invoke_cli(*argv):
    return CliRunner().invoke(app, list(map(str, argv)), catch_exceptions=False)


@pytest.fixture(scope="module")
def study():
    x, y = make_numeric_dataset(120)
    return Study(fit_forest(x, y, 3), x, x[:40])


def test_explain_accepts_background_file_unit_and_groups(tmp_path):
    x, y = make_mixed_dataset(150)
    x["colour"] = x.colour.map({"red": "01", "green": "02", "blue": "10", "grey": "x"})
    x.assign(y=y > 15).to_csv(tmp_path / "all.csv", index=False)
    background = x[x.colour != "x"][:20]  # Without "x", these levels would be parsed as numbers.
    background.to_csv(tmp_path / "some.csv", index=False)
    table = [tmp_path / "all.csv", "--target", "y", "--model", "logistic"]
    options = ["--background", tmp_path / "some.csv", "--unit", "probability", "--group", "amount=size,count"]
    invoke_cli("explain", *table, "--method", "shap", *options, "--out", tmp_path / "out.csv")

    loaded_study = open_source(str(table[0]), "logistic", TableOptions("y")).get_study()
    expected = explain_shap(
        loaded_study, background=background, unit="probability", groups={"amount": ["size", "count"]}
    )
    written = pd.read_csv(tmp_path / "out.csv")
    assert written.feature.tolist() == expected.to_frame().feature.tolist()
    np.testing.assert_allclose(written.weight, expected.to_frame().weight, atol=1e-12)
    with pytest.raises(InputError, match="one of the input files"):
        invoke_cli("explain", *table, *options, "--out", tmp_path / "some.csv")


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("explain iris --method floor --background reference", "applies to shap, not to floor"),
        ("explain iris --method lime --unit probability", "applies to shap, not to lime"),
        ("explain iris --method lime --group a=b", "applies to shap and floor, not to lime"),
        ("explain iris --group a", "NAME=FEATURE"),
        ("explain iris --group a=b --group a=c", "twice"),
        ("explain iris --background nowhere.csv", "no file"),
        ("report bullets --bullets a/b/c --group a=ccf", "report on a case"),
    ],
)
def test_inapplicable_option_is_rejected(command, cause, tmp_path):
    with pytest.raises(InputError, match=cause):
        invoke_cli(
            *command.split(), "--model", "forest" if "iris" in command else "logistic", "--out", tmp_path / "out"
        )
    assert not (tmp_path / "out").exists()


@pytest.mark.slow
def test_report_command_reproduces_shap_options(tmp_path):
    bullets = load_study("bullets", "logistic")
    groups = {"correlation": ["ccf", "rough_cor"]}
    report = limewood.case_report(bullets, "40", background="known:non-match", unit="probability", groups=groups)
    assert "rescaling" in report
    assert "known “non-match” rows" in report
    command = shlex.split(html.unescape(re.search(r"limewood report [^<]*", report)[0]))
    invoke_cli(*command[1:-1], tmp_path / "again.html")
    assert (tmp_path / "again.html").read_text(encoding="utf-8") == report

    frame_report = limewood.case_report(bullets, "40", background=bullets.reference[:5])
    assert "limewood report" not in frame_report
    assert "background=table" in frame_report


@pytest.mark.parametrize(
    "name", ["force_plot", "waterfall", "shap_importance", "stacked_force", "side_by_side", "plot"]
)
def test_figures_label_group_instead_of_members(study, name):
    figure_json = getattr(figures, name)(explain_shap(study, groups=GROUPS)).to_json()
    assert "pair" in figure_json
    assert "x0" in figure_json
    assert "x3" not in figure_json


def test_force_plot_shows_feature_values_and_flags_suspect_group(study):
    figure = figures.force_plot(explain_shap(study, groups=GROUPS), suspects={"x1"})
    hover_trace = str(figure.data[-1].to_plotly_json())
    assert f"x2 = {study.schema['x2'].format_value(study.case_rows[0, 2])}" in hover_trace
    assert "⚠ pair<br>" in hover_trace


@pytest.mark.parametrize(
    "function",
    [
        figures.beeswarm,
        figures.main_effects,
        figures.lime_bars,
        figures.simplex_plot,
        lambda result: figures.ContributionScatter(result, ["x0"]),
        lambda result: figures.pair_surface(result, ["x0", "x2"]),
        lambda result: goodness_of_fit(result, "x0"),
    ],
)
def test_per_feature_functions_reject_grouped_result(study, function):
    with pytest.raises(InputError, match="has groups"):
        function(explain_floor(study, groups=GROUPS))
