"""What a user of JAX or PyTorch would run on the same card."""

import jax
import jax.numpy as jnp
import numpy as np
import torch
from peer_maps import inverse_maps

STEPS_PER_GRAPH = 50


def graphed_torch(X, y, step, rows, psi):
    """`rows` is (steps,) if the runs share it, and otherwise (runs, steps)."""
    inverse = next(iter(inverse_maps(torch, psi).values()))
    hosts = [torch.from_numpy(array) for array in (X, y, step)]
    X, y, step = placed = [host.cuda() for host in hosts]
    order = torch.from_numpy(rows).cuda().movedim(-1, 0).contiguous()
    window = order[:STEPS_PER_GRAPH].clone()
    z = X.new_zeros(len(step), X.shape[1])

    def advance():
        if window.ndim == 1:
            for x, target in zip(X[window], y[window], strict=True):
                z.addr_(step * (inverse(z) @ x - target), x, alpha=-1)
        else:
            for i in window:
                x = X[i]
                pull = step * (torch.linalg.vecdot(inverse(z), x) - y[i])
                z.addcmul_(pull[:, None], x, value=-1)

    advance()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        advance()

    def run():
        for tensor, host in zip(placed, hosts, strict=True):
            tensor.copy_(host)
        z.zero_()
        for piece in order.split(STEPS_PER_GRAPH):
            window.copy_(piece)
            graph.replay()
        return inverse(z).cpu().numpy()

    return run


def jax_stream(w, noise, step, n_runs, n_steps, every):
    """LMS on fresh Gaussian samples. It gives the mean squared error after each `every` steps."""

    def one_step(weights, key):
        normals = jax.random.normal(key, (n_runs, len(w) + 1), jnp.float64)
        x, disturbance = normals[:, :-1], noise * normals[:, -1]
        residual = jnp.sum(x * (weights - w), axis=1) - disturbance
        return weights - step * residual[:, None] * x, None

    def stretch(weights, key):
        weights, _ = jax.lax.scan(one_step, weights, jax.random.split(key, every))
        return weights, jnp.sum((weights - w) ** 2, axis=1).mean()

    @jax.jit
    def run(key):
        keys = jax.random.split(key, n_steps // every)
        return jax.lax.scan(stretch, jnp.zeros((n_runs, len(w))), keys)[1]

    return lambda: np.asarray(run(jax.random.key(0)))


def resnet18_shapes():
    """Its 62 parameters, with 11,689,512 weights."""
    shapes, before = [(64, 3, 7, 7), (64,), (64,)], 64
    for width in (64, 64, 128, 128, 256, 256, 512, 512):
        layers = [(width, before, 3, 3), (width, width, 3, 3)]
        for layer in layers + [(width, before, 1, 1)] * (width != before):
            shapes += [layer, (width,), (width,)]
        before = width
    return [*shapes, (1000, 512), (1000,)]


def foreach_step(params, lr, q):
    """Mirror descent for `QNorm(q)`, which keeps its duals."""
    weights, gradients = [x.detach() for x in params], [x.grad for x in params]
    duals = [x.sign() * x.abs() ** (q - 1) for x in weights]

    def step():
        torch._foreach_add_(duals, gradients, alpha=-lr)
        sizes = torch._foreach_abs(duals)
        torch._foreach_pow_(sizes, 1 / (q - 1))
        torch._foreach_mul_(sizes, torch._foreach_sign(duals))
        torch._foreach_copy_(weights, sizes)

    return step
