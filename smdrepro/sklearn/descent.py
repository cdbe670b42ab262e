"""Hand the estimators' steps to the engine."""

from typing import Any

import numpy as np

from smdrepro import IdentityLink
from smdrepro.engine.on_cpu import run_on_cpu
from smdrepro.engine.plan import Plan
from smdrepro.inputs.checks import FLOAT64, Array
from smdrepro.inputs.matrices import checked_matrix
from smdrepro.kernels.gradients import OneSample
from smdrepro.kernels.job import DIVERGED, HOW, NEVER, Algorithm, Job, Start
from smdrepro.parts.orders import Given, Order
from smdrepro.parts.schedules import Multipliers
from smdrepro.parts.tables import StoredSamples
from smdrepro.simd.norms import TwoNorm
from smdrepro.simd.teams import PerRun
from smdrepro.sklearn.model import Model, Point
from smdrepro.sklearn.step_rules import Cautious, OneProjectedSample


def start_at(dual: Array, n_steps: int = 0, n_samples: int = 0, **carried: Any) -> Start:
    firsts = {name: PerRun(np.array(values, float)) for name, values in carried.items()}
    counts = (PerRun(np.array([count], np.int64)) for count in (n_steps, n_samples))
    return Start(PerRun(np.array(dual, float, order="C")), True, firsts, *counts)


def plan_for(
    model: Model, X: Any, targets: Array, order: Order, start: Start, **steps: Any
) -> Plan:
    """One pass of a run for each row of `targets`. `steps` are the other fields of `Algorithm`."""
    rows, size = checked_matrix("X", X, FLOAT64, False)
    algorithm = Algorithm(
        model.psi, model.loss, IdentityLink(), model.region, dual_norm=TwoNorm(), **steps
    )
    table = StoredSamples(rows, PerRun(np.ascontiguousarray(targets)), order)
    job = Job(
        algorithm, table, PerRun(np.zeros(1, np.int64)), start, {}, np.array([NEVER]), None, None
    )
    return Plan(job, len(targets), order.period, size, FLOAT64, len(targets), False)


def descend(
    model: Model,
    rows: Any,
    y: Array,
    weights: Array,
    point: Point,
    order: Array,
    steps: Array,
    intercept_rate: float,
) -> Point:
    """Take a cautious step on each row in `order`, and stay put if that overflows even so."""
    psi, modulus = model.psi, 0.0
    if not psi.separable:
        modulus = psi.convexity(model.region.extent(len(point.w))).modulus
    plan = plan_for(
        model,
        rows,
        y[None],
        Given(order[None]),
        start_at(point.dual[None], intercept=[point.intercept]),
        step=PerRun(np.ones(1)),
        schedule=Multipliers(PerRun(steps[None])),
        estimate=OneSample() if model.region.is_box else OneProjectedSample(),
        rule=Cautious(np.ascontiguousarray(weights), 1 / (modulus or 1.0)),
        intercept_rate=float(intercept_rate),
    )
    state = run_on_cpu(plan, lambda n_steps: None)
    if state.status.values[0, HOW] == DIVERGED or not np.isfinite(state.primal.values).all():
        return point
    intercept = float(state.carried["intercept"].values[0])
    return Point(state.primal.values[0], intercept, state.dual.values[0])
