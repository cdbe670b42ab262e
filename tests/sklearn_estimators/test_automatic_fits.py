"""`fit` at its default settings reaches the least loss, or warns."""

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose
from ordinary_data import ordinary_data
from problems import problem
from scipy import optimize
from sklearn import datasets
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.preprocessing import StandardScaler

import smdrepro as smd
from smdrepro.sklearn import SMDClassifier, SMDRegressor

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize("seed", [*range(40), 233, 100_309, 200_088])  # Three with outlier walls.
def test_ordinary_data_is_fitted_to_one_percent(seed):
    data = ordinary_data(seed)
    assert -1e-3 < data.shortfall(data.fitted_predictions()) < 0.01


@pytest.mark.parametrize("psi", [None, smd.QNorm(1.5), smd.QNorm(3), smd.ElasticNet(1)], ids=repr)
@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (1e3, 500), (1e-3, 0)])
def test_the_defaults_reach_least_squares(psi, scale, shift):
    X, y = datasets.load_diabetes(return_X_y=True)
    X = scale * X + shift
    best = LinearRegression().fit(X, y).score(X, y)
    assert SMDRegressor(psi, random_state=0).fit(X, y).score(X, y) > best - 0.01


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


@pytest.mark.parametrize("name", ["iris", "breast_cancer", "digits"])
def test_the_defaults_classify_like_logistic_regression(name):
    X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    X = StandardScaler().fit_transform(X)
    best = LogisticRegression().fit(X, y).score(X, y)
    assert SMDClassifier(random_state=0).fit(X, y).score(X, y) > best - 0.02


def test_a_rare_class_is_found():
    X, y = np.random.default_rng(0).standard_normal((20_000, 2)), np.arange(20_000) < 60
    X[y] += 4
    assert SMDClassifier(random_state=0).fit(X, y).predict(X)[y].mean() > 0.9


def test_an_outlying_cell_does_not_set_the_scale():
    X = np.random.default_rng(0).standard_normal((1000, 2))
    X[0, 0] = 999
    y = X.sum(axis=1) > 0
    assert SMDClassifier(random_state=0).fit(X, y).score(X, y) >= 0.99


def test_the_origin_of_the_target_is_immaterial():
    X, y = datasets.load_diabetes(return_X_y=True)
    X, y = StandardScaler().fit_transform(X), y + 10_000
    assert SMDRegressor(random_state=0).fit(X, y).score(X, y) == pytest.approx(0.518, abs=0.002)


@pytest.mark.parametrize("loss", [smd.SquareLoss(), smd.AbsoluteLoss()], ids=repr)
@pytest.mark.parametrize(("offset", "unit"), [(101_325, 1), (100, 1), (100, 3e4), (100, 3e-6)])
def test_a_line_has_its_slope_in_any_units(loss, offset, unit):
    x = np.linspace(-1, 1, 100)
    model = SMDRegressor(loss=loss, random_state=0).fit(x[:, None], unit * (2 * x + offset))
    assert model.coef_[0] == pytest.approx(2 * unit, rel=0.002)


def test_a_robust_loss_is_not_judged_by_its_outliers():
    x = np.linspace(-1, 1, 1000)
    y = np.where(np.arange(1000) % 100 == 50, 1e9, 2 * x)
    model = SMDRegressor(loss=smd.HuberLoss(0.1), random_state=0).fit(x[:, None], y)
    assert model.coef_[0] == pytest.approx(2, rel=0.02)


@pytest.mark.parametrize("n_rows", [25, 100_000])
def test_a_sparse_column_of_years_is_centred(n_rows):
    years = 2000.0 + np.arange(n_rows) % 25
    model = SMDRegressor(random_state=0).fit(scipy.sparse.csr_array(years[:, None]), years - 2012)
    assert model.coef_[0] == pytest.approx(1, rel=0.002)


@pytest.mark.parametrize("estimator", [SMDRegressor, SMDClassifier])
@pytest.mark.parametrize("psi", [None, smd.ElasticNet(1)], ids=repr)
def test_origins_units_and_storage_leave_the_predictions_alone(estimator, psi):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((300, 4)) * (rng.random((300, 4)) < [1, 1, 0.3, 0.05])
    y = X.sum(axis=1) + rng.standard_normal(300)
    y, unit, origin = (y > 0, 1, 0) if estimator is SMDClassifier else (y, 1e-5, 3)
    other = scipy.sparse.csr_array(X * [1e-6, 1e9, 7, 1] + [0.01, 0, 0, 2000])
    first = estimator(psi, random_state=0).fit(X, y)
    second = estimator(psi, random_state=0).fit(other, y * unit + origin)
    activations = (other @ second.coef_.T + second.intercept_ - origin) / unit
    assert_allclose(activations, X @ first.coef_.T + first.intercept_, atol=1e-6)


