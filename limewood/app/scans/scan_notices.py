"""The notices, shown on every page except Scans, about withheld scores and corrected, suspect or excluded scans."""

from htmltools import Tag, TagList, tags
from shiny import Inputs, Outputs, Session, module, render, ui

from explainers.bullets.lands import has_scans
from explainers.bullets.scans.diagnostics import get_excluded_lands, get_exclusion_reason
from explainers.bullets.scans.land_reader import Land
from explainers.bullets.scans.scan_set import ScanSet
from explainers.bullets.scans.study_adapter import require_scan_set
from explainers.core.formatting import format_count
from explainers.core.messages import render_message
from limewood.app import url_schema as url
from limewood.app.state import State
from limewood.markup.blocks import go_to


@module.ui
def scan_notices_ui() -> Tag:
    return ui.output_ui("notice")


@module.server
def scan_notices_server(input: Inputs, output: Outputs, session: Session, state: State) -> None:
    @render.ui
    def notice() -> TagList | None:
        if not has_scans(state.study()) or state.address[url.PAGE] == "scans":
            return None
        scans = require_scan_set(state.study())
        return TagList(_make_withheld_notice(scans) or _make_correction_notice(scans), _make_land_notice(scans))


def _make_notice(heading: str, message: str, land: Land, link_text: str) -> Tag:
    """Return a warning paragraph that ends in a link to `land` on the Scans page."""
    link = go_to(link_text, {url.PAGE: "scans", url.SCAN_LAND: land.file.name})
    return tags.p(tags.strong(f"⚠ {heading}. "), f"{render_message(message, 'dashboard')} ", link, class_="warning")


def _make_withheld_notice(scans: ScanSet) -> Tag | None:
    """Return a notice that counts the withheld bullet scores and explains the first; None if there are none."""
    pair = next(iter(scans.withheld), None)
    if pair is None:
        return None
    heading = f"{format_count(len(scans.withheld), 'bullet score')} withheld"
    return _make_notice(heading, scans.describe_withheld(pair), scans.bullets[pair[1]][0], "Decide")


def _make_correction_notice(scans: ScanSet) -> Tag | None:
    lands = [land for land in scans.lands if land.corrections]
    if not lands:
        return None
    message = f"{lands[0].title}: {lands[0].corrections[0].description}"
    return _make_notice(f"{format_count(len(lands), 'scan')} corrected", message, lands[0], "Check or undo")


def _make_land_notice(scans: ScanSet) -> Tag | None:
    """Return the notice on excluded lands or, failing that, on lands with warnings; None if there are neither."""
    excluded = get_excluded_lands(scans)
    lands = excluded or [land for land in scans.lands if land.warnings and land.is_usable]
    if not lands:
        return None
    heading = f"{format_count(len(lands), 'scan')} {'left out' if excluded else 'in doubt'}"
    message = get_exclusion_reason(scans, lands[0]) or f"{lands[0].title}: {lands[0].warnings[0]}"
    return _make_notice(heading, message, lands[0], "Look at it")
