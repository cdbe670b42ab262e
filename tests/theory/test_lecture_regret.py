"""The references of the regret notebook, against searches and cases worked by hand."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import smdrepro as smd
from smdrepro.theory.lecture import games
from smdrepro.theory.lecture.geometry import Geometry
from smdrepro.theory.lecture.lemmas import Steps

BALL = Geometry("ball", smd.Euclidean(), smd.Ball(2), 2)
BOX = Geometry("box", smd.Hypentropy(0.5), smd.Box(-3, 3), 2)
ENTROPY = Geometry("entropy", smd.NegativeEntropy(), smd.Simplex(), 8)
POWER = Geometry("power", smd.QNorm(1.5), smd.Simplex(), 2)


@pytest.mark.parametrize("geometry", [BALL, BOX, POWER], ids=lambda geometry: geometry.name)
def test_random_points_stay_in_the_set_and_reach_its_lowest_values(geometry):
    rng = np.random.default_rng(0)
    points, directions = geometry.random_points(rng, 5000), rng.standard_normal((6, 2))
    assert geometry.overstep(points).max() < 1e-14 < geometry.overstep(1.01 * points).max()
    assert_allclose(geometry.lowest_value(directions), (points @ directions.T).min(0), atol=1e-3)


@pytest.mark.parametrize(
    ("geometry", "norm", "dual"), [(BALL, 2, 2), (ENTROPY, 1, np.inf), (POWER, 1.5, 3)]
)
def test_aligned_vectors_attain_the_norm(geometry, norm, dual):
    r = np.random.default_rng(1).standard_normal(geometry.size)
    v = geometry.aligned(r)
    assert_allclose([v @ r, np.linalg.norm(v, dual)], [np.linalg.norm(r, norm), 1])


def test_pinskers_inequality_is_tight_at_the_flattest_pair():
    assert ENTROPY.curvature_ratio(*ENTROPY.flattest_pair()) == pytest.approx(1, abs=1e-6)


def test_the_lemmas_tell_a_projected_step_from_one_that_stops_short():
    # From (1, 0), the push (−3, 0) leads to (4, 0), whose projection is (2, 0).
    before, push, rival = (np.array([point] * 2) for point in ([1.0, 0], [-3.0, 0], [0.0, 2]))
    steps = Steps(BALL, before, push, np.array([[2.0, 0], [1.5, 0]]), rival)
    assert_allclose(steps.optimality_gap(), [0, 2.5 * 0.5])
    assert_allclose(steps.allowance_used(), np.array([-3 - 2.5 + 4, -3 - 2.5 + 3.125]) / 4.5)
    assert_allclose(steps.holder_young_chain(), [[3, 1.5], [3, 1.5], [5, 4.625]])


def test_collected_steps_are_those_of_exponential_weights():
    rng = np.random.default_rng(2)
    steps = Steps.collect(ENTROPY, rng, 5, [games.random_game(ENTROPY, rng, 7, 0.5, 0.5)])
    weights = steps.before * np.exp(-steps.push)
    assert steps.after.shape == (12, 8)
    assert_allclose(steps.after, weights / weights.sum(axis=1, keepdims=True))
    assert steps.three_point_error().max() < 1e-12 < steps.three_point_error(swapped=True).min()


def test_the_adaptive_adversary_opposes_the_moves_of_the_replayed_game():
    game = games.adaptive_game(ENTROPY, np.random.default_rng(3), 50, 0.5, 0.5)
    path = game.track.iterates[:-1]
    # Some one point is above every weight that was raised, and below every weight that was cut.
    highest_raised = np.where(game.gradients < 0, path, 0).max(axis=0)
    lowest_cut = np.where(game.gradients > 0, path, 1).min(axis=0)
    assert np.all(highest_raised < lowest_cut)
    assert_allclose(np.abs(game.gradients), 1)


@pytest.mark.parametrize("power", [0, 0.5])
def test_both_bounds_on_a_learner_that_is_first_misled(power):
    game = games.Game(ENTROPY, games.one_good_expert(3, 8) * [[-1], [1], [1]], 0.5, power)
    etas = 0.5 / np.array([1, 2, 3]) ** power
    farthest = np.log(1 + 7 * np.e) if power else np.log(8)
    assert game.printed_bound()[-1] == pytest.approx(np.log(8) + etas @ etas / 2)
    assert game.corrected_bound()[-1] == pytest.approx(farthest / etas[-1] + etas.sum() / 2)


def test_closed_form_regrets_match_plain_loops():
    losses, step = games.one_good_expert(40, 5), 0.03
    weights = np.exp(-step * (losses.cumsum(axis=0) - losses))
    entropy = (np.vecdot(weights, losses) / weights.sum(axis=1) + 1).sum()
    x, euclidean = np.full(5, 0.2), 0
    for loss in losses:
        euclidean += x @ loss + 1
        x = np.clip(x - step * (loss - loss.mean()), 0, 1)
    assert games.entropy_regret_to_one_expert(40, 5, step) == pytest.approx(entropy)
    assert games.euclidean_regret_to_one_expert(40, 5, step) == pytest.approx(euclidean)
