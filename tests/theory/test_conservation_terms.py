"""The conservation terms, on iterates that the kernels did not make."""

import numpy as np
import pytest
from scipy import optimize

import smdrepro as smd
from smdrepro import theory

rng = np.random.default_rng(0)
X, Y = rng.standard_normal((20, 3)) / 2, rng.standard_normal(20)
W, W0, STEPS = rng.standard_normal(3), rng.standard_normal(3), rng.uniform(0.1, 0.5, 20)


def test_one_step_worked_by_hand():
    # x = 2, y = 3, η = 1/8 take 0 to 3/4. With w = 1: v = 1, e = 3 and e_p = 2.
    terms = theory.sgd_conservation_terms([[2]], [3], [[0], [0.75]], [1], step=1 / 8)
    assert terms.distance.tolist() == [1, 1 / 16]
    assert (terms.noise, terms.dissipation, terms.prediction) == (1 / 8, 9 / 16, 1 / 2)
    assert (terms.imbalance, terms.supplied, terms.ratio) == (0, 9 / 8, 1 / 2)


def test_euclidean_terms_are_half_of_sgds():
    iterates = theory.least_mean_squares(X, Y, W0, STEPS)
    general = theory.conservation_terms(X, Y, iterates, W, step=STEPS)
    special = theory.sgd_conservation_terms(X, Y, iterates, W, step=STEPS)
    for name, values in vars(special).items():
        np.testing.assert_allclose(2 * getattr(general, name), values, atol=1e-13)


def test_law_balances_for_the_p_norm_algorithm_with_its_own_q_only():
    iterates = theory.p_norm_algorithm(X, Y, W0, STEPS, q=1.5)

    def imbalance(q):
        psi = smd.SquaredQNorm(q)
        return theory.conservation_terms(X, Y, iterates, W, step=STEPS, potential=psi).imbalance

    assert imbalance(1.5).max() < 1e-13
    assert imbalance(1.6).max() > 1e-4


def test_law_balances_where_the_elastic_net_has_zeros():
    z, iterates = np.zeros(3), [np.zeros(3)]
    for x, y, step in zip(X, Y, STEPS, strict=True):
        z = z + step * (y - x @ iterates[-1]) * x
        iterates.append(z - np.clip(z, -0.2, 0.2))
    assert np.any(np.equal(iterates[4:], 0))  # A weight returns to zero after leaving it.
    terms = theory.conservation_terms(X, Y, iterates, W, step=STEPS, potential=smd.ElasticNet(0.2))
    assert terms.imbalance.max() < 1e-13


def test_a_link_equals_the_same_model_as_a_function_and_runs_may_be_stacked():
    def squashed(x, w):
        return np.tanh(x @ w), x / np.cosh(x @ w) ** 2

    iterates = theory.model_iterates(X, Y, W0, step=STEPS, model=squashed)
    one = theory.conservation_terms(X, Y, iterates, W, step=STEPS, model=squashed)
    two = theory.conservation_terms(X, Y, [iterates] * 2, [W0, W], step=STEPS, model=smd.TanhLink())
    assert two.imbalance.max() < 1e-13
    for name, values in vars(one).items():
        np.testing.assert_allclose(getattr(two, name)[1], values, atol=1e-13)


def test_network_gradient_matches_finite_differences():
    network = theory.TanhNetwork(3, 4)
    w = np.random.default_rng(1).standard_normal(network.n_weights)
    numerical = optimize.approx_fprime(w, lambda w: network(X[0], w)[0])
    np.testing.assert_allclose(network(X[0], w)[1], numerical, atol=1e-6)


def test_argmin_step_of_the_entropy_is_multiplicative():
    w, grad = np.array([0.5, 1.0, 2.0]), np.array([1.0, -1.0, 0.3])
    new = theory.argmin_step(smd.NegativeEntropy(), w, grad, 0.4)
    np.testing.assert_allclose(new, w * np.exp(-0.4 * grad), atol=1e-6)


def test_exponential_weights_worked_by_hand():
    iterates = theory.exponential_weights([[1, 0]], [1.5], [0.5, 0.5], np.log(3))
    assert iterates[1] == pytest.approx([0.75, 0.25])
