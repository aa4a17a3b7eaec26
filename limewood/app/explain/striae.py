"""The Striae view of the Explain page: a land pair's scans, what each feature measures, and its segments."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from htmltools import Tag, TagChild, TagList, tags
from shiny import Inputs, Outputs, Session, module, reactive, render, req, ui

from explainers.bullets.lands import has_scans
from explainers.bullets.narratives.striae import (
    CMPS_KEY,
    describe_cmps,
    describe_crosscut_sensitivity,
    describe_measurement,
    describe_segments,
)
from explainers.bullets.scans.crosscut_sensitivity import across_crosscuts
from explainers.bullets.scans.diagnostics import get_land_warnings
from explainers.bullets.scans.segment_attribution import explain_stretches
from explainers.bullets.scans.study_adapter import require_scan_set
from explainers.methods.lime.explain import LIME
from explainers.methods.registry import get_available_methods
from explainers.methods.request import Request
from explainers.methods.results import Explanation
from explainers.studies.study import Study
from limewood import figures
from limewood.app import url_schema as url
from limewood.app.explain.selected_case import get_case_request
from limewood.app.kit.downloads import make_csv_link
from limewood.app.kit.jobs import Task
from limewood.app.kit.plot import output_plot
from limewood.app.kit.url_keys import TextKey
from limewood.app.page import Page
from limewood.app.result_card import CardContent, render_result, render_status
from limewood.app.state import State
from limewood.app.status import status_ui
from limewood.figures.common.text import flag_if_suspect
from limewood.markup.blocks import card, go_to, render_lime_verdict, render_notes, render_row, render_table

FEATURE_KEY = TextKey("explain.feature")
PLOT_WIDTH_FRACTION = 0.56  # The part of the content width that the plots use in a wide layout.
EDITED_NOTE = "The pictures show the lands as measured, without your changes under What if."


@dataclass(frozen=True)
class StriaeRequest:
    """The inputs of the view's plots: the unedited `case`, the explained class index `output`, and a pixel `width`."""

    study: Study
    case: str
    output: int
    width: int


def compute_striae(request: StriaeRequest, feature: str) -> CardContent[str]:
    """Plot the two lands with `feature` marked. The result is the sentence that describes its measurement."""
    scans = require_scan_set(request.study)
    comparison = scans.compare_case(request.case)
    lands = scans.get_case_lands(request.case)
    land_scans = [scans.load_scan(land) for land in lands]
    titles = [land.title for land in lands]
    figure = figures.plot_striae(comparison, land_scans, titles, feature, request.width, request.output)
    return CardContent(describe_measurement(comparison, feature), lands=figure)


def compute_segments(request: StriaeRequest) -> CardContent[None]:
    """Plot how much each segment of the two lands' overlap contributes to the score."""
    attribution = explain_stretches(request.study, request.case)
    figure = figures.plot_segment_attribution(attribution, request.output, request.width)
    notes = render_notes(describe_segments(attribution))
    return CardContent(None, stretches=figure, segment_notes=notes, csv=attribution.to_frame)


def compute_sensitivity(request: StriaeRequest) -> CardContent[None]:
    """Plot the score as both crosscuts are shifted, with notes on that and on the pair's CMPS count."""
    scores = across_crosscuts(request.study, request.case)
    comparison = require_scan_set(request.study).compare_case(request.case)
    notes = [tags.p(describe_crosscut_sensitivity(scores[request.case])), tags.p(describe_cmps(comparison))]
    return CardContent(None, crosscuts=figures.plot_crosscut_sensitivity(scores), sensitivity_notes=notes)


def _explain_with_available_methods(request: Request) -> list[Explanation]:
    return [method.explain(request) for method in get_available_methods(request.study)]


def _render_weight(weight: float) -> TagChild:
    return "" if np.isnan(weight) else tags.span(f"{weight:+.3f}", class_="towards" if weight > 0 else "away")


