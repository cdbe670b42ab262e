"""The terms of the poster's two conservation laws, on a given run."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from smdrepro import ElasticNet, Euclidean, Loss, Potential, SquareLoss
from smdrepro.inputs import checks
from smdrepro.inputs.checks import Array
from smdrepro.maps import bregman
from smdrepro.theory import arguments
from smdrepro.theory.models import Model, evaluate


@dataclass(frozen=True)
class ConservationTerms:
    """distance[i] + noise[i] = distance[i + 1] + dissipation[i] + prediction[i], on the last axis.

    The comments give the terms of step i for mirror descent.
    """

    distance: Array  # D_ψ(w, w_i), for i = 0 … T
    noise: Array  # η_i l(v_i)
    dissipation: Array  # E_i(w_i, w_{i−1})
    prediction: Array  # η_i D_{L_i}(w, w_{i−1})

    @property
    def imbalance(self) -> Array:
        """The gap between the two sides at each step, over the summed sizes of their terms."""
        before, after = self.distance[..., :-1], self.distance[..., 1:]
        terms = np.stack([before, self.noise, -after, -self.dissipation, -self.prediction])
        size = np.abs(terms).sum(axis=0)
        return np.abs(terms.sum(axis=0)) / np.where(size > 0, size, 1)

    @property
    def supplied(self) -> Array:
        """The uncertainty that has come in after each step: the minimax ratio's denominator."""
        return self.distance[..., :1] + self.noise.cumsum(axis=-1)

    @property
    def ratio(self) -> Array:
        """The minimax theorem's ratio, for each horizon from 1 to T. NaN if nothing came in."""
        with np.errstate(invalid="ignore"):
            return (self.distance[..., 1:] + self.prediction.cumsum(axis=-1)) / self.supplied


def _checked_run(
    X: ArrayLike, y: ArrayLike, iterates: ArrayLike, w: ArrayLike, step: ArrayLike
) -> tuple[Array, Array, Array, Array, Array]:
    X, path = arguments.matrix("X", X), checks.finite_floats("iterates", iterates)
    if path.shape[-2:-1] != (len(X) + 1,):
        raise ValueError(
            f"iterates must hold the start and one point for each of the {len(X)} rows of X, which"
            f" are in the order visited, but its shape is {path.shape}"
        )
    y = arguments.shaped("y", y, len(X), batched=True)
    w = arguments.shaped("w", w, path.shape[-1], batched=True)
    for name, array in (("y", y), ("w", w)):
        if array.shape[:-1] not in ((), path.shape[:-2]):
            raise ValueError(f"{name} has runs {array.shape[:-1]}, but iterates {path.shape[:-2]}")
    return X, y, path, w[..., None, :], arguments.step_sizes("step", step, len(X))


def sgd_conservation_terms(
    X: ArrayLike, y: ArrayLike, iterates: ArrayLike, w: ArrayLike, *, step: ArrayLike
) -> ConservationTerms:
    """The terms of SGD's law, for a linear model and the square loss:

        ‖w − w_{i−1}‖² + η_i v_i² = ‖w − w_i‖² + η_i (1 − η_i‖x_i‖²) e_i² + η_i e_{p,i}²,

    where v_i = y_i − x_iᵀw, e_i = y_i − x_iᵀw_{i−1} and e_{p,i} = x_iᵀ(w − w_{i−1}).
    The arguments are those of `conservation_terms`, whose terms are half of these.

    >>> sgd_conservation_terms([[1]], [2], [[0], [1]], [1], step=0.5).dissipation
    array([1.])
    """
    X, y, path, w, steps = _checked_run(X, y, iterates, w, step)
    truth, predicted = evaluate(None, X, w)[0], evaluate(None, X, path[..., :-1, :])[0]
    return ConservationTerms(
        distance=((w - path) ** 2).sum(axis=-1),
        noise=np.broadcast_to(steps * (y - truth) ** 2, predicted.shape),
        dissipation=steps * (1 - steps * (X**2).sum(axis=1)) * (y - predicted) ** 2,
        prediction=steps * (truth - predicted) ** 2,
    )


def _subgradients_at_zeros(psi: ElasticNet, path: Array, moves: Array) -> Array:
    """Where an iterate is 0, ψ has many subgradients. The run's is its dual variable."""
    start = path[..., :1, :] + psi.l1 * np.sign(path[..., :1, :])
    duals = np.concatenate([start, start - moves.cumsum(axis=-2)], axis=-2)
    return np.where(path == 0, np.clip(duals, -psi.l1, psi.l1), 0.0)


def conservation_terms(
    X: ArrayLike,
    y: ArrayLike,
    iterates: ArrayLike,
    w: ArrayLike,
    *,
    step: ArrayLike,
    potential: Potential = Euclidean(),
    loss: Loss = SquareLoss(),
    model: Model = None,
) -> ConservationTerms:
    """The terms of the law of unconstrained mirror descent, with L_i(w) = l(y_i − f(x_i, w)):

        D_ψ(w, w_{i−1}) + η_i l(v_i) = D_ψ(w, w_i) + E_i + η_i D_{L_i}(w, w_{i−1}),
        E_i = D_ψ(w_i, w_{i−1}) − η_i D_{L_i}(w_i, w_{i−1}) + η_i L_i(w_i).

    Args:
        X, y: The T samples, in the order visited: see `smd.sample_order`.
        iterates: (T + 1, p), from the start. It, `y` and `w` may have leading axes of runs.
        w: Any parameter vector. The noise is v_i = y_i − f(x_i, w).
        step: A number, or η_1 … η_T.
        model: None for xᵀw, a link, or a function from (x, w) to f(x, w) and its gradient.
    """
    psi = checks.potential(potential, "potential")
    loss = checks.part("loss", loss, Loss, "SquareLoss()")
    X, y, path, w, steps = _checked_run(X, y, iterates, w, step)
    checks.require_in_domain("iterates", path, psi)
    before, after = path[..., :-1, :], path[..., 1:, :]
    values, gradients = evaluate(model, X, before)
    loss_before, gradients = loss.value(values, y), loss.slope(values, y)[..., None] * gradients

    def loss_and_divergence(point: Array) -> tuple[Array, Array]:
        value = loss.value(evaluate(model, X, point)[0], y)
        return value, value - loss_before - (gradients * (point - before)).sum(axis=-1)

    distance, travel = bregman(psi, w, path), bregman(psi, after, before)
    if isinstance(psi, ElasticNet):
        subgradients = _subgradients_at_zeros(psi, path, steps[:, None] * gradients)
        distance = distance - (subgradients * w).sum(axis=-1)
        travel = travel - (subgradients[..., :-1, :] * after).sum(axis=-1)
    noise, prediction = loss_and_divergence(w)
    loss_after, bend = loss_and_divergence(after)
    return ConservationTerms(
        distance=distance,
        noise=np.broadcast_to(steps * noise, travel.shape),
        dissipation=travel - steps * bend + steps * loss_after,
        prediction=steps * prediction,
    )
