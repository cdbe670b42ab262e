"""Arrays in a GPU's memory, and moving trees of arrays there and back in few transfers."""

import itertools
import math
import weakref
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from smdrepro.simd.cards import backend, current_card, using
from smdrepro.simd.trees import flatten, rebuild

# Arrays up to this size travel together, since an allocation or a transfer costs more than they do.
SMALL_BYTES = 2**18
_ALIGNMENT = 64


class CardArray:
    """A C-contiguous array on a GPU. `np.asarray` copies it to the host.

    PyTorch, CuPy and Numba take it without a copy, through `__cuda_array_interface__`. A slice of
    its first axis is a view, and any other indexing goes through a copy on the host.
    """

    def __init__(self, card: int, address: int, shape: Any, dtype: Any, owner: Any) -> None:
        self.card, self.address, self.owner = card, address, owner
        self.shape, self.dtype = tuple(map(int, shape)), np.dtype(dtype)
        self.ndim, self.size = len(self.shape), math.prod(self.shape)
        self.nbytes = self.size * self.dtype.itemsize

    @classmethod
    def empty(cls, card: int, shape: Any, dtype: Any) -> CardArray:
        with using(card) as gpu:
            address, owner = gpu.allocate(int(math.prod(shape)) * np.dtype(dtype).itemsize)
        return cls(card, address, shape, dtype, owner)

    @classmethod
    def copy_of(cls, card: int, values: Any) -> CardArray:
        array = cls.empty(card, values.shape, values.dtype)
        array[:] = values
        return array

    @property
    def strides(self) -> tuple[int, ...]:
        return tuple(math.prod(self.shape[i + 1 :]) * self.dtype.itemsize for i in range(self.ndim))

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        """It names no stream, as all work on it has ended."""
        layout = {"shape": self.shape, "strides": None, "typestr": self.dtype.str}
        return layout | {"data": (self.address, False), "version": 3}

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        if copy is False:
            raise ValueError("an array on the GPU cannot become a NumPy array without a copy")
        values = np.empty(self.shape, self.dtype)
        with using(self.card) as gpu:
            gpu.copy_bytes(values, self)
        return values.astype(dtype or self.dtype, copy=False)

    def __reduce__(self) -> tuple[Any, ...]:
        return np.asarray, (np.asarray(self),)

    def __repr__(self) -> str:
        return f"<{self.dtype} array of shape {self.shape} on cuda:{self.card}>"

    def __len__(self) -> int:
        return self.shape[0]

    def part(self, offset: int, shape: Any, dtype: Any) -> CardArray:
        """The view that begins so many bytes in."""
        return CardArray(self.card, self.address + offset, shape, dtype, self.owner)

    def reshape(self, *shape: int) -> CardArray:
        """One length may be −1."""
        lengths = [self.size // -math.prod(shape) if n == -1 else n for n in shape]
        if math.prod(lengths) != self.size:
            raise ValueError(f"an array of shape {self.shape} cannot take the shape {shape}")
        return self.part(0, lengths, self.dtype)

    def _view(self, index: Any) -> CardArray | None:
        if not isinstance(index, slice) or (rows := range(len(self))[index]).step != 1:
            return None
        return self.part(rows.start * self.strides[0], (len(rows), *self.shape[1:]), self.dtype)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, int | np.integer):
            row = range(len(self))[index]
            return np.asarray(self[row : row + 1])[0]
        view = self._view(index)
        return np.asarray(self)[index] if view is None else view

    def __setitem__(self, index: Any, values: Any) -> None:
        view = self._view(index)
        if view is None:
            whole = np.asarray(self)
            whole[index] = values
            view, values = self, whole
        layout = view.card, view.shape, view.dtype
        if not isinstance(values, CardArray) or (values.card, values.shape, values.dtype) != layout:
            values = np.asarray(values, view.dtype)
            if values.shape != view.shape or not values.flags.c_contiguous:
                values = np.broadcast_to(values, view.shape).copy()
        with using(self.card) as gpu:
            gpu.copy_bytes(view, values)

    def astype(self, dtype: Any, copy: bool = True) -> CardArray:
        if dtype == self.dtype and not copy:
            return self
        return CardArray.copy_of(self.card, np.asarray(self, dtype))


