"""The step where none is given: 0.01 if that is stable on the data, and otherwise less."""

import numpy as np

from smdrepro.inputs.algorithm import Choices, convexity_on, intercept_rate
from smdrepro.inputs.arguments import RunArguments
from smdrepro.inputs.checks import Array, ends
from smdrepro.inputs.matrices import require_finite_matrix, squared_lengths
from smdrepro.inputs.samples import CheckedSamples

USUAL_STEP = 0.01


def _row_sizes(samples: CheckedSamples, harmless: float) -> tuple[Array, Array] | None:
    """Each run's largest ‖x‖², and E‖x‖⁴ / E‖x‖², which decides stability on average.

    None if no row is beyond `harmless`.
    """
    if samples.streams:
        variances = [stream.variances() for stream in samples.streams]
        typical = np.array([x.sum() + 2 * (x @ x) / (x.sum() or 1) for x in variances])
        return np.array([x.sum() + 2 * x.max() for x in variances]), typical
    lengths = squared_lengths(samples.source.rows)
    if ends(lengths)[1] <= harmless:
        return None
    largest = lengths.max(axis=1)
    if not np.isfinite(largest).all():
        require_finite_matrix("X", samples.source.rows)
        raise ValueError("X is too large for a default step: scale it, or give step")
    shares = lengths / np.where(largest > 0, largest, 1)[:, None]
    return largest, largest * np.vecdot(shares, shares) / np.maximum(shares.sum(axis=1), 1)


def default_steps(
    given: RunArguments, samples: CheckedSamples, choices: Choices
) -> tuple[Array, bool]:
    """The first steps to try, and whether they still have to prove stable in the run itself."""
    steps, loss = np.array([USUAL_STEP]), choices.losses[0]
    if loss.curvature == 0 or (loss.curvature == np.inf and loss.steepest < np.inf):
        return steps, False  # A step of any size is as stable as another.
    if any(schedule.adapts for schedule in choices.schedules):
        return steps, False
    found = [convexity_on(psi, region, samples.size) for psi, region in choices.geometries()]
    plain = not np.count_nonzero(given.momentum) and all(link.is_identity for link in choices.links)
    if None in found or loss.curvature == np.inf or not plain:
        return steps, True
    # A step on one row is no expansion if η · curvature · ‖x‖² / λ ≤ 2.
    moduli = np.array([convexity.modulus for convexity in found if convexity])
    bias = intercept_rate(given.intercept) or 0.0
    rises = not all(x.never_rises and x.length is None for x in choices.schedules)
    harmless = (2 / USUAL_STEP / loss.curvature - bias) * ends(moduli)[0]
    sizes = _row_sizes(samples, harmless)
    if sizes is None:
        return steps, rises
    largest, typical = (loss.curvature * (x / moduli + bias) for x in sizes)
    if choices.potentials[0].is_euclidean and given.batch_size == 1:
        steps = np.where(USUAL_STEP * typical > 2, 1 / np.maximum(largest, 1), USUAL_STEP)
    return steps, rises or bool(np.any(steps * largest > 2))
