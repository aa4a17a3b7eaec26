"""The view of one case under the current LIME settings and under alternatives, with a tile for each."""

from dataclasses import replace
from functools import partial

from htmltools import Tag, tags
from shiny import Inputs, Outputs, Session, module, render, ui

from explainers.core.errors import InputError
from explainers.methods.lime.explain import LIME
from explainers.methods.lime.settings import LIME_DEFAULTS, LOCAL_TREE, SHARP, LimeSettings
from explainers.methods.request import Request
from explainers.methods.results import Explanation
from limewood import figures
from limewood.app.kit.plot import output_plot
from limewood.app.kit.url_keys import ListKey
from limewood.app.lab.common import make_unedited_request, render_apply_link
from limewood.app.page import Page, make_content_area
from limewood.app.result_card import CardContent, CardTask, render_result
from limewood.app.state import State, Suspects
from limewood.app.status import status_ui
from limewood.app.widgets import conditions, hide_label, when
from limewood.markup.blocks import card, render_lime_verdict, render_row

CURRENT_TILE = "current"
ALTERNATIVES = {
    "default": LimeSettings(),
    "classic": LimeSettings(neighbours="classic"),
    "lime": LIME_DEFAULTS,
    "equal": LimeSettings("equal"),
    "label": LimeSettings("tree-label"),
    "five": LimeSettings(bins=5),
    "sharp": SHARP,
    "kde": LimeSettings("kde"),
    "local": LimeSettings("local"),
    "tree": LOCAL_TREE,
    "reference": LimeSettings("reference"),
}
BINNING_ALTERNATIVES = ("equal", "label", "five")
ALTERNATIVE_TITLES = {key: str(settings) for key, settings in ALTERNATIVES.items()}
ALTERNATIVE_TITLES |= {"lime": "lime's defaults", "sharp": "sharp"}
DEFAULT_ALTERNATIVES = ["classic", "lime", "equal", "five", "tree"]
ALTERNATIVES_KEY = ListKey("lab.several", ",".join(DEFAULT_ALTERNATIVES))


def compute_lime_tile(request: Request, suspects: Suspects) -> CardContent[Explanation]:
    """Explain the case of `request` with LIME, and return its bar chart and the verdict on the surrogate's fit."""
    result = LIME.explain(request)
    return CardContent(result, plot=figures.lime_bars(result, suspects=suspects), fit=render_lime_verdict(result))


def get_tile_settings(state: State, key: str) -> LimeSettings:
    """Return the settings of the tile `key`.

    Every alternative takes `n_features` from the current settings, and BINNING_ALTERNATIVES also take `neighbours`.
    """
    current = state.settings()
    if key == CURRENT_TILE:
        return current
    settings = replace(ALTERNATIVES[key], n_features=current.n_features)
    return replace(settings, neighbours=current.neighbours) if key in BINNING_ALTERNATIVES else settings


def get_visible_tile_keys(state: State) -> list[str]:
    """Return the keys of the current tile and the checked alternatives, without those that repeat earlier settings."""
    checked = [key for key in ALTERNATIVES if key in state.address[ALTERNATIVES_KEY]]
    key_by_name: dict[str, str] = {}
    for key in (CURRENT_TILE, *checked):
        key_by_name.setdefault(str(get_tile_settings(state, key)), key)
    return list(key_by_name.values())


@module.ui
def tile_ui(title: str) -> Tag:
    bars = output_plot("plot", f"LIME's weights under {title}")
    return tags.div(ui.output_ui("head"), ui.output_ui("fit"), bars, status_ui("status"), class_="stack")


@module.server
def tile_server(input: Inputs, output: Outputs, session: Session, state: State, key: str) -> None:
    @render_result(plots=["plot"], markup=["fit"])
    def content() -> CardTask[Explanation]:
        request = make_unedited_request(state, get_tile_settings(state, key))
        return partial(compute_lime_tile, request, state.get_suspects())

    @render.ui
    def head() -> Tag | None:
        try:
            settings = get_tile_settings(state, key)
        except InputError:  # The status display reports the error.
            return None
        return render_row(tags.h3(str(settings)), render_apply_link("Apply", settings, "secondary"))


def make_alternatives_card(id: str) -> Tag:
    """Return the card with the checkbox group `id`, which selects among ALTERNATIVES."""
    checkboxes = ui.input_checkbox_group(id, "Beside it", ALTERNATIVE_TITLES, selected=DEFAULT_ALTERNATIVES)
    return card("Beside it", hide_label(checkboxes))


@module.ui
def settings_comparison_ui() -> Tag:
    alternative_tiles = [when(key, tile_ui(key, title)) for key, title in ALTERNATIVE_TITLES.items()]
    tiles = card(
        "One case under several settings",
        render_row(tile_ui(CURRENT_TILE, "the current setting"), *alternative_tiles, css_class="columns"),
        read="The same case and model. What changes here is LIME's doing.",
        css_class="ignores-cohort",
    )
    return make_content_area(tiles)


@module.server
def settings_comparison_server(input: Inputs, output: Outputs, session: Session, state: State) -> None:
    for key in (CURRENT_TILE, *ALTERNATIVES):
        tile_server(key, state, key)

    @conditions
    def _get_conditions() -> dict[str, object]:
        try:
            return dict.fromkeys(get_visible_tile_keys(state), True)
        except InputError:  # The tile of the current settings reports the error.
            return {}


SETTINGS_COMPARISON = Page(
    "several", "Under several settings", settings_comparison_ui, settings_comparison_server, [ALTERNATIVES_KEY]
)
