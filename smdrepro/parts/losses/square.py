"""The loss of least squares."""

from smdrepro.parts.losses.base import ResidualLoss
from smdrepro.simd import Pack


class SquareLoss(ResidualLoss):
    """½r², where r = prediction − target."""

    convex = is_quadratic = True
    curvature = 1.0

    def value(self, prediction: Pack, target: Pack) -> Pack:
        return 0.5 * (prediction - target) * (prediction - target)

    def slope(self, prediction: Pack, target: Pack) -> Pack:
        return prediction - target

    def gaussian_mean(self, mean: Pack, variance: Pack) -> Pack:
        return 0.5 * (mean * mean + variance)
