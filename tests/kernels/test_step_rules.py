"""Minibatches, momentum, adaptive steps, dual averaging and sweeps, alone and together."""

import naive
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from problems import COMBINATIONS, problem
from scipy import sparse

import smdrepro as smd
from smdrepro.engine import on_cpu

CLOSE = dict(rtol=1e-9, atol=1e-11)
ENTROPY = dict(potential=smd.NegativeEntropy(), constraint=smd.Simplex())


def dual_norm(psi, region, size):
    try:
        return smd.strong_convexity(psi, region, size).dual_norm
    except smd.NoBoundError:
        return 2


@pytest.mark.parametrize("seed", range(36))
def test_random_combinations_equal_the_reference_in_one_call_or_two(seed, monkeypatch):
    monkeypatch.setattr(on_cpu, "_LONGEST_WINDOW", 4)
    rng = np.random.default_rng(seed)
    parts = COMBINATIONS[seed % len(COMBINATIONS)]
    psi, loss, region = parts["potential"], parts["loss"], parts.get("constraint")
    size, n_runs, batch_size = rng.choice([3, 13, 37]), rng.choice([1, 19]), rng.choice([1, 2, 5])
    rule, decay = rng.choice(["plain", "momentum", "averages"]), rng.choice([0, 0.5, -1])
    order, intercept = rng.choice(["cyclic", "shuffle", "iid"]), bool(rng.integers(2))
    X, y = problem(9, size, seed=seed)
    X[abs(X) < 0.3 / np.sqrt(size)] = 0
    given = sparse.csr_array(X) if rng.random() < 0.3 else X
    steps = rng.uniform(0.05, 0.2, n_runs)
    momentum = rng.uniform(0.3, 0.9, n_runs) * (rule == "momentum")
    options = dict(
        potential=psi, loss=loss, constraint=region, step=steps, order=str(order), rng=seed
    )
    options |= dict(
        schedule=smd.AdaGradNorm() if decay < 0 else smd.PowerDecay(decay) if decay else None
    )
    options |= dict(batch_size=batch_size, momentum=momentum, dual_averaging=rule == "averages")
    records = dict(record=["iterates", "online_loss"])
    first = smd.run_batch(given, y, n_steps=6, intercept=intercept, **options, **records)
    second = smd.run_batch(given, y, n_steps=5, resume=first, continue_records=True, **records)
    assert second.history.steps.tolist() == [6, 7, 8, 9, 10, 11]
    rows = smd.sample_order(str(order), 9, 11 * batch_size, rng=seed, n_runs=n_runs)
    norm = dual_norm(psi, region, size) if decay < 0 else None
    for run in {0, n_runs - 1}:
        settings = steps[run], decay, norm, momentum[run], rule == "averages", intercept
        path, bias, suffered = naive.general_run(
            X, y, rows[run].reshape(11, -1), psi, loss, region, *settings
        )
        assert_allclose(first.history.iterates[run], path[:7], **CLOSE)
        assert_allclose(second.history.iterates[run], path[6:], **CLOSE)
        assert_allclose(second.history.online_loss[run], suffered[6:], **CLOSE)
        assert_allclose(second.intercept[run], bias, **CLOSE)


def test_minibatches_with_momentum_equal_pytorch():
    torch = pytest.importorskip("torch")
    X, y = problem(48, 7)
    model = torch.nn.Linear(7, 1, dtype=torch.float64)
    torch.nn.init.zeros_(model.weight), torch.nn.init.zeros_(model.bias)
    optimiser = torch.optim.SGD(model.parameters(), 0.1, momentum=0.9)
    for rows in smd.sample_order("shuffle", 48, 30 * 16, rng=1).reshape(30, 16):
        optimiser.zero_grad()
        (model(torch.tensor(X[rows]))[:, 0] - torch.tensor(y[rows])).square().mean().div(
            2
        ).backward()
        optimiser.step()
    options = dict(batch_size=16, momentum=0.9, order="shuffle", rng=1, intercept=True)
    found = smd.run(X, y, step=0.1, n_steps=30, **options)
    assert_allclose(found.w, model.weight.detach()[0], **CLOSE)
    assert found.intercept == pytest.approx(model.bias.item())


