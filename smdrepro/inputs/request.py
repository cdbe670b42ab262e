"""Check the arguments of `run` and `run_batch`, and turn them into a plan."""

from typing import Any, NamedTuple

import numpy as np

from smdrepro.engine.plan import Plan
from smdrepro.engine.stability import ALARM_FACTOR
from smdrepro.inputs import checks, records
from smdrepro.inputs.algorithm import Choices, checked_algorithm, checked_choices, checked_steps
from smdrepro.inputs.arguments import BatchArguments, RunArguments
from smdrepro.inputs.axes import RunAxis
from smdrepro.inputs.checks import Array
from smdrepro.inputs.comparators import default_comparators
from smdrepro.inputs.default_step import default_steps
from smdrepro.inputs.matrices import require_finite_matrix
from smdrepro.inputs.samples import CheckedSamples, checked_samples
from smdrepro.inputs.start import Bookmark, checked_bookmark, samples_before, starting_point
from smdrepro.kernels.job import Algorithm, Job, Start
from smdrepro.kernels.stopping import Tolerance
from smdrepro.parts.base import parameter
from smdrepro.parts.orders import drawn_keys
from smdrepro.simd.card_arrays import to_host
from smdrepro.simd.teams import PerRun

_MOST_SAMPLES = 2**51


class Request(NamedTuple):
    """A plan, with what it takes to make a result of its outcome."""

    given: RunArguments
    plan: Plan
    samples: CheckedSamples
    may_cut_steps: bool
    n_recorded_before: int
    comparator: Array | None
    varied: dict[str, Any]


def checked_request(given: RunArguments) -> Request:
    axis, dtype = RunAxis(isinstance(given, BatchArguments)), checks.precision(given.dtype)
    samples = checked_samples(given, axis, dtype)
    size, choices = samples.size, checked_choices(given, axis, samples)
    bookmark = checked_bookmark(given, axis, samples, choices)
    point, is_dual = starting_point(given, axis, size, choices, dtype)
    names = records.checked_names(given.record)
    n_recorded = records.steps_recorded_before(given, bookmark)
    reference = records.checked_reference(given, axis, size, names, choices)
    comparator = records.checked_comparator(given, axis, size, names, choices, bookmark)
    steps, may_cut_steps = checked_steps(given, axis, dtype), False
    if steps is None:
        steps, may_cut_steps = default_steps(given, samples, choices)
    algorithm = checked_algorithm(given, axis, samples, choices, steps, "bound" in names)
    moduli = records.bound_moduli(given, size, choices) if "bound" in names else None
    if (n_runs := getattr(given, "n_runs", None)) is not None:
        axis.note("n_runs", checks.whole_number("n_runs", n_runs, 1))

    steps_before = np.zeros(1, np.int64) if bookmark is None else bookmark.n_steps
    first, keys = samples_before(bookmark, samples), _keys(given, samples, bookmark, axis.n_runs)
    n_steps = _n_steps(given, samples, algorithm, steps_before)
    times = records.record_times(given, names, n_steps, n_recorded, point, axis.n_runs)
    n_samples = n_steps * algorithm.estimate.size
    _require_finite_unless_visited(samples, first, n_samples)
    if "regret" in names and comparator is None:
        w0 = None if given.w0 is None else axis.vectors("w0", given.w0, size)
        on_host = samples._replace(source=to_host(samples.source))
        comparator = default_comparators(on_host, choices, keys, first, n_samples, w0)
    kept = records.made_records(given, samples, choices, names, reference, comparator, moduli)

    stopping = _stopping(given, samples, algorithm)
    carried = _carried(given, algorithm, kept, stopping, size, point.dtype)
    start = Start(PerRun(point), is_dual, carried, PerRun(steps_before), PerRun(first))
    alarm = _alarm(given, samples, choices)
    job = Job(algorithm, samples.source, PerRun(keys), start, kept, times, stopping, alarm)
    is_staggered = len(first) > 1 and bool(np.ptp(first) or np.ptp(steps_before))
    plan = Plan(job, axis.n_runs, n_steps, size, point.dtype, axis.n_runs, is_staggered)
    return Request(given, plan, samples, may_cut_steps, n_recorded, comparator, axis.varied)


def _keys(
    given: RunArguments, samples: CheckedSamples, bookmark: Bookmark | None, n_runs: int
) -> Array:
    earlier = None if bookmark is None or given.rng is not None else bookmark.keys
    if samples.is_random and earlier is not None and len(earlier) == n_runs:
        return earlier
    return drawn_keys(given.rng, n_runs, samples.is_random)


def _n_steps(
    given: RunArguments, samples: CheckedSamples, algorithm: Algorithm, before: Array
) -> int:
    n_steps = -(-samples.period // algorithm.estimate.size)
    if given.n_steps is not None:
        n_steps = checks.whole_number("n_steps", given.n_steps, 0)
    if n_steps * algorithm.estimate.size > _MOST_SAMPLES:
        raise ValueError(f"n_steps is {n_steps}, and the limit is 2**51 samples")
    length = None if algorithm.schedule is None else algorithm.schedule.length
    if length is not None and length < before.max() + n_steps:
        raise ValueError(f"schedule has {length} multipliers for {before.max() + n_steps} steps")
    return n_steps


def _require_finite_unless_visited(samples: CheckedSamples, first: Array, count: int) -> None:
    """A NaN in a row that is visited ends the run, and is diagnosed then at no cost now."""
    table = samples.source
    if samples.streams:
        return
    if not table.order.visits_every_row or count < table.n_rows or np.count_nonzero(first):
        require_finite_matrix("X", table.rows)


def _stopping(
    given: RunArguments, samples: CheckedSamples, algorithm: Algorithm
) -> Tolerance | None:
    if given.tol is None:
        return None
    interval = -(-samples.source.n_rows // algorithm.estimate.size)
    return Tolerance(parameter("tol", given.tol, at_least=0), interval)


def _alarm(given: RunArguments, samples: CheckedSamples, choices: Choices) -> float | None:
    """A bounded slope cannot feed its own growth, and an exact step may have far to go."""
    if choices.losses[0].steepest < np.inf or isinstance(given.step, str):
        return None
    return ALARM_FACTOR * samples.largest_target()


def _carried(
    given: RunArguments,
    algorithm: Algorithm,
    kept: dict[str, Any],
    stopping: Any,
    size: int,
    dtype: Any,
) -> dict[str, PerRun]:
    """The first values of all that the runs carry from step to step."""
    earlier = {} if given.resume is None else given.resume.bookmark.carried
    continued = algorithm.rule.carries(size, dtype)
    if algorithm.schedule is not None and algorithm.schedule.adapts:
        continued["squared_gradients"] = 0.0
    fresh = {} if stopping is None else stopping.carries()
    for name, record in kept.items():
        sums = record.carries(size)
        if given.continue_records and not sums.keys() <= earlier.keys():
            raise ValueError(f"continue_records needs a result that recorded {name!r} too")
        (continued if given.continue_records else fresh).update(sums)
    firsts = {name: np.asarray(value)[None] for name, value in (continued | fresh).items()}
    firsts |= {
        name: earlier[name].astype(firsts[name].dtype) for name in continued if name in earlier
    }
    if algorithm.intercept_rate is not None:
        firsts["intercept"] = np.array(
            0.0 if given.resume is None else given.resume.intercept, dtype, ndmin=1
        )
    return {name: PerRun(values) for name, values in firsts.items()}
