"""The controls that edit the case's feature values, by hand or by applying the smallest flip.

A flip is a counterfactual: a change of feature values that changes the predicted class.
"""

import json
import math
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from htmltools import Tag, tags
from shiny import Inputs, Outputs, Session, module, reactive, render, req, ui

from explainers.cases.counterfactuals import Flip, smallest_flip
from explainers.core.dates import format_date
from explainers.core.errors import InputError
from explainers.core.formatting import to_text, truncate_text
from explainers.core.schema import Feature
from explainers.methods.lime.marginals import get_feature_statistics
from explainers.methods.shap.explain import explain_shap
from explainers.narratives.counterfactuals import describe_flip
from explainers.sources.manifest import parse_name_list
from explainers.studies.indicators.collapsed import collapse_study
from explainers.studies.study import Study
from limewood.app import url_schema as url
from limewood.app.explain.selected_case import get_case_index, get_case_request
from limewood.app.kit.background import Background
from limewood.app.kit.input_bindings import (
    SliderRange,
    bind_input,
    bind_number_input,
    bind_slider_input,
    bind_text_input,
)
from limewood.app.kit.jobs import Task
from limewood.app.kit.url_keys import TextKey, parse_float
from limewood.app.result_card import render_status
from limewood.app.state import State
from limewood.app.status import status_ui
from limewood.app.widgets import Replaceable, hide_label, make_number_input, make_slider, make_text_input
from limewood.markup.blocks import go_to

MAX_FIELD_COUNT = 40
SLIDER_STEP_COUNT = 150
SIDEBAR_TAB_KEY = TextKey("explain.side", "lime")
LOCKED_KEY = TextKey("explain.locked", reset_by=[url.STUDY])  # Feature names, as one CSV record.
BOUNDS_KEY = TextKey("explain.bounds", reset_by=[url.STUDY])  # A condition that the flipped case must satisfy.


@dataclass(frozen=True)
class EditableField:
    """An independent feature that can be edited, which may be a group of indicator columns.

    `feature_index` is its index in the collapsed study. Only a number has a `slider_range`.
    """

    feature_index: int
    feature: Feature
    accepts_missing: bool
    slider_range: SliderRange | None

    @property
    def is_text_input(self) -> bool:
        """Whether it is a date, free text, or has too many levels for a select."""
        return self.feature.has_dates or self.feature.is_free_text or self.feature.has_many_levels


def find_fields(study: Study, case: str | None) -> list[EditableField]:
    """Return a field for each feature or, above MAX_FIELD_COUNT, for those with the largest SHAP values for `case`."""
    collapsed = collapse_study(study)
    indices = list(range(len(collapsed.schema)))
    if len(indices) > MAX_FIELD_COUNT:
        indices = explain_shap(study, [case]).collapse().order[0, :MAX_FIELD_COUNT].tolist()
    return [
        EditableField(j, collapsed.schema[j], collapsed.model.supports_missing(j), _make_slider_range(collapsed, j))
        for j in indices
    ]


def _make_slider_range(study: Study, feature_index: int) -> SliderRange | None:
    """Return a range that covers the feature's reference values in round steps, or None if it is not a number."""
    feature = study.schema[feature_index]
    if feature.levels is not None or feature.date_encoder:
        return None
    statistics = get_feature_statistics(study)
    low = float(statistics.minimum[feature_index])
    high = float(statistics.maximum[feature_index])
    step = 1 if feature.is_integer else 10 ** math.floor(math.log10((high - low) / SLIDER_STEP_COUNT or 1))
    bounds = (float(f"{multiple * step:.12g}") for multiple in (math.floor(low / step), math.floor(high / step) + 1))
    return SliderRange(*bounds, step)  # type: ignore[call-arg]


def _format_edit(value: object) -> str:
    """Return `value` as the text of an edit in the URL; "" for a missing value."""
    return "" if pd.isna(value) else format_date(value)


@module.ui
def what_if_ui() -> Tag:
    return tags.div(
        ui.output_ui("flip"),
        status_ui("status"),
        ui.output_ui("fields"),
        ui.input_action_button("undo", "Undo all changes", class_="secondary"),
        class_="settings",
    )


