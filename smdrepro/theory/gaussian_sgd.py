"""Predictions for mirror descent on a stream of independent Gaussian features."""

import numpy as np

from smdrepro import Potential, mirror_map
from smdrepro.inputs.checks import Array


def gaussian_mean_square_error(w: Array, variances: Array, noise: float, steps: Array) -> Array:
    """E‖w − w_t‖² for t = 0 … T, for SGD from zero with the square loss.

    By Isserlis's theorem, the mean squares p of the error's coordinates follow

        p_j ← (1 − 2ηλ_j + 2η²λ_j²) p_j + η²λ_j (Σ_k λ_k p_k + σ²),

    where λ holds the features' variances and σ is the noise's standard deviation.
    """
    squares, totals = w**2, np.empty(len(steps) + 1)
    totals[0] = squares.sum()
    for t, step in enumerate(steps, 1):
        gains = step * variances
        injected = step * gains * (variances @ squares + noise**2)
        squares = (1 - 2 * gains * (1 - gains)) * squares + injected
        totals[t] = squares.sum()
    return totals


def largest_curvature(psi: Potential, w: Array) -> float:
    """The top eigenvalue of ∇²ψ(w), by central differences. It sets the slowest rate near w."""
    nudges = 1e-5 * np.diag(np.abs(w))
    hessian = (mirror_map(psi, w + nudges) - mirror_map(psi, w - nudges)).T / (2e-5 * np.abs(w))
    return float(np.linalg.eigvalsh(hessian)[-1])
