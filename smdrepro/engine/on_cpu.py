"""Carry out a plan on the CPU."""

import math
from collections.abc import Iterator
from itertools import chain, repeat

from smdrepro.engine.plan import Plan, Report
from smdrepro.engine.threads import share_out, thread_count
from smdrepro.kernels.cpu import VECTOR_BYTES, Layout
from smdrepro.kernels.orders import CYCLIC, GIVEN
from smdrepro.kernels.potentials import Euclidean
from smdrepro.kernels.rows import SparseMatrix
from smdrepro.kernels.teams import AcrossRuns, AcrossRunsInStep

# In coordinates visited: one call into a kernel, and the least that repays waking a thread.
_WORK_PER_CALL = 2**23
_WORK_PER_THREAD = 2**19
_LONGEST_SPAN = 2**15
_TEAM_BYTES = 128
_FEWEST_TEAMS = {64: 0.5, 128: 2, 256: 4}  # By the bytes in a team's pack.


def fewest_side_by_side(plan: Plan, lanes: int) -> int:
    """The runs that repay teams of so many. Long runs gain less, and want more cores."""
    n_teams = _FEWEST_TEAMS[lanes * plan.job.state.dual.itemsize]
    return max(int(n_teams * lanes), min(plan.size // 2, 256))


def choose_layout(plan: Plan) -> Layout:
    """The choice ignores the thread count, so that results do not depend on it."""
    matrix, _, order = plan.job.data
    itemsize = plan.job.state.dual.itemsize
    lanes, four_vectors = _TEAM_BYTES // itemsize, 4 * VECTOR_BYTES // itemsize
    if isinstance(matrix, SparseMatrix):
        return Layout(1 if type(plan.job.algorithm.psi) is Euclidean else 4)
    in_step = not order.run_stride and not matrix.run_stride and order.kind in (CYCLIC, GIVEN)
    if plan.size <= (4096 if in_step else 96):
        widest = four_vectors if in_step and plan.size <= 2048 else lanes
        for width in (widest, lanes, lanes // 2):
            if plan.n_runs >= fewest_side_by_side(plan, width):
                return Layout(width, AcrossRunsInStep if in_step else AcrossRuns)
    # A short run waits on the sum across its lanes, so a few narrow packs beat a wide one.
    narrow = (width for width in (lanes // 4, lanes // 2, lanes) if plan.size <= 3 * width)
    return Layout(next(narrow, four_vectors))


def run_on_cpu(plan: Plan, report: Report) -> None:
    layout, work = choose_layout(plan), plan.work_per_step
    team = layout.runs_per_team
    length = int(min(max(_WORK_PER_CALL / (team * work), 4), _LONGEST_SPAN))
    team_work = team * work * max(plan.n_steps, 1)
    n_teams = -(-plan.n_runs // team)
    # A long job has many blocks for each thread, which evens out their finishing times.
    total = n_teams * team_work
    n_threads = int(min(max(total / _WORK_PER_THREAD, 1), thread_count()))
    block = team * math.ceil(n_teams / (n_threads * math.ceil(total / n_threads / _WORK_PER_CALL)))

    opening, later = plan.span(0, length), range(length, plan.n_steps, length)
    run = layout.prepare(plan.job, opening)

    def run_block(first: int) -> Iterator[None]:
        last = min(first + block, plan.n_runs)
        for span in chain([opening], map(plan.span, later, repeat(length))):
            run(span, first, last)
            report((last - first) * (span.stop - span.start))
            yield
            if span.stop < plan.n_steps and not plan.job.state.step[first:last].any():
                report((last - first) * (plan.n_steps - span.stop))
                return

    share_out(run_block, range(0, plan.n_runs, block))
