"""The view that defines the cohort and compares it with another."""

from functools import partial

import pandas as pd
from htmltools import Tag, TagList, tags
from shiny import Inputs, Outputs, Session, module, render, req, ui

from explainers.core.formatting import truncate_text
from explainers.inspection.cohort_comparison import CohortGap, compute_cohort_gap
from explainers.narratives.model import describe_cohort_gap
from explainers.studies.query.evaluator import qualify_derived_column
from explainers.studies.query.parser import quote_if_needed
from explainers.studies.study import Study
from limewood import figures
from limewood.app import url_schema as url
from limewood.app.forest.common import get_figure_width
from limewood.app.kit.downloads import make_csv_link
from limewood.app.kit.plot import output_plot
from limewood.app.kit.url_keys import TextKey
from limewood.app.page import Page, make_content_area
from limewood.app.result_card import CardContent, CardTask, render_result
from limewood.app.state import State, Suspects
from limewood.app.status import status_ui
from limewood.app.widgets import conditions, make_text_input, when
from limewood.markup.blocks import card, go_to, render_notes, render_row
from limewood.markup.tables import render_rates_table

OTHER_COHORT_KEY = TextKey("forest.against", reset_by=[url.STUDY])  # If it is empty, all other cases are used.
MAX_LISTED_FEATURES = 40
GRAMMAR_HELP = (
    "Compare with =, !=, <, <=, > or >=, or write “in (a, b)” or “is missing”. Join with and, or, not and brackets. "
    "Or press Lasso on any plot whose dots are cases."
)


def suggest_conditions(study: Study, feature: str) -> list[str]:
    """Return example cohort conditions: one per outcome of a classifier if the truth is known, and one on `feature`.

    The last compares `feature` with its median or most frequent level. It is omitted for free text or an empty column.
    """
    suggested = []
    if study.classes and study.truth is not None:
        outcomes = ["wrong", "right", *(["false positive", "false negative"] if len(study.classes) == 2 else [])]
        suggested = [f"{qualify_derived_column(study, 'outcome')} = {outcome}" for outcome in outcomes]
    column = pd.Series(study.case_rows[:, study.schema.get_index(feature)]).dropna()
    if len(column) and not study.schema[feature].is_free_text:
        is_number = study.schema[feature].levels is None
        typical_value = column.quantile(0.5, "lower") if is_number else column.mode()[0]
        value_text = study.schema[feature].format_full_value(typical_value)
        suggested.append(f"{quote_if_needed(feature)} {'>' if is_number else '='} {quote_if_needed(value_text)}")
    return suggested


def _describe_score(study: Study, label: str | None) -> list[str]:
    """Return the note, if one is needed, on which class `score` refers to in a condition."""
    if not study.classes:
        return []
    if label is None and len(study.classes) > 2:
        return ["The score is each case's highest."]
    return [f"The score is that for “{study.get_class_title(study.resolve_output(label))}”."]


def render_gap_card(gap: CohortGap, suspects: Suspects, width: int) -> CardContent[CohortGap]:
    """Return the table of both cohorts' rates, and the plot of `gap` by feature, which is `width` pixels wide."""
    table = render_rates_table(gap.rates.rename(index=truncate_text).reset_index(), "Rates by cohort")
    return CardContent(
        gap,
        rates=TagList(table, tags.p(describe_cohort_gap(gap)), render_notes(gap.notes)),
        gap=figures.plot_cohort_gap(gap, suspects, width),
        rates_csv=gap.rates,
        gap_csv=lambda: gap.contributions.rename_axis("feature").to_frame().assign(unit=gap.unit),
    )


@module.ui
def cohorts_ui() -> Tag:
    cohort_card = card(
        "The cohort",
        make_text_input("condition", "Cases where", "a condition, then Enter").add_class("full-width"),
        ui.output_ui("hints"),
        read="Every view of many cases, the case picker and the downloads follow it.",
    )
    comparison_card = card(
        "Against another cohort",
        make_text_input("against", "Compare with", "all other cases").add_class("full-width"),
        status_ui("status"),
        ui.output_ui("rates"),
        output_plot("gap", "The gap between the cohorts' mean scores, by feature"),
        render_row(make_csv_link("rates_csv", "Rates as CSV"), make_csv_link("gap_csv", "Contributions as CSV")),
        read="Each bar is one feature's part of the gap between the two mean scores.",
    )
    return make_content_area(cohort_card, when("has_cohort", comparison_card))


@module.server
def cohorts_server(input: Inputs, output: Outputs, session: Session, state: State) -> None:
    def get_other_condition() -> str:
        """Return the comparison cohort's condition; "" if there is none, or if presenter mode suppresses it."""
        condition = state.address[OTHER_COHORT_KEY].strip()
        return "" if state.is_condition_suppressed(condition) else condition

    state.controls.bind_text("condition", url.COHORT, state.get_cohort_condition)
    state.controls.bind_text("against", OTHER_COHORT_KEY, get_other_condition)

    conditions(lambda: {"has_cohort": state.get_cohort_condition() and not state.cohort_task.status().error_message})

    @render.ui
    def hints() -> TagList:
        """Render links to example conditions, and help on the syntax and the column names of a condition."""
        study = state.study()
        links = [
            go_to(text, {url.COHORT: text}, "secondary")
            for text in suggest_conditions(study, next(iter(state.feature_titles())))
        ]
        derived = ["score", *(["call"] if study.classes else []), *([] if study.truth is None else ["truth", "error"])]
        names = [*study.features[:MAX_LISTED_FEATURES], *(qualify_derived_column(study, name) for name in derived)]
        score_notes = _describe_score(study, state.get_condition_label())
        name_notes = [f"Names include: {', '.join(map(quote_if_needed, names))}.", *score_notes]
        return TagList(render_row(links), render_notes([GRAMMAR_HELP]), render_notes(name_notes))

    downloads = {"rates_csv": "rates-by-cohort.csv", "gap_csv": "gap-by-feature.csv"}

    @render_result(plots=["gap"], markup=["rates"], downloads=downloads)
    def content() -> CardTask[CohortGap]:
        """Return the task that compares the two cohorts and renders the comparison card."""
        condition = req(state.get_cohort_condition())
        state.cohort()  # This stops silently if the condition is invalid, which the cohort banner reports.
        study, other_condition = state.revealed_study(), get_other_condition() or None
        label, condition_label = state.label(), state.get_condition_label()
        compare = partial(compute_cohort_gap, study, condition, other_condition, label, condition_label)
        suspects, width = state.get_suspects(), get_figure_width(state)
        return lambda: render_gap_card(compare(), suspects, width)


COHORTS = Page("cohorts", "Cohorts", cohorts_ui, cohorts_server, [OTHER_COHORT_KEY])
