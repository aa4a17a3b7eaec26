"""The card for selecting one land among all scans of the study."""

from collections.abc import Callable

from htmltools import Tag, tags
from shiny import Inputs, Outputs, Session, module, reactive, render, req, ui

from explainers.bullets.lands import has_scans
from explainers.bullets.scans.diagnostics import describe_manual_adjustments, get_exclusion_reason
from explainers.bullets.scans.land_reader import Land
from explainers.bullets.scans.scan_set import ScanSet
from explainers.bullets.scans.study_adapter import require_scan_set
from limewood.app import url_schema as url
from limewood.app.components.stepper import make_stepper, on_step
from limewood.app.explain.selected_case import get_case_index
from limewood.app.kit.url_state import BEFORE_OUTPUTS_PRIORITY
from limewood.app.state import State
from limewood.markup.blocks import card, go_to


def get_current_scan_set(state: State) -> ScanSet:
    """Return the scans of the current study. Without scans, the calling output or effect is cancelled silently."""
    req(has_scans(state.study()))
    return require_scan_set(state.study())


def _render_land_button(scans: ScanSet, land: Land, selected_land: Land) -> Tag:
    warning = get_exclusion_reason(scans, land) or " ".join(land.warnings)
    flags = {"×": land.adjustment.damaged, "!": warning, "✎": describe_manual_adjustments(land), "↻": land.corrections}
    symbol = next((symbol for symbol, applies in flags.items() if applies), "")
    return go_to(
        [str(land.number or "?"), tags.i(symbol, class_="true-match") if symbol else None],
        {url.SCAN_LAND: land.file.name},
        "land damaged" if land.adjustment.damaged else "land has-warning" if warning else "land",
        aria_pressed="true" if land is selected_land else "false",
        aria_label=land.title,
        title=warning or land.file.name,
    )


@module.ui
def land_picker_ui() -> Tag:
    legend = tags.p(*map(tags.span, ("✎ adjusted", "↻ corrected", "× damaged", "! look at it")), class_="colour-key")
    return card(
        "Choose a land",
        tags.div(ui.output_ui("lands"), class_="matrix scan-list"),
        legend,
        make_stepper("land", ui.output_text("position", inline=True)),
    )


@module.server
def land_picker_server(input: Inputs, output: Outputs, session: Session, state: State) -> Callable[[], Land]:
    """Return a reactive getter of the selected land; by default, the first land of the Explain page's case."""

    @reactive.calc
    def sorted_lands() -> list[Land]:
        return [land for lands in get_current_scan_set(state).bullets.values() for land in lands]

    @reactive.calc
    def selected_land() -> Land:
        matches = [land for land in sorted_lands() if land.file.name == state.address[url.SCAN_LAND]]
        if matches:
            return matches[0]
        return get_current_scan_set(state).get_case_lands(state.study().ids[get_case_index(state)])[0]

    state.address.set_resolver(
        url.SCAN_LAND, lambda: selected_land().file.name if state.address[url.PAGE] == "scans" else None
    )

    @render.ui
    def lands() -> list[Tag]:
        scans = get_current_scan_set(state)
        return [
            tags.div(
                tags.h3(bullet),
                tags.div([_render_land_button(scans, land, selected_land()) for land in bullet_lands], class_="lands"),
            )
            for bullet, bullet_lands in scans.bullets.items()
        ]

    @render.text
    def position() -> str:
        return f"{sorted_lands().index(selected_land()) + 1} of {len(sorted_lands())}"

    names: list[str] = []  # Stored so that stepping also works while the lands are being measured again.
    default_name = ""

    @reactive.effect(priority=BEFORE_OUTPUTS_PRIORITY)
    def _store_names() -> None:
        """Copy the file names of all lands, and of the selected one, for `_select_adjacent_land`."""
        nonlocal default_name
        default_name = selected_land().file.name
        names[:] = [land.file.name for land in sorted_lands()]

    @on_step
    def _select_adjacent_land(step: int) -> None:
        req(names)
        name = state.address[url.SCAN_LAND]
        index = names.index(name if name in names else default_name)
        state.address.go({url.SCAN_LAND: names[(index + step) % len(names)]})

    return selected_land
