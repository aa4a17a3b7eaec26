"""Prepare a table for a model that Limewood trains."""

from dataclasses import replace

import numpy as np
import pandas as pd

from explainers.core.errors import InputError, format_list
from explainers.core.formatting import format_count
from explainers.core.notes import Note, NoteKind
from explainers.io.parsing.column_types import is_text_column
from explainers.studies.construction.column_roles import find_level_variants
from explainers.studies.evaluation import EvaluatedCases, find_reference_duplicates
from explainers.studies.study import Study

HELD_OUT_FRACTION = 0.2
MIN_LABELLED_ROW_COUNT = 10
MAX_DUPLICATE_FRACTION = 0.02  # Of the labelled cases. This many may equal a reference row by chance.


def merge_level_variants(table: pd.DataFrame, names: list[str]) -> list[str]:
    """Replace each variant of a level, such as RED, by its most frequent spelling, and return the notes.

    The columns `names` of `table` are modified in place.
    """
    descriptions = []
    for name in names:
        if replacements := find_level_variants(table[name]):
            table[name] = table[name].replace(replacements)
            descriptions += [f"{text!r} as {canonical!r} in {name}" for text, canonical in replacements.items()]
    return [f"Read other spellings of a level as one: {format_list(descriptions, 3)}."] if descriptions else []


def split_training_data(
    table: pd.DataFrame, cases: pd.DataFrame | None, categories: list[str], target: str, stratify: bool
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the training rows and the cases. The text columns among `categories` become Categorical in place.

    If `cases` is None, they are the rows without a `target`, and a seeded `HELD_OUT_FRACTION` of the others, per class
    if `stratify` is set.
    """
    for name in categories:
        if is_text_column(table[name]):
            table[name] = table[name].astype("category")  # This keeps levels that occur only in held-out rows.
    labelled_mask = table[target].notna()
    if (row_count := labelled_mask.sum()) < MIN_LABELLED_ROW_COUNT:
        raise InputError(
            f"Fitting a model needs at least {MIN_LABELLED_ROW_COUNT} rows with a {target}; there are {row_count}."
        )
    if cases is not None:
        return table, cases
    random_keys = pd.Series(np.random.default_rng(0).random(len(table)), table.index)
    groups = random_keys.groupby(pd.factorize(table[target])[0] if stratify else labelled_mask.to_numpy())
    held_out_mask = (groups.rank() <= np.round(groups.transform("size") * HELD_OUT_FRACTION)) | ~labelled_mask
    if not held_out_mask.any():
        raise InputError(f"{target} is distinct in nearly every row, so its values are not classes. Is it the target?")
    return table[~held_out_mask], table[held_out_mask]


def flag_training_overlap(study: Study) -> Study:
    """Return `study` marked as not held out, with a note, if its cases duplicate training rows."""
    labelled_mask = EvaluatedCases.from_study(study).labelled_mask
    duplicate_mask = find_reference_duplicates(study) & labelled_mask
    if duplicate_mask.sum() <= MAX_DUPLICATE_FRACTION * labelled_mask.sum():
        return study
    text = (
        f"The model was trained on {duplicate_mask.sum():,} of the study's {format_count(len(study.cases), 'case')}, "
        "or on identical rows, so its performance on them is overestimated."
    )
    notes = (*study.metadata.notes, Note.from_text(NoteKind.CASES_IN_TRAINING_SET, text))
    return study.with_metadata(replace(study.metadata, is_held_out=False, notes=notes))
