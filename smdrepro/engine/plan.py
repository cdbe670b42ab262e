"""A batch of runs that has been checked and is ready for a device."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from smdrepro.engine.capacity import RECORD_LESS, room_for
from smdrepro.kernels.job import ALARMED, NEVER, Job, State, Window
from smdrepro.kernels.mirror_step import is_coordinatewise
from smdrepro.parts.tables import StoredSamples
from smdrepro.simd.teams import PerRun
from smdrepro.simd.trees import map_trees


def some_runs(tree: Any, runs: Any) -> Any:
    """A tree's entries for a slice or an index array of its runs."""

    def pick(leaf: Any) -> Any:
        differs = isinstance(leaf, PerRun) and len(leaf.values) > 1
        return type(leaf)(leaf.values[runs]) if differs else leaf

    return map_trees(pick, tree, stop_at=PerRun)


class Plan(NamedTuple):
    job: Job
    n_runs: int
    n_steps: int
    size: int
    dtype: Any
    # What the layout of the whole batch depends on. Any subset keeps it, and so its rounding.
    n_runs_in_all: int
    is_staggered: bool  # Whether the runs have made different numbers of steps before.

    def subset(self, runs: Any) -> Plan:
        count = len(range(self.n_runs)[runs]) if isinstance(runs, slice) else len(runs)
        return self._replace(job=some_runs(self.job, runs), n_runs=count)

    def job_with_tables(self, table_for: Callable[[float], Any]) -> Job:
        """Even a short run gets them, so that it rounds as the start of a long one does."""
        algorithm = self.job.algorithm
        if self.dtype != np.float64 or not algorithm.psi.step_powers:
            return self.job
        return self.job._replace(
            algorithm=algorithm._replace(psi=algorithm.psi.with_tables(table_for))
        )

    def window(self, start: int, length: int) -> Window:
        first_record = int(self.job.times[:-1].searchsorted(start)) if start else 0
        return Window(start, min(start + length, self.n_steps), first_record)

    @property
    def is_sparse(self) -> bool:
        source = self.job.source
        return isinstance(source, StoredSamples) and not source.rows.is_dense

    @property
    def record_shapes(self) -> dict[str, tuple[int, ...]]:
        """Of one run."""
        count, records = len(self.job.times) - 1, self.job.records
        return {
            name: (count, self.size)[: 1 + record.is_vector] for name, record in records.items()
        }

    @property
    def record_bytes(self) -> int:
        """Of one run."""
        return sum(math.prod(shape) for shape in self.record_shapes.values()) * self.dtype.itemsize

    @property
    def work_per_step(self) -> float:
        """Roughly how many coordinates one run visits in a step."""
        algorithm, source, records = self.job.algorithm, self.job.source, self.job.records
        row = 16 + (
            source.rows.stored_per_row if isinstance(source, StoredSamples) else 8 * self.size
        )
        n_vectors = sum(first.values.ndim > 1 for first in self.job.start.carried.values())
        work = row * algorithm.estimate.size + n_vectors * self.size
        if not is_coordinatewise(algorithm.psi, algorithm.constraint) or algorithm.estimate.reads_w:
            work += self.size
        share = (len(self.job.times) - 1) / (self.n_steps + 1)
        for record in records.values():
            work += share * (row * source.n_rows if record.reads_every_row else self.size)
        return work

    def new_state(self, empty: Callable[..., Any] = np.empty) -> State:
        """Room for the results. `empty` makes the large arrays, which need no first values."""
        n_runs, dtype, job = self.n_runs, self.dtype, self.job
        with room_for("the weights", 2 * n_runs * self.size * dtype.itemsize, "lower n_runs"):
            dual = PerRun(empty((n_runs, self.size), dtype))
            same = job.algorithm.psi.is_euclidean
            primal = dual if same else PerRun(empty((n_runs, self.size), dtype))
        with room_for("record", n_runs * self.record_bytes, RECORD_LESS):
            shapes = self.record_shapes.items()
            records = {name: PerRun(empty((n_runs, *shape), dtype)) for name, shape in shapes}
        status = np.zeros((n_runs, 3), np.int64)
        status[:, ALARMED] = NEVER
        carried = {
            name: PerRun(np.repeat(first.values, n_runs // len(first.values), axis=0))
            for name, first in job.start.carried.items()
        }
        return State(dual, primal, PerRun(status), carried, records)


# Is told how many more steps, summed over runs, have been taken.
type OnProgress = Callable[[int], object]
type Engine = Callable[[Plan, OnProgress], State]


def put_runs(whole: State, runs: Any, part: State) -> None:
    """Copy the state of some runs into that of their batch."""

    def put(target: PerRun, source: PerRun) -> None:
        target.values[runs] = source.values

    map_trees(put, whole, part, stop_at=PerRun)
