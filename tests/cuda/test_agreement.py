"""The CUDA kernels against the CPU's: on a GPU, or in the simulator (see test_simulator.py)."""

import naive
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from problems import ALL_RECORDS, COMBINATIONS, describe, problem
from stand_ins import SIMULATED, skip_without_a_gpu

import smdrepro as smd
from smdrepro.engine import on_cuda
from smdrepro.simd import card_arrays

skip_without_a_gpu()
# The simulator runs a Python thread for each of the GPU's.
N_RUNS, N_STEPS = (3, 7) if SIMULATED else (301, 60)


@pytest.fixture(params=["together", "apart"])
def either_layout(request, monkeypatch):
    """Small arrays travel together. Apart, they go the way of large ones."""
    if request.param == "apart":
        monkeypatch.setattr(card_arrays, "SMALL_BYTES", 0)


def assert_devices_agree(X, y=None, tolerance=1e-10, **options):
    options = {"step": 0.1, "n_steps": N_STEPS, "rng": 5, **options}
    cpu, gpu = (smd.run_batch(X, y, device=device, **options) for device in ("cpu", "cuda"))
    assert gpu.w.dtype == cpu.w.dtype
    for name in ("n_steps", "converged", "diverged"):
        assert_array_equal(getattr(gpu, name), getattr(cpu, name))
    pairs = [(gpu.w, cpu.w), (gpu.dual, cpu.dual), (gpu.intercept, cpu.intercept)]
    pairs += [(getattr(gpu.history, n), getattr(cpu.history, n)) for n in options.get("record", ())]
    if options.get("summarise"):
        assert_array_equal(gpu.history.n_runs, cpu.history.n_runs)
        spreads = gpu.history_std.records, cpu.history_std.records
        pairs += [(spreads[0][name], spreads[1][name]) for name in options["record"]]
    for found, expected in pairs:
        assert type(found) is np.ndarray
        assert_allclose(found, expected, rtol=tolerance, atol=tolerance)
    return gpu


@pytest.mark.parametrize("parts", COMBINATIONS, ids=describe)
def test_every_part(parts):
    assert_devices_agree(*problem(5, 11), n_runs=N_RUNS, order="shuffle", **parts)


@pytest.mark.parametrize("size", [1, 7, 33] if SIMULATED else [1, 7, 33, 250, 1000, 4001, 9000])
def test_sizes_that_fill_no_warp_or_block(size):
    n_runs = 11 if size < 8 else N_RUNS
    parts = dict(potential=smd.NegativeEntropy(), constraint=smd.Simplex())
    assert_devices_agree(*problem(4, size, n_runs), order="iid", **parts)


def test_a_run_too_long_for_registers(monkeypatch):
    monkeypatch.setattr("smdrepro.simd.cuda._LARGEST_GROUP", 2)
    assert_devices_agree(*problem(4, 300, 2), potential=smd.QNorm(1.5), record=["average"])


@pytest.mark.parametrize(
    ("potential", "schedule"),
    [
        (smd.NegativeEntropy(), None),
        (smd.NegativeEntropy(), np.linspace(2, 1, N_STEPS)),
        (smd.SquaredQNorm(1.5), smd.PowerDecay(0.5)),
    ],
)
def test_every_record(potential, schedule):
    points = np.random.default_rng(1).dirichlet(np.ones(9), N_RUNS)
    options = dict(potential=potential, constraint=smd.Simplex(), schedule=schedule, w0=points)
    options |= dict(reference=points[0], comparator=points[::-1], record_every=3)
    assert_devices_agree(*problem(5, 9), record=ALL_RECORDS, **options)


def test_given_orders_steps_intercepts_and_a_box_per_coordinate():
    rng = np.random.default_rng(2)
    box = smd.Box(-rng.uniform(0, 0.1, 10), rng.uniform(0, 0.1, 10))
    order, step = rng.integers(5, size=(N_RUNS, 4)), rng.uniform(0.1, 0.5, N_RUNS)
    assert_devices_agree(*problem(5, 10), order=order, step=step, constraint=box, intercept=True)


def test_exact_steps():
    options = dict(potential=smd.ElasticNet(0.5), step="exact", order="iid", n_runs=N_RUNS)
    assert_devices_agree(*problem(5, 11), **options)


@pytest.mark.parametrize("potential", [smd.Euclidean(), smd.QNorm(1.7)], ids=repr)
def test_float32(potential):
    options = dict(potential=potential, dtype=np.float32, schedule=smd.PowerDecay(0.5))
    gpu = assert_devices_agree(*problem(5, 11, N_RUNS), tolerance=1e-4, **options)
    assert gpu.w.dtype == np.float32


@pytest.mark.parametrize("size", [1, 9])
def test_runs_that_diverge_or_stop_leave_their_neighbours_alone(size, either_layout):
    X, steps = np.full((1, size), size**-0.5), [0.5, 1e200, 1.0, 0.01]
    with pytest.warns(smd.DivergenceWarning):
        gpu = assert_devices_agree(X, [1.0], step=steps, tol=1e-12, n_steps=6, record=["loss"])
    assert gpu.diverged.tolist() == [False, True, False, False]
    assert gpu.converged.tolist() == [False, False, True, False]


def test_the_naive_reference():
    (X, y), psi = problem(5, 11), smd.QNorm(1.7)
    batch = smd.run_batch(X, y, potential=psi, step=0.1, n_steps=N_STEPS, device="cuda")
    z, inverse = np.zeros(11), naive.formulas(psi)[2]
    for t in range(N_STEPS):
        z = z - 0.1 * (X[t % 5] @ inverse(z) - y[t % 5]) * X[t % 5]
    assert_allclose(batch.w[0], inverse(z), rtol=1e-10)


