"""The output that renders the list of scans, and the handler of the user's edits."""

from dataclasses import dataclass
from pathlib import Path

from htmltools import Tag, TagChild, tags
from shiny import Inputs, Outputs, Session, module, reactive, render

from explainers.core.errors import InputError
from explainers.core.messages import render_message
from limewood.app.data.scan_upload.list_markup import render_scan_list
from limewood.app.state import State
from limewood.app.uploads.scan_edits import EditResult, apply_edit
from limewood.app.uploads.scan_list import ScanList
from limewood.app.uploads.workspace import Workspace


@dataclass(frozen=True)
class EditNotice:
    """The outcome of this session's last action. It is shown while `scan_list` is the workspace's list."""

    scan_list: ScanList
    message: str = ""
    warning: str = ""
    error: str = ""
    is_changed: bool = False


class ScanListEditor:
    """One session's selection and notice, for the list that the workspace holds."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._selected_id = reactive.value("", name="selected_id")
        self._notice = reactive.value[EditNotice | None](None, name="notice")

    def get_selected_id(self) -> str:
        """Return the id of the selected bullet, or else of the first one, or "" if there is none."""
        scan_list = self._workspace.scan_list()
        if self._selected_id() in scan_list.bullets:
            return self._selected_id()
        return next((bullet.id for bullet in scan_list.get_sorted_bullets()), "")

    def commit(self, result: EditResult, staging_directory: Path | None = None) -> None:
        """Store the edited list, whose new files are in `staging_directory`, and show the result's messages."""
        is_changed = result.scan_list != self._workspace.scan_list()
        self._selected_id.set(result.bullet_id or self.get_selected_id())
        self._workspace.set_scan_list(result.scan_list, staging_directory)
        warning = " ".join(result.warnings)
        self._notice.set(EditNotice(self._workspace.scan_list(), result.message, warning, is_changed=is_changed))

    def show_error(self, error: InputError) -> None:
        self._notice.set(EditNotice(self._workspace.scan_list(), error=render_message(error, "dashboard")))

    def handle_action(self, action: str, target_id: str, value: str) -> None:
        """Select a bullet, undo the last edit, or pass `action` to `apply_edit`."""
        if action == "select_bullet":
            self._selected_id.set(target_id)
        elif action != "undo":
            try:
                self.commit(apply_edit(self._workspace.scan_list(), action, target_id, value))
            except InputError as error:
                self.show_error(error)
        elif undo_list := self._workspace.undo_list():
            self._workspace.set_scan_list(undo_list, can_undo=False)
            self._notice.set(EditNotice(self._workspace.scan_list(), "The last change is undone."))

    def render_notice(self) -> Tag:
        """Render the last action's outcome, with an Undo button whenever the workspace has an `undo_list`."""
        scan_list = self._workspace.scan_list()
        notice = self._notice()
        if notice is None or notice.scan_list is not scan_list:
            notice = EditNotice(scan_list)
        children: list[TagChild] = []
        message = notice.message
        undo_button = None
        if self._workspace.undo_list():
            undo_button = tags.button("Undo", type="button", class_="secondary", data_action="undo")
            if not notice.is_changed:
                message = f"{message} You can still undo the last change to the list.".lstrip()
        if message:
            children.append(tags.p(tags.span(message), undo_button, class_="outcome"))
        if notice.warning:
            children.append(tags.p(notice.warning, class_="warning"))
        if notice.error:
            children.append(tags.p(notice.error, class_="error-message", role="alert"))
        return tags.div(children, id="scan-list-notice", role="status")


@module.ui
def scan_list_ui() -> Tag:
    return tags.div(id=module.resolve_id("html"), class_="scan-list-editor")


@module.server
def scan_list_server(input: Inputs, output: Outputs, session: Session, state: State, editor: ScanListEditor) -> None:
    acknowledged_count = reactive.value(0)

    @reactive.effect(priority=1)
    @reactive.event(input.html_actions)
    def _handle_actions() -> None:
        """Handle each new action. The browser resends actions until acknowledged, so coalescing loses none."""
        for action in input.html_actions():
            if action["sequence"] > acknowledged_count():
                acknowledged_count.set(action["sequence"])
                editor.handle_action(action["name"], action["target"], action["value"])

    @render.text
    def html() -> str:
        scan_list = state.uploads.workspace.scan_list()
        body = render_scan_list(scan_list, editor.get_selected_id(), show_truth=not state.is_presenting())
        return str(tags.div(editor.render_notice(), body, data_acknowledged=acknowledged_count()))
