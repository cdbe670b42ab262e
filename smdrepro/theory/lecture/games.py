"""Mirror descent against adversaries with linear losses, and the forms of Theorem 13.7."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from smdrepro import PowerDecay
from smdrepro.inputs.checks import Array
from smdrepro.maps import bregman
from smdrepro.online import Learner, RegretTrack, regret
from smdrepro.theory.lecture.geometry import Geometry


@dataclass(frozen=True)
class Game:
    """Round t has the loss ⟨gradients[t − 1], x⟩ and the step η_t = step / t**power.

    `track` is the kernel's account. The methods work from its iterates, one entry a round.
    """

    geometry: Geometry
    gradients: Array
    step: float
    power: float = 0.0

    @cached_property
    def track(self) -> RegretTrack:
        return regret(
            self.gradients,
            potential=self.geometry.psi,
            constraint=self.geometry.region,
            step=self.step,
            schedule=PowerDecay(self.power),
            keep_iterates=True,
        )

    @property
    def etas(self) -> Array:
        return self.step / np.arange(1, len(self.gradients) + 1) ** self.power

    def round_regrets(self) -> Array:
        """f_t(x_t) − f_t(u)."""
        return np.vecdot(self.gradients, self.track.iterates[:-1] - self.track.comparator)

    def _distances(self) -> Array:
        return bregman(self.geometry.psi, self.track.comparator, self.track.iterates[:-1])

    def _gradient_terms(self) -> Array:
        return self.geometry.dual_norm(self.gradients) ** 2 / (2 * self.geometry.modulus)

    def printed_bound(self) -> Array:
        """D(u, x_1) + Σ η_t² ‖∇_t‖²_* / 2λ."""
        return self._distances()[0] + np.cumsum(self.etas**2 * self._gradient_terms())

    def corrected_bound(self) -> Array:
        """max_t D(u, x_t) / η_T + Σ η_t ‖∇_t‖²_* / 2λ. A constant step needs only D(u, x_1)."""
        distances = self._distances()
        farthest = np.maximum.accumulate(distances) if self.power else distances[0]
        return farthest / self.etas + np.cumsum(self.etas * self._gradient_terms())


def random_game(
    geometry: Geometry, rng: np.random.Generator, n_rounds: int, step: float, power: float
) -> Game:
    """Independent gradients of dual norm 1, with a drift that makes one point the best."""
    drift = 0.3 * rng.standard_normal(geometry.size)
    gradients = drift + rng.standard_normal((n_rounds, geometry.size))
    return Game(geometry, gradients / geometry.dual_norm(gradients)[:, None], step, power)


def adaptive_game(
    geometry: Geometry, rng: np.random.Generator, n_rounds: int, step: float, power: float
) -> Game:
    """The adversary sees x_t, and picks the gradient of dual norm 1 that costs it most.

    The cost is measured against a secret point inside the set.
    """
    secret = geometry.random_points(rng, 3).mean(axis=0)
    start = Game(geometry, np.zeros((1, geometry.size)), step).track.iterates[0]
    learner = Learner(geometry.psi, start, step, PowerDecay(power), geometry.region)
    gradients = np.empty((n_rounds, geometry.size))
    for gradient in gradients:
        offset = learner.w - secret
        # The learner can land exactly on the secret, where every gradient costs the same.
        gradient[:] = geometry.aligned(offset if offset.any() else secret)
        learner.update(gradient)
    return Game(geometry, gradients, step, power)


def one_good_expert(n_rounds: int, size: int) -> Array:
    """In each round the first expert loses −1 and every other +1."""
    return np.tile(np.where(np.arange(size) == 0, -1.0, 1.0), (n_rounds, 1))


def entropy_regret_to_one_expert(n_rounds: int, size: int, step: float) -> float:
    """The exact regret of exponential weights there: the others' odds shrink by e^(−2η) a round."""
    odds = (size - 1) * np.exp(-2 * step * np.arange(n_rounds))
    return float(2 * np.sum(odds / (1 + odds)))


def euclidean_regret_to_one_expert(n_rounds: int, size: int, step: float) -> float:
    """The exact regret of projected descent there: the others' weight falls in a straight line."""
    return float(2 * (1 - 1 / size) * np.maximum(1 - 2 * step * np.arange(n_rounds), 0).sum())
