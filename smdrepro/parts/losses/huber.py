"""A loss that is quadratic near the target, and linear far from it."""

from smdrepro.parts.base import parameter
from smdrepro.parts.losses.base import ResidualLoss, normal_tail
from smdrepro.simd import Pack, clip


class HuberLoss(ResidualLoss):
    """½r² for |r| ≤ delta, and delta (|r| − ½ delta) beyond."""

    convex = True
    curvature = 1.0

    def __init__(self, delta: float) -> None:
        self.delta = parameter("delta", delta, above=0)

    def value(self, prediction: Pack, target: Pack) -> Pack:
        slope = self.slope(prediction, target)
        return slope * (prediction - target - 0.5 * slope)

    def slope(self, prediction: Pack, target: Pack) -> Pack:
        return clip(prediction - target, -self.delta, self.delta)

    @property
    def steepest(self) -> float:  # type: ignore[override]
        return self.delta

    def gaussian_mean(self, mean: Pack, variance: Pack) -> Pack:
        # It is ½r², less half the square of what lies beyond ±δ.
        above, below = (normal_tail(side * mean - self.delta, variance)[1] for side in (1, -1))
        return 0.5 * (mean * mean + variance - above - below)
