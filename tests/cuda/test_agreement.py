"""The CUDA kernels against the CPU's: on a GPU, or in the simulator (see test_simulator.py)."""

import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from problems import ALL_RECORDS, COMBINATIONS, describe, problem

import smdrepro as smd
from smdrepro.engine import on_cuda

try:
    smd.run_batch([[1.0]], [1.0], device="cuda")
except smd.DeviceError as error:
    pytest.skip(str(error), allow_module_level=True)

SIMULATED = numba.config.ENABLE_CUDASIM
# The simulator runs a Python thread for each of the GPU's.
N_RUNS, N_STEPS = (3, 7) if SIMULATED else (301, 60)


def assert_devices_agree(X, y, tolerance=1e-10, **options):
    options = {"step": 0.1, "n_steps": N_STEPS, "rng": 5, **options}
    cpu, gpu = (smd.run_batch(X, y, device=device, **options) for device in ("cpu", "cuda"))
    assert gpu.w.dtype == cpu.w.dtype
    for name in ("n_steps", "converged", "diverged"):
        assert_array_equal(getattr(gpu, name), getattr(cpu, name))
    pairs = [(gpu.w, cpu.w), (gpu.dual, cpu.dual), (gpu.intercept, cpu.intercept)]
    pairs += [(getattr(gpu.history, n), getattr(cpu.history, n)) for n in options.get("record", ())]
    for found, expected in pairs:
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


@pytest.mark.parametrize("schedule", [None, smd.PowerDecay(0.5), np.linspace(1, 2, N_STEPS)])
@pytest.mark.parametrize("potential", [smd.NegativeEntropy(), smd.SquaredQNorm(1.5)], ids=repr)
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
def test_runs_that_diverge_or_stop_leave_their_neighbours_alone(size):
    X, steps = np.full((1, size), size**-0.5), [0.5, 1e200, 1.0, 0.01]
    with pytest.warns(smd.DivergenceWarning):
        gpu = assert_devices_agree(X, [1.0], step=steps, tol=1e-12, n_steps=6, record=["loss"])
    assert gpu.diverged.tolist() == [False, True, False, False]
    assert gpu.converged.tolist() == [False, False, True, False]


def test_a_batch_is_split_to_fit_and_a_long_job_is_sliced(monkeypatch):
    parts = []
    run_part = on_cuda._run_part
    monkeypatch.setattr(on_cuda, "_run_part", lambda *given: parts.append(1) or run_part(*given))
    monkeypatch.setattr(on_cuda, "_free_bytes", lambda *_: 2000)
    monkeypatch.setattr(on_cuda, "_LONGEST_WINDOW", 3)
    options = dict(order="shuffle", schedule=smd.PowerDecay(1), n_steps=8, record_every=2)
    assert_devices_agree(*problem(5, 3, 7), record=["average", "online_loss"], **options)
    assert len(parts) > 1


def test_a_run_that_cannot_fit_is_refused(monkeypatch):
    monkeypatch.setattr(on_cuda, "_free_bytes", lambda *_: 10)
    with pytest.raises(MemoryError, match="device='cpu'"):
        smd.run_batch(*problem(5, 3), n_runs=2, device="cuda")