def test_a_full_batch_is_gradient_descent_in_any_precision():
    X, y = problem(100_001, 3)
    X, w = X + 1, np.zeros(3)
    for _ in range(3):
        w -= 0.2 * X.T @ (X @ w - y - 2) / len(X)
    for dtype, error in [(np.float64, 1e-12), (np.float32, 1e-6)]:
        found = smd.run(X, y + 2, step=0.2, batch_size=len(X), n_steps=3, dtype=dtype)
        assert_allclose(found.w, w, rtol=error)


@pytest.mark.parametrize("n_runs", [3, 20])
@pytest.mark.parametrize(
    "varied",
    [
        lambda x: dict(potential=smd.QNorm(1 + x), constraint=smd.L1Ball(x / 20)),
        lambda x: dict(
            potential=smd.Hypentropy(x), loss=smd.HuberLoss(x), schedule=smd.PowerDecay(x)
        ),
        lambda x: dict(constraint=smd.Ball(x / 5), schedule=np.linspace(1, x, 12), momentum=x / 2),
        lambda x: dict(potential=smd.Tsallis(x / 2), constraint=smd.Box(np.full(5, 0.1), x)),
        lambda x: dict(potential=smd.SquaredQNorm(1 + x), schedule=smd.AdaGradNorm()),
    ],
)
def test_a_sweep_equals_its_runs_alone_and_compiles_once(varied, n_runs):
    X, y = problem(7, 5)
    each = [varied(x) for x in np.linspace(0.5, 1.5, n_runs)]
    swept = {name: [options[name] for options in each] for name in each[0]}
    before = len(on_cpu._run_teams._compiled)
    batch = smd.run_batch(X, y, step=0.1, n_steps=12, **swept)
    assert len(on_cpu._run_teams._compiled) <= before + 1
    for run in (0, n_runs // 2 + 1):
        assert_allclose(batch.w[run], smd.run(X, y, step=0.1, n_steps=12, **each[run]).w, **CLOSE)


@pytest.mark.parametrize("n_runs", [3, 20])
@pytest.mark.parametrize("rule", [{}, {"momentum": 0.3}, {"dual_averaging": True}], ids=str)
def test_runs_that_tol_stopped_each_resume_from_their_own_place(n_runs, rule):
    (X, y), steps = problem(4, 9), np.linspace(0.2, 0.7, n_runs)
    options = dict(schedule=smd.PowerDecay(0.1), **rule)
    first = smd.run_batch(X, y, step=steps, tol=0.05, n_steps=9999, **options)
    assert first.converged.all() and len(set(first.n_steps)) > 1
    second = smd.run_batch(X, y, resume=first, n_steps=7)
    for run in (0, n_runs - 1):
        alone = smd.run(X, y, step=steps[run], n_steps=first.n_steps[run] + 7, **options)
        assert_allclose(second.w[run], alone.w, **CLOSE)


@pytest.mark.parametrize("averages", [False, True])
@pytest.mark.parametrize("schedule", [None, smd.PowerDecay(0.5), smd.AdaGradNorm()], ids=repr)
@pytest.mark.parametrize(
    "geometry", [ENTROPY, dict(potential=smd.Euclidean(), constraint=smd.Ball(1))]
)
def test_games_stay_under_their_bounds_and_equal_a_learner(geometry, schedule, averages):
    rng = np.random.default_rng(0)
    gradients = rng.standard_normal((24, 200, 4)) + np.sign(rng.standard_normal((24, 2, 4))).repeat(
        100, 1
    )
    gradients[:, :3] = 0
    steps, w0 = np.geomspace(0.01, 10, 24), np.full(4, 0.25)
    rule = dict(schedule=schedule, dual_averaging=averages)
    track = smd.regret(gradients, step=steps, w0=w0, keep_iterates=True, **geometry, **rule)
    assert np.all(track.regret <= track.bound + 1e-12)
    assert (track.regret[:, 3:] / track.bound[:, 3:]).max() > 0.3
    excess = np.einsum("btd,btd->bt", gradients, track.iterates[:, :-1] - track.comparator[:, None])
    assert_allclose(track.regret, excess.cumsum(axis=1), **CLOSE)
    learner = smd.Learner(
        geometry["potential"], w0, steps, constraint=geometry["constraint"], n_runs=24, **rule
    )
    for t in range(200):
        learner.update(gradients[:, t])
    assert_allclose(learner.w, track.w, **CLOSE)
    alone = smd.regret(gradients[5], step=steps[5], w0=w0, **geometry, **rule)
    assert_allclose(alone.bound, track.bound[5], **CLOSE)


def test_the_bound_of_dual_averaging_is_its_formula():
    gradients, steps = problem(30, 3)[0], 0.7 / np.sqrt(np.arange(1, 31))
    options = dict(constraint=smd.Ball(2), schedule=smd.PowerDecay(0.5), dual_averaging=True)
    sums = np.cumsum(np.r_[steps[0], steps[:-1]] * np.sum(gradients**2, axis=1) / 2)
    assert_allclose(smd.regret(gradients, step=0.7, **options).bound, 2 / steps + sums)


def test_records_continue_across_resume():
    (X, y), u = problem(7, 5), np.full(5, 0.2)
    options = dict(
        step=0.3, schedule=smd.PowerDecay(0.5), order="iid", rng=1, comparator=u, **ENTROPY
    )
    names = ["average", "bound", "online_loss"]
    whole = smd.run(X, y, n_steps=20, record=names, record_at=[13, 20], **options).history
    first = smd.run(X, y, n_steps=9, record=names, **options)
    rest = smd.run(
        X, y, n_steps=11, resume=first, continue_records=True, record=names, record_at=[13, 20]
    )
    assert_array_equal(rest.history.steps, whole.steps)
    for name, values in whole.records.items():
        assert_allclose(rest.history.records[name], values, **CLOSE)


def test_a_learner_takes_the_step_that_it_is_told():
    learner = smd.Learner(smd.Euclidean(), [0.0], 1.0)
    learner.update([1], step=0.25)
    learner.update([1])
    learner.step = 0.001
    learner.update([1])
    assert learner.w.tolist() == [-1.251]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (dict(momentum=0.5, dual_averaging=True), "momentum or dual_averaging"),
        (dict(momentum=1), "momentum must be"),
        (dict(step="exact", batch_size=2), "no batch_size"),
        (dict(step="exact", schedule=smd.AdaGradNorm()), "no adaptive schedule"),
        (dict(batch_size=8), "batch_size must be at most the 7 rows"),
        (dict(momentum=0.5, record="bound"), "does not hold with momentum"),
        (dict(dual_averaging=True, schedule=range(1, 8), record="bound"), "never rises"),
        (
            dict(potential=[smd.QNorm(3), smd.Euclidean()]),
            "potential may differ.*only in its numbers",
        ),
        (dict(potential=[smd.QNorm(3)] * 2, step=[1, 2, 3]), "potential has 2, step has 3"),
        (dict(summarise=True), "summarise needs record"),
        (dict(continue_records=True), "continue_records needs resume"),
    ],
)
def test_a_combination_with_no_meaning_is_refused_by_name(options, message):
    with pytest.raises(ValueError, match=message):
        smd.run_batch(*problem(7, 3), **options)


def test_dual_averaging_resumes_under_a_potential_for_which_zero_is_no_dual():
    (X, y), options = problem(7, 3), dict(potential=smd.Burg(), step=0.01, dual_averaging=True)
    first = smd.run(X, y, w0=np.ones(3), **options)
    whole = smd.run(X, y, w0=np.ones(3), n_steps=14, **options)
    assert_allclose(smd.run(X, y, resume=first).w, whole.w, **CLOSE)
