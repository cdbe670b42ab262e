"""The time loop's CPU entry points, and the choice between the two layouts."""

import functools
from typing import Any, NamedTuple

import numpy as np

from smdrepro.kernels.jit import Kernel
from smdrepro.kernels.job import Job, Span
from smdrepro.kernels.loop import run_span
from smdrepro.kernels.memory import at
from smdrepro.kernels.pack import lane_numbers, minimum, zeros
from smdrepro.kernels.records import N_TALLIES, N_VECTORS
from smdrepro.kernels.teams import across_coordinates

_CACHE_LINE = 64


@functools.cache
def _one_by_one(width: int) -> Kernel:
    def run_one_by_one(job: Job, span: Span, first: int, last: int, scratch: Any) -> None:
        team = across_coordinates(zeros(scratch, width), job.state.dual.shape[1])
        for run in range(first, last):
            run_span(
                job, job.log, span, team, lane_numbers(zeros(scratch, 1)) + run, at(scratch, 0)
            )

    return Kernel(run_one_by_one)


@functools.cache
def _side_by_side(width: int, team_class: Any) -> Kernel:
    def run_side_by_side(job: Job, span: Span, first: int, last: int, scratch: Any) -> None:
        size = job.state.dual.shape[1]
        team = team_class(zeros(scratch, width), size, size)
        for start in range(first, last, width):
            # Spare lanes repeat the last run, and write the same numbers to the same places.
            runs = minimum(lane_numbers(team.zero) + start, last - 1)
            run_span(job, job.log, span, team, runs, at(scratch, 0))

    return Kernel(run_side_by_side)


class Layout(NamedTuple):
    width: int
    team_class: type | None = None  # A team of `width` runs, or None for one run at a time.

    @property
    def runs_per_team(self) -> int:
        return self.width if self.team_class else 1

    def run(self, job: Job, span: Span, first: int, last: int) -> None:
        """Take runs `first` to `last` − 1 through the span."""
        dtype, size = job.state.dual.dtype, job.state.dual.shape[1]
        if self.team_class:
            kernel, n_chunks = _side_by_side(self.width, self.team_class), size
        else:
            kernel, n_chunks = _one_by_one(self.width), -(-size // self.width)
        scratch = np.empty((N_TALLIES + N_VECTORS * n_chunks) * self.width + _CACHE_LINE, dtype)
        aligned = scratch[-scratch.ctypes.data % _CACHE_LINE // dtype.itemsize :]
        kernel(job, span, first, last, aligned)
