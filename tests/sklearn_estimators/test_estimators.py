"""The interface that scikit-learn expects, and steps that the user gives."""

import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose
from problems import problem
from sklearn import datasets
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LinearRegression, LogisticRegression, SGDClassifier, SGDRegressor
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import smdrepro as smd
from smdrepro.sklearn import SMDClassifier, SMDRegressor


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("estimator", [SMDRegressor(), SMDClassifier()], ids=repr)
def test_the_estimator_checks(estimator):
    results = check_estimator(estimator, on_fail=None)
    assert len(results) > 40
    assert [(r["check_name"], r["exception"]) for r in results if r["status"] == "failed"] == []


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
def test_a_given_step_is_plain_sgd(form):
    X, labels = problem(60, 8)[0], np.arange(60) % 3
    shared = dict(max_iter=4, tol=None, shuffle=False, power_t=0.3)
    theirs = SGDClassifier("log_loss", penalty=None, learning_rate="invscaling", eta0=0.5, **shared)
    ours = SMDClassifier(step=0.5, **shared).fit(form(X), labels)
    assert_allclose(ours.predict_proba(X), theirs.fit(X, labels).predict_proba(X), rtol=1e-9)


def test_partial_fits_add_up_to_a_fit():
    X, y = problem(60, 8)
    options = dict(potential=smd.QNorm(1.5), step=0.2, power_t=0.5, shuffle=False)
    model = SMDRegressor(**options).partial_fit(X[:25], y[:25]).partial_fit(X[25:], y[25:])
    whole = SMDRegressor(max_iter=1, tol=None, **options).fit(X, y)
    assert_allclose(model.predict(X), whole.predict(X), rtol=1e-13)


def test_partial_fit_follows_a_changed_step():
    model = SMDRegressor(step=0.5, fit_intercept=False).partial_fit([[1.0]], [1.0])
    assert model.set_params(step=0.25).partial_fit([[1.0]], [1.0]).coef_ == [0.625]


@pytest.mark.parametrize("step", [[0.1, 0.01], "optimal", 0])
def test_a_bad_step_is_refused(step):
    with pytest.raises((TypeError, ValueError), match="step must be"):
        SMDRegressor(step=step).fit(*problem(6, 2))


