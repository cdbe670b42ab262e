"""Compile the CUDA kernels with the real compiler and dispatcher, which needs no GPU.

`pytest tests/cuda/test_ptx.py -s` prints each kernel's registers, spills and float64 instructions.
"""

import contextlib
import ctypes
import re
from types import SimpleNamespace

import numpy as np
import pytest
from problems import ALL_RECORDS, problem

import smdrepro as smd
from smdrepro.engine import card_reductions, on_cuda
from smdrepro.simd import cards
from smdrepro.simd.card_arrays import CardArray

pytest.importorskip("numba_cuda")
backend = pytest.importorskip("smdrepro.simd.cuda")
from assembly import assemble, float64_in_loop  # noqa: E402
from numba import config  # noqa: E402
from numba.cuda import codegen, dispatcher  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore:(?s).*Grid size")
CARD = SimpleNamespace(compute_capability=(9, 0))


class Launched(Exception):
    """Stops a call at its first launch."""


@pytest.fixture
def launched(monkeypatch, tmp_path, request):
    """Calls a function with only the driver replaced, and gives what it launched first."""

    def launch(stream, configuration, library, *arguments):
        raise Launched(configuration, library.get_asm_str(), arguments)

    context = SimpleNamespace(device=CARD)
    for place, replacement in {
        (config, "CACHE_DIR"): str(tmp_path),
        (dispatcher, "get_current_device"): lambda: CARD,
        (backend.cuda, "get_current_device"): lambda: CARD,
        (codegen.devices, "get_context"): lambda *_: context,
        (dispatcher._Kernel, "bind"): lambda self: None,
        (codegen.CUDACodeLibrary, "get_cufunc"): lambda self: SimpleNamespace(kernel=self),
        (dispatcher, "LaunchConfig"): SimpleNamespace,
        (dispatcher, "launch"): launch,
        (cards, "_start"): lambda: (backend, cards.os.getpid()),
        (cards, "_require_usable"): lambda number: None,
        (cards, "current_card"): lambda: 0,
        (on_cuda, "_memory"): lambda groups: (1e9, 1e9),
        (backend, "allocate"): lambda n_bytes: (2**40, None),
        (backend, "copy_bytes"): lambda target, source: None,
    }.items():
        monkeypatch.setattr(*place, replacement)
    monkeypatch.setattr(backend.cuda, "gpus", [contextlib.nullcontext()])
    monkeypatch.setattr(backend, "_compiled", {})

    def call(function, *arguments, **keywords):
        with pytest.raises(Launched) as caught:
            function(*arguments, **keywords)
        configuration, ptx, passed = caught.value.args
        declared = re.findall(r"\.param \.([a-z])(\d+) ", ptx.partition(".entry")[2].split(")")[0])
        assert [(kind == "f", bits) for kind, bits in declared] == [
            (isinstance(argument, ctypes.c_double), "64") for argument in passed
        ]
        usage = assemble(ptx, tmp_path)
        print(f"\n{request.node.name}: {usage}", end=" ")
        return SimpleNamespace(ptx=ptx, configuration=configuration, **usage._asdict())

    return call


def batch(size, **options):
    smd.run_batch(*problem(2, size), **dict(step=0.1, n_runs=300, device="cuda") | options)


def float64_per_coordinate(kernel):
    """At d = 8, where one thread does it all."""
    count = float64_in_loop(kernel.ptx) / 8
    print(f"{count:.1f} float64 instructions a coordinate", end=" ")
    return count


@pytest.mark.parametrize(
    ("potential", "most"),
    [
        (smd.Euclidean(), 4),
        (smd.QNorm(1.1), 8),
        (smd.QNorm(1.7), 22),
        (smd.SquaredQNorm(1.5), 13),
        (smd.NegativeEntropy(), 24),
        (smd.Hypentropy(0.3), 36),
        (smd.ElasticNet(0.05), 8),
    ],
    ids=repr,
)
def test_a_thread_for_each_run(launched, potential, most):
    kernel = launched(batch, 8, potential=potential)
    assert 2 <= float64_per_coordinate(kernel) <= most
    assert kernel.spilled == kernel.stack == 0
    assert "shfl.sync" not in kernel.ptx
    assert (kernel.configuration.grid, kernel.configuration.block) == ((3, 1, 1), (128, 1, 1))


def test_the_fitted_power_is_far_shorter_than_the_general_one(launched, monkeypatch):
    fitted = float64_per_coordinate(launched(batch, 8, potential=smd.QNorm(1.7)))
    monkeypatch.setattr(on_cuda, "coarse_table", lambda p: None)
    general = float64_per_coordinate(launched(batch, 8, potential=smd.QNorm(1.7)))
    assert fitted < 2 / 3 * general


