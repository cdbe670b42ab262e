"""How plain Python functions become compiled code, on either device."""

import contextlib
import functools
import hashlib
from collections.abc import Callable
from pathlib import Path
from types import FunctionType
from typing import Any, TypeVar

import numba
import numpy as np
from numba import types
from numba.extending import overload

from smdrepro.kernels.linking import LinkOnlyCompiler

Function = TypeVar("Function", bound=Callable[..., Any])

# Formulas allocate nothing, so they need no reference counts. fastmath is spelt out because
# it would otherwise leak in from a user's function and delete the NaN checks.
_FORMULA_OPTIONS = {
    "error_model": "numpy",
    "fastmath": False,
    "forceinline": True,
    "no_cfunc_wrapper": True,
    "pipeline_class": LinkOnlyCompiler,
    "_nrt": False,
}


def _compile_as(function: Callable[..., Any], choose: Callable[..., Any]) -> None:
    @overload(function, jit_options=_FORMULA_OPTIONS, strict=False)
    def select(*kinds: types.Type) -> Callable[..., Any]:
        return choose(*(getattr(kind, "instance_class", object) for kind in kinds))


def formula(function: Function) -> Function:
    """Let CPU and CUDA kernels call `function`. It still runs as Python, on NumPy arrays."""
    _compile_as(function, lambda *classes: function)
    return function


def by_class(choose: Callable[..., Callable[..., Any]]) -> Callable[..., Any]:
    """Make a formula whose body `choose` picks from the classes of the arguments."""

    @functools.wraps(choose)
    def function(*arguments: Any) -> Any:
        return choose(*map(type, arguments))(*arguments)

    _compile_as(function, choose)
    return function


def method(name: str) -> Callable[..., Any]:
    """Make the formula f(part, ...) that stands for part.name(...), which Numba cannot call."""
    return by_class(lambda owner, *_: getattr(owner, name))


@functools.cache
def _source_digest() -> bytes:
    sources = sorted(Path(__file__).parent.glob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).digest()


def signature_of(value: Any) -> types.Type:
    """The type of `value`, with read-only arrays and writable ones alike."""
    kind = numba.typeof(value)
    if isinstance(kind, types.Array):
        return types.Array(kind.dtype, kind.ndim, "C")
    if isinstance(value, tuple):
        return types.BaseTuple.from_types([signature_of(item) for item in value], type(value))
    return kind


def is_cacheable(value: Any) -> bool:
    inner = value if isinstance(value, tuple) else ()
    return getattr(value, "cacheable", True) and all(map(is_cacheable, inner))


def named_for_cache(source: Callable[..., Any], signature: Any) -> Callable[..., Any]:
    """A copy of `source` with a cache file of its own for this signature and these sources.

    Numba's cache watches only the function's own file, and two processes that write to one index
    can mix up its entries.
    """
    constants = [cell.cell_contents for cell in source.__closure__ or ()]
    tag = hashlib.sha256(_source_digest() + repr((signature, constants)).encode()).hexdigest()
    function = FunctionType(source.__code__, source.__globals__, closure=source.__closure__)
    function.__qualname__ = f"{source.__name__}_{tag[:20]}"
    return function


def compile_with_cache(dispatcher: Any, signature: Any, cacheable: bool) -> Any:
    if cacheable:
        with contextlib.suppress(RuntimeError):  # No cache folder is writable.
            dispatcher.enable_caching()
    with contextlib.suppress(OSError):  # A full disk loses the cache entry, not the code.
        dispatcher.compile(signature)
    return dispatcher.compile(signature)


def variant_of(value: Any) -> Any:
    """A quick stand-in for a value's Numba type."""
    if isinstance(value, tuple):
        return getattr(value, "variant", None) or (type(value), *map(variant_of, value))
    return (value.dtype, value.ndim) if isinstance(value, np.ndarray) else type(value)


class Kernel:
    """A CPU entry point, compiled once for each variant of its arguments.

    Calls skip Numba's type dispatch, which costs more than a small kernel. In return, arrays must
    be C-contiguous and aligned.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._entries: dict[tuple[Any, ...], Callable[..., Any]] = {}

    def entry(self, arguments: tuple[Any, ...], n_varying: int | None = None) -> Callable[..., Any]:
        """The compiled function, for these arguments or others of the very same types."""
        key = tuple(map(variant_of, arguments[:n_varying]))
        return self._entries.get(key) or self._entries.setdefault(key, self._compile(arguments))

    def __call__(self, *arguments: Any) -> Any:
        return self.entry(arguments)(*arguments)

    def _compile(self, arguments: tuple[Any, ...]) -> Callable[..., Any]:
        signature = tuple(map(signature_of, arguments))
        jit = numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True, _nrt=False)
        dispatcher = jit(named_for_cache(self._function, signature))
        return compile_with_cache(dispatcher, signature, is_cacheable(arguments))


def kernel_for_parts(function: Callable[..., Any], n_parts: int) -> Callable[..., Any]:
    """A `Kernel` for short vectors, of which only the first one or two arguments change type.

    Those are parts, which cannot be altered. So the same objects again need not be looked at.
    """
    kernel, last = Kernel(function), n_parts - 1
    latest: Any = (None, None, None)

    def call(*arguments: Any) -> Any:
        nonlocal latest
        first, other, entry = latest
        if arguments[0] is not first or arguments[last] is not other:
            entry = kernel.entry(arguments, n_parts)
            latest = arguments[0], arguments[last], entry
        return entry(*arguments)

    return call
