"""What a team holds while it takes steps, and how that is read from memory and written back."""

from typing import Any

import numpy as np

from smdrepro.kernels.job import Job, State, Window
from smdrepro.kernels.mirror_step import Iterate
from smdrepro.parts.tables import Sample
from smdrepro.simd import Cell, Pack, as_float64, first_lane, inline, like, select
from smdrepro.simd.lookahead import Lookahead
from smdrepro.simd.teams import PerRun, Swept, Team
from smdrepro.simd.views import View


class Run:
    """One run, or one in each lane of the team."""

    def __init__(self, job: Job, state: State, window: Window, team: Team) -> None:
        self.team, self.state = team, state
        self.algorithm = algorithm = team.own(job.algorithm)
        self.source, stopping = team.own(job.source), job.stopping
        self.watchers: list[Any] = [] if stopping is None else [stopping]
        self.carried = {name: self._read_carried(array) for name, array in state.carried.items()}

        psi, region, z = algorithm.psi, algorithm.constraint, team.vector()
        w = z if psi.is_euclidean and region.is_box else team.vector()
        self.point = Iterate(psi, region, z, w)
        self._read_dual(job, window)

        drawn = first_lane(team.read(job.start.n_samples)) + window.start * algorithm.estimate.size
        self.samples = self.source.reader(team, team.read(job.keys), drawn)
        self._step = like(team.run_zero, team.read(algorithm.step))
        self._steps_before = first_lane(team.read(job.start.n_steps))
        self._multipliers = self._multipliers_ahead(job, window)
        algorithm.estimate.open(self)
        algorithm.rule.open(self)

    def _team_for(self, array: PerRun) -> Team:
        return self.team.in_float64() if array.values.dtype == np.float64 else self.team

    def _read_carried(self, array: PerRun) -> Any:
        if len(array.values.shape) == 1:
            return Cell(self.team.read(array))
        team = self._team_for(array)
        return team.vector().copy_from(team.view(array))

    @inline
    def _read_dual(self, job: Job, window: Window) -> None:
        team, psi, region, z = self.team, self.point.psi, self.point.region, self.point.z
        if window.start > 0:
            z.copy_from(team.view(self.state.dual))
        elif job.start.is_dual:
            z.copy_from(team.view(job.start.point))
        else:
            psi.fill_dual(team.view(job.start.point), z)
        for chunk in team.chunks():
            dual = team.masked(chunk, z[chunk], psi.padding(team.zero))
            # A sparse step clips only the coordinates that it touches.
            z[chunk] = region.clip_dual(dual, z, chunk) if region.is_box else dual

    def fetch(self, array: PerRun) -> View:
        """The team's own copy of a vector that it will read often."""
        return self.team.vector().copy_from(self.team.view(array))

    def save(self, leaving: Pack) -> None:
        """Write back the runs that are `leaving`. The other lanes' entries stay as they are."""
        team, state = self.team, self.state
        held = [(state.dual, self.point.z)]
        if not self.point.psi.is_euclidean:  # Whose w is the very same array as its dual.
            held.append((state.primal, self.point.w))
        for array, value in [*held, *((state.carried[x], self.carried[x]) for x in self.carried)]:
            if isinstance(value, Cell):
                team.write(array, select(leaving, value.value, team.read(array)))
            else:
                value.team.write_vector(array, value, leaving)

    def with_intercept(self, activation: Pack) -> Pack:
        has_one = self.algorithm.intercept_rate is not None
        return activation + self.carried["intercept"].value if has_one else activation

    def move_intercept(self, amount: Pack) -> None:
        """Lower the intercept, if there is one, by its rate times `amount`."""
        if (rate := self.algorithm.intercept_rate) is not None:
            intercept = self.carried["intercept"]
            intercept.value = like(intercept.value, intercept.value - rate * amount)

    def slope(self, sample: Sample, activation: Pack, share: Any = 1.0) -> Pack:
        """∂ℓ/∂activation for a sample that is this `share` of the next gradient."""
        loss, link = self.algorithm.loss, self.algorithm.link
        activation = self.with_intercept(activation)
        prediction = link.value(activation)
        for watcher in self.watchers:
            watcher.see(self, sample, prediction, share)
        return like(activation, loss.slope(prediction, sample.target) * link.slope(activation))

    def _multipliers_ahead(self, job: Job, window: Window) -> Lookahead | None:
        """A formula in t alone costs an eighth as much when it is worked out a pack at a time."""
        schedule, team = job.algorithm.schedule, self.team
        if schedule is None or schedule.adapts or schedule.length is not None:
            return None
        if not team.works_ahead or any(isinstance(x, Swept) for x in vars(schedule).values()):
            return None
        first = self._steps_before + window.start + 1
        return Lookahead(lambda t: schedule.multiplier(t, None, None), first, np.float64)

    def step_size(self, t: Any, gradient: Any) -> Pack:
        """η for the step that follows t others in this call."""
        schedule, number, squares = self.algorithm.schedule, self._steps_before + t + 1, None
        if schedule is None:
            return self._step
        if self._multipliers is not None:
            return self._step * like(self._step, self._multipliers.at(number))
        if schedule.adapts:
            total = self.carried["squared_gradients"]
            total.value = squares = total.value + as_float64(gradient.squared_norm(self))
        multiplier = schedule.multiplier(0 * self.team.readers + number, squares, self.team.runs)
        return self._step * like(self._step, multiplier)
