"""What a run writes down as it goes. Running sums are float64, whatever the run's precision."""

from collections.abc import Callable
from typing import Any

import numpy as np

from smdrepro.kernels.gradients import Gradient
from smdrepro.kernels.job import Job, State, Window
from smdrepro.kernels.run import Run
from smdrepro.parts.tables import Sample
from smdrepro.simd import Cell, Pack, as_float64, inline, select
from smdrepro.simd.teams import PerRun
from smdrepro.simd.trees import Node
from smdrepro.simd.views import Computed, View


class Record(Node):
    is_vector = False
    reads_w = True  # When it is written.
    reads_w_at_every_step = False
    may_be_infinite = False  # Otherwise an overflow here counts as divergence.
    reads_every_row = False  # When it is written.

    def carries(self, size: int) -> dict[str, Any]:
        """The first values of the numbers and vectors that it keeps in `run.carried`."""
        return {}

    def open(self, run: Run) -> None:
        """Prepare for a window of steps."""

    def see(self, run: Run, sample: Sample, prediction: Pack, share: Any) -> None:
        """A sample that is this share of the next gradient."""

    def before_step(self, run: Run, gradient: Gradient, step: Pack) -> None:
        pass

    def value(self, run: Run) -> Any:
        raise NotImplementedError


class Recorder:
    def __init__(self, run: Run, job: Job, state: State, window: Window) -> None:
        self.run, self.times, self.arrays = run, job.times, state.records
        self.records: dict[str, Record] = run.team.own(job.records)
        self.index = Cell(window.first_record)
        self.next_time = Cell(job.times[window.first_record])
        for record in self.records.values():
            record.open(run)
            run.watchers.append(record)

    def reads_w(self, t: Any) -> Any:
        if any(record.reads_w_at_every_step for record in self.records.values()):
            return True
        return any(record.reads_w for record in self.records.values()) and t == self.next_time.value

    def before_step(self, gradient: Gradient, step: Pack) -> None:
        for record in self.records.values():
            record.before_step(self.run, gradient, step)

    @inline
    def write_if_due(self, t: Any) -> None:
        if len(self.records) > 0 and t == self.next_time.value:
            team, index = self.run.team, self.index.value
            for name in self.records:
                if self.records[name].is_vector:
                    entry = team.view(self.arrays[name], index * team.size)
                    entry.copy_from(self.records[name].value(self.run))
                else:
                    team.write(self.arrays[name], self.records[name].value(self.run), index)
            self.index.value, self.next_time.value = index + 1, self.times[index + 1]


class Iterates(Record):
    is_vector = True

    def value(self, run: Run) -> View:
        return run.point.w


class Average(Record):
    """The mean of the points at which gradients were taken."""

    is_vector = reads_w_at_every_step = True

    def carries(self, size: int) -> dict[str, Any]:
        return {"iterate_sum": np.zeros(size), "n_iterates": 0.0}

    def before_step(self, run: Run, gradient: Gradient, step: Pack) -> None:
        total, count = run.carried["iterate_sum"], run.carried["n_iterates"]
        total.fill(lambda chunk: total[chunk] + run.point.w[chunk])
        count.value = count.value + 1

    def value(self, run: Run) -> View:
        total, count, point = run.carried["iterate_sum"], run.carried["n_iterates"].value, run.point

        def mean(chunk: Any) -> Pack:
            found = run.team.adopt(select(count > 0, total[chunk] / count, point.w[chunk]))
            return point.region.clip_primal(found, chunk) if point.region.is_box else found

        return Computed(run.team, mean)


@inline
def fold_over_rows(run: Run, count: Any, fold: Callable[[Pack, Pack, Pack], Pack]) -> Pack:
    """so_far ← fold(so_far, prediction, target) over the first rows, at the current iterate."""
    samples, so_far = run.source.whole_pass(run.team), as_float64(run.team.run_zero)
    for _ in range(count):
        sample = samples.next()
        activation = run.with_intercept(sample.row.dot(run.point.w))
        so_far = fold(so_far, run.algorithm.link.value(activation), sample.target)
    return so_far


class MeanLoss(Record):
    """Over the first rows. With `at_zero`, it is that of predicting zero."""

    reads_every_row = True

    def __init__(self, n_rows: int, at_zero: bool = False) -> None:
        self.n_rows, self.at_zero = n_rows, at_zero

    def value(self, run: Run) -> Pack:
        def add(total: Pack, prediction: Pack, target: Pack) -> Pack:
            made = run.team.run_zero if self.at_zero else prediction
            return total + run.algorithm.loss.value(made, target)

        return fold_over_rows(run, self.n_rows, add) / self.n_rows


class PopulationLoss(Record):
    """Over all of a Gaussian stream, where the residual is normal."""

    def value(self, run: Run) -> Pack:
        mean = run.with_intercept(run.team.run_zero)
        return run.algorithm.loss.gaussian_mean(mean, run.source.residual_variance(run.point.w))


class OnlineLoss(Record):
    reads_w = False

    def carries(self, size: int) -> dict[str, Any]:
        return {"online_loss": 0.0}

    def see(self, run: Run, sample: Sample, prediction: Pack, share: Any) -> None:
        total = run.carried["online_loss"]
        total.value = total.value + share * run.algorithm.loss.value(prediction, sample.target)

    def value(self, run: Run) -> Pack:
        return run.carried["online_loss"].value


class ToReference(Record):
    def __init__(self, reference: PerRun) -> None:
        self.reference = reference

    def open(self, run: Run) -> None:
        self.point = run.team.view(self.reference)


class SquaredError(ToReference):
    """‖w − reference‖²."""

    def value(self, run: Run) -> Pack:
        team, w = run.team, run.point.w
        return team.total(lambda chunk: team.masked(chunk, (w[chunk] - self.point[chunk]) ** 2))
