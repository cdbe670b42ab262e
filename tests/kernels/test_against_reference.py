"""`run`, `run_batch` and `Learner` against the naive reference and scikit-learn."""

import naive
import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from problems import ALL_RECORDS, COMBINATIONS, POTENTIALS, describe, problem
from sklearn.linear_model import SGDRegressor

import smdrepro as smd
from smdrepro.engine import on_cpu

CLOSE = dict(rtol=1e-10, atol=1e-12)


@pytest.mark.parametrize("parts", COMBINATIONS, ids=describe)
def test_one_run(parts):
    X, y = problem(7, 13)
    found = smd.run(X, y, step=0.1, n_steps=30, schedule=smd.PowerDecay(0.3), **parts)
    steps = 0.1 / np.arange(1, 31) ** 0.3
    assert_allclose(found.w, naive.run(X, y, np.arange(30) % 7, steps, **parts)[0][-1], **CLOSE)


@pytest.mark.parametrize("parts", COMBINATIONS, ids=describe)
def test_runs_side_by_side_with_their_own_data(parts):
    X, y = problem(5, 3, 37)
    steps, rows = np.linspace(0.02, 0.1, 37), smd.sample_order("iid", 5, 12, rng=4, n_runs=37)
    batch = smd.run_batch(X, y, step=steps, n_steps=12, order="iid", rng=4, **parts)
    expected = [naive.run(*given, **parts)[0][-1] for given in zip(X, y, rows, steps, strict=True)]
    assert_allclose(batch.w, expected, **CLOSE)


@pytest.mark.parametrize("size", [1, 4, 5, 16, 17, 49, 130, 3001])
@pytest.mark.parametrize("order", ["cyclic", "shuffle"])
@pytest.mark.parametrize("psi", [smd.Euclidean(), smd.QNorm(1.7)], ids=repr)
@pytest.mark.parametrize("n_runs", [19, 70, 150])
def test_every_layout(psi, order, size, n_runs):
    (X, _), (_, y) = problem(6, size), problem(6, 1, n_runs)
    w0 = np.random.default_rng(1).standard_normal((n_runs, size))
    batch = smd.run_batch(X, y, potential=psi, step=0.1, n_steps=15, order=order, rng=2, w0=w0)
    rows = smd.sample_order(order, 6, 15, rng=2, n_runs=n_runs)
    for run in (0, 17, n_runs - 1):
        expected = naive.run(X, y[run], rows[run], 0.1, psi, smd.SquareLoss(), w0=w0[run])[0][-1]
        assert_allclose(batch.w[run], expected, **CLOSE)


@pytest.mark.parametrize("stored, dtype", [(np.int8, np.float64), (np.float32, np.float32)])
@pytest.mark.parametrize("size", [4, 7, 26])
def test_side_by_side_rows_of_other_types(stored, dtype, size, tmp_path):
    X = np.memmap(tmp_path / "X", stored, "w+", shape=(70, 5, size))
    X[:] = np.random.default_rng(3).integers(-3, 4, X.shape)
    y, psi = np.arange(5.0), smd.Euclidean()
    expected = [naive.run(1.0 * x, y, range(5), 0.01, psi, smd.SquareLoss())[0][-1] for x in X]
    assert_allclose(smd.run_batch(X, y, dtype=dtype).w, expected, atol=10 * np.finfo(dtype).eps)


