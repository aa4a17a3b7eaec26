"""The Class select names the class that the page displays."""

import pytest

import explainers as ex

pytestmark = pytest.mark.slow


def get_selected_class(app):
    return app.get_control("Class").locator("option:checked").inner_text()


def test_single_class_pages_do_not_offer_predicted_class(app):
    app.open(study="iris")
    assert get_selected_class(app) == "predicted"
    app.click("Forest")
    assert get_selected_class(app) == "setosa"
    assert app.get_control("Class").locator("option").all_inner_texts() == ["setosa", "versicolor", "virginica"]
    assert "for “setosa”" in app.get_plot("sizes").text_content()
    assert get_selected_class(app.click("Explain")) == "predicted"
    app.click("Forest").set_input("Class", "virginica").click("Two cases")
    assert app.get_rows("values")[0][0] == "score for “virginica”"
    assert app.set_input("Class", "setosa").get_rows("values")[0][0] == "score for “setosa”"


def test_threshold_applies_to_selected_class(app, bullets):
    first, second = (f"Threshold for “{bullets.get_class_title(output)}”" for output in (0, 1))
    app.open(study="bullets", page="forest", forest__view="performance", threshold=0.3)
    assert app.get_control(second).input_value() == "0.3"
    app.set_input("Class", bullets.classes[0])
    assert app.get_control(first).input_value() == "0.7"
    assert app.url_state["threshold"] == "0.3"
    app.set_input(first, 0.2)
    assert app.url_state["threshold"] == "0.8"
    assert app.get_plot("scores").evaluate("node => node.layout.shapes[0].x0") == pytest.approx(0.2)
    counts = ex.performance(bullets.with_threshold(0.8)).confusion().to_numpy().tolist()
    assert [list(map(int, row[1:])) for row in app.get_rows("confusion")] == counts
