"""Carry out a plan on an NVIDIA GPU.

The state that comes back has its small arrays on the host. Large weights and records are still on
the card, as `CardArray`s.
"""

import math
import re
from dataclasses import dataclass
from time import perf_counter
from typing import Any

import numpy as np

from smdrepro.engine.plan import OnProgress, Plan, put_runs
from smdrepro.errors import DeviceError
from smdrepro.kernels.job import HOW, RUNNING, Job, State, Window
from smdrepro.kernels.loop import take_steps
from smdrepro.kernels.mirror_step import is_coordinatewise
from smdrepro.parts.schedules import Schedule
from smdrepro.simd import Pack, card_arrays, cards
from smdrepro.simd.card_arrays import CardArray, Unread, arrays_of, small_to_host, to_card, to_host
from smdrepro.simd.fitted_powers import coarse_table
from smdrepro.simd.memory import gather
from smdrepro.simd.teams import Swept, Team

_FIRST_WORK = 2**30  # Coordinates visited in the first launch, before the card's speed is known.
_FEWEST_BUSY_RUNS = 1024  # Fewer leave part of the card idle, and take no less time.
_SECONDS_PER_LAUNCH, _MOST_GROWTH = 0.1, 16  # A display's watchdog allows two seconds.
_LONGEST_WINDOW = 2**15
_USABLE_SHARE = 0.8


class _Tabulated(Schedule):
    """A schedule's multipliers for the steps from `first` on, so that no thread works them out."""

    def __init__(self, table: Any, first: int) -> None:
        self.table, self.first = table, first

    def multiplier(self, t: Pack, squares: Pack, runs: Pack) -> Pack:
        return gather(self.table, t - self.first)


def _tabulated(plan: Plan, start: int) -> Schedule | None:
    """The plan's schedule, for `_LONGEST_WINDOW` steps. A formula in t alone becomes a table."""
    schedule = plan.job.algorithm.schedule
    if schedule is None or schedule.adapts or schedule.length is not None or plan.is_staggered:
        return schedule
    if any(isinstance(x, Swept) for x in vars(schedule).values()):
        return schedule
    first = int(plan.job.start.n_steps.values[0]) + start + 1
    steps = first + np.arange(min(_LONGEST_WINDOW, plan.n_steps - start + 1))
    with np.errstate(all="ignore"):
        return _Tabulated(schedule.multiplier(steps, None, None) + np.zeros(len(steps)), first)


def _with_schedule(job: Job, schedule: Schedule | None) -> Job:
    return job._replace(algorithm=job.algorithm._replace(schedule=schedule))


def _job_for_card(plan: Plan) -> Job:
    return _with_schedule(plan.job_with_tables(coarse_table), _tabulated(plan, 0))


def _widest_pack(plan: Plan) -> int:
    algorithm, job = plan.job.algorithm, plan.job
    plain = is_coordinatewise(algorithm.psi, algorithm.constraint) and not job.records
    # The others keep more vectors in registers.
    return 16 if plain and not job.start.carried else 8


def _steps_of_team(team: Team, job: Job, state: State, window: Window) -> None:
    take_steps(job, state, window, team)


def _bytes_of(plan: Plan, card: int) -> int:
    absent = (x.nbytes for x in arrays_of(plan.job) if getattr(x, "card", None) != card)
    state = (2 + len(plan.job.start.carried)) * plan.size * 8 + plan.record_bytes
    return sum(absent) + plan.n_runs * state


def _memory(groups: Any) -> tuple[float, float]:
    """The bytes that a plan may take now, and those that it could take on an empty card."""
    context = cards.backend().cuda.current_context()
    (free, total), reserved = context.get_memory_info(), 0
    if groups.n_chunks > 1 and not cards.backend().SIMULATED:
        # The driver reserves local memory for as many threads as the card can hold.
        reserved = context.device.MULTIPROCESSOR_COUNT * 2048 * groups.n_chunks * groups.width * 64
    return _USABLE_SHARE * (free - reserved), _USABLE_SHARE * (total - reserved)