@pytest.mark.parametrize("n_runs", [1, 33])
@pytest.mark.parametrize("power", [0, 0.5])
def test_every_record(n_runs, power, monkeypatch):
    monkeypatch.setattr(on_cpu, "_LONGEST_WINDOW", 6)
    (X, y), psi, loss = problem(7, 5), smd.NegativeEntropy(), smd.SquareLoss()
    u, reference = np.random.default_rng(1).dirichlet(np.ones(5), 2)
    options = dict(potential=psi, constraint=smd.Simplex(), comparator=u, reference=reference)
    options |= dict(schedule=smd.PowerDecay(power) if power else None, n_runs=n_runs, step=0.4)
    found = smd.run_batch(X, y, n_steps=20, record=ALL_RECORDS, record_every=3, **options).history

    rows, steps = np.arange(20) % 7, 0.4 / np.arange(1, 21) ** power
    w, _, losses, gradients = naive.run(X, y, rows, steps, psi, loss, smd.Simplex())
    distances = np.array([naive.bregman(psi, u, point) for point in w[:-1]])
    farthest = np.maximum.accumulate(distances) if power else distances[0]
    expected = {
        "iterates": w,
        "average": np.vstack([w[0], w[:-1].cumsum(0) / np.arange(1, 21)[:, None]]),
        "loss": ((w @ X.T - y) ** 2).mean(1) / 2,
        "online_loss": np.r_[0, losses.cumsum()],
        "regret": np.r_[0, (losses - (X @ u - y)[rows] ** 2 / 2).cumsum()],
        "bound": np.r_[0, farthest / steps + (steps * abs(gradients).max(1) ** 2).cumsum() / 2],
        "divergence": np.array([naive.bregman(psi, reference, point) for point in w]),
    }
    assert found.steps.tolist() == [0, 3, 6, 9, 12, 15, 18, 20]
    for name, values in expected.items():
        assert_allclose(getattr(found, name)[-1], values[found.steps], **CLOSE, err_msg=name)


@pytest.mark.parametrize("intercept", [False, True])
def test_sgd_equals_scikit_learn(intercept):
    X, y = problem(40, 9)
    model = SGDRegressor(penalty=None, shuffle=False, max_iter=5, tol=None, eta0=0.2, power_t=0.25)
    model.set_params(fit_intercept=intercept).fit(X, y)
    found = smd.run(X, y, step=0.2, schedule=smd.PowerDecay(0.25), n_steps=200, intercept=intercept)
    assert_allclose(np.r_[found.w, found.intercept], np.r_[model.coef_, model.intercept_], **CLOSE)


@pytest.mark.parametrize("psi", POTENTIALS, ids=repr)
@pytest.mark.parametrize("constraint", [None, smd.Simplex()], ids=repr)
def test_learner_and_mirror_step(psi, constraint):
    gradients, w0 = problem(6, 19)[0], np.full(19, 1 / 19)
    expected = naive.run(
        gradients, np.zeros(6), range(6), 0.2, psi, smd.LinearLoss(), constraint, w0=w0
    )
    learner = smd.Learner(psi, w0, 0.2, constraint=constraint)
    for gradient, w in zip(gradients, expected[0][1:], strict=True):
        learner.update(gradient)
        assert_allclose(learner.w, w, **CLOSE)
    assert_allclose(
        smd.mirror_step(psi, w0, gradients[0], 0.2, constraint), expected[0][1], **CLOSE
    )


@pytest.mark.parametrize(
    "parts",
    [
        dict(potential=smd.Euclidean()),
        dict(
            potential=smd.QNorm(1.7), constraint=smd.Box(np.full(30, 0.01), np.linspace(0.1, 1, 30))
        ),
        dict(potential=smd.SquaredQNorm(1.5)),
    ],
    ids=["plain", "box", "coupled"],
)
def test_sparse_rows(parts):
    X, y = problem(12, 30)
    X[abs(X) < 0.2] = X[3] = 0
    halves = scipy.sparse.coo_array(X / 2)
    doubled = (np.tile(halves.data, 2), tuple(np.tile(axis, 2) for axis in halves.coords))
    rows = smd.sample_order("shuffle", 12, 40, rng=1)
    expected = naive.run(X, y, rows, 0.3, loss=smd.SquareLoss(), **parts)[0][-1]
    for sparse in (scipy.sparse.csr_matrix(X), scipy.sparse.coo_array(doubled, shape=X.shape)):
        found = smd.run(sparse, y, step=0.3, n_steps=40, order="shuffle", rng=1, **parts)
        assert_allclose(found.w, expected, **CLOSE)


