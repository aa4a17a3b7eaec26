"""The table in which the user reviews and changes each column's type, role and levels."""

from collections.abc import Callable
from dataclasses import dataclass

import pandas as pd
from htmltools import Tag, TagChild, tags
from shiny import Inputs, Outputs, Session, module, reactive, render, req, ui

from explainers.core.formatting import to_text
from explainers.core.messages import render_message
from explainers.sources.manifest import COLUMN_ROLES
from explainers.studies.construction.column_roles import COLUMN_TYPES, ColumnGuess
from limewood.app.data.table_upload.manifest_builder import ColumnChoices, TablePreview, can_have_levels
from limewood.app.kit.input_bindings import bind_input
from limewood.app.widgets import conditions, hide_label, when
from limewood.markup.blocks import format_cell, render_table

HEADERS = ["Column", "Type", "Role", "Levels in order (optional)", "Blanks", "First values", "Why"]
# The select "Column to predict" sets the target.
SELECTABLE_ROLES = [role for role in COLUMN_ROLES if role != "target"]
MAX_VALUE_LENGTH = 24


@dataclass(frozen=True)
class ColumnEditorState:
    """`column_names` are those of the displayed page. `get_columns` returns each column with `choices` applied."""

    table: TablePreview
    column_names: list[str]
    choices: reactive.Value[ColumnChoices]
    get_columns: Callable[[], dict[str, ColumnGuess]]


def _get_selectable_role(column: ColumnGuess) -> str:
    """Return the column's role among `SELECTABLE_ROLES`. The target's role select is hidden."""
    return "left out" if column.role == "target" else column.role


@module.ui
def column_ui(editor: ColumnEditorState, name: str) -> list[TagChild]:
    """Return the table cells for the column `name`, in the order of `HEADERS`."""
    column = editor.get_columns()[name]
    levels_text = editor.choices().levels.get(name, "")
    type_select = ui.input_select("type", f"type of {name}", list(COLUMN_TYPES), selected=column.type)
    role_select = ui.input_select("role", f"role of {name}", SELECTABLE_ROLES, selected=_get_selectable_role(column))
    levels_input = ui.input_text("levels", f"levels of {name}", levels_text, placeholder="a, b, c", update_on="blur")
    values = [to_text(format_cell(value))[:MAX_VALUE_LENGTH] for value in editor.table.head[name].iloc[:4]]
    return [
        name,
        hide_label(type_select),
        tags.div(when("role", hide_label(role_select)), when("target", tags.span("to predict", class_="tag"))),
        when("levels", hide_label(levels_input)),
        editor.table.missing_counts[name],
        ", ".join(values),
        ui.output_text("reason"),
    ]


@module.server
def column_server(input: Inputs, output: Outputs, session: Session, editor: ColumnEditorState, name: str) -> None:
    choices = editor.choices

    def get_column() -> ColumnGuess:
        req(name in editor.get_columns())
        return editor.get_columns()[name]

    def bind_choice(id: str, get_text: Callable[[], str], update: Callable[..., ColumnChoices]) -> None:
        """Bind the input `id` to `get_text`. An edit replaces the choices by `update(choices, name, text)`."""

        def set_text(text: str) -> None:
            choices.set(update(choices(), name, text))

        # A select accepts the same update message as a text field.
        bind_input(id, get_text, lambda text: ui.update_text(id, value=text), set_text)

    bind_choice("type", lambda: get_column().type, ColumnChoices.with_type)
    bind_choice("role", lambda: _get_selectable_role(get_column()), ColumnChoices.with_role)
    bind_choice("levels", lambda: choices().levels.get(name, ""), ColumnChoices.with_levels)

    @conditions
    def _get_conditions() -> dict[str, object]:
        is_target = get_column().role == "target"
        return {"target": is_target, "role": not is_target, "levels": can_have_levels(get_column())}

    @render.text
    def reason() -> str:
        return render_message(get_column().reason, "dashboard")


@module.ui
def editor_ui(editor: ColumnEditorState) -> Tag:
    rows = [column_ui(f"column{index}", editor, name) for index, name in enumerate(editor.column_names)]
    return render_table(pd.DataFrame(rows, columns=HEADERS), "The table's columns").add_class("editor")


@module.server
def editor_server(input: Inputs, output: Outputs, session: Session, editor: ColumnEditorState) -> None:
    for index, name in enumerate(editor.column_names):
        column_server(f"column{index}", editor, name)
