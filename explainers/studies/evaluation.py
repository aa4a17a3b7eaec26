"""The single definition of the evaluated cases, from which every rate, group mean and importance is computed."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from explainers.core.errors import InputError
from explainers.core.formatting import format_count
from explainers.core.notes import Note, NoteKind
from explainers.studies.selection import Selection
from explainers.studies.study import Study

UNKNOWN_TRUTH_MESSAGE = "The truth of these rows is not known. Give a target column to see how well the model does."


@dataclass(frozen=True, eq=False)
class EvaluatedCases:
    """Boolean masks over the cases of `study`.

    `mask` marks the evaluated cases: those that can be scored and are no self-comparison (see `CaseDomain`).
    Statistics that need no truth, such as a mean score, use them. `labelled_mask` marks those whose truth is also
    known; statistics that need the truth use these. If every scorable case is a self-comparison, `mask` keeps them
    so that they can still be described, and `labelled_mask` is all False.
    """

    study: Study
    mask: np.ndarray
    labelled_mask: np.ndarray

    @classmethod
    def from_study(cls, study: Study, include_self_comparisons: bool = False) -> "EvaluatedCases":
        mask = study.scorable_mask
        if not include_self_comparisons:
            mask = mask & ~study.domain.find_self_comparisons(study.cases)
        return cls(study, mask if mask.any() else study.scorable_mask, mask & ~np.isnan(study.truth_codes))

    def select(self) -> Selection:
        """Return the cases of `mask`, with notes that count each excluded case under one reason."""
        scorable = self.study.select()
        is_included = self.mask[scorable.indices]
        if is_included.all():
            return scorable
        excluded_count = int((~is_included).sum())
        text = f"Left out: {format_count(excluded_count, 'case')} in which {self.study.domain.self_comparison_text}."
        return scorable[is_included].with_note(Note.from_text(NoteKind.SELF_COMPARISON, text, excluded_count))

    def select_labelled(self) -> Selection:
        """Return the cases of `labelled_mask`, with notes as in `select`. Raises `InputError` if there are none."""
        selection = self.select()
        is_labelled = self.labelled_mask[selection.indices]
        if not is_labelled.any():
            if self.study.is_truth_hidden:
                raise InputError("The truth of these cases is hidden.")
            if np.isnan(self.study.truth_codes[self.study.scorable_mask]).all():
                raise InputError(UNKNOWN_TRUTH_MESSAGE)
            clause = self.study.domain.self_comparison_text
            raise InputError(f"In every case whose truth is known, {clause}. Count those, or add others.")
        if is_labelled.all():
            return selection
        return selection[is_labelled].with_note(self._describe_unlabelled("Left out"))

    def get_notes(self) -> list[str]:
        """Return the exclusion notes for a result that has statistics both with and without the truth."""
        notes = list(self.select().notes)
        if 0 < self.labelled_mask.sum() < self.mask.sum():
            notes.append(self._describe_unlabelled("Left out of the figures that need the truth"))
        return notes

    def _describe_unlabelled(self, prefix: str) -> Note:
        """Return a note, starting with `prefix`, that counts the evaluated cases whose truth is unknown."""
        case_count = int((self.mask & ~self.labelled_mask).sum())
        text = f"{prefix}: {format_count(case_count, 'case')} whose truth is not known."
        return Note.from_text(NoteKind.TRUTH_UNKNOWN, text, case_count)


def find_reference_duplicates(study: Study) -> np.ndarray:
    """Return the mask of the cases whose feature values equal those of some reference row."""
    case_hashes = pd.util.hash_pandas_object(pd.DataFrame(study.case_rows), index=False)
    reference_hashes = pd.util.hash_pandas_object(pd.DataFrame(study.reference_rows), index=False)
    return case_hashes.isin(reference_hashes).to_numpy()
