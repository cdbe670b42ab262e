"""What to record, and when."""

from collections.abc import Callable
from typing import Any

import numpy as np

from smdrepro.engine.capacity import RECORD_LESS, room_for
from smdrepro.errors import NoBoundError
from smdrepro.inputs import checks
from smdrepro.inputs.algorithm import Choices, strong_convexity
from smdrepro.inputs.arguments import RunArguments
from smdrepro.inputs.axes import RunAxis, of_run
from smdrepro.inputs.checks import Array
from smdrepro.inputs.samples import CheckedSamples
from smdrepro.inputs.start import Bookmark
from smdrepro.kernels import records
from smdrepro.kernels.bregman import Divergence
from smdrepro.kernels.job import NEVER
from smdrepro.kernels.regret import DualAveragingBound, Regret, RegretBound
from smdrepro.simd.teams import PerRun

NAMES = (
    "iterates",
    "average",
    "loss",
    "online_loss",
    "regret",
    "bound",
    "divergence",
    "squared_error",
)
_TO_REFERENCE = {"divergence": Divergence, "squared_error": records.SquaredError}
_PLAIN = {
    "iterates": records.Iterates,
    "average": records.Average,
    "online_loss": records.OnlineLoss,
}


def checked_names(record: Any) -> list[str]:
    if record is None:
        return []
    given = [record] if isinstance(record, str) or not np.iterable(record) else list(record)
    for name in given:
        if not (isinstance(name, str) and name in NAMES):
            raise ValueError(f"record must name some of {list(NAMES)}, not {name!r}")
    return [name for name in NAMES if name in given or (name == "regret" and "bound" in given)]


def steps_recorded_before(given: RunArguments, bookmark: Bookmark | None) -> int:
    """The steps that the running sums already cover."""
    if not checks.flag("continue_records", given.continue_records):
        return 0
    if bookmark is None or bookmark.n_recorded_steps is None:
        raise ValueError("continue_records needs resume=, with a result that has records")
    alive = ~np.isnan(np.atleast_2d(given.resume.dual)).any(axis=1)
    counts = np.unique(np.broadcast_to(bookmark.n_recorded_steps, alive.shape)[alive])
    if len(counts) > 1:
        raise ValueError("continue_records needs runs that have all made the same number of steps")
    return int(bookmark.n_recorded_steps.max())


def record_times(
    given: RunArguments, names: list[str], n_steps: int, before: int, point: Array, n_runs: int
) -> Array:
    """Increasing step numbers, counted from the start of this call, and then NEVER."""
    every, at = given.record_every, given.record_at
    if not names:
        if every is not None or at is not None:
            raise ValueError("record_every and record_at need record= to say what to record")
        return np.array([NEVER])
    if at is None:
        every = 1 if every is None else checks.whole_number("record_every", every, 1)
        count = -(-n_steps // every) + 1
        per_run = sum(point.shape[1] if name in ("iterates", "average") else 1 for name in names)
        n_kept = 1 if getattr(given, "summarise", False) else n_runs
        with room_for("record", count * (8 + n_kept * per_run * point.itemsize), RECORD_LESS):
            stride = min(every, max(n_steps, 1))
            times = np.arange(0, (count + 1) * stride, stride)
        times[-2:] = n_steps, NEVER
        return times
    if every is not None:
        raise ValueError("give record_every or record_at, not both")
    times = np.atleast_1d(checks.indices("record_at", at, before + n_steps + 1)) - before
    if times.ndim != 1 or np.any(np.diff(times) <= 0):
        raise ValueError("record_at must be a vector of increasing step numbers")
    if times[0] < 0:
        raise ValueError(
            f"record_at holds {times[0] + before}, but this call starts at step {before}"
        )
    return np.append(times, NEVER)


def checked_reference(
    given: RunArguments, axis: RunAxis, size: int, names: list[str], choices: Choices
) -> Any:
    if bool(_TO_REFERENCE.keys() & names) != (given.reference is not None):
        raise ValueError("reference= goes with record='divergence' or 'squared_error': give both")
    if given.reference is None:
        return None
    reference = axis.vectors("reference", given.reference, size)
    if "divergence" in names:
        checks.require_in_domain("reference", reference, choices.potentials[0])
    return reference


def checked_comparator(
    given: RunArguments, axis: RunAxis, size: int, names: list[str], choices: Choices, bookmark: Any
) -> Any:
    """The one that is given or continued, or else None."""
    if "regret" not in names:
        if given.comparator is not None:
            raise ValueError("comparator needs record='regret' or 'bound'")
        return None
    if given.intercept:
        raise ValueError("record='regret' takes no intercept: add a column of ones to X")
    continued = bookmark.comparator if given.continue_records else None
    if given.comparator is None:
        if continued is None and not choices.links[0].is_identity:
            raise ValueError("comparator is needed with a link, whose loss need not be convex")
        return continued
    comparator = axis.vectors("comparator", given.comparator, size)
    geometries = choices.geometries()
    for run, geometry in enumerate(geometries):
        own = comparator if len(geometries) == 1 else of_run(comparator, run)
        checks.require_in_set("comparator", own, *geometry)
    if continued is not None and np.any(continued != comparator):
        raise ValueError("comparator must stay as it was, for the regret to continue")
    return comparator


def bound_moduli(given: RunArguments, size: int, choices: Choices) -> Array:
    """Each run's λ, or a `NoBoundError` that says which of the theorem's conditions fails."""
    schedules = choices.schedules
    failures = {
        "holds for neither a link nor step='exact'": (
            not choices.links[0].is_identity or isinstance(given.step, str)
        ),
        "does not hold with momentum": np.count_nonzero(given.momentum),
        "needs every multiplier of schedule to be above 0": any(x.has_zeros for x in schedules),
        "of dual averaging needs a schedule that never rises": (
            given.dual_averaging and not all(x.never_rises for x in schedules)
        ),
        "of dual averaging counts from its first step: resume with continue_records=True": (
            given.dual_averaging and given.resume is not None and not given.continue_records
        ),
    }
    for failure, fails in failures.items():
        if fails:
            raise NoBoundError(f"the regret bound {failure}")
    return np.array(
        [strong_convexity(*geometry, size).modulus for geometry in choices.geometries()]
    )


def _mean_loss(samples: CheckedSamples, choices: Choices) -> records.Record:
    if not samples.streams:
        return records.MeanLoss(samples.source.n_rows)
    if choices.losses[0].gaussian_mean is None or not choices.links[0].is_identity:
        raise ValueError(
            "record='loss' on a stream is the population's, which has a closed form only for the"
            " square, absolute, Huber and quartic losses without a link: record 'online_loss'"
        )
    return records.PopulationLoss()


def made_records(
    given: RunArguments,
    samples: CheckedSamples,
    choices: Choices,
    names: list[str],
    reference: Any,
    comparator: Any,
    moduli: Any,
) -> dict[str, records.Record]:
    bound = DualAveragingBound if given.dual_averaging else RegretBound
    step_varies = bool(choices.schedules)
    makers: dict[str, Callable[[], records.Record]] = {
        **_PLAIN,
        "loss": lambda: _mean_loss(samples, choices),
        "regret": lambda: Regret(PerRun(comparator)),
        "bound": lambda: bound(PerRun(comparator), PerRun(moduli), step_varies),
    }
    return {
        name: makers[name]() if name in makers else _TO_REFERENCE[name](PerRun(reference))
        for name in names
    }
