"""Norms of a vector, and the change of units that keeps them from overflowing."""

from math import inf
from typing import Any, NamedTuple

from smdrepro.simd.packs import Pack, like, select
from smdrepro.simd.powers import general_power
from smdrepro.simd.views import View


def largest_entry(vector: View) -> Pack:
    return vector.team.peak(lambda chunk: abs(vector[chunk]), vector.chunks())


class Unit(NamedTuple):
    """Rescales a vector so that its largest entry is 1, in two factors that cannot overflow."""

    size: Pack
    lift: Pack
    shrink: Pack

    @classmethod
    def of(cls, peak: Pack) -> Unit:
        lift = select(peak < 1e-30, 2.0**60, like(peak, 1.0))
        return cls(peak, lift, select(peak > 0, 1 / (peak * lift), 0.0))

    def measure(self, x: Pack) -> Pack:
        return x * self.lift * self.shrink


class TwoNorm(NamedTuple):
    def squared(self, vector: View) -> Pack:
        return vector.team.total(lambda chunk: vector[chunk] * vector[chunk], vector.chunks())


class MaxNorm(NamedTuple):
    def squared(self, vector: View) -> Pack:
        peak = largest_entry(vector)
        return peak * peak


class PNorm(NamedTuple):
    p: Any

    def squared(self, vector: View) -> Pack:
        unit = Unit.of(largest_entry(vector))
        total = vector.team.total(
            lambda chunk: general_power(abs(unit.measure(vector[chunk])), self.p), vector.chunks()
        )
        return unit.size * general_power(total, 2 / self.p) * unit.size


def norm_of_index(p: float) -> TwoNorm | MaxNorm | PNorm:
    return TwoNorm() if p == 2 else MaxNorm() if p == inf else PNorm(p)