def render_feature_table(results: list[Explanation], selected_feature: str, suspects: dict[str, str]) -> Tag:
    """Tabulate each method's weights, sorted by the first additive method's. Each feature is a toggle button."""
    additive_result = next(result for result in results if result.by.is_additive)
    order = additive_result.order[0].tolist()
    features = [additive_result.study.schema[index] for index in order]
    titles = {feature.name: flag_if_suspect(feature.title, feature.name, suspects) for feature in features}
    toggles: list[TagChild] = [_render_feature_toggle(title, name, selected_feature) for name, title in titles.items()]
    columns = {"Feature": toggles}
    for result in results:
        columns[result.name] = [_render_weight(result.parts.weights[0, index]) for index in order]
    selected_mask = [feature.name == selected_feature for feature in features]
    frame = pd.DataFrame({name: pd.Series(cells, dtype=object) for name, cells in columns.items()})
    table = render_table(frame, "The features' weights", highlighted=selected_mask, numeric_columns=list(columns)[1:])
    return table.add_class("compact")


def _render_feature_toggle(title: str, name: str, selected_feature: str) -> Tag:
    """Return a button that marks the feature `name` on the signatures, or unmarks it if it is selected."""
    is_selected = name == selected_feature
    return go_to(title, {FEATURE_KEY: "" if is_selected else name}, aria_pressed=str(is_selected).lower())


@module.ui
def striae_ui() -> Tag:
    lands = card(
        "The two lands",
        output_plot("lands", "The two scans at their alignment, and their signatures with the striae"),
        ui.output_ui("measured"),
        status_ui("lands_status"),
        read="The scans meet at their crosscuts, the lower one upside down. Lines that meet there match.",
    )
    features = card(
        "What each feature measures",
        ui.output_ui("features"),
        status_ui("features_status"),
        read="Choose one to see it on the signatures.",
    )
    stretches = card(
        "Which stretch carries the score",
        output_plot("stretches", "What each stretch of the overlap adds to the score"),
        ui.output_ui("segment_notes"),
        make_csv_link(),
        status_ui("stretches_status"),
        read="A bar is what keeping that stretch adds, on average.",
    )
    sensitivity = card(
        "How steady it is",
        output_plot("crosscuts", "The score at other crosscuts"),
        ui.output_ui("sensitivity_notes"),
        status_ui("crosscuts_status"),
        read="A level line is a steady score.",
    )
    return render_row(lands, features, stretches, sensitivity, css_class="columns wide-left")


@module.server
def striae_server(input: Inputs, output: Outputs, session: Session, state: State) -> None:
    @reactive.calc
    def request() -> StriaeRequest:
        req(has_scans(state.study()))
        case = get_case_request(state).selection.ids[0]
        width = state.viewport().get_content_width(PLOT_WIDTH_FRACTION)
        return StriaeRequest(state.study(), case, state.get_output_index(), width)

    @render_result(plots=["lands"], status="lands_status")
    def striae_result() -> Task[CardContent[str]]:
        return partial(compute_striae, request(), state.address[FEATURE_KEY])

    @render_status("features_status")
    def results() -> Task[list[Explanation]]:
        return partial(_explain_with_available_methods, get_case_request(state, with_settings=True))

    downloads = {"csv": lambda: f"stretches-{state.case()}.csv"}

    @render_result(plots=["stretches"], markup=["segment_notes"], downloads=downloads, status="stretches_status")
    def _segments() -> Task[CardContent[None]]:
        return partial(compute_segments, request())

    @render_result(plots=["crosscuts"], markup=["sensitivity_notes"], status="crosscuts_status")
    def _sensitivity() -> Task[CardContent[None]]:
        return partial(compute_sensitivity, request())

    @render.ui
    def measured() -> TagList:
        """The description of the selected feature's measurement, with the lands' warnings and links to adjust them."""
        scans = require_scan_set(request().study)
        lands = scans.get_case_lands(request().case)
        links = [go_to(f"Adjust {land.title}", {url.PAGE: "scans", url.SCAN_LAND: land.file.name}) for land in lands]
        warnings = render_notes(get_land_warnings(scans, lands), "warning")
        edited_note = render_notes([EDITED_NOTE] if state.edits() else [])
        return TagList(tags.p(striae_result().result), warnings, edited_note, render_row(links))

    @render.ui
    def features() -> TagList:
        selected_feature = state.address[FEATURE_KEY]
        cmps_toggle = _render_feature_toggle("The segments of CMPS", CMPS_KEY, selected_feature)
        fit = [render_lime_verdict(result) for result in results() if result.by is LIME]
        return TagList(render_feature_table(results(), selected_feature, state.get_suspects()), cmps_toggle, fit)


STRIAE = Page("striae", "Striae", striae_ui, striae_server, [FEATURE_KEY], is_available=has_scans)
