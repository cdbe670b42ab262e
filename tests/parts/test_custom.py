"""Users' own potentials and losses, and the maps inside users' own compiled code."""

import math
import pickle

import naive
import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose
from problems import problem

import smdrepro as smd
from smdrepro.parts.custom.tapes import play
from smdrepro.parts.custom.tracing import trace

SCALE = 0.3


def own_hypentropy():
    return smd.custom_potential(
        lambda w: w * math.asinh(w / SCALE) - math.sqrt(w**2 + SCALE**2),
        lambda w: np.arcsinh(w / SCALE),
        lambda z: SCALE * math.sinh(z),
    )


def huber_value(prediction, target):
    size = abs(prediction - target)
    if size <= 0.4:
        return size**2 / 2
    return 0.4 * (size - 0.2)


OWN_HUBER = smd.custom_loss(huber_value, lambda f, y: max(-0.4, min(f - y, 0.4)))


@pytest.mark.parametrize("options", [{}, {"constraint": smd.Simplex()}], ids=["free", "simplex"])
def test_own_parts_equal_the_reference(options):
    X, y = problem(6, 11)
    found = smd.run(X, y, potential=own_hypentropy(), loss=OWN_HUBER, step=0.3, **options)
    parts = smd.Hypentropy(SCALE), smd.HuberLoss(0.4)
    assert_allclose(found.w, naive.run(X, y, range(6), 0.3, *parts, **options)[0][-1], atol=1e-12)


@pytest.mark.parametrize("gap", [3.0, 1e-3, 1e-7])
def test_own_divergence_is_accurate_for_near_points(gap):
    expected = smd.bregman(smd.Hypentropy(SCALE), 1 + gap, 1)
    assert smd.bregman(own_hypentropy(), 1 + gap, 1) == pytest.approx(expected, rel=1e-7, abs=0)


@numba.njit
def compiled_helper(x):
    return math.log1p(x * x) if x > 0 else math.atan(x)


@pytest.mark.parametrize(
    "function",
    [
        compiled_helper,
        lambda x: math.log(abs(x), 3) + math.log(5, 2 + x * x),
        lambda x: x**3 - x**-2 + abs(x) ** 1.7 + 2**x + math.pow(abs(x), x),
        lambda x: np.where((x > -1) & (x < 1), np.square(x), np.sign(x) * np.cbrt(x)),
        lambda x: (x > 0) * math.cosh(x) + np.clip(x, -1, 0.5) + np.logaddexp(x, 1) + math.erf(x),
        lambda x: math.atanh(x / 3) if -1 < x < 1 else math.acosh(abs(x)) * math.hypot(x, 2),
        lambda x: math.copysign(math.log2(abs(x)), x) + math.log10(x * x) - math.expm1(-x),
    ],
)
def test_a_traced_function_computes_what_python_does(function):
    points = np.linspace(-2.03, 2.1, 16)
    expected = [function(x) for x in points.tolist()]
    assert_allclose(play(trace("f", function, 1), points), expected, rtol=1e-13)


def test_a_function_with_no_vector_form_still_compiles():
    psi = smd.custom_potential(
        lambda w: -math.log(math.cos(w)), math.tan, math.atan, domain=(-1.57, 1.57)
    )
    assert_allclose(smd.inverse_mirror_map(psi, [0.5, -2]), np.arctan([0.5, -2]), rtol=1e-15)


def test_a_potential_with_no_minimiser_needs_a_start_and_stays_in_its_domain():
    burg = smd.custom_potential(
        lambda w: -math.log(w), lambda w: -1 / w, lambda z: -1 / z, domain=(0, math.inf)
    )
    with pytest.raises(ValueError, match="w0 is needed"):
        smd.run([[1.0]], [2.0], potential=burg)
    assert smd.run([[1.0]], [2.0], potential=burg, w0=[1], step=0.5).w == pytest.approx(2)
    with pytest.raises(smd.DivergenceError):
        smd.run([[1.0]], [2.0], potential=burg, w0=[1], step=3)


@pytest.mark.parametrize(
    ("functions", "error", "message"),
    [
        ((math.cosh, math.sinh, lambda z: 1.0001 * math.asinh(z)), ValueError, "inverse does not"),
        (
            (math.cosh, lambda w: 1.0001 * math.sinh(w), math.asinh),
            ValueError,
            "not the derivative",
        ),
        ((lambda w: -w * w / 2, lambda w: -w, lambda z: -z), ValueError, "not strictly convex"),
        ((lambda w: w * math.log(w) - w, math.log, math.exp), ValueError, "set the domain"),
        ((math.cosh, math.sinh, math.gamma), TypeError, "inverse cannot be compiled: gamma"),
        ((math.cosh, lambda w, v: w, math.asinh), TypeError, "mirror cannot be compiled"),
    ],
)
def test_the_checker_names_the_faulty_function(functions, error, message):
    with pytest.raises(error, match=message):
        smd.custom_potential(*functions)


