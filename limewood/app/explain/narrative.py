"""The view of the case's explanation as text, with its feature values and the most similar rows."""

from collections.abc import Callable
from functools import partial

import pandas as pd
from htmltools import Tag, tags
from shiny import Inputs, Outputs, Session, module, render, ui

from explainers.cases.counterfactuals import similar_cases
from explainers.narratives.cases import plain_words
from explainers.narratives.formatting import format_score
from limewood.app.explain.selected_case import get_case_request
from limewood.app.explain.shap_options import get_shap_kwargs
from limewood.app.kit.downloads import make_csv_link, render_download
from limewood.app.kit.jobs import Task
from limewood.app.result_card import render_status
from limewood.app.state import State
from limewood.app.status import status_ui
from limewood.app.widgets import conditions, when
from limewood.markup.blocks import card, render_case_link, render_glossary, render_narrative, render_table


@module.ui
def similar_cases_ui() -> Tag:
    return card(
        "Cases that the forest treats alike",
        ui.output_ui("listing"),
        make_csv_link(),
        status_ui("status"),
        read="Known cases that end in the same leaves as this one.",
    )


@module.server
def similar_cases_server(input: Inputs, output: Outputs, session: Session, state: State) -> None:
    @render_status()
    def similar() -> Callable[[], pd.DataFrame]:
        request = get_case_request(state)
        study, row = state.study_with_truth(), request.selection.rows[0]
        return partial(similar_cases, study, state.case(), like=row, label=request.label, edited=request.study)

    def get_visible_rows() -> pd.DataFrame:
        """Return the rows, without their truth in presenter mode: Reveal applies only to the selected case."""
        return similar().drop(columns="truth") if state.is_presenting() else similar()

    @render.ui
    def listing() -> Tag:
        rows = get_visible_rows()
        names = [
            render_case_link(name, f"case {name}") if source == "case" else f"reference row {name}"
            for source, name in zip(rows.source, rows.id)
        ]
        overlaps = [f"{fraction:.0%} of trees" for fraction in rows.shared]
        scores = [format_score(state.study(), score) for score in rows.score]
        frame = pd.DataFrame({"Row": names, "Same leaf in": overlaps, "Score": scores})
        return render_table(frame.assign(Truth=rows.truth) if "truth" in rows else frame, "Similar cases")

    @render_download("similar-cases.csv")
    def csv() -> pd.DataFrame:
        return get_visible_rows()


@module.ui
def narrative_ui() -> Tag:
    body = ui.output_ui("narrative"), status_ui("status")
    narrative_card = card("In plain words", *body, read="Made from the numbers by fixed rules.")
    side_cards = when("trees", similar_cases_ui("similar")), card("The values", ui.output_ui("values"))
    return tags.div(narrative_card, tags.div(*side_cards, class_="stack"), class_="columns")


@module.server
def narrative_server(input: Inputs, output: Outputs, session: Session, state: State) -> None:
    similar_cases_server("similar", state)

    @render_status()
    def sentences() -> Task[dict[str, list[str]]]:
        request = get_case_request(state, with_settings=True)
        shap_kwargs = get_shap_kwargs(state)
        return partial(plain_words, request.study, state.case(), request.settings, label=request.label, **shap_kwargs)

    conditions(lambda: {"trees": state.study().model.has_trees})

    @render.ui
    def narrative() -> Tag:
        return render_narrative(sentences())

    @render.ui
    def values() -> Tag:
        request = get_case_request(state)
        texts = [feature.format_value(value) for feature, value in zip(request.study.schema, request.selection.rows[0])]
        return render_glossary(request.study, {"Value": texts})
