"""What several views of the Forest page share: URL keys, controls, notes and forestFloor's options."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import TypeVar

from htmltools import Tag, tags

from explainers.inspection.importance import IMPORTANCE_KINDS
from explainers.methods.forest_floor.explain import FLOOR, get_leaf_modes
from explainers.methods.registry import explain_row_sample
from explainers.methods.results import Explanation
from explainers.studies.study import Study
from limewood.app import url_schema as url
from limewood.app.kit.input_bindings import TextGetter
from limewood.app.kit.url_keys import IntegerKey, TextKey
from limewood.app.page import has_trees
from limewood.app.state import State
from limewood.app.widgets import make_number_input
from limewood.figures.common.theme import format_weight_title
from limewood.markup.blocks import go_to

NEIGHBOUR_COUNT_KEY = IntegerKey("forest.k")
LEAVES_KEY = TextKey("forest.leaves")
ROW_SET_KEY = TextKey("forest.of", "reference")
OTHER_CASE_KEY = TextKey("forest.other", reset_by=[url.STUDY])
MENU_WIDTH = 210  # In pixels.

REFERENCE_ROWS_NOTE = "Reference rows are not cases, so a click cannot open them."
SELECT_CASES_NOTE = f"{REFERENCE_ROWS_NOTE} Set Rows to “cases” for dots that open."

T = TypeVar("T")


def bind_row_set_input(
    state: State, key: str = ROW_SET_KEY, row_sets: Iterable[str] = ("reference", "cases")
) -> TextGetter:
    """Bind the select "rows" to the URL `key`. It offers `row_sets`, or only "cases" while a cohort is selected."""
    return state.controls.select("rows", key, lambda: ["cases"] if state.get_cohort_condition() else list(row_sets))


def get_figure_width(state: State, fraction: float = 1) -> int:
    """Return the width in pixels of a figure that takes `fraction` of the area beside the menu."""
    return state.viewport().get_content_width(fraction, MENU_WIDTH)


def restrict_to_view(state: State, view: str, read: Callable[[], T]) -> Callable[[], T]:
    """Wrap `read` to stop silently unless `view` is selected, so that the effects of a hidden view start no task."""

    def read_if_visible() -> T:
        state.require_view("forest", view)
        return read()

    return read_if_visible


def get_importance_kinds(study: Study) -> tuple[str, ...]:
    return IMPORTANCE_KINDS if has_trees(study) else ("permutation",)


def render_reveal_prompt(reason: str = "The truth is hidden while you present.") -> Tag:
    """Return a paragraph with `reason` and the button that reveals the truth in presenter mode."""
    return tags.p(f"{reason} ", go_to("Reveal the truth", {url.REVEAL: "1"}, "secondary"))


def can_reveal_truth(state: State) -> bool:
    """Return True if the study has a truth that presenter mode is hiding."""
    return state.is_truth_hidden() and state.study_with_truth().truth is not None


def make_neighbour_count_input() -> Tag:
    return make_number_input("k", "Neighbours k", "√n / 2", min=1, step=1)


@dataclass(frozen=True)
class FloorOptions:
    """The options of a view of forestFloor's contributions.

    `leaves` is a leaf mode, which is ignored if `study` lacks it. `neighbour_count` is the k of the nearest-neighbour
    fits, or None for the default.
    """

    study: Study
    output_index: int
    leaves: str
    neighbour_count: int | None

    @classmethod
    def from_state(cls, state: State) -> "FloorOptions":
        address = state.address
        return cls(state.cohort(), state.get_output_index(), address[LEAVES_KEY], address[NEIGHBOUR_COUNT_KEY])

    def compute_contributions(self, reference: bool) -> Explanation:
        """Explain a sample of the reference rows if `reference` is true, and otherwise of the cases."""
        result = explain_row_sample(self.study, FLOOR, self.output_index, reference)
        has_custom_leaves = self.leaves in get_leaf_modes(self.study)[1:]
        return FLOOR.explain(replace(result.request, leaves=self.leaves)) if has_custom_leaves else result


def describe_unit(result: Explanation) -> str:
    """Return the sentence that names the unit of the attributions in `result`."""
    quantity = "Contributions" if result.by is FLOOR else "SHAP values"
    return f"{quantity} are in {format_weight_title(result)}."


def get_row_notes(result: Explanation, colour: str | None = None) -> list[str]:
    """Return the notes of `result`, with hints for a card in which the row set and the `colour` can be selected."""
    notes = list(result.notes)
    if result.reference:
        notes.append(SELECT_CASES_NOTE)
    elif colour == "class" and result.study.truth is None:
        notes.append("The cases' truth is hidden or not known, so their colours are the model's calls.")
    return notes
