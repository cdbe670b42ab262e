"""How a gradient g and a step size η become the next move of the dual variable."""

from typing import Any

import numpy as np

from smdrepro.kernels.gradients import Gradient
from smdrepro.kernels.mirror_step import Move
from smdrepro.kernels.run import Run
from smdrepro.parts.roots import Path, shift_to_level
from smdrepro.simd import Pack, any_lane, inline, like, rarely, select
from smdrepro.simd.teams import PerRun
from smdrepro.simd.trees import Node
from smdrepro.simd.views import View


class Descent(Node):
    """z ← z − η g."""

    sums_at_once = 1  # In its passes over the coordinates.

    def carries(self, size: int, dtype: Any) -> dict[str, Any]:
        """The first values of the numbers and vectors that it keeps in `run.carried`."""
        return {}

    def open(self, run: Run) -> None:
        """Prepare for a window of steps."""

    def first_direction(self, run: Run) -> View:
        """A finite vector of the same kind as the moves' directions."""
        return run.algorithm.estimate.blank(run)

    def move(self, run: Run, gradient: Gradient, step: Pack) -> Move:
        run.move_intercept(step * gradient.slope)
        return Move(run.point.z, step * gradient.scale, gradient.vector)


class ExactStep(Descent):
    """Bregman–Kaczmarz: project onto the sample's equation ⟨x, w⟩ = y."""

    sums_at_once = 3

    def move(self, run: Run, gradient: Gradient, step: Pack) -> Move:
        point, sample = run.point, gradient.sample
        shift, _ = shift_to_level(point.psi, Path(sample.row, point.z), sample.target)
        return Move(point.z, select(step > 0, step * shift, 0.0), sample.row)


def _add(total: View, gradient: Gradient, decay: Any = None) -> View:
    """total ← decay · total + gradient."""
    vector = gradient.vector
    if decay is not None and not vector.is_dense:
        total.rescale(decay)
    entries, kept = vector.beside(total), decay if decay is not None and vector.is_dense else 1.0
    entries.fill(lambda chunk: kept * entries[chunk] + gradient.scale * vector[chunk])
    return total


class Momentum(Descent):
    """m ← β m + g, then z ← z − η m."""

    def __init__(self, beta: PerRun) -> None:
        self.beta = beta

    def carries(self, size: int, dtype: Any) -> dict[str, Any]:
        return {"velocity": np.zeros(size, dtype), "intercept_velocity": np.zeros((), dtype)}

    def open(self, run: Run) -> None:
        self.decay = like(run.team.run_zero, run.team.read(self.beta))

    def first_direction(self, run: Run) -> View:
        return run.carried["velocity"]

    def move(self, run: Run, gradient: Gradient, step: Pack) -> Move:
        speed = run.carried["intercept_velocity"]
        speed.value = self.decay * speed.value + gradient.slope
        run.move_intercept(step * speed.value)
        return Move(run.point.z, step, _add(run.carried["velocity"], gradient, self.decay))


class DualAveraging(Descent):
    """z ← z₀ − η (g₁ + … + g_t), so that the latest step size applies to every gradient."""

    def carries(self, size: int, dtype: Any) -> dict[str, Any]:
        vectors = {"gradient_sum": np.zeros(size), "origin": np.zeros(size, dtype)}
        return vectors | dict.fromkeys(["has_origin", "slope_sum", "intercept_shift"], 0.0)

    def open(self, run: Run) -> None:
        team, origin = run.team, run.carried["origin"]
        padding = run.point.psi.padding(team.zero)
        origin.fill(lambda chunk: team.masked(chunk, origin[chunk], padding))

    def first_direction(self, run: Run) -> View:
        return run.carried["gradient_sum"]

    @inline
    def move(self, run: Run, gradient: Gradient, step: Pack) -> Move:
        carried = run.carried
        if rarely(any_lane(carried["has_origin"].value == 0)):
            carried["origin"].copy_from(run.point.z)
            carried["has_origin"].value = carried["has_origin"].value + 1
        carried["slope_sum"].value = carried["slope_sum"].value + gradient.slope
        shift = step * carried["slope_sum"].value
        run.move_intercept(shift - carried["intercept_shift"].value)
        carried["intercept_shift"].value = shift
        if run.point.rescaling is not None:
            run.point.rescaling.forget()
        return Move(carried["origin"], step, _add(carried["gradient_sum"], gradient))
