"""The public names, which `import smdrepro` gives."""

from smdrepro import in_cuda as in_cuda
from smdrepro import in_njit as in_njit
from smdrepro.errors import (
    DeviceError,
    DivergenceError,
    DivergenceWarning,
    NoBoundError,
    OutOfRangeError,
)
from smdrepro.inputs.algorithm import strong_convexity
from smdrepro.inputs.orders import sample_order
from smdrepro.inputs.start import Bookmark
from smdrepro.maps import (
    bregman,
    inverse_mirror_map,
    mirror_map,
    mirror_step,
    potential_value,
    project,
)
from smdrepro.online import Learner, RegretTrack, regret
from smdrepro.parts.constraints.ball import Ball
from smdrepro.parts.constraints.base import Constraint
from smdrepro.parts.constraints.box import Box
from smdrepro.parts.constraints.l1_ball import L1Ball
from smdrepro.parts.constraints.simplex import Simplex
from smdrepro.parts.constraints.unconstrained import Unconstrained
from smdrepro.parts.custom.checker import check_loss, check_potential
from smdrepro.parts.custom.define import CustomLoss, CustomPotential, custom_loss, custom_potential
from smdrepro.parts.gaussian_stream import GaussianStream
from smdrepro.parts.links import IdentityLink, Link, SigmoidLink, SoftplusLink, TanhLink
from smdrepro.parts.losses.absolute import AbsoluteLoss
from smdrepro.parts.losses.base import Loss
from smdrepro.parts.losses.exponential import ExponentialLoss
from smdrepro.parts.losses.hinge import HingeLoss
from smdrepro.parts.losses.huber import HuberLoss
from smdrepro.parts.losses.linear import LinearLoss
from smdrepro.parts.losses.log_cosh import LogCoshLoss
from smdrepro.parts.losses.logistic import LogisticLoss
from smdrepro.parts.losses.quartic import QuarticLoss
from smdrepro.parts.losses.square import SquareLoss
from smdrepro.parts.potentials.base import Convexity, Potential
from smdrepro.parts.potentials.burg import Burg
from smdrepro.parts.potentials.elastic_net import ElasticNet
from smdrepro.parts.potentials.euclidean import Euclidean
from smdrepro.parts.potentials.hypentropy import Hypentropy
from smdrepro.parts.potentials.negative_entropy import NegativeEntropy
from smdrepro.parts.potentials.q_norm import QNorm
from smdrepro.parts.potentials.squared_q_norm import SquaredQNorm
from smdrepro.parts.potentials.tsallis import Tsallis
from smdrepro.parts.schedules import AdaGradNorm, PowerDecay, Schedule
from smdrepro.results import BatchResult, History, Result
from smdrepro.runs import run, run_batch

__all__ = [
    "AbsoluteLoss",
    "AdaGradNorm",
    "Ball",
    "BatchResult",
    "Bookmark",
    "Box",
    "Burg",
    "Constraint",
    "Convexity",
    "CustomLoss",
    "CustomPotential",
    "DeviceError",
    "DivergenceError",
    "DivergenceWarning",
    "ElasticNet",
    "Euclidean",
    "ExponentialLoss",
    "GaussianStream",
    "HingeLoss",
    "History",
    "HuberLoss",
    "Hypentropy",
    "IdentityLink",
    "L1Ball",
    "Learner",
    "LinearLoss",
    "Link",
    "LogCoshLoss",
    "LogisticLoss",
    "Loss",
    "NegativeEntropy",
    "NoBoundError",
    "OutOfRangeError",
    "Potential",
    "PowerDecay",
    "QNorm",
    "QuarticLoss",
    "RegretTrack",
    "Result",
    "Schedule",
    "SigmoidLink",
    "Simplex",
    "SoftplusLink",
    "SquareLoss",
    "SquaredQNorm",
    "TanhLink",
    "Tsallis",
    "Unconstrained",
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

# A pickle then names a class by its public name, and so outlives any change of layout.
for _name in __all__:
    if isinstance(globals()[_name], type) and not issubclass(globals()[_name], Exception):
        globals()[_name].__module__ = "smdrepro"
