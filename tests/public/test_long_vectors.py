"""Vectors and tables that are long enough to be cut into pieces for threads."""

import pickle

import naive
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import smdrepro as smd

POTENTIALS = [smd.Euclidean(), smd.QNorm(1.7), smd.NegativeEntropy()]


def vectors(size):
    return np.random.default_rng(0).uniform(0.5, 1.5, (3, size))


@pytest.mark.parametrize("size", [70_001, 270_001])
@pytest.mark.parametrize("psi", POTENTIALS, ids=repr)
def test_maps_and_learner(psi, size):
    (w, v, grad), (_, mirror, inverse) = vectors(size), naive.formulas(psi)
    assert smd.bregman(psi, w, v) == pytest.approx(naive.bregman(psi, w, v), rel=1e-10)
    assert_allclose(smd.mirror_step(psi, w, grad, 0.1), inverse(mirror(w) - 0.1 * grad), 1e-13)
    learner = smd.Learner(psi, w, 0.1)
    for count in (1, 2, 3):
        learner.update(grad)
        assert_allclose(learner.w, inverse(mirror(w) - 0.1 * count * grad), 1e-9)


@pytest.mark.parametrize("constraint", [None, smd.Box(0.5, 2)], ids=repr)
def test_a_learner_shares_no_memory_and_survives_a_bad_gradient(constraint):
    w, _, grad = vectors(270_001)
    learner = smd.Learner(smd.Euclidean(), w, 0.1, constraint=constraint)
    learner.update(grad)
    with pytest.raises(ValueError, match="grad must be finite"):
        learner.update(np.append(grad[1:], np.nan))
    restored, first, second = pickle.loads(pickle.dumps(learner)), learner.w, learner.w
    assert_array_equal([first, second], [restored.w] * 2)
    first[:] = second[:] = 0
    for either in (learner, restored):
        either.update(grad)
    assert_array_equal(learner.w, restored.w)
    assert_allclose(learner.w, np.maximum(w - 0.2 * grad, 0.5 if constraint else -1), 1e-14)
    assert not first.any()


@pytest.mark.parametrize("shape", [(90_001, 7), (41, 20_003), (700, 131, 5), (3, 60_001, 5)])
def test_the_comparator_of_a_long_game(shape):
    gradients = np.random.default_rng(0).standard_normal(shape)
    totals = gradients.sum(axis=-2)
    expected = -totals / np.linalg.norm(totals, axis=-1, keepdims=True)
    assert_allclose(smd.regret(gradients, constraint=smd.Ball(1)).comparator, expected, atol=1e-12)
