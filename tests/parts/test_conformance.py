"""Every part is found here by itself, and checked against numerical derivatives and SciPy.

Nothing below knows any part's formulas, so a new part needs no new line.
"""

import inspect
import itertools
import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize

import smdrepro as smd

SIZE = 4


class FermiDirac(smd.Potential):
    """A user's own, with nothing but the three formulas."""

    lowest, highest = 0, 1

    def value(self, w):
        return np.where(w > 0, w * np.log(w), 0.0) + np.where(w < 1, (1 - w) * np.log1p(-w), 0.0)

    def mirror(self, w):
        return np.log(w) - np.log1p(-w)

    def primal(self, z):
        return 1 / (1 + np.exp(-z))


class DoubledEntropy(smd.NegativeEntropy):
    """It must not inherit the shortcuts of the formulas that it replaces."""

    def value(self, w):
        return 2 * super().value(w)

    def mirror(self, w):
        return 2 * super().mirror(w)

    def primal(self, z):
        return super().primal(z / 2)


def example(kind):
    """An object of this class, with the first arguments that it accepts."""
    count = len(inspect.signature(kind).parameters)
    for arguments in itertools.permutations([0.1, 0.7, 1.7] if count > 1 else [0.7, 1.7], count):
        try:
            return kind(*arguments)
        except ValueError:
            pass
    raise AssertionError(f"no example of {kind}")


def every(family):
    public = (getattr(smd, name) for name in smd.__all__)
    kinds = [x for x in public if isinstance(x, type) and issubclass(x, family) and x is not family]
    return [example(kind) for kind in kinds if not kind.__name__.startswith("Custom")]


OWN_TSALLIS = smd.custom_potential(
    lambda w: -2 * math.sqrt(w),
    lambda w: -1 / math.sqrt(w),
    lambda z: 1 / z**2,
    domain=(0, math.inf),
)
POTENTIALS = [*every(smd.Potential), FermiDirac(), DoubledEntropy(), OWN_TSALLIS]
PAIRS = [
    (psi, region) for psi in POTENTIALS for region in every(smd.Constraint) if region.supports(psi)
]
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def inside(psi, *shape, seed=0):
    return np.random.default_rng(seed).uniform(
        max(psi.lowest + 0.05, -1), min(psi.highest, 1) - 0.05, shape
    )


def test_the_search_finds_them():
    assert {"Burg()", "Tsallis(0.7)", "QNorm(1.7)"} <= set(map(repr, POTENTIALS))
    assert {"L1Ball", "Simplex", "Box", "Ball"} <= {type(region).__name__ for _, region in PAIRS}


@pytest.mark.parametrize("psi", POTENTIALS, ids=repr)
def test_a_potentials_maps_are_its_gradient_and_the_inverse(psi):
    w, v = inside(psi, 2, SIZE)
    z = smd.mirror_map(psi, v)
    assert_allclose(
        z, optimize.approx_fprime(v, lambda u: smd.potential_value(psi, u)), rtol=1e-5, atol=1e-6
    )
    assert_allclose(smd.inverse_mirror_map(psi, z), v, rtol=1e-12)
    definition = smd.potential_value(psi, w) - smd.potential_value(psi, v) - z @ (w - v)
    assert smd.bregman(psi, w, v) == pytest.approx(definition, rel=1e-10)
    slopes = (psi.primal(z + 1e-6) - psi.primal(z - 1e-6)) / 2e-6
    assert_allclose(psi.primal_slope(z, psi.primal(z)), slopes, rtol=1e-5)


@pytest.mark.parametrize("loss", every(smd.Loss), ids=repr)
def test_a_loss_is_as_it_describes_itself(loss):
    smd.check_loss(loss)
    f = np.linspace(-6, 6, 2400)
    values, slopes = loss.value(f, 1 + 0 * f), loss.slope(f, 1 + 0 * f)
    assert loss.convex == np.all(np.diff(slopes) >= -1e-12)
    assert abs(slopes).max() <= loss.steepest
    assert (np.diff(slopes) / np.diff(f)).max() <= loss.curvature * (1 + 1e-9)
    assert loss.is_linear == np.allclose(values, f)
    assert loss.is_quadratic == np.allclose(values, (f - 1) ** 2 / 2)
    assert loss.is_symmetric == np.allclose(values, loss.value(2 - f, 1 + 0 * f))
    assert loss.misfit(f, 1 + 0 * f)[0] > 3
    step = smd.run([[1.0]], [1.0], loss=loss, w0=[0.3], step=0.1).w
    assert_allclose(step, 0.3 - 0.1 * loss.slope(np.array([0.3]), np.ones(1)))


