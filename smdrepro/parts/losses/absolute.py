"""The loss of median regression."""

from smdrepro.parts.losses.base import ResidualLoss, normal_tail
from smdrepro.simd import Pack
from smdrepro.simd.elementary import sign


class AbsoluteLoss(ResidualLoss):
    """|r|, with slope 0 at r = 0."""

    convex = True
    steepest = 1.0

    def value(self, prediction: Pack, target: Pack) -> Pack:
        return abs(prediction - target)

    def slope(self, prediction: Pack, target: Pack) -> Pack:
        return sign(prediction - target)

    def gaussian_mean(self, mean: Pack, variance: Pack) -> Pack:
        return 2 * normal_tail(mean, variance)[0] - mean
