"""Losses ℓ(prediction, target), each with its slope in the prediction."""

from typing import ClassVar, Self

from smdrepro.kernels.elementary import LN2, clip, expm1, log1p, sigmoid, sign, softplus, tanh
from smdrepro.kernels.jit import method
from smdrepro.kernels.pack import Pack, like, maximum, minimum, select
from smdrepro.kernels.parts import Part, parameter

loss_value = method("value")
loss_slope = method("slope")


class Loss(Part):
    """A loss of one prediction. The methods also take NumPy arrays of floats."""

    needs_signs: ClassVar[bool] = False  # Whether each target must be −1 or +1.

    def value(self, prediction: Pack, target: Pack) -> Pack:
        raise NotImplementedError

    def slope(self, prediction: Pack, target: Pack) -> Pack:
        raise NotImplementedError


class SquareLoss(Loss):
    """½r², where r = prediction − target."""

    def value(self, prediction: Pack, target: Pack) -> Pack:
        return 0.5 * (prediction - target) * (prediction - target)

    def slope(self, prediction: Pack, target: Pack) -> Pack:
        return prediction - target


class HuberLoss(Loss):
    """½r² for |r| ≤ delta, and delta (|r| − ½ delta) beyond."""

    delta: float

    def __new__(cls, delta: float) -> Self:
        return cls._make(parameter("delta", delta, above=0))

    def value(self, prediction: Pack, target: Pack) -> Pack:
        slope = loss_slope(self, prediction, target)
        return slope * (prediction - target - 0.5 * slope)

    def slope(self, prediction: Pack, target: Pack) -> Pack:
        return clip(prediction - target, -self.delta, self.delta)


class LogCoshLoss(Loss):
    """log cosh r."""

    def value(self, prediction: Pack, target: Pack) -> Pack:
        size = abs(prediction - target)
        growth = expm1(minimum(size, 20.0))
        return select(size < 20, log1p(0.5 * growth * growth / (growth + 1)), size - LN2)

    def slope(self, prediction: Pack, target: Pack) -> Pack:
        return tanh(prediction - target)


class QuarticLoss(Loss):
    """¼r⁴."""

    def value(self, prediction: Pack, target: Pack) -> Pack:
        return 0.25 * loss_slope(self, prediction, target) * (prediction - target)

    def slope(self, prediction: Pack, target: Pack) -> Pack:
        residual = prediction - target
        return residual * residual * residual


class AbsoluteLoss(Loss):
    """|r|, with slope 0 at r = 0."""

    def value(self, prediction: Pack, target: Pack) -> Pack:
        return abs(prediction - target)

    def slope(self, prediction: Pack, target: Pack) -> Pack:
        return sign(prediction - target)


class LogisticLoss(Loss):
    """log(1 + exp(−target · prediction)), for targets of ±1."""

    needs_signs: ClassVar[bool] = True

    def value(self, prediction: Pack, target: Pack) -> Pack:
        return softplus(-target * prediction)

    def slope(self, prediction: Pack, target: Pack) -> Pack:
        return -target * sigmoid(-target * prediction)


class HingeLoss(Loss):
    """max(0, 1 − target · prediction), for targets of ±1, with slope 0 at the kink."""

    needs_signs: ClassVar[bool] = True

    def value(self, prediction: Pack, target: Pack) -> Pack:
        return maximum(1 - target * prediction, 0.0)

    def slope(self, prediction: Pack, target: Pack) -> Pack:
        return select(target * prediction < 1, -target, 0.0)


class LinearLoss(Loss):
    """The prediction itself: each row of X is a gradient, and the target is ignored."""

    def value(self, prediction: Pack, target: Pack) -> Pack:
        return prediction

    def slope(self, prediction: Pack, target: Pack) -> Pack:
        return like(prediction, 1.0)
