"""Compiled stochastic mirror descent. `docs/api.md` is the guide."""

from smdrepro import in_njit as in_njit
from smdrepro.custom.checker import check_loss, check_potential
from smdrepro.custom.define import custom_loss, custom_potential
from smdrepro.errors import DeviceError, DivergenceError, DivergenceWarning, NoBoundError
from smdrepro.kernels.constraints import Ball, Box, Constraint, Simplex
from smdrepro.kernels.links import IdentityLink, Link, SigmoidLink, SoftplusLink, TanhLink
from smdrepro.kernels.losses import (
    AbsoluteLoss,
    HingeLoss,
    HuberLoss,
    LinearLoss,
    LogCoshLoss,
    LogisticLoss,
    Loss,
    QuarticLoss,
    SquareLoss,
)
from smdrepro.kernels.potentials import (
    ElasticNet,
    Euclidean,
    Hypentropy,
    NegativeEntropy,
    Potential,
    QNorm,
    SquaredQNorm,
)
from smdrepro.maps import (
    bregman,
    inverse_mirror_map,
    mirror_map,
    mirror_step,
    potential_value,
    project,
)
from smdrepro.online import Learner, RegretTrack, regret
from smdrepro.recording import History, strong_convexity
from smdrepro.results import BatchResult, Result
from smdrepro.runs import run, run_batch
from smdrepro.sampling import sample_order
from smdrepro.schedules import PowerDecay

__all__ = [
    "AbsoluteLoss",
    "Ball",
    "BatchResult",
    "Box",
    "Constraint",
    "DeviceError",
    "DivergenceError",
    "DivergenceWarning",
    "ElasticNet",
    "Euclidean",
    "HingeLoss",
    "History",
    "HuberLoss",
    "Hypentropy",
    "IdentityLink",
    "Learner",
    "LinearLoss",
    "Link",
    "LogCoshLoss",
    "LogisticLoss",
    "Loss",
    "NegativeEntropy",
    "NoBoundError",
    "Potential",
    "PowerDecay",
    "QNorm",
    "QuarticLoss",
    "RegretTrack",
    "Result",
    "SigmoidLink",
    "Simplex",
    "SoftplusLink",
    "SquareLoss",
    "SquaredQNorm",
    "TanhLink",
    "bregman",
    "check_loss",
    "check_potential",
    "custom_loss",
    "custom_potential",
    "inverse_mirror_map",
    "mirror_map",
    "mirror_step",
    "potential_value",
    "project",
    "regret",
    "run",
    "run_batch",
    "sample_order",
    "strong_convexity",
]
