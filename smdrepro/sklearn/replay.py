"""Undo the order of a stream that is sorted by its target.

Any learner that sees such rows once ends up predicting the last target. So a uniform sample of
the stream is kept until the stream shows itself to be mixed, and is learnt from in its place.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from smdrepro.inputs.checks import Array
from smdrepro.sklearn.samples import Samples

_MOST_ROWS, _MOST_ENTRIES = 2000, 2**21
_FEWEST_ROWS, _FEWEST_CALLS = 50, 4  # To show that a stream is mixed.


@dataclass
class Replay:
    sample: Any = None  # The fields of `Samples`.
    n_rows: int = 0
    n_mixed_calls: int = 0  # In a row.
    last: Any = 0.0  # Of the targets.
    mean: Any = 0.0
    squares: float = 0.0  # About the mean.
    squared_moves: float = 0.0  # From one row to the next: twice `squares`, if the order is random.

    @property
    def is_over(self) -> bool:
        return self.n_mixed_calls >= _FEWEST_CALLS

    def end(self) -> None:
        self.sample, self.n_mixed_calls = None, _FEWEST_CALLS

    def rows_to_learn(self, chunk: Samples, rng: np.random.Generator) -> Samples:
        """The chunk must be shuffled already, so that only the order of the chunks counts."""
        if self.is_over:
            return chunk
        n_new = len(chunk.weights)
        self._observe(chunk.targets)
        is_mixed = self.squared_moves > 0.8 * self.squares
        self.n_mixed_calls = (self.n_mixed_calls + 1) * (is_mixed and self.n_rows >= _FEWEST_ROWS)
        if self.is_over:
            self.end()
            return chunk
        sample = self._merged(chunk, rng)
        self.sample = tuple(sample)
        if is_mixed or self.n_rows == n_new:
            return chunk
        return sample.rows(np.resize(rng.permutation(len(sample.weights)), 2 * n_new))

    def _observe(self, targets: Array) -> None:
        n_new, mean = targets.shape[1], targets.mean(axis=1, keepdims=True)
        moves = np.diff(targets, prepend=self.last if self.n_rows else targets[:, :1])
        self.squared_moves += float((moves**2).sum())
        share = n_new / (self.n_rows + n_new)
        between = ((mean - self.mean) ** 2).sum() * self.n_rows * share
        self.squares += float(((targets - mean) ** 2).sum() + between)
        self.mean, self.last = self.mean + share * (mean - self.mean), targets[:, -1:].copy()
        self.n_rows += n_new

    def _merged(self, chunk: Samples, rng: np.random.Generator) -> Samples:
        X, n_new = chunk.X, len(chunk.weights)
        room = min(_MOST_ROWS, max(_MOST_ENTRIES * n_new // max(X.size, 1), 1), self.n_rows)
        n_taken = rng.hypergeometric(n_new, min(self.n_rows - n_new, 10**9 - 1), room)
        new = chunk.rows(np.arange(n_taken))
        if self.sample is None:
            return new
        old = Samples(*self.sample)
        old = old.rows(rng.permutation(len(old.weights))[: room - n_taken])
        if sparse.issparse(old.X) or sparse.issparse(X):
            X = sparse.vstack([sparse.csr_array(part.X) for part in (old, new)], "csr")
        else:
            X = np.vstack([old.X, new.X])
        return Samples(X, np.hstack([old.targets, new.targets]), np.r_[old.weights, new.weights])
