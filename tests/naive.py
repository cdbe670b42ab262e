"""Mirror descent as the documents print it, in plain NumPy, sharing no code with the package."""

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit, softmax, xlogy

import smdrepro as smd


def norm_gradient(w, q):
    norm = np.linalg.norm(w, q)
    return np.sign(w) * np.abs(w) ** (q - 1) * norm ** (2 - q) if norm else 0 * w


def formulas(psi):
    """(ψ, ∇ψ, its inverse)."""
    match psi:
        case smd.Euclidean():
            return (lambda w: w @ w / 2), (lambda w: w), (lambda z: z)
        case smd.SquaredQNorm(q=q):
            return (
                lambda w: np.linalg.norm(w, q) ** 2 / 2,
                lambda w: norm_gradient(w, q),
                lambda z: norm_gradient(z, q / (q - 1)),
            )
        case smd.QNorm(q=q):
            return (
                lambda w: np.sum(np.abs(w) ** q) / q,
                lambda w: np.sign(w) * np.abs(w) ** (q - 1),
                lambda z: np.sign(z) * np.abs(z) ** (1 / (q - 1)),
            )
        case smd.NegativeEntropy():
            return (lambda w: np.sum(xlogy(w, w) - w)), np.log, np.exp
        case smd.Hypentropy(beta=beta):
            return (
                lambda w: np.sum(w * np.arcsinh(w / beta) - np.hypot(w, beta)),
                lambda w: np.arcsinh(w / beta),
                lambda z: beta * np.sinh(z),
            )
        case smd.Burg():
            return (lambda w: -np.log(w).sum()), (lambda w: -1 / w), (lambda z: -1 / z)
        case smd.Tsallis(alpha=a):
            return (
                lambda w: -np.sum(w**a) / (a * (1 - a)),
                lambda w: -(w ** (a - 1)) / (1 - a),
                lambda z: (-(1 - a) * z) ** (1 / (a - 1)),
            )
        case smd.ElasticNet(l1=l1):
            return (
                lambda w: l1 * np.abs(w).sum() + w @ w / 2,
                lambda w: w + l1 * np.sign(w),
                lambda z: np.sign(z) * np.maximum(np.abs(z) - l1, 0),
            )


def bregman(psi, w, v, dual=None):
    value, mirror, _ = formulas(psi)
    return value(w) - value(v) - (mirror(v) if dual is None else dual) @ (w - v)


def loss_and_slope(loss, f, y):
    r = f - y
    match loss:
        case smd.SquareLoss():
            return r**2 / 2, r
        case smd.HuberLoss(delta=delta):
            value = np.where(abs(r) <= delta, r**2 / 2, delta * (abs(r) - delta / 2))
            return value, np.clip(r, -delta, delta)
        case smd.LogCoshLoss():
            return np.log(np.cosh(r)), np.tanh(r)
        case smd.QuarticLoss():
            return r**4 / 4, r**3
        case smd.AbsoluteLoss():
            return abs(r), np.sign(r)
        case smd.LogisticLoss():
            return np.logaddexp(0, -y * f), -y * expit(-y * f)
        case smd.HingeLoss():
            return np.maximum(0, 1 - y * f), -y * (y * f < 1)
        case smd.ExponentialLoss():
            return np.exp(-y * f), -y * np.exp(-y * f)
        case smd.LinearLoss():
            return f, np.ones_like(f)


def link_and_slope(link, a):
    match link:
        case None:
            return a, 1.0
        case smd.TanhLink():
            return np.tanh(a), 1 - np.tanh(a) ** 2
        case smd.SigmoidLink():
            return expit(a), expit(a) * expit(-a)
        case smd.SoftplusLink():
            return np.logaddexp(0, a), expit(a)


def project_dual(psi, z, constraint):
    _, mirror, inverse = formulas(psi)
    match constraint:
        case None:
            return z
        case smd.Ball(radius=radius):
            return z * radius / max(np.linalg.norm(z), radius)
        case smd.Box(lower=lower, upper=upper):
            return np.clip(z, mirror(np.asarray(lower)), mirror(np.asarray(upper)))
        case smd.Simplex() if psi == smd.NegativeEntropy():
            return np.log(softmax(z))
        case smd.Simplex() if isinstance(psi, smd.Burg | smd.Tsallis):
            start = z - z.max() + mirror(np.ones(1))
            return start - brentq(lambda t: inverse(start - t).sum() - 1, 0, 1e6, xtol=1e-300)
        case smd.L1Ball(radius=radius):

            def shrunk(t):
                return np.sign(z) * np.maximum(abs(z) - t, 0)

            def excess(t):
                return abs(inverse(shrunk(t))).sum() - radius

            return z if excess(0) <= 0 else shrunk(brentq(excess, 0, abs(z).max(), xtol=1e-300))
        case smd.Simplex():
            top = z.max()
            shift = brentq(
                lambda t: inverse(np.maximum(z - t, 0)).sum() - 1, top - 20, top, xtol=1e-300
            )
            return np.maximum(z - shift, 0)


def run(X, y, rows, steps, potential, loss, constraint=None, link=None, w0=None):
    """The iterates and their duals, from the start, with each step's loss and gradient."""
    _, mirror, inverse = formulas(potential)
    z = project_dual(potential, np.zeros(X.shape[1]) if w0 is None else mirror(w0), constraint)
    duals, losses, gradients = [z], [], []
    for i, step in zip(rows, np.broadcast_to(steps, len(rows)), strict=True):
        prediction, link_slope = link_and_slope(link, X[i] @ inverse(z))
        value, slope = loss_and_slope(loss, prediction, y[i])
        losses.append(value)
        gradients.append(slope * link_slope * X[i])
        z = project_dual(potential, z - step * gradients[-1], constraint)
        duals.append(z)
    iterates = np.array([inverse(z) for z in duals])
    return iterates, np.array(duals), np.array(losses), np.array(gradients)


def general_run(
    X, y, batches, potential, loss, constraint, step, power, norm, momentum, averages, intercept
):
    """Minibatches with any step rule. A `norm` asks for AdaGrad-norm's steps in that norm."""
    inverse = formulas(potential)[2]
    z = origin = project_dual(potential, np.zeros(X.shape[1]), constraint)
    velocity, squares, bias, path, suffered = 0, 0, 0, [inverse(z)], [0]
    for t, rows in enumerate(batches, 1):
        values, slopes = loss_and_slope(loss, X[rows] @ path[-1] + bias, y[rows])
        gradient = np.append(slopes @ X[rows] / len(rows), intercept * slopes.mean())
        eta = step / t**power
        if norm:
            squares += np.linalg.norm(gradient[:-1], norm) ** 2 + gradient[-1] ** 2
            eta = step / np.sqrt(squares) if squares else 0
        velocity = (1 if averages else momentum) * velocity + gradient
        z = project_dual(potential, (origin if averages else z) - eta * velocity[:-1], constraint)
        bias = (0 if averages else bias) - eta * velocity[-1]
        path.append(inverse(z))
        suffered.append(values.mean())
    return np.array(path), bias, np.cumsum(suffered)
