"""The Explain page's controls for cases that are land pairs: the land grid, and the button to the Bullets page."""

from collections.abc import Callable

import numpy as np
from htmltools import Tag, TagChild
from shiny import Inputs, reactive, render, req, ui

from explainers.bullets.lands import get_land_pairs, has_lands, require_land_pairs
from explainers.bullets.scores import bullet_scores, get_land_scores, make_case_grid
from explainers.studies.study import Study
from limewood.app import url_schema as url
from limewood.app.explain.selected_case import get_case_index
from limewood.app.kit.input_bindings import bind_select_input
from limewood.app.state import State
from limewood.app.widgets import hide_label, make_distinct_calc, select
from limewood.markup.lands import render_land_grid

PAIRS_PER_BLOCK = 100  # The select lists only three blocks of bullet pairs, because a study can have thousands.


def get_case_pair_name(state: State) -> str:
    """Return the name of the bullet pair that the selected case belongs to."""
    study = state.study()
    return bullet_scores(study)["name"][require_land_pairs(study).pair.iloc[get_case_index(state)]]


def find_best_land_pair(study: Study, pair_index: int) -> str:
    """Return the id of the case with the highest score in the bullet pair `pair_index`."""
    cells = make_case_grid(study, pair_index).ravel()
    scores = np.where(cells < 0, -2, np.nan_to_num(get_land_scores(study, cells), nan=-1))
    return str(study.ids[cells[scores.argmax()]])


def get_pair_choices(study: Study, block_index: int) -> dict[str, str]:
    """Return the titles of the bullet pairs in the block `block_index` and its two neighbours, by pair index."""
    pairs = bullet_scores(study)
    nearby_pairs = pairs[abs(pairs.index // PAIRS_PER_BLOCK - block_index) <= 1].sort_values("itself", kind="stable")
    names = nearby_pairs.bullet1 + " vs " + nearby_pairs.bullet2.mask(nearby_pairs.itself, "itself")
    if pairs["set"].nunique() > 1:
        names = nearby_pairs["set"] + " · " + names
    return {str(pair_index): name for pair_index, name in names.items()}


def make_land_grid_controls() -> list[Tag]:
    return [hide_label(select("pair", "Bullet pair")), ui.output_ui("grid")]


def serve_land_grid(
    state: State, case_index: Callable[[], int], filtered_indices: Callable[[], np.ndarray]
) -> Callable[[], bool]:
    """Bind the select of bullet pairs, and render the land grid of the pair that contains `case_index()`.

    Cases outside `filtered_indices()` are faded. Returns a reactive getter of whether the study has a grid.
    """

    @make_distinct_calc
    def pair_index() -> int:
        lands = get_land_pairs(state.study())
        return -1 if lands is None else int(lands.pair.iloc[case_index()])

    block_index = make_distinct_calc(lambda: pair_index() // PAIRS_PER_BLOCK)

    def require_land_study() -> Study:
        filtered_indices()  # Wait for the task that scores the cases, so that this does not block the event loop.
        req(block_index() >= 0 and has_lands(state.study()))
        return state.study()

    def get_pair_index() -> int:
        require_land_study()
        return pair_index()

    def open_pair(text: str) -> None:
        if text.isdecimal():
            state.address.go({url.CASE: find_best_land_pair(state.study(), int(text))})

    bind_select_input(
        "pair",
        lambda: get_pair_choices(require_land_study(), block_index()),
        lambda: str(get_pair_index()),
        open_pair,
        scope=lambda: state.address[url.STUDY],
    )

    @render.ui
    def grid() -> TagChild:
        selected_pair = get_pair_index()
        study = state.study()
        faded_mask = np.ones(len(study.cases), bool)
        faded_mask[filtered_indices()] = False
        return render_land_grid(study, make_case_grid(study, selected_pair), faded_mask=faded_mask)

    return lambda: has_lands(state.study())


def make_bullets_button() -> Tag:
    return ui.input_action_button("bullets", "Compare the whole bullets")


def serve_bullets_button(input: Inputs, state: State) -> Callable[[], bool]:
    """Open the selected case's bullet pair on a click. Returns a reactive getter of whether the study has bullets."""

    @reactive.effect
    @reactive.event(input.bullets)
    def _open_bullets() -> None:
        state.address.go({url.PAGE: "bullets", url.BULLET_PAIR: get_case_pair_name(state)})

    return lambda: has_lands(state.study())
