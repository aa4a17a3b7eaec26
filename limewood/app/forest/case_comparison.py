"""The view that compares two cases side by side, under every method."""

from functools import partial

import numpy as np
import pandas as pd
from htmltools import Tag, TagChild, tags
from shiny import Inputs, Outputs, Session, module, reactive, render, req, ui

from explainers.core.errors import InputError
from explainers.methods.lime.diagnostics import verdicts
from explainers.methods.registry import METHODS, get_available_methods
from explainers.methods.request import Request
from explainers.methods.results import Explanation
from explainers.narratives.formatting import format_score
from explainers.studies.study import Study
from limewood import figures
from limewood.app.forest.common import OTHER_CASE_KEY, restrict_to_view
from limewood.app.kit.background import Background
from limewood.app.kit.downloads import make_csv_link
from limewood.app.kit.plot import Plot, output_plot, render_plot
from limewood.app.page import Page, make_content_area
from limewood.app.result_card import CardContent, CardTask, render_result
from limewood.app.state import State, Suspects
from limewood.app.status import status_ui
from limewood.app.widgets import conditions, make_text_input, when
from limewood.figures.common.text import flag_if_suspect
from limewood.markup.blocks import card, render_case_link, render_notes, render_row, render_table


def find_most_different_case(study: Study, cohort: Study, case: str, output_index: int) -> str:
    """Return the id of the case in `cohort` whose score for `output_index` differs most from that of `case`."""
    case_score = study.scores[study.ids.get_loc(case), output_index]
    return str(cohort.ids[np.nanargmax(np.abs(cohort.scores[:, output_index] - case_score))])


def compare_cases(request: Request, suspects: Suspects) -> CardContent[dict[str, Explanation]]:
    """Explain both cases of `request` by every available method. The result holds them by the method's key."""
    results = {method.key: method.explain(request) for method in get_available_methods(request.study)}

    def build_table() -> pd.DataFrame:
        return pd.concat([result.to_frame() for result in results.values()], ignore_index=True)

    plots = {f"{key}_plot": figures.side_by_side(result, suspects) for key, result in results.items()}
    return CardContent(results, **plots, csv=build_table)


def _render_value_table(result: Explanation, output_index: int, suspects: Suspects) -> Tag:
    study = result.study
    selection = result.selection
    scores = [format_score(study, score) for score in study.scores[selection.indices, output_index]]
    table_rows = [[f"score for “{study.get_class_title(output_index)}”", *scores]]
    for feature, values in zip(study.schema, selection.rows.T):
        table_rows.append([flag_if_suspect(feature.label, feature.name, suspects), *map(feature.format_value, values)])
    headers: list[TagChild] = ["Feature", *(render_case_link(case, f"case {case}") for case in selection.ids)]
    differs = [first != second for _, first, second in table_rows]
    return render_table(pd.DataFrame(table_rows), "Both cases' values", headers, differs)


@module.ui
def method_ui() -> Tag:
    title = tags.h3(ui.output_text("title", inline=True))
    return tags.div(title, output_plot("plot", "The weights of both cases"), ui.output_ui("fits"))


@module.server
def method_server(input: Inputs, output: Outputs, session: Session, key: str, content: Background[CardContent]) -> None:
    """Serve the panel of the method `key`, from the result of `compare_cases` in `content`."""

    def get_result() -> Explanation:
        req(key in content().result)
        return content().result[key]

    @render.text
    def title() -> str:
        return get_result().name

    @render_plot
    def plot() -> Plot | None:
        return content().outputs.get(f"{key}_plot")

    @render.ui
    def fits() -> TagChild:
        """The verdict on the surrogate's fit for each case. Only LIME has one."""
        req(get_result().settings)
        case_verdicts = zip(get_result().selection.ids, verdicts(get_result()))
        return render_notes(f"LIME's fit is {verdict} for case {case}." for case, verdict in case_verdicts)


@module.ui
def case_comparison_ui() -> Tag:
    comparison_card = card(
        "Two cases side by side",
        render_row(make_text_input("case", "Case"), make_text_input("other", "Other case")),
        status_ui("status"),
        render_row([when(method.key, method_ui(method.key)) for method in METHODS], css_class="columns three"),
        ui.output_ui("values"),
        make_csv_link(),
        read="Solid bars are the first case and dotted ones the other. Rows that differ are shaded.",
    )
    return make_content_area(comparison_card)


@module.server
def case_comparison_server(input: Inputs, output: Outputs, session: Session, state: State) -> None:
    @reactive.calc
    def other_case() -> str:
        if case := state.address[OTHER_CASE_KEY]:
            return case
        return find_most_different_case(state.study(), state.cohort(), state.case(), state.get_output_index())

    def get_other_case_text() -> str:
        try:
            return other_case()
        except InputError:  # The status display reports the error in the first case.
            return ""

    state.bind_case_input("case")
    state.controls.bind_text("other", OTHER_CASE_KEY, get_other_case_text)
    state.address.set_resolver(OTHER_CASE_KEY, restrict_to_view(state, "two", other_case))

    @render_result(downloads={"csv": "two-cases.csv"})
    def content() -> CardTask[dict[str, Explanation]]:
        study = state.study()
        selection = study.select([state.case(), other_case()])
        request = Request(study, selection, study.get_class_label(state.get_output_index()), settings=state.settings())
        return partial(compare_cases, request, state.get_suspects())

    for method in METHODS:
        method_server(method.key, method.key, content)

    conditions(lambda: {method.key: method.is_applicable(state.study()) for method in METHODS})

    @render.ui
    def values() -> list[TagChild]:
        first, *_ = content().result.values()
        notes = ["Both cases are shown as they are, without the changes under “What if”."] if state.edits() else []
        return [_render_value_table(first, state.get_output_index(), state.get_suspects()), render_notes(notes)]


CASE_COMPARISON = Page("two", "Two cases", case_comparison_ui, case_comparison_server, [OTHER_CASE_KEY])
