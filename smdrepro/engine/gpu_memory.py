"""Move a job's arrays to a GPU and back, in few allocations and few copies.

Each call to the driver costs more than a small batch does, and its own copy to ordinary memory
runs on one core. So all arrays share one allocation, and travel through pinned buffers.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numba
import numpy as np

from smdrepro.checks import Array
from smdrepro.engine.threads import share_out

KEPT_BYTES = 2**26  # A job this small needs no allocation of its own.
_WINDOW_BYTES = 2**25
_BYTES_PER_THREAD = 2**21
_ALIGNMENT = 256


class Workspace:
    """Memory that is slow to get, and so is kept between jobs."""

    def __init__(self, cuda: Any) -> None:
        self.cuda, self.stream = cuda, cuda.stream()
        self.on_device = cuda.device_array(KEPT_BYTES, np.uint8)
        self.pinned = [cuda.pinned_array(_WINDOW_BYTES, np.uint8) for _ in range(2)]


class Resident(NamedTuple):
    """An array's copy on the GPU."""

    address: int
    original: Array


class Marshaller:
    """Passes residents to a kernel as arrays, and a None, which numba-cuda cannot, as zero."""

    def prepare_args(self, kind: Any, value: Any, **context: Any) -> tuple[Any, Any]:
        if value is None:
            return numba.int64, 0
        if type(value) is not Resident:
            return kind, value
        address, array = value
        words = (0, 0, array.size, array.itemsize, address, *array.shape, *array.strides)
        return numba.types.UniTuple(numba.types.CPointer(numba.uint8), len(words)), words


def _bytes(array: Array) -> Array:
    return array.reshape(-1).view(np.uint8)


def _in_pieces(pairs: list[tuple[Array, Any]]) -> None:
    """target[:] = source for each pair, on all threads. A source may be a number."""

    def assign(pair: tuple[Array, Any]) -> Iterator[None]:
        np.copyto(*pair)
        yield

    pieces = []
    for target, source in pairs:
        step = max(_BYTES_PER_THREAD // target.strides[0], 1)
        cuts = [slice(start, start + step) for start in range(0, len(target), step)]
        if len(cuts) == 1:
            np.copyto(target, source)
        else:
            pieces += [(target[cut], source[cut] if np.ndim(source) else source) for cut in cuts]
    share_out(assign, pieces)


class Arena:
    """Room on the GPU for these arrays, in this order. A copy of neighbours is one transfer."""

    def __init__(self, workspace: Workspace, arrays: list[Array]) -> None:
        self._workspace, self._starts, size = workspace, {}, 0
        for array in arrays:
            self._starts[id(array)] = size
            size += _ALIGNMENT * math.ceil(array.nbytes / _ALIGNMENT)
        self._memory = workspace.on_device
        if size > KEPT_BYTES:
            self._memory = workspace.cuda.device_array(size, np.uint8)

    def resident(self, array: Any) -> Any:
        """What to pass to a kernel for one of the arrays. Anything else goes as it is."""
        if not isinstance(array, np.ndarray):
            return array
        start = self._starts[id(array)]
        if numba.config.ENABLE_CUDASIM:
            return np.ndarray(array.shape, array.dtype, self._memory.data, start)
        return Resident(self._memory.device_ctypes_pointer.value + start, array)

    def _windows(self, arrays: list[Array]) -> Iterator[tuple[Any, Array, list[Any]]]:
        """A stretch of the arena, a pinned buffer for it, and (array's, buffer's) byte pairs."""
        placed = [(self._starts[id(array)], _bytes(array)) for array in arrays if array.size]
        begin = min((start for start, _ in placed), default=0)
        end = max((start + raw.size for start, raw in placed), default=0)
        for number, first in enumerate(range(begin, end, _WINDOW_BYTES)):
            last = min(first + _WINDOW_BYTES, end)
            buffer, pairs = self._workspace.pinned[number % 2][: last - first], []
            for start, raw in placed:
                low, high = max(start, first), min(start + raw.size, last)
                if low < high:
                    pairs.append(
                        (raw[low - start : high - start], buffer[low - first : high - first])
                    )
            yield self._memory[first:last], buffer, pairs

    def upload(self, neighbours: list[Array]) -> None:
        stream = self._workspace.stream
        for stretch, buffer, pairs in self._windows(neighbours):
            _in_pieces([(staged, raw) for raw, staged in pairs])
            stream.synchronize()  # The other buffer travelled meanwhile, and is free again.
            stretch.copy_to_device(buffer, stream=stream)
        stream.synchronize()

    def download(self, neighbours: list[Array]) -> None:
        stream = self._workspace.stream
        arrived: list[Any] = []
        for stretch, buffer, pairs in self._windows(neighbours):
            stretch.copy_to_host(buffer, stream=stream)
            _in_pieces(arrived)
            stream.synchronize()
            arrived = pairs
        _in_pieces(arrived)


def fault_in(arrays: list[Array]) -> None:
    """Have the system provide fresh pages now, while the GPU is busy."""
    _in_pieces([(_bytes(array)[::4096], 0) for array in arrays if array.size])
