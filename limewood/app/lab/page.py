"""The layout of the LIME lab: its menu of views, and the controls beside them."""

from htmltools import Tag, tags
from shiny import Inputs, Outputs, Session, module

from limewood.app import url_schema as url
from limewood.app.components.lime_settings import lime_settings_server, lime_settings_ui
from limewood.app.lab.consistency import CONSISTENCY
from limewood.app.lab.logistic import LOGISTIC
from limewood.app.lab.ranking import RANKING
from limewood.app.lab.settings_comparison import (
    ALTERNATIVES,
    ALTERNATIVES_KEY,
    SETTINGS_COMPARISON,
    make_alternatives_card,
)
from limewood.app.lab.settings_grid import GRID_KEYS, settings_grid_server, settings_grid_ui
from limewood.app.lab.simulation import SIMULATION
from limewood.app.lab.surrogate_fit import SURROGATE_FIT
from limewood.app.lab.walkthrough import WALKTHROUGH
from limewood.app.page import Page, collect_url_keys, make_view_menu, serve_pages
from limewood.app.state import State
from limewood.app.widgets import conditions, make_text_input, when
from limewood.markup.blocks import card, render_row

SINGLE_CASE_VIEWS = [WALKTHROUGH, SETTINGS_COMPARISON]
VIEWS_BY_HEADING = {
    "Over all cases": [RANKING, SURROGATE_FIT, CONSISTENCY],
    "One case": SINGLE_CASE_VIEWS,
    "Where the answer is known": [LOGISTIC, SIMULATION],
}
VIEWS = [view for views in VIEWS_BY_HEADING.values() for view in views]


@module.ui
def lab_ui() -> Tag:
    case_card = card("Case and setting", make_text_input("case", "Case"), lime_settings_ui("settings"))
    sidebar = render_row(
        when("grid", settings_grid_ui("grid")),
        when("case", case_card),
        when("several", make_alternatives_card("others")),
        css_class="side-panel",
    )
    return tags.div(make_view_menu("view", VIEWS_BY_HEADING), sidebar, class_="with-menu")


@module.server
def lab_server(input: Inputs, output: Outputs, session: Session, state: State) -> None:
    view = serve_pages("view", url.LAB_VIEW, VIEWS, state)
    settings_grid_server("grid", state)
    lime_settings_server("settings", state)
    state.bind_case_input("case")
    state.controls.bind_checkbox_group("others", ALTERNATIVES_KEY, ALTERNATIVES)

    @conditions
    def _get_conditions() -> dict[str, object]:
        is_single_case = any(view() == page.key for page in SINGLE_CASE_VIEWS)
        return {"grid": not is_single_case, "case": is_single_case, "several": view() == SETTINGS_COMPARISON.key}


LAB = Page("lab", "LIME lab", lab_ui, lab_server, [url.LAB_VIEW, *GRID_KEYS.values(), *collect_url_keys(VIEWS)])
