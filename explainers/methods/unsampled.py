"""Extend an explanation of a sample of cases to the cases that the sample dropped."""

from collections.abc import Iterator
from dataclasses import replace

from explainers.methods.results import Explanation
from explainers.runtime.progress import report_step
from explainers.studies.selection import Selection

CHUNK_CELL_COUNT = 100_000  # Rows × features per chunk.


def select_unsampled_cases(result: Explanation) -> Selection:
    """Return the cases that sampling dropped from `result`; none if it explains reference rows."""
    indices = result.selection.unsampled_indices
    if indices is None or result.reference:
        indices = result.selection.indices[:0]
    return Selection(result.study.ids[indices], indices, result.study.case_rows[indices])


def iterate_with_unsampled(result: Explanation) -> Iterator[Explanation]:
    """Yield `result`, and then the explanations of its unsampled cases under the same request, in chunks."""
    yield result
    selection = select_unsampled_cases(result)
    chunks = selection.split_into_chunks(max(CHUNK_CELL_COUNT // len(result.study.schema), 1))
    for index, chunk in enumerate(chunks):
        with report_step("Explaining the cases that are not drawn", index / len(chunks)):
            explanation = result.by.explain(replace(result.request, selection=chunk, use_cache=False))
        yield explanation
