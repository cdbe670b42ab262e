"""The remaining interfaces, on small and large input, against plain NumPy or their own peers."""

import math

import numpy as np
import scipy.sparse
import torch
from peer_maps import inverse_maps, signed_powers
from run_cases import draw
from sklearn.linear_model import SGDClassifier, SGDRegressor
from timing import race

import smdrepro as smd
from smdrepro.sklearn import SMDClassifier, SMDRegressor
from smdrepro.torch import MirrorDescent

SCALES = {"small": (8, 40), "large": (200_000, 1_000_000)}


def first(forms):
    return next(iter(forms.values()))


def numpy_forms(psi):
    """The divergence and the mirror map, as one would type them."""
    if psi == smd.Euclidean():
        return (lambda w, v: (gap := w - v) @ gap / 2), (lambda w: w)
    if psi == smd.NegativeEntropy():
        return (lambda w, v: w @ np.log(w / v) - w.sum() + v.sum()), np.log
    mirror = first(signed_powers(np, psi.q - 1))

    def divergence(w, v):
        slope = mirror(v)
        return (mirror(w) @ w - slope @ v) / psi.q - slope @ (w - v)

    return divergence, mirror


def single_calls(rng, scale, psi):
    size = draw(rng, *SCALES[scale])
    (w, v), grad = rng.uniform(0.5, 1.5, (2, size)), rng.standard_normal(size)
    (divergence, mirror), inverse = numpy_forms(psi), first(inverse_maps(np, psi))
    learner, z = smd.Learner(psi, w, 1e-15), mirror(w).copy()

    def update():
        learner.update(grad)
        return learner.w

    def update_in_numpy():
        np.subtract(z, 1e-15 * grad, out=z)
        return inverse(z)

    contests = {
        "bregman": (lambda: smd.bregman(psi, w, v), lambda: divergence(w, v)),
        "mirror_step": (
            lambda: smd.mirror_step(psi, w, grad, 0.1),
            lambda: inverse(mirror(w) - 0.1 * grad),
        ),
        "Learner.update": (update, update_in_numpy),
    }
    for name, (ours, theirs) in contests.items():
        yield race(f"maps, {scale}", f"{name}, {psi!r}, d {size}", ours, {"NumPy": theirs})


def maps(rng):
    for scale in SCALES:
        general = smd.QNorm(round(rng.uniform(1.26, 1.95), 3))
        for psi in (smd.Euclidean(), smd.QNorm(3), general, smd.NegativeEntropy()):
            yield from single_calls(rng, scale, psi)


def fits(X, y, kinds, label):
    shared = dict(max_iter=10, tol=None, power_t=0.25, shuffle=False)
    loss = "squared_error" if kinds[0] is SMDRegressor else "log_loss"
    # scikit-learn damps the intercept's step on sparse data, which is other work.
    shared["fit_intercept"] = not scipy.sparse.issparse(X)
    ours = kinds[0](step=0.05, **shared)
    theirs = kinds[1](loss, penalty=None, learning_rate="invscaling", eta0=0.05, **shared)
    peers = {"scikit-learn": lambda: theirs.fit(X, y).coef_}
    return race("estimators", f"{kinds[0].__name__}, {label}", lambda: ours.fit(X, y).coef_, peers)


def estimators(rng):
    shapes = [((150, 500), (4, 20)), ((20_000, 60_000), (10, 40)), ((4000, 10_000), (200, 800))]
    for rows_band, size_band in shapes:
        n_rows, size = draw(rng, *rows_band), draw(rng, *size_band)
        X = rng.standard_normal((n_rows, size)) / np.sqrt(size)
        y, label = X @ rng.standard_normal(size), f"dense {n_rows} × {size}"
        yield fits(X, y, (SMDRegressor, SGDRegressor), label)
        yield fits(X, y > 0, (SMDClassifier, SGDClassifier), label)
    for count_band in [(5, 15), (40, 150)]:
        n_rows, size, count = 30_000, draw(rng, 10_000, 100_000), draw(rng, *count_band)
        X = scipy.sparse.random_array((n_rows, size), density=count / size, format="csr", rng=rng)
        X.indices, X.indptr = X.indices.astype(np.int32), X.indptr.astype(np.int32)
        X /= np.sqrt(count)
        y, label = X @ rng.standard_normal(size), f"sparse {n_rows} × {size}, {count} a row"
        yield fits(X, y, (SMDRegressor, SGDRegressor), label)
        yield fits(X, y > 0, (SMDClassifier, SGDClassifier), label)


def torch_step(rng, scale, q):
    size = draw(rng, *SCALES[scale])
    w, grad = torch.rand(size) + 0.5, torch.randn(size)
    mine, theirs = (torch.nn.Parameter(w.clone()) for _ in range(2))
    mine.grad, theirs.grad = grad, grad

    class RoundTrip(torch.optim.Optimizer):
        @torch.no_grad()
        def step(self):
            z = theirs.abs().pow_(q - 1).copysign_(theirs).sub_(theirs.grad, alpha=1e-9)
            torch.copysign(z.abs().pow_(round(1 / (q - 1), 12)), z, out=theirs)

    ours, peer = MirrorDescent([mine], 1e-9, smd.QNorm(q)), RoundTrip([theirs], {})
    peers = {"PyTorch": lambda: peer.step() or theirs.detach()}
    case = f"MirrorDescent.step, q {q}, {size} weights"
    return race(f"optimiser, {scale}", case, lambda: ours.step() or mine.detach(), peers, 1e-4)


def optimiser(rng):
    for scale in SCALES:
        for q in (1.1, 3, 10):
            yield torch_step(rng, scale, q)


def own_parts(rng):
    """Here the peer is the built-in potential, so the goal is a ratio of 1."""
    own = smd.custom_potential(
        lambda w: w * math.log(w) - w, math.log, math.exp, domain=(0, math.inf), name="OwnEntropy"
    )
    X = rng.standard_normal((100, draw(rng, 300, 3000))) / 50

    def run(psi):
        return lambda: smd.run(X, X.sum(1) / 2, potential=psi, n_steps=10_000).w

    peers = {"NegativeEntropy()": run(smd.NegativeEntropy())}
    yield race("own potential", f"{own!r}, d {X.shape[1]}", run(own), peers)
