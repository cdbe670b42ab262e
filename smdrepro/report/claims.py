"""Checks, and the claims whose verdict they decide."""

import math
from typing import Annotated, Literal, SupportsFloat

from pydantic import BaseModel, ConfigDict, Field, computed_field

from smdrepro.report.intervals import Estimate

Verdict = Literal["holds", "corrected", "fails"]
Relation = Literal["=", "≤", "≥"]
Name = Annotated[str, Field(pattern=r"^\w[\w.+-]*$")]


class Record(BaseModel):
    """Stored as strict JSON, which has no infinity or NaN: those become strings."""

    model_config = ConfigDict(ser_json_inf_nan="strings")


class Check(Record):
    """A measured number held against a prediction."""

    what: str
    measured: float
    interval: tuple[float, float] | None = None
    relation: Relation
    predicted: float
    tolerance: float = Field(ge=0, allow_inf_nan=False)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def outcome(self) -> Literal["passes", "refuted", "undefined"]:
        """An estimate is refuted only if its whole interval is. A NaN proves nothing either way."""
        low, high = self.interval or (self.measured, self.measured)
        numbers = (self.measured, low, high, self.predicted)
        if any(map(math.isnan, numbers)):
            return "undefined"
        too_high = self.relation != "≥" and low > self.predicted + self.tolerance
        too_low = self.relation != "≤" and high < self.predicted - self.tolerance
        if too_high or too_low:
            return "refuted"
        return "passes" if all(map(math.isfinite, numbers)) else "undefined"


class Claim(Record):
    """A statement of a source, the checks that support it, and the controls that must not pass."""

    source: str
    statement: str
    checks: list[Check] = Field(min_length=1)
    control: list[Check] = Field(min_length=1)
    correction: str = ""
    note: str = ""

    @computed_field  # type: ignore[prop-decorator]
    @property
    def verdict(self) -> Verdict:
        if self.surprises():
            return "fails"
        return "corrected" if self.correction else "holds"

    @computed_field  # type: ignore[prop-decorator]
    @property
    def measured(self) -> float:
        return self.checks[0].measured

    @computed_field  # type: ignore[prop-decorator]
    @property
    def predicted(self) -> float:
        return self.checks[0].predicted

    @computed_field  # type: ignore[prop-decorator]
    @property
    def tolerance(self) -> float:
        return self.checks[0].tolerance

    def surprises(self) -> list[tuple[str, Check]]:
        """The checks that do not pass and the controls that are not refuted, with their role."""
        return [("check", check) for check in self.checks if check.outcome != "passes"] + [
            ("control", control) for control in self.control if control.outcome != "refuted"
        ]


Measurement = SupportsFloat | Estimate


def close_to(what: str, measured: Measurement, predicted: float, tolerance: float) -> Check:
    """Check that |measured − predicted| ≤ tolerance."""
    return _check(what, measured, "=", predicted, tolerance)


def at_most(what: str, measured: Measurement, predicted: float, tolerance: float = 0.0) -> Check:
    """Check that measured ≤ predicted + tolerance."""
    return _check(what, measured, "≤", predicted, tolerance)


def at_least(what: str, measured: Measurement, predicted: float, tolerance: float = 0.0) -> Check:
    """Check that measured ≥ predicted − tolerance."""
    return _check(what, measured, "≥", predicted, tolerance)


def _check(
    what: str, measured: Measurement, relation: Relation, predicted: float, tolerance: float
) -> Check:
    return Check(
        what=what,
        measured=measured.value if isinstance(measured, Estimate) else float(measured),
        interval=(measured.low, measured.high) if isinstance(measured, Estimate) else None,
        relation=relation,
        predicted=float(predicted),
        tolerance=float(tolerance),
    )
