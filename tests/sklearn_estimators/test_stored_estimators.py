"""Pickles: those of version 0.1.0 open whole, and new ones name nothing private."""

import io
import pickle
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import smdrepro as smd
from smdrepro.migrations import load_pickle
from smdrepro.sklearn import SMDClassifier, SMDRegressor

# Each entry has an estimator, its data and predictions, and its `coef_` after another partial_fit.
STORED = Path(__file__).parent / "stored" / "estimators-0.1.0.pickle"
NAMES = ["automatic", "classes", "young stream", "given step"]


def names_in(estimator):
    names = set()

    class Recorder(pickle.Unpickler):
        def find_class(self, module, name):
            names.add((module, name))
            return super().find_class(module, name)

    Recorder(io.BytesIO(pickle.dumps(estimator))).load()
    return {(module, name) for module, name in names if module.startswith("smdrepro")}


def assert_names_are_public(estimator):
    for module, name in names_in(estimator):
        assert module == "smdrepro.sklearn" or (module == "smdrepro" and name in smd.__all__)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize("name", NAMES)
def test_an_estimator_of_the_first_version_predicts_and_goes_on(name):
    stored = load_pickle(STORED)[name]
    model, X, y = stored["estimator"], stored["X"], stored["y"]
    assert_allclose(model.predict(X), stored["predictions"], rtol=1e-14)
    assert clone(model).get_params()["warm_start"] is False
    assert_names_are_public(model)
    score, n_calls = model.score(X, y), model.n_iter_
    assert model.partial_fit(X[:1], y[:1]).score(X, y) > score - 0.02 or name == "given step"
    model = load_pickle(STORED)[name]["estimator"].partial_fit(X, y)
    assert model.score(X, y) > score - 0.002 and model.n_iter_ == n_calls + 1
    if name == "given step":
        assert_allclose(model.coef_, stored["next_coef"], rtol=1e-12)


@pytest.mark.parametrize("estimator", [SMDRegressor, SMDClassifier])
@pytest.mark.parametrize("step", ["auto", 0.1])
def test_a_pickle_names_only_public_classes_and_goes_on_alike(estimator, step):
    X, y = np.random.default_rng(0).standard_normal((60, 3)), np.arange(60) % 3
    options = {"classes": [0, 1, 2]} if estimator is SMDClassifier else {}
    model = estimator(smd.QNorm(1.5), constraint=smd.Box(-1, 1), step=step)
    assert_names_are_public(model.partial_fit(X, y, **options))
    copy = pickle.loads(pickle.dumps(model))
    assert_array_equal(copy.partial_fit(X, y).coef_, model.partial_fit(X, y).coef_)
