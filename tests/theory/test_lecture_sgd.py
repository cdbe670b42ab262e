"""The references of the SGD notebook, against direct sums and a general solver."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import smdrepro as smd
from smdrepro.hindsight import best_fixed_point
from smdrepro.theory.lecture.medians import MedianProblem
from smdrepro.theory.lecture.rates import decaying_step_sums, slope_samples

PROBLEM = MedianProblem(size=3, level=0.4)


def test_each_run_is_judged_on_its_own_sample():
    rng = np.random.default_rng(0)
    samples, points = PROBLEM.draw(rng, 4, 9), rng.standard_normal((4, 2, 3))
    expected = [
        [np.abs(PROBLEM.X[rows] @ x - PROBLEM.y[rows]).mean() for x in own]
        for rows, own in zip(samples, points, strict=True)
    ]
    assert_allclose(PROBLEM.risk(points, samples), expected)


@pytest.mark.parametrize("sample", [None, *PROBLEM.draw(np.random.default_rng(1), 5, 7)])
def test_no_excess_is_left_at_the_solution_of_a_linear_programme(sample):
    counts = np.ones(12) if sample is None else np.bincount(sample, minlength=12)
    parts = smd.AbsoluteLoss(), smd.Euclidean(), smd.Box(-9, 9)
    solution = best_fixed_point(PROBLEM.X, PROBLEM.y, counts, *parts)
    assert_allclose(PROBLEM.excess(solution[None], sample), 0, atol=1e-12)


def test_slope_samples_give_the_fitted_slope_and_its_sampling_error():
    horizons = np.array([10, 100, 1000, 10000])
    walks = np.random.default_rng(3).standard_normal((1000, 50, 4)).cumsum(axis=-1)
    experiments = np.exp(0.1 * walks) / np.sqrt(horizons)
    fitted = np.polyfit(np.log(horizons), np.log(experiments.mean(axis=1)).T, 1)[0]
    samples = np.array([slope_samples(horizons, errors) for errors in experiments])
    assert_allclose(samples.mean(axis=1), fitted)
    assert samples.std(axis=1, ddof=1).mean() / np.sqrt(50) == pytest.approx(fitted.std(), rel=0.1)


def test_step_sums_start_at_the_first_step():
    assert_allclose(decaying_step_sums(2, np.array([1, 3])), [2, 2 + 2 / 2**0.5 + 2 / 3**0.5])
