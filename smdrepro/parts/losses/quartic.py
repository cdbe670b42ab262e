"""The loss of the least-mean-fourth algorithm."""

from smdrepro.parts.losses.base import ResidualLoss
from smdrepro.simd import Pack


class QuarticLoss(ResidualLoss):
    """¼r⁴."""

    convex = True

    def value(self, prediction: Pack, target: Pack) -> Pack:
        return 0.25 * self.slope(prediction, target) * (prediction - target)

    def slope(self, prediction: Pack, target: Pack) -> Pack:
        residual = prediction - target
        return residual * residual * residual

    def misfit(self, prediction: Pack, target: Pack) -> Pack:
        return abs(self.slope(prediction, target))

    def gaussian_mean(self, mean: Pack, variance: Pack) -> Pack:
        square = mean * mean
        return 0.25 * (square * square + 6 * square * variance + 3 * variance * variance)
