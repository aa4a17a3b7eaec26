"""The card with the file inputs for a table, its cases and a model, and the options for reading them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from htmltools import Tag
from shiny import Inputs, Outputs, Session, module, reactive, ui

from explainers.io.reader import Reading
from explainers.models.serialization.loader import list_model_suffixes
from explainers.sources.manifest import parse_name_list
from limewood.app.data.file_input import PathGetter, file_input_server, file_input_ui, require_path
from limewood.app.data.table_upload.manifest_builder import read_model_columns
from limewood.app.kit.input_bindings import bind_input
from limewood.app.kit.jobs import Task
from limewood.app.kit.url_keys import parse_float
from limewood.app.result_card import render_status
from limewood.app.status import status_ui
from limewood.app.uploads.store import UploadSession
from limewood.app.uploads.workspace import Workspace
from limewood.app.widgets import make_distinct_calc, make_number_input, make_text_input, select
from limewood.markup.blocks import card, render_row

HEADER_TITLES = {"": "check that it is a header", "yes": "is the header", "no": "is data: no header"}
DECIMAL_TITLES = {"": "from the file", ".": "point", ",": "comma"}
TABLE_CONTROL_IDS = ("header", "names", "decimal", "max_year", "sheet", "cases_sheet", "positive", "features")
MODEL_CONTROL_IDS = ("classes", "missing", "rounds")


@dataclass(frozen=True)
class TableForm:
    """Reactive getters of the form's values.

    `table`, `cases` and `model` return the stored files, `settings` returns top-level keys of study.toml, and
    `model_columns` returns the columns that the model uses.
    """

    table: PathGetter
    cases: PathGetter
    model: PathGetter
    table_name: Callable[[], str]
    reading: Callable[[], Reading]
    cases_sheet: Callable[[], str | None]
    settings: Callable[[], dict[str, Any]]
    model_columns: Callable[[], list[str]]


@module.ui
def table_form_ui() -> Tag:
    model_hint = "skops, R's .rds or .rda, XGBoost, LightGBM or CatBoost. Else a forest is fitted"
    files = render_row(
        file_input_ui("table", "CSV, TSV, Excel or Parquet"),
        file_input_ui("cases", "Else a fifth of the table is held out"),
        file_input_ui("model", model_hint, status_ui("status")),
        css_class="columns three",
    )
    fields = render_row(
        select("header", "First row", HEADER_TITLES),
        make_text_input("names", "Column names", "age, sex, …"),
        select("decimal", "Decimal mark", DECIMAL_TITLES),
        make_number_input("max_year", "Latest two-digit year", "such as 2025", min=1000, max=9999, step=1),
        make_text_input("sheet", "Sheet of the table", "the first with a table"),
        make_text_input("cases_sheet", "Sheet of the cases", "in either workbook"),
        make_text_input("classes", "Classes, for the codes 0, 1, …", "from the labels"),
        make_text_input("positive", "Positive class", "the second"),
        make_text_input("features", "Column order, if the model names none", "as in the table"),
        make_number_input("missing", "Missing (XGBoost)", "none"),
        make_number_input("rounds", "Rounds (XGBoost)", "as the model uses", min=1, step=1),
        css_class="table-options",
    )
    return card("1. Files", files, fields)


@module.server
def table_form_server(input: Inputs, output: Outputs, session: Session, uploads: UploadSession) -> TableForm:
    table = file_input_server("table", uploads, "Table")
    cases = file_input_server("cases", uploads, "Cases to explain (optional)")
    model = file_input_server("model", uploads, "Model (optional)", list_model_suffixes())

    table_name = _track_file_name(table)
    fields = {id: bind_form_field(uploads.workspace, id) for id in TABLE_CONTROL_IDS + MODEL_CONTROL_IDS}

    def get_number(control_id: str) -> float | None:
        """Return the field's number, as an int if it is integral, or None if the field is empty."""
        value = parse_float(fields[control_id]())
        return int(value) if value is not None and value.is_integer() else value

    @reactive.calc
    def cases_sheet() -> str | None:
        return fields["cases_sheet"]().strip() or None

    @reactive.calc
    def reading() -> Reading:
        header = {"yes": True, "no": False}.get(fields["header"]())
        names = tuple(parse_name_list(fields["names"]()))
        return Reading(header, names, fields["decimal"]() or None, fields["sheet"]() or None)

    @reactive.calc
    def settings() -> dict[str, Any]:
        classes = parse_name_list(fields["classes"]()) or None
        positive = fields["positive"]().strip() or None
        common = {"classes": classes, "positive": positive, "max_year": get_number("max_year")}
        if not model():
            return common
        order = parse_name_list(fields["features"]()) or None
        return common | {"missing": get_number("missing"), "rounds": get_number("rounds"), "features": order}

    @render_status()
    def model_columns() -> Task[list[str]]:
        return partial(read_model_columns, require_path(model))

    @reactive.effect
    def _load_model_eagerly() -> None:
        model_columns()

    # A new table keeps the options of a loaded model, which would score differently without `missing`.
    _reset_on_replacement(fields, table_name, lambda: TABLE_CONTROL_IDS + (() if model() else MODEL_CONTROL_IDS))
    _reset_on_replacement(fields, _track_file_name(cases), lambda: ("cases_sheet",))
    _reset_on_replacement(fields, _track_file_name(model), lambda: (*MODEL_CONTROL_IDS, "features"))
    return TableForm(table, cases, model, table_name, reading, cases_sheet, settings, model_columns)


def bind_form_field(workspace: Workspace, control_id: str) -> reactive.Value[str]:
    """Return the text of a control of the current module, which the workspace keeps across reloads."""
    value = workspace.get_form_value(module.resolve_id(control_id), "")

    def set_text(text: str) -> None:
        value.set(text)

    # Selects and number fields accept the same update message as text fields.
    bind_input(control_id, value.get, lambda text: ui.update_text(control_id, value=text), set_text)
    return value


def _track_file_name(get_path: PathGetter) -> Callable[[], str]:
    """Return the file's name as a reactive value, which a corrected file of the same name does not invalidate."""
    return make_distinct_calc(lambda: path.name if (path := get_path()) else "")


def _reset_on_replacement(
    fields: Mapping[str, reactive.Value[str]],
    get_file_name: Callable[[], str],
    get_control_ids: Callable[[], tuple[str, ...]],
) -> None:
    """Clear the controls when a file is replaced or removed. Values entered before the first upload are kept."""
    previous_name = ""

    @reactive.effect
    @reactive.event(get_file_name)
    def _reset_controls() -> None:
        nonlocal previous_name
        if previous_name:
            for control_id in get_control_ids():
                fields[control_id].set("")
        previous_name = get_file_name()
