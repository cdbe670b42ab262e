"""Checks, and the claims whose verdict they decide."""

import math
import re
from typing import Annotated, Any, Literal, NamedTuple, Self, SupportsFloat

from pydantic import BaseModel, ConfigDict, Field, computed_field, model_validator

from smdrepro.report.intervals import Estimate

Verdict = Literal["holds", "corrected", "inconclusive", "fails"]
Outcome = Literal["passes", "refuted", "inconclusive", "undefined"]
Relation = Literal["=", "≤", "≥"]
Name = Annotated[str, Field(pattern=r"^\w[\w.+-]*$")]


class StrictJson(BaseModel):
    """Stored as strict JSON, which has no infinity or NaN: those become strings."""

    model_config = ConfigDict(ser_json_inf_nan="strings")

    def __setstate__(self, state: dict[Any, Any]) -> None:
        """Validate a pickle as a file is, which supplies the fields that an older one lacks."""
        super().__setstate__(self.model_validate(state["__dict__"]).__getstate__())


class Hypothesis(NamedTuple):
    """A condition that a prediction needs. `otherwise` says what is amiss and what to change."""

    met: bool
    otherwise: str


class Check(StrictJson):
    """A measured number held against a prediction.

    The outcome is computed once and then stored, so a results file keeps those of its own time.
    """

    what: str
    measured: float
    interval: tuple[float, float] | None = None
    relation: Relation
    predicted: float
    tolerance: float = Field(ge=0, allow_inf_nan=False)
    resolution: float | None = Field(default=None, gt=0)
    outcome: Outcome = "undefined"
    reason: str = ""  # Why it is inconclusive.

    @model_validator(mode="after")
    def _judge(self) -> Self:
        if "outcome" not in self.model_fields_set:
            self.outcome = self._compare()
            if self.outcome == "inconclusive":
                self.reason = f"The interval of “{self.what}” is too wide to tell."
        return self

    def _compare(self) -> Outcome:
        low, high = self.interval or (self.measured, self.measured)
        numbers = (self.measured, low, high, self.predicted)
        if any(map(math.isnan, numbers)):
            return "undefined"
        floor = -math.inf if self.relation == "≤" else self.predicted - self.tolerance
        ceiling = math.inf if self.relation == "≥" else self.predicted + self.tolerance
        if low > ceiling or high < floor:
            return "refuted"
        if not (math.isfinite(self.measured) and math.isfinite(self.predicted)):
            return "undefined"
        if self.relation == "=":  # No interval fits inside a point, so it need only be narrow.
            decided = (high - low) / 2 < (self.resolution or math.inf)
        else:
            decided = floor <= low and high <= ceiling
        return "passes" if decided else "inconclusive"

    def given(self, *hypotheses: Hypothesis) -> Self:
        """This check if the hypotheses are met, and otherwise an inconclusive one."""
        unmet = " ".join(dict.fromkeys(reason for met, reason in hypotheses if not met))
        inconclusive = {"outcome": "inconclusive", "reason": unmet}
        return self.model_copy(update=inconclusive) if unmet else self

    def refutable_if(self, *hypotheses: Hypothesis) -> Self:
        """For conditions that suffice but are not needed: a pass stands without them."""
        return self if self.outcome == "passes" else self.given(*hypotheses)


class Claim(StrictJson):
    """A statement of a source, the checks that support it, and the controls that must not pass."""

    source: str
    statement: str
    in_words: str = ""
    checks: list[Check] = Field(min_length=1)
    control: list[Check] = Field(min_length=1)
    correction: str = ""
    note: str = ""
    remedy: str = ""  # What to change if the experiment is too small.
    extension: bool = False
    verdict: Verdict = "fails"
    reason: str = ""  # Why it is inconclusive, and what to change.

    @model_validator(mode="after")
    def _judge(self) -> Self:
        if "verdict" in self.model_fields_set:
            return self
        surprises = [check for _, check in self.surprises()]
        if any(check.outcome in ("refuted", "undefined") for check in surprises):
            self.verdict = "fails"
        elif surprises:
            self.verdict, self.reason = "inconclusive", self._doubts(surprises)
        else:
            self.verdict = "corrected" if self.correction else "holds"
        return self

    def _doubts(self, surprises: list[Check]) -> str:
        reasons = [
            check.reason or f"The control “{check.what}” passes, so its check shows nothing."
            for check in surprises
        ]
        # An unmet hypothesis brings its own remedy.
        too_small = any(c.what in why for c, why in zip(surprises, reasons, strict=True))
        text = " ".join([*reasons, self.remedy] if too_small else reasons).strip()
        return " ".join(dict.fromkeys(re.split(r"(?<=\.) ", text)))  # Each sentence once.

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
        checks = [("check", x) for x in self.checks if x.outcome != "passes"]
        return checks + [("control", x) for x in self.control if x.outcome != "refuted"]


Measurement = SupportsFloat | Estimate


def close_to(
    what: str,
    measured: Measurement,
    predicted: float,
    tolerance: float,
    *,
    resolution: float | None = None,
) -> Check:
    """Check that |measured − predicted| ≤ tolerance.

    An estimate passes if its interval reaches that range, and has a half-width below `resolution`.
    """
    return _check(what, measured, "=", predicted, tolerance, resolution)


def at_most(what: str, measured: Measurement, predicted: float, tolerance: float = 0.0) -> Check:
    """Check that measured ≤ predicted + tolerance, over the whole of an estimate's interval."""
    return _check(what, measured, "≤", predicted, tolerance)


def at_least(what: str, measured: Measurement, predicted: float, tolerance: float = 0.0) -> Check:
    """Check that measured ≥ predicted − tolerance, over the whole of an estimate's interval."""
    return _check(what, measured, "≥", predicted, tolerance)


def _check(
    what: str,
    measured: Measurement,
    relation: Relation,
    predicted: float,
    tolerance: float,
    resolution: float | None = None,
) -> Check:
    return Check(
        what=what,
        measured=measured.value if isinstance(measured, Estimate) else float(measured),
        interval=(measured.low, measured.high) if isinstance(measured, Estimate) else None,
        relation=relation,
        predicted=float(predicted),
        tolerance=float(tolerance),
        resolution=resolution,
    )
