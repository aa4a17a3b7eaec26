"""The layout of the Forest page, and its menu of views."""

from htmltools import Tag, tags
from shiny import Inputs, Outputs, Session, module

from limewood.app import url_schema as url
from limewood.app.components.model_report_button import model_report_server, model_report_ui
from limewood.app.forest.case_comparison import CASE_COMPARISON
from limewood.app.forest.cohorts import COHORTS
from limewood.app.forest.dependence import DEPENDENCE
from limewood.app.forest.fairness import FAIRNESS
from limewood.app.forest.feature_pairs import FEATURE_PAIRS
from limewood.app.forest.importance import IMPORTANCE
from limewood.app.forest.interactions import INTERACTIONS
from limewood.app.forest.main_effects import MAIN_EFFECTS
from limewood.app.forest.model_comparison import MODEL_COMPARISON
from limewood.app.forest.performance import PERFORMANCE
from limewood.app.forest.simplex import SIMPLEX
from limewood.app.forest.stacked_force import STACKED_FORCE
from limewood.app.forest.surrogates import SURROGATES
from limewood.app.forest.weak_spots import WEAK_SPOTS
from limewood.app.page import Page, collect_url_keys, make_view_menu, serve_pages
from limewood.app.state import State
from limewood.app.status import status_server, status_ui

VIEWS_BY_HEADING = {
    "One feature at a time": [IMPORTANCE, MAIN_EFFECTS, DEPENDENCE],
    "Features together": [FEATURE_PAIRS, INTERACTIONS, STACKED_FORCE, SIMPLEX],
    "Judging the model": [PERFORMANCE, SURROGATES, CASE_COMPARISON, FAIRNESS],
    "Where it fails": [WEAK_SPOTS, COHORTS, MODEL_COMPARISON],
}
VIEWS = [view for views in VIEWS_BY_HEADING.values() for view in views]


@module.ui
def forest_ui() -> Tag:
    notices = tags.div(status_ui("status"), class_="notices")
    menu = make_view_menu("view", VIEWS_BY_HEADING)
    return tags.div(notices, tags.div(menu, model_report_ui("report"), class_="with-menu"))


@module.server
def forest_server(input: Inputs, output: Outputs, session: Session, state: State) -> None:
    status_server("status", state.feature_titles)
    model_report_server("report", state)
    serve_pages("view", url.FOREST_VIEW, VIEWS, state)


FOREST = Page("forest", "Forest", forest_ui, forest_server, [url.FOREST_VIEW, *collect_url_keys(VIEWS)])
