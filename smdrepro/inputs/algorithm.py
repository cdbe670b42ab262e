"""The parts and step rules of a call, checked against each other."""

import functools
from typing import Any, NamedTuple

import numpy as np

from smdrepro.errors import NoBoundError
from smdrepro.inputs import checks
from smdrepro.inputs.arguments import RunArguments
from smdrepro.inputs.axes import RunAxis, is_list_of_parts, of_run
from smdrepro.inputs.samples import CheckedSamples
from smdrepro.kernels.gradients import Minibatch, OneSample
from smdrepro.kernels.job import Algorithm
from smdrepro.kernels.step_rules import Descent, DualAveraging, ExactStep, Momentum
from smdrepro.parts.base import parameter, swept
from smdrepro.parts.constraints.base import Constraint
from smdrepro.parts.constraints.unconstrained import Unconstrained
from smdrepro.parts.links import IdentityLink, Link
from smdrepro.parts.losses.base import Loss
from smdrepro.parts.potentials.base import Convexity, Potential
from smdrepro.parts.schedules import Multipliers, Schedule
from smdrepro.simd.norms import PNorm, TwoNorm, norm_of_index
from smdrepro.simd.teams import PerRun, Swept

_IDENTITY, _EVERYWHERE = IdentityLink(), Unconstrained()
_STEP_RANGE = {
    limits.dtype: (float(limits.smallest_subnormal), float(limits.max))
    for limits in (np.finfo(np.float32), np.finfo(np.float64))
}


class Choices(NamedTuple):
    """Each list has one entry for all runs, or one for each."""

    potentials: list[Potential]
    constraints: list[Constraint]
    losses: list[Loss]
    links: list[Link]
    schedules: list[Schedule]  # Empty for a constant step.

    def geometries(self) -> list[tuple[Potential, Constraint]]:
        psis, regions = self.potentials, self.constraints
        count = max(len(psis), len(regions))
        return [(of_run(psis, run), of_run(regions, run)) for run in range(count)]


def checked_schedules(value: Any, axis: RunAxis) -> list[Schedule]:
    if value is None:
        return []
    if isinstance(value, Schedule) or is_list_of_parts(value):
        return axis.parts("schedule", value, Schedule, "PowerDecay(0.5)")
    if callable(value):
        raise TypeError(
            f"schedule must be PowerDecay(power), AdaGradNorm() or an array, not {value!r}"
        )
    table = checks.finite_floats("schedule", value)
    if table.ndim not in (1, 1 + axis.is_batch) or table.min() < 0:
        raise ValueError("schedule must be PowerDecay(power) or a vector of multipliers ≥ 0")
    table = np.atleast_2d(table)
    axis.note("schedule", len(table))
    return [Multipliers(PerRun(table))]


def checked_choices(given: RunArguments, axis: RunAxis, samples: CheckedSamples) -> Choices:
    region = _EVERYWHERE if given.constraint is None else given.constraint
    choices = Choices(
        axis.parts("potential", given.potential, Potential, "QNorm(3)"),
        axis.parts("constraint", region, Constraint, "Simplex()"),
        axis.parts("loss", given.loss, Loss, "SquareLoss()"),
        axis.parts("link", _IDENTITY if given.link is None else given.link, Link, "TanhLink()"),
        checked_schedules(given.schedule, axis),
    )
    if given.constraint is not None:
        for psi, region in choices.geometries():
            checks.constraint(region, psi, samples.size)
    loss = choices.losses[0]
    if loss.needs_signs and samples.streams:
        raise ValueError(f"loss {loss!r} needs targets of ±1, and a GaussianStream's are real")
    if loss.needs_signs and np.any(np.abs(samples.source.targets.values) != 1):
        raise ValueError(f"y must hold only −1 and +1 for {loss!r}: for 0 and 1, pass 2·y − 1")
    return choices


def strong_convexity(psi: Potential, constraint: Constraint | None, size: int) -> Convexity:
    """The λ and the norm with D_ψ(w, v) ≥ (λ/2)‖w − v‖² on the set, in `size` dimensions.

    The result has `modulus` (λ), and the indices `norm` and `dual_norm`. Raises `NoBoundError`
    if there is no such λ > 0.
    """
    psi, size = checks.potential(psi), checks.whole_number("size", size, 1)
    region = checks.constraint(constraint, psi, size)
    convexity = convexity_on(psi, region, size)
    if convexity is None:
        raise NoBoundError(
            f"{psi!r} has no strong-convexity constant on {region!r}, so the regret bound does"
            " not apply: choose another potential or a smaller set"
        )
    return convexity


