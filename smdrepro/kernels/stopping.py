"""How a run ends: at the end of its window, within its tolerance, or by overflowing."""

from typing import Any

from smdrepro.kernels.job import (
    ALARMED,
    CONVERGED,
    DIVERGED,
    HOW,
    NEVER,
    RUNNING,
    WHEN,
    Job,
    State,
    Window,
)
from smdrepro.kernels.records import fold_over_rows
from smdrepro.kernels.run import Run
from smdrepro.parts.tables import Sample
from smdrepro.simd import Cell, Pack, any_lane, as_float64, inline, maximum, minimum, rarely, select
from smdrepro.simd.floats import largest
from smdrepro.simd.teams import Team
from smdrepro.simd.trees import Node


class Tolerance(Node):
    """After each `interval` steps, stop if the loss's misfit is within `tol` on every row."""

    def __init__(self, tol: float, interval: int) -> None:
        self.tol, self.interval = tol, interval

    def carries(self) -> dict[str, Any]:
        return {"worst_misfit": 0.0}

    def first_test_after(self, t: Any) -> Any:
        return (t // self.interval + 1) * self.interval

    def see(self, run: Run, sample: Sample, prediction: Pack, share: Any) -> None:
        worst, misfit = run.carried["worst_misfit"], run.algorithm.loss.misfit
        worst.value = maximum(as_float64(misfit(prediction, sample.target)), worst.value)

    @inline
    def is_met(self, run: Run) -> Pack:
        """Every row is looked at only if those seen since the last test were all within `tol`."""
        seen, misfit = run.carried["worst_misfit"], run.algorithm.loss.misfit
        promising, seen.value = seen.value <= self.tol, as_float64(run.team.run_zero)
        if not any_lane(promising):
            return promising
        n_beyond = fold_over_rows(
            run, run.source.n_rows, lambda n, f, y: select(misfit(f, y) <= self.tol, n, n + 1)
        )
        return promising & (n_beyond == 0)


class Ending:
    """A run is saved as it ends. Its lane may go on beside the others, but is never read again."""

    def __init__(self, job: Job, state: State, window: Window, team: Team) -> None:
        self.status, self.window, self.tolerance = state.status, window, job.stopping
        highest = largest(team.run_zero)
        alarm = highest if job.alarm is None else minimum(highest, job.alarm)
        self.limit = Cell(select(team.read(state.status, ALARMED) == NEVER, alarm, highest))
        self.active = Cell(team.read(state.status, HOW) == RUNNING)
        self.next_test = job.stopping and Cell(job.stopping.first_test_after(window.start))

    def _is_pause(self, t: Any) -> Any:
        at_stop = t == self.window.stop
        return at_stop if self.tolerance is None else at_stop | (t == self.next_test.value)

    def reads_w(self, t: Any) -> Any:
        return (t == self.window.start) | self._is_pause(t)

    @inline
    def all_have_ended(self, run: Run, t: Any, witness: Pack) -> Any:
        """`witness` is an activation, and is not finite if the iterate is not."""
        size = abs(run.with_intercept(witness))
        if not rarely(any_lane(~(size <= self.limit.value)) or self._is_pause(t)):
            return False
        team, active, broken = run.team, self.active.value, ~(size <= largest(size))
        large = broken | (size > self.limit.value)  # Reusing the mask would slow the test above.
        if any_lane(large & active):
            alarmed = team.read(self.status, ALARMED)
            team.write(
                self.status, select(large & active & (alarmed == NEVER), t, alarmed), ALARMED
            )
            self.limit.value = select(large, largest(size), self.limit.value)
        elif not self._is_pause(t):
            return False
        how = select(broken, DIVERGED, RUNNING + 0 * team.runs)
        if self.tolerance is not None and t == self.next_test.value:
            how = select(self.tolerance.is_met(run) & ~broken, CONVERGED, how)
            self.next_test.value = self.tolerance.first_test_after(t)
        leaving = active & ((how != RUNNING) | (t == self.window.stop))
        if any_lane(leaving):
            run.save(leaving)
            team.write(self.status, select(leaving, how, team.read(self.status, HOW)), HOW)
            team.write(self.status, select(leaving, t, team.read(self.status, WHEN)), WHEN)
        self.active.value = active & ~leaving
        return not any_lane(active & ~leaving)
