"""Potentials and losses written as text, such as `QNorm(1.5)`. The text is parsed, never run."""

import ast
import inspect
from typing import Any

import smdrepro


def read_part(base: type, value: Any) -> Any:
    """The built-in subclass of `base` that `value` names, with the numbers that it gives."""
    if isinstance(value, base):
        return value
    exported = [getattr(smdrepro, name) for name in smdrepro.__all__]
    classes = {
        cls.__name__.lower(): cls
        for cls in exported
        if isinstance(cls, type) and issubclass(cls, base) and cls is not base
    }
    try:
        name, arguments, keywords = _parse(str(value))
        cls = classes[name.lower().removeprefix("smdrepro.").removeprefix("smd.")]
    except KeyError, SyntaxError, ValueError, TypeError:
        forms = ", ".join(sorted(map(_form, classes.values())))
        raise ValueError(f"write one of {forms}, with a number for each argument") from None
    try:
        inspect.signature(cls).bind(*arguments, **keywords)
    except TypeError:
        raise ValueError(f"write {_form(cls)}") from None
    return cls(*arguments, **keywords)


def _parse(text: str) -> tuple[str, list[float], dict[str, float]]:
    node = ast.parse(text.strip(), mode="eval").body
    if not isinstance(node, ast.Call):
        return ast.unparse(node), [], {}
    arguments = [float(ast.literal_eval(argument)) for argument in node.args]
    keywords = {str(word.arg): float(ast.literal_eval(word.value)) for word in node.keywords}
    return ast.unparse(node.func), arguments, keywords


def _form(cls: type) -> str:
    return f"{cls.__name__}({', '.join(inspect.signature(cls).parameters)})"


def as_text(value: Any) -> Any:
    """A parameter's value with each potential or loss in it written out."""
    if isinstance(value, list):
        return [as_text(item) for item in value]
    return repr(value) if isinstance(value, smdrepro.Potential | smdrepro.Loss) else value
