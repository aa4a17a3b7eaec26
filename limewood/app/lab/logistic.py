"""The view that checks LIME against a logistic regression, whose terms are known exactly."""

from functools import partial

import pandas as pd
from htmltools import Tag, tags
from shiny import Inputs, Outputs, Session, module, ui

from explainers.core.formatting import format_percent
from explainers.lab.ground_truth import logistic_check
from explainers.methods.lime.settings import LimeSettings
from explainers.studies.study import Study
from limewood import figures
from limewood.app.kit.plot import output_plot
from limewood.app.kit.url_keys import TextKey
from limewood.app.lab.settings_grid import get_settings_grid
from limewood.app.page import Page, make_content_area
from limewood.app.result_card import CardContent, CardTask, make_result_card, render_result
from limewood.app.state import State
from limewood.app.widgets import make_distinct_calc, select
from limewood.markup.blocks import render_notes, render_row, render_table

SETTING_KEY = TextKey("lab.setting")  # The name of the plotted settings.
HEADERS = ["Setting", "Same first", "Top features shared", "Same sign"]


def compute_logistic_check(
    study: Study, grid: list[LimeSettings], label: str | None, requested_setting: str
) -> CardContent[pd.DataFrame]:
    """Run `logistic_check` for class `label` with each setting in `grid`, and return its table and one plot.

    The plot is of the setting named `requested_setting` or, if there is none, of the one with the highest overlap.
    """
    check = logistic_check(study, grid, label=label)
    frame = check.to_frame()
    setting = requested_setting if requested_setting in check.results else frame.setting.iloc[0]
    percentages = {name: frame[name].map(format_percent) for name in frame.columns[1:]}
    displayed, plotted_mask = frame.assign(**percentages), frame.setting == setting
    table = render_table(displayed, "Agreement with the known terms", HEADERS, plotted_mask, percentages)
    figure = figures.logistic_plot(check, setting)
    return CardContent(frame, plot=figure, agreement=table, notes=render_notes(check.notes), csv=frame)


@module.ui
def logistic_ui() -> Tag:
    plot = output_plot("plot", "LIME's weights against the known terms")
    weights = tags.div(render_row(select("setting", "Setting")), plot)
    check_card = make_result_card(
        "LIME on a logistic regression",
        render_row(weights, ui.output_ui("agreement"), css_class="columns"),
        status_first=True,
        read="Its terms are known exactly. A faithful weight has its term's sign, and grows with it.",
    )
    return make_content_area(check_card)


@module.server
def logistic_server(input: Inputs, output: Outputs, session: Session, state: State) -> None:
    @render_result(plots=["plot"], markup=["agreement", "notes"], downloads={"csv": "logistic-check.csv"})
    def content() -> CardTask[pd.DataFrame]:
        study, grid = state.cohort(), get_settings_grid(state)
        return partial(compute_logistic_check, study, grid, state.label(), state.address[SETTING_KEY])

    def get_ranked_settings() -> list[str]:
        state.require_view("lab", LOGISTIC.key)
        return list(content().result.setting)

    state.controls.select("setting", SETTING_KEY, make_distinct_calc(get_ranked_settings))


LOGISTIC = Page("logistic", "The logistic check", logistic_ui, logistic_server, [SETTING_KEY])
