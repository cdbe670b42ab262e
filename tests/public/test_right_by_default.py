"""Ordinary inputs on which a careless default gives a wrong answer with no warning."""

import itertools
import math
from collections import Counter

import numba
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from problems import problem
from scipy import stats
from sklearn.datasets import load_diabetes

import smdrepro as smd

POSITIVE = dict(domain=(0, math.inf))
ROOT = smd.custom_potential(
    lambda w: -2 * math.sqrt(w), lambda w: -1 / math.sqrt(w), lambda z: 1 / z**2, **POSITIVE
)
OWN_BURG = smd.custom_potential(
    lambda w: -math.log(w), lambda w: -1 / w, lambda z: -1 / z, **POSITIVE
)
THIRDS = np.full(3, 1 / 3)


class Renamed(smd.NegativeEntropy):
    pass


@pytest.mark.parametrize("gradient", [(-5, 0, 0), (0, 5, 5)])
def test_a_dual_beyond_the_mirror_maps_range_is_brought_back_to_the_simplex(gradient):
    found = smd.mirror_step(ROOT, THIRDS, gradient, 1, smd.Simplex())
    assert_allclose(found, [0.945, 0.028, 0.028], atol=6e-4)


@pytest.mark.parametrize("psi", [OWN_BURG, smd.Burg()], ids=repr)
@pytest.mark.parametrize("size", [3, 1e3, 1e12, 1e100])
def test_burg_on_the_simplex(psi, size):
    w = smd.mirror_step(psi, THIRDS, [-size, 0, 0], 1, smd.Simplex())
    assert w.sum() == pytest.approx(1, abs=1e-13)
    assert 1 / w[1] - 1 / w[0] == pytest.approx(size, rel=1e-10)


def test_on_a_box_it_stops_at_the_wall_and_with_no_set_it_is_an_error():
    box = smd.Box(0.1, 5)
    assert smd.mirror_step(ROOT, [1], [-3], 1, box) == 5
    assert smd.regret([[-3]], potential=ROOT, constraint=box, step=1, w0=[1]).w == pytest.approx(5)
    with pytest.raises(ValueError, match="left the range of the mirror map"):
        smd.mirror_step(ROOT, [1], [-3], 1)
    with pytest.raises(ValueError, match="left the range of the mirror map"):
        smd.inverse_mirror_map(ROOT, 2)
    with pytest.raises(smd.DivergenceError):
        smd.Learner(ROOT, [1], 1).update([-3])


def test_a_subclass_of_the_entropy_steps_on_the_simplex():
    found = smd.mirror_step(Renamed(), THIRDS, [1, 0, 0], math.log(2), smd.Simplex())
    assert_allclose(found, [0.2, 0.4, 0.4])


def test_a_projection_that_cannot_reach_the_set_is_an_error():
    with pytest.raises(OverflowError):  # Beside 1e20, no float is the dual of a weight of ⅓.
        smd.project(smd.ElasticNet(1e20), [1, 2, 3], smd.Simplex())


def test_running_sums_in_float32_keep_their_digits():
    options = dict(record=["average", "online_loss"], record_at=[1e8], dtype=np.float32, w0=[0.7])
    history = smd.run([[0.0]], [0.3], step=0.1, n_steps=1e8, **options).history
    assert history.average.dtype == np.float32
    assert (history.average.item(), history.online_loss.item()) == pytest.approx(
        (0.7, 4.5e6), rel=3e-7
    )


def test_a_float32_start_whose_dual_underflows_is_kept():
    options = dict(potential=smd.QNorm(10), dtype=np.float32)
    first = smd.run([[0.0]], [0.0], w0=[1e-6], **options)
    for result in (first, smd.run([[0.0]], [0.0], resume=first)):
        assert result.w.dtype == np.float32
        assert result.w == pytest.approx(1e-6, rel=1e-6)


def wide_normal():
    rng = np.random.default_rng(0)
    return rng.standard_normal((1000, 500)), rng.standard_normal(1000)


@pytest.mark.parametrize(
    "data", [wide_normal, lambda: load_diabetes(return_X_y=True, scaled=False)]
)
@pytest.mark.parametrize("psi", [smd.Euclidean(), smd.QNorm(1.5), smd.QNorm(3)], ids=repr)
def test_the_default_step_is_stable_on_the_data_given(data, psi):
    X, y = data()
    result = smd.run(X, y, potential=psi)
    assert result.step < 0.01
    assert np.mean((X @ result.w - y) ** 2) <= 4 * np.mean(y**2)
    assert_array_equal(result.w, smd.run(X, y, potential=psi, step=result.step).w)


