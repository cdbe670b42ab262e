"""The estimators' step rules, for the time loop of `smdrepro.kernels`."""

from typing import Any

from smdrepro.inputs.checks import Array
from smdrepro.kernels.gradients import Gradient, OneSample
from smdrepro.kernels.mirror_step import Move, dual_update
from smdrepro.kernels.run import Run
from smdrepro.kernels.step_rules import Descent
from smdrepro.parts.tables import Sample
from smdrepro.simd import Pack, any_lane, inline, like, rarely, select
from smdrepro.simd.floats import with_sign
from smdrepro.simd.memory import gather
from smdrepro.simd.packs import clip

_STEEPEST = 1e150
_MOST_HALVINGS, _MOST_CUTS = 6, 100


class WeightedSample(OneSample):
    """The gradient of one sample's loss times its weight. It can also add up those losses."""

    def __init__(self, weights: Array | None, adds_losses: bool) -> None:
        self.weights, self.adds_losses = weights, adds_losses

    def gradient(self, run: Run, sample: Sample, activation: Pack) -> Gradient:
        weight = 1.0 if self.weights is None else gather(self.weights, sample.row_index)
        if self.adds_losses:
            loss = run.algorithm.loss.value(run.with_intercept(activation), sample.target)
            run.carried["loss"].value = run.carried["loss"].value + weight * loss
        slope = weight * run.slope(sample, activation)
        return Gradient(slope, sample.row, slope, sample, activation)


class Cautious(Descent):
    """Shorten each step until it is at most twice the one that the slope at its end calls for.

    That is nearly the implicit step, which is stable at any η, for any loss and potential.
    """

    def __init__(self, weights: Array, stiffness: float) -> None:
        self.weights = weights
        self.stiffness = stiffness  # A bound on dw/dz, for a potential that is not separable.

    @inline
    def move(self, run: Run, gradient: Gradient, step: Pack) -> Move:
        psi, loss, row = run.point.psi, run.algorithm.loss, gradient.sample.row
        slope = clip(gradient.slope, -_STEEPEST, _STEEPEST)
        full = step * slope * gather(self.weights, gradient.sample.row_index)
        prediction = run.with_intercept(gradient.activation)
        rate = run.algorithm.intercept_rate
        if psi.is_euclidean or not psi.separable:
            rate = rate + self.stiffness * run.team.total(_squares(row), row.chunks())
        fraction, n_cuts = like(full, 1.0), 0
        while True:
            after = prediction - rate * fraction * full
            if psi.separable and not psi.is_euclidean:
                after = after + run.team.total(_changes(run, row, fraction * full), row.chunks())
            still = loss.slope(after, gradient.sample.target)
            is_short = (2 * still - fraction * slope) * with_sign(1.0, slope) >= 0
            is_safe = is_short & (0 * after == 0)
            if not rarely(any_lane(~is_safe & (fraction * full != 0))):
                break
            cut = select(n_cuts < _MOST_HALVINGS, 1 / 2, select(n_cuts < _MOST_CUTS, 1 / 64, 0.0))
            fraction, n_cuts = select(is_safe, fraction, cut * fraction), n_cuts + 1
        run.move_intercept(fraction * full)
        return Move(run.point.z, fraction * full, row)


def _squares(row: Any) -> Any:
    return lambda chunk: row[chunk] * row[chunk]


def _changes(run: Run, row: Any, length: Pack) -> Any:
    """The terms of the change in ⟨row, w⟩. Leaving out the projection only overstates it."""
    psi, z = run.point.psi, row.beside(run.point.z)

    def term(chunk: Any) -> Pack:
        moved = dual_update(z[chunk], length, row[chunk])
        return row[chunk] * (psi.weight(moved) - psi.weight(z[chunk]))

    return term


class OneProjectedSample(OneSample):
    """Has each step finish its projection, so that a rule may read the iterate."""

    reads_w = True
