"""Score a user's table of land pairs with rtrees, the published random forest."""

from dataclasses import replace

import numpy as np
import pandas as pd

from explainers.bullets.feature_provenance import detect_extractor_caveats
from explainers.bullets.hamby import load_hamby_for_user_cases
from explainers.bullets.land_columns import BULLET_TRUTH_COLUMN, LAND_TRUTH_COLUMN
from explainers.bullets.scores import parse_booleans
from explainers.bullets.simulation import make_bullet_glossary
from explainers.core import options
from explainers.core.errors import InputError
from explainers.core.schema import match_columns
from explainers.sources.manifest import Manifest
from explainers.studies.construction.column_roles import cast_column
from explainers.studies.construction.parsed_table import ParsedTable
from explainers.studies.metadata import StudyMetadata
from explainers.studies.study import Study


def build_rtrees_study(
    cases: pd.DataFrame, truth: str | None, lands: dict[str, str], metadata: StudyMetadata, manifest: Manifest
) -> Study:
    """Return a study of the land pairs `cases` with the model rtrees and the Hamby sample as the reference.

    `truth` names the column of labels, and `lands` maps each land role to its column. The feature columns of `cases`
    are cast to numbers in place.
    """
    features = list(make_bullet_glossary())
    columns = match_columns(cases, features, "The table")
    for name in columns:
        cases[name] = cast_column(cases[name], "number")
    hamby = load_hamby_for_user_cases(detect_extractor_caveats(cases[columns].set_axis(features, axis=1)))
    origin = "Your land pairs, scored by rtrees. The reference is the sample of Hamby sets 173 and 252."
    metadata = replace(
        metadata,
        origin=metadata.origin or origin,
        credit=hamby.metadata.credit,
        class_titles=hamby.metadata.class_titles,
        caveats=(*metadata.caveats, hamby.metadata.caveats[0]),
    )
    study = hamby.with_private_cache().with_metadata(metadata).with_threshold(manifest.threshold)
    study = study.with_cases(ParsedTable(cases), _select_truth_column(cases, truth), lands, classes=manifest.classes)
    if manifest.positive is not None and not _is_match_class(study, manifest.positive):
        raise InputError("The positive class of rtrees is the match. Leave " + options.POSITIVE + " unset.")
    return study


def _select_truth_column(cases: pd.DataFrame, requested: str | None) -> str | None:
    """Return the `requested` column, or else the boolean truth column that `limewood features` writes."""
    if LAND_TRUTH_COLUMN not in cases:
        return requested
    if requested == BULLET_TRUTH_COLUMN:
        raise InputError(
            f"{BULLET_TRUTH_COLUMN} is the truth about bullets, most of whose lands do not match. "
            f"Predict {LAND_TRUTH_COLUMN}: the bullets then take their truth from {BULLET_TRUTH_COLUMN}."
        )
    if requested:
        return requested
    has_other_labels = np.isnan(parse_booleans(cases[LAND_TRUTH_COLUMN].dropna())).any()
    return None if has_other_labels else LAND_TRUTH_COLUMN


def _is_match_class(study: Study, label: str) -> bool:
    """Return whether `label`, in the cases' or the model's spelling, denotes a match."""
    if study.truth is not None and (label_mask := (study.truth == label).to_numpy(bool, na_value=False)).any():
        return bool(study.truth_codes[label_mask][0] == 1)
    return study.find_output(label) == 1