def adopt(foreign: Any) -> Any:
    """Another library's GPU array: a view of it if it is C-contiguous, or else a host copy."""
    if isinstance(foreign, CardArray):
        return foreign
    layout = foreign.__cuda_array_interface__
    if layout.get("mask") is not None:
        raise ValueError("an array on the GPU cannot have masked entries: drop or fill them first")
    shape, dtype, address = layout["shape"], np.dtype(layout["typestr"]), layout["data"][0]
    if 0 in shape:
        return np.empty(shape, dtype)
    card = foreign.__dlpack_device__()[1] if hasattr(foreign, "__dlpack_device__") else None
    array = CardArray(current_card() if card is None else card, address, shape, dtype, foreign)
    with using(array.card):
        backend().cuda.synchronize()  # PyTorch does not say which stream is still writing it.
    axes = list(zip(shape, layout.get("strides") or array.strides, array.strides, strict=True))
    if all(length == 1 or stride == usual for length, stride, usual in axes):
        return array
    reaches = [(length - 1) * stride for length, stride, _ in axes]
    low, high = sum(min(x, 0) for x in reaches), sum(max(x, 0) for x in reaches) + dtype.itemsize
    memory = np.asarray(array.part(low, (high - low,), np.uint8))
    return np.ndarray(shape, dtype, memory.data, -low, layout["strides"])


def _distinct_arrays(leaves: Any) -> list[Any]:
    return list({id(x): x for x in leaves if type(x) not in (int, float)}.values())


def arrays_of(tree: Any) -> list[Any]:
    return _distinct_arrays(flatten(tree)[1])


def _moved(tree: Any, move: Callable[[list[Any]], dict[int, Any]]) -> Any:
    """`move` gives the replacements of some arrays, by their ids.

    An array that occurs twice, as the Euclidean w and its dual do, stays one array.
    """
    structure, leaves = flatten(tree)
    new = move(_distinct_arrays(leaves))
    return rebuild(structure, (new.get(id(leaf), leaf) for leaf in leaves)) if new else tree


def _send_together(card: int, arrays: list[Any]) -> dict[int, Any]:
    lengths = (-(-x.nbytes // _ALIGNMENT) * _ALIGNMENT for x in arrays)
    *starts, end = itertools.accumulate(lengths, initial=0)
    parcel, places = np.zeros(end, np.uint8), list(zip(arrays, starts, strict=True))
    for array, start in places:
        np.ndarray(array.shape, array.dtype, parcel.data, start)[...] = array
    sent = CardArray.copy_of(card, parcel)
    return {id(x): sent.part(start, x.shape, x.dtype) for x, start in places}


def to_card(card: int, tree: Any) -> Any:
    """The tree with all its arrays on this card. The small ones lie together, in their order."""

    def send(arrays: list[Any]) -> dict[int, Any]:
        absent = [x for x in arrays if getattr(x, "card", None) != card]
        new = {id(x): CardArray.copy_of(card, x) for x in absent if x.nbytes > SMALL_BYTES}
        small = [x for x in absent if id(x) not in new]
        return new | _send_together(card, small) if small else new

    return _moved(tree, send)


def to_host(tree: Any) -> Any:
    return _moved(tree, lambda xs: {id(x): np.asarray(x) for x in xs if isinstance(x, CardArray)})


def small_to_host(tree: Any) -> Any:
    """The tree with the small arrays that `to_card` sent together fetched in one transfer."""

    def fetch(arrays: list[Any]) -> dict[int, Any]:
        if not (small := [x for x in arrays if x.nbytes <= SMALL_BYTES]):
            return {}
        first = min(small, key=lambda x: x.address)
        length = max(x.address + x.nbytes for x in small) - first.address
        parcel = np.asarray(first.part(0, (length,), np.uint8)).data
        return {
            id(x): np.ndarray(x.shape, x.dtype, parcel, x.address - first.address) for x in small
        }

    return _moved(tree, fetch)


class Unread:
    """A result that stays on the card until it is read, or until the room is needed."""

    _waiting: ClassVar[weakref.WeakSet[Unread]] = weakref.WeakSet()

    def __init__(self, array: Any) -> None:
        self._array = array
        self._waiting.add(self)

    def read(self) -> Any:
        self._array = np.asarray(self._array)
        self._waiting.discard(self)
        return self._array

    @classmethod
    def read_all(cls) -> None:
        for result in list(cls._waiting):
            result.read()
