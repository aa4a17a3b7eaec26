"""The controls for LIME's settings, on the Explain page and in the lab. Only those that have an effect are displayed.

Each setting's input id, URL key and condition are the name of its `LimeSettings` field.
"""

import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from statistics import mode

from htmltools import Tag, tags
from shiny import Inputs, Outputs, Session, module, reactive, render, ui

from explainers.core.errors import InputError
from explainers.core.schema import Feature
from explainers.methods.lime.settings import (
    DEFAULT_BIN_COUNT,
    FIELD_CHOICES,
    LIME_DEFAULTS,
    MAX_BIN_COUNT,
    SHARP,
    LimeSettings,
)
from limewood.app import url_schema as url
from limewood.app.kit.input_bindings import SliderRange, TextGetter, bind_input, bind_number_input
from limewood.app.kit.url_keys import MappingKey, parse_float
from limewood.app.state import State
from limewood.app.widgets import (
    Replaceable,
    conditions,
    make_number_input,
    make_segmented_control,
    make_slider,
    select,
    when,
)

SAMPLING_TITLES = {
    "tree-score": "tree-score bins",
    "tree-label": "tree-label bins",
    "quantile": "quantile bins",
    "equal": "equal-width bins",
    "normal": "normal, no bins",
    "kde": "kde, no bins",
    "local": "local, no bins",
    "reference": "reference rows (iml)",
}
NEIGHBOUR_TITLES = {"near": "Near neighbours", "classic": "Classic"}
BIN_MODE_TITLES = {"same": "Same for all", "each": "By feature", "auto": "Auto"}
PRESETS = {
    "default": ("Default", LimeSettings()),
    "sharp": ("Sharp", SHARP),
    "lime": ("lime's defaults", LIME_DEFAULTS),
}
BIN_COUNT_RANGE = SliderRange(2, MAX_BIN_COUNT)
RADIUS_RANGE = SliderRange(0.05, 1, 0.05)
BINS_KEY = url.LIME_KEYS["bins"]  # It holds a count, "auto", or a JSON object of counts by feature name.


@module.ui
def lime_settings_ui() -> Tag:
    defaults = LimeSettings()
    advanced_settings = tags.details(
        tags.summary("More settings"),
        when("keep", make_number_input("keep", "Keep rate", min=0, max=1)),
        when("selection", select("selection", "Selection", FIELD_CHOICES["selection"])),
        when("distance", select("distance", "Distance", FIELD_CHOICES["distance"])),
        when("gower_power", make_number_input("gower_power", "Gower power", min=0)),
        when("kernel_width", make_number_input("kernel_width", "Kernel width", min=0)),
        when("draws", select("draws", "Draws", FIELD_CHOICES["draws"])),
        when("samples", make_number_input("samples", "Samples", min=64)),
        when("seed", make_number_input("seed", "Seed", min=0)),
    )
    presets = [ui.input_action_button(key, title, class_="secondary") for key, (title, _) in PRESETS.items()]
    return tags.div(
        select("sampling", "Sampling", SAMPLING_TITLES),
        when("neighbours", make_segmented_control("neighbours", "Neighbours", NEIGHBOUR_TITLES)),
        when("bins", make_segmented_control("bin_mode", "Number of bins", BIN_MODE_TITLES)),
        when("same", make_slider("bins", "Bins", BIN_COUNT_RANGE, DEFAULT_BIN_COUNT)),
        when("each", ui.output_ui("by_feature")),
        when("radius", make_slider("radius", "Radius", RADIUS_RANGE, defaults.effective_radius)),
        when("n_features", make_slider("n_features", "Features", SliderRange(1, 9), defaults.n_features)),
        select("surrogate", "Surrogate", FIELD_CHOICES["surrogate"]),
        advanced_settings,
        tags.div({"role": "group", "aria-label": "Presets"}, presets, class_="presets"),
        class_="settings",
    )


