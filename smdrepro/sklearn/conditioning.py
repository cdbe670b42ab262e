"""Changes of features that let one step suit them all, and leave the predictions as they are."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from smdrepro.inputs.checks import Array

_ROWS_SAMPLED = 2000
NOISE = 16 * np.finfo(float).eps  # A feature that varies by less than this fraction is constant.


@dataclass(frozen=True)
class Conditioning:
    """Training sees the rows ((x − centre) / scale) · mixing."""

    centre: Array
    scale: Array
    mixing: Array | None = None

    def rows(self, X: Any) -> Any:
        if not self.centre.any() and (self.scale == 1).all() and self.mixing is None:
            return X if sparse.issparse(X) else np.ascontiguousarray(X)
        if sparse.issparse(X) and self.mixing is None:
            if self.centre.any():
                X = X - sparse.csr_array(np.ones((X.shape[0], 1))) @ sparse.csr_array([self.centre])
            return _with_entries(X, X.data / self.scale[X.indices])
        rows = np.subtract(dense(X), self.centre, order="C")
        rows /= self.scale
        return rows if self.mixing is None else rows @ self.mixing

    def weights(self, coef: Array, intercept: Any) -> tuple[Array, Any]:
        """What predicts the same from `rows(X)` as these do from X."""
        w = coef * self.scale
        w = w if self.mixing is None else np.linalg.solve(self.mixing, w)
        return w, intercept + coef @ self.centre

    def coefficients(self, w: Array, intercept: Any) -> tuple[Array, Any]:
        """The inverse of `weights`."""
        coef = (w if self.mixing is None else self.mixing @ w) / self.scale
        return coef, intercept - coef @ self.centre


def dense(X: Any) -> Array:
    return X.toarray() if sparse.issparse(X) else X


def _with_entries(X: Any, entries: Array) -> Any:
    """It shares X's indices, which SciPy's own operations would copy."""
    return type(X)((entries, X.indices, X.indptr), X.shape)


def spaced(n_rows: int, most: int = _ROWS_SAMPLED) -> Any:
    """Up to `most` rows from all over the data. The golden ratio keeps clear of any period."""
    if n_rows <= most:
        return slice(None)
    return np.sort((np.arange(most) * 0.6180339887498949 % 1 * n_rows).astype(int))


def squared_lengths(rows: Any, metric: Array) -> Array:
    """Σ_j metric_j x_j² for each row."""
    if sparse.issparse(rows):
        return _with_entries(rows, rows.data * rows.data) @ metric
    return np.einsum("ij,ij,j->i", rows, rows, metric)


def column_squares(rows: Any, weights: Array) -> Array:
    """Σ_i weight_i x_ij² for each column."""
    return squared_lengths(rows.T, weights)


def centrable(X: Any) -> Array:
    """Which columns may be centred. A mostly empty one would fill up, and is near zero anyway."""
    if not sparse.issparse(X):
        return np.ones(X.shape[1], bool)
    sample = X[spaced(X.shape[0])]
    return np.bincount(sample.indices, minlength=X.shape[1]) > sample.shape[0] / 2


def centres_and_spreads(X: Any, centred: bool) -> tuple[Array, Array]:
    """Each column's middle, and the typical distance from it of the entries that are not there."""
    centres, spreads, full = np.zeros(X.shape[1]), np.zeros(X.shape[1]), centrable(X)
    if not full.all():
        spreads = _mean_sizes(X[spaced(X.shape[0], 20 * X.shape[1] + _ROWS_SAMPLED)])
        spreads = spreads if spreads.all() else _mean_sizes(X)
    centres[full], spreads[full] = _robust(dense(X[spaced(X.shape[0])][:, full]), centred)
    if (missed := full & (spreads == 0)).any():  # The sample may have missed a rare feature.
        centres[missed], spreads[missed] = _robust(dense(X[:, missed]), centred)
    return centres, np.where(spreads > 0, spreads, np.where(centres != 0, abs(centres), 1))


def _mean_sizes(X: Any) -> Array:
    """Of each sparse column's entries that are not zero."""
    ones = np.ones(X.shape[0])
    totals, counts = (ones @ _with_entries(X, entries) for entries in (abs(X.data), X.data != 0))
    return totals / np.maximum(counts, 1)


def _robust(columns: Array, centred: bool) -> tuple[Array, Array]:
    """A standard deviation would follow one outlier, and take a rare feature for a small one."""
    columns = np.array(columns.T, float, order="C")
    medians = np.median(columns, axis=1, keepdims=True) * centred
    distances = np.sort(abs(columns - medians), axis=1)
    n_equal = (distances <= NOISE * abs(medians)).sum(axis=1, keepdims=True)
    size = columns.shape[1]
    spreads = np.take_along_axis(distances, np.minimum((n_equal + size) // 2, size - 1), axis=1)
    spreads *= n_equal < size
    shifts = np.clip(columns - medians, -5 * spreads, 5 * spreads).mean(axis=1)
    return (medians[:, 0] + shifts) * centred, spreads[:, 0]
