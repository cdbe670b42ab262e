"""Confidence intervals for statistical claims."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

# A claim must hold for any seed, and a sweep over seeds makes hundreds of checks.
CONFIDENCE = 0.9999

# SciPy's statistics take half a second to import, so each function imports them when called.


class Estimate(NamedTuple):
    """A measured value with its two-sided confidence interval."""

    value: float
    low: float
    high: float


def mean_interval(samples: ArrayLike, confidence: float = CONFIDENCE) -> Estimate:
    """The mean of independent samples, with Student's t interval."""
    values = _vector("samples", samples, at_least=2)
    return summary_interval(values.mean(), values.std(ddof=1), values.size, confidence)


def summary_interval(
    mean: float, deviation: float, count: int, confidence: float = CONFIDENCE
) -> Estimate:
    """The same from the mean and the standard deviation of `count` samples."""
    from scipy import special

    margin = float(special.stdtrit(count - 1, _upper_level(confidence)) * deviation / count**0.5)
    return Estimate(float(mean), float(mean) - margin, float(mean) + margin)


def ratio_interval(
    numerators: ArrayLike, denominators: ArrayLike, confidence: float = CONFIDENCE
) -> Estimate:
    """The ratio of two means over the same independent runs, by the delta method."""
    above, below = _vector("numerators", numerators, 2), _vector("denominators", denominators, 2)
    ratio = above.mean() / below.mean()
    return mean_interval(ratio + (above - ratio * below) / below.mean(), confidence)


def largest_estimate(estimates: Iterable[Estimate]) -> Estimate:
    """The largest of several quantities, whose interval is under a limit only if all theirs are."""
    return Estimate(*map(float, np.max(list(estimates), axis=0)))


def median_interval(samples: ArrayLike, confidence: float = CONFIDENCE) -> Estimate:
    """The median, with the order statistics that enclose it for any distribution."""
    from scipy import stats

    values = np.sort(_vector("samples", samples, at_least=1))
    rank = int(stats.binom.ppf(1 - _upper_level(confidence), values.size, 0.5))
    if rank == 0:
        raise ValueError(f"{values.size} samples are too few for confidence {confidence}")
    return Estimate(float(np.median(values)), float(values[rank - 1]), float(values[-rank]))


def proportion_interval(outcomes: ArrayLike, confidence: float = CONFIDENCE) -> Estimate:
    """The frequency of True among independent outcomes, with the exact Clopper–Pearson interval."""
    from scipy import stats

    values = _vector("outcomes", outcomes, at_least=1)
    if not np.isin(values, (0, 1)).all():
        raise ValueError("outcomes must each be True or False")
    low, high = stats.binomtest(int(values.sum()), values.size).proportion_ci(confidence)
    return Estimate(float(values.mean()), float(low), float(high))


def slope_interval(x: ArrayLike, y: ArrayLike, confidence: float = CONFIDENCE) -> Estimate:
    """The least-squares slope of y against x, for independent errors. Take logs for a rate."""
    from scipy import stats

    abscissae = _vector("x", x, at_least=3)
    fit = stats.linregress(abscissae, _vector("y", y, at_least=3))
    margin = float(stats.t.ppf(_upper_level(confidence), abscissae.size - 2) * fit.stderr)
    return Estimate(float(fit.slope), float(fit.slope) - margin, float(fit.slope) + margin)


def _upper_level(confidence: float) -> float:
    if not 0 < confidence < 1:
        raise ValueError(f"confidence must lie between 0 and 1, not {confidence}")
    return (1 + confidence) / 2


def _vector(name: str, values: ArrayLike, at_least: int) -> NDArray[np.float64]:
    array = np.asarray(values, dtype=np.float64)
    if array.ndim != 1 or array.size < at_least:
        raise ValueError(f"{name} must be a vector of at least {at_least}, not shape {array.shape}")
    return array
