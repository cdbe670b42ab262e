"""What moves between host and card, and users' own kernels: on a GPU, or in the simulator."""

import gc
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from problems import problem
from stand_ins import Foreign, skip_without_a_gpu

import smdrepro as smd
from smdrepro.engine import on_cuda
from smdrepro.simd import card_arrays, cards
from smdrepro.simd.card_arrays import CardArray

skip_without_a_gpu()
from own_kernels import CASES, on_numbers, on_vectors  # noqa: E402

OPTIONS = dict(potential=smd.QNorm(1.7), step=0.1, n_runs=3, order="iid", rng=0)
X, Y = problem(6, 5)
EXPECTED = smd.run_batch(X, Y, record="iterates", **OPTIONS)


def on_card(X=X, y=Y, **options):
    return smd.run_batch(X, y, **OPTIONS | {"device": "cuda"} | options)


@pytest.fixture
def traffic(monkeypatch):
    """The bytes of each allocation, and of each transfer up to the card and down from it."""
    gpu, log = cards.backend(), {"allocated": [], "up": [], "down": [], "within": []}
    allocate, copy = gpu.allocate, gpu.copy_bytes

    def logged_copy(target, source):
        on_host = isinstance(target, np.ndarray), isinstance(source, np.ndarray)
        log["down" if on_host[0] else "up" if on_host[1] else "within"].append(target.nbytes)
        copy(target, source)

    monkeypatch.setattr(gpu, "allocate", lambda n: log["allocated"].append(n) or allocate(n))
    monkeypatch.setattr(gpu, "copy_bytes", logged_copy)
    return log


@pytest.fixture
def all_large(monkeypatch):
    monkeypatch.setattr(card_arrays, "SMALL_BYTES", 100)


def test_a_small_call_allocates_once_and_transfers_once_each_way(traffic):
    on_card(record="loss", momentum=0.5, schedule=smd.PowerDecay(0.5))
    assert [len(sizes) for sizes in traffic.values()] == [1, 1, 1, 0]


def test_the_dual_comes_back_only_if_it_is_read(traffic, all_large):
    batch, size = on_card(), EXPECTED.w.nbytes
    assert traffic["down"].count(size) == 1
    assert batch.dual is batch.dual
    assert_allclose(batch.dual, EXPECTED.dual, rtol=1e-10)
    assert traffic["down"].count(size) == 2
    assert_allclose(pickle.loads(pickle.dumps(on_card())).dual, EXPECTED.dual, rtol=1e-10)


def test_unread_duals_make_room(traffic, all_large, monkeypatch):
    gc.collect()
    earlier, memories = on_card(), iter([(0, 1e9)])
    monkeypatch.setattr(on_cuda, "_memory", lambda groups: next(memories, (1e9, 1e9)))
    on_card(n_runs=2)
    traffic["down"].clear()
    assert_allclose(earlier.dual, EXPECTED.dual, rtol=1e-10)
    assert not traffic["down"]


@pytest.mark.parametrize("small_bytes", [0, 2**18])
def test_results_can_stay_on_the_card(monkeypatch, small_bytes):
    monkeypatch.setattr(card_arrays, "SMALL_BYTES", small_bytes)
    batch = on_card(record="iterates", keep_on_device=True)
    for found, expected in [(batch.dual, EXPECTED.dual), (batch.w, EXPECTED.w)]:
        assert found.__cuda_array_interface__["shape"] == (3, 5)
        assert_allclose(found, expected, rtol=1e-10)
    assert isinstance(batch.history.iterates, CardArray)
    assert_allclose(batch.to_frame().astype(float), EXPECTED.to_frame().astype(float), rtol=1e-10)
    assert_allclose(on_card(resume=batch).w, on_card(resume=EXPECTED).w, rtol=1e-10)
    assert_array_equal(pickle.loads(pickle.dumps(batch)).w, batch.w)


def test_a_summary_brings_back_no_records_and_no_weights(traffic, all_large):
    options = dict(n_runs=8, n_steps=2, record="squared_error", reference=np.zeros(6))
    on_card(
        smd.GaussianStream(np.ones(6)),
        None,
        order=None,
        summarise=True,
        keep_on_device=True,
        **options,
    )
    status, overflows, moments = 8 * 3 * 8, 8 * 8, 3 * 3 * 8
    assert traffic["down"] == [status, overflows, moments]


@pytest.mark.parametrize("step", [0.1, None])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_x_on_the_card_is_not_copied(traffic, all_large, step, dtype):
    values = problem(7, 13)[0].astype(dtype)
    foreign, y = Foreign(values), Foreign(np.ones(7))
    traffic["up"].clear()
    found = on_card(foreign, y, step=step, w0=Foreign(np.full(13, 0.1))).w
    assert values.nbytes not in traffic["up"] + traffic["down"] + traffic["within"]
    assert_allclose(
        found, on_card(values, np.ones(7), step=step, w0=np.full(13, 0.1), device="cpu").w
    )


