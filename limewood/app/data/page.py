"""The Data page and its three views."""

from htmltools import Tag
from shiny import Inputs, Outputs, Session, module, ui

from limewood.app import url_schema as url
from limewood.app.data.retention import retention_server, retention_ui
from limewood.app.data.scan_upload.scan_form import scan_form_server, scan_form_ui
from limewood.app.data.study_info import STUDY_INFO
from limewood.app.data.table_upload.table_form import table_form_server, table_form_ui
from limewood.app.data.table_upload.table_preview import columns_server, columns_ui
from limewood.app.page import Page, collect_url_keys, make_nav_panels, serve_pages
from limewood.app.state import State
from limewood.markup.blocks import render_row


@module.ui
def table_upload_ui() -> Tag:
    return render_row(table_form_ui("files"), columns_ui("columns"), retention_ui("retention"), css_class="stack")


@module.server
def table_upload_server(input: Inputs, output: Outputs, session: Session, state: State) -> None:
    form = table_form_server("files", state.uploads)
    columns_server("columns", state, form)
    retention_server("retention", state)


VIEWS = [
    STUDY_INFO,
    Page("own", "Your own table and model", table_upload_ui, table_upload_server),
    Page("own_scans", "Your own scans", scan_form_ui, scan_form_server),
]


@module.ui
def data_ui() -> Tag:
    return render_row(ui.navset_underline(*make_nav_panels(VIEWS), id="view"), css_class="content-area data-page")


@module.server
def data_server(input: Inputs, output: Outputs, session: Session, state: State) -> None:
    serve_pages("view", url.DATA_VIEW, VIEWS, state)


DATA = Page("data", "Data", data_ui, data_server, [url.DATA_VIEW, *collect_url_keys(VIEWS)])
