"""The cards that preview the uploaded table and cases, edit the columns, and open the study."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from htmltools import Tag, TagChild, TagList, tags
from shiny import Inputs, Outputs, Session, module, reactive, render, req, ui
from shiny.types import SilentException

from explainers.core.errors import InputError, format_list
from explainers.core.formatting import format_count
from explainers.core.messages import render_message
from explainers.core.schema import match_columns
from explainers.sources.manifest import Manifest
from explainers.sources.source import StudySource
from explainers.studies.construction.column_roles import ColumnGuess
from limewood.app import url_schema as url
from limewood.app.data.file_input import require_path
from limewood.app.data.study_opener import bind_open_button
from limewood.app.data.table_upload import manifest_builder
from limewood.app.data.table_upload.column_editor import ColumnEditorState, editor_server, editor_ui
from limewood.app.data.table_upload.manifest_builder import ColumnChoices, TablePreview, UploadedFiles
from limewood.app.data.table_upload.table_form import TableForm, bind_form_field
from limewood.app.kit.input_bindings import bind_select_input
from limewood.app.kit.jobs import Task
from limewood.app.result_card import render_status
from limewood.app.state import State
from limewood.app.status import status_ui
from limewood.app.uploads.workspace import Workspace
from limewood.app.widgets import Replaceable, conditions, make_distinct_calc, make_pagination_choices, select, when
from limewood.markup import blocks
from limewood.markup.blocks import card, render_row

SCORER_TITLES = {"": "fit a forest", "rtrees": "rtrees, the published forest"}
COLUMNS_PER_PAGE = 40


def _render_table_notes(table: TablePreview) -> Tag | None:
    size = f"{format_count(table.row_count, 'row')} and {format_count(table.head.shape[1], 'column')}."
    return blocks.render_notes([size, *table.notes])


@module.ui
def columns_ui() -> TagList:
    controls = render_row(
        select("target", "Column to predict"),
        when("no_model", select("scorer", "Score with", SCORER_TITLES)),
        when("has_pages", select("start", "Show columns")),
        ui.input_action_button("open", "Open this study", class_="primary", disabled=True),
        css_class="inline-row column-controls",
    )
    columns_card = card(
        "2. Columns",
        when("empty", tags.p("Choose a table above.", class_="note")),
        status_ui("reading"),
        when("has_preview", controls),
        ui.output_ui("error"),
        status_ui("opening"),
        ui.output_ui("size"),
        ui.output_ui("editor"),
        read="Check each column's type and role, then open the study.",
    )
    return TagList(columns_card, cases_ui("cases"))


@module.server
def columns_server(input: Inputs, output: Outputs, session: Session, state: State, form: TableForm) -> None:
    """Serve the "Columns" and "Cases" cards for the files and options in `form`."""
    workspace = state.uploads.workspace
    choices = workspace.get_form_value(session.ns("choices"), ColumnChoices())
    choices_table_name = workspace.get_form_value(session.ns("table_name"), "")
    scorer = bind_form_field(workspace, "scorer")
    editor_slot = Replaceable()

    @render_status("reading")
    def table() -> Task[TablePreview]:
        cases_sheet = form.cases_sheet()
        cases_path = form.cases() if cases_sheet else None  # Otherwise a new file of cases would reload the table.
        path = require_path(form.table)
        return partial(manifest_builder.read_table_preview, path, form.reading(), cases_path, cases_sheet)

    def is_rtrees_selected() -> bool:
        return not form.model() and scorer() == "rtrees"

    @reactive.calc
    def required_columns() -> list[str]:
        """The columns that the uploaded model or rtrees requires, or an empty list if any columns will do."""
        if form.model():
            return match_columns(table().head, form.model_columns(), "The table")
        return manifest_builder.match_rtrees_columns(table()) if is_rtrees_selected() else []

    @reactive.calc
    def columns() -> dict[str, ColumnGuess]:
        """Each column's type and role. While the model is loading or invalid, its requirements are ignored."""
        with suppress(InputError, SilentException):
            return choices().resolve_columns(table(), required_columns(), has_model=bool(form.model()))
        return choices().resolve_columns(table(), [])

    def get_target() -> str:
        return choices().target if choices().target in table().guesses else ""

    def set_target(name: str) -> None:
        choices.set(replace(choices(), target=name))

    def get_files() -> UploadedFiles:
        return UploadedFiles(require_path(form.table), form.cases(), form.model())

    @reactive.calc
    def manifest() -> Manifest:
        """The study.toml content for the current choices. It is not computed until there is a target or a model."""
        if required_columns():
            manifest_builder.check_roles(columns(), required_columns())
        req(get_target() or form.model() or is_rtrees_selected())
        content = form.settings() | {"columns": choices().to_manifest_entries(columns())}
        if case_id := get_case_id():
            content["columns"][case_id] = {"role": "id"}
        if is_rtrees_selected():
            content["models"] = {"rtrees": "rtrees"}
        return manifest_builder.build_manifest(get_files(), form.reading(), content, form.cases_sheet())

    def prepare_study() -> Task[tuple[StudySource, Path]]:
        with suppress(InputError):  # The `error` output displays the message.
            return partial(_load_study, manifest(), get_files(), workspace)
        raise SilentException

    def show_study(result: tuple[StudySource, Path]) -> None:
        state.address.go({url.STUDY: workspace.set_table_study(*result), url.PAGE: "explain", url.DATA_VIEW: "study"})

    get_case_id = cases_server("cases", workspace, form, table, columns)
    form_values = (form.table, form.cases, form.model, form.reading, form.cases_sheet, form.settings)
    bind_open_button(input.open, prepare_study, show_study, choices, *form_values, is_rtrees_selected, get_case_id)
    bind_select_input(
        "target", lambda: {"": "Choose…"} | {name: name for name in table().guesses}, get_target, set_target
    )

    @reactive.calc
    def page_choices() -> dict[str, str]:
        return make_pagination_choices(len(table().guesses), COLUMNS_PER_PAGE)

    @reactive.effect
    def _update_page_choices() -> None:
        ui.update_select("start", choices=page_choices())

    @reactive.calc
    def start_index() -> int:
        return int(input.start()) if len(page_choices()) > 1 and input.start() in page_choices() else 0

    @conditions
    def _get_conditions() -> dict[str, object]:
        with suppress(SilentException):
            return {"has_preview": table(), "no_model": not form.model(), "has_pages": len(page_choices()) > 1}
        return {"empty": not form.table()}

    @render.ui
    def size() -> TagChild:
        """The table's row and column counts, and the reader's notes."""
        return _render_table_notes(table())

    @render.ui
    async def editor() -> Tag:
        names = list(table().guesses)[start_index() :][:COLUMNS_PER_PAGE]
        return await editor_slot.replace(editor_ui, editor_server, ColumnEditorState(table(), names, choices, columns))

    @render.ui
    def error() -> TagChild:
        try:
            manifest()
        except InputError as input_error:
            return tags.p(render_message(input_error, "dashboard"), class_="error-message", role="alert")
        except SilentException:  # Propagating this would leave the previous message displayed.
            pass
        return None

    @reactive.effect
    def _update_open_button() -> None:
        is_ready = False
        with suppress(InputError, SilentException):
            is_ready = bool(manifest())
        ui.update_action_button("open", disabled=not is_ready)

    @reactive.effect(priority=1)
    @reactive.event(form.table_name)
    def _reset_choices_for_new_table() -> None:
        if choices_table_name() != form.table_name():
            choices_table_name.set(form.table_name())
            choices.set(ColumnChoices())
            scorer.set("")


