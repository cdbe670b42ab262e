import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, stats

import smdrepro as smd

W = np.array([1.0, -2, 0.5])
COVARIANCE = np.array([[2, 0.6, 0], [0.6, 1, -0.3], [0, -0.3, 0.5]])


@pytest.fixture(scope="module")
def normals():
    """(run, step, coordinate), with the noise as the last coordinate."""
    X, y = smd.GaussianStream(np.zeros(9), noise=1).sample(20_000, rng=0, n_runs=20)
    return np.dstack([X, y])


def test_the_moments_and_tails_are_normal(normals):
    values = normals.ravel()
    for power, mean, variance in [(1, 0, 1), (2, 1, 2), (3, 0, 15), (4, 3, 96), (6, 15, 10170)]:
        assert abs(np.mean(values**power) - mean) < 4.5 * np.sqrt(variance / values.size)
    assert stats.kstest(values[::7], "norm").pvalue > 1e-4
    for edge in (-4.5, -3, 2, 4):
        beyond = np.count_nonzero(values * np.sign(edge) > abs(edge))
        assert stats.binomtest(beyond, values.size, stats.norm.sf(abs(edge))).pvalue > 1e-4


@pytest.mark.parametrize("axis", range(3), ids=["runs", "steps", "coordinates"])
@pytest.mark.parametrize("lag", [1, 2, 3])
def test_neighbours_are_independent(normals, axis, lag):
    along = np.moveaxis(normals, axis, 0)
    for offset in (0, 1):  # Samples are made in pairs.
        first, second = along[offset:-lag:2].ravel(), along[offset + lag :: 2].ravel()
        cells = np.histogram2d(stats.norm.cdf(first), stats.norm.cdf(second), 12, [[0, 1]] * 2)[0]
        assert stats.chisquare(cells.ravel()).pvalue > 1e-4
        assert abs(np.corrcoef(first**2, second**2)[0, 1]) < 4.5 / np.sqrt(len(first))


@pytest.mark.parametrize("covariance", [COVARIANCE, np.ones((3, 3)), [1e-12, 1, 1e12], 4], ids=str)
def test_the_covariance_and_noise_are_those_asked_for(covariance):
    X, y = smd.GaussianStream(W, covariance, 0.3).sample(200_000, rng=1)
    wanted = covariance if np.ndim(covariance) == 2 else np.eye(3) * covariance
    units = np.sqrt(np.outer(np.diag(wanted), np.diag(wanted)))
    assert_allclose(X.T @ X / len(X) / units, wanted / units, atol=0.015)
    assert np.std(y - X @ W) == pytest.approx(0.3, rel=0.01)


@pytest.mark.parametrize(("size", "n_runs"), [(3, 1), (3, 21), (30, 2)])
@pytest.mark.parametrize("mixed", [False, True])
def test_a_run_sees_the_samples_that_sample_gives_also_after_resume(size, n_runs, mixed):
    stream = smd.GaussianStream(np.arange(size) / size, np.eye(size) + 0.2 if mixed else None, 0.5)
    options = dict(potential=smd.QNorm(1.5), step=0.01, batch_size=3 if mixed else 1)
    first = smd.run_batch(stream, n_steps=5, rng=7, n_runs=n_runs, **options)
    second = smd.run_batch(stream, n_steps=6, resume=first)
    X, y = stream.sample(11 * options["batch_size"], rng=7, n_runs=n_runs)
    assert_allclose(second.w, smd.run_batch(X, y, **options).w, rtol=1e-11, atol=1e-14)
    assert_array_equal(stream.sample(4, rng=7)[0], X[0, :4])


def test_lms_has_the_closed_form_mean_square_error():
    size, step, noise, n_runs = 6, 0.03, 0.5, 4000
    stream, w = smd.GaussianStream(np.ones(size), noise=noise), np.ones(size)
    options = dict(record="squared_error", reference=w, record_every=20, summarise=True)
    batch = smd.run_batch(stream, step=step, n_steps=300, n_runs=n_runs, rng=2, **options)
    rate = 1 - 2 * step + step**2 * (size + 2)
    floor = (step * noise) ** 2 * size / (1 - rate)
    expected = floor + (size - floor) * rate**batch.history.steps
    errors = batch.history_std.squared_error / np.sqrt(n_runs)
    assert np.all(abs(batch.history.squared_error - expected) <= 4.5 * errors + 1e-12)


@pytest.mark.parametrize(
    "loss", [smd.SquareLoss(), smd.AbsoluteLoss(), smd.HuberLoss(1.5), smd.QuarticLoss()], ids=repr
)
def test_the_loss_is_the_populations(loss):
    stream = smd.GaussianStream(W, COVARIANCE, 0.4)
    found = smd.run(stream, loss=loss, step=0.003, n_steps=9, rng=0, intercept=20, record="loss")
    spread = np.sqrt((found.w - W) @ COVARIANCE @ (found.w - W) + 0.16)

    def mean(bias):
        return stats.norm(bias, spread).expect(lambda r: loss.value(np.float64(r), 0.0))

    assert found.history.loss[-1] == pytest.approx(mean(found.intercept), rel=1e-6)
    assert stream.loss(found.w, loss) == pytest.approx(mean(0), rel=1e-6)


def test_the_comparator_is_the_populations():
    stream = smd.GaussianStream(W, COVARIANCE, 0.4)
    options = dict(n_steps=50, record="bound", rng=0)
    assert_array_equal(smd.run(stream, **options).history.comparator, W)
    history = smd.run(stream, constraint=smd.Box(-1, 1), **options).history
    best = optimize.minimize(lambda u: (u - W) @ COVARIANCE @ (u - W), 0 * W, bounds=[(-1, 1)] * 3)
    assert_allclose(history.comparator, best.x, atol=1e-4)
    assert np.all(history.regret <= history.bound)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda s: smd.run(s), "n_steps is needed"),
        (lambda s: smd.run(s, [1], n_steps=1), "takes no y"),
        (lambda s: smd.run(s, n_steps=1, order="iid"), "takes no order"),
        (lambda s: smd.run(s, n_steps=1, tol=1), "takes no tol"),
        (lambda s: smd.run(s, n_steps=1, loss=smd.HingeLoss()), "needs targets of ±1"),
        (lambda s: smd.run(s, n_steps=1, loss=smd.LogCoshLoss(), record="loss"), "closed form"),
        (lambda s: smd.GaussianStream(W, -np.eye(3)), "negative variance"),
        (lambda s: smd.GaussianStream([1, 1], [[1, 2], [2, 1]]), "positive semi-definite"),
        (lambda s: smd.GaussianStream(W, [1, 1]), "covariance must be a number"),
    ],
)
def test_what_a_stream_cannot_do_is_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call(smd.GaussianStream(W))
