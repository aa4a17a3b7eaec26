"""Make the land pairs of a `ScanSet` the cases of a `Study`, and adjust them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from explainers.bullets.land_columns import LAND_TRUTH_COLUMN
from explainers.bullets.scans.diagnostics import get_scan_notes
from explainers.bullets.scans.scan_set import ScanSet
from explainers.bullets.scans.settings import Adjustments
from explainers.core.errors import InputError
from explainers.studies.metadata import SAVED_STUDY_DIRECTORY
from explainers.studies.study import Study


def require_scan_set(study: Study) -> ScanSet:
    """Return the scans from which the cases of `study` were measured. Raises `InputError` if there are none."""
    if not isinstance(study.measured_from, ScanSet):
        raise InputError("The cases of this study did not come from scans. Open a directory of scans as the study.")
    return study.measured_from


def predict_match_scores(study: Study, features: Sequence[Mapping[str, float]]) -> np.ndarray:
    """Return the match score of the model of `study` for each mapping of feature values in `features`."""
    return study.model.predict(np.array([[pair[name] for name in study.features] for pair in features]))[:, 1]


def attach_scan_set(study: Study, scans: ScanSet) -> Study:
    """Return a study with the model and reference of `study`, and the land pairs of `scans` as its cases.

    The gap-dependent bullet pairs are determined here, because that needs the model's scores.
    """
    if scans.gap_dependent_pairs:
        scans = replace(scans, gap_dependent_pairs=frozenset())
    result = _replace_cases(study, scans)
    if scans.gap_mask.any() and (pairs := scans.find_gap_dependent_pairs(result.scores[:, 1])):
        return _replace_cases(study, replace(scans, gap_dependent_pairs=pairs))
    return result


def _replace_cases(study: Study, scans: ScanSet) -> Study:
    """Return `study` with the cases and notes of `scans`."""
    table = scans.table
    if table.empty:
        reason = next(iter(scans.numbering_errors.values()))
        raise InputError(f"No two bullets have a uniquely numbered land. {reason} Name the files like “Land 1.x3p”.")
    annotated_study = study.with_metadata(replace(study.metadata, notes=tuple(get_scan_notes(scans))))
    truth_column = LAND_TRUTH_COLUMN if scans.origins else None
    return annotated_study.with_cases(table, truth_column, measured_from=scans).with_text_ids()


def apply_adjustments(study: Study, adjustments: Adjustments) -> Study:
    """Return `study` with its adjustments replaced by `adjustments`. Only a saved study can reproduce the result."""
    scans = require_scan_set(study)
    if adjustments == scans.adjustments:
        return study
    metadata = replace(study.metadata, cli_arguments=(SAVED_STUDY_DIRECTORY, "--model", study.metadata.model))
    return attach_scan_set(study.with_metadata(metadata), scans.with_adjustments(adjustments))


def adjust_scans(
    study: Study, changes: Mapping[str, Mapping[str, Any]] | None = None, *, land_count: int | None = None
) -> Study:
    """Apply manual adjustments to a study of scans, in addition to its current ones, and score it again.

    Parameters
    ----------
    study : Study
        A study of scans.
    changes : mapping of str to mapping, optional
        Field values by a scan's relative path, or by a bullet's name for all its scans. The fields are `land` (its
        number), `turn` (0, 90, 180 or 270 degrees anticlockwise), `flip` (top to bottom), `mirror` (left to right),
        `invert` (negate the heights), `reverse` (the order of the land numbers), `crosscut`, `left` and `right` (the
        grooves, all in µm) and `damaged`. False undoes an automatic correction, and None allows it again.
    land_count : int, optional
        The number of lands on a complete bullet.

    Returns
    -------
    Study
        A new study with the same case ids.

    Raises
    ------
    InputError
        If `study` has no scans, or `changes` has an unknown scan or field, or an invalid value.

    Examples
    --------
    >>> import explainers as ex
    >>> study = ex.load_study(scan_directory, "simulated")
    >>> adjusted = ex.adjust_scans(study, {"Known/Land 1.x3p": {"damaged": True}})
    >>> ex.bullet_scores(adjusted).lands.tolist()
    [5, 5, 6]
    """
    scans = require_scan_set(study)
    adjustments = scans.adjustments if land_count is None else scans.adjustments.with_land_count(land_count)
    for name, fields in (changes or {}).items():
        for land in scans.bullets.get(name) or [scans.find_land(name)]:
            adjustments = adjustments.with_scan(land.file.name, **land.pin_corrections(fields))
    return apply_adjustments(study, adjustments)