@pytest.mark.parametrize("psi", [smd.Euclidean(), smd.QNorm(1.1), smd.NegativeEntropy()], ids=repr)
@pytest.mark.parametrize("size", [5, 100])
def test_the_default_step_stays_where_it_is_stable(psi, size):
    X = np.random.default_rng(0).standard_normal((50, size))
    assert smd.run(X, X[:, 0], potential=psi, n_steps=1000).step == 0.01


def test_a_blow_up_is_divergence_before_it_overflows_unless_it_recovers():
    with pytest.raises(smd.DivergenceError):
        smd.run(*wide_normal(), step=0.01)
    result = smd.run(
        [[1.0]], [1.0], step=30.5, schedule=smd.PowerDecay(1), n_steps=99, record="iterates"
    )
    assert abs(result.history.iterates).max() > 1e6
    assert result.w == pytest.approx(1)


@pytest.mark.parametrize("n_rows", [2, 9, 25, 49, 81])
def test_half_of_the_shuffles_are_odd(n_rows):
    orders = smd.sample_order("shuffle", n_rows, n_rows, rng=0, n_runs=2000)
    assert_array_equal(np.sort(orders), np.tile(np.arange(n_rows), (2000, 1)))
    inversions = np.triu(orders[:, :, None] > orders[:, None, :]).sum(axis=(1, 2))
    assert stats.binomtest(int(np.sum(inversions % 2)), 2000).pvalue > 1e-4


@pytest.mark.parametrize("n_rows", [3, 4, 7])
def test_every_shuffle_is_as_likely(n_rows):
    passes = smd.sample_order("shuffle", n_rows, n_rows * 200_000, rng=1).reshape(-1, n_rows)
    counts = Counter(map(tuple, passes.tolist()))
    assert stats.chisquare([counts[x] for x in itertools.permutations(range(n_rows))]).pvalue > 1e-4


@pytest.mark.parametrize(
    "loss",
    [
        smd.AbsoluteLoss(),
        smd.LogCoshLoss(),
        smd.HuberLoss(0.5),
        smd.custom_loss(
            lambda f, y: math.log1p((f - y) ** 2) / 2, lambda f, y: (f - y) / (1 + (f - y) ** 2)
        ),
    ],
    ids=repr,
)
def test_a_bounded_slope_is_not_taken_for_a_fit(loss):
    result = smd.run([[1.0]], [11.0], loss=loss, step=0.1, tol=1, n_steps=9999)
    assert result.converged
    assert abs(result.w - 11) < 2.6  # Where the last of these losses is 1.


def test_resume_keeps_the_earlier_settings_unless_told_otherwise():
    X, y = problem(7, 3)
    options = dict(
        step=0.3, loss=smd.HuberLoss(0.2), schedule=smd.PowerDecay(0.5), order="iid", rng=1
    )
    options |= dict(potential=smd.QNorm(1.5), constraint=smd.Box(-0.01, 1), intercept=True)
    first = smd.run(X, y, n_steps=5, **options)
    assert_array_equal(smd.run(X, y, resume=first).w, smd.run(X, y, n_steps=12, **options).w)
    assert smd.run(X, y, resume=first, constraint=None, n_steps=99).w.min() < -0.01


def test_the_maps_work_inside_prange_and_a_bad_row_is_nan():
    @numba.njit(parallel=True)
    def steps(psi, w, gradients):
        found, values = np.empty_like(gradients), np.empty(len(gradients))
        for row in numba.prange(len(gradients)):
            found[row] = smd.mirror_step(psi, w, gradients[row], 0.1)
            values[row] = smd.potential_value(psi, found[row])
        return found, values

    psi, gradients = smd.QNorm(1.7), problem(8, 3)[0]
    expected = smd.mirror_step(psi, THIRDS, gradients, 0.1)
    gradients[[0, 7], 1] = expected[[0, 7]] = np.nan
    found, values = steps(psi, THIRDS, gradients)
    assert_allclose(found, expected)
    assert_allclose(values, np.sum(abs(expected) ** 1.7, axis=1) / 1.7)


def test_pandas_takes_a_part_for_one_value():
    assert repr(pd.DataFrame({"psi": [smd.QNorm(3)]})).endswith("QNorm(3.0)")


def test_row_indices_are_resumed_only_on_data_of_the_same_length():
    X, y = problem(9, 3)
    first = smd.run(X[:4], y[:4], step=0.3, order=[3, 1])
    assert smd.run(X[:4], y[:4], resume=first).n_steps == 2
    assert_array_equal(smd.run(X, y, resume=first).w, smd.run(X, y, step=0.3, w0=first.w).w)
