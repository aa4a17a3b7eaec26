"""The output, exit status and error messages of each command."""

import html
import re
import shlex
import subprocess
import sys

import joblib
import numpy as np
import pandas as pd
import pytest

import explainers as ex
from tests.support.helpers import (
    fit_forest,
    make_numeric_dataset,
    parse_stdout_table,
    run_limewood,
    run_limewood_process,
)

OPTIONS_BY_TABLE = {
    "penguins.csv": ["--target", "species"],
    "penguins_raw.csv": ["--target", "species"],
    "bank.csv": ["--target", "y"],
    "adult.data": ["--target", "last", "--no-header"],
    "glass.data": ["--target", "type", "--no-header", "--names", "id,RI,Na,Mg,Al,Si,K,Ca,Ba,Fe,type"],
    "glass_with_header.data": ["--target", "Type"],
}


def test_explain_prints_library_values_at_full_precision(bullets):
    options = "--method lime --case 40 --case 7 --label non-match --sampling quantile --bins 4 --n-features 5"
    completed = run_limewood_process("explain", "bullets", *options.split())
    table = parse_stdout_table(completed)
    expected = ex.explain_lime(bullets, [40, 7], ex.LimeSettings("quantile", 4, 5), label="FALSE").to_frame()
    assert completed.stdout.startswith(
        "case,method,label,score,base,prediction,feature,value,condition,weight,r2,slope"
    )
    for name in ("case", "label", "feature", "value", "weight", "base", "r2"):
        assert table[name].tolist() == expected[name].tolist()
    assert table.weight[:5].abs().is_monotonic_decreasing
    assert "simulated" in completed.stderr


@pytest.mark.parametrize("name", OPTIONS_BY_TABLE)
@pytest.mark.slow
def test_explanations_of_public_tables_are_additive(public_data_directory, name):
    completed = run_limewood("explain", public_data_directory / "tables" / name, *OPTIONS_BY_TABLE[name])
    cases = parse_stdout_table(completed).groupby(["method", "case"])
    totals = cases.first(numeric_only=True)
    assert set(totals.index.get_level_values("method")) == {"lime", "shap", "floor"}
    np.testing.assert_allclose(totals.base + cases.weight.sum(), totals.prediction, atol=1e-9)
    np.testing.assert_allclose(totals.prediction.drop("lime"), totals.score.drop("lime"), atol=1e-9)
    assert float(re.search(r"held-out rows: accuracy (\d\.\d+)", completed.stderr)[1]) > 0.7


@pytest.mark.parametrize(("first_case", "is_held_out"), [(0, False), (50, False), (60, True)])
@pytest.mark.slow
def test_training_cases_are_not_reported_as_held_out(tmp_path, first_case, is_held_out):
    table = pd.DataFrame(np.random.default_rng(0).random((100, 2)), columns=["a", "b"]).eval("y = a > b")
    table[:60].to_csv(tmp_path / "learnt.csv", index=False)
    table[first_case:].to_csv(tmp_path / "cases.csv", index=False)
    files = [tmp_path / "learnt.csv", "--cases", tmp_path / "cases.csv"]
    completed = run_limewood("explain", *files, "--target", "y", "--method", "floor")
    assert len(parse_stdout_table(completed)) == 2 * (100 - first_case)
    assert ("held-out rows" in completed.stderr) == is_held_out
    assert (f"trained on {60 - first_case} of the study's {100 - first_case} cases" in completed.stderr) != is_held_out


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("explain nothing", "no study or file 'nothing'"),
        ("explain iris --case 1", "no case '1'"),
        ("explain iris --bins 99", "2 to 10"),
        ("explain iris --method shapp", "Did you mean 'shap'"),
        ("explain iris --model x", "no model 'x'"),
        ("explain iris --target x", "applies to a table"),
        ("explain iris --out table.XLSX", "not as .XLSX. Name it table.csv"),
        ("explain iris --out no/such/folder.csv", "Could not write"),
        ("report iris --method floor --out x.html", "--method applies to the report on bullets"),
        ("report bullets --bullets a/b --bins 4 --out x.html", "--bins does not go with --bullets"),
        ("explain iris --method shap --n-features 2", "--n-features applies to lime, not to shap"),
        ("explain iris --where sepal>1", "no column 'sepal'"),
        ("report iris --bullets a/b --out x.html", "no bullets"),
        ("fetch iris", "Only hamby"),
    ],
)
@pytest.mark.slow
def test_invalid_input_prints_one_line_error(tmp_path, command, message):
    completed = run_limewood(*command.split(), expect_failure=True, cwd=tmp_path)
    assert message in completed.stderr.splitlines()[-1]
    assert (completed.stdout, list(tmp_path.iterdir())) == ("", [])


@pytest.mark.slow
def test_process_reports_bad_input_in_one_line_with_status_1():
    completed = run_limewood_process("explain", "nothing", expect_failure=True)
    (line,) = completed.stderr.splitlines()
    assert line.startswith("Error: ")
    assert (completed.returncode, completed.stdout) == (1, "")


@pytest.mark.slow
def test_pickle_requires_flag_and_input_is_not_overwritten(tmp_path):
    x, y = make_numeric_dataset()
    x.assign(y=y).to_csv(tmp_path / "t.csv", index=False)
    joblib.dump(model := fit_forest(x, y), tmp_path / "m.joblib")
    argv = "explain", "t.csv", "--model", "m.joblib", "--method", "shap"
    assert "--trust-pickle" in run_limewood(*argv, expect_failure=True, cwd=tmp_path).stderr
    assert (
        "input files"
        in run_limewood(*argv, "--trust-pickle", "--out", "t.csv", expect_failure=True, cwd=tmp_path).stderr
    )
    np.testing.assert_allclose(
        parse_stdout_table(run_limewood(*argv, "--trust-pickle", cwd=tmp_path)).score[::4], model.predict(x)
    )


@pytest.mark.slow
def test_compare_prints_one_row_per_setting(iris):
    completed = run_limewood("compare", "iris")
    assert len(parse_stdout_table(completed)) == 42
    assert f"Recommended: {ex.compare_settings(iris).recommend()}." in completed.stderr
    options = "--sampling kde --gower-power 0.5 --gower-power 10 --no-sufficiency"
    assert len(parse_stdout_table(run_limewood("compare", "iris", *options.split()))) == 2


@pytest.mark.parametrize(
    "report_options",
    [
        ["--case", "40", "--sampling", "local", "--threshold", "0.3"],
        ["--bullets", "Set A,Known 1,Questioned", "--method", "floor"],
    ],
)
@pytest.mark.slow
def test_report_command_reproduces_report(tmp_path, report_options):
    run_limewood("report", "bullets", *report_options, "--out", "first.html", cwd=tmp_path)
    first = (tmp_path / "first.html").read_text()
    command = shlex.split(html.unescape(re.search('data-fact="Command">(.*?)</code>', first)[1]))
    run_limewood_process(*command[1:], cwd=tmp_path)
    assert (tmp_path / "report.html").read_text() == first
    assert "Simulated data" in first
    assert "not validated for casework" in first


def test_help_does_not_import_slow_modules():
    lines = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "limewood", "--help"], capture_output=True, text=True
    ).stderr
    imported = pd.Series(lines.splitlines()).str.rpartition("|")[2].str.strip()
    assert "typer" in set(imported)
    assert not {"numpy", "pandas", "shiny", "rich.console"} & set(imported)
