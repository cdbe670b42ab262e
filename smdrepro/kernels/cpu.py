"""The time loop's CPU entry points, and the choice between the two layouts."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numba
import numpy as np
from llvmlite.binding import get_host_cpu_features

from smdrepro.kernels.jit import Kernel, formula
from smdrepro.kernels.job import Job, Span
from smdrepro.kernels.loop import run_span
from smdrepro.kernels.memory import Pointer, at
from smdrepro.kernels.pack import lane_numbers, minimum, zeros
from smdrepro.kernels.records import N_TALLIES, N_VECTORS
from smdrepro.kernels.teams import across_coordinates

_CACHE_LINE = 64
VECTOR_BYTES = 64 if get_host_cpu_features().get("avx512f") else 32


@formula
def _aligned(scratch: Any) -> Pointer:
    return at(scratch, -numba.int64(scratch.ctypes.data) % _CACHE_LINE // scratch.itemsize)


@functools.cache
def _one_by_one(width: int) -> Kernel:
    def run_one_by_one(job: Job, span: Span, first: int, last: int, scratch: Any) -> None:
        team = across_coordinates(zeros(scratch, width), job.state.dual.shape[1])
        for run in range(first, last):
            run_span(
                job, job.log, span, team, lane_numbers(zeros(scratch, 1)) + run, _aligned(scratch)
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
            run_span(job, job.log, span, team, runs, _aligned(scratch))

    return Kernel(run_side_by_side)


class Layout(NamedTuple):
    width: int
    team_class: type | None = None  # A team of `width` runs, or None for one run at a time.

    @property
    def runs_per_team(self) -> int:
        return self.width if self.team_class else 1

    def prepare(self, job: Job, span: Span) -> Callable[[Span, int, int], None]:
        """A function that takes the job's runs `first` to `last` − 1 through any of its spans."""
        dtype, size = job.state.dual.dtype, job.state.dual.shape[1]
        if self.team_class:
            kernel, n_chunks = _side_by_side(self.width, self.team_class), size
        else:
            kernel, n_chunks = _one_by_one(self.width), -(-size // self.width)
        length = (N_TALLIES + N_VECTORS * n_chunks) * self.width + _CACHE_LINE
        entry = kernel.entry((job, span, 0, 0, np.empty(0, dtype)))
        return lambda span, first, last: entry(job, span, first, last, np.empty(length, dtype))
