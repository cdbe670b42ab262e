"""What a notebook uses to take its parameters and to record claims, figures and tables."""

from smdrepro.report.claims import Check, Claim, at_least, at_most, close_to
from smdrepro.report.intervals import (
    Estimate,
    mean_interval,
    median_interval,
    proportion_interval,
    slope_interval,
)
from smdrepro.report.kinds import (
    Device,
    Exponent,
    FigureFormat,
    Folder,
    PositiveFloat,
    PositiveInt,
    Probability,
    Profile,
    Seed,
    by_profile,
)
from smdrepro.report.markdown import as_code
from smdrepro.report.notebook import Report
from smdrepro.report.style import COLOURS, CONTROL, PREDICTION, use_style

__all__ = [
    "COLOURS",
    "CONTROL",
    "PREDICTION",
    "Check",
    "Claim",
    "Device",
    "Estimate",
    "Exponent",
    "FigureFormat",
    "Folder",
    "PositiveFloat",
    "PositiveInt",
    "Probability",
    "Profile",
    "Report",
    "Seed",
    "as_code",
    "at_least",
    "at_most",
    "by_profile",
    "close_to",
    "mean_interval",
    "median_interval",
    "proportion_interval",
    "slope_interval",
    "use_style",
]
