"""Hand a kernel's instructions to Numba, which compiles them and makes them callable."""

import hashlib
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import intrinsic

from smdrepro.simd import cache
from smdrepro.simd.memory import Pointer, align_stack, spaced, stored_type
from smdrepro.simd.symbols import FLOAT64, INT64, WRITING, Symbol, common_type, convert
from smdrepro.simd.trees import Structure, flatten, rebuild

if hasattr(os, "register_at_fork"):  # A child would wait for ever on a lock that a thread held.
    os.register_at_fork(
        before=global_compiler_lock.acquire,
        after_in_parent=global_compiler_lock.release,
        after_in_child=global_compiler_lock.release,
    )


def numba_type(leaves: Sequence[Any]) -> types.Type:
    """Read-only arrays and writable ones are alike."""

    def of(leaf: Any) -> types.Type:
        if isinstance(leaf, (int, float)):
            return types.int64 if isinstance(leaf, int) else types.float64
        return types.Array(numba.from_dtype(leaf.dtype), leaf.ndim, "C")

    return types.Tuple([of(leaf) for leaf in leaves])


@contextmanager
def _writing(builder: ir.IRBuilder, call_numba: Callable[..., Any]) -> Iterator[None]:
    before = vars(WRITING).copy()
    WRITING.builder, WRITING.call_numba, WRITING.n_scratch_vectors = builder, call_numba, 0
    try:
        yield
    finally:
        vars(WRITING).clear()
        vars(WRITING).update(before)


def _as_symbol(context: Any, builder: ir.IRBuilder, kind: Any, value: ir.Value) -> Any:
    if isinstance(kind, types.BaseTuple):
        items = (builder.extract_value(value, i) for i in range(len(kind)))
        return [_as_symbol(context, builder, *pair) for pair in zip(kind, items, strict=True)]
    if not isinstance(kind, types.Array):
        return Symbol(value)
    array = context.make_array(kind)(context, builder, value)
    shape = _as_symbol(context, builder, types.UniTuple(types.intp, kind.ndim), array.shape)
    return Pointer(array.data, np.dtype(kind.dtype.name), tuple(shape))


