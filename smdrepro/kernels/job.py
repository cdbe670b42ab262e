"""Everything that the time loop is given, on either device."""

from typing import Any, NamedTuple

from smdrepro.parts.constraints.base import Constraint
from smdrepro.parts.links import Link
from smdrepro.parts.losses.base import Loss
from smdrepro.parts.potentials.base import Potential
from smdrepro.parts.schedules import Schedule
from smdrepro.simd.teams import PerRun

RUNNING, CONVERGED, DIVERGED = range(3)
# The columns of `State.status`: one of those three, the step at which the run left off, and the
# first step at which an activation passed `Job.alarm`, or NEVER.
HOW, WHEN, ALARMED = range(3)
NEVER = -1


class Algorithm(NamedTuple):
    psi: Potential
    loss: Loss
    link: Link
    constraint: Constraint
    step: PerRun
    schedule: Schedule | None
    estimate: Any  # How a gradient is made from samples: see `gradients.py`.
    rule: Any  # How a gradient becomes a move: see `step_rules.py`.
    intercept_rate: float | None  # The intercept's step over the others', if there is one.
    dual_norm: Any  # In which gradients are measured, if anything measures them.


class Start(NamedTuple):
    point: PerRun
    is_dual: bool  # Whether `point` is z, and not w.
    carried: dict[str, PerRun]  # The first values of `State.carried`.
    n_steps: PerRun  # Taken before, by the runs that these resume.
    n_samples: PerRun  # Where that left the order: passes × period + position.


class Job(NamedTuple):
    algorithm: Algorithm
    source: Any  # A `StoredSamples` or a stream.
    keys: PerRun  # Of the random order or stream.
    start: Start
    records: dict[str, Any]  # By name: see `records.py`.
    times: Any  # The steps at which to record, then NEVER.
    stopping: Any  # A `Tolerance`, or None.
    alarm: float | None  # An activation larger than this suggests that the run is blowing up.


class State(NamedTuple):
    """What the runs write. They pick up from it after each window of steps."""

    dual: PerRun
    primal: PerRun
    status: PerRun
    carried: dict[str, PerRun]  # The numbers and vectors that rules and records keep, by name.
    records: dict[str, PerRun]  # (run, time), or (run, time, coordinate)


class Window(NamedTuple):
    """The steps from `start` to `stop`. Between windows, Python can see Ctrl-C."""

    start: int
    stop: int
    first_record: int
