"""The options of an uploaded table, and the messages that name them."""

import pandas as pd
import pytest
from playwright.sync_api import expect

from tests.browser.upload_helpers import TABLE_VIEW, open_study, save_and_load_study, upload_file
from tests.explainers.sources.test_case_files import TEST, TRAIN, write_workbook
from tests.explainers.sources.test_two_digit_years import TABLE as PEOPLE
from tests.support.helpers import ORACLE_ROOT

pytestmark = pytest.mark.slow


def expect_error_message(app, text):
    expect(app.page.locator(".error-message")).to_contain_text(text, timeout=60_000)


def test_messages_name_controls_and_new_table_resets_options(app, tmp_path):
    """Rows 66 and 106."""
    PEOPLE.assign(age=PEOPLE.age.gt(50).map({True: "old", False: "young"})).to_csv(tmp_path / "people.csv", index=False)
    TRAIN.to_csv(tmp_path / "train.csv", index=False)
    app.open(**TABLE_VIEW).set_input("Positive class", "elderly")
    upload_file(app, "table", tmp_path / "people.csv").set_input("Column to predict", "age").click("Open this study")
    expect_error_message(app, "Set “Latest two-digit year” to")
    app.set_input("Latest two-digit year", 2025).click("Open this study")
    expect_error_message(app, "no class 'elderly'. Choose from old, young. Correct “Positive class”")
    app.set_input("Decimal mark", ".").set_input("Rounds (XGBoost)", 3)

    upload_file(app, "table", tmp_path / "train.csv")
    labels = ("Positive class", "Latest two-digit year", "Decimal mark", "Rounds (XGBoost)")
    assert [app.get_control(label).input_value() for label in labels] == [""] * len(labels)
    assert open_study(app.set_input("Column to predict", "y")).error_messages == []


def test_model_options_are_reset_by_new_model_not_new_table(app, tmp_path):
    """Row 106: without its `missing`, the same model would score the next table differently."""
    directory = ORACLE_ROOT / "awkward_models"
    pd.read_csv(directory / "xgboost30_text.csv").to_csv(tmp_path / "next.csv", index=False)
    upload_file(app.open(**TABLE_VIEW), "table", directory / "xgboost30_text.csv")
    upload_file(app, "model", directory / "xgboost30_text.json").set_input("Missing (XGBoost)", -999)
    upload_file(app, "table", tmp_path / "next.csv").set_input("Column to predict", "y").click("Open this study")
    expect_error_message(app, "“Levels in order”")
    assert app.get_control("Missing (XGBoost)").input_value() == "-999"
    app.page.locator("#data-own-files-model-remove").click()
    assert app.wait_until_idle().get_control("Missing (XGBoost)").input_value() == ""


def test_one_workbook_holds_table_and_cases_with_ids(app, tmp_path):
    """Rows 97 and 100."""
    description = pd.DataFrame({"Variable": ["x", "z", "y"], "Meaning": ["Length", "Width", "Outcome"]})
    cases = TEST.assign(id=["A7", "B2", "C9"], customer=["Ann", "Bo", "Cy"])
    write_workbook(tmp_path / "book.xlsx", about=description, test=cases, train=TRAIN)
    upload_file(app.open(**TABLE_VIEW), "table", tmp_path / "book.xlsx")
    assert "which has about, test, train. Set “Sheet of the table”" in app.get_text("size")
    app.set_input("Sheet of the cases", "test").set_input("Column to predict", "y")
    assert app.get_control("Id column").locator("option").all_inner_texts()[0] == "id"
    app.set_input("Id column", "customer")
    assert open_study(app).url_state["case"] in cases.customer.tolist()
    study = save_and_load_study(app, tmp_path)
    assert study.ids.tolist() == cases.customer.tolist()
    assert study.reference.x.tolist() == TRAIN.x.tolist()
