"""Every formula against mpmath, over the whole floating-point range."""

import mpmath as mp
import numpy as np
import pytest

import smdrepro as smd

mp.mp.dps = 120
BOUND = 1e-12  # Relative. The rounding of 1 / (q − 1) alone moves a result by up to 2e-13.
FLOOR = 1e-306  # Absolute, for results that are subnormal or nearly so.
LARGEST = np.finfo(float).max

BEYOND = mp.mpf(10) ** 400  # Stands for the weight of a dual that no weight has.
SIZES = np.r_[
    0, 5e-324, 3e-310, np.geomspace(1e-300, 1e300, 25), np.geomspace(1e-3, 800, 23), 1.7e308
]
POINTS = np.r_[SIZES, -SIZES[1::3]]
SEPARABLE = [
    smd.Euclidean(),
    *map(smd.QNorm, [1.01, 1.1, 1.37, 1.5, 2, 2.5, 3, 10, 20]),
    smd.NegativeEntropy(),
    *map(smd.Hypentropy, [1e-8, 0.3, 1e5]),
    smd.ElasticNet(0.7),
    *map(smd.Tsallis, [0.05, 0.5, 0.9]),
    smd.Burg(),
]


def exact(psi):
    """(ψ, ψ′, its inverse), with q as the decimal that was typed."""
    match psi:
        case smd.Euclidean():
            return (lambda w: w * w / 2), (lambda w: w), (lambda z: z)
        case smd.QNorm():
            q = mp.mpf(str(psi.q))
            return (
                lambda w: abs(w) ** q / q,
                lambda w: mp.sign(w) * abs(w) ** (q - 1),
                lambda z: mp.sign(z) * abs(z) ** (1 / (q - 1)),
            )
        case smd.NegativeEntropy():
            return (lambda w: w * mp.log(w) - w if w else w), mp.log, lambda z: mp.exp(min(z, 1e4))
        case smd.Hypentropy(beta=beta):
            return (
                lambda w: w * mp.asinh(w / beta) - mp.hypot(w, beta),
                lambda w: mp.asinh(w / beta),
                lambda z: beta * mp.sinh(max(min(z, 1e4), -1e4)),
            )
        case smd.Burg():
            return (
                (lambda w: -mp.log(w)),
                (lambda w: -1 / w if w else -mp.inf),
                (lambda z: -1 / z if z < 0 else BEYOND),
            )
        case smd.Tsallis():
            a = mp.mpf(str(psi.alpha))
            return (
                lambda w: -(w**a) / (a * (1 - a)),
                lambda w: -(w ** (a - 1)) / (1 - a) if w else -mp.inf,
                lambda z: (-(1 - a) * z) ** (1 / (a - 1)) if z < 0 else BEYOND,
            )
        case smd.ElasticNet(l1=l1):
            return (
                lambda w: l1 * abs(w) + w * w / 2,
                lambda w: w + l1 * mp.sign(w),
                lambda z: mp.sign(z) * max(abs(z) - l1, 0),
            )


def assert_accurate(function, arguments, truth, bound=BOUND):
    """Accurate where the truth is representable, and an error where it is not."""
    if mp.isinf(truth):
        assert function(*arguments) == truth
    elif abs(truth) > LARGEST:
        with pytest.raises(OverflowError):
            function(*arguments)
    else:
        error = abs(mp.mpf(float(function(*arguments))) - truth)
        assert error <= bound * abs(truth) + FLOOR, (function.__name__, arguments, float(truth))


@pytest.mark.parametrize("psi", SEPARABLE, ids=repr)
def test_value_and_maps(psi):
    value, mirror, inverse = exact(psi)
    for x in POINTS.tolist():
        assert_accurate(smd.inverse_mirror_map, (psi, x), inverse(mp.mpf(x)))
        if x >= psi.lowest:
            assert_accurate(smd.potential_value, (psi, x), value(mp.mpf(x)))
            assert_accurate(smd.mirror_map, (psi, x), mirror(mp.mpf(x)))


@pytest.mark.parametrize("psi", SEPARABLE, ids=repr)
def test_divergence(psi):
    value, mirror, _ = exact(psi)
    points = POINTS[psi.lowest <= POINTS].tolist()
    ratios = [1, 1 + 2**-52, 1 - 2**-30, 1 + 1e-4, 0.95, 1.3, 0.4, 3, 1e-5]
    pairs = [(v * ratio, v) for v in points for ratio in ratios if abs(v * ratio) < LARGEST]
    pairs += [(w, v) for w in points[::3] for v in points[::4]]
    for pair in pairs:
        w, v = map(mp.mpf, pair)
        with mp.workdps(400):
            truth = value(w) - value(v) - mirror(v) * (w - v) if w != v else mp.mpf(0)
        truth = mp.inf if mp.isnan(truth) else truth  # ∞ − ∞, where Burg's v is 0.
        assert_accurate(smd.bregman, (psi, *pair), truth)


