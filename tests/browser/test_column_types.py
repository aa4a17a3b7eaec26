"""Text columns, date columns and categories with thousands of levels in the dashboard."""

import numpy as np
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.preprocessing import FunctionTransformer, TargetEncoder

import explainers as ex
from limewood.app.forest import page as forest
from tests.explainers.studies.test_column_kinds import (
    extract_weekday_and_month,
    fit_pipeline,
    make_colour_encoder,
    make_orders,
)

pytestmark = pytest.mark.slow


def visit_forest_views(app):
    for view in forest.VIEWS:
        changes = {"page": "forest", "forest.view": view.key}
        assert app.navigate(changes).error_messages == []


def test_text_date_and_unseen_level_can_be_edited(show_study):
    x, y = make_orders(1500, zip_count=5000)
    transformers = (TfidfVectorizer(), "review"), (FunctionTransformer(extract_weekday_and_month), ["when"])
    model = fit_pipeline(x, y, *transformers, (TargetEncoder(), ["zip"]), make_colour_encoder(handle_unknown="ignore"))
    study = ex.Study(model, x[40:], x[:40].assign(colour=["mauve", "red"] * 20), target=y[40:], truth=y[:40])
    app = show_study(study, case="0", explain__side="whatif")
    assert app.get_control("colour").input_value() == "mauve"
    assert not app.url_state.get("edits")
    review = app.page.get_by_label("review", exact=True)
    assert review.input_value() == x.review[0]
    review.fill("good GOOD good")
    review.blur()
    app.wait_until_idle().set_input("when", "2024-04-09").set_input("zip", "7")
    edited = ex.what_if(study, "0", {"review": "good GOOD good", "when": "2024-04-09", "zip": 7})
    np.testing.assert_allclose(app.get_bars("lime"), ex.explain_lime(edited).to_frame().weight, atol=1e-12)
    assert app.error_messages == []
    visit_forest_views(app)


def test_date_feature_is_displayed_and_edited_as_date(show_study):
    x, y = make_orders()
    x = x.assign(when=x.when.dt.strftime("%d/%m/%Y"))
    app = show_study(ex.Study(None, x, target=y), case="0", explain__side="whatif")
    assert app.get_control("when").input_value().startswith("2024-0")
    assert "2024-0" in app.get_plot("floor").inner_text()
    before = app.get_case_markers()["when"]
    assert app.set_input("when", "2024-01-02").get_case_markers()["when"] != before