def test_a_grid_search_prefers_the_sparse_potential_for_a_sparse_truth():
    X, y = datasets.make_regression(60, 150, n_informative=3, random_state=0)
    pipeline = make_pipeline(StandardScaler(), SMDRegressor(random_state=0))
    grid = {"smdregressor__potential": [smd.Euclidean(), smd.QNorm(1.1)]}
    search = GridSearchCV(pipeline, grid, cv=3).fit(X, y)
    assert search.best_params_ == {"smdregressor__potential": smd.QNorm(1.1)}
    assert search.best_score_ > 0.9
    assert (
        repr(pd.DataFrame(search.cv_results_)["param_smdregressor__potential"][1]) == "QNorm(1.1)"
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"fit_intercept": "False"}, "fit_intercept must be True or False"),
        ({"shuffle": None}, "shuffle must be True or False"),
        ({"warm_start": "no"}, "warm_start must be True or False"),
        ({"class_weight": "even"}, "class_weight must be a dict"),
        ({"class_weight": {0: -1}}, "not negative"),
        ({"loss": "hinge"}, "loss must be"),
        ({"step": "exact"}, "exact"),
    ],
)
def test_a_bad_parameter_is_refused(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        SMDClassifier(**options).fit([[0], [1]], [0, 1])


@pytest.mark.parametrize("weights", [[1, -1], [1, np.nan], [1], [0, 0]])
def test_bad_sample_weights_are_refused(weights):
    with pytest.raises(ValueError, match="weight"):
        SMDRegressor().fit([[0], [1]], [0, 1], sample_weight=weights)


def test_weights_multiply_a_given_step():
    (X, y), weights = problem(60, 8), np.random.default_rng(0).random(60)
    shared = dict(max_iter=3, tol=None, shuffle=False, power_t=0.3)
    theirs = SGDRegressor(penalty=None, eta0=0.1, **shared).fit(X, y, sample_weight=weights)
    ours = SMDRegressor(step=0.1, **shared).fit(X, y, sample_weight=weights)
    assert_allclose(ours.predict(X), theirs.predict(X), rtol=1e-9)


def test_sample_weights_give_weighted_least_squares():
    rng = np.random.default_rng(0)
    X, weights = rng.standard_normal((40_000, 2)), rng.lognormal(0, 2, 40_000)
    y = np.where(weights > 10, X[:, 0], X[:, 1])
    ours, best = (m.fit(X, y, weights) for m in (SMDRegressor(random_state=0), LinearRegression()))
    assert ours.score(X, y, weights) > best.score(X, y, weights) - 0.003


@pytest.mark.parametrize("class_weight", ["balanced", {0: 1, 1: 7}])
def test_class_weights_give_weighted_logistic_regression(class_weight):
    X, y = datasets.make_classification(2000, 4, weights=[0.9], flip_y=0.1, random_state=0)
    ours = SMDClassifier(class_weight=class_weight, tol=1e-4, random_state=0).fit(X, y)
    best = LogisticRegression(alpha=1e-9, class_weight=class_weight).fit(X, y)
    assert_allclose(ours.predict_proba(X), best.predict_proba(X), atol=0.02)


def test_a_stream_cannot_be_balanced():
    with pytest.raises(ValueError, match="needs all the data"):
        SMDClassifier(class_weight="balanced").partial_fit([[0], [1]], [0, 1], classes=[0, 1])


@pytest.mark.parametrize("psi", [None, smd.ElasticNet(1)], ids=repr)
def test_a_warm_start_goes_on_from_the_last_fit(psi):
    (X, y), options = problem(60, 8), dict(step=0.1, tol=None, shuffle=False)
    warm = SMDRegressor(psi, max_iter=1, warm_start=True, **options).fit(X, y).fit(X, y)
    assert_allclose(warm.coef_, SMDRegressor(psi, max_iter=2, **options).fit(X, y).coef_)
    with pytest.raises(ValueError, match="going on with this data needs"):
        warm.fit(X[:, :3], y)


def test_a_warm_start_spares_the_automatic_step_its_passes():
    X, y = datasets.load_diabetes(return_X_y=True, scaled=False)
    model = SMDRegressor(tol=1e-5, warm_start=True, random_state=0).fit(X, y)
    cold, score = model.n_iter_, model.score(X, y)
    assert model.fit(X, y).n_iter_ < cold / 2 and model.score(X, y) >= score - 1e-12


@pytest.mark.parametrize("step", ["auto", 0.01])
@pytest.mark.parametrize("is_fitted", [False, True])
def test_partial_fit_goes_on_from_coefficients_that_were_set(step, is_fitted):
    X, y = problem(60, 3)
    model = SMDRegressor(step=step, max_iter=5, tol=None)
    model = model.fit(X, y) if is_fitted else model
    model.coef_, model.intercept_ = np.array([5.0, 6, 7]), np.array([8.0])
    model.partial_fit(X[:4], X[:4] @ [5, 6, 7] + 8)
    assert_allclose(np.r_[model.coef_, model.intercept_], [5, 6, 7, 8])


def test_a_given_step_that_falls_short_warns():
    X, y = datasets.load_diabetes(return_X_y=True)
    with pytest.warns(ConvergenceWarning, match="above its least"):
        SMDRegressor(step=1e-4, random_state=0).fit(X, y + 1000)


def test_a_given_step_that_diverges_leaves_the_model_and_the_warning_filters_alone():
    (X, y), filters = problem(60, 8), list(warnings.filters)

    def diverge(_):
        model = SMDRegressor(step=0.01).partial_fit(X, y)
        before = model.coef_.copy()
        with pytest.raises(smd.DivergenceError):
            model.set_params(step=1e9).partial_fit(X, y)
        assert_allclose(model.coef_, before)

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(diverge, range(8)))
    assert not any(
        entry[2] is smd.DivergenceWarning for entry in set(warnings.filters) - set(filters)
    )
