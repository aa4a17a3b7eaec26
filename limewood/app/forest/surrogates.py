"""The view of global surrogates: a LASSO and a small tree that approximate the model."""

import math
from collections.abc import Callable
from functools import partial

import pandas as pd
from htmltools import Tag, TagList
from shiny import Inputs, Outputs, Session, module, ui

from explainers.inspection.surrogates import MAX_DEPTH, Surrogate, lasso_surrogate, tree_surrogate
from limewood import figures
from limewood.app.forest.common import REFERENCE_ROWS_NOTE, get_figure_width
from limewood.app.kit.downloads import make_csv_link
from limewood.app.kit.input_bindings import SliderRange
from limewood.app.kit.plot import output_plot
from limewood.app.kit.url_keys import TextKey
from limewood.app.page import Page, make_content_area
from limewood.app.result_card import CardContent, CardTask, render_result
from limewood.app.state import State, Suspects
from limewood.app.status import status_ui
from limewood.app.widgets import make_slider
from limewood.markup.blocks import card, render_metrics, render_notes, render_row

DEPTH_RANGE = SliderRange(1, MAX_DEPTH)
DEFAULT_DEPTH = 3
DEPTH_KEY = TextKey("forest.depth", str(DEFAULT_DEPTH))
FIDELITY_TITLES = {
    "cases": "held-out fidelity (R²)",
    "out of bag": "held-out fidelity (R², out of bag)",
    "reference": "fidelity on the reference (R²)",
}
SurrogateFitter = Callable[[], Surrogate]


def compute_surrogate_card(fit: SurrogateFitter, suspects: Suspects, width: int) -> CardContent[Surrogate]:
    """Call `fit`, and plot the surrogate's terms and its predictions against the model's."""
    surrogate = fit()
    fidelity = "none: the scores are constant" if math.isnan(surrogate.fidelity) else f"{surrogate.fidelity:.2f}"
    return CardContent(
        surrogate,
        fidelity=render_metrics(**{FIDELITY_TITLES[surrogate.validated_on]: fidelity}),
        terms=figures.surrogate_terms(surrogate, suspects, width),
        fit=figures.surrogate_fit(surrogate),
        notes=render_notes([*surrogate.notes, *([] if surrogate.validated_on == "cases" else [REFERENCE_ROWS_NOTE])]),
        csv=partial(_build_term_table, surrogate),
    )


def _build_term_table(surrogate: Surrogate) -> pd.DataFrame:
    """Return the coefficients of a LASSO, or the rule, score and weight fraction of each leaf of a tree."""
    if not surrogate.rules:
        return pd.DataFrame({"coefficient": surrogate.coefficients}).rename_axis("term")
    leaves = [
        (" and ".join(surrogate.rules.get_path_conditions(index)), node.value, node.weight_fraction)
        for index, node in enumerate(surrogate.rules.nodes)
        if node.is_leaf
    ]
    return pd.DataFrame(leaves, columns=["rule", "score", "share"])


@module.ui
def surrogate_ui(name: str) -> TagList:
    """Return the outputs of one surrogate. `name` appears in the plots' labels for screen readers."""
    terms = output_plot("terms", f"The {name}'s terms")
    fit = output_plot("fit", f"The {name} against the model")
    return TagList(
        ui.output_ui("fidelity"),
        render_row(terms, fit, css_class="columns"),
        ui.output_ui("notes"),
        make_csv_link(),
        status_ui("status"),
    )


@module.server
def surrogate_server(
    input: Inputs, output: Outputs, session: Session, state: State, name: str, prepare: Callable[[], SurrogateFitter]
) -> None:
    """Serve one surrogate. `prepare` reads the options and returns the task that fits it; `name` names its CSV file."""

    @render_result(plots=["terms", "fit"], markup=["fidelity", "notes"], downloads={"csv": f"{name}.csv"})
    def content() -> CardTask[Surrogate]:
        return partial(compute_surrogate_card, prepare(), state.get_suspects(), get_figure_width(state, 0.5))


@module.ui
def surrogates_ui() -> Tag:
    lasso = card(
        "A LASSO in place of the model",
        surrogate_ui("lasso", "LASSO"),
        read="Left: its coefficients. Right: other rows, on the diagonal where it follows the model.",
        css_class="ignores-cohort",
    )
    tree = card(
        "A small tree in place of the model",
        surrogate_ui("tree", "tree"),
        read="Each line is a condition within the one above it, with the mean score there.",
        tools=make_slider("depth", "Depth", DEPTH_RANGE, DEFAULT_DEPTH),
        css_class="ignores-cohort",
    )
    return make_content_area(lasso, tree)


@module.server
def surrogates_server(input: Inputs, output: Outputs, session: Session, state: State) -> None:
    depths = [str(depth) for depth in range(1, MAX_DEPTH + 1)]
    depth = state.controls.resolve_choice(DEPTH_KEY, lambda: depths, default=depths.index(str(DEFAULT_DEPTH)))
    state.controls.bind_slider("depth", DEPTH_KEY, lambda: int(depth()), lambda: DEPTH_RANGE)

    def prepare_lasso() -> SurrogateFitter:
        return partial(lasso_surrogate, state.study(), label=state.label())

    def prepare_tree() -> SurrogateFitter:
        return partial(tree_surrogate, state.study(), int(depth()), label=state.label())

    surrogate_server("lasso", state, "lasso", prepare_lasso)
    surrogate_server("tree", state, "tree", prepare_tree)


SURROGATES = Page("surrogates", "Surrogates", surrogates_ui, surrogates_server, [DEPTH_KEY])
