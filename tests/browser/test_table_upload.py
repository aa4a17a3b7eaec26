"""Uploaded tables and models, from the upload form to the saved study."""

import gzip
import pickle
import re

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect
from shiny.playwright import controller

import explainers as ex
import limewood
from explainers.methods.registry import explain_with_all_methods
from explainers.runtime.cache import SHARED_CACHE
from explainers.sources.source import TableOptions, open_source
from limewood.app.data.file_input import sanitize_file_name
from limewood.app.data.table_upload import manifest_builder
from tests.browser.dashboard_page import DashboardPage
from tests.browser.processes import serve_dashboard
from tests.browser.upload_helpers import TABLE_VIEW, open_study, save_and_load_study, upload_file, wait_until
from tests.support import corrupt_models
from tests.support.helpers import FIXTURE_ROOT, ORACLE_ROOT

pytestmark = pytest.mark.slow

TARGET_BY_TABLE = {
    "penguins.csv": "species",
    "penguins_raw.csv": "Species",
    "bank.csv": "y",
    "adult.data": "column15",
    "glass.data": "column11",
    "glass_with_header.data": "Type",
}
R_FOREST_DIRECTORY = ORACLE_ROOT / "r_forests"


@pytest.fixture
def form(app):
    return app.open(**TABLE_VIEW)


@pytest.fixture
def table_path(tmp_path):
    """A CSV file with 60 rows and two classes."""
    table = pd.DataFrame(np.random.default_rng(0).random((60, 3)), columns=["a", "b", "c"])
    table["secret_target"] = np.where(table.a + table.b > 1, "leaks", "sound")
    table.to_csv(tmp_path / "leaks.csv", index=False)
    return tmp_path / "leaks.csv"


def can_open(app):
    return app.page.get_by_role("button", name="Open this study").is_enabled()


@pytest.mark.parametrize("name", TARGET_BY_TABLE)
def test_every_public_table_can_be_uploaded(form, public_data_directory, name):
    path = public_data_directory / "tables" / name
    has_no_header = TARGET_BY_TABLE[name].startswith("column")
    upload_file(form, "table", path)
    if has_no_header:
        assert "looks like data" in form.error_messages[0]
        form.set_input("First row", "no")
    open_study(form.set_input("Column to predict", TARGET_BY_TABLE[name]))
    study = open_source(
        str(path), options=TableOptions(TARGET_BY_TABLE[name], header=False if has_no_header else None)
    ).get_study()
    form.assert_plots_match(explain_with_all_methods(study, form.url_state["case"]).values())
    assert f"{ex.performance(study).summary()['accuracy']:.1%}" in form.click("Data").get_text("about")


def test_column_roles_show_reasons_and_changes_are_saved(form, public_data_directory, tmp_path):
    upload_file(form, "table", public_data_directory / "tables" / "penguins_raw.csv")
    assert "It is free text" in form.page.locator("tr", has_text="Comments").inner_text()
    form.set_input("role of Island", "left out").set_input("type of Flipper Length (mm)", "category")
    case = open_study(form.set_input("Column to predict", "Body Mass (g)")).url_state["case"]
    weights = form.get_bars("lime")
    study = save_and_load_study(form, tmp_path)
    assert "Island" not in study.features
    assert study.classes == ()
    assert study.schema["Flipper Length (mm)"].levels is not None
    saved = pd.read_csv(form.download("forestFloor as CSV"))
    np.testing.assert_allclose(saved.weight, ex.explain_floor(study).to_frame().weight)
    with serve_dashboard(tmp_path / "study") as url:
        form.requests.clear()
        np.testing.assert_allclose(form.open(url, case=case).get_bars("lime"), weights)
        form.page.goto("about:blank")