def test_a_decaying_step_costs_one_product(launched):
    assert float64_per_coordinate(launched(batch, 8, schedule=smd.PowerDecay(0.6))) <= 4


@pytest.mark.parametrize("size", [256, 1024, 9000])
@pytest.mark.parametrize("potential", [smd.Euclidean(), smd.QNorm(1.7)], ids=repr)
def test_a_warp_or_a_block_for_each_run(launched, potential, size):
    kernel = launched(batch, size, potential=potential)
    assert "shfl.sync" in kernel.ptx
    assert bool(re.search(r"bar(rier)?\.sync", kernel.ptx)) == (size > 256)
    assert kernel.spilled == 0
    assert (kernel.stack == 0) == (size < 9000), "the state is not in registers"


CENTRE = np.full(20, 1 / 20)
FEATURES = {
    "every record": dict(
        potential=smd.QNorm(1.5),
        constraint=smd.Simplex(),
        record=ALL_RECORDS,
        reference=CENTRE,
        comparator=CENTRE,
    ),
    "minibatch, momentum": dict(batch_size=2, momentum=0.5, order="shuffle", tol=0.1),
    "dual averaging": dict(dual_averaging=True, schedule=smd.AdaGradNorm(), constraint=smd.Ball(1)),
    "exact": dict(step="exact", potential=smd.ElasticNet(1), order=[1, 0]),
    "Tsallis": dict(potential=smd.Tsallis(0.3), constraint=smd.Simplex(), loss=smd.LogisticLoss()),
    "Burg": dict(potential=smd.Burg(), constraint=smd.Box(CENTRE, 1), intercept=True),
    "L1Ball, sweep": dict(constraint=[smd.L1Ball(r) for r in (1, 2)], n_runs=2),
}


@pytest.mark.parametrize("name", FEATURES)
def test_other_features(launched, name):
    assert launched(batch, 20, **FEATURES[name]).spilled == 0 or name == "every record"


@pytest.mark.parametrize("covariance", [np.ones(20), np.eye(20) + 0.1], ids=np.ndim)
def test_streams(launched, covariance):
    stream = smd.GaussianStream(CENTRE, covariance, 0.1)
    options = dict(n_steps=5, record="squared_error", reference=CENTRE, device="cuda")
    assert launched(smd.run_batch, stream, **options).spilled == 0


def test_float32_does_its_arithmetic_in_float32(launched):
    kernel = launched(batch, 64, potential=smd.QNorm(1.7), dtype=np.float32)
    assert "fma.rn.f32" in kernel.ptx
    assert "fma.rn.f64" not in kernel.ptx


@pytest.mark.parametrize("name", ["squared_lengths", "first_not_finite", "moments"])
def test_reductions(launched, name):
    values = CardArray.empty(0, (1000, 3), np.float32)
    arguments = (np.arange(3), np.arange(1000)) if name == "moments" else ()
    assert launched(getattr(card_reductions, name), values, *arguments).stack == 0


@pytest.mark.parametrize("psi", [smd.QNorm(1.7), smd.SquaredQNorm(1.5)], ids=repr)
def test_the_optimiser(launched, monkeypatch, psi):
    torch = pytest.importorskip("torch")
    from smdrepro.torch import MirrorDescent

    monkeypatch.setattr("smdrepro.torch.step._card_of", lambda param: param.device)
    monkeypatch.setattr("smdrepro.torch.on_cuda._queue_of", lambda device: (0, 0))
    param = torch.nn.Parameter(torch.ones(3))
    param.grad = torch.ones(3)
    assert (
        launched(MirrorDescent([param], 0.1, psi, momentum=0.9, weight_decay=0.1).step).stack == 0
    )


def test_kernels_are_cached_on_disk_and_never_stale(launched, monkeypatch, tmp_path):
    built, construct = [], dispatcher._Kernel.__init__
    monkeypatch.setattr(
        dispatcher._Kernel, "__init__", lambda *a, **k: built.append(1) or construct(*a, **k)
    )
    monkeypatch.setattr(dispatcher._Kernel, "bind", lambda self: self.library.get_cubin())

    def in_a_new_process():
        backend._compiled.clear()
        return launched(batch, 2).ptx

    first = in_a_new_process()
    assert (in_a_new_process(), len(built)) == (first, 1)
    (file,) = tmp_path.glob("smdrepro/sm_90-*")
    assert b"\x7fELF" in file.read_bytes(), "the machine code is not kept"
    file.write_bytes(file.read_bytes()[:-100] + bytes(100))
    in_a_new_process()
    assert len(built) == 2
    monkeypatch.setattr(smd.SquareLoss, "slope", lambda self, f, y: 3 * (f - y))
    in_a_new_process()
    assert len(built) == 3
