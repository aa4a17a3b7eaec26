"""Row 106: each interface names an option in its own terms."""

import ast
import copy
import inspect
import pickle
import re
from pathlib import Path

import pandas as pd
import pytest
import typer.main

import explainers
from explainers import InputError, LimeSettings, Reading, Study, load_study
from explainers.core import options
from explainers.core.messages import Option, bind_manifest_keys, get_message, render_message
from explainers.sources.source import TableOptions
from limewood.app.components.lime_settings import lime_settings_ui
from limewood.app.data.table_upload.column_editor import HEADERS
from limewood.app.data.table_upload.table_form import table_form_ui
from limewood.app.data.table_upload.table_preview import columns_ui
from limewood.cli.commands import app
from limewood.markup import blocks
from tests.support.helpers import run_limewood

TABLE_OPTIONS = {name: value for name, value in vars(options).items() if isinstance(value, Option) and value.manifest}
# These modules have messages on input that only the command line can give.
COMMAND_LINE_MODULES = {"methods/feature_groups.py", "runtime/parallel.py", "sources/manifest.py", "sources/source.py"}


def test_library_messages_name_flags_only_inside_options():
    root = Path(explainers.__file__).parent
    violations = []
    for path in root.rglob("*.py"):
        nodes = list(ast.walk(ast.parse(path.read_text(encoding="utf-8"))))
        docstrings = [node for node in nodes if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)]
        calls = [node for node in nodes if isinstance(node, ast.Call) and getattr(node.func, "id", "") == "Option"]
        exempt_nodes = {child for node in (*docstrings, *calls) for child in ast.walk(node)}
        texts = [str(node.value) for node in nodes if isinstance(node, ast.Constant) and node not in exempt_nodes]
        if path.relative_to(root).as_posix() not in COMMAND_LINE_MODULES:
            violations += [(path.name, text) for text in texts if re.search(r"[ (]--[a-z]|--[a-z-]+ ", text)]
    assert violations == []


@pytest.mark.parametrize("name", TABLE_OPTIONS)
def test_option_exists_under_each_of_its_names(name):
    option = TABLE_OPTIONS[name]
    parameters = typer.main.get_command(app).commands["explain"].params
    assert option.cli.split()[0] in {flag for item in parameters for flag in (*item.opts, *item.secondary_opts)}
    labels = [*re.findall(r"<label[^>]*>([^<]+)", f"{table_form_ui('a')}{columns_ui('b')}"), *HEADERS]
    control_names = re.findall(r"“([^:”]+)", option.dashboard)
    assert control_names
    assert all(any(label.startswith(control_name) for label in labels) for control_name in control_names)
    if parameter := re.fullmatch(r"`(Reading\.)?(\w+)`", option.python):
        # `Study` takes frames, so only `load_study`, through `TableOptions`, has `cases_sheet`.
        declaring_class = TableOptions if parameter[2] == "cases_sheet" else Reading if parameter[1] else Study
        assert parameter[2] in inspect.signature(declaring_class).parameters


@pytest.mark.parametrize(
    ("name", "flag", "label"),
    [
        ("keep", "--keep-rate", "Keep rate"),
        ("kernel_width", "--kernel-width", "Kernel width"),
        ("n_features", "--n-features", "Features"),
    ],
)
def test_lime_error_names_setting_in_each_interface(name, flag, label):
    with pytest.raises(InputError, match=f"^{name} must be") as raised:
        LimeSettings(**{name: -1})
    assert render_message(raised.value, "dashboard").startswith(f"“{label}” must be")
    assert f">{label}</label>" in str(lime_settings_ui("a"))
    assert f"{flag} must be" in run_limewood("explain", "iris", flag, -1, expect_failure=True).stderr


def test_options_survive_concatenation_wrapping_and_pickling():
    error = InputError("Column '--sheet {0}' is odd. Set " + options.SHEET + " or " + options.POSITIVE + ".")
    wrapped = InputError("In a.csv: " + get_message(error))
    template = "In a.csv: Column '--sheet {{0}}' is odd. Set {} or {}."
    for restored in (wrapped, copy.deepcopy(wrapped), pickle.loads(pickle.dumps(wrapped))):
        assert str(restored) == template.format("`Reading.sheet`", "`positive`")
        assert render_message(restored, "cli") == template.format("--sheet", "--positive")
        assert render_message(restored, "dashboard") == template.format("“Sheet of the table”", "“Positive class”")


def test_option_in_format_string_is_a_programming_error():
    with pytest.raises(TypeError, match="Concatenate"):
        f"Set {options.SHEET}."


def test_option_without_manifest_key_stays_structural():
    message = bind_manifest_keys(options.POSITIVE + " " + Option("python", "cli", "dashboard"))
    assert render_message(message, "cli") == "`positive` in study.toml cli"


def test_note_names_option_in_each_interface(tmp_path):
    table = pd.DataFrame({"x": [index % 7 + 0.5 for index in range(40)], "y": ["cat", "dog"] * 20})
    (note,) = Study(None, table, target="y").metadata.notes
    assert note.endswith("`positive` changes it.")
    assert "“Positive class” changes it." in str(blocks.render_notes([note]))
    table.to_csv(tmp_path / "t.csv", index=False)
    arguments = ["--method", "floor"]
    assert "--positive changes it." in run_limewood("explain", tmp_path / "t.csv", "--target", "y", *arguments).stderr
    # The command line refuses --positive beside a study.toml, so messages must name the key there.
    manifest_path = tmp_path / "study.toml"
    manifest_path.write_text('format = 1\n[data]\nreference = "t.csv"\n[columns]\ny = {role = "target"}\n')
    assert "`positive` in study.toml changes it." in run_limewood("explain", manifest_path, *arguments).stderr
    manifest_path.write_text('positive = "cow"\n' + manifest_path.read_text())
    with pytest.raises(InputError, match="no class 'cow'.*Correct `positive` in study.toml"):
        load_study(manifest_path)
