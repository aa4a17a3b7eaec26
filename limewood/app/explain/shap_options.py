"""The controls for SHAP's options: the background, the unit and the grouping of features."""

from dataclasses import replace
from typing import Any

from htmltools import Tag, tags
from shiny import Inputs, Outputs, Session, module, render, ui

from explainers.bullets.feature_groups import get_bullet_feature_groups
from explainers.methods.request import Request
from explainers.methods.shap.background import KNOWN_CLASS_PREFIX, REFERENCE_BACKGROUND, get_known_classes
from explainers.methods.shap.options import ShapOptions
from explainers.methods.shap.rescaling import get_rescaling_unavailable_reason
from explainers.models.units import LOG_ODDS, PROBABILITY
from explainers.studies.study import Study
from limewood.app import url_schema as url
from limewood.app.kit.url_keys import FlagKey, TextKey
from limewood.app.state import State
from limewood.app.widgets import conditions, make_segmented_control, select, when
from limewood.markup.blocks import render_definitions

TREE_PATHS = "paths"
UNIT_TITLES = {LOG_ODDS: "Log-odds", PROBABILITY: "Probability"}
BACKGROUND_KEY = TextKey("explain.background", reset_by=[url.STUDY])
UNIT_KEY = TextKey("explain.unit", LOG_ODDS)
GROUPS_KEY = FlagKey("explain.groups", "0")
SHAP_KEYS = (BACKGROUND_KEY, UNIT_KEY, GROUPS_KEY)


def supports_probability(study: Study) -> bool:
    """Return True if the SHAP values of `study` can be rescaled from log-odds to probability."""
    return not get_rescaling_unavailable_reason(study, study.model.attribution_unit)


def has_shap_options(study: Study) -> bool:
    """Return True if at least one of SHAP's options applies to `study`."""
    has_backgrounds = study.model.has_trees or get_known_classes(study)
    return bool(has_backgrounds or get_bullet_feature_groups(study) or supports_probability(study))


def is_probability_selected(state: State) -> bool:
    return state.address[UNIT_KEY] == PROBABILITY and supports_probability(state.study())


def get_background_choices(state: State) -> dict[str, str]:
    """Return the backgrounds' titles by value, the default first. The URL can select only these, and never a file."""
    study = state.study()
    has_paths = study.model.has_path_dependent_shap and not is_probability_selected(state)
    choices = {TREE_PATHS: "The trees' own paths"} if has_paths else {}
    choices[REFERENCE_BACKGROUND] = "The reference"
    return choices | {
        KNOWN_CLASS_PREFIX + study.classes[class_index]: f"Known “{study.get_class_title(class_index)}”"
        for class_index in get_known_classes(study)
    }


def get_shap_kwargs(state: State) -> dict[str, Any]:
    """Return the keyword arguments of `explain_shap` for the URL's options, ignoring those that do not apply."""
    available = list(get_background_choices(state))
    background = state.address[BACKGROUND_KEY]
    groups = get_bullet_feature_groups(state.study()) if state.address[GROUPS_KEY] else {}
    return {
        "background": background if background in available[1:] else None,
        "unit": PROBABILITY if is_probability_selected(state) else None,
        "groups": groups or None,
    }


def with_shap_options(request: Request, shap_kwargs: dict[str, Any]) -> Request:
    """Return `request` with the options `shap_kwargs`. Call it in a task, because a background can be large."""
    return replace(request, shap=ShapOptions.from_arguments(request.study, **shap_kwargs))


@module.ui
def shap_options_ui() -> Tag:
    return tags.div(
        select("background", "Against"),
        tags.p("Where a feature's value comes from while the case's own is left out.", class_="note"),
        when("unit", make_segmented_control("unit", "Unit", UNIT_TITLES)),
        when("groups", ui.input_checkbox("groups", "Group related features"), ui.output_ui("members")),
        class_="settings",
    )


@module.server
def shap_options_server(input: Inputs, output: Outputs, session: Session, state: State) -> None:
    state.controls.select("background", BACKGROUND_KEY, lambda: get_background_choices(state))
    state.controls.bind_radio_buttons("unit", UNIT_KEY, lambda: UNIT_TITLES)
    state.controls.bind_checkbox("groups", GROUPS_KEY)

    @render.ui
    def members() -> Tag:
        """The list of the feature groups, with the features in each."""
        schema = state.study().schema
        groups = get_bullet_feature_groups(state.study())
        texts = {name: ", ".join(schema[feature].title for feature in features) for name, features in groups.items()}
        return tags.div(render_definitions(texts), class_="note")

    @conditions
    def _get_conditions() -> dict[str, object]:
        study = state.study()
        return {"unit": supports_probability(study), "groups": get_bullet_feature_groups(study)}
