"""Where the runs start: at w0, at the minimiser of ψ, or where earlier runs left off."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from smdrepro.inputs import checks
from smdrepro.inputs.algorithm import Choices
from smdrepro.inputs.arguments import RunArguments
from smdrepro.inputs.axes import RunAxis, of_run
from smdrepro.inputs.checks import Array
from smdrepro.inputs.samples import CheckedSamples, is_stream
from smdrepro.parts.constraints.base import Constraint
from smdrepro.parts.potentials.base import Potential

_FLOAT32 = np.finfo(np.float32)


@dataclass(frozen=True)
class Bookmark:
    """Where runs left off, besides their weights. Arrays have an entry for each run, or one."""

    settings: dict[str, Any]  # The keywords that a resumed run need not repeat.
    n_steps: Array  # In all the calls so far.
    n_passes: Array
    position: Array  # Within a pass of `period` samples.
    period: int
    keys: Array | None  # Of a random order or a stream.
    carried: dict[str, Array]  # Such as the momentum, and the records' running sums.
    n_recorded_steps: Array | None = None  # The steps that those sums cover.
    comparator: Array | None = None
    n_rows: int | None = None  # Of X.

    def settings_for(self, X: Any) -> dict[str, Any]:
        """Row indices mean nothing on data of another length, nor does any order on a stream."""
        order = self.settings.get("order")
        is_named = order is None or isinstance(order, str)
        applies = not is_stream(X) and (is_named or np.shape(X)[-2:-1] == (self.n_rows,))
        return self.settings if applies else self.settings | {"order": None}


def checked_bookmark(
    given: RunArguments, axis: RunAxis, samples: CheckedSamples, choices: Choices
) -> Any:
    earlier = given.resume
    if earlier is None:
        return None
    if not isinstance(getattr(earlier, "bookmark", None), Bookmark):
        raise TypeError(f"resume must be the result of an earlier run, not {earlier!r}")
    if given.w0 is not None:
        raise ValueError("give w0 or resume, not both")
    if np.any(np.nan_to_num(earlier.intercept)) and not given.intercept:
        raise ValueError("resume comes from a run with an intercept: pass intercept=True")
    dual = np.atleast_2d(earlier.dual)
    if dual.ndim != 2 or dual.shape[1] != samples.size:
        raise ValueError(f"resume has {dual.shape[-1]} weights, but X has {samples.size} features")
    if not axis.is_batch and np.isnan(dual).any():
        raise ValueError("resume comes from a run that diverged")
    axis.note("resume", len(dual))
    before = np.ravel(earlier.bookmark.settings["potential"])
    for run in range(max(len(before), len(choices.potentials))):
        old, new = of_run(before, run), of_run(choices.potentials, run)
        if old != new:
            raise ValueError(f"resume comes from a run with {old!r}, but potential is {new!r}")
    return earlier.bookmark


def samples_before(bookmark: Bookmark | None, samples: CheckedSamples) -> Array:
    if bookmark is None:
        return np.zeros(1, np.int64)
    if bookmark.period == samples.period:
        return bookmark.n_passes * samples.period + bookmark.position
    fresh_pass = bookmark.n_passes + (bookmark.position > 0)  # These are other data.
    return fresh_pass * (0 if samples.streams else samples.period)


@np.errstate(all="ignore")
def _dual_sizes(psi: Potential, w0: Array) -> Array:
    """The least and the greatest |z| that stand for weights inside the domain, other than 0."""
    inside = w0[(w0 != 0) & (w0 > psi.lowest) & (w0 < psi.highest)]
    if not inside.size or not psi.separable:
        return np.abs(inside)
    ends = [inside.min(), inside.max(), inside[np.abs(inside).argmin()]]
    return np.abs(psi.mirror(np.array(ends)))


def require_start(psi: Potential, region: Constraint, w0: Array) -> None:
    checks.require_in_set("w0", w0, psi, region)
    if not psi.is_euclidean and not np.isfinite(_dual_sizes(psi, w0)).all():
        raise ValueError(f"w0 is too large for {psi!r}: its mirror map overflows")


def _require_minimiser(psi: Potential, region: Constraint, size: int) -> None:
    """ψ falls all the way to one end of its domain, so the set must stop it."""
    end = region.bounds(size)[psi.dual_ends[1] <= 0]
    if not np.isfinite(end).all() and psi.minimiser is None:
        raise ValueError(f"w0 is needed, because {psi!r} has no minimiser to start from")


def _fits_float32(sizes: Array) -> bool:
    sizes = sizes[np.isfinite(sizes) & (sizes != 0)]
    return not sizes.size or bool(
        sizes.min() >= _FLOAT32.smallest_normal and sizes.max() <= _FLOAT32.max
    )


def starting_point(
    given: RunArguments, axis: RunAxis, size: int, choices: Choices, dtype: Any
) -> tuple[Array, bool]:
    """The start, and whether it is a dual variable. It is float64 if float32 would lose it."""
    geometries = choices.geometries()
    if given.resume is not None:
        dual = np.atleast_2d(given.resume.dual)
        fits = dtype in (dual.dtype, np.float64) or _fits_float32(np.abs(dual))
        return checks.floats("resume", dual, dtype if fits else checks.FLOAT64), True
    if given.w0 is None:
        for psi, region in geometries:
            if not psi.dual_ends[0] < 0 < psi.dual_ends[1]:
                _require_minimiser(psi, region, size)
        return np.zeros((1, size), dtype), True  # The projection of ∇ψ = 0 minimises ψ on the set.
    w0, fits = axis.vectors("w0", given.w0, size), True
    for run, (psi, region) in enumerate(geometries):
        own = w0 if len(geometries) == 1 else of_run(w0, run)
        require_start(psi, region, own)
        if dtype != np.float64 and not psi.is_euclidean:
            fits = fits and _fits_float32(np.append(_dual_sizes(psi, own), np.abs(own)))
    is_dual = choices.potentials[0].is_euclidean
    return checks.finite_floats("w0", w0, dtype if fits else checks.FLOAT64), is_dual
