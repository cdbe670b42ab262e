"""The duality gap is an upper bound, whatever multipliers it is given."""

import numpy as np
import pytest
from scipy import optimize

import smdrepro as smd
from smdrepro.hindsight.certificate import DualGuess, relative_gap
from smdrepro.hindsight.problem import Problem


@pytest.mark.parametrize("region", [smd.Box(-1, 1), smd.Ball(1), smd.L1Ball(1)], ids=repr)
@pytest.mark.parametrize("loss", [smd.SquareLoss(), smd.AbsoluteLoss(), smd.HingeLoss()], ids=repr)
def test_the_gap_is_at_least_the_excess_loss(loss, region):
    rng = np.random.default_rng(0)
    X, y = rng.standard_normal((20, 1)) + 1, np.sign(rng.standard_normal(20) + 1)
    problem = Problem(X, y, np.full(20, 1 / 20), loss, region, *region.bounds(1))

    def mean_loss(u):
        return loss.value(X[:, 0] * u, y).mean()

    least = optimize.fminbound(mean_loss, -1, 1, xtol=1e-12, full_output=True)[1]
    for u in rng.uniform(-1, 1, (50, 1)):
        slopes = loss.slope(X @ (u + rng.choice([0, 0.3]) * rng.standard_normal()), y)
        guess = DualGuess(slopes, *rng.choice([0, 0.1]) * rng.standard_normal((2, 1)))
        with np.errstate(all="ignore"):
            gap = relative_gap(problem, u, guess)
        assert 1 - least / mean_loss(u) <= gap * (1 + 1e-5) + 1e-12 < np.inf
