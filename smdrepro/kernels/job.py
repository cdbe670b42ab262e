"""Everything that the time loop is given, on either device."""

from typing import Any, NamedTuple

from smdrepro.kernels.orders import Order
from smdrepro.kernels.steps import Algorithm

RUNNING, CONVERGED, DIVERGED = range(3)
UNWANTED = -1


class PerRun(NamedTuple):
    """A vector for each run, or with a stride of zero one for all."""

    values: Any
    run_stride: int


class Data(NamedTuple):
    matrix: Any
    targets: PerRun
    order: Order


class State(NamedTuple):
    """What a run carries from one slice of steps to the next. Each array has a row per run."""

    dual: Any
    primal: Any
    step: Any  # Set to zero when the run ends, which freezes it.
    intercept: Any
    ending: Any  # RUNNING, CONVERGED or DIVERGED, and the step at which that happened.


class Slots(NamedTuple):
    """Where each record goes in `Log.paths` or `Log.curves`, or UNWANTED."""

    iterates: int
    average: int
    loss: int
    online_loss: int
    regret: int
    bound: int
    divergence: int


class Log(NamedTuple):
    times: Any  # The steps at which to record, then −1.
    slots: Slots
    paths: Any  # (run, slot, time, coordinate)
    curves: Any  # (run, slot, time)
    tallies: Any  # (run, tally): the running sums.
    iterate_sums: Any  # (run, coordinate), if the average is wanted.
    tolerance: float  # Negative for none.


class Comparison(NamedTuple):
    comparator: PerRun
    dual_norm: Any  # One of the norms in `rows.py`.
    modulus: float


class Job(NamedTuple):
    algorithm: Algorithm
    data: Data
    state: State
    # Each of these is None, and compiled away, unless something asks for it.
    log: Log | None
    reference: PerRun | None
    comparison: Comparison | None


class Span(NamedTuple):
    """A slice of steps."""

    start: int
    stop: int
    epoch: int  # Where the sample order stands at `start`.
    position: int
    next_record: int
    multipliers: Any  # Of the step size, one per step. Empty for a constant step.
    source: PerRun  # The dual variable at `start`.