@module.server
def what_if_server(input: Inputs, output: Outputs, session: Session, state: State) -> None:
    editor = Replaceable()

    @render_status()
    def flip_result() -> Task[Flip | None]:
        request = get_case_request(state)
        req(request.study.classes)
        locked, bounds = _get_locked_fields(state), state.address[BOUNDS_KEY]
        return partial(smallest_flip, request.study, state.case(), label=request.label, locked=locked, bounds=bounds)

    @Background
    def editable_fields() -> Task[list[EditableField]]:
        study = state.study()
        return partial(find_fields, study, state.case() if len(study.feature_map.features) > MAX_FIELD_COUNT else None)

    @render.ui
    def flip() -> Tag:
        result = flip_result()
        if result is None:
            limits_text = " and your limits" if _get_locked_fields(state) or state.address[BOUNDS_KEY] else ""
            message = f"No change inside the range of the reference data{limits_text} was found that flips the call."
            return tags.p(message, class_="flip")
        edits = _get_edits(state) | {name: _format_edit(value) for name, value in result.feature_changes.items()}
        # The button stays on the page while the next case's flip is computed, so it names its own case.
        changes: dict[str, str] = {url.STUDY: state.address[url.STUDY], url.CASE: state.case()}
        apply_button = go_to("Apply", changes | {url.EDITS: json.dumps(edits)}, "secondary")
        description = describe_flip(state.request().study, state.case(), result)
        return tags.p(tags.b("Smallest flip found. "), f"{description} ", apply_button, class_="flip")

    @render.ui
    async def fields() -> Tag:
        return await editor.replace(fields_ui, fields_server, state, editable_fields())

    @reactive.effect
    @reactive.event(input.undo)
    def _undo_edits() -> None:
        state.address.go({url.EDITS: ""})


def _get_locked_fields(state: State) -> list[str]:
    """Return the names of the locked fields. A bookmark can name an indicator column, which locks its group."""
    feature_map = state.study().feature_map
    field_names = feature_map.features.names
    known_names = {*field_names, *feature_map.columns.names}
    names = [name for name in parse_name_list(state.address[LOCKED_KEY]) if name in known_names]
    return list(dict.fromkeys(field_names[feature_map.resolve_name(name)[0]] for name in names))


def _render_constraints(state: State, fields: list[EditableField]) -> Tag | None:
    """Return the inputs that constrain the smallest flip, or None for a regression, which has no flip."""
    if not state.study().classes:
        return None
    titles = {str(field.feature_index): field.feature.title for field in fields}
    return tags.details(
        tags.summary("Limit the flip to what can change"),
        make_text_input("bounds", "Bounds", "age >= 30 and job in (a, b)").add_class("bounds"),
        ui.input_checkbox_group("locked", "Locked", titles),
        open=bool(state.address[LOCKED_KEY] or state.address[BOUNDS_KEY]),
    )


def _bind_constraints(state: State, fields: list[EditableField]) -> None:
    """Bind the inputs of `_render_constraints`. A locked feature that is not among `fields` stays locked."""
    names = {str(field.feature_index): field.feature.name for field in fields}

    def get_checked() -> list[str]:
        return [choice for choice, name in names.items() if name in _get_locked_fields(state)]

    def set_locked(text: str) -> None:
        unlisted = [name for name in _get_locked_fields(state) if name not in names.values()]
        checked = [names[choice] for choice in text.split(",") if choice in names]
        state.address.go({LOCKED_KEY: ",".join('"' + name.replace('"', '""') + '"' for name in unlisted + checked)})

    def update_input(text: str) -> None:
        ui.update_checkbox_group("locked", selected=get_checked())

    bind_input("locked", lambda: ",".join(get_checked()), update_input, set_locked)
    state.controls.bind_text("bounds", BOUNDS_KEY)


def _get_edits(state: State) -> dict[str, str]:
    """Return the edits by field name. A bookmark can set indicator columns, which become their group's level."""
    edits = {}
    with suppress(InputError):  # The case header reports the error.
        edits = state.edits()
        study = state.study()
        for index, group in study.feature_map.group_by_feature.items():
            names = [study.features[column_index] for column_index in group.column_indices]
            if column_edits := {name: edits[name] or None for name in names if name in edits}:
                row, _ = study.feature_map.apply_changes(study.case_rows[get_case_index(state)], column_edits)
                edits = {name: text for name, text in edits.items() if name not in column_edits}
                edits[group.feature.name] = _format_value(study, row, index)
    return edits


def _format_value(study: Study, row: np.ndarray, feature_index: int) -> str:
    """Return the text of the independent feature at `feature_index` in the table `row`; "" if it is missing."""
    feature_map = study.feature_map
    group = feature_map.group_by_feature.get(feature_index)
    value = group.encode(row[None])[0] if group else row[feature_map.column_index_by_feature[feature_index]]
    return "" if np.isnan(value) else feature_map.features[feature_index].format_full_value(value)


