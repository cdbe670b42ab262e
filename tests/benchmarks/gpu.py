"""The whole check of the CUDA code, as one table. It exits with 1 if a check fails.

python tests/benchmarks/gpu.py [PART ...] [--full]

With NUMBA_ENABLE_CUDASIM=1 it tries itself out on tiny problems, and its times mean nothing.
"""

import contextlib
import io
import itertools
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from unittest import mock

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # Three libraries share the card.

import click
import gpu_peers
import jax_peer
import numpy as np
import torch
from rich.console import Console
from rich.table import Table
from timing import race

import smdrepro as smd
from smdrepro.simd import cards
from smdrepro.torch import MirrorDescent

TESTS = Path(__file__).parents[1] / "cuda"
SIMULATED = os.environ.get("NUMBA_ENABLE_CUDASIM") == "1"
COLUMNS = "Check", "Result", "Ours, ms", "Kernel", "Transfer", "Host", "Peer, ms", "Ratio", "Peer"
N_ROWS = 200


def python(*arguments, before=()):
    return subprocess.run([*before, sys.executable, *arguments], capture_output=True, text=True)


def verdict(passed, detail):
    return f"{'passed' if passed else 'FAILED'}: {detail}"


def tested(name, *options, before=()):
    done = python("-m", "pytest", "-q", TESTS / f"test_{name}.py", *options, before=before)
    if done.returncode:
        print(done.stdout, done.stderr, file=sys.stderr)
    last = done.stdout.strip().splitlines()[-1]
    return verdict(done.returncode == 0 and "skipped" not in last, last)


def agreement(full):
    workers = () if SIMULATED else ("-n", "auto", "--maxprocesses", "8")
    yield "Equal to the CPU and the naive reference", tested("agreement", *workers)
    yield "Transfers, errors and users' kernels", tested("on_card", *workers)
    yield "The optimiser equals the CPU's", tested("optimiser_on_card")


def sanitizer(full):
    if SIMULATED or not (tool := shutil.which("compute-sanitizer")):
        yield "compute-sanitizer", "not run: it needs a card and the CUDA toolkit"
        return
    before = (tool, "--error-exitcode", "1")
    chosen = "" if full else "sizes or summaries or streams"
    yield "compute-sanitizer, batches", tested("agreement", "-k", chosen, before=before)
    yield "compute-sanitizer, optimiser", tested("optimiser_on_card", before=before)


def claims_on(device, notebook):
    tiny = ["-p", "longest_horizon", "3", "-p", "n_step_sizes", "2"] * SIMULATED
    with tempfile.TemporaryDirectory() as out:
        options = "--profile", "quick", "--out", out, "-p", "device", device, *tiny
        done = python("-m", "smdrepro", "run", notebook, *options)
        if not (file := Path(out, "results.json")).exists():
            print(done.stdout, done.stderr, file=sys.stderr)
            return {}
        claims = json.loads(file.read_text(encoding="utf-8"))["claims"]
    return {name: claim["verdict"] for name, claim in claims.items()}


def notebooks(full):
    others = ["implicit_regularization", "sgd_generalization", "sparse_recovery"]
    others += ["beyond_the_poster", "minimax_optimality"]
    for name in others[-1:] if SIMULATED else ["stochastic_convergence", *others * full]:
        cpu, gpu = (claims_on(device, name) for device in ("cpu", "cuda"))
        yield f"The verdicts of {name}", verdict(cpu and cpu == gpu, f"{len(gpu)} claims")


def split(call):
    """The seconds of one call that are spent in kernels, in transfers, and on the host."""
    gpu, spent = cards.backend(), Counter()

    def timed(name, function):
        def wrapper(*arguments):
            began = time.perf_counter()
            function(*arguments)
            gpu.cuda.synchronize()
            spent[name] += time.perf_counter() - began

        return wrapper

    with (
        mock.patch.object(gpu.Launch, "start", timed("kernel", gpu.Launch.start)),
        mock.patch.object(gpu, "copy_bytes", timed("transfer", gpu.copy_bytes)),
    ):
        timed("all", call)()
    return spent["kernel"], spent["transfer"], spent["all"] - spent["kernel"] - spent["transfer"]


def raced(case, ours, peers, tolerance=1e-8):
    try:
        with contextlib.redirect_stdout(io.StringIO()):
            outcome = race("GPU", case, ours, peers, tolerance)
    except AssertionError as error:
        return case, verdict(False, error)
    times = (1e3 * x for x in (outcome.ours, *split(ours), outcome.theirs))
    return case, "agrees", *times, outcome.ratio, outcome.peer