@pytest.mark.parametrize("link", every(smd.Link), ids=repr)
def test_a_links_slope_is_its_derivative(link):
    a = np.linspace(-4, 4, 9)
    assert_allclose(link.slope(a), (link.value(a + 1e-5) - link.value(a - 1e-5)) / 2e-5, rtol=1e-6)


@pytest.mark.parametrize("region", every(smd.Constraint), ids=repr)
def test_a_set_is_as_it_describes_itself(region):
    directions = np.random.default_rng(0).standard_normal((30, SIZE))
    members = np.array([region.nearest(x) for x in 2 * directions])
    low, high = region.bounds(SIZE)
    assert region.violation(members).max() < 1e-12
    assert np.all((low - 1e-12 <= members) & (members <= high + 1e-12))
    moved = abs(members - 2 * directions).max(axis=1) > 1e-9
    assert np.all(region.violation(2 * directions)[moved] > 0)
    if np.isfinite([low, high]).all():
        best = region.linear_minimiser(directions, members)
        assert region.violation(best).max() < 1e-12
        assert np.all(
            np.sum(best * directions, axis=1) <= (directions @ members.T).min(axis=1) + 1e-12
        )


@pytest.mark.parametrize(
    ("psi", "region"), [x for x in PAIRS if np.isfinite(x[1].extent(SIZE).farthest)], ids=repr
)
def test_steps_are_optimal_and_the_regret_is_under_its_bound(psi, region):
    gradients = (
        np.random.default_rng(1).standard_normal((60, SIZE)) * np.geomspace(0.1, 30, 60)[:, None]
    )
    track = smd.regret(gradients, potential=psi, constraint=region, step=0.3, keep_iterates=True)
    points = np.vstack([track.iterates, track.comparator])
    assert region.violation(points).max() < 1e-9
    assert psi.lowest <= points.min() and points.max() <= psi.highest
    # No mixture of points of the set does better, on a step or on the whole sequence.
    assert np.all(points @ gradients.sum(axis=0) >= track.comparator @ gradients.sum(axis=0) - 1e-4)
    for t in (3, 20):
        w, gradient = track.iterates[t], 9 * gradients[t]

        def cost(u, w=w, gradient=gradient):
            return u @ gradient + smd.bregman(psi, u, np.broadcast_to(w, u.shape))

        found = smd.mirror_step(psi, w, gradient, 1, region)
        assert region.violation(found) < 1e-9
        rivals = found + np.multiply.outer([1e-4, 1e-2, 0.5], points - found)
        assert cost(rivals).min() >= cost(found) - 1e-11
    try:
        convexity = smd.strong_convexity(psi, region, SIZE)
    except smd.NoBoundError:
        return
    assert np.all(track.regret <= track.bound)
    w, v = points[:-2], points[1:-1]
    lower = convexity.modulus / 2 * np.linalg.norm(w - v, convexity.norm, axis=1) ** 2
    assert np.all(smd.bregman(psi, w, v) >= lower * (1 - 1e-9))


def test_mistakes_in_a_part_get_short_errors():
    class Unfinished(smd.Potential):
        def value(self, w):
            return w * w

    class Branching(smd.SquareLoss):
        def slope(self, prediction, target):
            return 1.0 if prediction > target else -1.0

    with pytest.raises(TypeError, match=r"^Unfinished needs the methods value, mirror, primal$"):
        Unfinished()
    with pytest.raises(TypeError, match=r"^a formula .* use np.where$"):
        smd.run([[1.0]], [1.0], loss=Branching())
    with pytest.raises(AttributeError, match="cannot be changed"):
        smd.QNorm(3).q = 4
