"""Compile the CUDA kernels with the real compiler, which needs no GPU.

`pytest tests/cuda/test_ptx.py -s` prints each kernel's registers and spills.
"""

import ctypes
import re
import subprocess
from importlib import metadata
from types import SimpleNamespace

import numpy as np
import pytest
from problems import ALL_RECORDS, problem

import smdrepro as smd
from smdrepro.engine import on_cuda
from smdrepro.engine.on_cpu import run_on_cpu
from smdrepro.simd.trees import flatten

pytest.importorskip("numba_cuda")
backend = pytest.importorskip("smdrepro.simd.cuda")

try:
    (PTXAS,) = (f.locate() for f in metadata.files("nvidia-cuda-nvcc") if f.stem == "ptxas")
except metadata.PackageNotFoundError:
    pytest.skip("needs ptxas: pip install 'cuda-toolkit[nvcc]'", allow_module_level=True)

CARD = SimpleNamespace(compute_capability=(9, 0))
ONE_OF_EACH = [
    smd.Euclidean(),
    smd.QNorm(1.7),
    smd.SquaredQNorm(1.5),
    smd.NegativeEntropy(),
    smd.Hypentropy(0.3),
    smd.ElasticNet(0.05),
]
SIZES = {"thread": 8, "warp": 256, "block": 1024, "long": 9000}


@pytest.fixture
def compile_instead(monkeypatch, tmp_path, request):
    """Make device="cuda" compile its kernel, and collect the PTX with what ptxas says of it."""
    monkeypatch.setattr("numba.cuda.dispatcher.get_current_device", lambda: CARD)
    built = SimpleNamespace()

    def engine(plan, report):
        structure, leaves = flatten((plan.job, plan.new_state(), plan.window(0, 1)))
        groups = backend.Groups.for_size(plan.size, on_cuda.widest_pack(plan))
        source = backend.kernel_source(on_cuda.steps_of_team, groups, plan.dtype, structure)
        built.ptx, _ = backend.cuda.compile_ptx(source, backend.signature_for(leaves), cc=(9, 0))
        (tmp_path / "kernel.ptx").write_text(built.ptx)
        command = [PTXAS, "-v", "-arch=sm_90", "kernel.ptx"]
        log = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
        for name in ("registers", "bytes stack frame", "bytes spill stores"):
            setattr(built, name.split()[-1], int(re.search(rf"(\d+) {name}", log.stderr)[1]))
        usage = f"{built.registers} registers, {built.frame} B stack, {built.stores} B spilled"
        print(f"\n{request.node.name}: {usage}")
        return run_on_cpu(plan, report)

    monkeypatch.setattr(on_cuda, "run_on_cuda", engine)
    return built


@pytest.mark.parametrize("team", SIZES)
@pytest.mark.parametrize("potential", ONE_OF_EACH, ids=repr)
def test_every_potential_in_every_layout(compile_instead, potential, team):
    smd.run_batch(*problem(2, SIZES[team]), potential=potential, device="cuda")
    assert ("shfl.sync" in compile_instead.ptx) == (team != "thread")
    assert ("bar.sync" in compile_instead.ptx or "barrier.sync" in compile_instead.ptx) == (
        team in ("block", "long")
    )
    assert compile_instead.stores == 0
    assert (compile_instead.frame == 0) == (team != "long"), "the state is not in registers"


def test_projection_with_every_record(compile_instead):
    centre = np.full(20, 1 / 20)
    options = dict(record=ALL_RECORDS, reference=centre, comparator=centre, device="cuda")
    smd.run_batch(*problem(2, 20), potential=smd.QNorm(1.5), constraint=smd.Simplex(), **options)
    assert compile_instead.registers > 0


def test_float32_does_its_arithmetic_in_float32(compile_instead):
    smd.run_batch(*problem(2, 64), potential=smd.QNorm(1.7), dtype=np.float32, device="cuda")
    assert "fma.rn.f32" in compile_instead.ptx
    assert "fma.rn.f64" not in compile_instead.ptx


@pytest.mark.parametrize("records", [{}, {"record": "regret", "comparator": [0] * 3}], ids=len)
def test_a_launch_passes_what_the_kernel_declares(monkeypatch, records):
    """The real dispatcher and argument marshalling, with only the driver's calls replaced."""
    from numba.cuda import dispatcher
    from numba.cuda.cudadrv import devicearray, driver

    def to_device(array):
        memory = driver.MemoryPointer(None, driver.binding.CUdeviceptr(4096), array.nbytes)
        return devicearray.DeviceNDArray(array.shape, array.strides, array.dtype, gpu_data=memory)

    class Launched(Exception):
        pass

    def launch(stream, config, kernel, *arguments):
        raise Launched(config, kernel, arguments)

    monkeypatch.setattr(dispatcher, "get_current_device", lambda: CARD)
    monkeypatch.setattr(
        "numba.cuda.cudadrv.devices.get_context", lambda *_: SimpleNamespace(device=CARD)
    )
    monkeypatch.setattr(dispatcher._Kernel, "bind", lambda self: None)
    monkeypatch.setattr(
        "numba.cuda.codegen.CUDACodeLibrary.get_cufunc",
        lambda library: SimpleNamespace(kernel=library.get_asm_str()),
    )
    monkeypatch.setattr(dispatcher, "LaunchConfig", SimpleNamespace)
    monkeypatch.setattr(dispatcher, "launch", launch)
    monkeypatch.setattr(backend.cuda, "to_device", to_device)
    monkeypatch.setattr(on_cuda, "_backend", lambda: backend)
    monkeypatch.setattr(on_cuda, "_free_bytes", lambda *_: 1e9)
    monkeypatch.setattr(backend.cuda, "device_array", lambda *given: to_device(np.empty(*given)))
    monkeypatch.setattr(backend, "_compiled", {})
    options = dict(potential=smd.QNorm(1.1), constraint=smd.Box([-1] * 3, 1), order=[1, 0])
    with pytest.raises(Launched) as caught:
        smd.run_batch(*problem(2, 3), n_runs=300, device="cuda", **options, **records)
    config, ptx, arguments = caught.value.args
    declared = re.findall(r"\.param \.([a-z])(\d+) ", ptx.partition(".entry")[2].partition(")")[0])
    assert [(kind == "f", bits) for kind, bits in declared] == [
        (isinstance(argument, ctypes.c_double), "64") for argument in arguments
    ]
    assert (config.grid, config.block) == ((3, 1, 1), (128, 1, 1))