def optimiser(full):
    device, shapes = ("cpu", [(3, 5), (4,)]) if SIMULATED else ("cuda", gpu_peers.resnet18_shapes())
    with contextlib.ExitStack() as stack:
        if SIMULATED:
            stack.enter_context(mock.patch("smdrepro.torch.step._card_of", lambda x: x.device))
            stack.enter_context(mock.patch("smdrepro.torch.on_cuda._queue_of", lambda _: (0, 0)))
        for q in (1.7, 3):
            mine = [torch.rand(shape, device=device).add(0.5).requires_grad_() for shape in shapes]
            theirs = [param.detach().clone().requires_grad_() for param in mine]
            for param, twin in zip(mine, theirs, strict=True):
                param.grad = twin.grad = torch.randn_like(param)

            def waiting(step, params):
                return lambda: step() or params[-1].detach().cpu()

            ours = waiting(MirrorDescent(mine, 1e-6, smd.QNorm(q)).step, mine)
            peers = {"torch._foreach": waiting(gpu_peers.foreach_step(theirs, 1e-6, q), theirs)}
            yield raced(f"MirrorDescent on ResNet-18, q {q}", ours, peers, 1e-5)


def table_batch(n_runs, size, psi, order, n_steps, rng):
    X = rng.standard_normal((N_ROWS, size)) / np.sqrt(size)
    y, step = 0.3 * rng.standard_normal(N_ROWS), rng.uniform(0.005, 0.02, n_runs)
    rows = np.arange(n_steps) % N_ROWS
    if order == "iid":
        rows = smd.sample_order(order, N_ROWS, n_steps, rng=1, n_runs=n_runs).astype(np.int32)
    peers = jax_peer.runs(X, y, step, rows, psi)
    if not SIMULATED:
        peers["PyTorch graph"] = gpu_peers.graphed_torch(X, y, step, rows, psi)
    options = dict(potential=psi, step=step, n_steps=n_steps, order=order, rng=1, device="cuda")
    case = f"{n_runs} runs, d {size}, {n_steps} steps, {psi!r}, {order}"
    return raced(case, lambda: smd.run_batch(X, y, **options).w, peers)


def stream_batch(n_runs, size, n_steps, every):
    w, step = np.ones(size), 0.02 / size
    options = dict(n_runs=n_runs, n_steps=n_steps, step=step, rng=1, summarise=True)
    options |= dict(record="squared_error", reference=w, record_every=every)

    def ours():
        batch = smd.run_batch(
            smd.GaussianStream(w, noise=0.1), device="cuda", keep_on_device=True, **options
        )
        return batch.history.squared_error[1:]

    peers = {"JAX": gpu_peers.jax_stream(w, 0.1, step, n_runs, n_steps, every)}
    # The two draw different samples, so their means agree only so far.
    return raced(f"{n_runs} streams, d {size}, {n_steps} steps", ours, peers, n_runs**-0.5)


def speed(full):
    rng, rows = np.random.default_rng(0), []
    potentials = [smd.Euclidean(), smd.QNorm(1.1), smd.QNorm(1.7)]
    lengths, sizes = {1_000: 10_000, 10_000: 2_000, 100_000: 500}, [8, 100, 1024]
    streams = [(10_000, 20, 10_000, 100), (1_000_000, 8, 1_000, 10)]
    if SIMULATED:
        lengths, sizes, streams = {3: 5}, [8], [(4, 3, 4, 2)]
    grid = itertools.product(enumerate(lengths), enumerate(sizes), enumerate(potentials))
    for (i, n_runs), (j, size), (k, psi) in grid:
        if full or SIMULATED or (i + j + k) % 3 == 0:  # A Latin square.
            order = ("cyclic", "iid")[(i + j + k) % 2]
            rows.append(table_batch(n_runs, size, psi, order, lengths[n_runs], rng))
            torch.cuda.empty_cache()
    rows += itertools.starmap(stream_batch, streams)
    yield from rows
    if ratios := [row[-2] for row in rows if row[1] == "agrees"]:
        yield "Batches, geometric mean", *[""] * 6, statistics.geometric_mean(ratios)
        yield "Batches, worst", *[""] * 6, min(ratios)
    yield raced(
        "The fixed cost of a call",
        lambda: smd.run_batch([[1.0]], [1.0], step=0.5, device="cuda").w,
        {"device='cpu'": lambda: smd.run_batch([[1.0]], [1.0], step=0.5).w},
    )


PARTS = {part.__name__: part for part in (agreement, sanitizer, notebooks, optimiser, speed)}


@click.command(help=__doc__)
@click.argument("parts", nargs=-1, type=click.Choice(list(PARTS)))
@click.option("--full", is_flag=True, help="All 27 batches and not 9, and every notebook.")
def main(parts, full):
    try:
        with cards.using(cards.current_card()) as gpu:
            name = "The simulator" if SIMULATED else gpu.cuda.get_current_device().name
    except smd.DeviceError as error:
        raise click.ClickException(str(error)) from None
    if not SIMULATED and not (
        torch.cuda.is_available() and jax_peer.jax.default_backend() == "gpu"
    ):
        raise click.ClickException("the peers need CUDA builds of PyTorch and JAX")
    began, rows = time.perf_counter(), []
    for part in parts or PARTS:
        click.echo(f"Checking: {part}", err=True)
        rows += PARTS[part](full)
    table = Table(*COLUMNS, title=f"{name}, in {time.perf_counter() - began:.0f} s", box=None)
    for row in rows:
        table.add_row(*(f"{x:.2f}" if isinstance(x, float) else x for x in row))
    Console(width=180, markup=False).print(table)
    sys.exit(any(row[1].startswith("FAILED") for row in rows))


if __name__ == "__main__":
    main()
