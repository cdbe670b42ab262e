"""A batch of runs that has been checked and is ready for a device."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from typing import Any, TypeAlias

import numpy as np

from smdrepro.checks import Array
from smdrepro.kernels.job import UNWANTED, Data, Job, PerRun, Span, State
from smdrepro.kernels.parts import Part
from smdrepro.kernels.rows import SparseMatrix
from smdrepro.kernels.steps import is_coordinatewise
from smdrepro.schedules import Schedule, multipliers


def per_run(values: Array) -> PerRun:
    return PerRun(values, values.shape[1] if len(values) > 1 else 0)


def _rows(holder: Any, runs: slice, field: str = "values") -> Any:
    if not getattr(holder, "run_stride", 0):
        return holder
    return holder._replace(**{field: getattr(holder, field)[runs]})


@dataclass(frozen=True)
class Plan:
    """Carrying it out fills `outputs` in place."""

    job: Job
    start: PerRun  # The dual variable.
    n_steps: int
    schedule: Schedule
    steps_before: int  # Taken by the run that this one resumes.
    order_before: int  # Where that left the sample order: passes × period + position.

    @property
    def n_runs(self) -> int:
        return len(self.job.state.dual)

    @property
    def size(self) -> int:
        return self.job.state.dual.shape[1]

    @property
    def blanks(self) -> list[Array]:
        """The outputs that hold nothing yet. The Euclidean w is the very same array as its dual."""
        state, log = self.job.state, self.job.log
        return [state.dual, state.primal, *(() if log is None else (log.paths, log.curves))]

    @property
    def outputs(self) -> list[Array]:
        state = self.job.state
        return [*self.blanks, state.step, state.intercept, state.ending]

    @property
    def work_per_step(self) -> float:
        """Roughly how many coordinates one run visits in a step."""
        matrix, log = self.job.data.matrix, self.job.log
        sparse = isinstance(matrix, SparseMatrix)
        row = 16 + (len(matrix.columns) / matrix.n_rows if sparse else self.size)
        psi, _, _, region, _ = self.job.algorithm
        work = row if is_coordinatewise(type(psi), type(region)) else row + self.size
        if log is None:
            return work
        survey = 0 if log.slots.loss == UNWANTED else row * matrix.n_rows
        dense = log.slots.average != UNWANTED or log.slots.bound != UNWANTED
        records = (len(log.times) - 1) / (self.n_steps + 1)
        return work + dense * self.size + records * (survey + self.size)

    def subset(self, runs: slice) -> "Plan":
        """Some of the runs, on views of the same arrays."""
        job = self.job
        matrix, targets, order = job.data
        log, comparison = job.log, job.comparison
        if log is not None:
            names = ("paths", "curves", "tallies", "iterate_sums")
            log = log._replace(**{name: getattr(log, name)[runs] for name in names})
        if comparison is not None:
            comparison = comparison._replace(comparator=_rows(comparison.comparator, runs))
        data = Data(_rows(matrix, runs), _rows(targets, runs), _rows(order, runs, "table"))
        state = State(*(array[runs] for array in job.state))
        if job.state.primal is job.state.dual:
            state = state._replace(primal=state.dual)
        job = Job(job.algorithm, data, state, log, _rows(job.reference, runs), comparison)
        return replace(self, job=job, start=_rows(self.start, runs))

    def span(self, start: int, length: int) -> Span:
        """A slice of the steps. Between slices, Python can see Ctrl-C and report progress."""
        job, stop = self.job, min(start + length, self.n_steps)
        epoch, position = divmod(self.order_before + start, job.data.order.period)
        record = 0 if job.log is None else int(np.searchsorted(job.log.times[:-1], start))
        factors = multipliers(self.schedule, self.steps_before + start, stop - start)
        source = per_run(job.state.dual) if start else self.start
        return Span(start, stop, epoch, position, record, factors, source)


# Is told how many more steps, summed over runs, have been taken.
Report: TypeAlias = Callable[[int], object]
Engine: TypeAlias = Callable[[Plan, Report], None]


def map_leaves(change: Callable[[Any], Any], tree: Any) -> Any:
    """A plan, or a nest of named tuples from one, with `change` applied to every other value."""
    if isinstance(tree, Plan):
        parts = {field.name: getattr(tree, field.name) for field in fields(tree)}
        return replace(tree, **{name: map_leaves(change, part) for name, part in parts.items()})
    if isinstance(tree, tuple):
        rebuild = tree._make if isinstance(tree, Part) else type(tree)
        return rebuild(*(map_leaves(change, branch) for branch in tree))
    return change(tree)


def arrays_in(plan: Plan) -> dict[int, Array]:
    """By their ids, so each only once."""
    leaves: list[Any] = []
    map_leaves(leaves.append, plan)
    return {id(leaf): leaf for leaf in leaves if isinstance(leaf, np.ndarray)}
