"""The Bullets page, which compares two whole bullets."""

from collections.abc import Callable
from functools import partial

import pandas as pd
from htmltools import Tag, TagChild, TagList, tags
from shiny import Inputs, Outputs, Session, module, reactive, render, req, ui

from explainers.bullets.lands import has_lands, has_scans
from explainers.bullets.narratives.scores import GLOSSARY, bullet_words
from explainers.bullets.scores import BulletComparison, bullet_scores, explain_bullets
from explainers.methods.registry import METHODS, get_available_methods
from explainers.methods.shap.explain import SHAP
from explainers.narratives.formatting import DISCLAIMER
from explainers.studies.study import Study
from limewood import figures
from limewood.app import url_schema as url
from limewood.app.components.study_variant_switch import variant_switch_server, variant_switch_ui
from limewood.app.explain.case_header import render_truth_facts
from limewood.app.explain.land_pairs import get_case_pair_name
from limewood.app.kit.downloads import make_csv_link, render_download
from limewood.app.kit.input_bindings import TextGetter, bind_select_input
from limewood.app.kit.jobs import Task
from limewood.app.kit.plot import output_plot
from limewood.app.kit.url_keys import TextKey
from limewood.app.page import Page, make_content_area
from limewood.app.result_card import CardContent, render_result, render_status
from limewood.app.scans.best_phase import best_phase_server, best_phase_ui
from limewood.app.state import State, Suspects
from limewood.app.status import status_ui
from limewood.app.widgets import conditions, make_segmented_control, select, when
from limewood.markup.blocks import card, render_definitions, render_narrative, render_row
from limewood.markup.lands import render_bullet_matrix, render_land_grid, render_lands_diagram
from limewood.reports.bullet import bullet_report

METHOD_KEY = TextKey("bullets.method", "shap")
ADDITIVE_METHODS = {method.key: method.title for method in METHODS if method.is_additive}
NO_ATTRIBUTION_NOTE = (
    "This model's explanations are in log-odds or another inner unit, which does not average to the bullet score, "
    "so the score is not split by feature or by land pair."
)


def compute_comparison(study: Study, pair: str, method: str, suspects: Suspects) -> CardContent[BulletComparison]:
    """Explain the bullet pair named `pair` with the method whose key is `method`, and build the cards' content."""
    comparison = explain_bullets(study, pair, method)
    return CardContent(
        comparison,
        grid=render_land_grid(study, comparison.case_indices, comparison.pair.phase),
        narrative=render_narrative(bullet_words(comparison)),
        phases=figures.plot_phase_means(comparison),
        by_feature=figures.plot_bullet_by_feature(comparison, suspects) if comparison.lands else None,
        by_land=figures.plot_bullet_by_land(comparison) if comparison.lands else None,
        sensitivity=figures.plot_land_sensitivity(comparison),
        known_pairs=figures.plot_known_pairs(comparison),
        csv=lambda: comparison.require_explanation().to_frame(),
        report=lambda: bullet_report(comparison).encode(),
        sensitivity_csv=comparison.without,
    )


@module.ui
def matrix_ui() -> Tag:
    return card(
        "Choose two bullets",
        when("sets", select("set", "Set").add_class("wide")),
        ui.output_ui("matrix"),
        make_csv_link(),
        status_ui("status"),
        read="A cell is a pair's score. Click one.",
    )


@module.server
def matrix_server(input: Inputs, output: Outputs, session: Session, state: State) -> TextGetter:
    """Return a reactive getter of the selected pair's name; by default, the pair of the Explain page's case."""

    @render_status()
    def pairs() -> Callable[[], pd.DataFrame]:
        req(has_lands(state.study()))
        return partial(bullet_scores, state.study())

    @reactive.calc
    def selected_pair() -> str:
        pairs()
        return state.address[url.BULLET_PAIR] or get_case_pair_name(state)

    address = state.address
    address.set_resolver(url.BULLET_PAIR, lambda: selected_pair() if address[url.PAGE] == "bullets" else None)

    @reactive.calc
    def first_pair_by_set() -> pd.Series:
        """Return the name of each set's first pair, preferring pairs of two different bullets."""
        return pairs().sort_values("itself", kind="stable").groupby("set", sort=False)["name"].first()

    @reactive.calc
    def selected_set() -> str:
        return next(iter(pairs()["set"][pairs()["name"] == selected_pair()]), pairs()["set"].iloc[0])

    def select_set(name: str) -> None:
        if name in first_pair_by_set():
            state.address.go({url.BULLET_PAIR: first_pair_by_set()[name]})

    bind_select_input("set", lambda: list(first_pair_by_set().index), selected_set, select_set)

    @conditions
    def _get_conditions() -> dict[str, object]:
        return {"sets": len(first_pair_by_set()) > 1}

    @render.ui
    def matrix() -> Tag:
        return render_bullet_matrix(pairs()[pairs()["set"] == selected_set()], selected_pair())

    @render_download("bullet-scores.csv")
    def csv() -> pd.DataFrame:
        return pairs().reset_index(drop=True)

    return selected_pair


