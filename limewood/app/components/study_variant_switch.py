"""The switch between the published and the corrected variant of a study, which displays the score under each."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

from htmltools import Tag, TagChild, tags
from shiny import Inputs, Outputs, Session, module, render, ui
from shiny.types import SilentException

from explainers.sources.source import StudySource, get_twin_name
from explainers.studies.study import Study
from limewood.app import url_schema as url
from limewood.app.kit.background import Background
from limewood.app.kit.jobs import Task
from limewood.app.state import State
from limewood.markup.blocks import go_to

Precompute = Callable[[Study], object]


def get_preserved_view(state: State) -> dict[str, str]:
    """Return the current text of the URL keys that a change of study resets, but that both variants share.

    What-if edits are excluded, because their values are in the units of one variant.
    """
    return {key: state.address.get_text(key) for key in state.address.get_dependent_keys(url.STUDY) if key != url.EDITS}


def make_model_changes(model: str, threshold: float | None) -> dict[str, str]:
    """Return the URL changes that set `model` and `threshold`, whose defaults can differ between the variants."""
    return {url.MODEL: model, url.THRESHOLD: "" if threshold is None else str(threshold)}


def get_variant_changes(state: State) -> dict[str, str]:
    """Return the URL changes that open the current study's other variant on the same model, case and view."""
    changes = {**get_preserved_view(state), url.STUDY: get_twin_name(state.address[url.STUDY])}
    with suppress(SilentException):  # The study is still loading or has failed to, so its defaults are unknown.
        changes |= make_model_changes(state.study().metadata.model, state.study().threshold)
        changes[url.CASE] = state.get_requested_case()
    return changes


def _load_variant(source: StudySource, model: str, precompute: Precompute) -> Study:
    """Return the study of `source` for `model` without its truth, after calling `precompute` on it."""
    study = source.get_study(model).without_truth()
    precompute(study)
    return study


@module.ui
def variant_switch_ui() -> Tag:
    return ui.output_ui("switch", class_="variant-switch")


@module.server
def variant_switch_server(
    input: Inputs,
    output: Outputs,
    session: Session,
    state: State,
    precompute: Precompute,
    format_score: Callable[[Study], str],
) -> None:
    """Fill the switch, if the study has another variant.

    `format_score` returns the current view's score in a study. It runs on the event loop, so `precompute`, which
    receives the other variant in a thread, must cache whatever is slow in it.
    """

    @Background
    def variant() -> Task[Study]:
        source = state.sources()[get_twin_name(state.address[url.STUDY])]
        return partial(_load_variant, source, state.loaded_study().study.metadata.model, precompute)

    @render.ui
    def switch() -> Tag | None:
        variant_key = get_twin_name(state.address[url.STUDY])
        if variant_key not in state.sources():
            return None
        study = state.study()
        current_label = _render_variant_label(study, format_score(study))
        variant_label = _render_variant_label(variant(), format_score(variant()))
        buttons = [
            go_to(current_label, {}, "variant-option", aria_pressed="true"),
            go_to(variant_label, get_variant_changes(state), "variant-option", aria_pressed="false"),
        ]
        if study.metadata.corrected:
            buttons.reverse()
        return tags.div(buttons, {"role": "group", "aria-label": "The score as published and corrected"})


def _render_variant_label(study: Study, score: str) -> TagChild:
    return [f"{study.metadata.edition} ", tags.b(score)]
