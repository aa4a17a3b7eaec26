"""Compute the features of many land pairs, in threads or on a Dask cluster."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from explainers.bullets.scans.features import FEATURE_NAMES, compare_lands
from explainers.bullets.scans.signatures import Signature
from explainers.core.errors import InputError
from explainers.runtime.parallel import map_in_threads, map_on_cluster, split_into_slices

MEASURED_COLUMNS = (*FEATURE_NAMES, "lag", "cmps")
CHUNK_SIZE = 100
CLUSTER_CHUNK_SIZE = 500
PROGRESS_MESSAGE = "Comparing the lands"


@dataclass(frozen=True)
class LandPairJob:
    """The data that every chunk needs: `signatures` by land index, and the name of the feature `definition`."""

    signatures: Mapping[int, Signature]
    definition: str

    def measure_chunk(self, chunk_index: int, pairs: np.ndarray) -> np.ndarray:
        """Return `measure_pairs` for one chunk. `chunk_index` is unused, but is passed by `map_on_cluster`."""
        rows = []
        for first, second in pairs.tolist():
            try:
                comparison = compare_lands(self.signatures[first], self.signatures[second], self.definition)
            except InputError:  # Gaps leave too little overlap to compare.
                rows.append([np.nan] * len(MEASURED_COLUMNS))
            else:
                rows.append([*comparison.features.values(), comparison.lag, comparison.cmps.count])
        return np.reshape(rows, (len(pairs), len(MEASURED_COLUMNS)))


def measure_pairs(job: LandPairJob, pairs: np.ndarray, scheduler: str | None = None) -> np.ndarray:
    """Return one row of `MEASURED_COLUMNS` for each row of `pairs`, which holds two land indices.

    `scheduler` is the address of a Dask scheduler. A pair that cannot be compared is NaN.
    """
    chunk_size = CLUSTER_CHUNK_SIZE if scheduler else CHUNK_SIZE
    chunks = [pairs[chunk_slice] for chunk_slice in split_into_slices(len(pairs), chunk_size)]
    results: Iterator[np.ndarray]
    if scheduler:
        results = map_on_cluster(job.measure_chunk, chunks, scheduler, PROGRESS_MESSAGE)
    else:
        results = map_in_threads(lambda item: job.measure_chunk(*item), list(enumerate(chunks)), PROGRESS_MESSAGE)
    return np.concatenate(list(results))