@pytest.mark.parametrize(
    ("values", "transposed", "options"),
    [
        (X, True, {}),
        (np.sign(X).astype(np.int32), False, {}),
        (X, False, {"device": "cpu"}),
        (X, False, {"record": "regret"}),
        (np.stack([X, -X, 2 * X]), False, {}),
    ],
)
def test_any_other_x_on_the_card_works(values, transposed, options):
    found = on_card(Foreign(values, transposed), **options).w
    assert_allclose(found, on_card(values, device="cpu").w, rtol=1e-10)


def test_any_argument_may_be_on_the_card():
    options = dict(step=[0.1, 0.2, 0.3], momentum=[0.0, 0.1, 0.2], order=[2, 0], schedule=[0.5] * 6)
    found = on_card(n_steps=6, **{name: Foreign(values) for name, values in options.items()})
    assert_allclose(found.w, on_card(n_steps=6, device="cpu", **options).w, rtol=1e-10)


def test_nan_in_x_on_the_card_is_named():
    values = X.copy()
    values[4, 1] = np.nan
    with pytest.raises(ValueError, match=r"X\[4, 1\] is nan"):
        on_card(Foreign(values))


def test_a_card_by_number_and_on_a_worker(all_large):
    assert_allclose(on_card(device="cuda:0").w, EXPECTED.w, rtol=1e-10)
    with ThreadPoolExecutor(1) as executor:
        assert_allclose(on_card(Foreign(X), executor=executor).dual, EXPECTED.dual, rtol=1e-10)
    with pytest.raises(smd.DeviceError, match="no 'cuda:99'"):
        on_card(device="cuda:99")


@pytest.mark.parametrize(
    ("memory", "error", "remedy"),
    [((10, 10), MemoryError, "device='cpu'"), ((10, 1e9), smd.DeviceError, "nvidia-smi")],
)
def test_a_run_that_cannot_fit_is_refused(monkeypatch, memory, error, remedy):
    monkeypatch.setattr(on_cuda, "_memory", lambda groups: memory)
    with pytest.raises(error, match=remedy):
        on_card()


@pytest.mark.parametrize(("seconds", "lengths"), [(1e-4, [1, 16, 3]), (0.03, [1, *[3] * 6, 1])])
def test_launches_are_sized_by_the_time_that_they_take(monkeypatch, seconds, lengths):
    """On a pretended clock, by which a step takes so many seconds."""
    windows, gpu = [], cards.backend()
    start = gpu.Launch.start

    def logged_start(launch, *arguments):
        first, stop, _ = launch.numbers[-3:]
        windows.append(stop - first)
        start(launch, *arguments)

    monkeypatch.setattr(gpu.Launch, "start", logged_start)
    monkeypatch.setattr(on_cuda, "perf_counter", lambda: seconds * sum(windows))
    monkeypatch.setattr(on_cuda, "_FIRST_WORK", 1)
    assert_allclose(on_card(n_steps=20).w, on_card(n_steps=20, device="cpu").w, rtol=1e-10)
    assert windows == lengths


@pytest.mark.parametrize("name", CASES)
def test_the_maps_of_vectors_in_a_users_kernel(name):
    (psi, region), rng = CASES[name], np.random.default_rng(0)
    W, G = rng.dirichlet(np.full(3, 20), 4), rng.standard_normal((4, 3))
    vectors, numbers = np.zeros((3, 4, 3)), np.zeros((2, 4))
    cards.backend().cuda.jit(on_vectors(psi, region))[2, 3](W, G, vectors, numbers)
    stepped = smd.mirror_step(psi, W, G, 0.3, region)
    assert_allclose(vectors, [smd.mirror_map(psi, W), W, stepped], rtol=1e-10)
    assert_allclose(numbers, [smd.potential_value(psi, W), smd.bregman(psi, W, stepped)], 1e-10)


def test_the_maps_of_numbers_in_a_users_kernel():
    w, found = np.array([0.3, -2.0, 0.0]), np.zeros((5, 3))
    cards.backend().cuda.jit(on_numbers(smd.QNorm(3)))[1, 4](w, found)
    z = w * abs(w)
    roots = [np.sign(x) * np.sqrt(abs(x)) for x in (w, z - 0.3)]
    divergence = (abs(w) ** 3 - 0.5**3) / 3 - 0.25 * (w - 0.5)
    assert_allclose(found, [z, *roots, abs(w) ** 3 / 3, divergence], rtol=1e-10)
