"""What to record and when, and the history that comes back."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from smdrepro import checks
from smdrepro.capacity import room_for
from smdrepro.checks import Array
from smdrepro.errors import NoBoundError
from smdrepro.kernels.constraints import Constraint
from smdrepro.kernels.job import UNWANTED, Log, Slots
from smdrepro.kernels.potentials import Convexity, Potential
from smdrepro.kernels.records import LAST_STEP, N_TALLIES

_PATHS = ("iterates", "average")


@dataclass(frozen=True)
class History:
    """The records of a run, or with a leading axis of a batch. What was not asked for is None.

    Entry k describes the run after t = steps[k] updates. Write w_0 for the start.
    """

    steps: Array
    iterates: Any = None  # w_t
    average: Any = None  # The mean of w_0 … w_{t−1}, where the gradients were taken.
    loss: Any = None  # The mean loss of w_t over all rows.
    online_loss: Any = None  # The sum of each sample's loss before its update.
    regret: Any = None  # That sum, less the comparator's on the same samples.
    bound: Any = None  # The theorem's bound on the regret.
    divergence: Any = None  # D_ψ(reference, w_t)
    comparator: Any = None

    def of_run(self, run: int, n_steps: int) -> "History":
        """One run of a batch, up to the step at which it ended."""
        count = np.searchsorted(self.steps, n_steps, side="right")
        kept = {
            field.name: values[run] if field.name == "comparator" else values[run, :count]
            for field in fields(self)[1:]
            if (values := getattr(self, field.name)) is not None
        }
        return History(self.steps[:count], **kept)


def checked_names(record: str | Iterable[str] | None) -> set[str]:
    names = [record] if isinstance(record, str) or not np.iterable(record) else list(record)
    for name in names:
        if record is not None and not (isinstance(name, str) and name in Slots._fields):
            raise ValueError(f"record must name some of {list(Slots._fields)}, not {name!r}")
    wanted = set() if record is None else set(map(str, names))
    return wanted | {"regret"} if "bound" in wanted else wanted


def _record_times(names: set[str], every: Any, at: Any, n_steps: int) -> Any:
    """Increasing step numbers, as a range where an array might be too large to make yet."""
    if not names:
        if every is not None or at is not None:
            raise ValueError("record_every and record_at need record= to say what to record")
        return range(0)
    if at is None:
        every = 1 if every is None else checks.whole_number("record_every", every, 1)
        return range(0, n_steps + every, every)
    if every is not None:
        raise ValueError("give record_every or record_at, not both")
    times = np.atleast_1d(checks.indices("record_at", at, n_steps + 1))
    if times.ndim != 1 or np.any(np.diff(times) <= 0):
        raise ValueError("record_at must be a vector of increasing step numbers")
    return times


def new_log(
    names: set[str], every: Any, at: Any, tolerance: float | None, n_steps: int, dual: Array
) -> Log | None:
    """Room for the records of the runs whose state is `dual`, or None if there is none to keep."""
    times = _record_times(names, every, at, n_steps)
    if not names and tolerance is None:
        return None
    (n_runs, size), dtype, n_records = dual.shape, dual.dtype, len(times)
    paths = [name for name in _PATHS if name in names]
    curves = sorted(names.difference(_PATHS))
    n_bytes = n_records * (8 + n_runs * (len(paths) * size + len(curves)) * dtype.itemsize)
    slots = {name: slot for group in (paths, curves) for slot, name in enumerate(group)}
    with room_for("record", n_bytes, "raise record_every, use record_at, or record less"):
        if isinstance(times, range):
            times = np.arange(n_records + 1) * min(times.step, max(n_steps, 1))
        else:
            times = np.append(times, 0)
        times[-2:] = np.minimum(times[-2:], n_steps)
        times[-1] = -1
        log = Log(
            times,
            Slots(*(slots.get(name, UNWANTED) for name in Slots._fields)),
            np.empty((n_runs, len(paths), n_records, size), dtype),
            np.empty((n_runs, len(curves), n_records), dtype),
            np.zeros((n_runs, N_TALLIES), dtype),
            np.zeros((n_runs, size if "average" in names else 0), dtype),
            -1.0 if tolerance is None else tolerance,
        )
    log.tallies[:, LAST_STEP] = math.inf
    return log


def history_of(log: Log | None, last_valid: Array, comparator: Array | None) -> History | None:
    """Name the log's arrays. Run b's records after step last_valid[b] become NaN."""
    if log is None or len(log.times) == 1:
        return None
    steps = log.times[:-1]
    for run in np.flatnonzero(last_valid < steps[-1]):
        first = np.searchsorted(steps, last_valid[run], side="right")
        log.paths[run, :, first:] = log.curves[run, :, first:] = np.nan
    records = {
        name: (log.paths if name in _PATHS else log.curves)[:, slot]
        for name, slot in log.slots._asdict().items()
        if slot != UNWANTED
    }
    if comparator is not None:
        records["comparator"] = np.repeat(comparator, len(last_valid) // len(comparator), axis=0)
    return History(steps, **records)


def strong_convexity(psi: Potential, constraint: Constraint | None, size: int) -> Convexity:
    """The λ and the norm with D_ψ(w, v) ≥ (λ/2)‖w − v‖² on the set, in `size` dimensions.

    The result has `modulus` (λ), and the indices `norm` and `dual_norm`. Raises `NoBoundError`
    if there is no such λ > 0.
    """
    psi, size = checks.potential(psi), checks.whole_number("size", size, 1)
    region = checks.constraint(constraint, psi, size)
    with np.errstate(divide="ignore", over="ignore"):
        convexity = psi.convexity(region.extent(size))
    if not 0 < convexity.modulus < math.inf:
        raise NoBoundError(
            f"{psi!r} has no strong-convexity constant on {region!r}, so the regret bound does"
            " not apply: choose another potential or a smaller set"
        )
    return convexity
