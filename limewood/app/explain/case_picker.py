"""The card that selects a case: by land grid or score strip, search, filter, or stepping."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from htmltools import Tag, tags
from shiny import Inputs, Outputs, Session, module, reactive, render, req, ui

from explainers.cases.search import find_cases, get_case_filters
from explainers.core.formatting import format_count
from explainers.methods.request import get_displayed_output
from explainers.narratives.cases import format_case_title
from explainers.studies.study import Study
from limewood import figures
from limewood.app import url_schema as url
from limewood.app.components.stepper import make_stepper, on_step
from limewood.app.explain.land_pairs import make_land_grid_controls, serve_land_grid
from limewood.app.explain.selected_case import get_case_index
from limewood.app.kit.background import Background
from limewood.app.kit.input_bindings import bind_select_input, bind_text_input
from limewood.app.kit.plot import Plot, output_plot, render_plot
from limewood.app.kit.url_keys import TextKey
from limewood.app.result_card import render_status
from limewood.app.state import State
from limewood.app.status import status_ui
from limewood.app.widgets import conditions, hide_label, select, when
from limewood.figures.common.theme import TEXT_COLOUR, make_reference_line
from limewood.markup.blocks import card, go_to

FILTER_KEY = TextKey("explain.filter", "all", reset_by=[url.STUDY])
MAX_SEARCH_RESULTS = 4


@dataclass(frozen=True)
class FilteredCases:
    """The cases of the cohort that match the filter `filter_key` and the search.

    `case_indices` index the whole study, with an exact id match first. `filter_titles` holds each filter's title with
    its case count, by key.
    """

    filter_titles: dict[str, str]
    filter_key: str
    case_indices: np.ndarray


def filter_cases(study: Study, cohort: Study, filter_key: str, search: str) -> FilteredCases:
    """Apply `filter_key`, or "all" if it is unavailable, and `search` to `cohort`, which is a subset of `study`."""
    filter_titles = {key: f"{title} ({mask.sum():,})" for key, (title, mask) in get_case_filters(cohort).items()}
    filter_key = filter_key if filter_key in filter_titles else "all"
    case_indices = find_cases(cohort, filter_key, search)
    if cohort is not study:
        filter_titles["all"] = f"The cohort ({cohort.scorable_mask.sum():,})"
        case_indices = study.ids.get_indexer(cohort.ids[case_indices])
    return FilteredCases(filter_titles, filter_key, case_indices)


def prepare_case_filter(state: State) -> Callable[[], FilteredCases]:
    """Return the task that runs `filter_cases` with the URL's filter and search."""
    filter_key, search = state.address[FILTER_KEY], state.address[url.CASE_SEARCH]
    return partial(filter_cases, state.study(), state.cohort(), filter_key, search)


@module.ui
def case_picker_ui() -> Tag:
    search = ui.input_text("search", "Search the cases", placeholder="Search by case id or name", autocomplete="off")
    return card(
        "Case",
        when("lands", *make_land_grid_controls()),
        when(
            "strip",
            output_plot("strip", "The scores of all cases"),
            tags.p("Click a dot. The line is this case.", class_="card-caption"),
        ),
        hide_label(search).add_class("search"),
        ui.output_ui("matches"),
        select("filter", "Show").add_class("wide"),
        make_stepper("case", ui.output_text("position", inline=True)),
        status_ui("status"),
        tools=go_to("Choose a cohort", {url.PAGE: "forest", url.FOREST_VIEW: "cohorts"}, "link aside"),
        css_class="picker",
    )


@module.server
def case_picker_server(input: Inputs, output: Outputs, session: Session, state: State) -> None:
    address = state.address
    filtered = render_status()(partial(prepare_case_filter, state))
    case_index = reactive.calc(lambda: get_case_index(state))
    has_land_grid = serve_land_grid(state, case_index, lambda: filtered().case_indices)

    @reactive.calc
    def sorted_indices() -> np.ndarray:
        return np.sort(filtered().case_indices)

    conditions(lambda: {"lands" if has_land_grid() else "strip": True})

    def set_filter(filter_key: str) -> None:
        address.go({FILTER_KEY: filter_key})

    def set_search(text: str) -> None:
        address.go({url.CASE_SEARCH: text}, push_history=False)

    bind_select_input("filter", lambda: filtered().filter_titles, lambda: filtered().filter_key, set_filter)
    bind_text_input("search", lambda: address[url.CASE_SEARCH], set_search)
    _serve_score_strip(state, case_index, filtered)

    @render.ui
    def matches() -> Tag | None:
        """Links to the first `MAX_SEARCH_RESULTS` cases that match the search."""
        if not address[url.CASE_SEARCH].strip():
            return None
        study = state.study()
        links = [
            go_to(format_case_title(study, index), {url.CASE: study.ids[index], url.CASE_SEARCH: ""}, "search-result")
            for index in filtered().case_indices[:MAX_SEARCH_RESULTS]
        ]
        return tags.div(links or tags.p("No case is found.", class_="note"), {"data-search": address[url.CASE_SEARCH]})

    @render.text
    def position() -> str:
        """The selected case's rank among the filtered cases, such as "3 of 20", or only their count."""
        cases = sorted_indices()
        rank = int(np.searchsorted(cases, case_index()))
        is_listed = rank < len(cases) and cases[rank] == case_index()
        return f"{rank + 1:,} of {len(cases):,}" if is_listed else format_count(len(cases), "case")

    @on_step
    def _step_to_case(step: int) -> None:
        cases = sorted_indices()
        req(len(cases))
        start = np.searchsorted(cases, case_index(), "right") - 1 if step > 0 else np.searchsorted(cases, case_index())
        address.go({url.CASE: state.study().ids[cases[(start + step) % len(cases)]]})


def _serve_score_strip(state: State, case_index: Callable[[], int], filtered: Background[FilteredCases]) -> None:
    """Render the scores of the `filtered` cases. A change of `case_index()` only moves the overlay's line."""

    @reactive.calc
    def output_index() -> int:
        if len(state.study().classes) <= 2:
            return state.get_output_index()
        filtered()  # Wait for the task that scores the cases, so that this does not block the event loop.
        return get_displayed_output(state.study(), state.study().scores[case_index()], state.label())

    @reactive.calc
    def strip_plot() -> Plot:
        return Plot.of(figures.plot_score_strip(state.study(), output_index(), filtered().case_indices))

    @render_plot
    def strip() -> Plot:
        plot = strip_plot()
        score = state.study().scores[case_index(), output_index()]
        line = make_reference_line(float(score), colour=TEXT_COLOUR, dash="solid", width=2)
        return replace(plot, overlay={"shapes": [] if np.isnan(score) else [line]})
