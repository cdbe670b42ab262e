"""A non-smooth learning problem whose risks and their minimisers are known exactly."""

from dataclasses import dataclass

import numpy as np

from smdrepro.inputs.checks import Array

# Irrational ratios keep the iterates off a lattice, where their bias would oscillate with log t.
_SCALES = np.sqrt([1.0, 0.8, 0.7, 0.9])
_SIGNS = np.array([-1.0, -1.0, -1.0, 1.0])


@dataclass(frozen=True)
class MedianProblem:
    """The loss |⟨a, x⟩ − b|, with (a, b) drawn uniformly from a table of 4 rows per coordinate.

    Each row's loss is s |x_j ∓ level|, with s ≤ 1. Three rows pull x_j to −level and one to
    +level, so the risk has a lopsided kink at its minimiser.

    A sample is an array of row numbers. `X` and `y` are the table.
    """

    size: int
    level: float

    @property
    def X(self) -> Array:
        return np.kron(np.eye(self.size), _SCALES[:, None])

    @property
    def y(self) -> Array:
        return np.tile(self.level * _SCALES * _SIGNS, self.size)

    def draw(self, rng: np.random.Generator, *shape: int) -> Array:
        """Independent samples. The last axis is the one within a sample."""
        return rng.integers(len(self.y), size=shape)

    def _shares(self, sample: Array | None) -> Array:
        """The share of the sample, or of the distribution, that falls on each row of the table."""
        n_rows = len(self.y)
        if sample is None:
            return np.full(n_rows, 1 / n_rows)
        return np.apply_along_axis(np.bincount, -1, sample, minlength=n_rows) / sample.shape[-1]

    def minimiser(self, sample: Array | None = None) -> Array:
        """The weighted median of each coordinate's labels."""
        shares = self._shares(sample)
        pull = shares.reshape(*shares.shape[:-1], self.size, -1) @ (_SCALES * _SIGNS)
        return np.where(pull > 0, self.level, -self.level)

    def risk(self, points: Array, sample: Array | None = None) -> Array:
        """F, or F̂ on a sample. Points of shape (runs, k, size) may have one sample per run."""
        losses = np.abs(points @ self.X.T - self.y)
        return (losses * self._shares(sample)[..., None, :]).sum(axis=-1)

    def excess(self, points: Array, sample: Array | None = None) -> Array:
        """`risk`, less its minimum."""
        return self.risk(points, sample) - self.risk(self.minimiser(sample)[..., None, :], sample)
