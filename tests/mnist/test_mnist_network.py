"""The sparse kernel against a dense float64 network that knows only its loss."""

import numpy as np
import pytest
from mnist_samples import blobs
from scipy.special import log_softmax, softmax

import smdrepro as smd
from smdrepro.mnist import Recipe
from smdrepro.mnist import network as network_module
from smdrepro.mnist.network import PIXEL_SCALE, Network, SparseDigits
from smdrepro.mnist.table import EXPONENTS

N_PIXELS = 20


@pytest.fixture(autouse=True)
def several_strips_in_a_small_image(monkeypatch):
    monkeypatch.setattr(network_module, "_STRIP", 3)


def centred(digits, split):
    return (split.images - digits.train.images.mean(axis=0)).reshape(-1, N_PIXELS) * PIXEL_SCALE


def dense_scores(w, x):
    return np.maximum(x @ w[:N_PIXELS], 0) @ w[N_PIXELS:].T


def dense_loss(w, x, labels):
    return -log_softmax(dense_scores(w, x), axis=1)[np.arange(len(x)), labels].mean()


def dense_gradient(w, x, labels):
    hidden, scores = np.maximum(x @ w[:N_PIXELS], 0), dense_scores(w, x)
    slopes = (softmax(scores, axis=1) - np.eye(scores.shape[1])[labels]) / len(x)
    return np.vstack([x.T @ (slopes @ w[N_PIXELS:] * (hidden > 0)), slopes.T @ hidden])


def test_a_step_follows_the_finite_difference_gradient():
    digits, w0 = blobs(), Recipe(n_hidden=5, initial_scale=0.5).initial_weights(0, 23)
    network = Network(SparseDigits.of(digits), smd.QNorm(2), w0, batch_size=1000)
    list(network.epoch(1.0, np.random.default_rng(0)))

    x, labels = centred(digits, digits.train), digits.train.labels
    nudges = 1e-6 * np.eye(w0.size).reshape(-1, *w0.shape)
    slopes = [
        (dense_loss(w0 + h, x, labels) - dense_loss(w0 - h, x, labels)) / 2e-6 for h in nudges
    ]
    np.testing.assert_allclose((w0 - network.w).ravel(), slopes, atol=2e-6)


@pytest.mark.parametrize(("q", "step"), list(zip(EXPONENTS, [0.1, 0.1, 0.01, 1e-10], strict=True)))
@pytest.mark.parametrize(("n_hidden", "batch_size", "n_classes"), [(64, 20, 3), (150, 17, 20)])
def test_epochs_agree_with_a_learner_on_dense_gradients(q, step, n_hidden, batch_size, n_classes):
    digits, psi = blobs(n_classes=n_classes), smd.QNorm(q)
    digits.train.images[7] = 0
    w0 = Recipe(n_hidden=n_hidden).initial_weights(0, N_PIXELS + n_classes)
    network = Network(SparseDigits.of(digits), psi, w0, batch_size)
    learner, x = smd.Learner(psi, w0, step), centred(digits, digits.train)
    for epoch in range(2):
        list(network.epoch(step, np.random.default_rng(epoch)))
        order = np.random.default_rng(epoch).permutation(len(x))
        for rows in np.split(order, range(batch_size, len(x), batch_size)):
            learner.update(dense_gradient(learner.w, x[rows], digits.train.labels[rows]))
    moved = smd.bregman(psi, learner.w.ravel(), w0.ravel())
    assert smd.bregman(psi, network.w.ravel(), learner.w.ravel()) < 1e-6 * moved


def test_an_epoch_of_many_kernel_calls_visits_every_sample_once():
    digits, w0 = blobs(n_train=150), Recipe(n_hidden=8).initial_weights(0, 23)
    network = Network(SparseDigits.of(digits), smd.QNorm(2), w0, batch_size=1)
    assert len(list(network.epoch(0.01, np.random.default_rng(0)))) > 1
    w, x = w0.astype(float), centred(digits, digits.train)
    for row in np.random.default_rng(0).permutation(150):
        w -= 0.01 * dense_gradient(w, x[[row]], digits.train.labels[[row]])
    np.testing.assert_allclose(network.w, w, atol=1e-5)


def test_evaluation_centres_the_test_set_on_the_training_mean_and_changes_nothing():
    digits, w0 = blobs(), Recipe(n_hidden=70, initial_scale=0.3).initial_weights(0, 23)
    data = SparseDigits.of(digits)
    network = Network(data, smd.QNorm(3), w0, batch_size=4)
    x, labels = centred(digits, digits.test), digits.test.labels
    accuracy = np.mean(dense_scores(w0, x).argmax(axis=1) == labels)
    assert network.evaluate(data.test) == pytest.approx((accuracy, dense_loss(w0, x, labels)), 1e-5)
    np.testing.assert_array_equal(network.w, w0)


def test_a_tie_is_a_mistake():
    data = SparseDigits.of(blobs())
    network = Network(data, smd.QNorm(2), np.zeros((23, 4), np.float32), batch_size=8)
    assert network.evaluate(data.train) == pytest.approx((0, np.log(3)))
    assert not network.fits(target_loss=10)
