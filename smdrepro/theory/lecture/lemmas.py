"""Both sides of the lecture's lemmas, on many single steps of mirror descent at once."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from smdrepro import Euclidean
from smdrepro.inputs.checks import Array
from smdrepro.maps import bregman, inverse_mirror_map, mirror_map, mirror_step, project
from smdrepro.theory.lecture.games import Game
from smdrepro.theory.lecture.geometry import Geometry


@dataclass(frozen=True)
class Steps:
    """Row i is a step from `before` to `after`, judged against the point `rival` of the set."""

    geometry: Geometry
    before: Array  # x_t
    push: Array  # η_t ∇_t
    after: Array  # x_{t+1}
    rival: Array  # u

    @classmethod
    def collect(
        cls, geometry: Geometry, rng: np.random.Generator, count: int, games: Sequence[Game] = ()
    ) -> Self:
        """`count` steps of many sizes from random points, then every step of `games`."""
        before = geometry.random_points(rng, count)
        push = rng.standard_normal(before.shape) * 10 ** rng.uniform(-2, 0.5, (count, 1))
        parts = [(before, push, mirror_step(geometry.psi, before, push, 1.0, geometry.region))]
        for game in games:
            path = game.track.iterates
            parts.append((path[:-1], game.etas[:, None] * game.gradients, path[1:]))
        before, push, after = map(np.concatenate, zip(*parts, strict=True))
        return cls(geometry, before, push, after, geometry.random_points(rng, len(before)))

    def with_euclidean_projection(self) -> Self:
        """The same steps, returned to the set by the nearest point instead of Bregman's."""
        psi, region = self.geometry.psi, self.geometry.region
        free = inverse_mirror_map(psi, mirror_map(psi, self.before) - self.push)
        return replace(self, after=project(Euclidean(), free, region))

    def _divergence(self, first: Array, second: Array, swapped: bool) -> Array:
        return bregman(self.geometry.psi, *((second, first) if swapped else (first, second)))

    def _dual_move(self) -> Array:
        psi = self.geometry.psi
        return mirror_map(psi, self.after) - mirror_map(psi, self.before)

    def three_point_error(self, swapped: bool = False) -> Array:
        """|left side − right side| of Lemma 13.4, with z = u, x = x_{t+1} and y = x_t."""
        z, x, y = self.rival, self.after, self.before
        zx, xy, zy = (self._divergence(*pair, swapped) for pair in ((z, x), (x, y), (z, y)))
        return np.abs(zx + xy - zy + np.vecdot(self._dual_move(), z - x))

    def optimality_gap(self) -> Array:
        """Minus the left side of Lemma 13.5, at the u of the set that makes it least."""
        gradient = self._dual_move() + self.push
        return np.vecdot(gradient, self.after) - self.geometry.lowest_value(gradient)

    def curvature_ratio(self) -> Array:
        """The geometry's ratio between u and x_t, and between x_{t+1} and x_t where they differ."""
        x, y = np.concatenate([self.rival, self.after]), np.concatenate([self.before] * 2)
        apart = self.geometry.norm(x - y) > 1e-6
        return self.geometry.curvature_ratio(x[apart], y[apart])

    def holder_young_chain(self) -> tuple[Array, Array, Array]:
        """⟨v, r⟩, ‖v‖_* ‖r‖ and ‖v‖²_*/2λ + λ‖r‖²/2, for v = η∇ and r = x_t − x_{t+1}."""
        return holder_young_chain(self.geometry, self.push, self.before - self.after)

    def allowance_used(self, swapped: bool = False, dual_norm: float | None = None) -> Array:
        """(η⟨∇, x_t − u⟩ − D(u, x_t) + D(u, x_{t+1})) / (η²‖∇‖²_*/2λ): at most 1 by Lemma 13.6."""
        old, new = (self._divergence(self.rival, x, swapped) for x in (self.before, self.after))
        sizes = np.linalg.norm(self.push, dual_norm or self.geometry.convexity.dual_norm, axis=-1)
        allowance = sizes**2 / (2 * self.geometry.modulus)
        return (np.vecdot(self.push, self.before - self.rival) - old + new) / allowance


def holder_young_chain(geometry: Geometry, v: Array, r: Array) -> tuple[Array, Array, Array]:
    """The three terms of Tool 3, with v in the dual norm as Lemma 13.6 needs it."""
    dual, primal, modulus = geometry.dual_norm(v), geometry.norm(r), geometry.modulus
    return np.vecdot(v, r), dual * primal, dual**2 / (2 * modulus) + modulus * primal**2 / 2
