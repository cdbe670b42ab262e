"""What `run` and `run_batch` return."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from smdrepro.checks import Array
from smdrepro.kernels.potentials import Potential


class Bookmark(NamedTuple):
    """Where a run left off, besides its weights."""

    potential: Potential
    n_steps: int
    n_passes: int
    position: int  # Within a pass of `period` steps.
    period: int
    keys: Array | None  # Of a random order.


@dataclass(frozen=True)
class Result:
    """One run. Pass it as `resume=` to go on from here."""

    w: Array
    dual: Array  # z = ∇ψ(w), the state from which w is derived.
    intercept: float
    n_steps: int  # Taken in this call.
    converged: bool  # Whether it stopped at the tolerance.
    history: Any  # A `History`, if anything was recorded.
    bookmark: Bookmark = field(repr=False)


@dataclass(frozen=True)
class BatchResult:
    """Like `Result`, with a leading axis of runs. A run that diverged has NaN weights."""

    w: Array
    dual: Array
    intercept: Array
    n_steps: Array
    converged: Array
    diverged: Array
    history: Any
    bookmark: Bookmark = field(repr=False)
