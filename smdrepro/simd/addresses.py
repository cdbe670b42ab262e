"""Memory that is known by its address alone, such as a tensor's or an allocation on a GPU."""

import ctypes
import math
from typing import Any

import numpy as np

from smdrepro.simd.memory import Memory, Pointer, stored_type
from smdrepro.simd.packs import on_gpu
from smdrepro.simd.symbols import INT64, WRITING, convert

_GLOBAL_MEMORY = 1  # NVVM's number for that address space.


def memory_at(address: Any, shape: tuple[Any, ...], dtype: Any) -> Memory:
    """The C-contiguous array that lies there. Whoever owns it must keep it alive."""
    dtype, builder = np.dtype(dtype), WRITING.builder
    if builder is None:
        n_bytes = int(math.prod(shape)) * dtype.itemsize
        return np.ndarray(shape, dtype, (ctypes.c_char * n_bytes).from_address(int(address)))
    element, number = stored_type(dtype), convert(address, INT64)
    if not on_gpu():
        return Pointer(builder.inttoptr(number, element.as_pointer()), dtype, shape)
    known = builder.inttoptr(number, element.as_pointer(_GLOBAL_MEMORY))
    return Pointer(builder.addrspacecast(known, element.as_pointer()), dtype, shape)
