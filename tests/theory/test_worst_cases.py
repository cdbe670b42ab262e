"""Worst-case ratios, admissible steps and SGD's second moment, against brute force."""

from itertools import product

import numpy as np
import pytest
from scipy import optimize

import smdrepro as smd
from smdrepro import theory

X = np.random.default_rng(0).standard_normal((5, 2))
LIMIT = 1 / (X**2).sum(axis=1).max()


def plain_sgd(step):
    return lambda X, targets: [theory.least_mean_squares(X, y, [0, 0], step) for y in targets]


def sgd_ratio(w, noise, step):
    y = X @ w + noise
    iterates = theory.least_mean_squares(X, y, [0, 0], step)
    return theory.sgd_conservation_terms(X, y, iterates, w, step=step).ratio[-1]


def test_worst_case_is_attained_and_an_optimiser_does_no_better():
    step = 1.7 * LIMIT
    worst = theory.worst_case(X, step, plain_sgd(step))
    assert sgd_ratio(worst.w, worst.noise, step) == pytest.approx(worst.ratio)
    fit = optimize.minimize(lambda u: -sgd_ratio(u[:2], u[2:], step), np.ones(7))
    assert 1.1 < -fit.fun == pytest.approx(worst.ratio, rel=1e-5)


def test_each_horizon_is_the_worst_case_of_a_shorter_problem():
    rls = theory.rls_estimator(LIMIT)
    expected = [theory.worst_case(X[:t], LIMIT, rls).ratio for t in range(1, 6)]
    np.testing.assert_allclose(theory.worst_ratios(X, LIMIT, rls), expected)


def test_recursive_least_squares_is_ridge_regression():
    y = np.arange(5.0)
    ridge = np.linalg.lstsq(np.vstack([X, 2 * np.eye(2)]), np.append(y, [0, 0]))[0]
    np.testing.assert_allclose(theory.rls_estimator(0.25)(X, y[None])[0, -1], ridge)


@pytest.mark.parametrize("factor", [0.5, 1.7])
def test_search_finds_the_exact_worst_case_of_sgd(factor):
    found = theory.search_worst_case(X, w0=[0, 0], step=factor * LIMIT, rng=0)
    assert found.ratio == pytest.approx(theory.worst_case(X, factor * LIMIT).ratio, rel=1e-5)
    assert sgd_ratio(found.w, found.noise, factor * LIMIT) == pytest.approx(found.ratio)


def test_largest_steps_with_known_values():
    assert theory.largest_step(X) == pytest.approx(LIMIT)
    assert theory.largest_step(X, loss=smd.LogisticLoss()) == pytest.approx(4 * LIMIT)
    p_norm = theory.largest_step([[1, 2]], potential=smd.SquaredQNorm(1.5))
    assert p_norm == pytest.approx(0.5 / 9 ** (2 / 3))
    entropy = theory.largest_step(X, potential=smd.NegativeEntropy(), within=smd.Box(0, 4))
    assert entropy == pytest.approx(LIMIT / 4)
    assert theory.largest_step([[0, 0]]) == np.inf


@pytest.mark.parametrize("link", [smd.TanhLink(), smd.SigmoidLink(), smd.SoftplusLink()], ids=repr)
def test_largest_step_with_a_link_is_safe_and_sharp(link):
    step = theory.largest_step([[2.0]], link=link, targets=[3.0])
    points = np.linspace(-8, 8, 16_001)[:, None]
    least = theory.step_limits([[2.0]], [3.0], points + 1e-3, points, model=link).min()
    assert 0.99 * least < step < least


def test_no_step_is_promised_without_bounds_on_curvature():
    with pytest.raises(smd.NoBoundError, match="not strongly convex everywhere"):
        theory.largest_step(X, potential=smd.QNorm(1.5))
    with pytest.raises(smd.NoBoundError, match="loss"):
        theory.largest_step(X, loss=smd.QuarticLoss())


def test_mean_square_error_is_the_mean_over_every_sequence_of_rows():
    y, w, w0, steps = np.array([1.0, -2.0, 0.5]), np.array([0.3, 1.0]), [1, -1], [0.5, 0.2, 1, 0.3]
    orders = np.array(list(product(range(3), repeat=4)))
    paths = np.array([theory.least_mean_squares(X[rows], y[rows], w0, steps) for rows in orders])
    expected = ((paths - w) ** 2).sum(axis=-1).mean(axis=0)
    np.testing.assert_allclose(theory.sgd_mean_square_error(X[:3], y, w, steps, w0), expected)
