"""Scores of encoded rows, for the methods. The public `Study.predict` takes a table and matches its columns by name."""

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from explainers.studies.study import Study


def predict_encoded(study: "Study", rows: np.ndarray) -> np.ndarray:
    """Return the cached scores (row_count, output_count) of `rows`, which `study.schema` has encoded."""
    return study.cached("scores", rows, compute=lambda: {"scores": study.model.predict(rows)})["scores"]
