"""Step-size schedules: the step at t = 1, 2, … is `step` times the schedule's multiplier."""

from typing import Any, Self

from smdrepro.parts.base import Part, parameter
from smdrepro.simd import Pack, select
from smdrepro.simd.floats import sqrt
from smdrepro.simd.memory import gather
from smdrepro.simd.teams import PerRun


class Schedule(Part):
    """A new one needs `multiplier`."""

    formulas = ("multiplier",)
    follow_from_formulas = ("never_rises",)

    adapts = False  # Whether it reads the gradients.
    never_rises = has_zeros = False
    length: Any = None  # The most steps that it covers, if it ends.

    def multiplier(self, t: Pack, squares: Pack, runs: Pack) -> Pack:
        """That of step t, for these runs. If it adapts, `squares` is Σ_{s ≤ t} ‖g_s‖²."""
        raise NotImplementedError

    def as_given(self) -> Any:
        """What was passed as `schedule=`."""
        return self


class PowerDecay(Schedule):
    """η_t = step / t**power."""

    never_rises = True

    def __init__(self, power: float) -> None:
        self.power = parameter("power", power, at_least=0)
        self._is_root = self.power == 0.5  # The usual power, and several times the quickest.

    def general(self) -> Self:
        return self.with_attributes(_is_root=False)

    def multiplier(self, t: Pack, squares: Pack, runs: Pack) -> Pack:
        return 1 / (1.0 * t) ** 0.5 if self._is_root else (1.0 * t) ** -self.power


class AdaGradNorm(Schedule):
    """η_t = step / √(Σ_{s ≤ t} ‖g_s‖²), in the regret bound's dual norm, or ℓ₂ if there is none.

    Nothing moves until a gradient is not zero.
    """

    adapts = never_rises = True

    def multiplier(self, t: Pack, squares: Pack, runs: Pack) -> Pack:
        return select(squares == 0, 0.0, 1 / sqrt(select(squares == 0, 1.0, squares)))


class Multipliers(Schedule):
    """What `schedule=` makes of an array."""

    def __init__(self, table: PerRun) -> None:
        self.table = table

    def as_given(self) -> Any:
        return self.table.values if len(self.table.values) > 1 else self.table.values[0]

    @property
    def length(self) -> int:
        return self.table.values.shape[1]

    @property
    def never_rises(self) -> bool:  # type: ignore[override]
        values = self.table.values
        return bool((values[:, 1:] <= values[:, :-1]).all())

    @property
    def has_zeros(self) -> bool:  # type: ignore[override]
        return not self.table.values.all()

    def multiplier(self, t: Pack, squares: Pack, runs: Pack) -> Pack:
        return gather(self.table.values, self.table.starts(runs) + (t - 1))
