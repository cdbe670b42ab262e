"""Links g, which make the model f(x, w) = g(xᵀw)."""

from smdrepro.parts.base import Part
from smdrepro.simd import Pack, like
from smdrepro.simd.elementary import exp, sigmoid, softplus, tanh


class Link(Part):
    """A smooth function of the activation xᵀw. The methods also take NumPy arrays of floats."""

    formulas = ("value", "slope")
    follow_from_formulas = ("is_identity",)
    is_identity = False

    def value(self, activation: Pack) -> Pack:
        raise NotImplementedError

    def slope(self, activation: Pack) -> Pack:
        raise NotImplementedError


class IdentityLink(Link):
    """g(a) = a: the linear model."""

    is_identity = True

    def value(self, activation: Pack) -> Pack:
        return activation

    def slope(self, activation: Pack) -> Pack:
        return like(activation, 1.0)


def _sigmoid_slope(activation: Pack) -> Pack:
    small = exp(-abs(activation))
    return small / ((1 + small) * (1 + small))


class TanhLink(Link):
    """g(a) = tanh a."""

    def value(self, activation: Pack) -> Pack:
        return tanh(activation)

    def slope(self, activation: Pack) -> Pack:
        return 4 * _sigmoid_slope(2 * activation)


class SigmoidLink(Link):
    """g(a) = 1 / (1 + e⁻ᵃ)."""

    def value(self, activation: Pack) -> Pack:
        return sigmoid(activation)

    def slope(self, activation: Pack) -> Pack:
        return _sigmoid_slope(activation)


class SoftplusLink(Link):
    """g(a) = log(1 + eᵃ)."""

    def value(self, activation: Pack) -> Pack:
        return softplus(activation)

    def slope(self, activation: Pack) -> Pack:
        return sigmoid(activation)
