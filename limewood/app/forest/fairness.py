"""The view of how the model treats the groups that an attribute defines, and one case among them."""

from functools import partial

import pandas as pd
from htmltools import Tag, TagList, tags
from shiny import Inputs, Outputs, Session, module, render, ui

from explainers.core.errors import InputError
from explainers.inspection.fairness import (
    MAX_GROUP_COUNT,
    Fairness,
    assign_groups,
    counterpart,
    fairness,
    flip_attribute,
)
from explainers.narratives.formatting import format_score
from explainers.studies.study import Study
from limewood import figures
from limewood.app import url_schema as url
from limewood.app.forest.common import OTHER_CASE_KEY, can_reveal_truth, render_reveal_prompt, restrict_to_view
from limewood.app.kit.downloads import make_csv_link
from limewood.app.kit.input_bindings import TextGetter
from limewood.app.kit.jobs import Task
from limewood.app.kit.url_keys import TextKey
from limewood.app.page import Page, make_content_area
from limewood.app.result_card import CardContent, CardTask, make_plot_tile, render_result, render_status
from limewood.app.state import State, Suspects
from limewood.app.status import status_ui
from limewood.app.widgets import make_text_input, select
from limewood.figures.common.theme import format_class_suffix
from limewood.markup.blocks import card, go_to, render_case_link, render_notes, render_row, render_table
from limewood.markup.tables import render_rates_table

ATTRIBUTE_KEY = TextKey("forest.attribute")
HIDDEN_TRUTH_NOTE = "The truth is hidden while you present, and with it the figures that need it."
CARDINALITY_SAMPLE_SIZE = 5000  # Distinct values are counted in only this many rows.
MAX_PROXY_COUNT = 10
DOWNLOADS = {
    "rates_csv": "rates-by-group.csv",
    "contributions_csv": "contributions-by-group.csv",
    "proxies_csv": "stand-ins.csv",
}


def get_attribute_choices(study: Study) -> dict[str, str]:
    """Return the titles of the columns that can group the cases, except the truth, by increasing cardinality."""
    truth_column = None if study.truth is None else study.truth.name
    sample = study.cases.iloc[:CARDINALITY_SAMPLE_SIZE]
    cardinalities = {name: column.nunique() for name, column in sample.items() if name != truth_column}
    numeric_features = {feature.name for feature in study.schema if feature.levels is None and not feature.date_encoder}
    usable = [
        name
        for name, cardinality in cardinalities.items()
        if cardinality > 1 and (cardinality <= MAX_GROUP_COUNT or name in numeric_features)
    ]
    if not usable:
        raise InputError(f"No column divides these cases into groups: none has 2 to {MAX_GROUP_COUNT} distinct values.")
    usable.sort(key=cardinalities.__getitem__)
    return {name: study.schema[name].title if name in study.features else name for name in usable}


def compute_groups_card(study: Study, attribute: str, label: str | None, suspects: Suspects) -> CardContent[Fairness]:
    """Compare the groups of `attribute` for the class `label`, and plot the features that are proxies for it."""
    result = fairness(study, attribute, label=label)
    top_proxies = result.proxies[:MAX_PROXY_COUNT]
    return CardContent(
        result,
        contributions=figures.plot_group_contributions(result, suspects),
        proxies=figures.ranked_bars(study, top_proxies, "Cramér's V, corrected for chance", suspects),
        rates_csv=_get_rate_table(result),
        contributions_csv=result.contributions,
        proxies_csv=result.proxies.rename_axis("feature").to_frame("cramers_v"),
    )


def _get_rate_table(result: Fairness) -> pd.DataFrame:
    return result.rates.rename_axis("group").reset_index()


@module.ui
def groups_ui() -> Tag:
    hint = "Where the marks lie apart, that feature drives the gap."
    contributions = make_plot_tile("contributions", "Mean contributions", hint, "Mean contributions by group")
    hint = "0 is no more than chance gives; 1 gives the group away."
    proxies = make_plot_tile("proxies", "Features that stand in for it", hint, "Stand-ins for the attribute")
    links = render_row(
        make_csv_link("rates_csv", "Rates as CSV"),
        make_csv_link("contributions_csv", "Contributions as CSV"),
        make_csv_link("proxies_csv", "Stand-ins as CSV"),
    )
    return card(
        "Groups",
        render_row(select("attribute", "Attribute")),
        status_ui("listing"),
        status_ui("status"),
        ui.output_ui("rates"),
        render_row(contributions, proxies, css_class="columns"),
        links,
        read="Gaps between groups are a reason to look closer; they prove neither fairness nor its lack.",
    )


