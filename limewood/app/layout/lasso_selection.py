"""Set the cohort from a lasso selection that www/plot_tools.js reports."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
from htmltools import Tag
from plotly.graph_objects import Figure
from shiny import Inputs, Outputs, Session, module, reactive, req

from explainers.core.errors import InputError
from explainers.studies.query.evaluator import format_case_condition
from explainers.studies.study import Study
from limewood.app import url_schema as url
from limewood.app.kit.jobs import Task
from limewood.app.kit.plot import get_rendered_figure
from limewood.app.result_card import render_status
from limewood.app.state import State
from limewood.app.status import status_ui
from limewood.figures.common.region_selection import find_cases_in_polygon

MAX_VERTEX_COUNT = 10_000
MAX_CONDITION_LENGTH = 60_000  # HTTP servers refuse a URL above 64 KB, so a reload would fail.
# A change in one of these discards a pending lasso.
RESET_KEYS = (url.STUDY, url.MODEL, url.LABEL, url.COHORT, url.ADJUSTMENTS, url.REVISION)


def build_lasso_condition(study: Study, figure: Figure, region: Mapping[str, Any]) -> str:
    """Return a cohort condition that selects the cases of `figure` inside `region`; "" if there are none.

    `region["axis"]` is the subplot's x axis id, such as "x2", and `region["polygon"]` holds the vertices in data
    coordinates. Raise InputError if the polygon or the condition exceeds its size limit.
    """
    polygon = np.array(region["polygon"], float).reshape(-1, 2)
    if len(polygon) > MAX_VERTEX_COUNT:
        raise InputError(f"The lasso has {len(polygon):,} vertices; the limit is {MAX_VERTEX_COUNT:,}. Draw it again.")
    ids = find_cases_in_polygon(figure, str(region["axis"]), polygon)
    if ids.empty:
        return ""
    condition = format_case_condition(study, study.ids[study.ids.isin(ids)])
    if len(condition) > MAX_CONDITION_LENGTH:
        raise InputError(f"The lasso holds {len(ids):,} cases, too many for a URL. Type a condition under Cohorts.")
    return condition


@module.ui
def lasso_ui() -> Tag:
    return status_ui("status")


@module.server
def lasso_server(input: Inputs, output: Outputs, session: Session, state: State) -> None:
    pending_task = reactive.value[Task[str] | None](None, name="pending lasso")

    @reactive.effect
    @reactive.event(input.region)
    def _start_selection() -> None:
        region = input.region()
        figure = get_rendered_figure(session, str(region["plot"]))
        if figure is not None:
            pending_task.set(partial(build_lasso_condition, state.study(), figure, region))

    @reactive.effect
    @reactive.event(lambda: [state.address[key] for key in RESET_KEYS])
    def _discard_selection() -> None:
        pending_task.set(None)

    @render_status()
    def condition() -> Task[str]:
        task = pending_task()
        req(task)
        assert task is not None
        return task

    @reactive.effect
    def _apply_selection() -> None:
        req(pending_task())
        text = condition()
        pending_task.set(None)
        if text:
            state.address.go({url.COHORT: text})
