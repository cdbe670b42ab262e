"""The centre and spread of each feature of a stream."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from smdrepro.inputs.checks import Array
from smdrepro.sklearn.conditioning import NOISE, Conditioning, dense, spaced

RECENT = 50  # Rows.
_JUMP = np.log(2.5)  # A feature that moves this much more or less than it used to has changed.


class Scales(NamedTuple):
    centres: Array
    spreads: Array  # The mean distances from them, or 0 for a feature that has not varied.
    have_jumped: bool


@dataclass
class RunningScales:
    """Sums over the rows since each feature last changed."""

    counts: Array
    n_nonzero: Array
    totals: Array
    distances: Array  # From the centre as it was.
    last_row: Array
    # Two rows each: for the moves from one row to the next, and for the distances from the centre.
    n_gaps: Array
    usual_gaps: Array  # Means of logarithms, which outliers hardly affect.
    recent_gaps: Array

    @classmethod
    def empty(cls, size: int) -> Self:
        return cls(*np.zeros((5, size)), *np.zeros((3, 2, size)))

    def observe(self, X: Any, centred: bool) -> Scales:
        """A feature that is mostly zero is not centred, and is measured where it is not zero."""
        X = X[spaced(X.shape[0])].astype(float, copy=False)
        totals = X.sum(axis=0)
        if sparse.issparse(X):
            n_nonzero = np.bincount(X.indices, X.data != 0, X.shape[1])
        else:
            n_nonzero = np.count_nonzero(X, axis=0)
        full = np.flatnonzero(self.n_nonzero + n_nonzero > (self.counts + X.shape[0]) / 2)
        self._forget(jumped := full[self._have_jumped(full, dense(X[:, full]))])
        self.last_row = dense(X[[-1]])[0]
        self.n_nonzero += n_nonzero
        self.counts += X.shape[0]
        self.totals += totals
        is_full = self.n_nonzero > self.counts / 2
        centres = self.totals / self.counts * (is_full & centred)
        self.distances += abs(Conditioning(centres, np.ones(len(centres))).rows(X)).sum(axis=0)
        spreads = self.distances / np.where(is_full, self.counts, np.maximum(self.n_nonzero, 1))
        varies = spreads > NOISE * np.sqrt(self.counts) * abs(centres)
        self._forget(jumped)  # Again, since these rows may straddle the change.
        return Scales(centres, spreads * varies, bool(len(jumped)))

    def _have_jumped(self, full: Array, values: Array) -> Array:
        """Whether the origin or units of each of these features have just changed."""
        counts = self.counts[full]
        centres = np.where(counts, self.totals[full] / np.maximum(counts, 1), values.mean(axis=0))
        before = np.where(counts, self.last_row[full], values[0])
        gaps = abs(np.array([np.diff(values, axis=0, prepend=before[None]), values - centres]))
        n_new, is_known = np.count_nonzero(gaps, axis=1), self.n_gaps[0, full] > RECENT
        latest = np.log(np.where(gaps > 0, gaps, 1)).sum(axis=1) / np.maximum(n_new, 1)
        self.n_gaps[:, full] += n_new
        share = n_new / np.maximum(self.n_gaps[:, full], 1)
        usual, recent = self.usual_gaps[:, full], self.recent_gaps[:, full]
        recent += np.maximum(share, -np.expm1(-n_new / RECENT)) * (latest - recent)
        self.usual_gaps[:, full] = usual + share * (latest - usual)
        self.recent_gaps[:, full] = recent
        # A sorted feature moves far less than its spread, and always leaves its centre behind.
        is_mixed = usual[0] > usual[1] - _JUMP
        has_jumped = (abs(recent[0] - usual[0]) > _JUMP) | (
            recent[1] > usual.max(axis=0) + 2 * _JUMP
        )
        return has_jumped & is_mixed & is_known

    def _forget(self, features: Array) -> None:
        for sums in (self.counts, self.n_nonzero, self.totals, self.distances, *self.n_gaps):
            sums[features] = 0
