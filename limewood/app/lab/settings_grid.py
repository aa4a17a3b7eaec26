"""The grid of LIME settings that the views over all cases compare."""

from collections.abc import Mapping
from dataclasses import dataclass

from htmltools import Tag, tags
from shiny import Inputs, Outputs, Session, module, ui

from explainers.core.errors import InputError
from explainers.lab.comparison import combine_settings
from explainers.methods.lime.settings import BINNED_SAMPLINGS, FIELD_CHOICES, LimeSettings, parse_setting_value
from limewood.app.kit.url_keys import ListKey
from limewood.app.state import State
from limewood.markup.blocks import card

DEFAULT_CHOICE = "usual"  # In the URL, this selects a field's default.
KEEP_RATE_TITLES = {"0.5": "0.5", "0.75": "0.75", DEFAULT_CHOICE: "default", "0.97": "0.97"}
KERNEL_WIDTH_TITLES = {DEFAULT_CHOICE: "0.75·√p", "0.42": "0.42", "0.75": "0.75", "1.5": "1.5"}


@dataclass(frozen=True)
class GridParameter:
    """A `field` of LimeSettings, with the `values` that have a checkbox and the `default_values` that start checked."""

    field: str
    title: str
    values: tuple[str, ...] | Mapping[str, str]
    default_values: tuple[str, ...]


BASIC_PARAMETERS = [
    GridParameter("neighbours", "Neighbours", FIELD_CHOICES["neighbours"], FIELD_CHOICES["neighbours"]),
    GridParameter("sampling", "Sampling", FIELD_CHOICES["sampling"], (*BINNED_SAMPLINGS, "normal", "kde")),
    GridParameter("bins", "Bins", (*"23456789", "10", "auto"), tuple("23456")),
]
ADVANCED_PARAMETERS = [
    GridParameter("n_features", "Features", tuple("123456"), ("3",)),
    GridParameter("surrogate", "Surrogate", FIELD_CHOICES["surrogate"], ("ridge",)),
    GridParameter("selection", "Selection", FIELD_CHOICES["selection"], ("auto",)),
    GridParameter("keep", "Keep rate (near)", KEEP_RATE_TITLES, (DEFAULT_CHOICE,)),
    GridParameter("distance", "Distance (classic)", FIELD_CHOICES["distance"], ("gower",)),
    GridParameter("gower_power", "Gower power", ("0.5", "1", "10"), ("1",)),
    GridParameter("kernel_width", "Kernel width", KERNEL_WIDTH_TITLES, (DEFAULT_CHOICE,)),
]
GRID_PARAMETERS = BASIC_PARAMETERS + ADVANCED_PARAMETERS
GRID_KEYS = {
    parameter.field: ListKey(f"lab.{parameter.field}", ",".join(parameter.default_values))
    for parameter in GRID_PARAMETERS
}


def get_settings_grid(state: State) -> list[LimeSettings]:
    """Return the settings for every combination of the URL's values, which may include some that have no checkbox."""
    choices = {}
    for parameter in GRID_PARAMETERS:
        texts = state.address[GRID_KEYS[parameter.field]]
        if not texts:
            raise InputError(f"Tick at least one value under “{parameter.title}”.")
        choices[parameter.field] = [None if text == DEFAULT_CHOICE else parse_setting_value(text) for text in texts]
    grid = combine_settings(choices)
    if not grid:
        raise InputError("Near neighbours need a sampling by bins. Tick one, or tick classic.")
    return grid


def _make_checkbox_group(parameter: GridParameter) -> Tag:
    return ui.input_checkbox_group(
        parameter.field, parameter.title, parameter.values, selected=list(parameter.default_values)
    )


@module.ui
def settings_grid_ui() -> Tag:
    advanced = tags.details(tags.summary("Vary more"), *map(_make_checkbox_group, ADVANCED_PARAMETERS))
    return card("Settings to compare", *map(_make_checkbox_group, BASIC_PARAMETERS), advanced)


@module.server
def settings_grid_server(input: Inputs, output: Outputs, session: Session, state: State) -> None:
    for parameter in GRID_PARAMETERS:
        state.controls.bind_checkbox_group(parameter.field, GRID_KEYS[parameter.field], parameter.values)
