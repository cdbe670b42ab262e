"""Small inputs on which similar software has gone wrong."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import smdrepro as smd

ENTROPY = smd.NegativeEntropy()


def test_entropy_on_the_edge_of_its_domain():
    assert smd.bregman(ENTROPY, [0, 1], [0.5, 0.5]) == pytest.approx(math.log(2))
    assert smd.bregman(ENTROPY, [0.5, 0.5], [0, 1]) == math.inf


@pytest.mark.parametrize(
    ("psi", "expected"), [(ENTROPY, 4.3368086886e-19), (smd.QNorm(10), 3.9031278306e-18)]
)
def test_divergence_of_near_points(psi, expected):
    assert smd.bregman(psi, [1 + 2**-30], [1]) == pytest.approx(expected, rel=1e-10, abs=0)


def test_exponential_weights_with_huge_losses():
    found = smd.mirror_step(ENTROPY, [0.5, 0.5], [1000, 1001], 1, smd.Simplex())
    assert_allclose(found, [0.7310585786, 0.2689414214], rtol=1e-9)


def test_a_weight_that_underflowed_comes_back():
    learner = smd.Learner(ENTROPY, [0.5, 0.5], 1, constraint=smd.Simplex())
    learner.update([2000, 0])
    assert learner.w[0] == 0
    learner.update([0, 2000])
    assert_allclose(learner.w, [0.5, 0.5])


@pytest.mark.parametrize("size", [1, 1e300])
def test_the_p_norm_step_from_zero(size):
    assert_allclose(smd.mirror_step(smd.SquaredQNorm(1.1), [0, 0], [-size, 0], 1), [size, 0])


def test_a_step_survives_a_dual_that_is_out_of_range():
    w = [1e40, 1e-40]
    assert_array_equal(smd.mirror_step(smd.QNorm(10), w, [1, 0], 1), w)


def test_euclidean_projection_on_the_simplex():
    found = smd.project(smd.Euclidean(), [0.4, 0.5, 0.6], smd.Simplex())
    assert_allclose(found, np.array([7, 10, 13]) / 30)


def test_divergence_gives_the_step():
    # w_t − 1 = −(−99)ᵗ, so the prediction first passes a thousand times the target at t = 2.
    with pytest.raises(smd.DivergenceError, match="step 2") as caught:
        smd.run([[10]], [10], step=1, n_steps=200)
    assert caught.value.step == math.ceil(math.log(1000, 99))


@pytest.mark.parametrize("n_runs", [3, 40])
def test_in_a_batch_the_other_runs_are_untouched(n_runs):
    steps = np.r_[1, np.full(n_runs - 1, 0.001)]
    with pytest.warns(smd.DivergenceWarning, match=f"1 of {n_runs}") as caught:
        batch = smd.run_batch([[10]], [10], step=steps, n_steps=200)
    assert len(caught) == 1
    assert batch.diverged.tolist() == [True] + [False] * (n_runs - 1)
    assert np.isnan(batch.w[0]).all()
    assert_allclose(batch.w[1:], 1 - 0.9**200)


def test_theorem_13_7_is_tight_once_corrected():
    track = smd.regret(np.ones((100, 1)), constraint=smd.Box(-1, 1), step=0.01)
    assert (track.regret[-1], track.bound[-1]) == pytest.approx((50.5, 50.5))
    assert track.comparator == -1


def test_with_no_strong_convexity_there_is_regret_but_no_bound():
    track = smd.regret(np.eye(2), potential=smd.QNorm(3), constraint=smd.Box(-1, 1))
    assert_allclose(track.regret, [1, 2])
    with pytest.raises(smd.NoBoundError, match="no strong-convexity constant"):
        _ = track.bound
