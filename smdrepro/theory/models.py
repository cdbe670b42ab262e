"""Models f(x, w): linear, through a link, or any function that returns its gradient."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from smdrepro import Constraint, Euclidean, IdentityLink, Link, Loss, Potential, SquareLoss
from smdrepro.inputs import checks
from smdrepro.inputs.checks import Array
from smdrepro.online import Learner
from smdrepro.theory import arguments

# None is xᵀw, a link is g(xᵀw), and a function maps (x, w) to f(x, w) and its gradient in w.
type Model = Link | Callable[[Array, Array], tuple[float, Array]] | None


@dataclass(frozen=True)
class TanhNetwork:
    """f(x, w) = aᵀtanh(Ux) / √width, where w holds a and then the rows of U."""

    n_inputs: int
    width: int

    def __post_init__(self) -> None:
        for name in ("n_inputs", "width"):
            object.__setattr__(self, name, checks.whole_number(name, getattr(self, name), 1))

    @property
    def n_weights(self) -> int:
        return self.width * (1 + self.n_inputs)

    def __call__(self, x: Array, w: Array) -> tuple[float, Array]:
        if len(x) != self.n_inputs or len(w) != self.n_weights:
            raise ValueError(
                f"x and w must have lengths {self.n_inputs} and {self.n_weights},"
                f" not {len(x)} and {len(w)}"
            )
        outer, inner = w[: self.width], w[self.width :].reshape(self.width, -1)
        hidden, scale = np.tanh(inner @ x), self.width**-0.5
        inner_gradient = np.outer(outer * (1 - hidden**2), x)
        return scale * (outer @ hidden), scale * np.concatenate([hidden, inner_gradient.ravel()])


def evaluate(model: Model, X: Array, weights: Array) -> tuple[Array, Array]:
    """f(X[i], weights[..., i, :]) and its gradient. One row of weights serves every row of X."""
    link = IdentityLink() if model is None else model
    if isinstance(link, Link):
        if weights.shape[-1] != X.shape[1]:
            raise ValueError(f"X has {X.shape[1]} features for {weights.shape[-1]} weights")
        activation = np.einsum("...j,...j->...", X, weights)
        return link.value(activation), link.slope(activation)[..., None] * X
    if not callable(link) or isinstance(link, type):
        raise TypeError(
            f"model must be a link such as smd.TanhLink(), or a function of (x, w), not {model!r}"
        )
    shape = (*weights.shape[:-2], len(X), weights.shape[-1])
    weights = np.broadcast_to(weights, shape)
    values, gradients = np.empty(shape[:-1]), np.empty(shape)
    for index in np.ndindex(values.shape):
        answer = link(X[index[-1]], weights[index])
        parts: Any = answer if isinstance(answer, tuple | list) else ()
        if [np.shape(part) for part in parts] != [(), shape[-1:]]:
            raise ValueError(f"model must return a number and a gradient of length {shape[-1]}")
        values[index], gradients[index] = answer
    checks.require_finite("model's values", values)
    return values, checks.require_finite("model's gradients", gradients)


def predict(X: ArrayLike, w: ArrayLike, model: Model = None) -> Array:
    """f(xᵢ, w) for each row of X. Leading axes of w are kept.

    >>> predict([[1, 0], [1, 1]], [1, 2])
    array([1., 3.])
    """
    weights = np.atleast_1d(checks.finite_floats("w", w))
    return evaluate(model, arguments.matrix("X", X), weights[..., None, :])[0]


def model_iterates(
    X: ArrayLike,
    y: ArrayLike,
    w0: ArrayLike,
    *,
    step: ArrayLike,
    potential: Potential = Euclidean(),
    loss: Loss = SquareLoss(),
    model: Model = None,
    constraint: Constraint | None = None,
) -> Array:
    """The iterates w_0 … w_T of `smd.Learner` on any model, with one step for each of the T rows.

    `step` is a number, or one for each row. For a linear model or a link, `smd.run` is faster.
    """
    X, w0 = arguments.matrix("X", X), checks.floats("w0", w0)
    y, steps = arguments.shaped("y", y, len(X)), arguments.step_sizes("step", step, len(X))
    loss = checks.part("loss", loss, Loss, "SquareLoss()")
    psi = checks.potential(potential, "potential")
    learner = Learner(psi, arguments.shaped("w0", w0, w0.size), 1.0, steps, constraint)
    iterates = [learner.w]
    for x, target in zip(X[:, None], y[:, None], strict=True):
        value, gradient = evaluate(model, x, iterates[-1][None])
        learner.update(loss.slope(value, target) * gradient[0])
        iterates.append(learner.w)
    return np.array(iterates)
