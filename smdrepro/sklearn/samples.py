"""The rows, targets and weights that an estimator learns from."""

from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse
from sklearn.utils import check_array

from smdrepro.inputs.checks import Array
from smdrepro.sklearn.conditioning import dense

_MOST_ENTRIES_MERGED = 2**16


class Samples(NamedTuple):
    X: Any
    targets: Array  # (models, rows): one model for a regression or two classes, else one a class.
    weights: Array

    @classmethod
    def weighted(cls, X: Any, targets: Array, weights: Array) -> Self:
        """Without the rows that have no weight."""
        if sparse.issparse(X):
            X = sparse.csr_array(X, copy=not X.has_canonical_format)
            X.sum_duplicates()
        samples = cls(X, targets.astype(float, copy=False), weights)
        return samples if weights.all() else samples.rows(np.flatnonzero(weights))

    def rows(self, which: Any) -> Self:
        return type(self)(self.X[which], self.targets[:, which], self.weights[which])

    def merged(self) -> Self:
        """Small data in one form, whatever its order and storage: a weight of 2 is two rows."""
        n_rows, size = self.X.shape
        if n_rows * size > _MOST_ENTRIES_MERGED:
            return self
        table = np.hstack([dense(self.X), self.targets.T])
        table, places = np.unique(table, axis=0, return_inverse=True)
        weights = np.bincount(places.ravel(), self.weights)
        return type(self)(table[:, :size].copy(), table[:, size:].T.copy(), weights)


def checked_weights(sample_weight: Any, n_rows: int) -> Array:
    if sample_weight is None:
        return np.ones(n_rows)
    if np.isscalar(sample_weight):
        sample_weight = np.full(n_rows, sample_weight)
    weights = check_array(sample_weight, ensure_2d=False, dtype=float, input_name="sample_weight")
    if weights.shape != (n_rows,):
        raise ValueError(f"sample_weight must have shape ({n_rows},), not {weights.shape}")
    if weights.min() < 0:
        raise ValueError(f"sample_weight must not be negative, but holds {weights.min()}")
    return weights