def as_intrinsic(function: Callable[..., Any], result: types.Type = types.none) -> Any:
    """`function` of one tuple of arrays and numbers, for Numba code on either device to call."""

    def write(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        def call_numba(callee: Any, *arguments: Any) -> Symbol:
            symbols = [Symbol(convert(x, common_type(x)[0])) for x in arguments]
            kinds = tuple(numba.from_dtype(symbol.dtype) for symbol in symbols)
            typed = context.typing_context.resolve_value_type(callee)
            found = context.typing_context.resolve_function_type(typed, kinds, {})
            given = zip(symbols, kinds, found.args, strict=True)
            cast = [context.cast(builder, x.llvm, own, wanted) for x, own, wanted in given]
            return Symbol(context.get_function(typed, found)(builder, cast))

        with _writing(builder, call_numba):
            answer = function(*_as_symbol(context, builder, signature.args[0], values[0]))
            if result == types.none:
                return context.get_dummy_value()
            return convert(answer, context.get_value_type(result))

    return intrinsic(lambda context, leaves: (result(leaves), write))


class Draft(NamedTuple):
    """What is learnt by writing a kernel out without compiling it."""

    digest: str  # Of its instructions. So an edit to any formula that it uses gives another.
    result: types.Type
    n_scratch_vectors: int


def draft(function: Callable[..., Any], leaves: Sequence[Any], triple: str = "") -> Draft:
    module = ir.Module()
    module.triple = triple or module.triple
    body = ir.Function(module, ir.FunctionType(ir.VoidType(), []), "draft")
    builder = ir.IRBuilder(body.append_basic_block())

    def unknown(kind: ir.Type, name: str, *values: ir.Value) -> ir.Value:
        declared = ir.FunctionType(kind, [value.type for value in values])
        return builder.call(ir.Function(module, declared, module.get_unique_name(name)), values)

    def symbol(leaf: Any) -> Symbol:
        if isinstance(leaf, (int, float)):
            return Symbol(unknown(INT64 if isinstance(leaf, int) else FLOAT64, "number"))
        data = unknown(stored_type(leaf.dtype).as_pointer(), f"array.{leaf.dtype}.{leaf.ndim}d")
        return Pointer(data, leaf.dtype, tuple(symbol(0) for _ in range(leaf.ndim)))

    def call_numba(callee: Any, *arguments: Any) -> Symbol:
        values = [convert(x, common_type(x)[0]) for x in arguments]
        return Symbol(unknown(common_type(0, *arguments)[0], callee.__name__, *values))

    # One thread at a time, since `@inline` rewrites a syntax tree at its first use.
    with global_compiler_lock, _writing(builder, call_numba):
        answer = function(*map(symbol, leaves))
        result = types.none
        if answer is not None:
            answer = Symbol(convert(answer, common_type(answer)[0]))
            result = numba.from_dtype(answer.dtype)
            unknown(ir.VoidType(), "result", answer.llvm)
        digest = hashlib.sha256(str(module).encode()).hexdigest()
        return Draft(digest, result, WRITING.n_scratch_vectors)


def _of_leaves(function: Callable[..., Any], structure: Structure) -> Callable[..., Any]:
    """The CPU's entry to `function`, which takes the leaves of its arguments."""

    def entry(*leaves: Any) -> Any:
        align_stack()
        return function(*rebuild(structure, iter(leaves)))

    return entry


class Compiled(NamedTuple):
    call: Callable[[tuple[Any, ...]], Any]  # Takes the arguments' leaves.
    n_scratch_vectors: int

    def room(self, length: int) -> Any:
        """The array for `scratch_memory`, if no vector is longer than this."""
        return np.empty(self.n_scratch_vectors * spaced(length) + 8)


def _compile(function: Callable[..., Any], leaves: Sequence[Any]) -> Compiled:
    if numba.config.DISABLE_JIT:
        return Compiled(np.errstate(all="ignore")(lambda given: function(*given)), 0)
    digest, result, n_scratch_vectors = draft(function, leaves)

    def build() -> Any:
        body, signature = as_intrinsic(function, result), (numba_type(leaves),)

        def kernel(given: tuple[Any, ...]) -> Any:
            return body(given)

        kernel.__qualname__ = f"kernel_{digest[:24]}"  # Machine code is found by its name.
        jit = numba.njit(signature, nogil=True, no_cfunc_wrapper=True, _nrt=False)
        return jit(kernel).overloads[signature]

    with global_compiler_lock:
        return Compiled(cache.find_or_build(digest, build).entry_point, n_scratch_vectors)


class Kernel:
    """A CPU entry point, compiled once for each structure of its arguments. It frees the GIL.

    Calls skip Numba's type dispatch, which costs more than a small kernel. In return, arrays must
    be C-contiguous and aligned.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._compiled: dict[Structure, Compiled] = {}

    def prepare(self, *arguments: Any) -> tuple[Compiled, tuple[Any, ...]]:
        """The kernel for arguments like these, and their leaves."""
        structure, leaves = flatten(arguments)
        compiled = self._compiled.get(structure)
        if compiled is None:
            compiled = _compile(_of_leaves(self._function, structure), leaves)
            self._compiled[structure] = compiled
        return compiled, leaves

    def __call__(self, *arguments: Any) -> Any:
        compiled, leaves = self.prepare(*arguments)
        return compiled.call(leaves)


def quick_kernel(function: Callable[..., Any], n_frozen: int) -> Callable[..., Any]:
    """A `Kernel` for short vectors, whose first one or two arguments cannot be altered.

    The same objects again need not be looked at. The other arguments must be arrays and numbers,
    always of the same types.
    """
    kernel, last = Kernel(function), n_frozen - 1
    latest: Any = (None, None, None, None)

    def call(*arguments: Any) -> Any:
        nonlocal latest
        first, other, entry, head = latest
        if arguments[0] is not first or arguments[last] is not other:
            compiled, leaves = kernel.prepare(*arguments)
            entry, head = compiled.call, leaves[: n_frozen - len(arguments)]
            latest = arguments[0], arguments[last], entry, head
        return entry(head + arguments[n_frozen:])

    return call