def _load_study(manifest: Manifest, files: UploadedFiles, workspace: Workspace) -> tuple[StudySource, Path]:
    """Load the study in a new directory of `workspace`, and return its source and that directory."""
    directory = workspace.directory.create_subdirectory()
    return manifest_builder.create_private_source(manifest, files, directory), directory


@module.ui
def cases_ui() -> Tag:
    id_select = when("has_ids", render_row(select("id", "Id column"), css_class="inline-row column-controls"))
    body = card(
        "3. Cases", status_ui("status"), id_select, ui.output_ui("preview"), read="The first rows, as they are read."
    )
    return when("has_cases", body)


@module.server
def cases_server(
    input: Inputs,
    output: Outputs,
    session: Session,
    workspace: Workspace,
    form: TableForm,
    get_table: Callable[[], TablePreview],
    get_columns: Callable[[], dict[str, ColumnGuess]],
) -> Callable[[], str]:
    """Serve the preview of the cases, and return a reactive getter of the selected id column.

    The id column is chosen among the columns that only the cases have. The getter returns "" for the default.
    """

    def has_cases() -> bool:
        return bool(form.cases() or form.cases_sheet())

    @render_status()
    def cases() -> Task[TablePreview]:
        req(has_cases())
        files = UploadedFiles(require_path(form.table), form.cases(), model=None)
        return partial(manifest_builder.read_cases_preview, files, form.reading(), form.cases_sheet(), get_table())

    @make_distinct_calc
    def id_choices() -> dict[str, str]:
        """The id column's options, with "" for the default. Empty if the table has an id or there is no candidate."""
        with suppress(SilentException):
            if cases().id_candidates and all(column.role != "id" for column in get_columns().values()):
                default = cases().guessed_id
                return {"": default or "row number"} | {name: name for name in cases().id_candidates if name != default}
        return {}

    selected_id = workspace.get_form_value(session.ns("id"), "")

    @make_distinct_calc
    def get_case_id() -> str:
        return selected_id() if selected_id() in id_choices() else ""

    def set_case_id(name: str) -> None:
        selected_id.set(name)

    bind_select_input("id", id_choices, get_case_id, set_case_id)

    @conditions
    def _get_conditions() -> dict[str, object]:
        return {"has_cases": has_cases() and get_table(), "has_ids": id_choices()}

    @render.ui
    def preview() -> TagList:
        features = [name for name, column in get_columns().items() if column.role == "feature"]
        missing_columns = manifest_builder.find_missing_columns(features, cases())
        return TagList(
            _render_table_notes(cases()),
            tags.p(f"The cases lack {format_list(missing_columns)}.", class_="warning") if missing_columns else None,
            blocks.render_table(cases().head.iloc[:, :COLUMNS_PER_PAGE], "The first cases").add_class("preview-rows"),
        )

    return get_case_id
