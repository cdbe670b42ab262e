"""Carry out a plan on the CPU."""

from collections.abc import Callable, Iterator

from smdrepro.engine.plan import Plan
from smdrepro.engine.threads import share_out, thread_count
from smdrepro.kernels.cpu import Layout
from smdrepro.kernels.orders import CYCLIC, GIVEN
from smdrepro.kernels.potentials import Euclidean
from smdrepro.kernels.rows import SparseMatrix
from smdrepro.kernels.teams import AcrossRuns, AcrossRunsInStep

# In coordinates visited: one call into a kernel, and the least that repays waking a thread.
_WORK_PER_CALL = 2**24
_WORK_PER_THREAD = 2**18
_LONGEST_SPAN = 2**15


def choose_layout(plan: Plan) -> Layout:
    """The choice ignores the thread count, so that results do not depend on it."""
    matrix, _, order = plan.job.data
    lanes = 128 // plan.job.state.dual.itemsize
    if isinstance(matrix, SparseMatrix):
        return Layout(1 if type(plan.job.algorithm.psi) is Euclidean else 4)
    in_step = order.kind in (CYCLIC, GIVEN) and not order.run_stride and not matrix.run_stride
    if plan.n_runs >= 2 * lanes and in_step and plan.size <= 128:
        return Layout(lanes, AcrossRunsInStep)
    if plan.n_runs >= 2 * lanes and plan.size <= 48:
        return Layout(lanes, AcrossRuns)
    return Layout(
        lanes // 4 if plan.size <= lanes // 4 else lanes // 2 if plan.size <= 48 else lanes
    )


def run_on_cpu(plan: Plan, report: Callable[[int], object]) -> None:
    layout, work = choose_layout(plan), plan.work_per_step
    team = layout.runs_per_team
    length = int(min(max(_WORK_PER_CALL / (team * work), 4), _LONGEST_SPAN))
    team_work = team * work * max(plan.n_steps, 1)
    n_teams = -(-plan.n_runs // team)
    # Several blocks for each thread even out their finishing times.
    teams_per_block = max(n_teams / (8 * thread_count()), _WORK_PER_THREAD / team_work)
    block = team * max(int(min(teams_per_block, _WORK_PER_CALL / team_work)), 1)

    def run_block(first: int) -> Iterator[None]:
        last = min(first + block, plan.n_runs)
        for span in plan.spans(length):
            layout.run(plan.job, span, first, last)
            report((last - first) * (span.stop - span.start))
            yield
            if span.stop < plan.n_steps and not plan.job.state.step[first:last].any():
                report((last - first) * (plan.n_steps - span.stop))
                return

    share_out(run_block, range(0, plan.n_runs, block))
