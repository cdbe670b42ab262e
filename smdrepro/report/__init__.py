"""What a notebook uses to take its parameters and to record claims, figures and tables."""

from smdrepro.report.claims import Check, Claim, Hypothesis, at_least, at_most, close_to
from smdrepro.report.intervals import (
    Estimate,
    largest_estimate,
    mean_interval,
    median_interval,
    proportion_interval,
    ratio_interval,
    slope_interval,
    summary_interval,
)
from smdrepro.report.kinds import (
    AnyLoss,
    AnyPotential,
    Device,
    Exponent,
    FigureFormat,
    Folder,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    Probability,
    Profile,
    Seed,
    TableFormat,
    by_profile,
)
from smdrepro.report.markdown import as_code
from smdrepro.report.notebook import Report
from smdrepro.report.parameters import require
from smdrepro.report.style import COLOURS, CONTROL, MARKERS, PREDICTION, use_style

__all__ = [
    "COLOURS",
    "CONTROL",
    "MARKERS",
    "PREDICTION",
    "AnyLoss",
    "AnyPotential",
    "Check",
    "Claim",
    "Device",
    "Estimate",
    "Exponent",
    "FigureFormat",
    "Folder",
    "Hypothesis",
    "NonNegativeFloat",
    "PositiveFloat",
    "PositiveInt",
    "Probability",
    "Profile",
    "Report",
    "Seed",
    "TableFormat",
    "as_code",
    "at_least",
    "at_most",
    "by_profile",
    "close_to",
    "largest_estimate",
    "mean_interval",
    "median_interval",
    "proportion_interval",
    "ratio_interval",
    "require",
    "slope_interval",
    "summary_interval",
    "use_style",
]
