"""Closed-form attributions of a linear model."""

import numpy as np

from explainers.core.notes import Note, NoteKind
from explainers.methods.parts import Parts
from explainers.studies.study import Study

LINEAR_TERMS_NOTE = Note.from_text(
    NoteKind.TERMS, "The model is linear, so these are its own terms, measured from the background's mean."
)


def compute_linear_parts(
    study: Study, rows: np.ndarray, output: int, background: np.ndarray | None = None, weights: np.ndarray | None = None
) -> Parts:
    """Return each feature's term for the encoded `rows` and class index `output`, minus its background mean.

    These equal the model's interventional SHAP values. The mean is over the encoded `background` rows with their
    `weights`; the default is the weighted reference.
    """
    linear = study.model.linear
    assert linear is not None

    def average_terms(background_rows: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
        return np.average(linear.compute_terms(background_rows, output), axis=0, weights=weights)

    if background is None:
        means = study.cached("mean terms", output, compute=lambda: average_terms(study.reference_rows, study.weights))
    else:
        means = average_terms(background, weights)
    terms = np.asfortranarray(linear.compute_terms(rows, output))
    terms -= means
    base = np.full(len(rows), linear.get_intercept(output) + means.sum())
    total = base.copy()
    for term in terms.T:  # Summing feature by feature makes a row's rounding independent of the batch size.
        total += term
    return Parts(terms, base, prediction=total, score=total)
