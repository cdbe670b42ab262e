"""Streams, minibatches, sweeps and batches of games against JAX, on shapes drawn at random."""

import jax
import jax.numpy as jnp
import jax_peer
import numpy as np
from peer_maps import inverse_maps
from run_cases import WORK, draw
from timing import race

import smdrepro as smd


def some_potentials(rng):
    return [smd.Euclidean(), smd.QNorm(1.5), smd.QNorm(round(rng.uniform(1.26, 1.95), 3))]


def even(rng, band):
    return 2 * (draw(rng, *band) // 2) or 1


def peers_for(function, n_runs, *arguments):
    if n_runs == 1:
        return jax_peer.alone(function, *(argument[0] for argument in arguments))
    return jax_peer.over_runs(function, *arguments)


def each_form(psi, make):
    """The peers that `make` gives for each way to write the inverse mirror map."""
    forms = inverse_maps(jnp, psi).items()
    return {name + form: peer for form, inverse in forms for name, peer in make(inverse).items()}


def stream_case(rng, psi, n_runs, size):
    n_steps = max(int(WORK / 5 / (n_runs * size)) // 50 * 50, 200)
    w = np.ones(size)
    step = 0.3 / size
    w /= np.sqrt(size)

    def make(inverse, block):
        def one(unroll, key):
            def advance(z, g):
                return z - step * (g[1:] @ (inverse(z) - w) - 0.1 * g[0]) * g[1:], None

            def many(z, key):  # Drawing a block of samples at once is quicker, and takes memory.
                return jax.lax.scan(
                    advance, z, jax.random.normal(key, (block, size + 1)), unroll=unroll
                )

            z, _ = jax.lax.scan(many, jnp.zeros(size), jax.random.split(key, n_steps // block))
            return inverse(z) - w

        keys = jax.random.split(jax.random.PRNGKey(0), n_runs)
        return {f"{name}, blocks of {block}": f for name, f in peers_for(one, n_runs, keys).items()}

    def ours():
        stream = smd.GaussianStream(w, noise=0.1)
        return (
            smd.run_batch(stream, potential=psi, step=step, n_steps=n_steps, n_runs=n_runs, rng=0).w
            - w
        )

    def error_of(run):  # The samples differ, so only the size of the error can be compared.
        return lambda: np.log(np.mean(run() ** 2))

    peers = each_form(psi, lambda inverse: make(inverse, 50))
    peers = {name: error_of(peer) for name, peer in peers.items()}
    return race("streams", f"{psi!r}, {n_runs} runs, d {size}", error_of(ours), peers, 0.3)


def streams(rng):
    for runs, sizes in [
        ((1, 1), (10, 40)),
        ((1, 1), (200, 2000)),
        ((200, 2000), (4, 30)),
        ((8, 40), (40, 300)),
    ]:
        for psi in some_potentials(rng)[:2]:
            yield stream_case(rng, psi, even(rng, runs), draw(rng, *sizes))


def minibatch_case(rng, psi, n_runs, size, batch_size=None):
    n_rows = draw(rng, 300, 1500)
    X = rng.standard_normal((n_rows, size)) / np.sqrt(size)
    y = X @ rng.uniform(0.5, 1.5, size)
    steps = rng.uniform(0.01, 0.03, n_runs)
    is_full = not batch_size
    batch_size, order = (n_rows, "cyclic") if is_full else (batch_size, "iid")
    n_steps = max(int(WORK * (1 + 9 * is_full) / (n_runs * batch_size * max(size, 30))), 20)
    rows = smd.sample_order(
        order, n_rows, n_steps * batch_size * (not is_full), rng=1, n_runs=n_runs
    )
    placed, targets = jnp.asarray(X), jnp.asarray(y)

    def make(inverse):
        def one(unroll, step, batches):
            def advance(state, i):
                x, wanted = (placed, targets) if is_full else (placed[i], targets[i])
                velocity = 0.9 * state[1] + (x @ inverse(state[0]) - wanted) @ x / batch_size
                return (state[0] - step * velocity, velocity), None

            return inverse(
                jax.lax.scan(advance, (jnp.zeros(size),) * 2, batches, unroll=unroll)[0][0]
            )

        return peers_for(one, n_runs, steps, rows.astype(np.int32).reshape(n_runs, n_steps, -1))

    def in_numpy():
        inverse = next(iter(inverse_maps(np, psi).values()))
        z = velocity = np.zeros((n_runs, size))
        for _ in range(n_steps):
            velocity = 0.9 * velocity + (inverse(z) @ X.T - y) @ X / n_rows
            z = z - steps[:, None] * velocity
        return inverse(z)

    options = dict(potential=psi, step=steps, n_steps=n_steps, order=order, rng=1, momentum=0.9)
    return race(
        "full batches" if is_full else "minibatches",
        f"{psi!r}, {n_runs} runs, d {size}, batches of {batch_size}",
        lambda: smd.run_batch(X, y, batch_size=batch_size, **options).w,
        each_form(psi, make) | ({"NumPy": in_numpy} if is_full else {}),
        1e-6,
    )


SHAPES = [((1, 1), (8, 60)), ((1, 1), (200, 800)), ((100, 600), (4, 40)), ((8, 64), (60, 400))]


def minibatches(rng):
    for runs, sizes in SHAPES:
        for psi in some_potentials(rng)[::2]:
            yield minibatch_case(rng, psi, even(rng, runs), draw(rng, *sizes), draw(rng, 4, 64))


def full_batches(rng):
    for runs, sizes in SHAPES:
        yield minibatch_case(
            rng, rng.choice(some_potentials(rng)), even(rng, runs), draw(rng, *sizes)
        )


def sweep_case(rng, name, n_runs, size):
    values = np.linspace(1.2, 1.9, n_runs)
    n_steps = max(int(WORK / (n_runs * max(size, 30))), 200)
    X = rng.standard_normal((100, size)) / np.sqrt(size)
    y, parts = X @ rng.uniform(0.5, 1.5, size), [getattr(smd, name)(x) for x in values]
    keyword = {"HuberLoss": "loss", "Ball": "constraint"}.get(name, "potential")
    placed, targets = jnp.asarray(X), jnp.asarray(y)

    def one(unroll, value):
        def point(z):
            if name == "QNorm":
                return jnp.sign(z) * jnp.exp(jnp.log(abs(z)) / (value - 1))
            if name == "Hypentropy":
                return value / 2 * ((grown := jnp.exp(z)) - 1 / grown)
            return z

        def advance(z, i):
            residual = placed[i] @ point(z) - targets[i]
            z = (
                z
                - 0.02
                * (residual.clip(-value, value) if name == "HuberLoss" else residual)
                * placed[i]
            )
            return z * jnp.minimum(1, value * jax.lax.rsqrt(z @ z)) if name == "Ball" else z, None

        return point(
            jax.lax.scan(advance, jnp.zeros(size), jnp.arange(n_steps) % 100, unroll=unroll)[0]
        )

    def ours():
        return smd.run_batch(X, y, step=0.02, n_steps=n_steps, **{keyword: parts}).w

    return race(
        "sweeps", f"{name}, {n_runs} values, d {size}", ours, jax_peer.over_runs(one, values), 1e-6
    )


def sweeps(rng):
    for name in ("QNorm", "Hypentropy", "HuberLoss", "Ball"):
        for runs, sizes in [((8, 40), (20, 400)), ((100, 1000), (8, 100))]:
            yield sweep_case(rng, name, even(rng, runs), draw(rng, *sizes))


def games(rng):
    for psi, region in [(smd.Euclidean(), smd.Ball(1)), (smd.NegativeEntropy(), smd.Simplex())]:
        for runs, sizes in [((200, 2000), (3, 12)), ((16, 100), (20, 200))]:
            for decay in (False, True):
                n_runs, size = even(rng, runs), draw(rng, *sizes)
                gradients = rng.standard_normal(
                    (n_runs, int(WORK / 2 / n_runs / max(size, 10)), size)
                )
                options = dict(potential=psi, constraint=region, step=0.02)
                options["schedule"] = smd.PowerDecay(0.5) if decay else None

                def ours(gradients=gradients, options=options):
                    track = smd.regret(gradients, **options)
                    return track.regret, track.bound

                peers = jax_peer.regret(gradients, psi, region, 0.02, decay)
                peers = {name: lambda f=f: f().swapaxes(0, 1) for name, f in peers.items()}
                case = (
                    f"{psi!r}, {n_runs} games, d {size}, {'decaying' if decay else 'constant'} step"
                )
                yield race("regret, batched", case, ours, peers)
