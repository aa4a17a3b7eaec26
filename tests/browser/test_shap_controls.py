"""The SHAP options of the Explain page: background, feature groups and unit."""

import numpy as np
import pandas as pd
import pytest

import explainers as ex
from explainers.bullets.feature_groups import FEATURE_GROUPS

GROUP_CHECKBOX = "Group related features"


def assert_shap_plot_matches(app, result):
    np.testing.assert_allclose(np.sort(app.get_bars("force")), np.sort(result.weights.iloc[0]), atol=1e-12)
    assert app.get_vertical_overflow() == 0


@pytest.mark.slow
def test_background_and_groups_apply_to_plot_url_and_downloads(app):
    study = ex.load_study("bullets")
    app.open(case="40").click("SHAP").set_input("Against", "known:FALSE").toggle(GROUP_CHECKBOX)
    assert not app.page.get_by_role("radio", name="Probability").count()
    expected = ex.explain_shap(study, ["40"], background="known:FALSE", groups=FEATURE_GROUPS)
    assert_shap_plot_matches(app, expected)
    assert "known “non-match” rows" in app.get_text("force")

    table = pd.read_csv(app.download("CSV")).query("method == 'shap'")
    assert table.feature.tolist() == expected.to_frame().feature.tolist()
    np.testing.assert_allclose(table.weight, expected.to_frame().weight)
    assert "--background known:FALSE --group correlation=ccf,rough_cor" in app.download("Save report").read_text()

    assert_shap_plot_matches(app.open(**app.url_state), expected)
    assert "striae (" in app.click("In words").get_text("narrative")
    assert_shap_plot_matches(app.go_back().toggle(GROUP_CHECKBOX).go_back(), expected)


@pytest.mark.slow
def test_linear_model_is_explained_in_probability_units(app):
    study = ex.load_study("bullets", "logistic")
    app.open(case="40", model="logistic").click("SHAP").click("Probability").toggle(GROUP_CHECKBOX)
    assert_shap_plot_matches(app, ex.explain_shap(study, ["40"], unit="probability", groups=FEATURE_GROUPS))
    assert "rescaling" in app.get_text("force")


@pytest.mark.slow
def test_unavailable_shap_options_in_url_are_ignored(app):
    app.open(study="toy", explain__background="reference.csv", explain__unit="probability", explain__groups="1")
    assert app.error_messages == []
    assert "Interventional" not in app.get_text("force")
