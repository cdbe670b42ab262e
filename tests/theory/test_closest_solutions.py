"""The solvers for the closest solution, against closed forms and the conditions for optimality."""

import numpy as np
import pytest
from scipy import linalg, optimize

import smdrepro as smd
from smdrepro import theory
from smdrepro.theory import closed_forms

POTENTIALS = [
    smd.Euclidean(),
    smd.QNorm(1.1),
    smd.QNorm(3),
    smd.QNorm(10),
    smd.SquaredQNorm(1.5),
    smd.SquaredQNorm(4),
    smd.NegativeEntropy(),
    smd.Hypentropy(0.1),
    smd.ElasticNet(0.5),
]
each_potential = pytest.mark.parametrize("psi", POTENTIALS, ids=repr)
rng = np.random.default_rng(0)
X, W0 = rng.standard_normal((4, 9)), rng.uniform(0.8, 1.5, 9)
Y = X @ rng.uniform(0.8, 1.5, 9)


@each_potential
def test_textbook_derivatives_match_finite_differences_and_invert(psi):
    primal, conjugate = closed_forms.with_conjugate(psi)
    z = primal.gradient(W0)
    np.testing.assert_allclose(conjugate.gradient(z), W0, rtol=1e-12)
    assert primal.value(W0) + conjugate.value(z) == pytest.approx(z @ W0)
    for f, point in ((primal, W0), (conjugate, z)):
        np.testing.assert_allclose(f.gradient(point), optimize.approx_fprime(point, f.value), 1e-4)
        curvature = X @ optimize.approx_fprime(point, f.gradient) @ X.T
        np.testing.assert_allclose(f.hessian(point, X.T), curvature, 1e-4, 1e-4)


@each_potential
def test_projection_solves_the_equations_and_moves_the_dual_in_the_row_space(psi):
    w = theory.project_onto_solutions(X, Y, potential=psi, w0=W0)
    np.testing.assert_allclose(X @ w, Y, atol=1e-8)
    gradient = closed_forms.with_conjugate(psi)[0].gradient
    np.testing.assert_allclose(linalg.null_space(X).T @ (gradient(w) - gradient(W0)), 0, atol=1e-7)


@pytest.mark.parametrize("q", [1.05, 1.5, 3, 10])
@pytest.mark.parametrize("potential", [smd.QNorm, smd.SquaredQNorm])
@pytest.mark.parametrize("scale", [1e-6, 1, 1e6])
def test_one_equation_gives_the_equality_case_of_holders_inequality(q, potential, scale):
    x = np.array([1.0, -0.9, 0.7])
    direction = np.sign(x) * np.abs(x) ** (1 / (q - 1))
    w = theory.project_onto_solutions([x], [scale], potential=potential(q))
    np.testing.assert_allclose(w / scale, direction / (x @ direction), atol=1e-8)


def test_entropy_projection_onto_a_sum_rescales():
    w = theory.project_onto_solutions([np.ones(9)], [1], potential=smd.NegativeEntropy(), w0=W0)
    np.testing.assert_allclose(w, W0 / W0.sum(), rtol=1e-8)


def test_repeated_and_zero_rows_change_nothing():
    rows, targets = np.vstack([X, 1e6 * X[:2], np.zeros(9)]), np.hstack([Y, 1e6 * Y[:2], 0])
    expected = W0 + np.linalg.pinv(X) @ (Y - X @ W0)
    np.testing.assert_allclose(theory.project_onto_solutions(rows, targets, w0=W0), expected)


@each_potential
def test_a_start_that_is_a_solution_stays(psi):
    w = theory.project_onto_solutions(X, X @ W0, potential=psi, w0=W0)
    np.testing.assert_allclose(w, W0, rtol=1e-9)


def test_a_potential_without_textbook_forms_is_solved_through_its_own_maps(monkeypatch):
    expected = theory.project_onto_solutions(X, Y, potential=smd.QNorm(1.5), w0=W0)
    monkeypatch.setattr("smdrepro.theory.solutions.with_conjugate", closed_forms.through_maps)
    w = theory.project_onto_solutions(X, Y, potential=smd.QNorm(1.5), w0=W0)
    np.testing.assert_allclose(w, expected, rtol=1e-8)


def test_systems_without_a_solution_are_refused():
    with pytest.raises(ValueError, match="y is not in the range of X"):
        theory.project_onto_solutions([[1, 1], [1, 1]], [1, 2])
    with pytest.raises(ValueError, match="y is not in the range of X"):
        theory.basis_pursuit([[1, 1], [1, 1]], [1, 2])
    with pytest.raises(ArithmeticError, match="domain"):
        theory.project_onto_solutions([[1, 1]], [-1], potential=smd.NegativeEntropy())


def test_closest_point_of_a_circle_is_along_the_radius():
    def squared_length(x, w):
        return w @ w, 2 * w

    w = theory.nearby_closest_solution([[0]], [1], [1, 0], model=squared_length, w0=[3, 4])
    np.testing.assert_allclose(w, [0.6, 0.8], atol=1e-6)


@pytest.mark.parametrize("scale", [1e-9, 1, 1e9])
def test_basis_pursuit_recovers_a_sparse_signal_at_any_scale(scale):
    (A,), (y,), (w,) = theory.sparse_problems(1, 30, 50, 3, rng=0)
    assert np.count_nonzero(w) == 3
    np.testing.assert_allclose(theory.basis_pursuit(A, scale * y) / scale, w, atol=1e-9)


def test_basis_pursuit_succeeds_above_the_predicted_transition_and_fails_below():
    needed = round(theory.measurements_needed(10, 80))

    def success_rate(n):
        problems = theory.sparse_problems(20, n, 80, 10, rng=n)
        answers = np.array(list(map(theory.basis_pursuit, problems.X, problems.y, strict=True)))
        return np.mean(problems.error(answers) < 1e-6)

    assert success_rate(needed - 9) < 0.2
    assert success_rate(needed + 9) > 0.8


@pytest.mark.parametrize("psi", [smd.Burg(), smd.Tsallis(0.5)], ids=repr)
def test_potentials_whose_duals_are_bounded(psi):
    rng = np.random.default_rng(0)
    for _ in range(20):
        X, (w, w0) = rng.standard_normal((10, 30)), rng.lognormal(size=(2, 30))
        found = theory.project_onto_solutions(X, X @ w, potential=psi, w0=w0)
        move = smd.mirror_map(psi, found) - smd.mirror_map(psi, w0)
        assert np.allclose(X @ found, X @ w)
        assert np.allclose(np.linalg.pinv(X) @ X @ move, move)