@functools.lru_cache(64)
def convexity_on(psi: Potential, region: Constraint, size: int) -> Convexity | None:
    with np.errstate(divide="ignore", over="ignore"):
        convexity = psi.convexity(region.extent(size))
    return convexity if 0 < convexity.modulus < np.inf else None


def dual_norm_indices(choices: Choices, size: int) -> list[float]:
    """Of the regret bound's dual norm, or ℓ₂ where there is no bound."""
    found = (convexity_on(psi, region, size) for psi, region in choices.geometries())
    return [2.0 if convexity is None else convexity.dual_norm for convexity in found]


def _dual_norm(choices: Choices, size: int) -> Any:
    indices = dual_norm_indices(choices, size)
    if len(set(indices)) == 1:
        return norm_of_index(indices[0])
    return PNorm(Swept(np.minimum(indices, 1e15)))  # So large an index gives the maximum.


def intercept_rate(value: Any) -> float | None:
    if value is False:
        return None
    rate = int(value) if isinstance(value, bool | np.bool_) else value
    return parameter("intercept", rate, at_least=0) or None


def _estimate(given: RunArguments, samples: CheckedSamples) -> Any:
    size = checks.whole_number("batch_size", given.batch_size, 1)
    if size == 1:
        return OneSample()
    table = samples.source
    if not samples.streams and table.order.visits_every_row and size > table.n_rows:
        raise ValueError(f"batch_size must be at most the {table.n_rows} rows of X, not {size}")
    return Minibatch(size, 4 if not samples.streams and table.rows.is_dense else 1)


def _rule(given: RunArguments, axis: RunAxis, choices: Choices) -> Descent:
    momentum, averages = None, checks.flag("dual_averaging", given.dual_averaging)
    if type(given.momentum) is not float or given.momentum:
        momentum = axis.numbers("momentum", given.momentum)
        if not 0 <= momentum.min() <= momentum.max() < 1:
            raise ValueError(f"momentum must be at least 0 and below 1, not {given.momentum}")
        momentum = momentum if momentum.any() else None
    if momentum is not None and averages:
        raise ValueError(
            "give momentum or dual_averaging, not both: the latter forgets no gradient"
        )
    if not isinstance(given.step, str):
        if momentum is not None:
            return Momentum(PerRun(momentum))
        return DualAveraging() if averages else Descent()
    if given.step != "exact":
        raise ValueError(f"step must be a number or 'exact', not {given.step!r}")
    clashes = {
        "other loss": not choices.losses[0].is_quadratic,
        "link": not choices.links[0].is_identity,
        "constraint": choices.constraints != [_EVERYWHERE],
        "intercept": given.intercept,
        "batch_size": given.batch_size != 1,
        "momentum": momentum is not None,
        "dual_averaging": averages,
        "adaptive schedule": any(schedule.adapts for schedule in choices.schedules),
    }
    if found := [name for name, clashes in clashes.items() if clashes]:
        raise ValueError(f"step='exact' solves each equation xᵀw = y, so it takes no {found[0]}")
    return ExactStep()


def checked_steps(given: RunArguments, axis: RunAxis, dtype: Any) -> Any:
    """The step sizes, or None if they are left to us."""
    if given.step is None:
        return None
    steps = axis.numbers(
        "step", 1.0 if isinstance(given.step, str) else given.step, "use schedule= to vary it"
    )
    least, most = checks.ends(steps)
    if not _STEP_RANGE[dtype][0] <= least <= most <= _STEP_RANGE[dtype][1]:
        worst = least if least < 1 else most
        raise ValueError(f"step must be greater than 0 and within {dtype}'s range, not {worst}")
    return steps


def checked_algorithm(
    given: RunArguments,
    axis: RunAxis,
    samples: CheckedSamples,
    choices: Choices,
    steps: Any,
    has_bound: bool,
) -> Algorithm:
    schedule = swept("schedule", choices.schedules) if choices.schedules else None
    measures = has_bound or (schedule is not None and schedule.adapts)
    return Algorithm(
        swept("potential", choices.potentials),
        swept("loss", choices.losses),
        swept("link", choices.links),
        swept("constraint", choices.constraints),
        PerRun(steps),
        schedule,
        _estimate(given, samples),
        _rule(given, axis, choices),
        intercept_rate(given.intercept),
        _dual_norm(choices, samples.size) if measures else TwoNorm(),
    )
