"""The controls for a land's manual adjustments. Each change is a step in the browser's history, so Back undoes it."""

import math
from collections.abc import Callable, Collection
from functools import partial
from typing import Any

from htmltools import Tag, tags
from shiny import Inputs, Outputs, Session, module, reactive, ui
from shiny.types import SilentException

from explainers.bullets.lands import MAX_LAND_COUNT, MIN_LAND_COUNT
from explainers.bullets.scans.corrections import merge_corrections
from explainers.bullets.scans.land_reader import Land
from explainers.bullets.scans.settings import Adjustment, Adjustments
from explainers.core.errors import InputError
from limewood.app import url_schema as url
from limewood.app.kit.input_bindings import (
    bind_input,
    bind_number_input,
    bind_select_input,
    format_input_value,
    parse_float,
)
from limewood.app.scans.land_picker import get_current_scan_set
from limewood.app.state import State, parse_url_adjustments
from limewood.app.widgets import conditions, make_number_input, select, when
from limewood.markup.blocks import card, go_to

ROTATION_CHOICES = {"0": "as read", "90": "a quarter left", "180": "upside down", "270": "a quarter right"}
COORDINATE_LABELS = {"crosscut": "Crosscut (µm)", "left": "Left groove (µm)", "right": "Right groove (µm)"}
AUTOMATIC_COORDINATES = dict.fromkeys(COORDINATE_LABELS)  # Reorienting a scan invalidates its manual coordinates.
LAND_COUNT_CHOICES = {"": "as named"} | {str(count): str(count) for count in range(MIN_LAND_COUNT, MAX_LAND_COUNT + 1)}


