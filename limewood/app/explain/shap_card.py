"""The card that plots the case's SHAP values."""

from functools import partial
from typing import Any

from htmltools import Tag, tags
from shiny import Inputs, Outputs, Session, module, render, ui

from explainers.core.notes import NoteKind, filter_notes
from explainers.methods.request import Request
from explainers.methods.results import Explanation
from explainers.methods.shap.explain import SHAP
from limewood import figures
from limewood.app.explain.selected_case import get_case_request
from limewood.app.explain.shap_options import get_shap_kwargs, with_shap_options
from limewood.app.kit.background import Background
from limewood.app.kit.plot import output_plot
from limewood.app.kit.url_keys import TextKey
from limewood.app.result_card import CardContent, CardTask, render_result
from limewood.app.state import State, Suspects, Viewport
from limewood.app.status import status_ui
from limewood.app.widgets import make_segmented_control
from limewood.markup.blocks import card

PLOT_TYPE_KEY = TextKey("explain.form", "force")
PLOT_TYPE_TITLES = {"force": "Force", "waterfall": "Waterfall"}


def compute_shap_card(
    request: Request, shap_kwargs: dict[str, Any], plot_type: str, viewport: Viewport, suspects: Suspects
) -> CardContent[Explanation]:
    """Explain the case of `request` with the options `shap_kwargs`, and plot it as a force plot or a waterfall."""
    result = SHAP.explain(with_shap_options(request, shap_kwargs))
    if plot_type == "waterfall":
        figure = figures.waterfall(result, suspects=suspects, max_bar_count=9)
    else:
        figure = figures.force_plot(result, width=viewport.get_content_width(), suspects=suspects)
    return CardContent(result, plot=figure, legend=_render_legend(result))


def _render_legend(result: Explanation) -> Tag:
    output_index = int(result.outputs[0])
    group_notes = filter_notes(result.notes, NoteKind.GROUPS)  # The groups are already listed beside their checkbox.
    notes = [note for note in result.notes if note not in group_notes]
    return tags.p(
        tags.span(f"▶ {result.study.describe_direction(output_index, is_positive=True)}", class_="towards"),
        tags.span(f"◀ {result.study.describe_direction(output_index, is_positive=False)}", class_="away"),
        tags.span(f"Pushes are in {result.unit}. " if result.unit else "", " ".join(notes)),
        class_="colour-key",
    )


@module.ui
def shap_card_ui() -> Tag:
    return card(
        ui.output_text("title", inline=True),
        output_plot("plot", "The case's SHAP values"),
        ui.output_ui("legend"),
        status_ui("status"),
        read="Each arrow is one feature's push from the base to the score.",
        tools=make_segmented_control("form", "Form", PLOT_TYPE_TITLES),
        css_class="force-card",
    )


@module.server
def shap_card_server(
    input: Inputs, output: Outputs, session: Session, state: State
) -> Background[CardContent[Explanation]]:
    plot_type = state.controls.bind_radio_buttons("form", PLOT_TYPE_KEY, lambda: PLOT_TYPE_TITLES)

    @render_result(plots=["plot"], markup=["legend"])
    def content() -> CardTask[Explanation]:
        request, shap_kwargs = get_case_request(state), get_shap_kwargs(state)
        return partial(compute_shap_card, request, shap_kwargs, plot_type(), state.viewport(), state.get_suspects())

    @render.text
    def title() -> str:
        return SHAP.get_title(state.study())

    return content
