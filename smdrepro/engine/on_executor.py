"""Carry out a plan in blocks of runs, on the workers of an executor."""

import itertools
from concurrent.futures import Executor
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from smdrepro.engine.on_cpu import choose_lanes
from smdrepro.engine.plan import Engine, OnProgress, Plan, put_runs
from smdrepro.engine.remote import spread
from smdrepro.kernels.job import State
from smdrepro.simd.trees import Structure, flatten, rebuild

_MOST_TASKS = 64
_LEAST_WORK_PER_TASK = 2**20  # In coordinates visited.


@dataclass(frozen=True)
class _Shared:
    """Stands for an array that is common to all runs."""

    position: int


def _blocks(plan: Plan) -> list[slice]:
    per_team = choose_lanes(plan).runs_per_team
    n_teams, work = plan.n_runs // per_team, plan.n_runs * plan.n_steps * plan.work_per_step
    count = max(min(n_teams, _MOST_TASKS, int(work / _LEAST_WORK_PER_TASK)), 1)
    edges = [per_team * (n_teams * block // count) for block in range(count)]
    return [slice(*pair) for pair in itertools.pairwise([*edges, plan.n_runs])]


def _run_block(engine: Engine, structure: Structure, leaves: list[Any], shared: list[Any]) -> State:
    whole = (shared[leaf.position] if isinstance(leaf, _Shared) else leaf for leaf in leaves)
    usable = (np.require(x, requirements=["C", "A"]) if np.ndim(x) else x for x in whole)
    return engine(rebuild(structure, usable), lambda n_steps: None)


def through(executor: Executor, engine: Engine) -> Engine:
    """An engine that has the workers of `executor` run `engine`."""

    def run_on_executor(plan: Plan, on_progress: OnProgress) -> State:
        state, blocks = plan.new_state(), _blocks(plan)
        flat = [flatten(plan.subset(runs)) for runs in blocks]
        # A subset makes new views of what differs between runs, and keeps the rest as it is.
        pairs = zip(flatten(plan)[1], flat[0][1], strict=True)
        shared = [leaf for leaf, kept in pairs if leaf is kept and np.ndim(leaf)]
        stand_ins = {id(array): _Shared(position) for position, array in enumerate(shared)}
        calls = [
            partial(_run_block, engine, structure, [stand_ins.get(id(x), x) for x in leaves])
            for structure, leaves in flat
        ]
        with closing(spread(executor, calls, shared)) as results:
            for index, part in results:
                put_runs(state, blocks[index], part)
                on_progress(len(part.dual.values) * plan.n_steps)
        return state

    return run_on_executor
