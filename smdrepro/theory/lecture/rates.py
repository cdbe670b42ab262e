"""Rates of convergence, from errors that the same runs show at several horizons."""

import numpy as np

from smdrepro.inputs.checks import Array


def slope_samples(horizons: Array, errors: Array) -> Array:
    """One number per run, whose mean is the fitted slope of log mean error against log horizon.

    `errors` has shape (runs, horizons). A run's errors are correlated, so the fit's residuals say
    nothing of its uncertainty. The spread of these numbers does, by the delta method.
    """
    centred = np.log(horizons) - np.log(horizons).mean()
    means = errors.mean(axis=0)
    return (np.log(means) + errors / means - 1) @ centred / (centred @ centred)


def decaying_step_sums(step: float, horizons: Array) -> Array:
    """Σ step / √t over t ≤ T, for each horizon T."""
    return np.cumsum(step / np.sqrt(np.arange(1, horizons.max() + 1)))[horizons - 1]
