"""Mirror descent as `jit(vmap(scan))`, with the dual variable as the state, in float64."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from peer_maps import inverse_maps

import smdrepro as smd
from smdrepro.engine.threads import thread_count

jax.config.update("jax_enable_x64", True)
CORES = thread_count()
POOL = ThreadPoolExecutor(CORES)


def projector(psi, inverse, constraint):
    """z → (the projected z, its w)."""

    def on_ball(z):
        z = z * jnp.minimum(1, constraint.radius * jax.lax.rsqrt(z @ z))
        return z, z

    def on_box(z):
        z = jnp.clip(z, *smd.mirror_map(psi, [constraint.lower, constraint.upper]))
        return z, inverse(z)

    def normalised(z):
        z = z - z.max()
        weights = jnp.exp(z)
        return z, weights / weights.sum()

    def by_michelot(z):
        def refine(state):
            shift, _ = state
            active = z > shift
            return (jnp.where(active, z, 0).sum() - 1) / active.sum(), shift

        start = ((z.sum() - 1) / len(z), -jnp.inf)
        z = jnp.maximum(z - jax.lax.while_loop(lambda s: s[0] > s[1], refine, start)[0], 0)
        return z, z

    match constraint:
        case None:
            return lambda z: (z, inverse(z))
        case smd.Ball():
            return on_ball
        case smd.Box():
            return on_box
        case smd.Simplex():
            return normalised if psi == smd.NegativeEntropy() else by_michelot


def one_run(project, average, unroll, X, y, step, rows):
    def advance(state, i):
        z, w = project(state[0])
        x = X[i]
        return (z - step * (x @ w - y[i]) * x, state[1] + w if average else None), None

    zero = jnp.zeros(X.shape[1])
    (z, total), _ = jax.lax.scan(advance, (zero, zero if average else None), rows, unroll=unroll)
    return total / len(rows) if average else project(z)[1]


def in_threads(function, pieces):
    """XLA keeps a small scan on one core, so an expert deals the runs out to threads."""
    return np.concatenate(list(POOL.map(lambda piece: np.asarray(function(*piece)), pieces)))


def runs(X, y, step, rows, psi, constraint=None, average=False):
    """Peers by name. An argument with one axis more than usual is mapped over.

    They get their row indices ready-made. On a GPU the other inputs are sent in each call.
    """
    given = (X, y, step, np.asarray(rows, np.int32))
    axes = [0 if np.ndim(a) > n else None for a, n in zip(given, (2, 1, 0, 1), strict=True)]
    on_cpu = jax.default_backend() == "cpu"
    arguments = [jnp.asarray(a) if on_cpu or a is given[-1] else a for a in given]
    threaded = on_cpu and 0 in axes
    if threaded:
        split = zip(arguments, axes, strict=True)
        parts = [[a] * CORES if axis is None else jnp.array_split(a, CORES) for a, axis in split]
        pieces = list(zip(*parts, strict=True))
    peers = {}
    for form, inverse in inverse_maps(jnp, psi).items():
        for unroll in (1, 4) if on_cpu else (5,):
            function = partial(one_run, projector(psi, inverse, constraint), average, unroll)
            compiled = jax.jit(jax.vmap(function, axes) if 0 in axes else function)
            name = f"JAX{form}, unroll {unroll}"
            peers[name] = lambda f=compiled: np.asarray(f(*arguments))
            if threaded:
                peers[f"{name}, threads"] = partial(in_threads, compiled, pieces)
    return peers


def alone(function, *arguments):
    """Peers that call function(unroll, *arguments)."""
    placed = [jnp.asarray(argument) for argument in arguments]
    compiled = {f"JAX, unroll {unroll}": jax.jit(partial(function, unroll)) for unroll in (1, 4)}
    return {name: lambda f=f: np.asarray(f(*placed)) for name, f in compiled.items()}


def over_runs(function, *arguments):
    """The same, mapped over the arguments' leading axis, whole or dealt out to threads."""
    peers = alone(lambda unroll, *given: jax.vmap(partial(function, unroll))(*given), *arguments)
    pieces = list(zip(*(jnp.array_split(jnp.asarray(a), CORES) for a in arguments), strict=True))
    for unroll in (1, 4):
        compiled = jax.jit(jax.vmap(partial(function, unroll)))
        peers[f"JAX, unroll {unroll}, threads"] = partial(in_threads, compiled, pieces)
    return peers


def regret(gradients, psi, constraint, step, decay):
    """The regret and its bound against the best fixed point, on the ball or the simplex."""
    on_simplex = constraint == smd.Simplex()
    project = projector(psi, None, constraint)

    def track(unroll, gradients):
        total, t = gradients.sum(0), jnp.arange(1, len(gradients) + 1)
        if on_simplex:
            best = total.argmin()
            u, sizes = jax.nn.one_hot(best, len(total)), abs(gradients).max(1) ** 2
        else:
            u, sizes = -constraint.radius * total / jnp.linalg.norm(total), (gradients**2).sum(1)
        steps = step / jnp.sqrt(t) if decay else jnp.full(len(t), step)

        def distance(w):
            return -jnp.log(w[best]) if on_simplex else 0.5 * ((u - w) ** 2).sum()

        def advance(z, given):
            z, w = project(z)
            return z - given[1] * given[0], (given[0] @ w, distance(w) if decay else None)

        zero = jnp.zeros(len(total))
        _, (losses, distances) = jax.lax.scan(advance, zero, (gradients, steps), unroll=unroll)
        farthest = jax.lax.cummax(distances) if decay else distance(project(zero)[1])
        bound = farthest / steps + jnp.cumsum(steps * sizes) / 2
        return jnp.stack([jnp.cumsum(losses - gradients @ u), bound])

    if gradients.ndim == 3:
        return over_runs(track, gradients)
    return alone(track, gradients)
