"""`run`, `run_batch` and `regret` against their peers, on shapes and exponents drawn at random."""

import jax_peer
import numpy as np
import torch
from peer_maps import inverse_maps
from sklearn.linear_model import SGDRegressor
from timing import race

import smdrepro as smd

WORK = 1e7  # Coordinates visited in a case.
SIZES = [(4, 8), (12, 60), (300, 3000), (30_000, 100_000)]
BATCHES = [  # Runs, size, and whether to add the variants.
    ((2000, 10_000), (4, 24), True),
    ((100, 600), (40, 300), True),
    ((4, 40), (4, 60), False),
    ((8, 40), (1500, 8000), False),
]
SHARING = ["shared rows", "own orders", "own data"]
VARIANTS = [
    (smd.Euclidean(), smd.Ball(0.3), False),
    (smd.QNorm(1.5), smd.Box(-0.002, 0.003), False),
    (smd.NegativeEntropy(), smd.Simplex(), False),
    (smd.Euclidean(), smd.Simplex(), False),
    (smd.Euclidean(), None, True),
]


def draw(rng, low, high):
    return round(np.exp(rng.uniform(np.log(low), np.log(high))))


def draw_potentials(rng):
    return [
        smd.Euclidean(),
        smd.QNorm(rng.choice([1.1, 1.2, 1.25, 1.5, 3])),
        smd.QNorm(round(rng.uniform(1.26, 1.95), 3)),
        smd.SquaredQNorm(rng.choice([1.25, 1.5, round(rng.uniform(1.26, 1.95), 3)])),
        smd.NegativeEntropy(),
        smd.Hypentropy(0.3),
        smd.ElasticNet(1e-4),
    ]


def batched_arrays(xp, X, y, step, rows, psi):
    """A Python loop over the steps, on all runs at once, with BLAS where the row is shared."""
    inverse = next(iter(inverse_maps(xp, psi).values()))
    X, y, step = (xp.asarray(array) for array in (X, y, np.atleast_1d(step)))
    every_run = np.arange(len(step))

    def run():
        z = xp.zeros((len(step), X.shape[-1]), dtype=X.dtype)
        for i in rows.T:
            x, target = (X[i], y[i]) if X.ndim == 2 else (X[:, i], y[every_run, i])
            w = inverse(z)
            pull = step * ((w @ x if x.ndim == 1 else xp.einsum("bj,bj->b", w, x)) - target)
            if xp is np:
                z -= pull[:, None] * x
            else:
                z.addcmul_(pull[:, None], x, value=-1)
        return np.asarray(inverse(z)).squeeze()

    return run


def scikit_learn(X, y, step, n_steps):
    model = SGDRegressor(penalty=None, fit_intercept=False, shuffle=False, tol=None)
    model.set_params(learning_rate="constant", eta0=step, max_iter=n_steps // len(X))
    return lambda: model.fit(X, y).coef_


def contest(rng, psi, size, n_runs=1, sharing=SHARING[0], constraint=None, average=False):
    n_steps = max(int(WORK / (n_runs * max(size, 50))), 200)
    n_rows = min(draw(rng, 50, 500), n_steps)
    n_steps -= n_steps % n_rows
    batch = (n_runs,) if sharing == "own data" else ()
    if batch:
        n_rows = min(n_rows, 40)
    X = rng.standard_normal((*batch, n_rows, size)) / np.sqrt(size)
    y = X @ rng.uniform(0.5, 1.5, size)
    step = 0.02 if n_runs == 1 else rng.uniform(0.01, 0.03, n_runs)
    order = "iid" if sharing == "own orders" else "cyclic"
    rows = smd.sample_order(
        order, n_rows, n_steps, rng=1, n_runs=n_runs if order == "iid" else None
    )

    peers = jax_peer.runs(X, y, step, rows, psi, constraint, average)
    if constraint is None and not average:
        if n_runs * size > 10_000:
            peers["NumPy"] = batched_arrays(np, X, y, step, rows, psi)
            peers["PyTorch"] = batched_arrays(torch, X, y, step, rows, psi)
        if n_runs == 1 and psi == smd.Euclidean():
            peers["scikit-learn"] = scikit_learn(X, y, step, n_steps)
    options = dict(potential=psi, constraint=constraint, step=step, n_steps=n_steps, order=order)
    options |= dict(record="average", record_at=[n_steps]) if average else {}
    options |= dict(rng=1) if order == "iid" else {}
    function = smd.run if n_runs == 1 else smd.run_batch

    def ours():
        result = function(X, y, **options)
        return result.history.average[..., 0, :] if average else result.w

    shape = f"d {size}" if n_runs == 1 else f"{n_runs} runs, d {size}, {sharing}"
    extras = [type(constraint).__name__] * (constraint is not None) + ["average"] * average
    return race(function.__name__, ", ".join([repr(psi), *extras, shape]), ours, peers, 1e-6)


def single_runs(rng):
    for band in SIZES:
        for psi in draw_potentials(rng):
            yield contest(rng, psi, draw(rng, *band))
    for band in SIZES[1:3]:
        for psi, constraint, average in VARIANTS:
            yield contest(rng, psi, draw(rng, *band), constraint=constraint, average=average)


def batches(rng):
    turn = rng.integers(3)
    for runs_band, size_band, varied in BATCHES:
        cases = [(psi, None, False) for psi in draw_potentials(rng)]
        for psi, *variant in cases + VARIANTS * varied:
            turn += 1
            n_runs = 2 * (draw(rng, *runs_band) // 2)
            yield contest(rng, psi, draw(rng, *size_band), n_runs, SHARING[turn % 3], *variant)


def regret(rng):
    for psi, region in [(smd.Euclidean(), smd.Ball(1)), (smd.NegativeEntropy(), smd.Simplex())]:
        for band in SIZES[:3]:
            for decay in (False, True):
                size = draw(rng, *band)
                gradients = rng.standard_normal((int(WORK / 2 / max(size, 50)), size))
                options = dict(potential=psi, constraint=region, step=0.02)
                options["schedule"] = smd.PowerDecay(0.5) if decay else None

                def ours(gradients=gradients, options=options):
                    track = smd.regret(gradients, **options)
                    return track.regret, track.bound

                case = f"{psi!r}, d {size}, {'decaying' if decay else 'constant'} step"
                yield race(
                    "regret", case, ours, jax_peer.regret(gradients, psi, region, 0.02, decay)
                )
