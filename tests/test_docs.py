"""Run every command and example in the documentation. test_deployment.py has those that install or need a browser."""

import re
import shlex
import shutil
import subprocess
import tomllib
import zipfile
from contextlib import ExitStack
from functools import partial
from io import BytesIO
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
import requests
from bs4 import BeautifulSoup

import explainers as ex
from explainers.bullets import hamby as hamby_files
from explainers.bullets.scans import examples
from explainers.methods.registry import METHODS, get_contribution_method
from explainers.sources.source import TableOptions, open_source
from limewood import __version__
from limewood.app.server.access_control import AccessPolicy
from limewood.cli.commands import app
from tests.browser.processes import serve_dashboard
from tests.support.docs import DOC_PAGES, DOCS_DIRECTORY, README, find_code_blocks, find_code_spans, find_commands
from tests.support.helpers import FIXTURE_ROOT, PROJECT_ROOT, parse_stdout_table, run_limewood, run_limewood_process
from tests.support.mirror import map_published_files, run_mirror_server

COMMANDS = find_commands(*DOC_PAGES)
COMMANDS_WITHOUT_ARGUMENTS = (
    ["explain"],
    ["compare"],
    ["features"],
)  # The prose may mention these commands without their required argument.


def get_documented_arguments(program):
    return [list(argv) for argv in dict.fromkeys(tuple(argv[1:]) for argv in COMMANDS if argv[0] == program)]


@pytest.fixture
def working_directory(tmp_path, monkeypatch, scan_directory):
    (tmp_path / "case").symlink_to(scan_directory)
    shutil.copy(FIXTURE_ROOT / "r" / "table.csv", tmp_path / "data.csv")
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.parametrize(
    "page", [page for page in DOC_PAGES if find_code_blocks(page, "python")], ids=lambda page: page.name
)
@pytest.mark.slow
def test_python_snippets(page, working_directory, iris, request):
    request.addfinalizer(partial(METHODS.__setitem__, slice(None), list(METHODS)))
    if page.name == "scans.md":
        request.getfixturevalue("hamby")
    names = {"__name__": "example"}
    for block in find_code_blocks(page, "python"):
        exec(block, names)
    if page.name == "architecture.md":
        assert pd.read_csv("even.csv").groupby("case").weight.nunique().eq(1).all()
        assert get_contribution_method(iris).key == "floor"
        stump = ex.explain_floor(ex.Study(names["Stump"](), iris.reference[iris.features]))
        assert stump.prediction.round(9).tolist() == (iris.reference.sepal_length > 5.5).tolist()


def assert_valid_output(path, arguments):
    """Assert that the file at `path` holds the kind of result that the command with these `arguments` promises."""
    command = arguments[0]
    if command == "plot":
        signatures = {".png": b"\x89PNG", ".svg": b"<svg", ".pdf": b"%PDF"}
        assert signatures[path.suffix] in path.read_bytes()[:200]
    elif command == "report":
        report = BeautifulSoup(path.read_text(encoding="utf-8"), "html.parser")
        assert shlex.split(report.find(attrs={"data-fact": "Command"}).text)[:2] == ["limewood", "report"]
    else:
        table = pd.read_parquet(path) if path.suffix == ".parquet" else pd.read_csv(path)
        result_column = {"explain": "score", "compare": "r2", "features": "ccf"}[command]
        assert len(table) > 0
        assert np.isfinite(table[result_column]).any()
        if "--case" in arguments:
            expected_ids = {value for option, value in pairwise(arguments) if option == "--case"}
            assert set(table["case"].astype(str)) == expected_ids


@pytest.mark.slow
@pytest.mark.parametrize("argv", get_documented_arguments("limewood"), ids=" ".join)
def test_documented_command_runs(argv, working_directory, request, monkeypatch):
    if "lab.csv" in argv:
        request.getfixturevalue("hamby").cases.to_csv("lab.csv")
    if {"hamby", "case"} & set(argv):
        request.getfixturevalue("hamby")
    if "study" in argv:  # Create the directory that "Save the study" downloads.
        zipfile.ZipFile(BytesIO(open_source("data.csv", options=TableOptions("y")).make_archive())).extractall()
    if argv[0] == "COMMAND":
        for name in [command.callback.__name__ for command in app.registered_commands]:
            assert f"Usage: limewood {name}" in run_limewood(name, *argv[1:]).stdout
    elif argv in COMMANDS_WITHOUT_ARGUMENTS:
        assert "Missing argument" in run_limewood(*argv, expect_failure=True).stderr
    elif argv[0] == "fetch":  # Run in this process, so that the download can be redirected to a loopback mirror.
        with run_mirror_server(map_published_files(request.getfixturevalue("public_data_directory"))) as (
            mirror_url,
            requested_paths,
        ):
            request.getfixturevalue("empty_home_directory")
            monkeypatch.setattr("explainers.bullets.download.HOST", mirror_url)
            app(argv, standalone_mode=False)
        assert (len(requested_paths), hamby_files.is_installed()) == ({"hamby": 3, "scans": 3 + 34}[argv[1]], True)
        assert examples.is_installed() == (argv[1] == "scans")
    elif argv[0] == "serve":  # Serve on loopback only. The server's own tests cover the access token.
        with serve_dashboard(*(argument.replace("0.0.0.0", "127.0.0.1") for argument in argv[1:])) as url:
            assert url.startswith("http://127.0.0.1:")
            assert "<title>Limewood</title>" in requests.get(url).text
    else:
        with ExitStack() as stack:
            if "--scheduler" in argv:
                from distributed import LocalCluster

                cluster = stack.enter_context(
                    LocalCluster(n_workers=1, host="127.0.0.1", dashboard_address="127.0.0.1:0")
                )
                argv[argv.index("--scheduler") + 1] = cluster.scheduler_address
            run_command = run_limewood_process if "--scheduler" in argv else run_limewood
            stdout = run_command(*argv).stdout
        if "--out" in argv:
            assert stdout == ""
            output_path = working_directory / argv[argv.index("--out") + 1]
        else:
            (output_path := working_directory / "stdout.csv").write_text(stdout, encoding="utf-8")
        assert_valid_output(output_path, argv)


