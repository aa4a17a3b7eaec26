"""The guided tour of presenter mode: a sequence of stops, each of which displays one example case."""

import json
from dataclasses import dataclass

from htmltools import Tag, tags
from shiny import Inputs, Outputs, Session, module, reactive, render, req, ui

from explainers.cases.guided_tour import TourStop, tour
from explainers.core.formatting import format_count
from explainers.sources.source import StudySource, get_twin_name
from explainers.studies.study import Study
from limewood.app import url_schema as url
from limewood.app.components.stepper import make_stepper, on_step
from limewood.app.components.study_variant_switch import make_model_changes
from limewood.app.explain.case_picker import FILTER_KEY
from limewood.app.kit.jobs import Task
from limewood.app.kit.url_keys import TextKey
from limewood.app.result_card import render_status
from limewood.app.state import State
from limewood.app.status import status_ui
from limewood.app.widgets import conditions, make_distinct_calc, when
from limewood.markup.blocks import card, go_to

STOP_KEY = TextKey("explain.stop", reset_by=[url.STUDY])  # The number of the latest stop, from 1.
TOUR_STUDY_KEY = TextKey("explain.tour")  # The study variant in which the tour started.
KEYS_RESTORED_AFTER_TOUR = (*url.LIME_KEYS.values(), FILTER_KEY, STOP_KEY, TOUR_STUDY_KEY)


@dataclass(frozen=True)
class TourSource:
    """The inputs of a tour. They stay the same while a stop displays the study's other variant."""

    study_key: str
    source: StudySource
    variant_source: StudySource | None
    model: str
    threshold: float | None

    def find_stops(self) -> list[TourStop]:
        study = self._load_study(self.source)
        return tour(study, self._load_study(self.variant_source) if self.variant_source else None)

    def _load_study(self, source: StudySource) -> Study:
        study = source.get_study(self.model)
        return study if study.threshold == self.threshold else study.with_threshold(self.threshold)

    def get_study_key(self, stop: TourStop) -> str:
        """Return the key of the study variant that `stop` displays."""
        return get_twin_name(self.study_key) if stop.on_twin else self.study_key

    def get_url_changes(self, stop: TourStop, number: int, label: str) -> dict[str, str]:
        """Return the URL changes that open `stop`, which has the given `number`, for the class `label`."""
        changes: dict[str, str] = {STOP_KEY: str(number), url.CASE: stop.case}
        changes |= {url.EXPLAIN_VIEW: "plots", FILTER_KEY: "all"}
        if self.variant_source:
            changes |= {TOUR_STUDY_KEY: self.study_key, url.STUDY: self.get_study_key(stop), url.LABEL: label}
            changes |= make_model_changes(self.model, self.threshold)
        return changes | stop.settings.to_text()


def _get_tour_source(state: State) -> TourSource:
    """Return the inputs of the tour, for the study variant in which it started."""
    study = state.study_with_truth()
    study_key = state.address[url.STUDY]
    variant_key = get_twin_name(study_key)
    if variant_key and state.address[STOP_KEY] and state.address[TOUR_STUDY_KEY] == variant_key:
        study_key, variant_key = variant_key, study_key
    source = state.sources().get(study_key) or state.get_source()  # An upload is not among the server's sources.
    return TourSource(study_key, source, state.sources().get(variant_key), study.metadata.model, study.threshold)


@module.ui
def tour_ui() -> Tag:
    return card(
        "Tour",
        when("stops", make_stepper("stop", ui.output_ui("numbers", inline=True))),
        ui.output_ui("description"),
        status_ui("status"),
        css_class="tour",
    )


@module.server
def tour_server(input: Inputs, output: Outputs, session: Session, state: State) -> None:
    tour_source = make_distinct_calc(lambda: _get_tour_source(state))

    @render_status()
    def stops() -> Task[list[TourStop]]:
        return tour_source().find_stops

    @reactive.calc
    def current_number() -> int:
        """The number of the displayed stop, from 1, or 0 if the selected case is not on the tour."""
        case_stops = {n: stop for n, stop in enumerate(stops(), 1) if stop.case == state.address[url.CASE]}
        url_number = next((n for n in case_stops if str(n) == state.address[STOP_KEY]), 0)
        if not url_number or is_stop_study_open(case_stops[url_number]):
            return url_number
        return next((n for n, stop in case_stops.items() if is_stop_study_open(stop)), url_number)

    def get_last_number() -> int:
        """Return the number of the latest stop, which selecting another case does not reset; 0 before the first."""
        return next((n for n in range(1, len(stops()) + 1) if str(n) == state.address[STOP_KEY]), 0)

    def is_stop_study_open(stop: TourStop) -> bool:
        return tour_source().get_study_key(stop) == state.address[url.STUDY]

    def get_url_changes(stop: TourStop, number: int) -> dict[str, str]:
        return tour_source().get_url_changes(stop, number, state.address[url.LABEL])

    conditions(lambda: {"stops": state.is_presenting() and stops()})

    @render.ui
    def numbers() -> list[Tag]:
        buttons = []
        for number, stop in enumerate(stops(), 1):
            attributes = {"aria_label": f"Stop {number}", "aria_pressed": json.dumps(number == current_number())}
            buttons.append(go_to(str(number), get_url_changes(stop, number), "stop", **attributes))
        return buttons

    @render.ui
    def description() -> Tag:
        if not stops():
            return tags.p("A tour needs two classes and cases whose truth is known.", class_="note")
        if not current_number() and (last_number := get_last_number()):
            return tags.p(f"This case is not on the tour. Press → to go on, or ← to return to stop {last_number}.")
        if not current_number():
            return tags.p(f"{format_count(len(stops()), 'stop')}, picked from the data. Press → to begin.")
        stop = stops()[current_number() - 1]
        if not is_stop_study_open(stop):
            return tags.p(f"This stop's case, {state.study().metadata.edition}. Press → to go on.")
        if state.is_truth_hidden():
            return tags.p(f"{stop.question} Read the plots, then reveal the truth.")
        return tags.p(tags.b(f"{stop.title}. "), stop.text)

    @on_step
    def _step_to_stop(step: int) -> None:
        req(stops())
        # From a case that is not on the tour, ← returns to the latest stop.
        target = current_number() + step if current_number() else get_last_number() + max(step, 0)
        target = (target - 1) % len(stops()) + 1
        state.address.go(get_url_changes(stops()[target - 1], target))
