"""Describe changes to a case, with enough digits to distinguish each old value from the new one."""

from typing import Any

import numpy as np
import pandas as pd

from explainers.cases.counterfactuals import Flip
from explainers.core.dates import format_date
from explainers.core.formatting import format_distinct, join_with_and, truncate_text
from explainers.core.schema import Feature
from explainers.narratives.formatting import MAX_DECIMALS, format_score
from explainers.studies.indicators.collapsed import collapse_study
from explainers.studies.study import Study


def describe_flip(study: Study, case: object, flip: Flip) -> str:
    """Return a sentence on the counterfactual `flip`, which `smallest_flip` found for the case with the id `case`."""
    study = collapse_study(study)
    row = study.select([case]).rows[0]
    changes = [
        _describe_change(study.schema[name], row[study.schema.get_index(name)], value)
        for name, value in flip.feature_changes.items()
    ]
    score = f"{format_score(study, flip.score)} for “{flip.scored}”"
    return f"Changing {join_with_and(changes)} makes the model call it “{flip.call}”, with a score of {score}."


def _describe_change(feature: Feature, encoded_before: float, after: Any) -> str:
    """Return "FEATURE from X to Y". `after` is printed exactly, since a rounded value might not flip the prediction."""
    if pd.isna(after):
        return f"{feature.title} from {feature.format_value(encoded_before)} to missing"
    if feature.levels is None and feature.date_encoder is None:
        feature = feature.distinguish_values([encoded_before, after])
        after = np.float32(after) if feature.dtype == np.float32 else after
    after_text = truncate_text(format_date(after)) if feature.is_free_text else format_date(after)
    return f"{feature.title} from {feature.format_value(encoded_before)} to {after_text}"


def format_score_change(study: Study, before: float, after: float) -> tuple[str, str]:
    """Format `before` and `after` as `format_score` does, with more digits if they would otherwise look equal."""
    if not study.classes:
        before_text, after_text = format_distinct([before, after], max_digits=MAX_DECIMALS)
        return before_text, after_text
    decimals = next((n for n in range(2, MAX_DECIMALS + 1) if round(before, n) != round(after, n)), 2)
    return format_score(study, before, decimals), format_score(study, after, decimals)