@pytest.mark.parametrize("kind", ["year and its square", "correlation 0.9995"])
def test_nearly_collinear_features_reach_least_squares(kind):
    years, (a, b) = np.linspace(2000, 2024, 200), np.random.default_rng(0).standard_normal((2, 200))
    X, y = (
        (np.c_[years, years**2], (years - 2012) ** 2)
        if "year" in kind
        else (np.c_[a, a + b / 32], b)
    )
    assert SMDRegressor(random_state=0).fit(X, y).score(X, y) > 0.999


@pytest.mark.parametrize("psi", [None, smd.QNorm(1.5)], ids=repr)
def test_among_exact_fits_the_potential_chooses_in_the_given_units(psi):
    X, y = problem(6, 12)
    X, q = X * np.linspace(1, 3, 12) + 5, 1.5 if psi else 2
    fits = {"type": "eq", "fun": lambda v: X @ v[1:] + v[0] - y}
    least = optimize.minimize(
        lambda v: (abs(v[1:]) ** q).sum(), np.ones(13), constraints=fits, tol=1e-12
    )
    assert_allclose(SMDRegressor(psi, random_state=0).fit(X, y).coef_, least.x[1:], atol=0.01)


@pytest.mark.parametrize("region", [smd.Box(-0.3, 0.2), smd.Simplex(), smd.Ball(0.5)], ids=repr)
def test_a_constrained_fit_is_the_best_in_its_set(region):
    X, y = datasets.load_diabetes(return_X_y=True)
    X, y = 20 * X + 3, y / y.std()
    model = SMDRegressor(constraint=region, random_state=0).fit(X, y)
    best = smd.run(X - X.mean(axis=0), y - y.mean(), constraint=region, record="regret").history
    assert region.violation(model.coef_) < 1e-9
    assert np.var(model.predict(X) - y) < np.var(X @ best.comparator - y) + 0.003


@pytest.mark.parametrize(("n_rows", "region"), [(4, None), (50, smd.Ball(10))])
def test_a_fit_warns_if_units_that_it_must_keep_stall_it(n_rows, region):
    rng = np.random.default_rng(0)
    X, y = rng.standard_normal((n_rows, 5)), rng.standard_normal(n_rows)
    with pytest.warns(ConvergenceWarning, match="scale the features"):
        SMDRegressor(constraint=region, random_state=0).fit(X * [1, 1, 1, 1, 1e4], y)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_large_standardised_data_takes_one_pass(dtype):
    X, y = datasets.make_regression(120_000, 10, noise=100, random_state=0)
    model = SMDRegressor(random_state=0).fit(X := X.astype(dtype), y := y / y.std())
    assert model.n_iter_ == 1
    assert model.score(X, y) > LinearRegression().fit(X, y).score(X, y) - 0.002


def test_many_sparse_features_reach_least_squares():
    rng = np.random.default_rng(0)
    X = scipy.sparse.csr_array(rng.random((6000, 1200)) < np.geomspace(0.002, 0.1, 1200))
    X = X @ scipy.sparse.diags_array(10 ** rng.uniform(-1, 1, 1200))
    y = X @ (rng.standard_normal(1200) / X.max(axis=0).toarray().ravel()) + rng.standard_normal(
        6000
    )
    best = LinearRegression().fit(X.toarray(), y).score(X, y)
    assert SMDRegressor(random_state=0).fit(X, y).score(X, y) > best - 0.003


@pytest.mark.parametrize("region", [None, smd.Simplex(), smd.Box(0, 0.35)], ids=repr)
@pytest.mark.parametrize("psi", [smd.Burg(), smd.Tsallis(0.5)], ids=repr)
def test_potentials_with_no_minimiser_fit_too(psi, region):
    X = np.random.default_rng(0).standard_normal((300, 4))
    model = SMDRegressor(psi, constraint=region, random_state=0)
    assert_allclose(
        model.fit(X, X @ [0.2, 0.2, 0.3, 0.3] + 3).coef_, [0.2, 0.2, 0.3, 0.3], atol=0.01
    )


def test_a_loss_that_overflows_is_refused():
    with pytest.raises(ValueError, match="overflows"):
        SMDRegressor().fit([[0], [1], [2]], [0, 1e200, 3e200])