def exact_norm(w, q):
    return mp.fsum(abs(x) ** q for x in w) ** (1 / q)


def norm_gradient(w, q):
    norm = exact_norm(w, q)
    return [mp.sign(x) * abs(x) ** (q - 1) * norm ** (2 - q) if x else x for x in w]


@pytest.mark.parametrize("q", [1.01, 1.1, 1.5, 2, 2.7, 20])
@pytest.mark.parametrize("scale", [1e-310, 1e-140, 1, 1e150, 1e306])
def test_squared_norm(q, scale):
    psi, q, rng = smd.SquaredQNorm(q), mp.mpf(str(q)), np.random.default_rng(0)
    v = scale * np.r_[rng.standard_normal(4), 0]
    exact_v = list(map(mp.mpf, v))
    for function, index in ((smd.mirror_map, q), (smd.inverse_mirror_map, q / (q - 1))):
        truth = np.array(norm_gradient(exact_v, index), float)
        assert abs(function(psi, v) - truth).max() <= BOUND * abs(truth).max() + 1e-322
    assert_accurate(smd.potential_value, (psi, v), exact_norm(exact_v, q) ** 2 / 2)
    for gap in (1e-13, 1e-6, 0.03, 0.3, 5):
        for w in (v * (1 + gap), v + gap * scale * rng.standard_normal(5)):
            exact_w = list(map(mp.mpf, w))
            linear = mp.fdot(norm_gradient(exact_v, q), np.subtract(exact_w, exact_v))
            truth = (exact_norm(exact_w, q) ** 2 - exact_norm(exact_v, q) ** 2) / 2 - linear
            assert_accurate(smd.bregman, (psi, w, v), truth)


@pytest.mark.parametrize("psi", SEPARABLE, ids=repr)
@pytest.mark.parametrize("size", [1e-12, 1e-2, 1, 1e3, 1e100])
def test_simplex_projection(psi, size):
    _, mirror, inverse = exact(psi)
    grad, w = size * np.array([0.3, -1, -1, 0.8, -0.999]), np.full(5, 0.2)
    with mp.workdps(150):
        z = [mp.mpf(g) for g in grad.min() - grad]  # Equal weights shift all duals alike.
        low, high = mirror(mp.mpf(1) / 5), mirror(mp.mpf(1))
        for _ in range(200):
            shift = (low + high) / 2
            truth = [max(inverse(x + shift), 0) for x in z]
            low, high = (shift, high) if sum(truth) < 1 else (low, shift)
    found = smd.mirror_step(psi, w, grad, 1, smd.Simplex())
    assert found.min() >= 0
    assert found.sum() == pytest.approx(1, abs=1e-13)
    # Rounding z = ∇ψ(w) − grad moves the exact answer by about this much.
    sensitivity = (
        1e-15 * min(size, 1e3) * max(getattr(psi, "beta", 1), 1 / (getattr(psi, "q", 2) - 1))
    )
    assert abs(found - np.array(truth, float)).max() <= BOUND + sensitivity


@pytest.mark.parametrize("scale", [1e-310, 1e-200, 1, 1e200, 1e307])
def test_ball_projection(scale):
    found = smd.project(smd.Euclidean(), scale * np.array([6.0, 8.0]), smd.Ball(scale))
    assert found / scale == pytest.approx([0.6, 0.8], rel=1e-12)


@pytest.mark.parametrize(
    ("loss", "value"),
    [
        (smd.LogCoshLoss(), lambda f: mp.log(mp.cosh(f - 1))),
        (smd.LogisticLoss(), lambda f: mp.log1p(mp.exp(-f))),
    ],
    ids=["logcosh", "logistic"],
)
def test_losses_far_out_and_near_their_minimum(loss, value):
    predictions = np.array([-1e4, -30, -1, 0, 1 + 1e-9, 1.3, 22, 150])
    options = dict(loss=loss, step=1e-3, w0=predictions[:, None], record="online_loss")
    found = smd.run_batch([[1.0]], [1.0], **options).history.online_loss[:, 1]
    assert found == pytest.approx([float(value(mp.mpf(f))) for f in predictions], rel=1e-14, abs=0)
