"""A notebook's parameters: what its cell declares, and the checked values of one run."""

import ast
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from smdrepro.report.kinds import ByProfile, Folder
from smdrepro.report.named_parts import as_text
from smdrepro.report.spelling import convert

REQUIRED = ("profile", "seed", "out", "figure_format")
_ADDRESSES = ("out", "scheduler")


class InputError(ValueError):
    """A request that cannot be run. The message names the cause."""


@dataclass(frozen=True)
class Parameter:
    kind: Any
    default: Any
    annotation: str
    comment: str


def declared_in(cell: str) -> dict[str, Parameter]:
    """The annotated assignments of a parameters cell, which is run on its own."""
    scope: dict[str, Any] = {}
    exec(cell, scope)
    lines = cell.splitlines()
    declared = {}
    for node in ast.parse(cell).body:
        if isinstance(node, ast.AnnAssign):
            name, annotation = ast.unparse(node.target), ast.unparse(node.annotation)
            comment = lines[(node.end_lineno or node.lineno) - 1].partition("  # ")[2]
            declared[name] = Parameter(eval(annotation, scope), scope[name], annotation, comment)
        elif not isinstance(node, ast.Import | ast.ImportFrom):
            raise InputError(f"write `name: type = value`, not `{ast.unparse(node)}`")
    if missing := [name for name in REQUIRED if name not in declared]:
        raise InputError(f"the parameters cell does not declare {', '.join(missing)}")
    return declared


def refuse_unknown(what: str, names: Iterable[str], known: Collection[str]) -> None:
    for name in names:
        if name not in known:
            nearest = get_close_matches(name.lower(), known, n=1, cutoff=0.5)
            hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
            raise InputError(f"unknown {what} {name!r}.{hint} Known: {', '.join(sorted(known))}")


def checked(name: str, kind: Any, value: Any) -> Any:
    try:
        return convert(kind, value)
    except ValueError as error:
        raise InputError(f"parameter {name} cannot be {value!r}: {error}") from None


def resolve(declared: Mapping[str, Parameter], given: Mapping[str, Any]) -> dict[str, Any]:
    """Every parameter's checked value: the one given, or else its default in the profile."""
    values = {name: given.get(name, parameter.default) for name, parameter in declared.items()}
    profile = checked("profile", declared["profile"].kind, values["profile"])
    for name, value in values.items():
        value = getattr(value, profile) if isinstance(value, ByProfile) else value
        # An empty default stands for a list that the notebook derives.
        left_empty = isinstance(value, list) and value == declared[name].default == []
        values[name] = value if left_empty else checked(name, declared[name].kind, value)
    return values


def require(condition: object, complaint: str) -> None:
    """Refuse values that do not go together. It belongs in the cell tagged `requirements`."""
    if not condition:
        raise InputError(complaint)


def portable(declared: Mapping[str, Parameter], values: Mapping[str, Any]) -> dict[str, Any]:
    """The values to publish: no address, and of a folder only its name."""
    return {
        name: Path(value).name if declared[name].kind == Folder else as_text(value)
        for name, value in values.items()
        if name not in _ADDRESSES
    }
