"""The card that plots the case's feature contributions among those of the reference rows."""

from contextlib import suppress
from functools import partial

from htmltools import Tag
from shiny import Inputs, Outputs, Session, module, render, ui

from explainers.core.errors import InputError
from explainers.inspection.importance import rank_features
from explainers.methods.forest_floor.explain import FLOOR
from explainers.methods.lime.explain import get_feature_bins
from explainers.methods.lime.settings import LimeSettings
from explainers.methods.registry import explain_row_sample, get_contribution_method
from explainers.methods.request import Request
from explainers.methods.results import Explanation
from explainers.studies.study import Study
from limewood import figures
from limewood.app.explain.selected_case import get_case_request
from limewood.app.kit.background import Background
from limewood.app.kit.plot import Plot, output_plot
from limewood.app.result_card import CardContent, CardTask, render_result
from limewood.app.state import State, Suspects, Viewport
from limewood.app.status import status_ui
from limewood.figures.common.theme import to_json
from limewood.markup.blocks import card

MAX_REFERENCE_ROW_COUNT = 600
CASE_FEATURE_COUNT = 4  # This many of the case's top features always get a panel.
WIDTH_FRACTION = 0.56  # The card's fraction of the content area.


def _rank_by_importance(study: Study, reference_result: Explanation) -> list[str]:
    if study.model.native_shap is not None:  # Its SHAP values are already computed; permutation takes seconds.
        return list(reference_result.weights.abs().mean().sort_values(ascending=False).index)
    return rank_features(study)


def _select_panel_features(
    study: Study, result: Explanation, reference_result: Explanation, viewport: Viewport
) -> list[str]:
    """Return the top features of the case in `result`, filled up with the model's, in order of global importance."""
    panel_count = 9 if viewport.is_wide and viewport.is_tall else 6
    ranked = _rank_by_importance(study, reference_result)
    case_features = [study.features[j] for j in result.order[0, :CASE_FEATURE_COUNT]]
    selected = list(dict.fromkeys([*case_features, *ranked]))[:panel_count]
    return [name for name in ranked if name in selected]


def compute_floor_card(
    request: Request, settings: LimeSettings | None, viewport: Viewport, suspects: Suspects, study: Study | None = None
) -> CardContent[Explanation]:
    """Explain the case of `request`, and mark it on the cached scatter plot of the reference rows of `study`.

    `study` is the unedited one, by default that of `request`. If `settings` use bins, their edges are marked too.
    """
    study = study or request.study
    result = get_contribution_method(study).explain(request)
    output_index = int(result.outputs[0])
    reference_result = explain_row_sample(study, FLOOR, output_index, True, MAX_REFERENCE_ROW_COUNT)
    features = _select_panel_features(study, result, reference_result, viewport)
    width = viewport.get_content_width(WIDTH_FRACTION)
    column_count = 2 if len(features) == 4 else viewport.column_count
    scatter = figures.ContributionScatter(reference_result, features, column_count, suspects, width)
    key = study.cases_digest, output_index, scatter.titles, features, width
    figure_json = study.cached("contribution_scatter", *key, compute=lambda: to_json(scatter.make_figure()))
    bins = None
    if settings and settings.is_binned:
        with suppress(InputError):  # The LIME card reports the error.
            bins = get_feature_bins(study, settings)
    reason = "No trees here" if study.model.native_shap is None else "These trees cannot be followed"
    notes = [] if result.exact else [f"{reason}, so these are SHAP values, not contributions."]
    if result.unit:
        notes.append(f"In {result.unit}.")
    plot = Plot(figure_json, scatter.make_case_overlay(result, bins))
    return CardContent(result, plot=plot, notes=" ".join([*notes, *reference_result.notes]))


@module.ui
def floor_card_ui() -> Tag:
    return card(
        ui.output_text("title", inline=True),
        output_plot("plot", "Contribution against value, one panel a feature", fill=True),
        ui.output_text("notes").add_class("note"),
        status_ui("status"),
        read="Grey: reference rows. ▲▼: this case. Dotted: LIME's bin edges.",
        css_class="floor-card",
    )


@module.server
def floor_card_server(
    input: Inputs, output: Outputs, session: Session, state: State
) -> Background[CardContent[Explanation]]:
    @render_result(plots=["plot"], texts=["notes"])
    def content() -> CardTask[Explanation]:
        request = get_case_request(state)
        settings = None
        with suppress(InputError):  # The LIME card reports the error.
            settings = state.settings()
        return partial(compute_floor_card, request, settings, state.viewport(), state.get_suspects(), state.study())

    @render.text
    def title() -> str:
        return FLOOR.title if FLOOR.is_applicable(state.study()) else "SHAP by value"

    return content
