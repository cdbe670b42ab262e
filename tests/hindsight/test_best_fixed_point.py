"""The comparator, against searches and closed forms that share no code with it."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, sparse

import smdrepro as smd
from smdrepro import hindsight
from smdrepro.parts.constraints.unconstrained import Unconstrained

# Two kinks, neither at the target.
INSENSITIVE = smd.custom_loss(
    lambda f, y: max(abs(f - y) - 0.3, 0),
    lambda f, y: np.sign(f - y) if abs(f - y) > 0.3 else 0,
    name="Insensitive",
)
LOSSES = [
    smd.SquareLoss(),
    smd.HuberLoss(0.5),
    smd.LogCoshLoss(),
    smd.QuarticLoss(),
    smd.AbsoluteLoss(),
    smd.LogisticLoss(),
    smd.HingeLoss(),
    INSENSITIVE,
    smd.ExponentialLoss(),
]
EVERYWHERE, EUCLIDEAN = Unconstrained(), smd.Euclidean()
# Each set in the plane, with the range of u₀, and the range of u₁ given u₀.
SETS = {
    "everywhere": (EVERYWHERE, (-9, 9), lambda first: (-9, 9)),
    "simplex": (smd.Simplex(), (0, 1), lambda first: (1 - first, 1 - first)),
    "small ball": (smd.Ball(0.5), (-0.5, 0.5), lambda a: np.sqrt(0.25 - a * a) * np.array([-1, 1])),
    "large ball": (smd.Ball(1e6), (-9, 9), lambda first: (-9, 9)),
    "ℓ₁ ball": (smd.L1Ball(0.5), (-0.5, 0.5), lambda a: (abs(a) - 0.5, 0.5 - abs(a))),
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
    monkeypatch.setattr(hindsight.best_point, "_MOST_ENTRIES_MADE_DENSE", 0)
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
    "loss", [smd.LogisticLoss(), smd.ExponentialLoss(), smd.LinearLoss()], ids=repr
)
@pytest.mark.parametrize("scale", [1e-9, 1, 1e9])
def test_one_separating_direction_leaves_no_minimum(loss, scale):
    X, y = scale * np.array([[1, 0], [1, 0], [0, -1]]), [1, -1, -1]
    with pytest.raises(ValueError, match=r"comparator.*bounded constraint"):
        best(X, y, loss)


def test_a_bound_on_the_separating_direction_restores_the_minimum():
    X, y = np.array([[1, 0], [1, 0], [1, 0], [0, 1]]), [1, 1, -1, 1]
    assert_allclose(best(X, y, smd.LogisticLoss(), smd.Box(-np.inf, 3)), [np.log(2), 3], atol=1e-6)


def test_a_point_that_cannot_be_certified_is_refused(monkeypatch):
    monkeypatch.setattr(hindsight.solver, "_MOST_NEWTON_STEPS", 1)
    X, y, _ = noisy_signs(30, 2)
    with pytest.raises(ValueError, match=r"comparator.*did not reach"):
        best(X, y, smd.LogisticLoss())


@pytest.mark.parametrize("loss", [smd.AbsoluteLoss(), smd.HuberLoss(1), smd.SquareLoss()], ids=repr)
@pytest.mark.parametrize("region", [EVERYWHERE, smd.Box(-5, 5)], ids=repr)
def test_one_huge_row_does_not_hide_the_others(loss, region):
    X = np.random.default_rng(0).standard_normal((40, 3))
    X[0] *= 1e10
    assert_allclose(best(X, X @ [1, -2, 3], loss, region), [1, -2, 3], rtol=1e-5)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("loss", [smd.SquareLoss(), smd.LogisticLoss(), smd.HingeLoss()], ids=repr)
@pytest.mark.parametrize("closeness", [1e-5, 1e-9])
def test_a_far_point_along_collinear_columns_never_escapes(closeness, loss, form, monkeypatch):
    monkeypatch.setattr(hindsight.best_point, "_MOST_ENTRIES_MADE_DENSE", 0)
    X, y, _ = noisy_signs(80, 2)
    mixed = np.c_[X[:, 1], X[:, 1] + closeness * X[:, 0]]
    try:
        u = best(form(mixed), y, loss, smd.Box(-1e12, 1e12))
    except ValueError as refusal:
        assert "certify" in str(refusal) and form is sparse.csr_array
    else:
        least = loss.value(X @ best(X, y, loss), y).sum()
        assert loss.value(mixed @ u, y).sum() == pytest.approx(least, rel=1e-5)


def test_a_loss_that_is_not_convex_is_refused():
    cauchy = smd.custom_loss(
        lambda f, y: math.log1p((f - y) ** 2) / 2, lambda f, y: (f - y) / (1 + (f - y) ** 2)
    )
    X, y, _ = noisy_signs(30, 2)
    for unit in (1e-12, 1, 1e12):
        with pytest.raises(ValueError, match=r"comparator is needed.*not convex"):
            best(X, unit * y, cauchy)


def test_absolute_deviations_match_a_linear_programme():
    X, _, _ = noisy_signs(2000, 30)
    y = X.sum(axis=1) + np.random.default_rng(1).standard_cauchy(2000)
    dual = optimize.milp(-y, bounds=(-1, 1), constraints=(X.T, 0, 0))
    assert abs(X @ best(X, y, smd.AbsoluteLoss()) - y).sum() == pytest.approx(-dual.fun, rel=1e-9)


@pytest.mark.parametrize("index_type", [np.int32, np.int64])
def test_a_sparse_matrix_too_large_to_factor_matches_lsqr(index_type):
    rng = np.random.default_rng(0)
    places = rng.integers([6000, 1500], size=(40_000, 2)).T.astype(index_type)
    X, y = sparse.csr_array((rng.standard_normal(40_000), tuple(places))), rng.random(6000)
    expected = sparse.linalg.lsqr(X, y, atol=1e-14, btol=1e-14)[0]
    assert_allclose(best(X, y, smd.SquareLoss()), expected, atol=1e-8)


class HalfSpace:
    """Σw ≤ 0.1, with only the descriptions that every set has."""

    is_box = False

    def bounds(self, size):
        return np.full(size, -np.inf), np.full(size, np.inf)

    def nearest(self, w):
        return w - max(w.sum() - 0.1, 0) / len(w)

    def linear_minimiser(self, direction, tie):
        return np.where(direction == 0, tie, np.copysign(np.inf, -direction))


def test_an_unknown_set_is_not_taken_for_all_of_space():
    X, y, _ = noisy_signs(50, 3)
    system = np.block([[X.T @ X, np.ones((3, 1))], [np.ones(3), 0]])
    *expected, multiplier = np.linalg.solve(system, np.r_[X.T @ y, 0.1])
    assert multiplier > 0
    u = best(X, y, smd.SquareLoss(), HalfSpace())
    assert u.sum() == pytest.approx(0.1, abs=1e-14)
    assert np.sum((X @ u - y) ** 2) == pytest.approx(np.sum((X @ expected - y) ** 2), rel=1e-7)


def test_the_set_is_cut_by_the_domain_of_the_potential():
    X, psi = np.array([[3.0, -1.0, 0.5]]), smd.NegativeEntropy()
    assert_allclose(best(X, [0], smd.LinearLoss(), smd.L1Ball(2), psi=psi), [0, 2, 0], atol=1e-7)