@pytest.mark.parametrize(
    "options",
    [
        dict(batch_size=3),
        dict(batch_size=5, order="cyclic", momentum=0.5, intercept=True),
        dict(momentum=np.linspace(0, 0.9, N_RUNS)),
        dict(schedule=smd.AdaGradNorm(), record=["online_loss"]),
        dict(dual_averaging=True, schedule=smd.PowerDecay(0.5), constraint=smd.Box(-0.01, 0.02)),
        dict(potential=[smd.QNorm(q) for q in np.linspace(1.5, 3, N_RUNS)]),
        dict(schedule=[smd.PowerDecay(power) for power in np.linspace(0, 1, N_RUNS)]),
        dict(constraint=[smd.Box(-b, b) for b in np.linspace(0.01, 0.1, N_RUNS)]),
        dict(loss=[smd.HuberLoss(delta) for delta in np.linspace(0.1, 2, N_RUNS)]),
    ],
    ids=lambda options: "-".join(options),
)
def test_step_rules_and_sweeps(options):
    common = dict(potential=smd.QNorm(1.7), order="iid", n_runs=N_RUNS)
    assert_devices_agree(*problem(5, 11), **common | options)


@pytest.mark.parametrize("size", [3, 11])
@pytest.mark.parametrize("kind", ["identity", "diagonal", "full"])
def test_streams(kind, size):
    root = np.random.default_rng(0).standard_normal((size, size)) / size
    covariance = dict(identity=None, diagonal=np.linspace(0.1, 1, size), full=root @ root.T)[kind]
    w = np.linspace(-1, 1, size)
    options = dict(record=["loss", "squared_error", "regret"], reference=w, record_every=4)
    assert_devices_agree(
        smd.GaussianStream(w, covariance, 0.1), n_runs=N_RUNS, step=0.02, **options
    )


@pytest.mark.parametrize("n_runs", [4, 13 if SIMULATED else 1300])
def test_summaries_leave_out_the_runs_that_diverged_or_ended(n_runs, either_layout, monkeypatch):
    monkeypatch.setattr(on_cuda.OnCuda, "summary_bytes", 20 * 8 * max(n_runs - 3, 2))
    steps = np.resize([0.5, 1e200, 1.0, 0.01], n_runs)
    options = dict(record=["loss", "iterates"], summarise=True, tol=1e-12, n_steps=4)
    with pytest.warns(smd.DivergenceWarning):
        gpu = assert_devices_agree(np.full((1, 3), 3**-0.5), [1.0], step=steps, **options)
    assert gpu.history.n_runs[0] > gpu.history.n_runs[-1] > 0


def test_a_record_that_overflows_counts_as_divergence(either_layout):
    options = dict(record=["squared_error"], reference=[0.0], loss=smd.AbsoluteLoss(), n_steps=12)
    with pytest.warns(smd.DivergenceWarning):
        gpu = assert_devices_agree([[1.0]], [1.0], step=[0.1, 1e200], **options)
    assert gpu.diverged.tolist() == [False, True]


def test_a_default_step_is_cut_alike(either_layout):
    X, y = problem(3, 2, 3)
    X[1] *= 100
    gpu = assert_devices_agree(X, y, step=None, momentum=0.1, record=["loss"])
    assert gpu.step[1] < gpu.step[0] == 0.01


def test_resume(either_layout):
    X, y = problem(5, 11)
    options = dict(potential=smd.QNorm(1.7), schedule=smd.PowerDecay(0.5), momentum=0.5, step=0.1)
    options |= dict(order="shuffle", n_runs=N_RUNS, rng=1, record="average")
    first = smd.run_batch(X, y, n_steps=3, device="cuda", **options)
    more = dict(record="average", continue_records=True, device="cuda")
    second = smd.run_batch(X, y, n_steps=4, resume=first, **more)
    whole = smd.run_batch(X, y, n_steps=7, **options)
    assert_allclose(second.w, whole.w, rtol=1e-10)
    assert_allclose(second.history.average[:, -1], whole.history.average[:, -1], rtol=1e-10)


@pytest.mark.parametrize("games", [(), (N_RUNS,)])
def test_regret(games, either_layout):
    gradients = np.random.default_rng(0).uniform(size=(*games, N_STEPS, 9))
    options = dict(potential=smd.NegativeEntropy(), constraint=smd.Simplex())
    cpu, gpu = (
        smd.regret(gradients, schedule=smd.PowerDecay(0.5), device=device, **options)
        for device in ("cpu", "cuda")
    )
    assert_allclose([gpu.regret, gpu.bound], [cpu.regret, cpu.bound], rtol=1e-10)


def test_a_batch_is_split_to_fit_and_a_long_job_is_sliced(monkeypatch, either_layout):
    parts = []
    run_part = on_cuda._run_part
    monkeypatch.setattr(on_cuda, "_run_part", lambda *given: parts.append(1) or run_part(*given))
    monkeypatch.setattr(on_cuda, "_memory", lambda *_: (2000, 1e9))
    monkeypatch.setattr(on_cuda, "_LONGEST_WINDOW", 3)
    options = dict(order="shuffle", schedule=smd.PowerDecay(1), n_steps=8, record_every=2)
    assert_devices_agree(*problem(5, 3, 7), record=["average", "online_loss"], **options)
    assert len(parts) > 1
