"""The regret against a comparator u, and its bound where ψ is λ-strongly convex:

    Σ f_t(w_t) − f_t(u)  ≤  Σ D(u, w_t) (1/η_t − 1/η_{t−1})₊ + Σ η_t ‖g_t‖²_* / 2λ,

with 1/η_0 = 0. This is Abernethy's Theorem 13.7, corrected to bound the plain regret.
"""

from math import inf
from typing import Any

from smdrepro.kernels.gradients import Gradient
from smdrepro.kernels.records import Record
from smdrepro.kernels.run import Run
from smdrepro.parts.tables import Sample
from smdrepro.simd import Pack, any_lane, as_float64, inline, maximum, select
from smdrepro.simd.teams import PerRun


class Regret(Record):
    reads_w = False

    def __init__(self, comparator: PerRun) -> None:
        self.comparator = comparator

    def carries(self, size: int) -> dict[str, Any]:
        return {"regret": 0.0}

    def open(self, run: Run) -> None:
        self.u = run.fetch(self.comparator)

    def see(self, run: Run, sample: Sample, prediction: Pack, share: Any) -> None:
        loss, total = run.algorithm.loss, run.carried["regret"]
        rival = run.algorithm.link.value(sample.row.dot(self.u))
        excess = loss.value(prediction, sample.target) - loss.value(rival, sample.target)
        total.value = total.value + share * excess

    def value(self, run: Run) -> Pack:
        return run.carried["regret"].value


class RegretBound(Record):
    """Each D is replaced by the largest so far, so a constant step needs only the first."""

    reads_w, may_be_infinite = False, True

    def __init__(self, comparator: PerRun, modulus: PerRun, step_varies: bool) -> None:
        self.comparator, self.modulus, self.step_varies = comparator, modulus, step_varies

    def carries(self, size: int) -> dict[str, Any]:
        return {"gradient_term": 0.0, "farthest": 0.0, "inverse_step_rise": 0.0, "last_step": inf}

    def open(self, run: Run) -> None:
        point, u = run.point, run.fetch(self.comparator)
        shortcut = point.rescaling and point.rescaling.distance_from(point.psi, u)
        self.distance = (lambda w, z: shortcut(z)) if shortcut else point.psi.distance_from(u)
        self.reads_w_at_every_step = self.step_varies and not shortcut
        self.weight = 0.5 / run.team.read(self.modulus)

    @inline
    def before_step(self, run: Run, gradient: Gradient, step: Pack) -> None:
        carried, last = run.carried, run.carried["last_step"].value
        # An adaptive step is 0 while every gradient has been, and such rounds count for nothing.
        step = select(step > 0, as_float64(step), last)
        term = self.step_for_gradient(step, last) * gradient.squared_norm(run) * self.weight
        carried["gradient_term"].value += select(step < inf, term, 0.0)
        if any_lane(step < last):
            self.note_distance(run, step < last, last)
            carried["inverse_step_rise"].value += maximum(1 / step - 1 / last, 0.0)
        carried["last_step"].value = step

    def step_for_gradient(self, step: Pack, last: Pack) -> Pack:
        return step

    def note_distance(self, run: Run, counts: Pack, last: Pack) -> None:
        farthest, distance = run.carried["farthest"], self.distance(run.point.w, run.point.z)
        farthest.value = maximum(select(counts, as_float64(distance), 0.0), farthest.value)

    def value(self, run: Run) -> Pack:
        carried = {name: run.carried[name].value for name in self.carries(0)}
        return carried["farthest"] * carried["inverse_step_rise"] + carried["gradient_term"]


class DualAveragingBound(RegretBound):
    """D(u, w_1) / η_T + Σ η_{t−1} ‖g_t‖²_* / 2λ with η_0 = η_1, for steps that never rise."""

    def step_for_gradient(self, step: Pack, last: Pack) -> Pack:
        return select(last < inf, last, step)

    @inline
    def note_distance(self, run: Run, counts: Pack, last: Pack) -> None:
        if any_lane(last == inf):
            RegretBound.note_distance(self, run, counts & (last == inf), last)