def _get_original_value(state: State, field: EditableField) -> str:
    """Return the unedited case's text for `field`. Stop silently if `field` belongs to a previous study."""
    study = state.study()
    features = study.feature_map.features
    req(field.feature_index < len(features) and features[field.feature_index] == field.feature)
    return _format_value(study, study.case_rows[get_case_index(state)], field.feature_index)


def _normalize_newlines(text: str) -> str:
    r"""Convert the line endings of `text` to "\n" as a browser does, so that they do not count as an edit."""
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _get_current_value(state: State, field: EditableField) -> str:
    """Return the edited text of `field`, or the case's original one."""
    return _get_edits(state).get(field.feature.name, _get_original_value(state, field))


def _validate_edit(field: EditableField, text: str) -> None:
    """Raise InputError if `text` is empty and the model accepts no missing value, or is an invalid date."""
    feature = field.feature
    if not text.strip() and not field.accepts_missing:
        raise InputError(f"This model needs a value for {feature.title}, so the field keeps its last one.")
    if text.strip() and feature.date_encoder:
        _, invalid_mask = feature.encode(pd.Series([text], dtype=object))
        if invalid_mask.any():
            excerpt = truncate_text(text)
            raise InputError(f"{excerpt!r} is not a valid date for {feature.title}. Write it as YYYY-MM-DD.")


def _get_slider_value(state: State, field: EditableField, slider_range: SliderRange) -> float:
    value = parse_float(_get_current_value(state, field))
    return slider_range.snap(value if value is not None and math.isfinite(value) else slider_range.low)


def _make_field_input(state: State, field: EditableField) -> Tag:
    """Return the input for `field`: a text field, a select of its levels, or a number field with a slider."""
    feature, id = field.feature, f"value{field.feature_index}"
    value = _get_current_value(state, field)
    placeholder = "missing" if field.accepts_missing else ""
    if field.is_text_input:
        make_input = partial(ui.input_text_area, rows=3) if feature.is_free_text else ui.input_text
        return make_input(id, feature.title, value, placeholder=placeholder, update_on="blur").add_class("text-field")
    if field.slider_range is None:
        levels = {to_text(level): to_text(level) for level in feature.levels or ()}
        choices = {"": "missing"} | levels if field.accepts_missing else levels
        return ui.input_select(id, feature.title, choices, selected=value)
    number_input = make_number_input(id, feature.label, placeholder, parse_float(value))
    slider_value = _get_slider_value(state, field, field.slider_range)
    slider = make_slider(f"slider{field.feature_index}", f"{feature.title}, slider", field.slider_range, slider_value)
    return tags.div(number_input, hide_label(slider), class_="edit")


@module.ui
def fields_ui(state: State, fields: list[EditableField]) -> Tag:
    inputs = [_make_field_input(state, field) for field in fields]
    return tags.div(_render_constraints(state, fields), tags.div(inputs, class_="fields"), class_="settings")


@module.server
def fields_server(input: Inputs, output: Outputs, session: Session, state: State, fields: list[EditableField]) -> None:
    def get_scope() -> str:
        """Identify the study and the case, so that an edit that began on another case is discarded."""
        return f"{state.address[url.STUDY]}/{get_case_index(state)}"

    def bind_field(field: EditableField) -> None:
        id = f"value{field.feature_index}"
        slider_range = field.slider_range

        def get_value() -> str:
            req(state.address[SIDEBAR_TAB_KEY] == "whatif")  # Hidden fields are not updated on a change of case.
            return _get_current_value(state, field)

        def apply_edit(text: str) -> None:
            edits = _get_edits(state) | {field.feature.name: text}
            if text == _normalize_newlines(_get_original_value(state, field)):
                del edits[field.feature.name]
            else:
                _validate_edit(field, text)
                if group := state.study().feature_map.group_by_feature.get(field.feature_index):
                    group.find_level(text or None)  # This rejects an indicator pattern that only another case has.
            state.address.go({url.EDITS: json.dumps(edits) if edits else ""})

        if field.is_text_input:
            bind_text_input(id, lambda: _normalize_newlines(get_value()), apply_edit, get_scope)
            return
        if slider_range is None:
            bind_input(id, get_value, lambda text: ui.update_select(id, selected=text), apply_edit, get_scope)
            return

        def get_slider_value() -> float:
            get_value()  # This stops the update while the fields are hidden.
            return _get_slider_value(state, field, slider_range)

        bind_number_input(id, get_value, apply_edit, get_scope)
        bind_slider_input(f"slider{field.feature_index}", get_slider_value, lambda: slider_range, apply_edit, get_scope)

    _bind_constraints(state, fields)
    for field in fields:
        bind_field(field)
