"""Identities and inequalities that must hold at any points."""

import naive
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose
from problems import POTENTIALS
from scipy.stats import chisquare

import smdrepro as smd

seeded = settings(max_examples=60, deadline=None, derandomize=True, database=None)
SIZE = 5
potentials = st.sampled_from(POTENTIALS)
positive = arrays(float, SIZE, elements=st.floats(0.01, 3))
signed = arrays(float, SIZE, elements=st.floats(-3, 3))
on_simplex = positive.map(lambda w: w / w.sum())

STRONGLY_CONVEX = [
    (smd.Euclidean(), smd.Ball(2)),
    (smd.NegativeEntropy(), smd.Simplex()),
    (smd.NegativeEntropy(), smd.Box(0, 2)),
    (smd.SquaredQNorm(1.3), smd.Simplex()),
    (smd.QNorm(1.5), smd.Simplex()),
    (smd.QNorm(1.5), smd.Box(-1, 2)),
    (smd.QNorm(3), smd.Box(0.5, 2)),
    (smd.Hypentropy(0.3), smd.Simplex()),
    (smd.Hypentropy(0.3), smd.Box(-1, 2)),
    (smd.ElasticNet(0.5), smd.Box(-1, 2)),
]


@seeded
@given(potentials, positive)
def test_the_inverse_inverts(psi, w):
    assert_allclose(smd.inverse_mirror_map(psi, smd.mirror_map(psi, w)), w, rtol=1e-13)


@seeded
@given(potentials, positive, positive, positive)
def test_three_points(psi, x, y, z):
    left = smd.bregman(psi, z, x) + smd.bregman(psi, x, y) - smd.bregman(psi, z, y)
    mirror = naive.formulas(psi)[1]
    assert left == pytest.approx((mirror(y) - mirror(x)) @ (z - x), abs=1e-12)


@seeded
@given(potentials, on_simplex, on_simplex, signed)
def test_a_constrained_step_beats_every_other_point(psi, w, other, grad):
    new = smd.mirror_step(psi, w, grad, 0.5, smd.Simplex())
    objective = [
        0.5 * grad @ u + naive.bregman(psi, u, w) for u in (new, 0.99 * new + 0.01 * other)
    ]
    assert new.sum() == pytest.approx(1, abs=1e-13)
    assert objective[0] <= objective[1] + 1e-13


@pytest.mark.parametrize(("psi", "region"), STRONGLY_CONVEX, ids=repr)
@seeded
@given(w=positive, v=positive)
def test_the_stated_strong_convexity_holds(psi, region, w, v):
    w, v = smd.project(smd.Euclidean(), [w, v], region).clip(min=1e-9)
    modulus, norm = smd.strong_convexity(psi, region, SIZE)
    assert naive.bregman(psi, w, v) >= modulus / 2 * np.linalg.norm(w - v, norm) ** 2 - 1e-8


@pytest.mark.parametrize(("psi", "region"), STRONGLY_CONVEX[:4] + STRONGLY_CONVEX[-1:], ids=repr)
@seeded
@given(
    gradients=arrays(float, (12, SIZE), elements=st.floats(-2, 2)),
    schedule=st.none() | arrays(float, 12, elements=st.floats(0.05, 3)),
)
def test_regret_stays_under_its_bound_for_any_steps(psi, region, gradients, schedule):
    track = smd.regret(
        gradients, potential=psi, constraint=region, schedule=schedule, keep_iterates=True
    )
    losses = np.einsum("tj,tj->t", gradients, track.iterates[:-1] - track.comparator)
    assert_allclose(track.regret, losses.cumsum(), atol=1e-12)
    assert np.all(track.regret <= track.bound + 1e-12)
    assert np.all(gradients.sum(0) @ (track.iterates - track.comparator).T >= -1e-12)


@seeded
@given(st.integers(1, 6000), st.integers(0, 2**32))
def test_each_shuffled_pass_visits_every_row_once(n_rows, seed):
    passes = smd.sample_order("shuffle", n_rows, 2 * n_rows, rng=seed).reshape(2, n_rows)
    assert (np.sort(passes) == np.arange(n_rows)).all()


@pytest.mark.parametrize(("order", "n_rows"), [("iid", 7), *(("shuffle", n) for n in (3, 10, 70))])
def test_consecutive_rows_are_uniform_over_the_possible_pairs(order, n_rows):
    first, second = smd.sample_order(order, n_rows, 2, rng=0, n_runs=100_000).T
    counts = np.bincount(first * n_rows + second, minlength=n_rows**2).reshape(n_rows, n_rows)
    possible = counts.ravel() if order == "iid" else counts[~np.eye(n_rows, dtype=bool)]
    assert chisquare(possible).pvalue > 1e-4
