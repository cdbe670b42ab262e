"""The types of notebook parameters.

Each has a plain name, because papermill cannot read an annotation with quotes, `|` or `=`.
"""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field

from smdrepro import Loss, Potential
from smdrepro.report.named_parts import read_part


def _existing_folder(name: str) -> str:
    if not name:
        return name
    folder = Path(name).expanduser()
    if not folder.is_dir():
        raise ValueError("there is no such folder")
    return str(folder.absolute())


Profile = Literal["quick", "default", "paper"]
Device = Literal["cpu", "cuda"]
FigureFormat = Literal["png", "svg", "pdf"]
TableFormat = Literal["csv", "latex"]
Seed = Annotated[int, Field(ge=0)]
PositiveInt = Annotated[int, Field(gt=0)]
PositiveFloat = Annotated[float, Field(gt=0)]
NonNegativeFloat = Annotated[float, Field(ge=0)]
Exponent = Annotated[float, Field(gt=1)]
Probability = Annotated[float, Field(gt=0, lt=1)]
Folder = Annotated[str, AfterValidator(_existing_folder)]
AnyPotential = Annotated[Any, AfterValidator(partial(read_part, Potential))]
AnyLoss = Annotated[Any, AfterValidator(partial(read_part, Loss))]


@dataclass(frozen=True)
class ByProfile:
    """A default that stands until the profile is known."""

    quick: Any
    default: Any
    paper: Any


def by_profile(quick: Any, default: Any, paper: Any, /) -> Any:
    """A parameter's default in each of the three profiles. A value given by the user wins."""
    return ByProfile(quick, default, paper)
