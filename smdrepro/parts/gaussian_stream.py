"""Fresh samples from a linear model with Gaussian inputs, made as they are needed."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from smdrepro.parts.base import Part, frozen_array, parameter, whole_number
from smdrepro.parts.losses.base import Loss
from smdrepro.parts.losses.square import SquareLoss
from smdrepro.parts.orders import drawn_keys
from smdrepro.parts.tables import Sample
from smdrepro.simd import Cell, Pack, inline, like, select
from smdrepro.simd.jit import Kernel
from smdrepro.simd.packs import lane_numbers, zeros
from smdrepro.simd.random import GOLDEN, mix, normal_pair
from smdrepro.simd.teams import OneRun, PerRun, Team
from smdrepro.simd.views import Computed, View

_WIDTH = 8


def _square_root(covariance: NDArray[Any], size: int) -> NDArray[Any]:
    if covariance.shape not in ((), (size,), (size, size)):
        raise ValueError(
            f"covariance must be a number, {size} variances or a {size} × {size} matrix to match w,"
            f" not of shape {covariance.shape}"
        )
    if covariance.ndim < 2:
        if covariance.min() < 0:
            raise ValueError(f"covariance holds the negative variance {covariance.min()}")
        return np.sqrt(np.broadcast_to(covariance, size))
    # In units of each feature's own spread, so that a small one is not lost to rounding.
    spreads = _square_root(np.diag(covariance), size)
    units = np.where(spreads > 0, spreads, 1)
    correlation = covariance / units / units[:, None]
    values, vectors = np.linalg.eigh(correlation)
    if not np.allclose(correlation, correlation.T, rtol=0, atol=1e-6) or values[0] < -1e-6:
        raise ValueError("covariance must be symmetric and positive semi-definite")
    values = np.where(values > size * np.finfo(float).eps * values[-1], values, 0)
    return (vectors * np.sqrt(values)) @ vectors.T * spreads


class GaussianStream(Part):
    """Fresh x ~ N(0, covariance), with y = xᵀw + noise · N(0, 1). Pass it in place of X and y.

    `covariance` is a matrix, a vector of variances, one variance, or None for the identity.
    A sample is a pure function of the run's key and the sample's number.
    """

    n_rows = 512  # Where a mean loss has no closed form, this many samples stand for all.

    def __init__(
        self, w: ArrayLike, covariance: ArrayLike | None = None, noise: float = 0.0
    ) -> None:
        self.w, self.noise = frozen_array("w", w), parameter("noise", noise, at_least=0)
        if self.w.ndim != 1:
            raise ValueError(
                f"w must be a vector, not of shape {self.w.shape} (for a sweep, give run_batch a"
                " list with a stream for each run)"
            )
        self.covariance: Any = None
        self.root: Any = None  # x = g @ root for a standard normal g, or g * root.
        if covariance is not None:
            self.covariance = frozen_array("covariance", covariance)
            self.root = frozen_array("covariance", _square_root(self.covariance, len(self.w)))
        self._mixes = np.ndim(self.root) == 2

    def sample(
        self, n_samples: int, *, rng: Any = None, n_runs: int | None = None
    ) -> tuple[Any, Any]:
        """X and y: the samples that `run` sees with this `rng`, or with `n_runs` `run_batch`."""
        n_samples = whole_number("n_samples", n_samples, 0)
        shape = 1 if n_runs is None else whole_number("n_runs", n_runs, 1), n_samples
        X, y = np.empty((*shape, len(self.w))), np.empty(shape)
        arguments = self, PerRun(drawn_keys(rng, shape[0])), PerRun(X), PerRun(y)
        kernel, leaves = _write_samples.prepare(*arguments, np.empty(0))
        kernel.call((*leaves[:-1], kernel.room(len(self.w) + _WIDTH)))
        return (X[0], y[0]) if n_runs is None else (X, y)

    def variances(self) -> NDArray[Any]:
        """Along the principal axes."""
        if self._mixes:
            return np.linalg.eigvalsh(self.covariance)
        return np.ones(len(self.w)) if self.root is None else self.root**2

    def mixing_matrix(self) -> NDArray[Any]:
        """The A with x = g @ A for a standard normal g."""
        if self._mixes:
            return self.root
        return np.diag(np.ones(len(self.w)) if self.root is None else self.root)

    def loss(self, w: ArrayLike, loss: Loss = SquareLoss()) -> Any:
        """The population's mean loss at w. It is least at the stream's own `w`."""
        if loss.gaussian_mean is None:
            raise ValueError(f"the population's mean of {loss!r} has no closed form")
        error = frozen_array("w", w) - self.w
        error = (
            error @ self.root.T if self._mixes else error * (1 if self.root is None else self.root)
        )
        variance = np.sum(error * error, axis=-1) + self.noise**2
        with np.errstate(all="ignore"):
            return loss.gaussian_mean(0 * variance, variance)[()]

    # What the kernels call.

    def reader(self, team: Team, keys: Pack, first: Any) -> _Reader:
        return _Reader(self, team, keys, first)

    def whole_pass(self, team: Team) -> _Reader:
        return _Reader(self, team, 0 * team.runs, 0)

    @inline
    def residual_variance(self, w: View) -> Pack:
        team, truth = w.team, w.team.view(self.w)
        error = Computed(team, lambda chunk: team.masked(chunk, w[chunk] - truth[chunk]))
        variance = team.run_zero + self.noise * self.noise
        if self._mixes:
            for line in range(team.size):
                variance = variance + team.view(self.root, line * team.size).dot(error) ** 2
            return variance
        return variance + team.total(lambda chunk: self.stretched(error, chunk) ** 2)

    def stretched(self, vector: View, chunk: Any) -> Pack:
        return vector[chunk] * (1.0 if self.root is None else vector.team.view(self.root)[chunk])


class _Reader:
    """One draw of bits gives a coordinate of an even sample, and that of the next sample."""

    def __init__(self, stream: GaussianStream, team: Team, keys: Pack, first: Any) -> None:
        self.stream, self.team, self.keys, self.first = stream, team, keys, first
        self.count, self.truth = Cell(first), team.vector().copy_from(team.view(stream.w))
        self.spare, self.spare_noise = team.vector(), Cell(team.run_zero)

    def blank(self) -> View:
        return self.team.computed_row(lambda chunk: self.team.zero, 0)

    def _pair(self, k: Any, coordinates: Pack) -> tuple[Pack, Pack]:
        """Normal numbers for sample k, and for the odd one of its pair."""
        start = self.keys + (zeros(1, np.int64) + (k >> 1) * (self.team.size + 1)) * GOLDEN
        even, odd = normal_pair(mix(start + coordinates * GOLDEN))
        return select(k & 1 == 0, even, odd), odd

    @inline
    def _standard(self, k: Any, chunk: Any) -> Pack:
        team = self.team
        if k & 1 == 1 and k != self.first:
            return self.spare[chunk]
        own, odd = self._pair(k, team.coordinates(chunk))
        self.spare[chunk] = team.masked(chunk, team.adopt(odd))
        return team.masked(chunk, team.adopt(own))

    @inline
    def _noise(self, k: Any) -> Pack:
        if k & 1 == 1 and k != self.first:
            return self.spare_noise.value
        own, odd = self._pair(k, zeros(1, np.int64) + self.team.size)
        self.spare_noise.value = like(self.team.run_zero, odd)
        return like(self.team.run_zero, own)

    @inline
    def _mixed(self, standard: View, chunk: Any) -> Pack:
        team, total = self.team, self.team.zero
        for line in range(team.size):
            weights = team.view(self.stream.root, line * team.size)
            total = total + team.entry(standard, line) * weights[chunk]
        return total

    def next(self) -> Sample:
        team, stream, k = self.team, self.stream, self.count.value
        self.count.value = k + 1
        standard: View = Computed(team, lambda chunk: self._standard(k, chunk))
        if stream._mixes:
            standard = team.vector().copy_from(standard)
        shape = self._mixed if stream._mixes else stream.stretched
        row = team.computed_row(lambda chunk: shape(standard, chunk), k)
        return Sample(row, row.dot(self.truth) + stream.noise * self._noise(k), 0 * team.readers)


@Kernel
@inline
def _write_samples(stream: GaussianStream, keys: PerRun, X: PerRun, y: PerRun, room: Any) -> None:
    n_runs, n_samples, size = X.values.shape
    for run in range(n_runs):
        team = OneRun(lane_numbers(1) + run, size, _WIDTH, X.values.dtype, room)
        samples = stream.reader(team, team.read(keys), 0)
        for k in range(n_samples):
            sample = samples.next()
            team.view(X, k * size).copy_from(sample.row)
            team.write(y, sample.target, k)