def test_saved_study_keeps_threshold_and_selected_model(form, table_path, tmp_path):
    open_study(upload_file(form, "table", table_path).set_input("Column to predict", "secret_target"))
    form.set_input("Model", "logistic")
    study = save_and_load_study(form.navigate({"threshold": "0.3"}), tmp_path)
    assert study.metadata.model == "logistic"
    assert study.threshold == 0.3


def test_reupload_with_same_name_replaces_table_and_keeps_choices(form, table_path):
    assert "60 rows" in upload_file(form, "table", table_path).set_input("Column to predict", "secret_target").get_text(
        "size"
    )
    pd.read_csv(table_path).head(50).to_csv(table_path, index=False)
    assert "50 rows" in upload_file(form, "table", table_path).get_text("size")
    assert re.search(r"reference rows\s+40", open_study(form).click("Data").get_text("about"))


def test_new_table_resets_choices_and_remove_clears_editor(form, table_path):
    upload_file(form, "table", table_path).set_input("Column to predict", "secret_target").set_input(
        "role of a", "left out"
    )
    upload_file(form, "table", table_path.rename(table_path.with_name("other.csv")))
    expect(form.get_control("Column to predict")).to_have_value("")
    expect(form.get_control("role of a")).to_have_value("feature")
    assert form.click("Remove").get_rows("editor") == []
    expect(form.page.get_by_text("Choose a table above")).to_be_visible()


def test_target_is_set_only_by_target_select(form, table_path):
    assert not can_open(upload_file(form, "table", table_path))
    assert "target" not in form.get_control("role of a").inner_text()
    target = controller.InputSelect(form.page, "data-own-columns-target")
    for name in ("a", "secret_target", "b"):
        target.set(name)
        form.wait_until_idle()
        target.expect_selected(name)
        expect(form.page.locator(".editor tr:has(.tag:visible) td:first-child")).to_have_text(name)
    form.set_input("role of a", "weight").set_input("role of c", "weight")
    expect(form.get_control("role of a")).to_have_value("feature")
    assert len(form.get_rows("editor")) == 4
    assert form.error_messages == []
    assert can_open(form)


def test_column_pages_keep_choices(form, tmp_path):
    pd.DataFrame(np.random.default_rng(0).random((30, 45))).add_prefix("x").to_csv(tmp_path / "wide.csv", index=False)
    upload_file(form, "table", tmp_path / "wide.csv").set_input("role of x1", "left out").set_input("Show columns", 40)
    assert [row[0] for row in form.get_rows("editor")] == ["x40", "x41", "x42", "x43", "x44"]
    expect(form.set_input("Show columns", 0).get_control("role of x1")).to_have_value("left out")


def test_cases_preview_shows_rows_and_missing_columns(form, table_path, tmp_path):
    (tmp_path / "cases.csv").write_text("a,b\n0.25,0.5\n0.75,0.125\n")
    upload_file(form, "table", table_path).set_input("Column to predict", "secret_target")
    preview_text = upload_file(form, "cases", tmp_path / "cases.csv").get_text("cases-preview")
    assert "2 rows and 2 columns" in preview_text
    assert "The cases lack c." in preview_text
    assert form.get_rows("cases-preview") == [["0.25", "0.5"], ["0.75", "0.125"]]


def test_uploaded_model_is_explained_and_survives_failed_upload(form, tmp_path):
    upload_file(form, "table", R_FOREST_DIRECTORY / "regression_train.csv")
    upload_file(form, "cases", R_FOREST_DIRECTORY / "regression_test.csv")
    upload_file(form, "model", R_FOREST_DIRECTORY / "regression.rds")
    tables = [ex.read_table(R_FOREST_DIRECTORY / f"regression_{part}.csv") for part in ("train", "test")]
    expected = explain_with_all_methods(
        ex.Study(ex.load_model(R_FOREST_DIRECTORY / "regression.rds"), *tables), 1
    ).values()
    open_study(form).assert_plots_match(expected)
    (tmp_path / "model.skops").write_bytes(pickle.dumps([1]))
    form.click("Data").click("Your own table and model")
    for path, message in ((tmp_path / "model.skops", "is a pickle"), (FIXTURE_ROOT / "ranger" / "lm.rds", "'lm'")):
        assert message in upload_file(form, "model", path).error_messages[0]
        assert not can_open(form)
    form.click("Explain").assert_plots_match(expected)


