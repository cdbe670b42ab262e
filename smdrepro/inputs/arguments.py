"""The arguments of `run` and `run_batch`, with their defaults. `run` documents them."""

import functools
import inspect
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Executor
from dataclasses import KW_ONLY, dataclass, fields
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from smdrepro.parts.constraints.base import Constraint
from smdrepro.parts.links import Link
from smdrepro.parts.losses.base import Loss
from smdrepro.parts.losses.square import SquareLoss
from smdrepro.parts.potentials.base import Potential
from smdrepro.parts.potentials.euclidean import Euclidean
from smdrepro.parts.schedules import Schedule

# What a resumed run takes from the earlier one, unless it is given again.
SETTINGS = (
    *("potential", "loss", "link", "constraint", "step", "schedule", "order", "intercept"),
    *("batch_size", "momentum", "dual_averaging", "dtype"),
)


@dataclass
class RunArguments:
    X: Any
    y: ArrayLike | None = None
    _: KW_ONLY
    potential: Potential | Sequence[Potential] = Euclidean()
    loss: Loss | Sequence[Loss] = SquareLoss()
    link: Link | None = None
    constraint: Constraint | Sequence[Constraint] | None = None
    step: ArrayLike | str | None = None
    schedule: Schedule | Sequence[Schedule] | ArrayLike | None = None
    batch_size: int = 1
    momentum: ArrayLike = 0.0
    dual_averaging: bool = False
    n_steps: int | None = None
    order: str | ArrayLike | None = None
    rng: Any = None
    w0: ArrayLike | None = None
    intercept: bool | float = False
    tol: float | None = None
    record: str | Iterable[str] | None = None
    record_every: int | None = None
    record_at: ArrayLike | None = None
    reference: ArrayLike | None = None
    comparator: ArrayLike | None = None
    resume: Any = None
    continue_records: bool = False
    dtype: DTypeLike = np.float64
    progress: bool = False


@dataclass(kw_only=True)
class BatchArguments(RunArguments):
    n_runs: int | None = None
    summarise: bool = False
    device: str = "cpu"
    keep_on_device: bool = False
    executor: Executor | None = None


def taking[**Parameters, Arguments, Answer](
    kind: Callable[Parameters, Arguments],
) -> Callable[[Callable[[Arguments], Answer]], Callable[Parameters, Answer]]:
    """Give a function of one such object the signature of that object's constructor."""

    def decorate(function: Callable[[Arguments], Answer]) -> Callable[Parameters, Answer]:
        names = {field.name for field in fields(kind)}  # type: ignore[arg-type]

        @functools.wraps(function)
        def call(*given: Parameters.args, **keywords: Parameters.kwargs) -> Answer:
            if unknown := keywords.keys() - names:
                raise TypeError(
                    f"{function.__name__}() got an unexpected keyword argument {min(unknown)!r}"
                )
            if bookmark := getattr(keywords.get("resume"), "bookmark", None):
                keywords = (
                    bookmark.settings_for(given[0] if given else keywords.get("X")) | keywords
                )
            return function(kind(*given, **keywords))

        parameters = inspect.signature(kind).parameters.values()
        plain = [parameter.replace(annotation=parameter.empty) for parameter in parameters]
        call.__signature__ = inspect.Signature(plain)  # type: ignore[attr-defined]
        return call

    return decorate
