"""A regulariser on a bounded set, with the norms in which it is strongly convex."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from smdrepro import Ball, Box, Constraint, Convexity, Potential, Simplex, strong_convexity
from smdrepro.inputs.checks import Array
from smdrepro.maps import bregman


@dataclass(frozen=True)
class Geometry:
    """The set is a ball, the simplex, or a cube about the origin. Vectors are on the last axis."""

    name: str
    psi: Potential
    region: Constraint
    size: int

    @cached_property
    def convexity(self) -> Convexity:
        return strong_convexity(self.psi, self.region, self.size)

    @property
    def modulus(self) -> float:
        return self.convexity.modulus

    @property
    def reach(self) -> float:
        """The radius of the ball, or half the side of the cube."""
        if isinstance(self.region, Box):
            return float(np.max(self.region.upper))
        assert isinstance(self.region, Ball)
        return self.region.radius

    def norm(self, vectors: Array) -> Array:
        return np.linalg.norm(vectors, self.convexity.norm, axis=-1)

    def dual_norm(self, vectors: Array) -> Array:
        return np.linalg.norm(vectors, self.convexity.dual_norm, axis=-1)

    def aligned(self, vectors: Array) -> Array:
        """The v with ‖v‖_* = 1 and ⟨v, r⟩ = ‖r‖, for each non-zero r."""
        shares = np.abs(vectors) / self.norm(vectors)[..., None]
        return np.sign(vectors) * shares ** (self.convexity.norm - 1)

    def random_points(self, rng: np.random.Generator, count: int) -> Array:
        """Points of the set, many of them on or near its boundary."""
        if isinstance(self.region, Simplex):
            return rng.dirichlet(np.full(self.size, 0.5), count)
        points = rng.standard_normal((count, self.size))
        if isinstance(self.region, Box):
            return np.clip(points, -1, 1) * self.reach
        lengths = np.minimum(rng.uniform(0, 1.25, (count, 1)), 1) * self.reach
        return lengths * points / np.linalg.norm(points, axis=-1, keepdims=True)

    def flattest_pair(self) -> tuple[Array, Array]:
        """Two near points, at the midpoint of an edge of the simplex, or else on the boundary.

        That is where the regularisers of the lecture notebook curve least.
        """
        first, second = np.eye(self.size)[:2]
        if isinstance(self.region, Simplex):
            return 0.5001 * first + 0.4999 * second, 0.5 * (first + second)
        outermost = self.reach * first
        return 0.9999 * outermost, outermost

    def lowest_value(self, directions: Array) -> Array:
        """The least ⟨direction, u⟩ over the set."""
        if isinstance(self.region, Simplex):
            return directions.min(axis=-1)
        index = 2 if isinstance(self.region, Ball) else 1
        return -self.reach * np.linalg.norm(directions, index, axis=-1)

    def overstep(self, points: Array) -> Array:
        """How far each point breaks the set's constraints. It is zero inside."""
        if isinstance(self.region, Simplex):
            return np.maximum(np.abs(points.sum(axis=-1) - 1), -points.min(axis=-1))
        lengths = np.linalg.norm(points, 2 if isinstance(self.region, Ball) else np.inf, axis=-1)
        return np.maximum(lengths - self.reach, 0)

    def curvature_ratio(self, x: Array, y: Array, norm: float | None = None) -> Array:
        """D(x, y) / (½λ‖x − y‖²), which is 1 or more on the set and in the geometry's own norm."""
        lengths = np.linalg.norm(x - y, norm or self.convexity.norm, axis=-1)
        return bregman(self.psi, x, y) / (0.5 * self.modulus * lengths**2)
