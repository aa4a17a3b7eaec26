"""The banner that names the active cohort."""

from explainers.studies.query import evaluator
from tests.limewood.app.test_background import run_server
from tests.support.websocket_client import connect_client


def test_banner_describes_lasso_bitmap_without_its_token(iris, monkeypatch):
    monkeypatch.setattr(evaluator, "MAX_LISTED_ID_CHARACTERS", 0)
    condition = evaluator.format_case_condition(iris, iris.ids[:7])
    with run_server() as url, connect_client(url, "iris", ["cohort-bar"], {"cohort": condition}) as client:
        banner = client.wait_for_outputs()["cohort-bar"]
    assert "selected by lasso" in banner
    assert f"7 of {len(iris.ids)} cases" in banner
    assert "model.selection" not in banner