class AdjustmentEditor:
    """Edits the adjustments of the selected land and its bullet.

    It keeps its own copy of the selection, so that edits made while the study is being measured again are not lost.
    """

    def __init__(self, state: State, selected_land: Callable[[], Land]) -> None:
        self._state = state
        self._land = reactive.value[Land](name="land")
        self._bullet_lands: list[Land] = []
        self._case = ""

        @reactive.effect(priority=2)
        def _store_selection() -> None:
            self._land.set(selected_land())
            self._bullet_lands = get_current_scan_set(state).bullets[selected_land().file.bullet]
            self._case = state.get_requested_case()

    def get_land(self) -> Land:
        return self._land()

    def get_adjustments(self) -> Adjustments:
        """Return the latest adjustments, which may not be measured yet."""
        text = self._state.get_adjustments_text()
        try:
            return parse_url_adjustments(text) if text else get_current_scan_set(self._state).adjustments
        except InputError:  # The page layout displays this error.
            raise SilentException from None

    def get_land_adjustment(self) -> Adjustment:
        return self.get_adjustments().get_for_scan(self.get_land().file.name)

    def set_adjustments(self, adjustments: Adjustments) -> None:
        """Store `adjustments`, and pin the case and the land, whose defaults would change with the new scores."""
        land_name = self._state.address[url.SCAN_LAND] or self.get_land().file.name
        if adjustments != self.get_adjustments():
            self._state.set_adjustments(adjustments, {url.CASE: self._case, url.SCAN_LAND: land_name})

    def update_land(self, **changes: Any) -> None:
        """Set the `Adjustment` fields in `changes` on the selected land.

        A manual crosscut or groove also makes explicit the automatic corrections that it depends on.
        """
        land = self.get_land()
        self.set_adjustments(self.get_adjustments().with_scan(land.file.name, **land.pin_corrections(changes)))

    def get_effective_adjustment(self, land: Land) -> Adjustment:
        """Return the latest adjustment of `land`, which may not be measured yet, with its automatic corrections."""
        return merge_corrections(self.get_adjustments().get_for_scan(land.file.name), land.corrections)

    def update_bullet(self, get_changes: Callable[[Land], dict[str, Any]]) -> None:
        """Apply the field values `get_changes(land)` to each land of the selected bullet."""
        adjustments = self.get_adjustments()
        for land in self._bullet_lands:
            adjustments = adjustments.with_scan(land.file.name, **get_changes(land))
        self.set_adjustments(adjustments)

    def undo_corrections(self) -> None:
        """Override each automatic correction of the selected bullet's lands with that field's default value."""
        neutral_values = Adjustment().orientation
        self.update_bullet(lambda land: {item.field: neutral_values[item.field] for item in land.corrections})

    def confirm_orientation(self, fields: Collection[str]) -> None:
        """Set `fields` explicitly, to their values in effect, on every scan of the bullet."""
        self.update_bullet(
            lambda land: {field: self.get_effective_adjustment(land).orientation[field] for field in fields}
        )

    def set_coordinate(self, field: str, text: str) -> None:
        """Set `field` (crosscut, left or right) to the number in `text`, or to automatic if it has no finite number."""
        value = parse_float(text)
        self.update_land(**{field: value if value is not None and math.isfinite(value) else None})

    def make_renumbering(self, number: int | None) -> Adjustments:
        """Return adjustments that give the selected land `number`, swapping with any land that already has it."""
        land = self.get_land()
        swaps = [(other, land.number) for other in self._bullet_lands if number and other.number == number]
        adjustments = self.get_adjustments()
        for swapped_land, new_number in [*swaps, (land, number)]:
            file, unreversed_number = swapped_land.file, swapped_land.apply_reversal(new_number)
            override = None if unreversed_number == file.land else unreversed_number
            adjustments = adjustments.with_scan(file.name, land=override)
        return adjustments

    def reset_land(self) -> None:
        """Remove the selected land's adjustments, including any swap of numbers and the bullet's reversal."""
        file = self.get_land().file
        adjustments = self.get_adjustments()
        if self.get_land_adjustment().land:
            adjustments = self.make_renumbering(self.get_land().apply_reversal(file.land))
        for land in self._bullet_lands:  # The order of numbering belongs to the whole bullet.
            adjustments = adjustments.with_scan(land.file.name, reverse=None)
        self.set_adjustments(adjustments.with_scan(file.name, **Adjustment().model_dump()))

    def copy_orientation_to_bullet(self) -> None:
        changes = self._get_manual_orientation() | AUTOMATIC_COORDINATES
        differing_lands = self.find_differently_oriented_lands()
        self.update_bullet(lambda land: changes if land in differing_lands else {})

    def _get_manual_orientation(self) -> dict[str, Any]:
        """Return those of the fields turn, flip, mirror and invert that the user has set on the selected land."""
        return self.get_land_adjustment().model_dump(include={"turn", "flip", "mirror", "invert"}, exclude_none=True)

    def find_differently_oriented_lands(self) -> list[Land]:
        """Return the bullet's lands whose orientation differs from the selected land's manual settings."""
        settings = self._get_manual_orientation().items()
        return [
            land
            for land in self._bullet_lands
            if not settings <= self.get_effective_adjustment(land).orientation.items()
        ]


@module.ui
def adjustment_ui() -> Tag:
    fields = tags.div(
        [make_number_input(field, label, "by rule") for field, label in COORDINATE_LABELS.items()],
        select("turn", "Turn", ROTATION_CHOICES),
        ui.input_checkbox("flip", "Flip top and bottom"),
        ui.input_checkbox("mirror", "Mirror left and right"),
        ui.input_checkbox("invert", "Invert the heights"),
        when("turned", ui.input_action_button("turn_bullet", "Turn its other lands alike", class_="secondary")),
        select("land", "Land number"),
        ui.input_checkbox("reverse", "Number its bullet in reverse"),
        select("land_count", "Lands a bullet", LAND_COUNT_CHOICES),
        ui.input_checkbox("damaged", "Damaged: leave it out"),
        when("adjusted", ui.input_action_button("reset", "Undo this land's changes", class_="secondary")),
        when("unsaved", go_to("Save the study, to keep your changes", {url.PAGE: "data", url.DATA_VIEW: "study"})),
        class_="fields",
    )
    return card("Adjust it", fields, read="All scores follow. Turning a scan finds its crosscut and grooves anew.")


@module.ui
def decision_ui() -> Tag:
    """Return the buttons that undo or confirm an orientation. Its id must equal that of `adjustment_ui`."""
    undo = ui.input_action_button("undo_corrections", "Undo this bullet's corrections", class_="secondary")
    confirm = ui.input_action_button("confirm", "Confirm this bullet's orientation", class_="secondary")
    return tags.div(when("corrected", undo), when("undecided", confirm), class_="presets")


