"""The shift t of the dual variable along a path, at which ⟨x, w⟩ reaches a given level.

It is both the exact step and, with x = ±1, the projection onto the simplex and the ℓ₁ ball.
"""

from collections.abc import Iterable
from math import inf, nan
from typing import Any

from smdrepro.simd import Pack, any_lane, inline, like, maximum, minimum, rarely, select
from smdrepro.simd.floats import epsilon, largest, smallest, sqrt, with_sign
from smdrepro.simd.views import View

_TRUSTED_NEWTON_STEPS = 8
_MOST_STEPS = 150
_MOST_RECENTRINGS = 24


class Path:
    """The dual points z − t·x."""

    def __init__(self, x: View, z: View) -> None:
        self.team, self.x, self.z = x.team, x, x.beside(z)

    def chunks(self) -> Iterable[Any]:
        return self.x.chunks()

    def at(self, chunk: Any, t: Pack) -> tuple[Pack, Pack, Any]:
        """x, the dual point, and whether that still moves with t."""
        x = self.x[chunk]
        return x, self.z[chunk] - t * x, True


class _TowardsZero(Path):
    """With x = ±1, each coordinate stops where its weight is zero, or at the end of its domain."""

    def __init__(self, psi: Any, signs: View, z: View) -> None:
        super().__init__(signs, z)
        self.psi, self.stop = psi, psi.dual_of(self.team.run_zero)

    def at(self, chunk: Any, t: Pack) -> tuple[Pack, Pack, Any]:
        sign = self.x[chunk]
        x = self.team.masked(chunk, sign)
        free = self.z[chunk] - t * x
        dual = select(sign < 0, minimum(free, self.stop), maximum(free, self.stop))
        (lowest, highest), (low, high) = self.psi.domain, self.psi.dual_ends
        if lowest > -inf and low > -inf:
            dual = maximum(dual, low)
        if highest < inf and high < inf:
            dual = minimum(dual, high)
        return x, dual, dual == free


@inline
def shift_to_level(psi: Any, path: Path, wanted: Pack) -> tuple[Pack, Pack]:
    """Return t, and the relative miss that is left: rounding-sized unless no float t is better.

    Newton's method runs inside a bracket on |t|. The bracket starts as every positive float and
    is halved in the exponent, so the search needs no guess at the data's scale. If there is no
    solution, t is infinite.
    """
    zero = path.team.run_zero
    tolerance = 8 * epsilon(zero)
    side = reach = miss = zero
    low, high, last_move = smallest(zero), largest(zero), like(zero, inf)
    searching, iteration = zero == 0, 0
    while iteration < _MOST_STEPS:
        level, slope, size = psi.level_along(path, side * reach)
        if iteration == 0:
            side, searching = with_sign(1.0, level - wanted), level == level
        short = side * (level - wanted)
        last_miss, miss = miss, select(short == 0, 0.0, abs(short) / (size + abs(wanted)))
        low = select(short > 0, maximum(reach, low), low)
        high = select(short > 0, high, reach)
        searching = searching & ~(miss <= tolerance) & (high - low > epsilon(zero) * high)
        if not any_lane(searching):
            break
        guess = reach + short / slope
        usable = (guess > low) & (guess < high)
        if iteration >= _TRUSTED_NEWTON_STEPS:
            usable = usable & (abs(guess - reach) < 0.5 * last_move)
        searching = searching & ~((guess == reach) & (slope < inf))
        if rarely(any_lane(~usable | ~searching)):  # A branch, so the next pass need not wait.
            middle = select(high > 4 * low, sqrt(low) * sqrt(high), 0.5 * low + 0.5 * high)
            guess = select(searching, select(usable, guess, middle), reach)
        last_move, reach, iteration = abs(guess - reach), guess, iteration + 1
        # Once the miss is seen to be squaring itself, the last step needs no pass to confirm it.
        is_last = usable & (miss < sqrt(tolerance) / 64) & (miss**3 < epsilon(zero) * last_miss**2)
        if not any_lane(searching & ~is_last):
            rounding = epsilon(zero) * reach * slope / (size + abs(wanted))  # Of t itself.
            miss = select(searching, rounding, miss)
            break
    return side * select(reach > 0.5 * largest(zero), inf, reach), miss


@inline
def shrink_to_total(psi: Any, signs: View, z: View, total: Pack, wanted: Any = True) -> None:
    """Project z onto Σ sign · w = total with no weight past zero, for the runs that are `wanted`.

    If that cannot be reached, z becomes NaN, which is reported as an error.
    """
    team, path, attempt = z.team, _TowardsZero(psi, signs, z), 0
    # When z is large beside the duals of the answer, no single float is an accurate shift.
    # Subtracting the best one leaves small numbers, for which the next search is accurate.
    while True:
        shift, miss = shift_to_level(psi, path, total)
        shift, miss = select(wanted, shift, 0.0), select(wanted, miss, 0.0)
        attempt = attempt + 1
        is_coarse = ~(miss <= 64 * epsilon(miss)) & (shift != 0)
        if attempt == _MOST_RECENTRINGS or not any_lane(is_coarse):
            break
        z.fill(lambda chunk: team.masked(chunk, z[chunk] - shift * signs[chunk], z[chunk]))  # noqa: B023
    shift = select(miss <= maximum(sqrt(epsilon(miss)), 1e-6), shift, nan)
    z.fill(lambda chunk: path.at(chunk, shift)[1])
