"""`partial_fit` at its default settings stays finite, and follows a stream that changes."""

import pickle

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose
from ordinary_data import LOSSES, POTENTIALS
from ordinary_streams import KINDS, ordinary_stream
from sklearn import datasets
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import log_loss

import smdrepro as smd
from smdrepro.sklearn import SMDClassifier, SMDRegressor

pytestmark = pytest.mark.filterwarnings("error")


def fed(model, X, y, size, **options):
    for start in range(0, len(y), size):
        model.partial_fit(X[start : start + size], y[start : start + size], **options)
        assert np.isfinite(model.coef_).all()
    return model


def test_ordinary_streams_end_better_than_with_scikit_learn():
    races = [ordinary_stream(seed).race() for seed in range(2 * len(KINDS))]
    ratios = np.array([ours.final / theirs.final for ours, theirs in races])
    assert np.exp(np.log(ratios).mean()) < 0.8
    # A short stream whose features shrink into the noise is lost: scales from the whole stream
    # mute them, while we must look for a signal in their new units.
    assert {KINDS[seed % len(KINDS)] for seed in np.flatnonzero(ratios > 1.05)} <= {
        "features shrink"
    }


def test_the_automatic_step_learns_a_stream():
    X, y = datasets.make_regression(6000, 10, noise=10, bias=50, random_state=0)
    model = SMDRegressor(random_state=0)
    for rows in np.split(np.arange(6000), 60):
        model.partial_fit(X[rows], y[rows])
    assert model.score(X, y) > LinearRegression().fit(X, y).score(X, y) - 0.002


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize("size", [1, 10])
def test_a_small_first_chunk_does_not_fix_the_step(form, size):
    X, y = datasets.load_diabetes(return_X_y=True)
    model, rows = SMDRegressor(random_state=0), np.arange(1200) % len(y)
    for chunk in rows.reshape(-1, size):
        model.partial_fit(form(X[chunk]), y[chunk])
    assert model.score(X, y) > LinearRegression().fit(X, y).score(X, y) - 0.08
    assert model.n_iter_ == 1200 // size


@pytest.mark.parametrize("size", [1, 100])
def test_features_that_grow_do_not_blow_up(size):
    rng = np.random.default_rng(0)
    x = rng.choice([-1, 1], 1100) * np.where(np.arange(1100) < 1000, 1, 5)
    model = fed(SMDRegressor(random_state=0), x[:, None], 2 * x + rng.normal(0, 0.1, 1100), size)
    assert model.coef_[0] == pytest.approx(2, abs=0.02)


@pytest.mark.parametrize("size", [100, 20_000])
def test_a_stream_may_open_with_one_class(size):
    X, y = datasets.make_classification(20_000, 5, flip_y=0.1, random_state=0)
    model = SMDClassifier(random_state=0).partial_fit(X[y == 0][:1000], [0] * 1000, classes=[0, 1])
    assert fed(model, X, y, size).score(X, y) > LogisticRegression().fit(X, y).score(X, y) - 0.005


def test_raw_features_are_learnt():
    X, y = datasets.load_wine(return_X_y=True)
    model = fed(SMDClassifier(random_state=0), np.tile(X, (50, 1)), np.tile(y, 50), 178, classes=y)
    assert model.score(X, y) > 0.99


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
def test_a_stream_sorted_by_its_target_is_learnt_whole(form):
    X, y = datasets.make_regression(5000, 5, noise=50, random_state=0)
    model = fed(SMDRegressor(random_state=0), form(X[y.argsort()]), np.sort(y), 100)
    assert model.score(X, y) > LinearRegression().fit(X, y).score(X, y) - 0.03


def test_a_mixed_stream_keeps_none_of_its_rows():
    X, y = datasets.make_regression(500, 5, random_state=0)
    stored = pickle.dumps(fed(SMDRegressor(random_state=0), X, y, 100))
    assert len(stored) < X.nbytes / 4


@pytest.mark.parametrize("loss", ["square", "absolute", "huber"])
@pytest.mark.parametrize(
    "change", ["sign", "origin of y", "units of y", "origin of x", "units of x"]
)
def test_a_fitted_model_recovers_from_a_change(change, loss):
    X, y = datasets.make_regression(8000, 4, noise=10, random_state=0)
    model = SMDRegressor(loss=LOSSES[loss], random_state=0).fit(X[:4000], y[:4000])
    X = {"origin of x": X + 1e6, "units of x": X * [1e6, 1e-6, 1, 1]}.get(change, X)
    y = {"sign": -y, "origin of y": y + 1e6, "units of y": y / 1e6}.get(change, y)
    assert fed(model, X[4000:], y[4000:], 100).score(X, y) > 0.95


@pytest.mark.parametrize("psi", POTENTIALS[1:], ids=repr)
def test_each_potential_learns_a_stream_in_awkward_units(psi):
    X, y = datasets.make_regression(4000, 5, noise=10, random_state=0)
    X, y = X * [1e-6, 1, 1e9, 5, 1] + [0, 1e6, 0, 0, 3], y * 1e-4 + 7
    assert fed(SMDRegressor(psi, random_state=0), X, y, 100).score(X, y) > 0.97


def test_a_stream_stays_in_its_set():
    X, _ = datasets.make_regression(2000, 3, random_state=0)
    model = SMDRegressor(smd.NegativeEntropy(), constraint=smd.Simplex(), random_state=0)
    assert_allclose(fed(model, X, X @ [0.7, 0.3, -0.2] + 5, 100).coef_, [0.7, 0.3, 0], atol=0.04)


def test_a_classifier_sheds_weights_that_are_far_too_large():
    X, y = datasets.make_classification(3000, 5, flip_y=0.2, random_state=0)
    model = fed(SMDClassifier(random_state=0), X[:1000], y[:1000], 10, classes=[0, 1])
    model.coef_ = 1000 * model.coef_
    fed(model, X[1000:], y[1000:], 10)
    best = log_loss(y, LogisticRegression().fit(X, y).predict_proba(X))
    assert log_loss(y, model.predict_proba(X)) < 1.1 * best
