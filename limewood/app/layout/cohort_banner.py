"""The banner above every page that names the active cohort."""

import re

from htmltools import Tag, TagList, tags
from shiny import Inputs, Outputs, Session, module, render, ui

from explainers.core.formatting import truncate_text
from limewood.app import url_schema as url
from limewood.app.layout.lasso_selection import lasso_server, lasso_ui
from limewood.app.state import State
from limewood.app.status import status_server, status_ui
from limewood.markup.blocks import go_to

PAGES_WITHOUT_COHORT = ("bullets", "scans")
BITMAP_CONDITION = re.compile(r"model\.selection = [\w-]+")  # `format_case_condition` writes it for many cases.


@module.ui
def cohort_banner_ui() -> TagList:
    return TagList(ui.output_ui("bar"), status_ui("status"), lasso_ui("lasso"))


@module.server
def cohort_banner_server(input: Inputs, output: Outputs, session: Session, state: State) -> None:
    status_server("status", state.cohort_task)
    lasso_server("lasso", state)

    def describe_size() -> str:
        if state.cohort_task.status().error_message:
            return ""
        size = f"{len(state.cohort_task().cases):,} of {len(state.study().cases):,} cases"
        return f"{size}; this page uses them all" if state.address[url.PAGE] in PAGES_WITHOUT_COHORT else size

    @render.ui
    def bar() -> Tag | None:
        if not state.address[url.COHORT].strip():
            return None
        condition = state.get_cohort_condition()
        if not condition:
            message = "The cohort could give the truth away, so it is set aside while you present."
            return tags.p(message, class_="cohort")
        text = truncate_text(BITMAP_CONDITION.sub("selected by lasso", condition))
        name = tags.span(tags.b("Cohort: "), tags.span(text, class_="condition"))
        links = go_to("Change", {url.PAGE: "forest", url.FOREST_VIEW: "cohorts"}), go_to("Clear", {url.COHORT: ""})
        return tags.p(name, tags.span(describe_size(), class_="note"), *links, class_="cohort")
