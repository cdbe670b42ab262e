"""The comparator, against searches and closed forms that share no code with it."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, sparse

import smdrepro as smd
from smdrepro import Unconstrained, hindsight


class InsensitiveLoss(smd.Loss):
    """Two kinks, neither at the target."""

    def value(self, prediction, target):
        return np.maximum(abs(prediction - target) - 0.3, 0)

    def slope(self, prediction, target):
        return np.sign(prediction - target) * (abs(prediction - target) > 0.3)


class ExponentialLoss(smd.Loss):
    def value(self, prediction, target):
        return np.exp(-target * prediction)

    def slope(self, prediction, target):
        return -target * np.exp(-target * prediction)


class InconsistentLoss(smd.SquareLoss):
    """Its slope is not that of its value, so no solver can settle."""

    def slope(self, prediction, target):
        return prediction - target - 3


LOSSES = [
    smd.SquareLoss(),
    smd.HuberLoss(0.5),
    smd.LogCoshLoss(),
    smd.QuarticLoss(),
    smd.AbsoluteLoss(),
    smd.LogisticLoss(),
    smd.HingeLoss(),
    InsensitiveLoss(),
    ExponentialLoss(),
]
EVERYWHERE, EUCLIDEAN = Unconstrained(), smd.Euclidean()
# Each set in the plane, with the range of u₀, and the range of u₁ given u₀.
SETS = {
    "everywhere": (EVERYWHERE, (-9, 9), lambda first: (-9, 9)),
    "simplex": (smd.Simplex(), (0, 1), lambda first: (1 - first, 1 - first)),
    "small ball": (smd.Ball(0.5), (-0.5, 0.5), lambda a: np.sqrt(0.25 - a * a) * np.array([-1, 1])),
    "large ball": (smd.Ball(1e6), (-9, 9), lambda first: (-9, 9)),
    "box": (smd.Box(-0.2, 0.4), (-0.2, 0.4), lambda first: (-0.2, 0.4)),
    "half strip": (smd.Box([-np.inf, 0.1], [0.3, 2]), (-9, 0.3), lambda first: (0.1, 2)),
}


def best(X, y, loss, region=EVERYWHERE, counts=None, psi=EUCLIDEAN):
    counts = np.ones(len(y), int) if counts is None else counts
    return hindsight.best_fixed_point(X, np.asarray(y), counts, loss, psi, region)


def noisy_signs(n_rows, size):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n_rows, size))
    y = np.sign(X @ np.linspace(1, -0.5, size) + rng.standard_normal(n_rows))
    return X, y, rng.integers(4, size=n_rows)


def least_on(interval, function):
    return optimize.fminbound(function, *interval, xtol=1e-10, full_output=True)[1]


@pytest.mark.parametrize("name", SETS)
@pytest.mark.parametrize("loss", LOSSES, ids=repr)
def test_matches_nested_line_searches_in_the_plane(loss, name):
    region, firsts, seconds = SETS[name]
    X, y, counts = noisy_signs(40, 2)

    def total(*u):
        return counts @ loss.value(X @ u, y)

    searched = least_on(firsts, lambda a: least_on(seconds(a), lambda b: total(a, b)))
    u = best(X, y, loss, region, counts)
    low, high = seconds(u[0])
    assert firsts[0] <= u[0] <= firsts[1] and low - 1e-12 <= u[1] <= high + 1e-12
    assert total(*u) == pytest.approx(searched, rel=1e-6)


@pytest.mark.parametrize(
    "loss", [smd.SquareLoss(), smd.QuarticLoss(), smd.AbsoluteLoss()], ids=repr
)
@pytest.mark.parametrize(("x_scale", "y_scale"), [(1e-9, 1e-9), (1e9, 1e9), (1e8, 1e-8), (1e-8, 1)])
@pytest.mark.parametrize("make_set", [smd.Ball, lambda size: smd.Box(-size / 3, np.inf)])
def test_scales_with_the_data(loss, x_scale, y_scale, make_set):
    X, y, counts = noisy_signs(60, 6)
    ratio = y_scale / x_scale
    scaled = best(X * x_scale, y * y_scale, loss, make_set(0.4 * ratio), counts)
    assert_allclose(scaled / ratio, best(X, y, loss, make_set(0.4), counts), atol=1e-5)


@pytest.mark.parametrize(
    "loss", [smd.SquareLoss(), smd.LogisticLoss(), smd.AbsoluteLoss()], ids=repr
)
def test_columns_may_differ_in_scale_and_be_nearly_dependent(loss):
    X, y, counts = noisy_signs(80, 4)
    mixing = (np.ones((4, 4)) + 1e-6 * np.eye(4)) * [1e-8, 1, 1e4, 1e9]
    mixed = best(X @ mixing, y, loss, counts=counts)
    assert_allclose(mixing @ mixed, best(X, y, loss, counts=counts), atol=1e-6)


@pytest.mark.parametrize("region", [EVERYWHERE, smd.Simplex(), smd.Ball(0.3)], ids=repr)
@pytest.mark.parametrize("loss", [smd.SquareLoss(), smd.LogisticLoss(), smd.HingeLoss()], ids=repr)
def test_large_sparse_integer_matrices_give_the_dense_loss(loss, region, monkeypatch):
    monkeypatch.setattr(hindsight, "_MOST_ENTRIES_MADE_DENSE", 0)
    X, y, counts = noisy_signs(80, 5)
    X = X.astype(np.int8) * np.int8([1, 1, 0, 1, 1])
    points = [best(form, y, loss, region, counts) for form in (sparse.csr_array(X), 1.0 * X)]
    found, expected = (counts @ loss.value(X @ u, y) for u in points)
    assert found == pytest.approx(expected, rel=1e-6)


def test_the_domain_of_the_entropy_gives_non_negative_least_squares():
    X, y, _ = noisy_signs(50, 12)
    expected = optimize.nnls(X, y)[0]
    assert expected.min() == 0
    assert_allclose(best(X, y, smd.SquareLoss(), psi=smd.NegativeEntropy()), expected, atol=1e-7)


@pytest.mark.parametrize("region", [EVERYWHERE, smd.Ball(50), smd.Box(-9, 9)], ids=repr)
@pytest.mark.parametrize("loss", [smd.SquareLoss(), smd.QuarticLoss(), smd.HingeLoss()], ids=repr)
def test_data_that_can_be_fitted_are_fitted(loss, region):
    X, y, _ = noisy_signs(8, 20)
    assert loss.value(X @ best(X, y, loss, region), y).max() < 1e-8


def test_linear_losses_pick_a_vertex_and_unvisited_rows_do_not_count():
    X, counts = np.array([[1, 2, 3], [9, -9, 0], [2, 0, 1]]), np.array([3, 0, 1])
    assert_allclose(best(X, np.zeros(3), smd.LinearLoss(), smd.Simplex(), counts), [1, 0, 0])
    assert_allclose(best(X, np.zeros(3), smd.SquareLoss(), smd.Box(1, 2), 0 * counts), [1, 1, 1])


@pytest.mark.parametrize(
    "loss", [smd.LogisticLoss(), ExponentialLoss(), smd.LinearLoss()], ids=repr
)
@pytest.mark.parametrize("scale", [1e-9, 1, 1e9])
def test_one_separating_direction_leaves_no_minimum(loss, scale):
    X, y = scale * np.array([[1, 0], [1, 0], [0, -1]]), [1, -1, -1]
    with pytest.raises(ValueError, match=r"comparator.*bounded constraint"):
        best(X, y, loss)


def test_a_bound_on_the_separating_direction_restores_the_minimum():
    X, y = np.array([[1, 0], [1, 0], [1, 0], [0, 1]]), [1, 1, -1, 1]
    assert_allclose(best(X, y, smd.LogisticLoss(), smd.Box(-np.inf, 3)), [np.log(2), 3], atol=1e-6)


def test_a_solver_that_does_not_settle_is_reported():
    X, y, _ = noisy_signs(10, 2)
    with pytest.raises(ValueError, match=r"comparator.*did not reach"):
        best(X + 1, y, InconsistentLoss())
