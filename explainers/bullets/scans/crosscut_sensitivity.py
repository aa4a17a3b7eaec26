"""Measure how a land score depends on the heights of the two crosscuts."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pandas as pd

from explainers.bullets.scans.features import compare_lands
from explainers.bullets.scans.study_adapter import predict_match_scores, require_scan_set
from explainers.core.errors import InputError
from explainers.runtime.progress import report
from explainers.studies.study import Study

# µm. Shifts are upwards only, because the bullet's base begins below the first stable crosscut.
CROSSCUT_SHIFTS = (0, 25, 50, 75, 100, 125, 150)


def across_crosscuts(study: Study, cases: object | Sequence[object]) -> pd.DataFrame:
    """Score land pairs again with both crosscuts moved up by 0 to 150 µm. Manually set grooves are kept.

    Parameters
    ----------
    study : Study
        A study of scans.
    cases : id or sequence of ids
        The land pairs to score.

    Returns
    -------
    DataFrame
        Match scores, with one row per shift in µm and one column per case; NaN where a scan gives no signature.

    Raises
    ------
    InputError
        If `study` has no scans, or a case is unknown or has no score.

    Examples
    --------
    >>> import explainers as ex
    >>> study = ex.load_study(scan_directory, "simulated")
    >>> ex.across_crosscuts(study, 39).index.tolist()
    [0, 25, 50, 75, 100, 125, 150]
    """
    scans = require_scan_set(study)
    case_ids = [str(case) for case in np.atleast_1d(np.asarray(cases, object))]
    scores = pd.DataFrame(np.nan, pd.Index(CROSSCUT_SHIFTS, name="shift"), case_ids)
    for index, case in enumerate(case_ids):
        comparison = scans.compare_case(case)
        crosscuts = comparison.first.crosscut, comparison.second.crosscut
        for shift in CROSSCUT_SHIFTS:
            report("Trying other crosscuts", index / len(case_ids))
            with suppress(InputError):
                first, second = (
                    scans.reader.extract_signature(scans.load_scan(land), land.adjustment, crosscut + shift)
                    for land, crosscut in zip(scans.get_case_lands(case), crosscuts)
                )
                features = compare_lands(first, second, comparison.definition.name).features
                scores.loc[shift, case] = predict_match_scores(study, [features])[0]
    return scores


def average_land_scores(scores: pd.DataFrame) -> pd.Series:
    """Return the bullet score by shift from a phase's `across_crosscuts` table; NaN where any land score is NaN."""
    return scores.mean(axis=1, skipna=False)
