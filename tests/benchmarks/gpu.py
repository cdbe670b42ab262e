"""`run_batch(device="cuda")` beside JAX and PyTorch with CUDA graphs, transfers included.

python tests/benchmarks/gpu.py [--steps N] [--seed N]
"""

import argparse
import itertools
import os

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # Three libraries share the card.

import jax_peer
import numpy as np
import torch
from peer_maps import inverse_maps
from timing import race, summarise

import smdrepro as smd

N_ROWS = 200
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


def contest(n_runs, size, psi, order, n_steps, rng):
    X = rng.standard_normal((N_ROWS, size)) / np.sqrt(size)
    y, step = 0.3 * rng.standard_normal(N_ROWS), rng.uniform(0.005, 0.02, n_runs)
    rows = np.arange(n_steps) % N_ROWS
    if order == "iid":
        rows = smd.sample_order(order, N_ROWS, n_steps, rng=1, n_runs=n_runs).astype(np.int32)
    peers = jax_peer.runs(X, y, step, rows, psi)
    peers["PyTorch graph"] = graphed_torch(X, y, step, rows, psi)
    options = dict(potential=psi, step=step, n_steps=n_steps, order=order, rng=1, device="cuda")
    case = f"{n_runs} runs, d {size}, {n_steps} steps, {psi!r}, {order}"
    return race("GPU", case, lambda: smd.run_batch(X, y, **options).w, peers)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, help="a multiple of 50; by default 500 to 10,000")
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    rng, outcomes = np.random.default_rng(given.seed), []
    print(torch.cuda.get_device_name())
    potentials = [smd.Euclidean(), smd.QNorm(1.1), smd.QNorm(1.7)]
    grid = itertools.product([1_000, 10_000, 100_000], [8, 100, 1024], potentials)
    for (n_runs, size, psi), order in zip(grid, itertools.cycle(["cyclic", "iid"]), strict=False):
        n_steps = given.steps or {1_000: 10_000, 10_000: 2_000, 100_000: 500}[n_runs]
        outcomes.append(contest(n_runs, size, psi, order, n_steps, rng))
        torch.cuda.empty_cache()
    summarise(outcomes)


if __name__ == "__main__":
    main()
