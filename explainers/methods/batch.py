"""Explain many cases in chunks with bounded memory, in local threads or on a Dask cluster."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd

from explainers.core.errors import check_count
from explainers.core.notes import merge_notes
from explainers.io.writer import is_parquet, to_csv_bytes, write_table_chunks
from explainers.methods.feature_groups import GroupSpec
from explainers.methods.forest_floor.explain import FLOOR, select_out_of_bag_rows
from explainers.methods.lime.settings import LimeSettings
from explainers.methods.registry import check_options, get_available_methods, get_method
from explainers.methods.request import Request
from explainers.methods.results import Method
from explainers.methods.shap.explain import SHAP
from explainers.methods.shap.options import ShapOptions
from explainers.runtime.parallel import map_in_threads, map_on_cluster
from explainers.studies.selection import Cases, Selection
from explainers.studies.study import Study

CHUNK_CELL_COUNT = 20_000  # Rows × features per chunk, if the model `has_fast_shap`.
MIN_CHUNK_ROW_COUNT = 128
BLACK_BOX_CHUNK_ROW_COUNT = 64


ChunkResult = tuple[bytes | pd.DataFrame, dict[str, tuple[str, ...]]]  # A chunk's table, and its notes by method key.


@dataclass(frozen=True)
class BatchJob:
    """The arguments of `write_explanations` that all chunks share. A cluster's workers receive it by pickle."""

    request: Request  # Its selection is empty.
    methods: Sequence[Method]
    as_csv: bool
    top: int | None

    def explain_chunk(self, chunk_index: int, chunk: Selection) -> ChunkResult:
        """Explain the cases in `chunk` with every method. A CSV table has a header only if `chunk_index` is 0."""
        results = [method.explain(replace(self.request, selection=chunk)) for method in self.methods]
        frames = [result.to_reason_frame(self.top) if self.top else result.to_frame() for result in results]
        frame = _interleave_by_case(frames)
        table = to_csv_bytes(frame, header=chunk_index == 0) if self.as_csv else frame
        return table, {result.method: result.notes for result in results}


def _interleave_by_case(frames: list[pd.DataFrame]) -> pd.DataFrame:
    """Concatenate one table per method so that the rows of each case are adjacent."""
    if len(frames) == 1:
        return frames[0]
    widest_frame = max(frames, key=lambda frame: frame.shape[1])
    combined = pd.concat(frames, ignore_index=True)
    combined = combined[widest_frame.columns.union(combined.columns, sort=False)]
    case_codes, _ = pd.factorize(combined.case)
    return combined.take(np.argsort(case_codes, kind="stable"))


def _get_chunk_row_count(study: Study) -> int:
    if not study.model.has_fast_shap:
        return BLACK_BOX_CHUNK_ROW_COUNT
    return max(CHUNK_CELL_COUNT // len(study.schema), MIN_CHUNK_ROW_COUNT)


def write_explanations(
    study: Study,
    out: str | Path | IO[bytes],
    methods: Sequence[str] | None = None,
    cases: Cases = None,
    *,
    settings: LimeSettings | None = None,
    label: object = None,
    reference: bool = False,
    scheduler: str | None = None,
    background: Any = None,
    unit: str | None = None,
    groups: GroupSpec | None = None,
    top: int | None = None,
) -> list[str]:
    """Write the table of `Explanation.to_frame` for many cases, in chunks with bounded memory.

    Parameters
    ----------
    study : Study
        The model and its data.
    out : str, Path or binary file
        The destination. The format is Parquet if the name ends in ".parquet", and CSV otherwise.
    methods : sequence of str, optional
        Method keys, such as "lime". The default is every method that supports the model, or SHAP with `top`.
    cases, settings, label, reference
        As in `explain_lime`.
    scheduler : str, optional
        The address of a Dask scheduler. By default the chunks run in local threads.
    background, unit, groups
        As in `explain_shap`.
    top : int, optional
        Write the reason codes of `Explanation.top` instead, with this many reasons per case.

    Returns
    -------
    list of str
        The methods' notes, merged over all chunks and without duplicates.

    Raises
    ------
    InputError
        If none of `methods` supports a given `settings`, `background`, `unit` or `groups`, if a method rejects its
        arguments, or if `out` cannot be written.

    Examples
    --------
    >>> import pandas as pd
    >>> import explainers as ex
    >>> notes = ex.write_explanations(ex.load_study("iris"), "weights.csv", ["shap", "floor"], cases=["5"])
    >>> pd.read_csv("weights.csv").method.value_counts().to_dict()
    {'shap': 4, 'floor': 4}
    """
    out = Path(out) if isinstance(out, str) else out
    study = study.resolve_cases(cases, reference)
    selection = study.select(cases, reference)
    if top is not None:
        check_count("top", top)
        methods = methods or [SHAP.key]
    selected_methods = list(dict.fromkeys(map(get_method, methods))) if methods else get_available_methods(study)
    if reference and FLOOR in selected_methods:
        # Raises if no row is ever out of bag, which a single chunk cannot detect.
        select_out_of_bag_rows(study, selection)
    check_options(selected_methods, settings=settings, background=background, unit=unit, groups=groups)
    shap = ShapOptions.from_arguments(study, background, unit, groups)
    request = Request(study, selection[:0], label, reference, settings, use_cache=False, shap=shap, groups=shap.groups)
    job = BatchJob(request, selected_methods, not is_parquet(out), top)
    chunks = selection.split_into_chunks(_get_chunk_row_count(study))
    notes_by_method: dict[str, list[str]] = {method.key: [] for method in selected_methods}

    def iterate_tables() -> Iterator[bytes | pd.DataFrame]:
        if scheduler:
            chunk_results = _explain_on_cluster(job, chunks, scheduler)
        else:
            chunk_results = map_in_threads(lambda item: job.explain_chunk(*item), list(enumerate(chunks)), "Explaining")
        for table, chunk_notes in chunk_results:
            for method, notes in chunk_notes.items():
                notes_by_method[method] = merge_notes([*notes_by_method[method], *notes])
            yield table

    write_table_chunks(iterate_tables(), out)
    return list(dict.fromkeys(chain(selection.notes, *notes_by_method.values())))


def _explain_on_cluster(job: BatchJob, chunks: list[Selection], scheduler_address: str) -> Iterator[ChunkResult]:
    """Run `job` on a Dask cluster. The study is sent without its cases, because each chunk carries its own rows."""
    study = job.request.study
    request = replace(job.request, study=study.with_cases(study.reference[study.features].iloc[:1]))
    return map_on_cluster(replace(job, request=request).explain_chunk, chunks, scheduler_address, "Explaining")
