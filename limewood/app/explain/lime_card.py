"""The card of the case's LIME explanation: the verdict on its fit, and its weights, bins or tree."""

from functools import partial

import numpy as np
import pandas as pd
from htmltools import Tag, tags
from shiny import Inputs, Outputs, Session, module, ui

from explainers.lab.explanation_trace import bin_table, look_inside
from explainers.methods.lime.diagnostics import verdicts
from explainers.methods.lime.explain import LIME
from explainers.methods.lime.settings import BINNED_SAMPLINGS, LOCAL_TREE, LimeSettings
from explainers.methods.request import Request
from explainers.methods.results import Explanation
from explainers.narratives.cases import describe_lime_fit, describe_lime_weights, is_sensitivity
from explainers.narratives.formatting import format_score
from limewood import figures
from limewood.app import url_schema as url
from limewood.app.explain.selected_case import get_case_request
from limewood.app.kit.background import Background
from limewood.app.kit.downloads import make_csv_link
from limewood.app.kit.plot import output_plot
from limewood.app.kit.url_keys import TextKey
from limewood.app.result_card import CardContent, CardTask, render_result
from limewood.app.state import State, Suspects
from limewood.app.status import status_ui
from limewood.app.widgets import conditions, make_segmented_control, when
from limewood.figures.common.bar_layout import BAR_CHART_PADDING
from limewood.figures.local.lime import MAX_BAR_COUNT, MIN_ONE_LINE_HEIGHT, choose_decimals
from limewood.markup.blocks import card, go_to, render_notes, render_table

VIEW_MODE_KEY = TextKey("explain.lime", "bars")
VERDICT_SYMBOLS = {"good": "✓", "rough": "≈", "poor": "✗"}
NEAR_BINS_NOTE = (
    "The case's own value is set against the reference's values in the feature's other bins, by their shares."
)
MAX_LISTED_BINS = 400
MIN_PLOT_HEIGHT = 125
RESERVED_HEIGHT = 650  # The pixels of the window's height that the rest of the page takes.


def get_plot_height(state: State) -> int | None:
    """Return the bar chart's height in pixels that fits the page to the window, or None in a narrow window."""
    viewport = state.viewport()
    if not viewport.is_wide:
        return None
    available_height = max(viewport.height - RESERVED_HEIGHT, MIN_PLOT_HEIGHT)
    if viewport.is_tall or state.is_presenting():
        return available_height
    bar_count = min(state.settings().n_features, MAX_BAR_COUNT)  # A short window scrolls rather than dropping a bar.
    return max(available_height, BAR_CHART_PADDING + MIN_ONE_LINE_HEIGHT * bar_count)


def compute_lime_card(
    request: Request, show_detail: bool, height: int | None, suspects: Suspects
) -> CardContent[Explanation]:
    """Explain the case of `request`, and plot its weights or, if `show_detail`, display its tree or its bins."""
    result = LIME.explain(request)
    settings = request.settings or LimeSettings()
    case = request.selection.ids[0]
    trace = look_inside(request.study, case, settings, label=request.label) if settings.surrogate == "tree" else None
    figure = bins = None
    if show_detail and trace and (rules := trace.rules()):
        figure = figures.rules_figure(rules, suspects=suspects, study=request.study)
    elif show_detail and settings.is_binned:
        bins = bin_table(request.study, settings, case)
    else:
        figure = figures.lime_bars(result, suspects=suspects, height=height)
    rule = _render_rule(result, trace.rule()) if trace else None
    details = tags.div(render_fit_summary(result), rule, render_notes([describe_lime_weights(result), *result.notes]))
    listing = None if bins is None else render_bin_table(bins, settings.is_near)
    verdict = _render_verdict(result, settings)
    return CardContent(result, verdict=verdict, plot=figure, bins=listing, details=details, csv=bins)


def _render_rule(result: Explanation, path_conditions: list[str] | None) -> Tag | None:
    """Return the `path_conditions` from the root of the surrogate tree to the case's leaf, as one sentence."""
    if path_conditions is None:
        return None
    prediction = format_score(result.study, result.fit.prediction[0])
    sentence = f"if {' and '.join(path_conditions) or 'anything'}, then {prediction}."
    return tags.p(tags.b("Rule: "), sentence, class_="rule")


