"""The layout of the Explain page, and its views and sidebar tabs."""

from functools import partial

from htmltools import Tag, tags
from shiny import Inputs, Outputs, Session, module, render, ui

from explainers.methods.lime.explain import LIME
from explainers.methods.request import Request
from explainers.methods.shap.explain import SHAP
from explainers.narratives.cases import describe_agreement
from limewood.app import url_schema as url
from limewood.app.components.lime_settings import lime_settings_server, lime_settings_ui
from limewood.app.explain.case_header import case_header_server, case_header_ui
from limewood.app.explain.case_picker import FILTER_KEY, case_picker_server, case_picker_ui
from limewood.app.explain.case_table import SORT_KEY, case_table_server, case_table_ui
from limewood.app.explain.floor_card import compute_floor_card, floor_card_server, floor_card_ui
from limewood.app.explain.lime_card import VIEW_MODE_KEY, lime_card_server, lime_card_ui
from limewood.app.explain.narrative import narrative_server, narrative_ui
from limewood.app.explain.shap_card import PLOT_TYPE_KEY, shap_card_server, shap_card_ui
from limewood.app.explain.shap_options import SHAP_KEYS, has_shap_options, shap_options_server, shap_options_ui
from limewood.app.explain.striae import STRIAE
from limewood.app.explain.tour import STOP_KEY, TOUR_STUDY_KEY, tour_server, tour_ui
from limewood.app.explain.trees import TREE_KEY, trees_server, trees_ui
from limewood.app.explain.what_if import BOUNDS_KEY, LOCKED_KEY, SIDEBAR_TAB_KEY, what_if_server, what_if_ui
from limewood.app.kit.jobs import start_prefetch
from limewood.app.page import Page, collect_url_keys, has_trees, make_nav_panels, serve_pages
from limewood.app.state import LoadedStudy, State, Viewport
from limewood.app.widgets import conditions, when
from limewood.markup.blocks import render_suspect_summary


def precompute_first_screen(loaded: LoadedStudy) -> None:
    """Fill the cache with the three explanations of the default case of `loaded`."""
    request = Request(loaded.study, loaded.study.select([loaded.default_case]))
    start_prefetch(partial(compute_floor_card, request, None, Viewport(), loaded.suspects))
    start_prefetch(partial(SHAP.explain, request))
    LIME.explain(request)


@module.ui
def methods_ui() -> Tag:
    cards = shap_card_ui("force"), lime_card_ui("lime"), floor_card_ui("floor")
    return tags.div(*cards, ui.output_ui("summary"), class_="methods")


@module.server
def methods_server(input: Inputs, output: Outputs, session: Session, state: State) -> None:
    shap = shap_card_server("force", state)
    lime = lime_card_server("lime", state)
    floor = floor_card_server("floor", state)

    @render.ui
    def summary() -> Tag:
        results = {result.by: result for result in (shap().result, floor().result)}
        if not lime.status().error_message:  # The LIME card reports its own error.
            results = {LIME: lime().result} | results
        suspects = render_suspect_summary(state.study(), state.get_suspects())
        return tags.div(tags.p(describe_agreement(results), class_="agreement"), suspects, class_="summary")


VIEWS = [
    Page("plots", "Three methods", methods_ui, methods_server, [PLOT_TYPE_KEY, VIEW_MODE_KEY]),
    STRIAE,
    Page("words", "In words", narrative_ui, narrative_server),
    Page("trees", "Single trees", trees_ui, trees_server, [TREE_KEY], is_available=has_trees),
    Page("cases", "All cases", case_table_ui, case_table_server, [SORT_KEY]),
]
SIDEBAR_TABS = [
    Page("lime", "LIME settings", lime_settings_ui, lime_settings_server),
    Page("shap", "SHAP", shap_options_ui, shap_options_server, SHAP_KEYS, is_available=has_shap_options),
    Page("whatif", "What if", what_if_ui, what_if_server, [LOCKED_KEY, BOUNDS_KEY]),
]
URL_KEYS = [url.EXPLAIN_VIEW, SIDEBAR_TAB_KEY, FILTER_KEY, url.CASE_SEARCH, STOP_KEY, TOUR_STUDY_KEY]


@module.ui
def explain_ui() -> Tag:
    tabs = ui.navset_underline(*make_nav_panels(SIDEBAR_TABS), id="side")
    sidebar = tags.div(
        when("presenting", tour_ui("tour")),
        case_picker_ui("picker"),
        when("presenting", ui.input_checkbox("show_controls", "Show the controls")),
        when("controls", tags.section(tabs, class_="card side-controls")),
        class_="side-panel",
    )
    views = ui.navset_underline(*make_nav_panels(VIEWS), id="view")
    content = tags.div(case_header_ui("headline"), views, class_="content-area")
    return tags.div(sidebar, content, class_="with-side-panel explain-page")


@module.server
def explain_server(input: Inputs, output: Outputs, session: Session, state: State) -> None:
    case_header_server("headline", state)
    case_picker_server("picker", state)
    tour_server("tour", state)
    serve_pages("view", url.EXPLAIN_VIEW, VIEWS, state)
    serve_pages("side", SIDEBAR_TAB_KEY, SIDEBAR_TABS, state)

    @conditions
    def _get_conditions() -> dict[str, object]:
        return {"presenting": state.is_presenting(), "controls": not state.is_presenting() or input.show_controls()}


EXPLAIN = Page("explain", "Explain", explain_ui, explain_server, [*URL_KEYS, *collect_url_keys(VIEWS + SIDEBAR_TABS)])
