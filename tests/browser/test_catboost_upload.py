"""A CatBoost file whose splits combine columns, from the upload to its explanation."""

import pytest
from playwright.sync_api import expect

from tests.browser.upload_helpers import TABLE_VIEW, open_study, upload_file
from tests.explainers.models.test_catboost import TABLE, TARGETS, fit_model


@pytest.mark.slow
def test_corrupt_catboost_file_is_rejected_and_valid_file_uses_native_shap(app, tmp_path):
    TABLE.assign(y=TARGETS["two"]).to_parquet(tmp_path / "table.parquet")
    fit_model("combined two").save_model(str(tmp_path / "model.cbm"))
    (tmp_path / "cut.cbm").write_bytes((tmp_path / "model.cbm").read_bytes()[:2000])
    upload_file(app.open(**TABLE_VIEW), "table", tmp_path / "table.parquet")
    upload_file(app, "model", tmp_path / "cut.cbm")
    expect(app.page.locator(".error-message:visible").first).to_contain_text("is damaged", timeout=60_000)
    open_study(upload_file(app, "model", tmp_path / "model.cbm"))
    assert app.error_messages == []
    assert "in log-odds. CatBoost's own values" in app.page.locator(".force-card").inner_text()
