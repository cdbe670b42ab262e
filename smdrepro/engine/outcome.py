"""Carry out a whole plan, and keep either every run's records or a summary of them."""

from typing import Any, NamedTuple

import numpy as np

from smdrepro.engine import card_reductions
from smdrepro.engine.on_cpu import choose_lanes
from smdrepro.engine.plan import Engine, OnProgress, Plan, put_runs
from smdrepro.engine.stability import run_and_judge, run_with_stable_steps
from smdrepro.kernels.job import DIVERGED, HOW, WHEN, State
from smdrepro.simd.card_arrays import CardArray

_BYTES_PER_BLOCK = 2**25


class Moments(NamedTuple):
    """Of one record, over the runs that have it at each time."""

    n_runs: Any
    mean: Any
    squares: Any  # The sum of squared deviations.

    @classmethod
    def of(cls, values: Any, times: Any, last: Any) -> Moments:
        """Run b has the times up to last[b]."""
        if isinstance(values, CardArray):
            return cls(*card_reductions.moments(values, times, last))
        is_valid = times <= last[:, None]
        is_valid = is_valid.reshape(is_valid.shape + (1,) * (values.ndim - 2))
        count = is_valid.sum(axis=0)
        mean = values.sum(axis=0, dtype=np.float64, where=is_valid) / np.maximum(count, 1)
        return cls(count, mean, np.square(values - mean).sum(axis=0, where=is_valid))

    def __add__(self, other: Any) -> Moments:
        """Chan, Golub and LeVeque's update, which does not cancel."""
        count, gap = self.n_runs + other.n_runs, other.mean - self.mean
        share = other.n_runs / np.maximum(count, 1)
        mean = np.where(np.isfinite(gap), self.mean + gap * share, self.mean + other.mean)
        return Moments(count, mean, self.squares + other.squares + gap * gap * self.n_runs * share)


class Outcome(NamedTuple):
    state: State
    steps: Any  # The step size of each run, or one for all.
    summary: dict[str, Moments] | None


def _run(plan: Plan, engine: Engine, on_progress: OnProgress, may_cut_steps: bool) -> Outcome:
    if may_cut_steps:
        return Outcome(*run_with_stable_steps(plan, engine, on_progress), None)
    return Outcome(run_and_judge(plan, engine, on_progress), plan.job.algorithm.step.values, None)


def carry_out(
    plan: Plan, engine: Engine, on_progress: OnProgress, may_cut_steps: bool, summarise: bool
) -> Outcome:
    if not summarise:
        return _run(plan, engine, on_progress, may_cut_steps)
    # The blocks do not depend on the number of threads, so neither does the order of the sums.
    per_team = choose_lanes(plan).runs_per_team
    n_bytes = getattr(engine, "summary_bytes", _BYTES_PER_BLOCK)  # A GPU has its own of both.
    state_for = getattr(engine, "state_for", Plan.new_state)
    block = per_team * max(n_bytes // (per_team * plan.record_bytes), 1)
    state = state_for(plan._replace(job=plan.job._replace(records={})))
    steps = np.empty(plan.n_runs)
    summary: dict[str, Moments] = {}
    for first in range(0, plan.n_runs, block):
        runs = slice(first, first + block)
        part, steps[runs], _ = _run(plan.subset(runs), engine, on_progress, may_cut_steps)
        put_runs(state, runs, part._replace(records={}))
        status = part.status.values
        last = np.where(status[:, HOW] == DIVERGED, -1, status[:, WHEN])
        with np.errstate(all="ignore"):
            for name, array in part.records.items():
                moments = Moments.of(array.values, plan.job.times[:-1], last)
                summary[name] = summary[name] + moments if first else moments
    return Outcome(state, steps, summary)
