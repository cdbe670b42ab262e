"""Turn a parameter's value, as people and papermill spell it, into its declared type."""

import re
from decimal import Decimal, InvalidOperation
from typing import Annotated, Any, Literal, get_args, get_origin

from pydantic import ConfigDict, TypeAdapter, ValidationError
from ruamel.yaml import YAML, YAMLError

_CONFIG = ConfigDict(allow_inf_nan=False, coerce_numbers_to_str=True)
_LARGEST_WHOLE_NUMBER = 2**128  # the size of the seeds that NumPy itself draws


def load_yaml(text: str | bytes) -> Any:
    """Parse YAML with every scalar left as text, so that 010, no and 1e-3 follow their type."""
    return YAML(typ="base", pure=True).load(text)


def convert(kind: Any, value: Any) -> Any:
    """`value` as a `kind`, or a ValueError that says what is wrong with it."""
    try:
        return TypeAdapter(kind, config=_CONFIG).validate_python(_respell(kind, value))
    except ValidationError as error:
        raise ValueError(error.errors()[0]["msg"].removeprefix("Value error, ")) from None


def as_list(value: Any) -> list[Any]:
    """The items of a list, of the text of a list or tuple, or of a single value."""
    if isinstance(value, str) and re.fullmatch(r"\s*[\[(].*[\])]\s*", value, re.DOTALL):
        try:
            value = load_yaml(f"[{value.strip()[1:-1]}]")
        except YAMLError:
            raise ValueError("write a list as [1.5, 2]") from None
    if type(value) not in (list, tuple):
        return [value]
    if not value:
        raise ValueError("the list is empty")
    return list(value)


def _respell(kind: Any, value: Any) -> Any:
    if get_origin(kind) is Annotated:
        return _respell(get_args(kind)[0], value)
    if get_origin(kind) is list:
        return [_respell(get_args(kind)[0], item) for item in as_list(value)]
    if kind is float:
        return float(_number(value))
    if kind is int:
        return _whole_number(value)
    if get_origin(kind) is Literal and isinstance(value, str):
        return next(
            (word for word in get_args(kind) if str(word).lower() == value.strip().lower()), value
        )
    if isinstance(value, str):
        # JSON escapes an emoji as two surrogates, which the YAML parser leaves apart.
        return value.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")
    return value


def _number(value: Any) -> Decimal:
    try:
        number = Decimal(str(value))
    except InvalidOperation:
        raise ValueError(
            "expected a number such as 10000, 0.5 or 1e-3, with no comma, space or unit"
            " (a list goes in brackets)"
        ) from None
    if not number.is_finite():
        raise ValueError("expected a finite number")
    return number


def _whole_number(value: Any) -> int:
    if re.fullmatch(r"[1-9]\d{0,2}\.000", str(value).strip()):
        raise ValueError("the point may mark decimals or thousands; write the number without it")
    number = _number(value)
    if number.copy_abs() > _LARGEST_WHOLE_NUMBER:
        raise ValueError("the number is too large")
    if number != number.to_integral_value():
        raise ValueError("expected a whole number")
    return int(number)
