"""The potentials and their conjugates as a textbook writes them, in plain NumPy.

They repeat the kernels on purpose: a prediction that shared the kernels' formulas would share
their faults. They take one vector, and make no effort against overflow or cancellation.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import xlogy

import smdrepro as smd
from smdrepro import Potential, maps
from smdrepro.inputs import checks
from smdrepro.inputs.checks import Array
from smdrepro.theory import arguments


class ConvexFunction(NamedTuple):
    value: Callable[[Array], float]
    gradient: Callable[[Array], Array]
    hessian: Callable[[Array, Array], Array]  # (w, B) ↦ Bᵀ ∇²f(w) B

    def divergence(self, w: Array, v: Array) -> float:
        return self.value(w) - self.value(v) - self.gradient(v) @ (w - v)


def _separable(value: Callable, slope: Callable, curvature: Callable) -> ConvexFunction:
    return ConvexFunction(
        lambda w: value(w).sum(), slope, lambda w, basis: (basis.T * curvature(w)) @ basis
    )


def _power(q: float) -> ConvexFunction:
    return _separable(
        lambda w: np.abs(w) ** q / q,
        lambda w: np.sign(w) * np.abs(w) ** (q - 1),
        lambda w: (q - 1) * np.abs(w) ** (q - 2),
    )


def _squared_norm(q: float) -> ConvexFunction:
    power = _power(q)

    def norm(w: Array) -> float:
        return float(np.linalg.norm(w, q))

    def gradient(w: Array) -> Array:
        return norm(w) * power.gradient(w / (norm(w) or 1))

    def hessian(w: Array, basis: Array) -> Array:
        unit = w / (norm(w) or 1)
        normal = basis.T @ power.gradient(unit)
        return power.hessian(unit, basis) + (2 - q) * np.outer(normal, normal)

    return ConvexFunction(lambda w: norm(w) ** 2 / 2, gradient, hessian)


def _entropy() -> tuple[ConvexFunction, ConvexFunction]:
    entropy = _separable(lambda w: xlogy(w, w) - w, np.log, np.reciprocal)
    return entropy, _separable(np.exp, np.exp, np.exp)


def _hypentropy(beta: float) -> tuple[ConvexFunction, ConvexFunction]:
    def scaled_cosh(z: Array) -> Array:
        return beta * np.cosh(z)

    hypentropy = _separable(
        lambda w: w * np.arcsinh(w / beta) - np.hypot(w, beta),
        lambda w: np.arcsinh(w / beta),
        lambda w: 1 / np.hypot(w, beta),
    )
    return hypentropy, _separable(scaled_cosh, lambda z: beta * np.sinh(z), scaled_cosh)


def _elastic_net(l1: float) -> tuple[ConvexFunction, ConvexFunction]:
    def shrink(z: Array) -> Array:
        return np.sign(z) * np.maximum(np.abs(z) - l1, 0)

    net = _separable(
        lambda w: l1 * np.abs(w) + w**2 / 2, lambda w: w + l1 * np.sign(w), np.ones_like
    )
    return net, _separable(lambda z: shrink(z) ** 2 / 2, shrink, lambda z: np.abs(z) >= l1)


def through_maps(psi: Potential) -> tuple[ConvexFunction, ConvexFunction]:
    """A user's own potential has only the user's formulas."""

    def function(value: Callable, gradient: Callable, ends: tuple[float, float]) -> ConvexFunction:
        def hessian(w: Array, basis: Array) -> Array:
            room = np.minimum(w - ends[0], ends[1] - w).min()  # Before the domain ends.
            nudge = 1e-6 * min(np.abs(w).max() or 1, room)
            change = gradient(w + nudge * basis.T) - gradient(w - nudge * basis.T)
            return change @ basis / (2 * nudge)

        return ConvexFunction(value, gradient, hessian)

    def inverse(z: Array) -> Array:
        try:
            return maps.inverse_mirror_map(psi, z)
        except OverflowError:  # A solver's trial step, which the infinite value will reject.
            return np.full(z.shape, np.inf)

    def conjugate(z: Array) -> float:
        try:
            w = maps.inverse_mirror_map(psi, z)
            return z @ w - maps.potential_value(psi, w)
        except OverflowError:
            return np.inf

    return (
        function(
            lambda w: maps.potential_value(psi, w), lambda w: maps.mirror_map(psi, w), psi.domain
        ),
        function(conjugate, inverse, psi.dual_ends),
    )


def with_conjugate(psi: Potential) -> tuple[ConvexFunction, ConvexFunction]:
    """ψ and ψ*(z) = max ⟨z, w⟩ − ψ(w), whose gradients are each other's inverses."""
    if type(psi) is smd.Euclidean:
        return _power(2), _power(2)
    if type(psi) is smd.QNorm:
        return _power(psi.q), _power(psi.q / (psi.q - 1))
    if type(psi) is smd.SquaredQNorm:
        return _squared_norm(psi.q), _squared_norm(psi.q / (psi.q - 1))
    if type(psi) is smd.NegativeEntropy:
        return _entropy()
    if type(psi) is smd.Hypentropy:
        return _hypentropy(psi.beta)
    if type(psi) is smd.ElasticNet:
        return _elastic_net(psi.l1)
    return through_maps(psi)


def require_interior(name: str, w: Array, psi: Potential) -> Array:
    if w.min() <= psi.lowest:
        raise ValueError(f"{name} holds {w.min()}, but {psi!r} needs more than {psi.lowest:g}")
    return w


def textbook_bregman(psi: Potential, w: ArrayLike, v: ArrayLike) -> float:
    """D_ψ(w, v) = ψ(w) − ψ(v) − ⟨∇ψ(v), w − v⟩ term by term, as a reference for `smd.bregman`.

    >>> textbook_bregman(smd.Euclidean(), [1, 2], [1, 0])
    2.0
    """
    psi, w = checks.potential(psi), checks.floats("w", w)
    checks.require_in_domain("w", arguments.shaped("w", w, w.size), psi)
    v = require_interior("v", arguments.shaped("v", v, w.size), psi)
    return float(with_conjugate(psi)[0].divergence(w, v))