def test_column_required_by_model_cannot_be_excluded(form):
    upload_file(form, "table", R_FOREST_DIRECTORY / "regression_train.csv")
    upload_file(form, "model", R_FOREST_DIRECTORY / "regression.rds")
    name = ex.Study(
        ex.load_model(R_FOREST_DIRECTORY / "regression.rds"), ex.read_table(R_FOREST_DIRECTORY / "regression_train.csv")
    ).features[0]
    assert f"The model needs {name}" in form.set_input(f"role of {name}", "left out").error_messages[0]
    assert not can_open(form)
    assert form.set_input(f"role of {name}", "feature").error_messages == []
    assert can_open(form)


def test_column_can_be_excluded_for_model_without_feature_names(form, table_path, tmp_path):
    import skops.io
    from sklearn.tree import DecisionTreeClassifier

    table = pd.read_csv(table_path)
    model = DecisionTreeClassifier(random_state=0).fit(table[["a", "c"]].to_numpy(), table.secret_target)
    skops.io.dump(model, tmp_path / "tree.skops")
    upload_file(form, "table", table_path).set_input("Column to predict", "secret_target").set_input(
        "role of b", "left out"
    )
    open_study(upload_file(form, "model", tmp_path / "tree.skops"))
    assert form.click("Data").get_rows("glossary") == [["a"], ["c"]]


def test_uploaded_land_table_enables_bullet_pages(form, hamby, tmp_path):
    table = hamby.cases.drop(columns=["samesource", "rfscore"]).rename(columns={"set": "Job"})
    table.drop(columns=["ccf", "cms"]).to_excel(tmp_path / "lab.xlsx")
    upload_file(form, "table", tmp_path / "lab.xlsx").set_input("role of Job", "set").set_input("Score with", "rtrees")
    assert re.search(r"rtrees, the table also needs ccf.*\bcms", form.error_messages[0])
    table.to_excel(tmp_path / "lab.xlsx")
    open_study(upload_file(form, "table", tmp_path / "lab.xlsx"))
    assert "bullet score 0.96" in form.click("Bullets").set_input("Set", "Set 11").get_text("bullets-facts")


