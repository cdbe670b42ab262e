"""Let users' own Numba code hold nodes, such as potentials, and pass them on to kernels."""

import functools
import hashlib
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.imputils import lower_constant
from numba.core.targetconfig import ConfigStack
from numba.extending import (
    NativeValue,
    intrinsic,
    make_attribute_wrapper,
    models,
    register_model,
    typeof_impl,
    unbox,
)

from smdrepro.simd.jit import as_intrinsic, numba_type
from smdrepro.simd.trees import Node, Structure, flatten, rebuild


class NodeType(types.Type):
    """To Numba, a node is the tuple of its leaves."""

    def __init__(self, structure: Structure, leaves: types.Type) -> None:
        self.structure, self.leaves = structure, leaves
        digest = hashlib.sha256(repr(structure).encode()).hexdigest()[:8]
        super().__init__(f"{structure[0].__name__}_{digest}")

    @property
    def key(self) -> Any:
        return self.structure

    def example(self) -> Any:
        """A node of this type, of which only what is compiled in can be read."""
        return rebuild(self.structure, iter([None] * len(self.leaves)))


_types: dict[Structure, NodeType] = {}


@typeof_impl.register(Node)
def _type_of(node: Node, context: Any) -> NodeType:
    structure, leaves = flatten(node)
    return _types.get(structure) or _types.setdefault(
        structure, NodeType(structure, numba_type(leaves))
    )


@register_model(NodeType)
class _NodeModel(models.StructModel):
    def __init__(self, manager: Any, kind: NodeType) -> None:
        super().__init__(manager, kind, [("leaves", kind.leaves), ("padding", types.int8)])


make_attribute_wrapper(NodeType, "leaves", "leaves")


def _holding(context: Any, builder: ir.IRBuilder, kind: NodeType, leaves: ir.Value) -> ir.Value:
    node = cgutils.create_struct_proxy(kind)(context, builder)
    node.leaves = leaves
    return node._getvalue()


@unbox(NodeType)
def _unbox(kind: NodeType, node: ir.Value, c: Any) -> NativeValue:
    flat = c.pyapi.object_getattr_string(node, "_flat")
    leaves = c.unbox(kind.leaves, c.pyapi.tuple_getitem(flat, 1))
    c.pyapi.decref(flat)
    return NativeValue(
        _holding(c.context, c.builder, kind, leaves.value), leaves.is_error, leaves.cleanup
    )


@lower_constant(NodeType)
def _constant(context: Any, builder: ir.IRBuilder, kind: NodeType, node: Node) -> ir.Value:
    leaves = context.get_constant_generic(builder, kind.leaves, flatten(node)[1])
    return _holding(context, builder, kind, leaves)


@functools.cache
def kernel_on_nodes(
    kernel: Callable[..., Any], *kinds: NodeType, result: Any = types.boolean
) -> Any:
    """`kernel`, for Numba code to call on a tuple: each node's leaves, then the other arguments."""

    def call(*arguments: Any) -> Any:
        pairs = zip(kinds, arguments, strict=False)
        nodes = [rebuild(kind.structure, iter(leaves)) for kind, leaves in pairs]
        return kernel(*nodes, *arguments[len(kinds) :])

    return as_intrinsic(call, result)


def is_compiling_parallel_function() -> bool:
    flags = ConfigStack.top_or_none()
    return flags is not None and flags.auto_parallel.enabled


@intrinsic
def on_python_thread(typing_context: Any) -> Any:
    """False on Numba's own threads, where an exception would be lost."""

    def write(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        declared = ir.FunctionType(cgutils.voidptr_t, [])
        state = cgutils.get_or_insert_function(
            builder.module, declared, "PyGILState_GetThisThreadState"
        )
        return cgutils.is_not_null(builder, builder.call(state, []))

    return types.boolean(), write
