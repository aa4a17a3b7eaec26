"""Row 58: a group of indicator columns is one field of What if."""

import json

import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier

import explainers as ex
from tests.explainers.studies.test_indicator_groups import DUMMIES, RAW, TARGET

pytestmark = pytest.mark.slow


def test_indicator_group_is_one_field(show_study):
    study = ex.Study(RandomForestClassifier(8, random_state=0).fit(DUMMIES, TARGET), DUMMIES, target=TARGET)
    case = int(((RAW.plan == "basic") & RAW.age.between(0.5, 1) & (RAW.debt < 0)).argmax())
    app = show_study(
        study, case=case, explain__side="whatif", explain__locked="age,debt", explain__bounds="plan in (team)"
    )
    assert app.page.get_by_role("combobox", name="plan").locator("option").all_inner_texts() == ["basic", "pro", "team"]
    assert app.page.get_by_label("plan_pro", exact=True).count() == 0
    assert "Changing plan from basic to team makes" in app.get_text("flip")
    assert json.loads(app.click("Apply").url_state["edits"]) == {"plan": "team"}
    expected = ex.explain_lime(ex.what_if(study, case, {"plan_team": True}))
    np.testing.assert_allclose(app.get_bars("lime"), expected.to_frame().weight, atol=1e-12)

    # A bookmark from release 0.2.0 names the columns.
    app.open(case=case, explain__side="whatif", edits=json.dumps({"plan_basic": "False", "plan_pro": "True"}))
    assert app.get_control("plan").input_value() == "pro"
    assert json.loads(app.set_input("plan", "team").url_state["edits"]) == {"plan": "team"}
    assert not app.set_input("plan", "basic").url_state.get("edits")
    assert app.error_messages == []
