"""A subset of a study's rows, and the parsing of the `cases` argument that selects it."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from explainers.core.errors import InputError
from explainers.core.formatting import to_text
from explainers.core.notes import Note, describe_row_sample
from explainers.core.stats import sample_indices
from explainers.studies.construction.frames import resolve_column, to_ids

Cases = Iterable[object] | str | int | None  # One id, several ids, a mask or a DataFrame.


@dataclass(frozen=True)
class Selection:
    """A subset of the cases or of the reference: its `ids`, its `indices` in that table and its encoded `rows`."""

    ids: pd.Index
    indices: np.ndarray
    rows: np.ndarray
    notes: tuple[str, ...] = ()
    is_chunk: bool = False  # Whether these rows are one chunk of a larger request.
    unsampled_indices: np.ndarray | None = None  # The rows that `subsample` dropped.

    def with_note(self, note: str) -> "Selection":
        return replace(self, notes=(*self.notes, note))

    def subsample(self, max_count: int) -> "Selection":
        """Return at most `max_count` rows. If there are more, return a seeded sample with a note."""
        if len(self.ids) <= max_count:
            return self
        indices = sample_indices(len(self.ids), max_count)
        selection = replace(self[indices], unsampled_indices=np.delete(self.indices, indices))
        return selection.with_note(describe_row_sample(max_count, len(self.ids)))

    def split_into_chunks(self, chunk_size: int) -> list["Selection"]:
        """Split into consecutive chunks of at most `chunk_size` rows. The chunks do not repeat the notes."""
        template = replace(self, notes=(), is_chunk=len(self.ids) > chunk_size, unsampled_indices=None)
        return [template[start : start + chunk_size] for start in range(0, len(self.ids), chunk_size)]

    def __getitem__(self, key: slice | np.ndarray) -> "Selection":
        return replace(self, ids=self.ids[key], indices=self.indices[key], rows=self.rows[key])


def describe_sample(selection: Selection, purpose: str) -> list[Note]:
    """Return a note that a sample is used for `purpose`, if `selection` is one."""
    if selection.unsampled_indices is None:
        return []
    return [describe_row_sample(len(selection.ids), len(selection.ids) + len(selection.unsampled_indices), purpose)]


def is_mask(cases: Any, ids: pd.Index) -> bool:
    """Return whether `cases` is a boolean mask. It is not if the `ids` are themselves True and False."""
    is_sequence = isinstance(cases, list | tuple | np.ndarray | pd.Series)
    return is_sequence and pd.api.types.infer_dtype(cases) == "boolean" and "True" not in ids


def get_mask_indices(mask: Any, ids: pd.Index) -> np.ndarray:
    """Return the indices in `ids` that `mask` selects. A Series is aligned by id, and a missing value is False."""
    aligned = resolve_column(pd.DataFrame(index=ids), mask, "mask")
    assert aligned is not None
    if isinstance(mask, pd.Series) and not ids.isin(to_ids(mask.index)).all():
        raise InputError("The mask has another index than these rows. Make it from the same frame, or give an array.")
    indices = np.flatnonzero(aligned.astype("boolean").to_numpy(bool, na_value=False))
    if not len(indices):
        raise InputError("The mask is False for every row, so there is nothing to explain.")
    return indices


def get_requested_ids(cases: Any, columns: pd.Index) -> list[str]:
    """Return `cases` as a list of string ids. A Series indexed by `columns` is a row, and raises `InputError`."""
    if isinstance(cases, pd.DataFrame):
        return to_ids(cases.index).tolist()
    if isinstance(cases, pd.Series) and len(cases) and cases.index.isin(columns).all():
        raise InputError("Give one row as a frame, such as frame.iloc[[0]], or give its id.")
    is_collection = np.iterable(cases) and not isinstance(cases, str)
    return [to_text(case) for case in (cases if is_collection else [cases])]
