"""The view of the case in the individual trees: every tree's vote, and the decision path through one tree."""

from functools import partial

import pandas as pd
from htmltools import Tag, tags
from shiny import Inputs, Outputs, Session, module, ui

from explainers.core.formatting import format_count
from explainers.inspection.tree_votes import tree_path, tree_votes
from explainers.methods.request import Request
from limewood import figures
from limewood.app import url_schema as url
from limewood.app.explain.selected_case import get_case_request
from limewood.app.kit.downloads import make_csv_link
from limewood.app.kit.plot import output_plot
from limewood.app.kit.url_keys import IntegerKey
from limewood.app.result_card import CardContent, CardTask, render_result
from limewood.app.state import State
from limewood.app.status import status_ui
from limewood.app.widgets import make_number_input
from limewood.markup.blocks import card, render_table

TREE_KEY = IntegerKey("explain.tree", "1", reset_by=[url.MODEL])  # The tree's number, from 1.


def compute_trees_card(request: Request, tree_number: int) -> CardContent[pd.Series]:
    """Compute every tree's vote on the case of `request`, and its path through the tree `tree_number`, from 1."""
    case = request.selection.ids[0]
    votes = tree_votes(request.study, case, label=request.label)
    path = tree_path(request.study, case, tree_number, label=request.label)
    tree_count = format_count(len(votes), "tree")
    changes = path.value.diff()
    columns = {"The case meets": path.condition, "Node value": path.value, "Change": changes, "Cover": path.cover}
    return CardContent(
        votes,
        plot=figures.votes_plot(votes, tree_number),
        summary=f"{tree_count}; their mean is {votes.mean():.3g} and their sum {votes.sum():.4g}.",
        path=render_table(pd.DataFrame(columns), "The path through one tree"),
        votes_csv=votes.to_frame,
        path_csv=path,
    )


@module.ui
def trees_ui() -> Tag:
    return tags.div(
        card(
            "The votes of all trees",
            output_plot("plot", "Every tree's vote"),
            ui.output_text("summary").add_class("note"),
            make_csv_link("votes_csv"),
            read="A dot is the leaf that the case reaches in one tree; the line is their mean. Click a dot.",
        ),
        card(
            "The path through one tree",
            ui.output_ui("path"),
            make_csv_link("path_csv"),
            status_ui("status"),
            read="From the root down to the leaf.",
            tools=make_number_input("tree", "Tree", min=1, step=1),
        ),
        class_="columns",
    )


@module.server
def trees_server(input: Inputs, output: Outputs, session: Session, state: State) -> None:
    state.controls.bind_number("tree", TREE_KEY)
    downloads = {"votes_csv": "votes.csv", "path_csv": "path.csv"}

    @render_result(plots=["plot"], markup=["path"], texts=["summary"], downloads=downloads)
    def content() -> CardTask[pd.Series]:
        tree_number = state.address[TREE_KEY]
        return partial(compute_trees_card, get_case_request(state), 1 if tree_number is None else tree_number)
