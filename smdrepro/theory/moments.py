"""The exact mean-square error of SGD on independently drawn samples."""

import numpy as np
from numpy.typing import ArrayLike

from smdrepro.inputs import checks
from smdrepro.inputs.checks import Array
from smdrepro.theory import arguments


def sgd_mean_square_error(
    X: ArrayLike, y: ArrayLike, w: ArrayLike, steps: ArrayLike, w0: ArrayLike | None = None
) -> Array:
    """E‖w − w_t‖² for t = 0 … T, when SGD with the square loss draws rows with replacement.

    With v = y − xᵀw, the vector u = (w − w_t, 1) moves by u ← (I − η a bᵀ) u, where a = (x, 0)
    and b = (x, v). So S = E uuᵀ follows

        S ← S − η (M S + S Mᵀ) + η² E[(bᵀS b) a aᵀ],    M = E a bᵀ,

    where E is the mean over the rows. It holds for any w, even if v is correlated with x.
    `steps` is η_1 … η_T, and `w0` defaults to zero.

    >>> sgd_mean_square_error([[1], [1]], [0, 2], [1], [0.5])
    array([1. , 0.5])
    """
    X, steps = arguments.matrix("X", X), checks.floats("steps", steps)
    (n_rows, size), steps = X.shape, arguments.step_sizes("steps", steps, steps.size)
    y, w = arguments.shaped("y", y, n_rows), arguments.shaped("w", w, size)
    error = np.append(w if w0 is None else w - arguments.shaped("w0", w0, size), 1)
    a, b = np.column_stack([X, np.zeros(n_rows)]), np.column_stack([X, y - X @ w])
    averaging = a.T / n_rows
    drift, moment = averaging @ b, np.outer(error, error)
    diagonals = np.empty((len(steps) + 1, size + 1))
    diagonals[0] = moment.diagonal()
    for t, step in enumerate(steps, 1):
        spread = (averaging * np.vecdot(b @ moment, b)) @ a
        half = step * (0.5 * step * spread - drift @ moment)
        moment += half + half.T  # Symmetric to the last bit, or rounding errors would grow.
        diagonals[t] = moment.diagonal()
    return diagonals[:, :size].sum(axis=1)