def _render_header() -> Tag:
    actions = tags.div(
        when("attribution", ui.download_button("csv", "CSV")),
        ui.download_button("report", "Save report", class_="primary"),
        class_="actions",
    )
    return tags.div(
        ui.output_ui("facts"), variant_switch_ui("twin"), actions, status_ui("status"), class_="case-header"
    )


def _render_summary_cards() -> Tag:
    phases_plot = output_plot("phases", "The mean score of each phase")
    lands = card(
        "The lands",
        render_row(ui.output_ui("grid"), phases_plot, css_class="grid-and-phases"),
        read="A phase is one way to turn one bullet against the other. "
        "The best phase's mean is the bullet score. Click a land pair to open it.",
    )
    known_pairs = card(
        "Among the known pairs",
        output_plot("known_pairs", "This pair among the known pairs"),
        read="A dot is another pair of this study whose truth is known.",
    )
    left = render_row(lands, when("revealed", known_pairs), css_class="stack")
    return render_row(left, card("In plain words", ui.output_ui("narrative")), css_class="columns wide-left")


def _render_attribution_cards() -> TagList:
    by_feature = card(
        "The score by feature",
        output_plot("by_feature", "The bullet score by feature"),
        read="Each bar adds one feature's part.",
        tools=when("has_methods", make_segmented_control("method", "Method", ADDITIVE_METHODS)),
    )
    by_land = card(
        "The score by land pair",
        output_plot("by_land", "The bullet score by land pair"),
        read="Any land pair above the base adds, even in a non-match.",
    )
    return TagList(
        when("attribution", render_row(by_feature, by_land, css_class="columns")),
        when("no_attribution", tags.p(NO_ATTRIBUTION_NOTE, class_="note")),
    )


@module.ui
def bullets_ui() -> Tag:
    sensitivity = card(
        "If one land were left out",
        output_plot("sensitivity", "The score without each land"),
        make_csv_link("sensitivity_csv"),
        read="The dotted line is the score with all lands. ◇: another phase then leads.",
    )
    glossary = card("Lands, striae and signatures", render_lands_diagram(), render_definitions(GLOSSARY))
    sidebar = render_row(matrix_ui("matrix"), tags.p(DISCLAIMER, class_="warning"), css_class="side-panel sticky")
    best_phase = when("scans", best_phase_ui("best"))
    cards = _render_summary_cards(), best_phase, _render_attribution_cards(), sensitivity, glossary
    return render_row(sidebar, make_content_area(_render_header(), *cards), css_class="with-side-panel")


@module.server
def bullets_server(input: Inputs, output: Outputs, session: Session, state: State) -> None:
    pair = matrix_server("matrix", state)

    def list_methods() -> list[str]:
        """Return the keys of the additive methods. For a logistic model, only SHAP decomposes the probability."""
        model = state.study().model
        if model.linear is not None and model.linear.output_unit != model.unit:
            return [SHAP.key]
        return [method.key for method in get_available_methods(state.study()) if method.is_additive]

    method = state.controls.bind_radio_buttons("method", METHOD_KEY, list_methods)

    @render_result(
        plots=["phases", "known_pairs", "by_feature", "by_land", "sensitivity"],
        markup=["grid", "narrative"],
        downloads={
            "csv": lambda: f"bullets-{pair()}.csv",
            "report": lambda: f"limewood-{pair()}.html",
            "sensitivity_csv": "without-each-land.csv",
        },
    )
    def content() -> Task[CardContent[BulletComparison]]:
        return partial(compute_comparison, state.revealed_study(), pair(), method(), state.get_suspects())

    best_phase_server("best", lambda: content().result)

    @conditions
    def _get_conditions() -> dict[str, object]:
        has_truth = state.revealed_study().truth is not None
        flags: dict[str, object] = {
            "has_methods": len(list_methods()) > 1,
            "revealed": has_truth,
            "scans": has_scans(state.study()),
        }
        if content.status().error_message:  # The method control must stay visible, because another method may succeed.
            return flags | {"attribution": True}
        explanation = content().result.lands
        return flags | {"attribution": explanation, "no_attribution": not explanation}

    @render.ui
    def facts() -> Tag:
        comparison = content().result
        score = tags.span("bullet score ", tags.b(f"{comparison.score:.2f}"))
        items: list[TagChild] = [score, tags.span("no call is made")]
        has_truth = state.study_with_truth().truth is not None
        if has_truth and (state.is_truth_hidden() or isinstance(comparison.pair.truth, str)):
            items += render_truth_facts(state, comparison.pair.truth)
        return tags.div(tags.h2(comparison.title), tags.p(items, class_="facts"), class_="title")

    def format_variant_score(study: Study) -> str:
        """Return the selected pair's bullet score in `study`, which is the published or the corrected variant."""
        scores = bullet_scores(study).set_index("name").score
        return f"{scores[content().result.pair['name']]:.2f}"

    variant_switch_server("twin", state, bullet_scores, format_variant_score)


BULLETS = Page("bullets", "Bullets", bullets_ui, bullets_server, [url.BULLET_PAIR, METHOD_KEY], is_available=has_lands)
