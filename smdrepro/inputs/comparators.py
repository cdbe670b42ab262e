"""The default comparator: the best fixed point in hindsight, or that of the population."""

from typing import Any

import numpy as np

from smdrepro.inputs.algorithm import Choices
from smdrepro.inputs.axes import of_run
from smdrepro.inputs.checks import Array
from smdrepro.inputs.matrices import column_sums, require_finite_matrix
from smdrepro.inputs.orders import visit_counts
from smdrepro.inputs.samples import CheckedSamples
from smdrepro.parts.constraints.base import Constraint
from smdrepro.parts.gaussian_stream import GaussianStream
from smdrepro.parts.losses.base import Loss
from smdrepro.parts.losses.square import SquareLoss
from smdrepro.parts.potentials.base import Potential


def _best_for_sums(totals: Array, psi: Potential, region: Constraint, w0: Any) -> Array:
    tie = np.clip(psi.minimiser or 0.0 if w0 is None else w0, *region.bounds(totals.shape[-1]))
    best = region.linear_minimiser(*np.broadcast_arrays(totals, tie)).clip(*psi.domain)
    if not np.isfinite(best).all():
        raise ValueError(
            f"comparator is needed, or a bounded constraint: on {region!r} the total loss has no"
            " minimum"
        )
    return best


def _has_closed_form(psi: Potential, region: Constraint, size: int) -> bool:
    """Whether the set's own linear minimiser allows for ψ's domain."""
    if region.is_box or psi.domain == (-np.inf, np.inf):
        return True
    low, high = region.bounds(size)
    return bool(psi.lowest <= low.min() and high.max() <= psi.highest)


def _population_best(
    stream: GaussianStream, loss: Loss, psi: Potential, region: Constraint
) -> Array:
    """A symmetric convex loss rises with the residual's variance, as the square loss does."""
    from smdrepro.hindsight import best_fixed_point

    if not (loss.is_symmetric and loss.convex):
        raise ValueError(f"comparator is needed: the population's minimum of {loss!r} is not known")
    w = stream.w
    if region.violation(w) <= 0 and psi.lowest <= w.min() and w.max() <= psi.highest:
        return w
    rows = stream.mixing_matrix()
    return best_fixed_point(rows, rows @ w, np.ones(len(w), int), SquareLoss(), psi, region)


def default_comparators(
    samples: CheckedSamples, choices: Choices, keys: Array, first: Array, count: int, w0: Any
) -> Array:
    """For `count` samples from the `first`-th: one for each run, or one for all."""
    geometries, losses, table = choices.geometries(), choices.losses, samples.source
    n_runs = max(len(geometries), len(losses), len(samples.streams))
    if samples.streams:
        return np.array(
            [
                _population_best(
                    of_run(samples.streams, run), of_run(losses, run), *of_run(geometries, run)
                )
                for run in range(n_runs)
            ]
        )
    whole_passes = table.order.visits_every_row and not (
        count % table.n_rows or np.count_nonzero(first % table.n_rows)
    )
    if (
        whole_passes
        and losses[0].is_linear
        and table.rows.is_dense
        and all(_has_closed_form(*geometry, samples.size) for geometry in geometries)
    ):
        totals = column_sums(table.rows.array.values)
        if not np.isfinite(totals).all():
            require_finite_matrix("X", table.rows)
            raise OverflowError("the sum of the gradients is beyond the floating-point range")
        if len(geometries) == 1:
            return _best_for_sums(totals, *geometries[0], w0)
        return np.array(
            [
                _best_for_sums(
                    of_run(totals, run), *geometry, None if w0 is None else of_run(w0, run)
                )
                for run, geometry in enumerate(geometries)
            ]
        )

    from smdrepro.hindsight import best_fixed_point

    require_finite_matrix("X", table.rows)
    n_orders = 1 if whole_passes else max(table.order.n_tables, len(keys), len(first))
    points = np.empty(
        (max(n_runs, n_orders, table.rows.n_matrices, len(table.targets.values)), samples.size)
    )
    for run, point in enumerate(points):
        X, y = table.rows.of_run(run, samples.size), of_run(table.targets.values, run)
        counts = visit_counts(table.order, keys, run, int(of_run(first, run)), count, len(y))
        point[:] = best_fixed_point(X, y, counts, of_run(losses, run), *of_run(geometries, run))
    return points
