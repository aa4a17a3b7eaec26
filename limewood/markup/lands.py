"""Markup for the grid of land pairs and the matrix of bullet pairs."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from htmltools import HTML, Tag, TagChild, tags

from explainers.bullets.lands import has_scans, require_land_pairs
from explainers.bullets.scores import make_phase_grid
from explainers.core.paths import get_asset_directory
from explainers.narratives.formatting import format_score
from explainers.studies.study import Study
from limewood.markup.blocks import go_to, load_template

# The grid is a template because building it from htmltools tags takes longer than three explanations.
GRID_TEMPLATE_PATH = Path(__file__).with_name("land_grid.html")
LOW_RGB = np.array([126, 176, 222])
MIDDLE_RGB = np.array([247, 245, 239])
HIGH_RGB = np.array([240, 146, 84])
NEUTRAL_RGB = np.array([165, 175, 168])


def _format_background(end_rgb: np.ndarray, fraction: float) -> str:
    """Return a CSS background that lies `fraction` of the way from `MIDDLE_RGB` to `end_rgb`."""
    return "background:rgb({:.0f},{:.0f},{:.0f})".format(*(MIDDLE_RGB + fraction * (end_rgb - MIDDLE_RGB)))


def _format_score_background(score: float, threshold: float) -> str:
    """Return the CSS background for `score`, on a scale that diverges at `threshold` and suits dark text."""
    if score >= threshold:
        return _format_background(HIGH_RGB, (score - threshold) / max(1 - threshold, 1e-9))
    return _format_background(LOW_RGB, 1 - score / threshold)


@dataclass(frozen=True)
class LandCell:
    """One land pair in land_grid.html. Clicking it applies `url_changes`, if there are any."""

    title: str
    css_class: str
    text: str = ""
    style: str = ""
    is_self_comparison: bool = False
    is_match: bool = False
    url_changes: dict[str, str] | None = None


def render_land_grid(
    study: Study,
    case_indices: np.ndarray,
    phase: int | None = None,
    faded_mask: np.ndarray | None = None,
    is_interactive: bool = True,
) -> HTML:
    """Render the scores of one bullet pair's cases, given their `case_indices` from `make_case_grid`.

    The cells of `phase` are outlined, and the cases in `faded_mask` are faded. If `is_interactive`, a cell opens its
    case.
    """
    land_pairs = require_land_pairs(study)
    self_comparison_mask = land_pairs.itself.to_numpy()
    ids = study.ids[case_indices.ravel()].to_numpy().reshape(case_indices.shape)
    phases = make_phase_grid(len(case_indices))
    view_keys = {"page": "explain"}
    if phase is not None:
        view_keys["explain.view"] = "striae" if has_scans(study) else "plots"

    def make_cell(row: int, column: int) -> LandCell:
        case_index = case_indices[row, column]
        name = f"land {row + 1} vs land {column + 1}"
        if case_index < 0:
            return LandCell(f"{name}: not compared", "absent")
        title = f"Case {ids[row, column]}, {name}"
        url_changes = {"case": ids[row, column]} | view_keys if is_interactive else None
        if not study.scorable_mask[case_index]:
            reason = "no score" if has_scans(study) else "damaged"
            return LandCell(f"{title}: {reason}", "damaged", "×", url_changes=url_changes)
        score = study.scores[case_index, 1]
        score_text = format_score(study, score)
        flags = {"phase": phases[row, column] == phase, "faded": faded_mask is not None and faded_mask[case_index]}
        return LandCell(
            title=f"{title}: score {score_text}",
            css_class=" ".join(css_class for css_class, applies in flags.items() if applies),
            text=score_text[:4].removeprefix("0"),
            style="" if flags["faded"] else _format_score_background(score, study.threshold or 0.5),
            is_self_comparison=self_comparison_mask[case_index],
            is_match=study.truth_codes[case_index] == 1,
            url_changes=url_changes,
        )

    html = load_template(GRID_TEMPLATE_PATH).render(
        rows=[[make_cell(row, column) for column in range(len(phases))] for row in range(len(phases))],
        first=land_pairs.bullet1.iloc[case_indices.max()],
        second=land_pairs.bullet2.iloc[case_indices.max()],
        has_truth=study.truth is not None,
        has_scans=has_scans(study),
        has_phase=phase is not None,
    )
    return HTML(html)


def render_bullet_matrix(pairs: pd.DataFrame, selected_pair: str) -> Tag:
    """Render the scores of `pairs`, one set's rows of `bullet_scores`, and mark `selected_pair` (a name).

    The colour scale is neutral, because no class is predicted for bullets. The legend lists the symbols that occur.
    """
    bullets = list(dict.fromkeys(pairs[["bullet1", "bullet2"]].to_numpy().ravel()))
    pairs_by_bullets = {
        key: pair for pair in pairs.itertuples() for key in ((pair.bullet1, pair.bullet2), (pair.bullet2, pair.bullet1))
    }

    def render_cell(first: str, second: str) -> TagChild:
        if (pair := pairs_by_bullets.get((first, second))) is None:
            return tags.span("–", class_="land absent", title="Not compared")
        attributes = {"aria_pressed": "true" if pair.name == selected_pair else "false"}
        if np.isnan(pair.score):
            title = f"{first} vs {second}: no score"
            return go_to("×", {"bullets.pair": pair.name}, "land damaged", title=title, aria_label=title, **attributes)
        symbol = tags.i({"role": "img", "aria-label": "a bullet against itself"}, "=", class_="self-comparison")
        return go_to(
            [f"{pair.score:.2f}", symbol if first == second else None],
            {"bullets.pair": pair.name},
            "land faded" if first == second else "land",
            style=None if first == second else _format_background(NEUTRAL_RGB, pair.score),
            title=f"{first} vs {second}",
            **attributes,
        )

    header = tags.tr(tags.td(), [tags.th(name, scope="col") for name in bullets])
    body = [
        tags.tr(tags.th(first, scope="row"), [tags.td(render_cell(first, second)) for second in bullets])
        for first in bullets
    ]
    table = tags.table({"aria-label": f"The bullets of {pairs['set'].iloc[0]}"}, header, body, class_="lands bullets")
    legend_flags = {
        "× no score": pairs.score.hasnans,
        "– not compared": len(pairs_by_bullets) < len(bullets) ** 2,
        "= itself": (pairs.bullet1 == pairs.bullet2)[pairs.score.notna()].any(),
    }
    legend = tags.p([tags.span(text) for text, applies in legend_flags.items() if applies], class_="colour-key")
    return tags.div(tags.div(table, class_="matrix"), legend)


def render_lands_diagram() -> Tag:
    """Return the static illustration www/lands.svg, inline in a scrollable region."""
    svg = HTML((get_asset_directory("www") / "lands.svg").read_text(encoding="utf-8"))
    return tags.div({"role": "region", "aria-label": "Drawing", "tabindex": "0"}, svg, class_="data-table")
