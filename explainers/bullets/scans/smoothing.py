"""LOESS and moving-mean smoothers."""

import numpy as np
from skmisc.loess import loess as Loess

# With fewer neighbours, skmisc allocates too little memory for the k-d tree that it interpolates on.
MIN_NEIGHBOUR_COUNT = 16


def fit_loess(x: np.ndarray, y: np.ndarray, span: float) -> np.ndarray:
    """Return the fitted values of R's default `loess`: locally quadratic over the fraction `span` of the points."""
    smoother = Loess(x, y, span=span, surface="interpolate" if span * len(x) >= MIN_NEIGHBOUR_COUNT else "direct")
    smoother.fit()
    return np.array(smoother.outputs.fitted_values)  # Copy, because the smoother frees its buffer.


def compute_moving_mean(values: np.ndarray, window: int) -> np.ndarray:
    """Return the mean of each complete `window` of `values`; the result is `window` - 1 values shorter."""
    return np.convolve(values, np.ones(window), "valid") / window
