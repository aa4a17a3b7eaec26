"""The data grid of all cases that match the filter and the search."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from htmltools import Tag, tags
from shiny import Inputs, Outputs, Session, module, reactive, render, ui

from explainers.core.formatting import format_count
from explainers.studies.study import Study
from limewood.app import url_schema as url
from limewood.app.explain.case_picker import FilteredCases, prepare_case_filter
from limewood.app.kit.downloads import make_csv_link, render_download
from limewood.app.kit.jobs import Task
from limewood.app.kit.url_keys import TextKey
from limewood.app.result_card import render_status
from limewood.app.state import State
from limewood.app.status import status_ui
from limewood.markup.blocks import card

SORT_KEY = TextKey("explain.sort", "+case")  # A column name after "+" (ascending) or "-" (descending).
MAX_CELL_COUNT = 300_000  # The browser receives no more than this.
MAX_COLUMN_COUNT = 60


@dataclass(frozen=True)
class CaseTable:
    """The `full` table, and the `displayed` part: its first rows and columns, with rounded numbers."""

    full: pd.DataFrame
    displayed: pd.DataFrame


def build_case_frame(study: Study, case_indices: np.ndarray, output_index: int) -> pd.DataFrame:
    """Return the id, the score for `output_index`, the predicted class, the truth and the features of each case."""
    frame = pd.DataFrame({"case": study.ids[case_indices], "score": study.scores[case_indices, output_index]})
    truth = study.truth_codes[case_indices]
    if study.classes:
        titles = np.array([*map(study.get_class_title, range(len(study.classes))), None], object)
        frame["call"] = titles[study.predicted_classes[case_indices]]
        truth = titles[np.nan_to_num(truth, nan=-1).astype(int)]
    if study.truth is not None:
        frame["truth"] = truth
    values = study.schema.decode_for_display(study.case_rows[case_indices])
    return pd.concat([frame, values.rename(columns=lambda name: f"{name} " if name in frame else name)], axis=1)


def build_case_table(
    study: Study, run_filter: Callable[[], FilteredCases], output_index: int, sort_order: str
) -> CaseTable:
    """Return the table of the cases that `run_filter` finds, sorted by `sort_order` in the format of SORT_KEY."""
    frame = build_case_frame(study, run_filter().case_indices, output_index)
    if sort_order == "-case":
        frame = frame[::-1]
    elif sort_order[1:] in frame and sort_order[1:] != "case":
        frame = frame.sort_values(sort_order[1:], ascending=sort_order[0] == "+", kind="stable")
    displayed = frame.iloc[:, :MAX_COLUMN_COUNT]
    displayed = displayed.iloc[: MAX_CELL_COUNT // displayed.shape[1]].reset_index(drop=True)
    digits = {feature.name: feature.digits for feature in study.schema}
    rounded = {
        name: column.map(lambda value, name=name: float(f"{value:.{digits.get(name, 3) + 1}g}"), na_action="ignore")
        for name, column in displayed.items()
        if column.dtype.kind == "f"
    }
    return CaseTable(frame, displayed.assign(**rounded))


@module.ui
def case_table_ui() -> Tag:
    return card(
        "All cases",
        ui.output_data_frame("grid"),
        tags.div(ui.output_text("summary", inline=True).add_class("note"), make_csv_link(), class_="inline-row"),
        status_ui("status"),
        read="Click a heading to sort, and a row to open its case. The filter and the search apply.",
        css_class="cases-card",
    )


@module.server
def case_table_server(input: Inputs, output: Outputs, session: Session, state: State) -> None:
    @render_status()
    def case_table() -> Task[CaseTable]:
        with reactive.isolate():  # Once it is displayed, the grid sorts itself in the browser.
            sort_order = state.address[SORT_KEY]
        return partial(
            build_case_table, state.study(), prepare_case_filter(state), state.get_output_index(), sort_order
        )

    @render.data_frame
    def grid() -> render.DataGrid:
        height = max(state.viewport().height - 290, 300)
        return render.DataGrid(
            case_table().displayed, width="100%", height=f"{height}px", summary=False, selection_mode="row"
        )

    @render.text
    def summary() -> str:
        result = case_table()
        cases = format_count(len(result.full), "case")
        if len(result.displayed) < len(result.full):
            cases = f"The first {len(result.displayed):,} of {cases}"
        sort_order = state.address[SORT_KEY]
        if sort_order != "+case" and sort_order[1:] in result.displayed:
            cases += f", by {'falling' if sort_order[0] == '-' else 'rising'} {sort_order[1:]}"
        return f"{cases}; the score is for “{state.study().get_class_title(state.get_output_index())}”."

    def get_grid_sort_order() -> str | None:
        if not grid.sort():
            return None
        primary_sort = grid.sort()[0]
        return ("-" if primary_sort["desc"] else "+") + case_table().displayed.columns[primary_sort["col"]]

    @reactive.effect
    @reactive.event(grid.cell_selection)
    async def _open_case() -> None:
        if rows := grid.cell_selection()["rows"]:
            state.address.go({url.CASE: case_table().displayed.case[rows[0]], url.EXPLAIN_VIEW: "plots"})
            await grid.update_cell_selection(None)

    @reactive.effect
    @reactive.event(grid.sort)
    def _store_sort_order() -> None:
        if sort_order := get_grid_sort_order():
            state.address.go({SORT_KEY: sort_order})

    @reactive.effect
    @reactive.event(lambda: state.address[SORT_KEY], ignore_init=True)
    async def _restore_sort_order() -> None:
        """Rebuild the table if the URL's order differs from the grid's, as it does after Back."""
        if state.address[SORT_KEY] != get_grid_sort_order():
            await grid.update_sort(None)
            case_table.restart()

    @render_download("cases.csv")
    def csv() -> pd.DataFrame:
        """The full table. With more than two classes, an extra column names the scored one."""
        study = state.study()
        frame = case_table().full.reset_index(drop=True)
        if len(study.classes) <= 2:
            return frame
        return frame.assign(**{"score for": study.get_class_title(state.get_output_index())})