def _runs_that_fit(plan: Plan, card: int, groups: Any) -> int:
    needed = _bytes_of(plan, card)
    if needed <= _memory(groups)[0]:
        return plan.n_runs
    Unread.read_all()
    free, total = _memory(groups)
    if needed <= free:
        return plan.n_runs
    one, two = (_bytes_of(plan.subset(slice(count)), card) for count in (1, 2))
    problem = f"one run with its data takes {one / 1e9:,.1f} GB"
    if one > total:
        raise MemoryError(
            f"{problem}, and the GPU can hold {max(total, 0) / 1e9:,.1f} GB: record less, or use"
            " device='cpu'"
        )
    if one > free:
        raise DeviceError(f"{problem}, but {cards.CROWDED}")
    return 1 + int((free - one) // (two - one))


def _next_length(length: int, seconds: float) -> int:
    growth = min(_SECONDS_PER_LAUNCH / max(seconds, 1e-9), _MOST_GROWTH)
    return max(int(length * growth), 1)


def _empty(card: int, shape: tuple[int, ...], dtype: Any) -> Any:
    """A small array starts on the host, to travel with the others."""
    is_small = math.prod(shape) * dtype.itemsize <= card_arrays.SMALL_BYTES
    return np.empty(shape, dtype) if is_small else CardArray.empty(card, shape, dtype)


def _run_part(plan: Plan, card: int, groups: Any, on_progress: OnProgress) -> State:
    gpu, n_runs = cards.backend(), plan.n_runs
    state = plan.new_state(lambda shape, dtype: _empty(card, shape, dtype))
    state, job = to_card(card, (state, _job_for_card(plan)))
    length = max(int(_FIRST_WORK / (max(n_runs, _FEWEST_BUSY_RUNS) * plan.work_per_step)), 1)
    start = 0
    while True:
        window = plan.window(start, min(length, _LONGEST_WINDOW - start % _LONGEST_WINDOW))
        launch = gpu.Launch(card, _steps_of_team, groups, plan.dtype, job, state, window)
        began = perf_counter()
        launch.start(n_runs, plan.size)
        gpu.cuda.synchronize()
        length = _next_length(window.stop - start, perf_counter() - began)
        if window.stop == plan.n_steps or RUNNING not in state.status.values[:, HOW]:
            on_progress(n_runs * (plan.n_steps - start))
            break
        on_progress(n_runs * (window.stop - start))
        start = window.stop
        if start % _LONGEST_WINDOW == 0 and isinstance(job.algorithm.schedule, _Tabulated):
            job = _with_schedule(job, to_card(card, _tabulated(plan, start)))
    state = small_to_host(state)
    status, carried = to_host((state.status, state.carried))
    return state._replace(status=status, carried=carried)


@dataclass(frozen=True)
class OnCuda:
    """The engine for `device="cuda"`, or with a `number` for `device="cuda:1"`."""

    number: int | None = None
    is_on_worker: bool = False

    summary_bytes = 2**28  # The records of so many runs at a time keep a card busy.

    @classmethod
    def named(cls, device: Any, is_on_worker: bool) -> OnCuda:
        if not (match := isinstance(device, str) and re.fullmatch("cuda(:[0-9]+)?", device)):
            raise ValueError(f"device must be 'cpu' or 'cuda', or like 'cuda:1', not {device!r}")
        return cls(int(match[1][1:]) if match[1] else None, is_on_worker)

    def card_for(self, plan: Plan) -> int:
        if self.number is not None:
            return self.number
        if self.is_on_worker:
            return cards.workers_card()
        placed = (x.card for x in arrays_of(plan.job.source) if isinstance(x, CardArray))
        return card if (card := next(placed, None)) is not None else cards.current_card()

    def state_for(self, plan: Plan) -> State:
        """Room for the state of a batch that is run in blocks: on the card, if that is roomy."""
        with cards.using(card := self.card_for(plan)) as gpu:
            if 4 * _bytes_of(plan, card) > _memory(gpu.Groups(1, 1, 1))[0]:
                return plan.new_state()
            return plan.new_state(lambda shape, dtype: _empty(card, shape, dtype))

    def __call__(self, plan: Plan, on_progress: OnProgress) -> State:
        with cards.using(card := self.card_for(plan)) as gpu:
            if plan.is_sparse:
                remedy = "pass X.toarray(), or use the CPU"
                raise ValueError(f"X must be dense for device='cuda': {remedy}")
            if plan.size > gpu.LARGEST_SIZE:
                limit = f"device='cuda' takes at most {gpu.LARGEST_SIZE:,}"
                raise ValueError(f"X has {plan.size:,} features, and {limit}")
            groups = gpu.Groups.for_size(plan.size, _widest_pack(plan))
            count = _runs_that_fit(plan, card, groups)
            if count == plan.n_runs:
                return _run_part(plan, card, groups, on_progress)
            state = plan.new_state()
            for first in range(0, plan.n_runs, count):
                runs = slice(first, first + count)
                put_runs(state, runs, _run_part(plan.subset(runs), card, groups, on_progress))
            return state
