"""A smooth relative of the absolute loss."""

from smdrepro.parts.losses.base import ResidualLoss
from smdrepro.simd import Pack, minimum, select
from smdrepro.simd.elementary import LN2, expm1, log1p, tanh


class LogCoshLoss(ResidualLoss):
    """log cosh r."""

    convex = True
    curvature = steepest = 1.0

    def value(self, prediction: Pack, target: Pack) -> Pack:
        size = abs(prediction - target)
        growth = expm1(minimum(size, 20.0))
        return select(size < 20, log1p(0.5 * growth * growth / (growth + 1)), size - LN2)

    def slope(self, prediction: Pack, target: Pack) -> Pack:
        return tanh(prediction - target)
