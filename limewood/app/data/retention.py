"""The card that states how long uploads are kept and how much space they use, and discards them."""

from htmltools import Tag, tags
from shiny import Inputs, Outputs, Session, module, reactive, render, ui

from limewood.app import url_schema as url
from limewood.app.state import State
from limewood.app.uploads.limits import BYTES_PER_MB, format_megabytes
from limewood.app.uploads.workspace import STUDY_KEY_PREFIX
from limewood.app.widgets import conditions, when
from limewood.markup.blocks import card, render_row

CONFIRMATION = "Delete all your uploaded scans, tables and models from the server, with their adjustments?"


@module.ui
def retention_ui() -> Tag:
    confirmation = render_row(
        tags.span(CONFIRMATION),
        ui.input_action_button("confirm", "Delete them", class_="secondary destructive"),
        ui.input_action_button("keep", "Keep them", class_="secondary"),
        css_class="inline-row warning",
    )
    return card(
        "Your uploads",
        ui.output_ui("terms"),
        when("can_discard", ui.input_action_button("discard", "Discard my uploads", class_="secondary")),
        when("is_confirming", confirmation),
    )


@module.server
def retention_server(input: Inputs, output: Outputs, session: Session, state: State) -> None:
    workspace = state.uploads.workspace
    limits = state.uploads.limits
    is_confirming = reactive.value(False)

    @render.ui
    def terms() -> Tag:
        """The retention terms. www/uploads.js reads the remaining bytes, to reject an upload before sending it."""
        max_bytes = limits.browser_mb * BYTES_PER_MB
        return tags.p(
            "Only this browser can open them. They survive a reload or a lost connection, and are deleted "
            f"{limits.describe_duration()} after you close the last Limewood tab, or when the server stops. "
            f"You use {format_megabytes(workspace.used_bytes())} of {format_megabytes(max_bytes)}.",
            data_remaining_bytes=int(max_bytes - workspace.used_bytes()),
            class_="note",
        )

    @conditions
    def _get_conditions() -> dict[str, object]:
        has_uploads = workspace.used_bytes() or workspace.undo_list() or workspace.scan_list().bullets
        return {"can_discard": has_uploads and not is_confirming(), "is_confirming": is_confirming()}

    @reactive.effect
    @reactive.event(input.discard)
    def _ask_for_confirmation() -> None:
        is_confirming.set(True)

    @reactive.effect
    @reactive.event(input.keep)
    def _cancel_confirmation() -> None:
        is_confirming.set(False)

    @reactive.effect
    @reactive.event(input.confirm)
    def _discard_uploads() -> None:
        is_confirming.set(False)
        if state.address[url.STUDY].startswith(STUDY_KEY_PREFIX):
            state.address.go({url.STUDY: state.default_study_key}, push_history=False)
        workspace.discard()