@module.server
def groups_server(input: Inputs, output: Outputs, session: Session, state: State) -> TextGetter:
    """Serve the card, and return a calc of the selected attribute."""

    @render_status("listing")
    def attributes() -> Task[dict[str, str]]:
        # Only a study that has its truth knows which column to exclude.
        return partial(get_attribute_choices, state.get_cohort_with_truth())

    attribute = state.controls.select("attribute", ATTRIBUTE_KEY, attributes)

    @render_result(plots=["contributions", "proxies"], downloads=DOWNLOADS)
    def content() -> CardTask[Fairness]:
        return partial(compute_groups_card, state.revealed_cohort(), attribute(), state.label(), state.get_suspects())

    @render.ui
    def rates() -> TagList:
        result = content().result
        table = render_rates_table(_get_rate_table(result), "Rates by group")
        notes = [f"Scores and rates are for “{result.study.get_class_title(result.output)}”.", *result.notes]
        reveal_prompt = render_reveal_prompt(HIDDEN_TRUTH_NOTE) if can_reveal_truth(state) else None
        return TagList(table, render_notes(notes), reveal_prompt)

    return attribute


def _render_counterpart(study: Study, case: str, attribute: str, output_index: int) -> Tag:
    """Return the sentence that compares `case` with the most similar case in another group of `attribute`."""
    other = counterpart(study, case, attribute)
    group_by_case = assign_groups(study, attribute)
    scores = pd.Series(study.source_study.scores[:, output_index], study.source_study.ids)
    class_suffix = format_class_suffix(study, output_index)
    return tags.p(
        f"Case {case} ({group_by_case[case]}) scores {format_score(study, scores[case])}{class_suffix}. ",
        "The most similar case in another group is ",
        render_case_link(other, f"case {other}"),
        f" ({group_by_case[other]}), which scores {format_score(study, scores[other])}. ",
        go_to("Compare the two", {url.FOREST_VIEW: "two", OTHER_CASE_KEY: other}, "secondary"),
    )


def compute_case_card(study: Study, case: str, attribute: str, output_index: int) -> CardContent[str]:
    """Compare `case` with the most similar case in another group of `attribute`.

    If `attribute` is a feature, also tabulate the scores of `case` with only that feature changed.
    """
    comparison = _render_counterpart(study, case, attribute, output_index)
    if attribute not in study.features:
        note = f"The model does not see {attribute}, so changing it alone changes nothing."
        return CardContent(case, summary=[comparison, render_notes([note])])
    flips = flip_attribute(study, case, attribute, label=study.get_class_label(output_index))
    table = render_table(flips, "The score with only the attribute changed", highlighted=flips.index == 0)
    return CardContent(case, summary=[comparison, tags.h3(f"With only {attribute} changed"), table])


@module.ui
def one_case_ui() -> Tag:
    return card("One case", render_row(make_text_input("case", "Case")), ui.output_ui("summary"), status_ui("status"))


@module.server
def one_case_server(input: Inputs, output: Outputs, session: Session, state: State, attribute: TextGetter) -> None:
    state.bind_case_input("case")

    @render_result(markup=["summary"])
    def content() -> CardTask[str]:
        return partial(compute_case_card, state.cohort(), state.case(), attribute(), state.get_output_index())


@module.ui
def fairness_ui() -> Tag:
    return make_content_area(groups_ui("groups"), one_case_ui("one"))


@module.server
def fairness_server(input: Inputs, output: Outputs, session: Session, state: State) -> None:
    attribute = groups_server("groups", state)
    state.address.set_resolver(ATTRIBUTE_KEY, restrict_to_view(state, "fairness", attribute))
    one_case_server("one", state, attribute)


FAIRNESS = Page("fairness", "Fairness", fairness_ui, fairness_server, [ATTRIBUTE_KEY])
