"""The card that exports the explanations of all cases, the model report and the study."""

import codecs
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from htmltools import Tag, tags
from shiny import Inputs, Outputs, Session, module, render, ui
from shiny.types import SilentException

from explainers.bullets.lands import has_scans
from explainers.methods.batch import write_explanations
from explainers.methods.registry import METHODS, get_available_methods
from explainers.methods.results import Method
from explainers.sources.scans import save_scans
from explainers.studies.study import Study
from limewood.app.components.model_report_button import model_report_server, model_report_ui
from limewood.app.kit.downloads import render_download
from limewood.app.state import State
from limewood.app.widgets import conditions, when
from limewood.markup.blocks import card, render_row

REASON_CODE_COUNT = 3


def prepare_csv(state: State, methods: list[str] | None, **options: Any) -> Callable[[], Path]:
    """Return a task that writes the cohort's explanations to a temporary CSV file, and returns its path.

    `methods` and `options` are passed to `write_explanations`.
    """
    study, label = state.cohort(), state.label()

    def write_csv() -> Path:
        path = state.uploads.directory.create_subdirectory() / "explanations.csv"
        with path.open("wb") as file:
            file.write(codecs.BOM_UTF8)  # Excel detects UTF-8 by this mark.
            write_explanations(study, file, methods, label=label, **options)
        return path

    return write_csv


@module.ui
def method_download_ui(study: Study, method: Method) -> Tag:
    return ui.download_button("csv", f"{method.get_title(study)} as CSV")


@module.server
def method_download_server(input: Inputs, output: Outputs, session: Session, state: State, method: Method) -> None:
    @render_download(f"all-cases-{method.key}.csv")
    def csv() -> Callable[[], Path]:
        return prepare_csv(state, [method.key], settings=state.settings() if "settings" in method.options else None)


@module.ui
def export_ui() -> Tag:
    save_controls = render_row(
        ui.download_button("study", "Save the study", class_="primary"),
        tags.p("Unpack it, then run ", tags.code("limewood serve study"), "."),
    )
    return card(
        "Take it with you",
        ui.output_ui("explanations"),
        render_row(model_report_ui("report"), ui.download_button("reasons", "Reason codes as CSV")),
        when("can_save", save_controls),
        read="Every case's explanation, with the current cohort and settings.",
        css_class="export-card",
    )


@module.server
def export_server(input: Inputs, output: Outputs, session: Session, state: State) -> None:
    for method in METHODS:
        method_download_server(method.key, state, method)

    @render.ui
    def explanations() -> Tag:
        study = state.study()
        return render_row([method_download_ui(method.key, study, method) for method in get_available_methods(study)])

    model_report_server("report", state)

    @render_download("reasons.csv")
    def reasons() -> Callable[[], Path]:
        """Export each case's reason codes: its top `REASON_CODE_COUNT` features."""
        return prepare_csv(state, None, top=REASON_CODE_COUNT)

    @conditions
    def _get_conditions() -> dict[str, object]:
        state.loaded_study()
        return {"can_save": state.get_source().make_archive or has_scans(state.study())}

    @render_download("study.zip")
    def study() -> Callable[[], bytes | Path]:
        """Save the study as a zip. Only a changed threshold is saved, since it overrides the model's decision rule."""
        current_study = state.study_with_truth()
        if has_scans(current_study):
            return lambda: save_scans(current_study, state.uploads.directory.create_subdirectory() / "study.zip")
        make_archive = state.get_source().make_archive
        if make_archive is None:
            raise SilentException
        is_changed = current_study.threshold != state.loaded_study().study.threshold
        return partial(make_archive, current_study.metadata.model, current_study.threshold if is_changed else None)
