"""Carry out a plan in blocks of runs, on the workers of an executor."""

import itertools
from concurrent.futures import Executor
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from smdrepro.checks import Array
from smdrepro.engine.on_cpu import choose_layout, fewest_side_by_side
from smdrepro.engine.plan import Engine, Plan, Report, arrays_in, map_leaves
from smdrepro.engine.remote import spread

_MOST_TASKS = 64
_LEAST_WORK_PER_TASK = 2**20  # In coordinates visited.


@dataclass(frozen=True)
class _Shared:
    """Stands for an array that is common to all runs."""

    position: int


@dataclass(frozen=True)
class _Blank:
    """Stands for an output, which has nothing in it yet."""

    position: int
    shape: tuple[int, ...]
    dtype: np.dtype[Any]


def _blocks(plan: Plan) -> list[slice]:
    """Each block is large enough to get the whole plan's layout, and so the same rounding."""
    team = choose_layout(plan).runs_per_team
    n_teams, work = plan.n_runs // team, plan.n_runs * plan.n_steps * plan.work_per_step
    fewest_teams = -(-fewest_side_by_side(plan, team) // team) if team > 1 else 1
    most = min(n_teams // fewest_teams, _MOST_TASKS, int(work / _LEAST_WORK_PER_TASK))
    count = max(most, 1)
    edges = [team * (n_teams * block // count) for block in range(count)]
    return [slice(*pair) for pair in itertools.pairwise([*edges, plan.n_runs])]


def _for_travel(block: Plan, shared: list[Array]) -> Plan:
    stand_ins: dict[int, Any] = {id(array): _Shared(i) for i, array in enumerate(shared)}
    stand_ins |= {id(a): _Blank(i, a.shape, a.dtype) for i, a in enumerate(block.blanks)}
    return map_leaves(lambda leaf: stand_ins.get(id(leaf), leaf), block)


def _run_block(engine: Engine, block: Plan, shared: list[Array]) -> list[Array]:
    blanks: dict[int, Array] = {}

    def restore(leaf: Any) -> Any:
        if isinstance(leaf, _Shared):
            return np.require(shared[leaf.position], requirements=["C", "A"])
        if isinstance(leaf, _Blank):
            return blanks.setdefault(leaf.position, np.zeros(leaf.shape, leaf.dtype))
        # The engine writes to its state, and a task that is tried again must start afresh.
        return leaf.copy() if isinstance(leaf, np.ndarray) else leaf

    plan = map_leaves(restore, block)
    engine(plan, lambda n_steps: None)
    return plan.outputs


def through(executor: Executor, engine: Engine) -> Engine:
    """An engine that has the workers of `executor` run `engine`."""

    def run_on_executor(plan: Plan, report: Report) -> None:
        blocks = [plan.subset(runs) for runs in _blocks(plan)]
        # A subset makes new views of what differs between runs, and keeps the rest as it is.
        kept = arrays_in(blocks[0])
        shared = [array for key, array in arrays_in(plan).items() if key in kept]
        calls = [partial(_run_block, engine, _for_travel(block, shared)) for block in blocks]
        with closing(spread(executor, calls, shared)) as results:
            for index, outputs in results:
                for target, output in zip(blocks[index].outputs, outputs, strict=True):
                    target[...] = output
                report(blocks[index].n_runs * plan.n_steps)

    return run_on_executor