def test_corrupt_uploads_do_not_affect_other_session(form, context, server_url, bullets, tmp_path):
    other = DashboardPage(context.new_page(), server_url).open()
    corrupt_models.make_categorical_dataset()[0].to_csv(tmp_path / "table.csv", index=False)
    upload_file(form, "table", tmp_path / "table.csv")
    for name in ("edited.txt", "parent.json", "cut.ubj", "booster.skops", "cut.rds"):
        (tmp_path / name).write_bytes(corrupt_models.CORRUPT_MODEL_FILES[name]())
        upload_file(form, "model", tmp_path / name)
        expect(form.page.locator(".error-message")).to_have_text(re.compile(f"{name} is (damaged|not an R data file)"))
    for name, data in (
        ("t.parquet", corrupt_models.make_categorical_dataset()[0].to_parquet()),
        ("t.gz", gzip.compress(b"a,b\n1,2\n" * 999)),
    ):
        (tmp_path / name).write_bytes(data[: len(data) // 2])
        assert f"{name} cannot be read" in upload_file(form, "table", tmp_path / name).get_text("reading")
    other.page.keyboard.press("ArrowRight")
    other.wait_until_idle().assert_plots_match(explain_with_all_methods(bullets, other.url_state["case"]).values())


def test_missing_model_metadata_is_requested_and_saved(form, tmp_path):
    directory = ORACLE_ROOT / "awkward_models"
    upload_file(form, "table", directory / "xgboost30_text.csv")
    upload_file(form, "model", directory / "xgboost30_text.json")
    form.set_input("Column to predict", "y").click("Open this study")
    expect(form.page.locator(".error-message")).to_contain_text("did not store the levels of 'g'", timeout=60_000)
    form.set_input("levels of g", "low, mid, high")
    form.set_input("Classes, for the codes 0, 1, …", "sound, leaks").set_input("Positive class", "sound")
    native_scores = pd.read_csv(directory / "xgboost30_text_own.csv").score
    assert f"score for “sound” {1 - native_scores[0]:.2f}" in open_study(form).get_text("headline")
    np.testing.assert_allclose(ex.explain_lime(save_and_load_study(form, tmp_path)).score, 1 - native_scores, atol=1e-6)


@pytest.fixture
def created_sources(monkeypatch):
    """A live list of the sources that a server in this process creates from uploads."""
    sources = []
    create_source = manifest_builder.create_private_source

    def record_source(*args):
        sources.append(create_source(*args))
        return sources[-1]

    monkeypatch.setattr(manifest_builder, "create_private_source", record_source)
    return sources


def test_upload_is_private_and_deleted_after_disconnect(
    empty_home_directory, show_study, iris, new_context, table_path, temporary_directory, created_sources, monkeypatch
):
    monkeypatch.setenv("LIMEWOOD_UPLOAD_MINUTES", "0")
    owner = show_study(iris).open(**TABLE_VIEW)
    upload_file(owner, "table", {"name": "../../mine.csv", "mimeType": "text/csv", "buffer": table_path.read_bytes()})
    (path,) = temporary_directory.rglob("*.csv")
    directory = path.parent.parent
    assert path.name == "mine.csv"
    assert directory.stat().st_mode & 0o777 == 0o700

    stored = set(empty_home_directory.rglob("*.npz"))
    open_study(owner.set_input("Column to predict", "secret_target"))
    assert "leaks" in owner.get_text("headline")
    assert set(empty_home_directory.rglob("*.npz")) == stored
    assert SHARED_CACHE.get_or_compute((created_sources[0].get_study().digest, "scales"), lambda: "absent") == "absent"

    other = DashboardPage(new_context().new_page(), owner.url).open(study=owner.url_state["study"])
    assert "Only the browser that sent an upload can open it" in other.error_messages[0]
    assert not re.search("leaks|mine.csv", other.page.content())

    owner.page.goto("about:blank")
    wait_until(lambda: not directory.exists(), timeout_seconds=10)


def test_uploads_are_deleted_when_server_stops(page, iris, table_path, temporary_directory):
    server = limewood.show(iris, block=False)
    try:
        upload_file(DashboardPage(page, server.url).open(**TABLE_VIEW), "table", table_path)
        assert list(temporary_directory.rglob("*.csv"))
    finally:
        server.stop()
    assert not list(temporary_directory.rglob("*.csv"))


def test_forged_upload_path_is_rejected(show_study, iris, table_path, temporary_directory):
    """Shiny ends a session that sends a `datapath` which it did not upload."""
    form = show_study(iris).open(**TABLE_VIEW)
    forged_files = [{"name": "leaks.csv", "size": 1, "type": "", "datapath": str(table_path)}]
    form.page.evaluate("files => Shiny.setInputValue('data-own-files-table-file', files)", forged_files)
    expect(form.page.get_by_role("button", name="Reconnect")).to_be_visible(timeout=30_000)
    assert not list(temporary_directory.rglob("*.csv"))
    assert table_path.exists()


@pytest.mark.parametrize(
    ("raw_name", "expected"), [("..", "file"), ("C:\\a\\b.csv", "b.csv"), ("/a/b:\0.csv", "b__.csv")]
)
def test_sanitize_file_name_removes_path_components(raw_name, expected):
    assert sanitize_file_name(raw_name) == expected