@module.server
def lime_settings_server(input: Inputs, output: Outputs, session: Session, state: State) -> None:
    address = state.address
    controls = state.controls

    @reactive.calc
    def valid_settings() -> LimeSettings | None:
        """None if the URL's settings are invalid. The LIME card then reports the error, and all controls appear."""
        with suppress(InputError):
            return state.settings()
        return None

    def get_settings() -> LimeSettings:
        return valid_settings() or LimeSettings()

    @reactive.calc
    def feature_count() -> int:
        return len(state.study().schema)

    def get_field_text(name: str) -> str:
        """Return the text of the setting `name`: from the URL, else its effective value; empty if it has none."""
        return address[url.LIME_KEYS[name]] or (valid_settings() and state.resolve_lime_setting(name)) or ""

    for name in ("sampling", "selection", "distance", "surrogate", "draws"):
        controls.bind_static_select(name, name, FIELD_CHOICES[name])
    for name in ("keep", "gower_power", "kernel_width", "samples", "seed"):
        controls.bind_number(name, name, partial(get_field_text, name))
    controls.bind_selection("neighbours", "neighbours", lambda: get_settings().neighbours, ui.update_radio_buttons)
    controls.bind_slider("radius", "radius", lambda: get_settings().effective_radius, lambda: RADIUS_RANGE)
    controls.bind_slider(
        "n_features", "n_features", lambda: get_settings().n_features, lambda: SliderRange(1, max(feature_count(), 2))
    )
    get_bin_mode = _bind_bin_controls(state, get_settings)

    @conditions
    def _get_conditions() -> dict[str, object]:
        active = dict.fromkeys(get_settings().get_effective_fields() if valid_settings() else url.LIME_KEYS, True)
        active[get_bin_mode()] = "bins" in active
        return active | {"n_features": feature_count() > 1, "selection": get_settings().n_features < feature_count()}

    def bind_preset(id: str, preset: LimeSettings) -> None:
        """Write `preset` to the URL whenever the button `id` is clicked."""

        @reactive.effect
        @reactive.event(input[id])
        def _apply_preset() -> None:
            address.go(preset.to_text())

    for key, (_, preset) in PRESETS.items():
        bind_preset(key, preset)


def _bind_bin_controls(state: State, get_settings: Callable[[], LimeSettings]) -> TextGetter:
    """Bind the controls for the bin counts, and return a getter of the active key of BIN_MODE_TITLES."""
    fields = Replaceable()

    def get_bin_mode() -> str:
        text = state.address[BINS_KEY]
        return "auto" if text == "auto" else "each" if text.startswith("{") else "same"

    def get_common_bin_count() -> int:
        """Return the bin count of all features, or the most frequent one if they differ."""
        bins = get_settings().bins
        if isinstance(bins, Mapping):
            return mode(bins.values()) if bins else DEFAULT_BIN_COUNT
        return DEFAULT_BIN_COUNT if isinstance(bins, str) else bins

    def set_bin_mode(bin_mode: str) -> None:
        bin_count = get_common_bin_count()
        count_by_feature = {feature.name: bin_count for feature in state.study().schema if feature.levels is None}
        value_by_mode = {"same": bin_count, "each": json.dumps(count_by_feature), "auto": "auto"}
        state.address.go({BINS_KEY: value_by_mode[bin_mode]})

    bind_input("bin_mode", get_bin_mode, lambda text: ui.update_radio_buttons("bin_mode", selected=text), set_bin_mode)
    state.controls.bind_slider("bins", BINS_KEY, get_common_bin_count, lambda: BIN_COUNT_RANGE)

    @render.ui
    async def by_feature() -> Tag:
        numeric_features = [feature for feature in state.study().schema if feature.levels is None]
        return await fields.replace(bin_fields_ui, bin_fields_server, state, numeric_features)

    return get_bin_mode


def _get_bin_counts(state: State) -> dict[str, str]:
    """Return the URL's bin counts by feature name, or an empty mapping if it does not set them per feature."""
    with suppress(InputError):
        return MappingKey(BINS_KEY).parse(state.address[BINS_KEY])
    return {}


@module.ui
def bin_fields_ui(state: State, features: list[Feature]) -> Tag:
    counts = _get_bin_counts(state)
    fields = []
    for index, feature in enumerate(features):
        count = parse_float(counts.get(feature.name, "")) or DEFAULT_BIN_COUNT
        fields.append(make_number_input(f"bins{index}", feature.title, value=count, min=2, max=MAX_BIN_COUNT, step=1))
    return tags.div(fields, class_="fields")


@module.server
def bin_fields_server(input: Inputs, output: Outputs, session: Session, state: State, features: list[Feature]) -> None:
    def get_count(name: str) -> str:
        return _get_bin_counts(state).get(name, str(DEFAULT_BIN_COUNT))

    def set_count(name: str, text: str) -> None:
        texts = _get_bin_counts(state) | {name: text}
        counts = {feature_name: int(parse_float(count) or DEFAULT_BIN_COUNT) for feature_name, count in texts.items()}
        state.address.go({BINS_KEY: json.dumps(counts)})

    for feature_index, feature in enumerate(features):
        bind_number_input(f"bins{feature_index}", partial(get_count, feature.name), partial(set_count, feature.name))
