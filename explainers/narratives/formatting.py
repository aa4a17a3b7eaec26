"""Text helpers that narratives and figures share: scores, plot subtitles, and the feature of a condition."""

import re
from collections.abc import Collection

import numpy as np

from explainers.core.formatting import format_number, truncate_text
from explainers.core.schema import Schema
from explainers.studies.study import Study

DISCLAIMER = "Limewood is a research and teaching tool. It is not validated for casework, and it identifies nothing."
MAX_DECIMALS = 7
# The text that can precede and follow a feature's title in a surrogate's term or condition.
TITLE_PREFIX_PATTERN = r"(?:not )?(?:\S+ [<≤] )?(?:any )?"
TITLE_SUFFIX_PATTERN = r"(?:$| [<≤>≥=] | is missing$)"


def format_score(study: Study, value: float, decimals: int = 2) -> str:
    """Format the score `value` with `decimals` decimals, or more if rounding would move it onto or across a threshold.

    A regression's prediction is formatted by significant digits instead.
    """
    if not study.classes:
        return format_number(value)
    value = round(float(value), 12)  # Scores that differ only by floating-point error must round alike.
    thresholds = () if study.threshold is None else (study.threshold, study.score_total - study.threshold)

    def is_side_preserved(digits: int) -> bool:
        """Return whether rounding to `digits` decimals leaves `value` on the same side of every threshold."""
        return all(np.sign(round(value, digits) - threshold) == np.sign(value - threshold) for threshold in thresholds)

    decimals = next(filter(is_side_preserved, range(decimals, MAX_DECIMALS + 1)), decimals)
    return f"{round(value, decimals) + 0.0:.{decimals}f}"  # Adding 0.0 turns −0 into 0.


def format_signed(value: float) -> str:
    """Format `value` with two significant digits, and a plus sign if it is positive."""
    return ("+" if value > 0 else "") + format_number(value, 2)


def describe_score_range(scores: Collection[float], original_score: float) -> str:
    """Return a verb phrase on how `scores` differ from `original_score`, such as "lies from 0.10 to 0.30"."""
    low = f"{min(scores):.2f}"
    high = f"{max(scores):.2f}"
    if low != high:
        return f"lies from {low} to {high}"
    original = f"{original_score:.2f}"
    return f"stays at {low}" if low == original else f"changes from {original} to {low}"


def format_plot_context(study: Study, output: int | None, unit: str | None = None, include_model: bool = True) -> str:
    """Return the subtitle of an exported plot: the study, model, cohort, class and unit.

    `output` is the class index, or None to name no class. `unit` defaults to that of the model's scores.
    """
    metadata = study.metadata
    unit = (study.model.unit if unit is None else unit) or metadata.target_unit
    parts = [f"{metadata.title} (simulated data)" if metadata.simulated else metadata.title]
    if metadata.model and include_model:
        parts.append(f"model {metadata.model}")
    if metadata.cohort_condition:
        parts.append(f"cases where {truncate_text(metadata.cohort_condition)}")
    if metadata.is_edited:
        parts.append("edited: not the real case")
    subject = "scores" if study.classes else f"predicted {metadata.target}"
    if study.classes and output is not None:
        subject += f" for “{study.get_class_title(output)}”"
    return " · ".join([*parts, f"{subject}, in {unit}" if unit else subject])


def find_condition_feature(schema: Schema, condition: str) -> str | None:
    """Return the name of the feature that the text `condition` refers to, or None.

    Examples of `condition` are "Size", "not Size is missing" and "2 < Size ≤ 3". The longest matching title wins.
    """
    mentioned = [feature for feature in schema if feature.title in condition]
    mentioned.sort(key=lambda feature: len(feature.title), reverse=True)
    for feature in mentioned:
        if re.match(TITLE_PREFIX_PATTERN + re.escape(feature.title) + TITLE_SUFFIX_PATTERN, condition):
            return feature.name
    return None