def _render_verdict(result: Explanation, settings: LimeSettings) -> Tag:
    """Return the verdict on the surrogate's fit. A poor one has a button that applies other settings."""
    verdict = verdicts(result)[0]
    suggestion = None
    if verdict == "poor" and not settings.is_near:
        suggestion = go_to("Try near neighbours", _to_near_settings(settings).to_text(), "secondary")
    elif verdict == "poor":
        suggestion = go_to("Try a local tree", LOCAL_TREE.to_text() | {"n_features": settings.n_features}, "secondary")
    symbol = tags.b(VERDICT_SYMBOLS[verdict], {"aria-hidden": "true"})
    return tags.p(symbol, tags.span(describe_lime_fit(result)), suggestion, class_=f"verdict {verdict}")


def _to_near_settings(settings: LimeSettings) -> LimeSettings:
    """Return the default near-neighbour settings with the bins and feature count of `settings`."""
    sampling = settings.sampling if settings.is_binned else LimeSettings.sampling
    return LimeSettings(sampling, settings.bins, settings.n_features)


def render_fit_summary(result: Explanation) -> Tag:
    """Return the line with LIME's prediction and R², rounded so that the displayed base and weights add up.

    The base is omitted for near neighbours, where it is an extrapolation to a row with every feature changed.
    """
    has_base = not (is_sensitivity(result) or (result.settings and result.settings.is_near))
    decimal_count = choose_decimals(result)
    base = round(result.fit.base[0], decimal_count)
    prediction = round(result.fit.prediction[0], decimal_count)
    r2 = result.fit.r2[0]
    return tags.p(
        f"base {base:.{decimal_count}f} + weights {prediction - base:+.{decimal_count}f} = " if has_base else "",
        tags.b(f"LIME {prediction:.{decimal_count}f}"),
        "" if has_base else f" · model\xa0{result.fit.score[0]:.{decimal_count}f}",
        f" · R²\xa0{'none' if np.isnan(r2) else f'{r2:.2f}'}",
        class_="fit-summary",
    )


def render_bin_table(bins: pd.DataFrame, is_near: bool) -> Tag:
    """Return the first MAX_LISTED_BINS rows of `bins`, a result of `bin_table`, with the case's bins highlighted."""
    bins = bins[:MAX_LISTED_BINS]
    columns = {
        "Bin": bins.condition,
        "Share of reference": [f"{fraction:.1%}" for fraction in bins.share],
        "Case": np.where(bins.has_case, "◀ here", ""),
    }
    frame = pd.DataFrame(columns)
    table = render_table(frame, "LIME's bins", highlighted=bins.has_case, numeric_columns=["Share of reference"])
    return tags.div(render_notes([NEAR_BINS_NOTE] if is_near else []), table)


@module.ui
def lime_card_ui() -> Tag:
    detail = tags.span(when("tree", "Tree"), when("bins", "Bin table"))
    return card(
        "LIME",
        ui.output_ui("verdict"),
        when("plot", output_plot("plot", "LIME's weights", fill=True)),
        when("listing", tags.div(ui.output_ui("bins"), class_="scroll"), make_csv_link()),
        ui.output_ui("details"),
        status_ui("status"),
        tools=when("detail", make_segmented_control("form", "Form", {"bars": "Bars", "detail": detail})),
        css_class="lime-card",
    )


@module.server
def lime_card_server(
    input: Inputs, output: Outputs, session: Session, state: State
) -> Background[CardContent[Explanation]]:
    view_mode = state.controls.bind_radio_buttons("form", VIEW_MODE_KEY, lambda: ["bars", "detail"])

    @render_result(plots=["plot"], markup=["verdict", "bins", "details"], downloads={"csv": "bins.csv"})
    def content() -> CardTask[Explanation]:
        request = get_case_request(state, with_settings=True)
        show_detail = view_mode() == "detail"
        return partial(compute_lime_card, request, show_detail, get_plot_height(state), state.get_suspects())

    @conditions
    def _get_conditions() -> dict[str, object]:
        is_tree = state.address[url.LIME_KEYS["surrogate"]] == "tree"
        has_bins = state.address[url.LIME_KEYS["sampling"]] in BINNED_SAMPLINGS and not is_tree
        content_kind = "listing" if has_bins and view_mode() == "detail" else "plot"
        return {"tree": is_tree, "bins": has_bins, "detail": is_tree or has_bins, content_kind: True}

    return content
