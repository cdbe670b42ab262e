"""Allocations and copies through numba-cuda's real arrays, over a driver that uses host memory."""

import contextlib
import ctypes
import os
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from smdrepro.simd import cards
from smdrepro.simd.card_arrays import CardArray, small_to_host, to_card

pytest.importorskip("numba_cuda")
backend = pytest.importorskip("smdrepro.simd.cuda")
from numba.cuda import api  # noqa: E402
from numba.cuda.cudadrv import devices, driver  # noqa: E402


@pytest.fixture(autouse=True)
def host_as_card(monkeypatch):
    def allocate(n_bytes):
        memory = np.zeros(n_bytes, np.uint8)
        address = driver.binding.CUdeviceptr(memory.ctypes.data)
        return driver.MemoryPointer(None, address, n_bytes, owner=SimpleNamespace(kept=memory))

    def copy(target, source, n_bytes):
        ctypes.memmove(int(target), int(source), n_bytes)

    context = SimpleNamespace(memalloc=allocate, synchronize=lambda: None)
    for name in ("HtoD", "DtoH", "DtoD"):
        monkeypatch.setitem(vars(driver.driver), f"cuMemcpy{name}", copy)
    monkeypatch.setattr(devices._runtime, "ensure_context", contextlib.nullcontext)
    monkeypatch.setattr(devices, "get_context", lambda: context)
    monkeypatch.setattr(api, "current_context", lambda: context)
    monkeypatch.setattr(backend.cuda, "gpus", [contextlib.nullcontext()])
    monkeypatch.setattr(cards, "_start", lambda: (backend, os.getpid()))
    monkeypatch.setattr(cards, "_require_usable", lambda number: None)


def test_up_within_and_down():
    values = np.arange(12, dtype=np.float32).reshape(4, 3)
    values.flags.writeable = False
    first, second = CardArray.copy_of(0, values), CardArray.empty(0, (4, 3), np.float32)
    second[:] = 7
    second[1:3] = first[2:]
    second[np.array([True, False, False, False])] = -1
    assert_array_equal(second, [[-1] * 3, values[2], values[3], [7] * 3])
    assert_array_equal(backend.cuda.as_cuda_array(first[1:]).copy_to_host(), values[1:])


def test_a_tree_there_and_back():
    shared = np.arange(3.0)
    tree = {"a": shared, "b": (shared, 2.5, None), "c": np.ones((1, 5), np.int8), "d": np.ones(0)}
    back = small_to_host(to_card(0, tree))
    np.testing.assert_equal(back, tree)
    assert back["a"] is back["b"][0]