def test_the_checker_finds_a_slope_of_the_wrong_sign():
    with pytest.raises(ValueError, match="slope is not the derivative"):
        smd.custom_loss(lambda f, y: (y - f) ** 2 / 2, lambda f, y: y - f)


def test_a_loss_that_is_nowhere_finite_does_not_pass_unchecked():
    functions = (lambda f, y: f * math.log(y - 2)), (lambda f, y: math.log(y - 2))
    with pytest.raises(ValueError, match="not finite at any prediction"):
        smd.custom_loss(*functions)
    assert smd.custom_loss(*functions, targets=[3, 4]).value(np.ones(1), np.full(1, 3.0)) == 0


def test_the_comparator_stays_in_a_bounded_domain():
    bits = smd.custom_potential(
        lambda w: w * math.log(w) + (1 - w) * math.log(1 - w),
        lambda w: math.log(w / (1 - w)),
        lambda z: 1 / (1 + math.exp(-z)),
        domain=(0, 1),
    )
    history = smd.run(np.eye(3), [3, -2, 0.5], potential=bits, record="regret").history
    assert_allclose(history.comparator, [1, 0, 0.5], atol=1e-6)
    with pytest.raises(ValueError, match="outside the domain"):
        smd.run(np.eye(3), np.ones(3), potential=bits, constraint=smd.Box(2, 3))


def test_an_endless_loop_is_refused():
    def halve(x):
        while x > 1:
            x /= 2
        return x

    with pytest.raises(TypeError, match="fixed count"):
        trace("f", halve, 1)


@numba.njit(fastmath=True)
def all_four(psi, w, grad):
    z = smd.mirror_map(psi, w)
    new = smd.mirror_step(psi, w, grad, 0.1)
    return z, smd.inverse_mirror_map(psi, z), new, smd.bregman(psi, w, new)


def test_redefining_never_runs_the_old_code(monkeypatch):
    w, first = np.array([1.0]), own_hypentropy()
    for scale in (SCALE, 2.0):
        monkeypatch.setitem(globals(), "SCALE", scale)
        assert smd.mirror_map(own_hypentropy(), w) == pytest.approx(math.asinh(1 / scale))
        assert all_four(own_hypentropy(), w, w)[0] == pytest.approx(math.asinh(1 / scale))
    assert smd.inverse_mirror_map(first, w) == pytest.approx(0.3 * math.sinh(1))


def test_own_parts_can_be_sent_to_workers():
    for part in (own_hypentropy(), OWN_HUBER):
        assert pickle.loads(pickle.dumps(part)) == part


@pytest.mark.parametrize("psi", [smd.SquaredQNorm(1.5), smd.NegativeEntropy()], ids=repr)
def test_the_maps_inside_njit(psi):
    w, grad = np.arange(1, 11)[::2], np.linspace(-1, 1, 5)
    _, mirror, inverse = naive.formulas(psi)
    new = inverse(mirror(w) - 0.1 * grad)
    for found, expected in zip(
        all_four(psi, w, grad), (mirror(w), w, new, naive.bregman(psi, w, new)), strict=True
    ):
        assert_allclose(found, expected, rtol=1e-9)
    with pytest.raises(ValueError, match="not finite"):
        all_four(psi, w, grad * np.nan)
    with pytest.raises(ValueError, match="same shape"):
        all_four(psi, w, grad[1:])


def test_constraints_and_batches_inside_njit():
    @numba.njit
    def step(psi, w, constraint):
        return smd.mirror_step(psi, w, 0 * w, 1, constraint)

    w = np.array([[0.4, 0.5, 0.6], [3, 0, 0]])
    assert_allclose(step(smd.Euclidean(), w, smd.Simplex()) * 30, [[7, 10, 13], [30, 0, 0]])
    with pytest.raises(ValueError, match="each coordinate"):
        step(smd.Euclidean(), w, smd.Box([0, 0], 1))
    assert_allclose(step(smd.Euclidean(), w, None), w)
    with pytest.raises(numba.TypingError, match="constraint must be a set"):
        step(smd.Euclidean(), w, (0, 1))
