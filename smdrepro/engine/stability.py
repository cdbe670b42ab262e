"""Find the runs that blew up, and where the step was left to us, try them with a smaller one."""

from typing import Any

import numpy as np

from smdrepro.engine import card_reductions
from smdrepro.engine.plan import Engine, OnProgress, Plan, put_runs, some_runs
from smdrepro.kernels.gradients import OneSample
from smdrepro.kernels.job import ALARMED, DIVERGED, HOW, NEVER, WHEN, State
from smdrepro.kernels.records import MeanLoss
from smdrepro.kernels.step_rules import Descent
from smdrepro.simd.card_arrays import CardArray
from smdrepro.simd.teams import PerRun

ALARM_FACTOR = 1e3  # An activation this many times the largest target is worth a closer look.
# A run's final loss over that of its start, or of predicting zero if that is more.
_BLOWN_UP, _UNSTABLE = ALARM_FACTOR**2, 4.0
_FEWEST_ROWS = 2048
_STEP_CUT, _MOST_CUTS = 4.0, 64


def _growth(plan: Plan, state: State, engine: Engine) -> Any:
    """By what factor each run's loss has grown."""
    job, start = plan.job, plan.job.start
    n_rows = min(job.source.n_rows, max(plan.n_steps * job.algorithm.estimate.size, _FEWEST_ROWS))
    still = job._replace(
        algorithm=job.algorithm._replace(schedule=None, estimate=OneSample(), rule=Descent()),
        records={"now": MeanLoss(n_rows), "zero": MeanLoss(n_rows, at_zero=True)},
        times=np.array([0, NEVER]),
        stopping=None,
        alarm=None,
    )

    def losses(point: PerRun, is_dual: bool, carried: dict[str, PerRun]) -> Any:
        kept = {name: carried[name] for name in carried.keys() & {"intercept"}}
        there = still._replace(start=start._replace(point=point, is_dual=is_dual, carried=kept))
        records = engine(plan._replace(job=there, n_steps=0), lambda n_steps: None).records
        return records["now"].values[:, 0], records["zero"].values[:, 0]

    first = np.abs(losses(start.point, start.is_dual, start.carried)).max(axis=0)
    with np.errstate(all="ignore"):
        return losses(state.dual, True, state.carried)[0] / first


def _mark_overflows(plan: Plan, state: State) -> None:
    """The loop watches the activations. Find what can overflow without showing in them."""
    how, when = state.status.values[:, HOW], state.status.values[:, WHEN]
    if plan.is_sparse:
        how[~np.isfinite(state.primal.values).all(axis=1)] = DIVERGED
    for name, record in plan.job.records.items():
        if record.is_vector or record.may_be_infinite:
            continue
        values = state.records[name].values
        if isinstance(values, CardArray):
            first = plan.job.times[card_reductions.first_not_finite(values)]
        elif not (finite := np.isfinite(values)).all():
            first = np.where(finite.all(axis=1), NEVER, plan.job.times[finite.argmin(axis=1)])
        else:
            continue
        broken = (first != NEVER) & (first <= when)
        how[broken], when[broken] = DIVERGED, first[broken]


def _mark_blow_ups(plan: Plan, state: State, engine: Engine) -> None:
    """A run that grew and then recovered, as it may with a decaying step, is left alone."""
    status = state.status.values
    if plan.job.alarm is None or not np.count_nonzero(status[:, ALARMED] - NEVER):
        return
    alarmed = status[:, ALARMED] != NEVER
    doubtful = np.flatnonzero(alarmed & (status[:, HOW] != DIVERGED))
    if len(doubtful):
        growth = _growth(plan.subset(doubtful), some_runs(state, doubtful), engine)
        status[doubtful[growth > _BLOWN_UP], HOW] = DIVERGED
    blown = alarmed & (status[:, HOW] == DIVERGED)
    status[blown, WHEN] = np.minimum(status[blown, WHEN], status[blown, ALARMED])


def run_and_judge(plan: Plan, engine: Engine, on_progress: OnProgress) -> State:
    state = engine(plan, on_progress)
    _mark_overflows(plan, state)
    _mark_blow_ups(plan, state, engine)
    return state


def run_with_stable_steps(plan: Plan, engine: Engine, on_progress: OnProgress) -> tuple[State, Any]:
    """The state and each run's step, which is cut until the run neither diverges nor gets worse."""
    state = run_and_judge(plan, engine, on_progress)
    steps = np.repeat(
        plan.job.algorithm.step.values, plan.n_runs // len(plan.job.algorithm.step.values)
    )
    runs, tried, found = np.arange(plan.n_runs), plan, state
    for _ in range(_MOST_CUTS):
        how, when = found.status.values[:, HOW], found.status.values[:, WHEN]
        failed = (how == DIVERGED) | (_growth(tried, found, engine) > _UNSTABLE)
        runs = runs[failed & (when > 0)]  # No step helps a run that is broken from the start.
        if not len(runs):
            break
        steps[runs] /= _STEP_CUT
        tried = plan.subset(runs)
        algorithm = tried.job.algorithm._replace(step=PerRun(steps[runs]))
        tried = tried._replace(job=tried.job._replace(algorithm=algorithm))
        found = run_and_judge(tried, engine, lambda n_steps: None)
        put_runs(state, runs, found)
    return state, steps