EXPECTED_MAKE_COMMANDS = {
    "run": ["limewood serve"],
    "test": ["pytest", '-m "not slow"'],
    "test-slow": ["pytest", "-m slow"],
    "test-lowest": ["-r requirements-lowest.txt", "pytest"],
    "check": ["ruff check .", "ruff format --check .", "mypy", "lint-imports"],
    "bench": ["python -m benchmarks"],
    "pins": ["-o requirements.txt", "-o requirements-dev.txt", "-o requirements-lowest.txt"],
}


def get_make_recipe(arguments):
    return subprocess.check_output(["make", "--always-make", "--dry-run", *arguments], cwd=PROJECT_ROOT, text=True)


@pytest.mark.parametrize("argv", get_documented_arguments("make"), ids=" ".join)
def test_make_target_exists_and_uses_its_variables(argv):
    """A dry run. test_deployment.py runs `make run`, and .ci/run runs `make check` and `make test`."""
    target, *assignments = argv
    recipe = get_make_recipe(argv)
    assert [command for command in EXPECTED_MAKE_COMMANDS[target] if command not in recipe] == []
    variables = dict(assignment.split("=") for assignment in assignments)
    for name, value in variables.items():
        assert value in recipe
        assert "overridden-value" in get_make_recipe([*argv, f"{name}=overridden-value"])
    suites = re.findall(r'^    "(\w+)": ', (PROJECT_ROOT / "benchmarks" / "__main__.py").read_text(), re.M)
    assert set(variables.get("SUITES", "").split()) <= set(suites)


def test_every_documented_snippet_is_tested():
    by_language = {
        "sh": DOC_PAGES,
        "python": DOC_PAGES,
        "toml": [DOCS_DIRECTORY / "reference.md"],
        "nginx": [DOCS_DIRECTORY / "serving.md"],
    }
    for page in DOC_PAGES:
        fences = re.findall(r"^ *```(.*)", page.read_text(encoding="utf-8"), re.M)
        assert [language for language in fences[::2] if page not in by_language.get(language, ())] == []
    deployed = [shlex.split(line, comments=True) for line in find_code_blocks(README, "sh")[1].splitlines()]
    deployed += [
        ["shiny", "run", "app.py"],
        ["pip", "install", "."],  # The installations with an extra include this one.
        *(argv for argv in find_commands(DOCS_DIRECTORY / "data-scientists.md") if argv[0] == "pip"),
    ]
    assert [argv for argv in COMMANDS if argv[0] not in ("limewood", "make") and argv not in deployed] == []


@pytest.mark.slow
def test_documented_sharp_options_match_preset():
    (argv,) = [
        span.split()
        for span in find_code_spans(DOCS_DIRECTORY / "choosing-a-setting.md")
        if span.startswith("--bins auto ")
    ]
    printed = parse_stdout_table(run_limewood("explain", "iris", "--method", "lime", "--case", 5, *argv))
    assert printed.weight.tolist() == ex.explain_lime(ex.load_study("iris"), [5], ex.SHARP).to_frame().weight.tolist()


def test_host_environment_variables_match_options(monkeypatch):
    by_options = AccessPolicy.from_bind_address("0.0.0.0", ("lab.example.org",), behind_proxy=True)
    for span in find_code_spans(DOCS_DIRECTORY / "serving.md"):
        if re.match(r"LIMEWOOD_\w+=", span):
            monkeypatch.setenv(*span.split("="))
    assert AccessPolicy() == by_options


def test_documented_manifest_loads(working_directory):
    (working_directory / "study.toml").write_text(*find_code_blocks(DOCS_DIRECTORY / "reference.md", "toml"))
    study = ex.load_study("study.toml")
    assert (study.schema["size"].label, study.get_class_title(1), study.threshold) == ("Size (cm)", "leaks", 0.4)


@pytest.mark.parametrize("page", DOC_PAGES, ids=lambda page: page.name)
def test_relative_links_resolve(page):
    for target in re.findall(r"\]\(([^)#]+)", page.read_text(encoding="utf-8")):
        assert (page.parent / target).exists()


def test_version_matches_pyproject():
    assert tomllib.loads((PROJECT_ROOT / "pyproject.toml").read_text())["project"]["version"] == __version__
