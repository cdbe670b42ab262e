import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose
from problems import problem
from sklearn import datasets
from sklearn.linear_model import LinearRegression, LogisticRegression, SGDClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import smdrepro as smd
from smdrepro.sklearn import SMDClassifier, SMDRegressor

strict = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("estimator", [SMDRegressor(), SMDClassifier()], ids=repr)
def test_the_estimator_checks(estimator):
    results = check_estimator(estimator, on_fail=None)
    assert len(results) > 40
    assert [(r["check_name"], r["exception"]) for r in results if r["status"] == "failed"] == []


@strict
@pytest.mark.parametrize("psi", [None, smd.QNorm(1.5), smd.QNorm(3), smd.ElasticNet(1)], ids=repr)
@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (1e3, 500), (1e-3, 0)])
def test_the_defaults_reach_least_squares(psi, scale, shift):
    X, y = datasets.load_diabetes(return_X_y=True)
    X = scale * X + shift
    best = LinearRegression().fit(X, y).score(X, y)
    assert SMDRegressor(psi, random_state=0).fit(X, y).score(X, y) > best - 0.01


@strict
@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array, scipy.sparse.csr_matrix])
@pytest.mark.parametrize("psi", [None, smd.QNorm(1.5)], ids=repr)
def test_features_in_different_units_reach_least_squares(psi, form):
    Z, units = np.random.default_rng(0).standard_normal((500, 3)), np.array([1e-3, 1e4, 10])
    X, y = np.c_[Z * units, np.zeros(500)], Z.sum(axis=1) + 5
    model = SMDRegressor(psi, random_state=0).fit(form(X), y)
    assert_allclose(model.coef_, np.r_[1 / units, 0], rtol=0.01)
    assert_allclose(model.partial_fit(form(X), y).predict(X), y, atol=0.05)


def test_a_constant_feature_is_not_taken_for_a_small_one():
    X, y = datasets.load_diabetes(return_X_y=True, scaled=False)
    model = SMDRegressor(random_state=0).fit(X := np.c_[X, np.full(len(X), 0.1)], y)
    assert model.score(X, y) > LinearRegression().fit(X, y).score(X, y) - 0.01
    assert abs(model.coef_[-1]) < 1e-6


@pytest.mark.parametrize(("n_rows", "constraint"), [(3, None), (50, smd.Ball(1))])
def test_features_keep_their_units_where_those_decide_the_fit(n_rows, constraint):
    X, y = problem(n_rows, 4)
    X = X * [1, 1, 1, 1e4]
    with pytest.warns(UserWarning, match="differ in size"):
        w = SMDRegressor(constraint=constraint, fit_intercept=False, random_state=0).fit(X, y).coef_
    assert (
        np.linalg.norm(w) <= 1 + 1e-12 if constraint else np.allclose(np.linalg.pinv(X) @ X @ w, w)
    )


@strict
@pytest.mark.parametrize("name", ["iris", "breast_cancer", "digits"])
def test_the_defaults_classify_like_logistic_regression(name):
    X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    X = StandardScaler().fit_transform(X)
    best = LogisticRegression().fit(X, y).score(X, y)
    assert SMDClassifier(random_state=0).fit(X, y).score(X, y) > best - 0.02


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
