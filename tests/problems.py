"""Small problems, and combinations of parts that between them use every part."""

import numpy as np

import smdrepro as smd

POTENTIALS = [
    smd.Euclidean(),
    smd.QNorm(1.1),
    smd.QNorm(1.4),
    smd.QNorm(1.7),
    smd.QNorm(3),
    smd.SquaredQNorm(1.5),
    smd.SquaredQNorm(2.7),
    smd.NegativeEntropy(),
    smd.Hypentropy(0.3),
    smd.ElasticNet(0.05),
]

COMBINATIONS = [
    dict(potential=smd.Euclidean(), loss=smd.SquareLoss()),
    dict(potential=smd.QNorm(1.1), loss=smd.SquareLoss()),
    dict(potential=smd.QNorm(2.6), loss=smd.SquareLoss()),
    dict(potential=smd.SquaredQNorm(1.3), loss=smd.HuberLoss(0.4)),
    dict(potential=smd.NegativeEntropy(), loss=smd.LogCoshLoss(), link=smd.TanhLink()),
    dict(potential=smd.Hypentropy(0.3), loss=smd.LogisticLoss(), link=smd.SoftplusLink()),
    dict(potential=smd.ElasticNet(0.05), loss=smd.QuarticLoss(), link=smd.SigmoidLink()),
    dict(potential=smd.Euclidean(), loss=smd.HingeLoss(), constraint=smd.Ball(0.2)),
    dict(potential=smd.QNorm(1.5), loss=smd.AbsoluteLoss(), constraint=smd.Box(-0.01, 0.02)),
    dict(potential=smd.NegativeEntropy(), loss=smd.SquareLoss(), constraint=smd.Simplex()),
    dict(potential=smd.Euclidean(), loss=smd.SquareLoss(), constraint=smd.Simplex()),
    dict(potential=smd.SquaredQNorm(1.5), loss=smd.SquareLoss(), constraint=smd.Simplex()),
    dict(potential=smd.Tsallis(0.3), loss=smd.ExponentialLoss(), constraint=smd.Simplex()),
    dict(potential=smd.Burg(), loss=smd.SquareLoss(), constraint=smd.Box(0.1, 0.5)),
    dict(potential=smd.QNorm(1.5), loss=smd.SquareLoss(), constraint=smd.L1Ball(0.02)),
]

ALL_RECORDS = ("iterates", "average", "loss", "online_loss", "regret", "bound", "divergence")


def describe(parts):
    return "-".join(map(repr, parts.values()))


def problem(n_rows, size, *batch, seed=0):
    """Rows of about unit length, with targets of ±1, which suit every loss."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((*batch, n_rows, size)) / np.sqrt(size)
    return X, rng.choice([-1.0, 1.0], (*batch, n_rows))
