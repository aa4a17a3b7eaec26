"""The layout of the Scans page, and the plot of the selected land."""

from dataclasses import replace
from functools import partial

from htmltools import Tag, TagList, tags
from shiny import Inputs, Outputs, Session, module, reactive, render, req, ui

from explainers.bullets.lands import has_scans
from explainers.bullets.scans.diagnostics import describe_conflicts, describe_manual_adjustments, get_exclusion_reason
from explainers.bullets.scans.land_reader import Land
from explainers.bullets.scans.scan_set import ScanSet
from explainers.bullets.scans.study_adapter import require_scan_set
from explainers.bullets.scores import bullet_scores
from explainers.studies.study import Study
from limewood import figures
from limewood.app import url_schema as url
from limewood.app.kit.jobs import Task
from limewood.app.kit.plot import Plot, output_plot, render_plot
from limewood.app.page import Page, make_content_area
from limewood.app.result_card import render_status
from limewood.app.scans.adjustment_controls import AdjustmentEditor, adjustment_server, adjustment_ui, decision_ui
from limewood.app.scans.land_picker import get_current_scan_set, land_picker_server, land_picker_ui
from limewood.app.state import State, Viewport
from limewood.app.status import status_ui
from limewood.markup.blocks import card, go_to, render_notes, render_row

MAX_LISTED_COUNT = 3
PLOT_CAPTION = (
    "The base belongs at the foot, with the striae running up. Click the scan to move the crosscut, "
    "and the profile to move the nearer groove."
)


def render_land_plot(scans: ScanSet, land: Land, viewport: Viewport) -> Plot | None:
    """Return the plot of `land`, sized for `viewport`; None if its file is unusable."""
    if land.spacing is None:
        return None
    is_compact = not viewport.is_tall
    figure = figures.plot_land(scans.load_scan(land), land.signature, viewport.get_content_width(), is_compact)
    return replace(Plot.of(figure), overlay={"meta": land.file.name})


def render_top_scores(study: Study, bullet: str) -> list[Tag]:
    """Return the highest scores of `bullet`, each with a link to its pair, or the reason why it has none."""
    pairs = bullet_scores(study)
    bullet_pairs = pairs[(pairs.bullet1 == bullet) | (pairs.bullet2 == bullet)].dropna(subset="score")
    links = []
    for pair in bullet_pairs.nlargest(MAX_LISTED_COUNT, "score").itertuples():
        other_bullet = pair.bullet2 if pair.bullet1 == bullet else pair.bullet1
        link = go_to(other_bullet, {url.PAGE: "bullets", url.BULLET_PAIR: pair.name})
        links.append(tags.span("bullet score against ", link, " ", tags.b(f"{pair.score:.2f}")))
    is_withheld = any(bullet in pair for pair in require_scan_set(study).withheld)
    reason = "it is withheld" if is_withheld else "too few pairs of lands are measured"
    return links or [tags.span(f"This bullet has no score: {reason}.")]


def render_land_messages(scans: ScanSet, land: Land) -> TagList:
    """Return the notes on `land`, followed by its errors, warnings, corrections and orientation conflicts."""
    reason = get_exclusion_reason(scans, land)
    if land.spacing and land.error_message and not describe_manual_adjustments(land):
        reason += " Turn it, or click where the crosscut should be."
    spacing = f", with points {land.spacing:g} µm apart" if land.spacing else ""
    conflicts = describe_conflicts(scans, [land.file.bullet], min_member_count=1)[:MAX_LISTED_COUNT]
    corrections = [correction.description for correction in land.corrections]
    return TagList(
        render_notes([f"From {land.file.name}{spacing}.", *land.notes]),
        render_notes([*([reason] if reason else []), *land.warnings, *corrections, *conflicts], "warning"),
    )


@module.ui
def scans_ui() -> Tag:
    sidebar = render_row(land_picker_ui("picker"), adjustment_ui("adjustment"), css_class="side-panel")
    plot_card = card(
        "Scan, profile and signature",
        ui.output_ui("messages"),
        decision_ui("adjustment"),
        output_plot("plot", "The shaded scan with its crosscut and grooves, its profile, and its signature"),
        status_ui("status"),
        read=PLOT_CAPTION,
    )
    content = make_content_area(tags.div(ui.output_ui("facts"), class_="case-header"), plot_card)
    return render_row(sidebar, content, css_class="with-side-panel")


@module.server
def scans_server(input: Inputs, output: Outputs, session: Session, state: State) -> None:
    land = land_picker_server("picker", state)
    editor = AdjustmentEditor(state, land)
    adjustment_server("adjustment", state, editor)

    @render_status()
    def land_plot() -> Task[Plot | None]:
        return partial(render_land_plot, get_current_scan_set(state), land(), state.viewport())

    @render_plot
    def plot() -> Plot | None:
        return land_plot()

    @render.ui
    def facts() -> Tag:
        scores = render_top_scores(state.study(), land().file.bullet)
        return tags.div(tags.h2(land().title), tags.p(scores, class_="facts"), class_="title")

    @render.ui
    def messages() -> TagList:
        return render_land_messages(get_current_scan_set(state), land())

    @reactive.effect
    @reactive.event(input.plot_click)
    def _handle_plot_click() -> None:
        target, x, y, land_name = input.plot_click()
        req(land_name == editor.get_land().file.name)  # The plot shows the previous land until the next is drawn.
        signature = editor.get_land().signature
        if target == "crosscut":
            editor.set_coordinate("crosscut", f"{y:.0f}")
        elif signature:
            editor.set_coordinate("left" if x < sum(signature.grooves) / 2 else "right", f"{x:.0f}")


SCANS = Page("scans", "Scans", scans_ui, scans_server, [url.SCAN_LAND], is_available=has_scans)
