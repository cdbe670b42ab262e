"""A kernel's arguments are a tree of tuples, dicts and `Node` objects.

Its arrays, floats and ints are the leaves, which may change from call to call. All else, the
classes included, is its structure, and each structure is compiled once.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

type Structure = Any


class Fixed(int):
    """A whole number that is compiled in."""


@dataclass(frozen=True)
class Whole:
    """A hashable value that is compiled in whole, even if it is a tuple of numbers."""

    value: Any


class Node:
    """An object whose attributes are branches of the tree."""


class Frozen(Node):
    """A node that cannot change once `freeze` is called, and so is flattened only once."""

    __slots__ = ("_flat",)

    def freeze(self) -> None:
        self._flat = flatten(self)

    def __setattr__(self, name: str, value: Any) -> None:
        if hasattr(self, "_flat"):
            raise AttributeError(f"{self!r} cannot be changed: make a new one")
        super().__setattr__(name, value)


def node_of(kind: type, attributes: Any) -> Any:
    """A node with these attributes, made without its constructor."""
    node: Any = object.__new__(kind)
    node.__dict__.update(attributes)
    return node


def _describe(kind: Any, names: Any, branches: Any, leaves: list[Any]) -> Structure:
    """Every call goes through here, so the commonest branches come first."""
    structure = [kind, names]
    for x in branches:
        kind = type(x)
        if kind is np.ndarray:
            leaves.append(x)
            kind = kind, x.dtype, x.ndim
        elif kind is int or kind is float:
            leaves.append(x)
        elif x is None or kind is bool:
            kind = None, x
        elif isinstance(x, (tuple, list)):
            kind = _describe(kind, None, x, leaves)
        elif flat := getattr(x, "_flat", None):
            kind = flat[0]
            leaves += flat[1]
        elif kind is dict or isinstance(x, Node):
            named = x if kind is dict else x.__dict__
            kind = _describe(kind, tuple(named), named.values(), leaves)
        elif isinstance(x, np.generic):
            kind = _describe(kind, None, [x.item()], leaves)[2]
        elif hasattr(x, "strides"):  # Another kind of array, on either device.
            leaves.append(x)
            kind = np.ndarray, x.dtype, x.ndim
        else:
            kind = None, x
        structure.append(kind)
    return tuple(structure)


def flatten(tree: Any) -> tuple[Structure, tuple[Any, ...]]:
    leaves: list[Any] = []
    return _describe(tuple, None, (tree,), leaves)[2], tuple(leaves)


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
