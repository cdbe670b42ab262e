"""Carry out a plan on the CPU."""

import functools
import math
import os
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from smdrepro.engine.plan import OnProgress, Plan
from smdrepro.engine.threads import share_out, thread_count, work_together
from smdrepro.kernels.job import HOW, RUNNING, Job, State, Window
from smdrepro.kernels.loop import take_steps
from smdrepro.parts.tables import StoredSamples
from smdrepro.simd import inline, minimum
from smdrepro.simd.fitted_powers import fine_table
from smdrepro.simd.jit import Compiled, Kernel
from smdrepro.simd.packs import VECTOR_BYTES, keep_registers_narrow, lane_numbers
from smdrepro.simd.spinning import CAN_SPIN
from smdrepro.simd.teams import ManyRuns, ManyRunsInStep, OneRun, OneShortRun
from smdrepro.simd.threaded_team import Meeting, OneRunOnThreads, piece_count
from smdrepro.simd.trees import Fixed

# In coordinates visited: one call into a kernel, and the least that repays waking a thread.
_WORK_PER_CALL = 2**24
_WORK_PER_THREAD = 2**19
_LONGEST_WINDOW = 2**18
_LONGEST_IN_STEP = 2**15  # Beyond this, a team's vectors leave the cache.
_CORES = os.cpu_count() or 1
_TEAM_BYTES = 128
_FEWEST_TEAMS = {64: 0.5, 128: 2, 256: 4}  # By the bytes in a team's pack.
_NO_STEPS, _NO_ROOM = Window(0, 0, 0), np.empty(0)  # Only their types count.


class Lanes(NamedTuple):
    """How runs and coordinates are dealt to the CPU's vector lanes."""

    team_class: Any
    width: int
    is_narrow: bool  # Whether a step waits on its sum across lanes, more than on its arithmetic.

    @property
    def runs_per_team(self) -> int:
        return int(self.width) if issubclass(self.team_class, ManyRuns) else 1


@functools.cache
def _lanes(team_class: Any, width: int, is_narrow: bool = False) -> Lanes:
    return Lanes(team_class, Fixed(width), is_narrow)


