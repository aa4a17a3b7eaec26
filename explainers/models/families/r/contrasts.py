"""R's `contr.poly`, reproduced with R's order of floating-point operations.

The code of a middle level is 0 up to rounding, and so is a threshold between its neighbours. The branch that this level
takes therefore depends on the last bit, which NumPy's QR decomposition sets differently on different processors.
"""

import math

import numpy as np


def compute_polynomial_contrasts(level_count: int) -> np.ndarray:
    """Return the orthonormal contrasts from the linear one upwards, with shape (level_count - 1, level_count).

    The QR decomposition uses LINPACK's Householder reflections, as R does.
    """
    centred = np.arange(level_count) - (level_count - 1) / 2
    columns = [centred**power for power in range(level_count)]
    reflectors: list[np.ndarray] = []
    contrasts = []
    for k, column in enumerate(columns):
        for j, reflector in enumerate(reflectors):
            _apply_reflection(column[j:], reflector)
        diagonal = column[k]
        if k < level_count - 1:
            diagonal = -math.copysign(_compute_norm(column[k:]), column[k])
            reflectors.append(column[k:] * (1 / -diagonal))
            reflectors[k][0] += 1
        unscaled = diagonal * np.eye(level_count)[k]
        for j in reversed(range(len(reflectors))):
            _apply_reflection(unscaled[j:], reflectors[j])
        contrasts.append(unscaled / math.sqrt(math.fsum(unscaled**2)))
    return np.array(contrasts[1:]).reshape(-1, level_count)


def _compute_norm(vector: np.ndarray) -> float:
    return math.sqrt(_compute_dot_product(vector, vector))


def _compute_dot_product(first: np.ndarray, second: np.ndarray) -> float:
    return float(np.cumsum(first * second)[-1])  # Unlike `sum`, `cumsum` adds in sequence.


def _apply_reflection(vector: np.ndarray, reflector: np.ndarray) -> None:
    """Apply the Householder `reflector` to `vector` in place."""
    vector += -_compute_dot_product(reflector, vector) / reflector[0] * reflector
