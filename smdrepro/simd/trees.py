"""A kernel's arguments are a tree of tuples, dicts and `Node` objects.

Its arrays, floats and ints are the leaves, which may change from call to call. All else, the
classes included, is its structure, and each structure is compiled once.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

Structure: TypeAlias = Any


class Fixed(int):
    """A whole number that is compiled in."""


@dataclass(frozen=True)
class Whole:
    """A hashable value that is compiled in whole, even if it is a tuple of numbers."""

    value: Any


class Node:
    """An object whose attributes are branches of the tree."""

    # An object that can no longer change keeps its structure and leaves here.
    __slots__ = ("__dict__", "_flat")
    _flat: tuple[Structure, tuple[Any, ...]]


def node_of(kind: type, attributes: Any) -> Any:
    """A node with these attributes, made without its constructor."""
    node: Any = object.__new__(kind)
    node.__dict__.update(attributes)
    return node


def _describe(tree: Any, leaves: list[Any]) -> Structure:
    kind = type(tree)
    if kind is float or kind is int:
        leaves.append(tree)
        return kind
    if isinstance(tree, Node):
        if flat := getattr(tree, "_flat", None):
            leaves += flat[1]
            return flat[0]
        return kind, tuple(vars(tree)), *[_describe(x, leaves) for x in vars(tree).values()]
    if kind is dict:
        return kind, tuple(tree), *[_describe(x, leaves) for x in tree.values()]
    if isinstance(tree, (tuple, list)):
        return kind, None, *[_describe(x, leaves) for x in tree]
    if isinstance(tree, np.generic):
        return _describe(tree.item(), leaves)
    if hasattr(tree, "strides"):  # An array, on either device.
        leaves.append(tree)
        return np.ndarray, tree.dtype, tree.ndim
    return None, tree


def flatten(tree: Any) -> tuple[Structure, tuple[Any, ...]]:
    leaves: list[Any] = []
    return _describe(tree, leaves), tuple(leaves)


def _assemble(kind: Any, names: Any, branches: list[Any]) -> Any:
    if names is None:
        return kind(*branches) if hasattr(kind, "_fields") else kind(branches)
    named = dict(zip(names, branches, strict=True))
    return named if kind is dict else node_of(kind, named)


def rebuild(structure: Structure, leaves: Iterator[Any]) -> Any:
    if structure is float or structure is int or structure[0] is np.ndarray:
        return next(leaves)
    kind, names, *branches = structure
    if kind is None:
        return names
    return _assemble(kind, names, [rebuild(branch, leaves) for branch in branches])


def map_trees(change: Callable[..., Any], *trees: Any, stop_at: Any = ()) -> Any:
    """The tree of `change(a, b, …)` over the matching ends of trees of one shape.

    Objects of the class `stop_at` count as ends.
    """
    first = trees[0]
    if isinstance(first, stop_at) or not isinstance(first, (Node, dict, tuple, list)):
        return change(*trees)
    if any(type(tree) is not type(first) for tree in trees):
        kinds = " and ".join(sorted({type(tree).__name__ for tree in trees}))
        raise TypeError(f"{kinds} cannot stand in for each other")
    names = None
    if isinstance(first, (Node, dict)):
        tables = [tree if isinstance(tree, dict) else vars(tree) for tree in trees]
        names, trees = tuple(tables[0]), tuple(table.values() for table in tables)
    columns = zip(*trees, strict=True)
    return _assemble(type(first), names, [map_trees(change, *c, stop_at=stop_at) for c in columns])