def _repays_teams(plan: Plan, width: int) -> bool:
    n_runs = plan.n_runs_in_all
    if n_runs < _FEWEST_TEAMS[width * plan.dtype.itemsize] * width:
        return False
    # Long runs gain less from a team, so there teams must leave no core and few lanes idle.
    fills_machine = n_runs >= _CORES * width and -n_runs % width <= n_runs / 6
    return fills_machine or n_runs >= min(plan.size // 2, 256)


def _n_pieces(job: Job, size: int) -> int:
    # Most of a minibatch's passes are over its rows, and take no mirror map.
    return piece_count(size * max(job.algorithm.psi.cost // job.algorithm.estimate.size, 1))


def _padded(size: int, width: int) -> int:
    return size + -size % width


def choose_lanes(plan: Plan) -> Lanes:
    """The choice ignores the thread count, so that results do not depend on it."""
    source, size, itemsize = plan.job.source, plan.size, plan.dtype.itemsize
    usual, four_vectors = _TEAM_BYTES // itemsize, 4 * VECTOR_BYTES // itemsize
    narrowest = usual // 2
    algorithm = plan.job.algorithm
    if max(algorithm.estimate.rows_at_once, algorithm.rule.sums_at_once) > 1:  # Spare registers.
        usual = four_vectors = four_vectors // 2
    if plan.is_sparse:
        return _lanes(OneRun, 1 if algorithm.psi.is_euclidean else 4)
    is_stored = isinstance(source, StoredSamples)
    if is_stored and plan.n_runs_in_all == 1 and _n_pieces(plan.job, size) > 1:
        return _lanes(OneRunOnThreads, four_vectors)
    in_step = is_stored and source.is_shared
    if size <= (_LONGEST_IN_STEP if in_step else 96) and not plan.is_staggered:
        fits_first_cache = in_step and size * four_vectors * itemsize <= 2**15
        for width in (four_vectors if fits_first_cache else usual, usual, narrowest):
            if _repays_teams(plan, width):
                # Two half teams use a second core. Cheap steps on shared rows gain nothing by it.
                if plan.n_runs_in_all <= width and not (in_step and algorithm.psi.cost == 1):
                    width //= 2
                return _lanes(ManyRunsInStep if in_step else ManyRuns, width)
    waits = is_stored and algorithm.estimate.size == 1
    for width in (narrowest // 2, narrowest, 2 * narrowest):
        if size <= width:
            return _lanes(OneShortRun, width, waits)
    if _padded(size, narrowest) <= 0.75 * _padded(size, four_vectors):
        return _lanes(OneRun, narrowest, waits and algorithm.psi.cost == 1)
    return _lanes(OneRun, four_vectors)


@Kernel
@inline
def _run_teams(
    lanes: Lanes, job: Job, state: State, window: Window, first: int, last: int, room: Any
) -> None:
    if lanes.is_narrow:
        keep_registers_narrow()
    dual = state.dual.values
    for start in range(first, last, lanes.runs_per_team):
        # Spare lanes repeat the last run, and write the same numbers to the same places.
        runs = minimum(lane_numbers(lanes.runs_per_team) + start, last - 1)
        take_steps(
            job, state, window, lanes.team_class(runs, dual.shape[1], lanes.width, dual.dtype, room)
        )


@Kernel
def _run_on_threads(
    width: int, job: Job, state: State, window: Window, meeting: Meeting, thread: int, room: Any
) -> None:
    dual = state.dual.values
    layout = lane_numbers(1), dual.shape[1], width, dual.dtype, room
    take_steps(job, state, window, OneRunOnThreads(*layout, meeting=meeting, thread=thread))


# Takes a range of runs through a window, with this room for their vectors.
type _Advance = Callable[[Window, range, Any], object]


def _in_teams(lanes: Lanes, job: Job, state: State) -> tuple[Compiled, _Advance]:
    kernel, leaves = _run_teams.prepare(lanes, job, state, _NO_STEPS, 0, 0, _NO_ROOM)

    def advance(window: Window, runs: range, room: Any) -> None:
        kernel.call((*leaves[:-6], *window, runs.start, runs.stop, room))

    return kernel, advance


def _on_threads(lanes: Lanes, job: Job, state: State, n_threads: int) -> tuple[Compiled, _Advance]:
    n_pieces = _n_pieces(job, state.dual.values.shape[1])
    placeholders = _NO_STEPS, Meeting.of(n_pieces, 1), 0, _NO_ROOM
    kernel, leaves = _run_on_threads.prepare(lanes.width, job, state, *placeholders)
    most = max(n_pieces // 4, 2) if CAN_SPIN else 1  # Each one lengthens the meetings.

    def advance(window: Window, runs: range, room: Any) -> None:
        def work(meeting: Meeting, thread: int) -> None:
            kernel.call((*leaves[:-7], *window, *meeting, thread, room))

        work_together(work, n_pieces, min(n_threads, most))

    return kernel, advance


def run_on_cpu(plan: Plan, on_progress: OnProgress) -> State:
    state, lanes, work = plan.new_state(), choose_lanes(plan), plan.work_per_step
    job, per_team = plan.job_with_tables(fine_table), lanes.runs_per_team
    length = int(min(max(_WORK_PER_CALL / (per_team * work), 1), _LONGEST_WINDOW))
    n_teams = -(-plan.n_runs // per_team)
    # A long job has many blocks for each thread, which evens out their finishing times.
    total = n_teams * per_team * work * max(plan.n_steps, 1)
    n_threads = int(min(max(total / _WORK_PER_THREAD, 1), thread_count()))
    block = per_team * math.ceil(
        n_teams / (n_threads * math.ceil(total / n_threads / _WORK_PER_CALL))
    )
    if lanes.team_class is OneRunOnThreads:
        kernel, advance = _on_threads(lanes, job, state, n_threads)
    else:
        kernel, advance = _in_teams(lanes, job, state)
    n_chunks = plan.size if per_team > 1 else -(-plan.size // lanes.width)

    def run_block(first: int) -> Iterator[None]:
        runs, room = range(plan.n_runs)[first : first + block], kernel.room(n_chunks * lanes.width)
        how = state.status.values[first : first + block, HOW]
        for start in range(0, max(plan.n_steps, 1), length):
            window = plan.window(start, length)
            advance(window, runs, room)
            on_progress(len(runs) * (window.stop - start))
            yield
            if window.stop < plan.n_steps and RUNNING not in how:
                on_progress(len(runs) * (plan.n_steps - window.stop))
                return

    share_out(run_block, range(0, plan.n_runs, block))
    return state
