"""Tables about the scans of a bullet pair."""

from collections.abc import Iterable

import pandas as pd
from htmltools import Tag, TagChild, tags

from explainers.bullets.scans.diagnostics import describe_manual_adjustments, get_exclusion_reason
from explainers.bullets.scans.land_reader import Land
from explainers.bullets.scans.scan_set import ScanSet
from explainers.bullets.scans.study_adapter import require_scan_set
from explainers.studies.study import Study
from limewood.markup.blocks import go_to, render_table


def render_best_phase_table(study: Study, crosscut_scores: pd.DataFrame, is_interactive: bool = True) -> Tag:
    """Tabulate the score, its range and the CMPS of each case in `crosscut_scores`, from `across_crosscuts`.

    If `is_interactive`, each row links to the Striae view of its case.
    """
    rows = []
    for case, scores in crosscut_scores.items():
        first, second = require_scan_set(study).get_case_lands(case)
        cmps = require_scan_set(study).compare_case(case).cmps
        name: TagChild = f"{first.number} vs {second.number}"
        if is_interactive:
            name = go_to(name, {"case": case, "page": "explain", "explain.view": "striae"})
        shifted_scores = scores.drop(0).dropna()
        score_range = f"{shifted_scores.min():.2f} to {shifted_scores.max():.2f}" if len(shifted_scores) else "–"
        rows.append([name, f"{scores[0]:.2f}", score_range, f"{cmps.count} of {cmps.segment_count}"])
    headers = ["Lands", "Score", "At other crosscuts", "CMPS"]
    table = pd.DataFrame(rows, columns=headers)
    return render_table(table, "The land pairs of the best phase", numeric_columns=headers[1:])


def render_scan_table(scans: ScanSet, lands: Iterable[Land]) -> Tag:
    """Tabulate the file, hash, crosscut, grooves, adjustments and corrections of each of `lands`."""
    rows = []
    for land in lands:
        file = tags.div(land.file.name, tags.br(), tags.code(land.sha256 or "not read", class_="hash"))
        coordinates = "–"
        if signature := land.signature:
            coordinates = f"{signature.crosscut:.0f}; {signature.grooves.left:.0f} to {signature.grooves.right:.0f}"
        messages = [
            f"By hand: {', '.join(describe_manual_adjustments(land))}." if describe_manual_adjustments(land) else "",
            *(correction.description for correction in land.corrections),
            get_exclusion_reason(scans, land),
        ]
        rows.append([file, coordinates, " ".join(filter(None, messages)) or "None"])
    headers = ["File and its SHA-256", "Crosscut; grooves (µm)", "Adjustments"]
    return render_table(pd.DataFrame(rows, columns=headers), "The scans")
