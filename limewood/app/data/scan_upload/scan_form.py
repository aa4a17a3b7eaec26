"""The cards that upload scans, list them for editing, and fetch the example scans."""

from functools import partial

from htmltools import Tag, tags
from shiny import Inputs, Outputs, Session, module, reactive, ui

from explainers.bullets.scans import examples
from explainers.studies.study import Study
from limewood.app import url_schema as url
from limewood.app.data.fetch_banner import bind_fetch_button, install_hamby
from limewood.app.data.retention import retention_server, retention_ui
from limewood.app.data.scan_upload.import_queue import ScanImportQueue
from limewood.app.data.scan_upload.list_editor import ScanListEditor, scan_list_server, scan_list_ui
from limewood.app.data.study_opener import bind_open_button
from limewood.app.kit.jobs import Task
from limewood.app.state import State, load_adjusted_study
from limewood.app.status import status_ui
from limewood.app.widgets import conditions, when
from limewood.markup.blocks import card, render_row

EXAMPLES_NOTE = (
    "Real scans of six bullets of the Hamby study. The first time, this downloads them from GitHub (117 MB)."
)


def _install_examples() -> None:
    install_hamby()
    if not examples.is_installed():
        examples.fetch_scans()


def _make_scan_input(id: str, title: str, hint: str, *accept: str) -> Tag:
    field = ui.input_file(id, title, multiple=True, accept=[*accept], button_label="Choose…", placeholder="No files")
    return tags.div(field, tags.p(hint, class_="note"), class_=f"file-input {id}")


@module.ui
def scan_form_ui() -> Tag:
    directory_hint = "With one folder of .x3p files for each bullet, or just one bullet's"
    scan_inputs = render_row(
        _make_scan_input("directory", "A folder", directory_hint),
        _make_scan_input("files", "Or files", ".x3p files, zips, a saved study or truth.csv", ".x3p", ".zip", ".csv"),
        css_class="columns",
    )
    targeted_files = ui.input_file("targeted_files", "Scans for the list", multiple=True, accept=[".x3p", ".zip"])
    compare_controls = render_row(
        when("can_compare", ui.input_action_button("open", "Compare these bullets", class_="primary")),
        when("needs_bullet", tags.span("A comparison needs two bullets with readable scans.", class_="note")),
    )
    list_card = card(
        "2. Check the bullets",
        status_ui("importing"),
        status_ui("opening"),
        tags.div(targeted_files, class_="targeted-upload"),
        scan_list_ui("list"),
        read="Adjustments and barrels stay with their scans and bullets, whatever you rename, move or add.",
        tools=compare_controls,
        css_class="scan-list-card",
    )
    button = ui.input_action_button("examples", "Open the example scans")
    examples_row = render_row(button, tags.p(EXAMPLES_NOTE, class_="note"))
    examples_card = card("None at hand?", examples_row, status_ui("fetching"))
    return render_row(
        card("1. Add scans", scan_inputs, read="A scan's name gives its land number."),
        list_card,
        render_row(retention_ui("retention"), examples_card, css_class="columns"),
        css_class="stack",
    )


@module.server
def scan_form_server(input: Inputs, output: Outputs, session: Session, state: State) -> None:
    workspace = state.uploads.workspace
    editor = ScanListEditor(workspace)
    queue = ScanImportQueue(state.uploads, editor)

    def prepare_study() -> Task[Study]:
        study = workspace.prepare_scan_study()
        return partial(load_adjusted_study, study.source, "", study.get_adjustments(workspace.scan_list()).to_json())

    def show_study(_: Study) -> None:
        state.address.go({url.STUDY: workspace.scan_study_key, url.PAGE: "bullets", url.DATA_VIEW: "study"})

    bind_open_button(input.open, prepare_study, show_study, workspace.scan_list)
    scan_list_server("list", state, editor)
    retention_server("retention", state)
    examples_view: dict[str, str] = {url.STUDY: examples.DEFAULT_EXAMPLE, url.PAGE: "bullets"}
    bind_fetch_button(input.examples, "fetching", _install_examples, state, examples_view)

    def bind_scan_input(input_id: str) -> None:
        """Import the files of the input `input_id` whenever it changes."""

        @reactive.effect
        @reactive.event(input[input_id])
        def _enqueue() -> None:
            queue.add_upload(input[input_id](), has_target=input_id == "targeted_files")

    for input_id in ("directory", "files", "targeted_files"):
        bind_scan_input(input_id)

    @conditions
    def _get_conditions() -> dict[str, object]:
        scan_list = workspace.scan_list()
        return {"can_compare": scan_list.can_compare(), "needs_bullet": scan_list.scans and not scan_list.can_compare()}