def test_float32_is_the_same_algorithm():
    X, y = problem(7, 13)
    found = smd.run(X, y, potential=smd.QNorm(1.7), step=0.1, dtype=np.float32).w
    assert found.dtype == np.float32
    expected = naive.run(X, y, range(7), 0.1, smd.QNorm(1.7), smd.SquareLoss())[0][-1]
    assert_allclose(found, expected, atol=1e-6)


@pytest.mark.parametrize("psi", POTENTIALS, ids=repr)
@pytest.mark.parametrize("scale", [1e-6, 1, 1e6])
def test_an_exact_step_is_the_projection_onto_the_equation(psi, scale):
    (X, _), w0 = problem(1, 13), np.linspace(0.1, 1, 13)
    result = smd.run(scale * X, [3 * scale], potential=psi, step="exact", w0=w0)
    assert X @ result.w == pytest.approx(3, rel=1e-13)
    _, mirror, inverse = naive.formulas(psi)
    move = result.dual - mirror(w0)
    assert_allclose(move, X[0] * (move @ X[0]) / (X[0] @ X[0]), atol=1e-12)
    assert_allclose(inverse(result.dual), result.w, **CLOSE)


@pytest.mark.parametrize("psi", [smd.QNorm(1.1), smd.QNorm(10), smd.ElasticNet(5)], ids=repr)
@pytest.mark.parametrize("target", [1e-9, 1e9])
def test_an_exact_step_from_a_flat_start(psi, target):
    X, _ = problem(1, 13)
    found = smd.run(X, [target], potential=psi, step="exact").w
    assert X @ found == pytest.approx(target, rel=1e-12, abs=1e-14)


def test_an_exact_step_with_no_solution_is_an_error():
    with pytest.raises(smd.DivergenceError, match="no weights"):
        smd.run(np.ones((1, 13)), [-1], potential=smd.NegativeEntropy(), step="exact")


def test_chunks_of_data_give_the_one_shot_answer():
    X, y = problem(30, 13)
    options = dict(potential=smd.ElasticNet(0.3), step=0.5, schedule=smd.PowerDecay(0.5))
    result = None
    for chunk in (slice(7), slice(7, 19), slice(19, 30)):
        result = smd.run(X[chunk], y[chunk], resume=result, intercept=True, **options)
    whole = smd.run(X, y, intercept=True, **options)
    assert_array_equal(np.r_[result.dual, result.intercept], np.r_[whole.dual, whole.intercept])


@pytest.mark.parametrize("order", ["cyclic", "shuffle", "iid"])
def test_a_batch_resumes_in_the_middle_of_a_pass(order):
    X, y = problem(7, 13)
    first = smd.run_batch(X, y, n_steps=10, order=order, rng=3, n_runs=3)
    second = smd.run_batch(X, y, n_steps=15, order=order, resume=first)
    assert_array_equal(second.w, smd.run_batch(X, y, n_steps=25, order=order, rng=3, n_runs=3).w)


@pytest.mark.parametrize("n_runs", [2, 33])
def test_each_run_stops_when_every_row_is_within_the_tolerance(n_runs):
    X, y = problem(4, 9)
    steps = np.r_[np.linspace(0.3, 0.6, n_runs - 1), 1e-4]
    batch = smd.run_batch(X, y, step=steps, n_steps=20_000, order="iid", rng=0, tol=1e-9)
    assert batch.converged.tolist() == [True] * (n_runs - 1) + [False]
    assert abs(batch.w[:-1] @ X.T - y).max() <= 1e-9
    assert batch.n_steps[:-1].max() < batch.n_steps[-1] == 20_000
    rows = smd.sample_order("iid", 4, batch.n_steps[0], rng=0)
    expected = naive.run(X, y, rows, 0.3, smd.Euclidean(), smd.SquareLoss())[0][-1]
    assert_allclose(batch.w[0], expected, rtol=1e-13)
