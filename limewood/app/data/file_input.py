"""A file input that stores its upload in the browser's workspace."""

import shutil
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path, PureWindowsPath

from htmltools import Tag, TagChild, tags
from shiny import Inputs, Outputs, Session, module, reactive, render, ui
from shiny.types import FileInfo, SilentException

from explainers.core.errors import InputError
from limewood.app.uploads.store import UploadSession
from limewood.app.widgets import conditions, when

PathGetter = Callable[[], Path | None]
MAX_FILE_NAME_LENGTH = 60


def require_path(get_path: PathGetter) -> Path:
    """Return the result of `get_path`. If that is None, raise SilentException, as `req` does."""
    path = get_path()
    if path is None:
        raise SilentException
    return path


def sanitize_file_name(raw_name: str) -> str:
    """Return the last component of the client-supplied `raw_name`, truncated and with unsafe characters replaced."""
    base_name = PureWindowsPath(raw_name).name
    name = "".join(character if character.isalnum() or character in " ._-()" else "_" for character in base_name)
    return name[-MAX_FILE_NAME_LENGTH:].strip(". ") or "file"


def get_received_path(upload: FileInfo) -> Path:
    """Return the path at which Shiny stored `upload`. Raise InputError if that is not in Shiny's upload directory."""
    path = Path(upload["datapath"]).resolve()
    if not _is_shiny_upload(path):
        raise InputError(f"The file {upload['name']!r} was not received. Choose it again.")
    return path


def _is_shiny_upload(path: Path) -> bool:
    """Return whether `path` is a file in Shiny's upload directory. A client can send any value as the path."""
    session_directory = path.parent.parent
    is_temporary = session_directory.parent == Path(tempfile.gettempdir()).resolve()
    return is_temporary and session_directory.name.startswith("fileupload-") and path.is_file()


@module.ui
def file_input_ui(hint: str, *children: TagChild) -> Tag:
    return tags.div(
        ui.output_ui("input_field"),
        tags.p(hint, class_="note"),
        ui.output_ui("error"),
        *children,
        when("has_file", ui.input_action_button("remove", "Remove", class_="secondary")),
        class_="file-input",
    )


@module.server
def file_input_server(
    input: Inputs, output: Outputs, session: Session, uploads: UploadSession, title: str, suffixes: Iterable[str] = ()
) -> PathGetter:
    """Store each upload in the workspace, and return a reactive getter of its path, which is None without a file.

    Each upload gets a new path, so a file of the same name also invalidates the getter.
    """
    workspace = uploads.workspace
    path: reactive.Value[Path | None] = workspace.get_form_value(session.ns("path"), None)
    error_message = reactive.value("")

    def replace_file(new_path: Path | None) -> None:
        if old_path := path():
            shutil.rmtree(old_path.parent, ignore_errors=True)
        path.set(new_path)
        error_message.set("")
        workspace.update_usage()

    @render.ui
    @reactive.event(input.remove, workspace.discard_count, ignore_none=False)
    def input_field() -> Tag:
        """Render the input again after a removal, because Shiny cannot clear a file input."""
        name = stored_path.name if (stored_path := path()) else "No file"
        return ui.input_file("file", title, accept=list(suffixes), button_label="Choose…", placeholder=name)

    @render.ui
    def error() -> TagChild:
        return tags.p(error_message(), class_="error-message", role="alert") if error_message() else None

    @conditions
    def _get_conditions() -> dict[str, object]:
        return {"has_file": path()}

    @reactive.effect
    @reactive.event(input.file)
    def _store_file() -> None:
        try:
            upload = input.file()[0]
            received_path = get_received_path(upload)
            uploads.release_bytes(received_path.stat().st_size)
            # The name is kept because readers infer the format from it.
            replace_file(
                received_path.replace(workspace.directory.create_subdirectory() / sanitize_file_name(upload["name"]))
            )
        except InputError as input_error:
            error_message.set(str(input_error))
        except OSError:
            error_message.set("The file could not be stored.")

    @reactive.effect(priority=1)
    @reactive.event(input.remove)
    def _remove_file() -> None:
        replace_file(None)

    return path.get
