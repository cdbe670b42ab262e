"""Pose the problem, and return a certified solution or say why there is none."""

from typing import Any

import numpy as np
from scipy import sparse

from smdrepro.hindsight.certificate import relative_gap
from smdrepro.hindsight.conditions import falls_for_ever, is_convex
from smdrepro.hindsight.problem import Problem
from smdrepro.hindsight.solver import candidates
from smdrepro.parts.constraints.base import Array, Constraint
from smdrepro.parts.losses.base import Loss
from smdrepro.parts.potentials.base import Potential

_MOST_ENTRIES_MADE_DENSE = 2**22
_GAP_SOUGHT, _GAP_ACCEPTED = 1e-11, 1e-7
_NO_MINIMUM = "comparator is needed, or a bounded constraint: the total loss has no minimum"


def best_fixed_point(
    X: Any, y: Array, counts: Array, loss: Loss, psi: Potential, region: Constraint
) -> Array:
    """The u in the set and in ψ's domain that minimises Σ counts[i] · loss(X[i] · u, y[i]).

    Raises `ValueError` if there is no such point, or none can be certified.
    """
    size, seen = X.shape[1], np.flatnonzero(counts)
    low, high = region.bounds(size)
    low, high = np.maximum(low, psi.lowest), np.minimum(high, psi.highest)
    X = (sparse.csr_array(X) if sparse.issparse(X) else X)[seen].astype(float)
    if sparse.issparse(X) and len(seen) * size <= _MOST_ENTRIES_MADE_DENSE:
        X = X.toarray()
    weights = counts[seen] / max(counts.sum(), 1)
    problem = Problem(X, np.asarray(y, float)[seen], weights, loss, region, low, high)
    if not len(seen) or not problem.magnitudes.max():
        return problem.start
    with np.errstate(all="ignore"):  # Probes and line searches may overflow.
        if loss.is_linear:
            gradient = X.T @ (counts[seen] * problem.slopes(problem.y))
            vertex = region.linear_minimiser(gradient, problem.start)
            best = np.clip(vertex, low, high)
            if not np.isfinite(best).all():
                raise ValueError(_NO_MINIMUM)
            if region.is_box or np.array_equal(best, vertex):
                return best
        return _certified(problem)


def _certified(problem: Problem) -> Array:
    if not is_convex(problem):
        raise ValueError(
            f"comparator is needed: {problem.loss!r} is not convex on this data, so the best fixed"
            " point cannot be told from a local minimum"
        )
    best, least_gap = problem.start, np.inf
    for u, multipliers in candidates(problem):
        gap = relative_gap(problem, u, multipliers)
        has_stalled = least_gap <= _GAP_ACCEPTED and gap > least_gap / 2
        if gap <= least_gap:
            best, least_gap = u, gap
        if least_gap <= _GAP_SOUGHT or has_stalled:
            break
    if falls_for_ever(problem, best):
        raise ValueError(_NO_MINIMUM)
    if least_gap > _GAP_ACCEPTED:
        raise ValueError(
            "comparator is needed: the solver did not reach a point that it can certify as the best"
            " in hindsight. Nearly collinear columns can cause this"
        )
    return best
