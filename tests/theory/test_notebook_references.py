"""The references of the streaming, minimax and extension notebooks, against other methods."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize

import smdrepro as smd
from smdrepro.theory import beyond
from smdrepro.theory.gaussian_sgd import gaussian_mean_square_error, largest_curvature
from smdrepro.theory.guaranteed import guaranteed_step


def test_the_gaussian_recursion_matches_a_simulation():
    rng, w, variances = np.random.default_rng(0), np.array([1.0, -2]), np.array([0.5, 2])
    steps, errors = [0.2, 0.1, 0.15], np.tile(w, (400_000, 1))
    for step in steps:
        x = rng.standard_normal(errors.shape) * np.sqrt(variances)
        errors -= step * x * (np.vecdot(x, errors) + 1.5 * rng.standard_normal(len(x)))[:, None]
    exact = gaussian_mean_square_error(w, variances, 1.5, np.array(steps))
    assert_allclose(exact[[0, -1]], [5, (errors**2).sum(axis=1).mean()], rtol=0.015)


def test_the_largest_curvature_of_a_cube_is_twice_the_largest_weight():
    assert largest_curvature(smd.QNorm(3), np.array([0.5, -2])) == pytest.approx(4)


@pytest.mark.parametrize("q", [1.3, 2, 5])
@pytest.mark.parametrize("unit", [1, 1e4])
def test_the_largest_margin_solves_the_primal_problem(q, unit):
    rng = np.random.default_rng(1)
    X, y = rng.standard_normal((5, 8)), rng.choice([-1.0, 1.0], 5)
    primal = optimize.minimize(
        lambda w: np.linalg.norm(w, q),
        np.linalg.pinv(X) @ y,
        constraints=optimize.LinearConstraint(y[:, None] * X, lb=1),
        tol=1e-14,
    )
    assert_allclose(unit * beyond.largest_margin(unit * X, y, q), primal.x, atol=1e-4)


def test_data_that_cannot_be_separated_has_no_margin():
    with pytest.raises(ArithmeticError, match="separable"):
        beyond.largest_margin(np.array([[1.0], [2.0]]), np.array([1.0, -1.0]), 2)


def test_adagrads_first_step_has_one_size_in_every_coordinate():
    X, w0 = np.array([[[1.0, -5]]]), np.zeros((1, 2))
    path = beyond.coordinatewise_adagrad(X, np.ones((1, 1)), w0, smd.Euclidean(), 0.1, [1, 500])
    assert_allclose(path[0], [[0.1, -0.1], [1 / 6, -1 / 6]])


def test_dual_averaging_in_closed_form_on_three_rounds():
    second, third = 1 / (1 + np.exp(2)), 0.5
    regret = beyond.dual_averaging_regret(beyond.late_leader(3, 2), 2)
    assert regret == pytest.approx(2 - 0.5 - second - third)
    assert_allclose(beyond.dual_averaging_bound(2, 2, 2), np.log(2) * np.sqrt([1, 2]) / 2 + [1, 2])


@pytest.mark.parametrize("psi", [smd.QNorm(1.5), smd.QNorm(3), smd.NegativeEntropy()], ids=repr)
@pytest.mark.parametrize("target", [-1e6, 1e6])
def test_a_guaranteed_step_keeps_the_weights_in_its_range(psi, target):
    X, w0, loss = np.full((40, 2), 0.7), np.array([0.6, 0.8]), smd.HuberLoss(1)
    step, (low, high) = guaranteed_step(X, w0, potential=psi, loss=loss, link=None, targets=X[0])
    w = smd.inverse_mirror_map(psi, smd.mirror_map(psi, w0) + step * np.sign(target) * X.sum(0))
    assert np.all((low - 1e-12 <= w) & (w <= high + 1e-12))


def test_no_step_is_guaranteed_for_a_power_with_the_square_loss():
    method = dict(potential=smd.QNorm(1.5), loss=smd.SquareLoss(), link=None)
    with pytest.raises(smd.NoBoundError):
        guaranteed_step(np.eye(2), np.ones(2), targets=np.zeros(1), **method)
