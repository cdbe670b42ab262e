"""The maps inside a user's CUDA kernel compile, and their instructions give the right numbers."""

from types import SimpleNamespace

import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose

import smdrepro as smd
from smdrepro import in_cuda
from smdrepro.simd.jit import Kernel

pytest.importorskip("numba_cuda")
from assembly import assemble
from numba import cuda
from own_kernels import CASES, on_numbers, on_vectors

PSI = smd.QNorm(3)


@pytest.fixture
def compiled(monkeypatch, tmp_path):
    card = SimpleNamespace(compute_capability=(9, 0))
    monkeypatch.setattr("numba.cuda.dispatcher.get_current_device", lambda: card)

    def compile_kernel(kernel, *n_axes, dtype=numba.float64):
        signature = tuple(numba.types.Array(dtype, n, "C") for n in n_axes)
        ptx, _ = cuda.compile_ptx(kernel, signature, cc=(9, 0))
        assert ".extern" not in ptx
        return assemble(ptx, tmp_path)

    return compile_kernel


@pytest.mark.parametrize("name", CASES)
def test_vectors(compiled, name):
    assert compiled(on_vectors(*CASES[name]), 2, 2, 3, 2).spilled == 0


@pytest.mark.parametrize("dtype", [numba.float64, numba.float32], ids=str)
def test_numbers_stay_in_registers(compiled, dtype):
    assert compiled(on_numbers(smd.Hypentropy(0.3)), 1, 2, dtype=dtype).stack == 0


def without_out(w):
    smd.mirror_map(PSI, w[0])


def on_a_column(w):
    smd.potential_value(PSI, w[:, 0])


@pytest.mark.parametrize(("kernel", "remedy"), [(without_out, "out="), (on_a_column, "contiguous")])
def test_what_a_kernel_cannot_do_is_refused(compiled, kernel, remedy):
    with pytest.raises(numba.TypingError, match=remedy):
        compiled(kernel, 2)


@pytest.mark.parametrize("name", CASES)
def test_the_same_instructions_on_the_cpu(name, monkeypatch):
    """The simulator calls the Python functions, so it does not run these."""
    monkeypatch.setattr("smdrepro.kernels.single_maps._WIDTH", 1)
    psi, region = CASES[name][0], CASES[name][1] or smd.Unconstrained()
    w, grad, step = np.array([0.2, 0.3, 0.5]), np.array([1.0, -1.0, 0.5]), Kernel(in_cuda._step)
    new = w.copy()
    step(psi, region, 0.3, new, grad, new)
    assert_allclose(new, smd.mirror_step(psi, w, grad, 0.3, region))
    assert_allclose(Kernel(in_cuda._divergence)(psi, w, new), smd.bregman(psi, w, new))
    assert_allclose(Kernel(in_cuda._value)(psi, 0.4), smd.potential_value(psi, 0.4))
    assert_allclose(Kernel(in_cuda._mirror)(psi, 0.4), smd.mirror_map(psi, 0.4))
    for bad in [(0.3, w, grad[:2]), (-1.0, w, grad), (0.3, w, grad * np.nan)]:
        step(psi, region, *bad, out := np.zeros(3))
        assert np.isnan(out).all()
    Kernel(in_cuda._primal)(psi, w, out := np.zeros(2))
    assert np.isnan(out).all()