@module.server
def adjustment_server(input: Inputs, output: Outputs, session: Session, state: State, editor: AdjustmentEditor) -> None:
    def format_coordinate(field: str) -> str:
        manual_value = getattr(editor.get_land_adjustment(), field)
        signature = editor.get_land().signature
        if manual_value is not None or signature is None:
            return format_input_value(manual_value)
        return str(round(signature.crosscut if field == "crosscut" else getattr(signature.grooves, field)))

    def get_scope() -> str:
        """Return the selected scan's name, so that `bind_input` discards an edit that began on another scan."""
        return editor.get_land().file.name

    for field in COORDINATE_LABELS:
        bind_number_input(field, partial(format_coordinate, field), partial(editor.set_coordinate, field), get_scope)

    def bind_choice(id: str, get_value: Callable[[], object], on_change: Callable[[str], None]) -> None:
        def update_input(text: str) -> None:
            ui.update_select(id, selected=text)

        bind_input(id, lambda: format_input_value(get_value()), update_input, on_change, get_scope)

    def get_effective_value(field: str) -> object:
        adjustment = editor.get_effective_adjustment(editor.get_land())
        return adjustment.orientation.get(field, getattr(adjustment, field))

    def get_undecided_fields() -> set[str]:
        """Return the `Adjustment` fields of the bullet's orientation conflicts that the user has not resolved."""
        conflicts = get_current_scan_set(state).orientation.conflicts.items()
        bullet = editor.get_land().file.bullet
        return {conflict.field for pair, conflict in conflicts if bullet in pair and not conflict.is_decided}

    def bind_flag(id: str, on_change: Callable[[bool], None]) -> None:
        """Bind the checkbox `id` to the effective value of the `Adjustment` field of the same name."""

        def update_input(text: str) -> None:
            ui.update_checkbox(id, value=text == "1")

        def get_text() -> str:
            return format_input_value(get_effective_value(id))

        bind_input(id, get_text, update_input, lambda text: on_change(text == "1"), get_scope)

    def set_land_count(text: str) -> None:
        editor.set_adjustments(editor.get_adjustments().with_land_count(int(text) if text else None))

    def set_number(text: str) -> None:
        if text:
            editor.set_adjustments(editor.make_renumbering(int(text)))

    def get_number_choices() -> dict[str, str]:
        placeholder = {} if editor.get_land().number else {"": "Choose…"}
        return placeholder | {str(land): str(land) for land in range(1, MAX_LAND_COUNT + 1)}

    def set_rotation(text: str) -> None:
        editor.update_land(turn=int(text), **AUTOMATIC_COORDINATES)

    bind_choice("turn", lambda: get_effective_value("turn"), set_rotation)
    bind_choice("land_count", lambda: editor.get_adjustments().land_count, set_land_count)
    bind_select_input(
        "land", get_number_choices, lambda: format_input_value(editor.get_land().number), set_number, get_scope
    )
    bind_flag("flip", lambda is_checked: editor.update_land(flip=is_checked, **AUTOMATIC_COORDINATES))
    bind_flag("mirror", lambda is_checked: editor.update_land(mirror=is_checked, **AUTOMATIC_COORDINATES))
    bind_flag("invert", lambda is_checked: editor.update_land(invert=is_checked))
    bind_flag("reverse", lambda is_checked: editor.update_bullet(lambda _: {"reverse": is_checked}))
    bind_flag("damaged", lambda is_checked: editor.update_land(damaged=is_checked))

    @conditions
    def _get_conditions() -> dict[str, object]:
        bullet_lands = get_current_scan_set(state).bullets[editor.get_land().file.bullet]
        return {
            "adjusted": editor.get_land_adjustment().dump_non_defaults(),
            "turned": editor.find_differently_oriented_lands(),
            "unsaved": state.get_adjustments_text(),
            "corrected": any(land.corrections for land in bullet_lands),
            "undecided": get_undecided_fields(),
        }

    actions_by_button = {
        "undo_corrections": editor.undo_corrections,
        "confirm": lambda: editor.confirm_orientation(get_undecided_fields()),
        "turn_bullet": editor.copy_orientation_to_bullet,
        "reset": editor.reset_land,
    }
    for button_id, action in actions_by_button.items():
        reactive.effect(reactive.event(input[button_id])(action))
