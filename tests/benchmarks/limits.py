"""Measures that have no peer: threads, start-up, scaling and the exact step.

python tests/benchmarks/limits.py
"""

import os
import statistics
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from timing import medians, seconds

import smdrepro as smd
from smdrepro import theory

FIRST_CALL = "import smdrepro as smd; smd.run([[1.0, 0], [1, 1]], [1, 2])"


def python(script, **environment):
    command = [sys.executable, "-c", script]
    folder = Path(__file__).parent
    return subprocess.check_output(command, env=os.environ | environment, cwd=folder, text=True)


def batch(n_runs=1024, size=100, n_steps=2000, order="cyclic", **options):
    X = np.random.default_rng(0).standard_normal((100, size)) / np.sqrt(size)
    options |= dict(n_runs=n_runs, n_steps=n_steps, order=order, step=0.01)
    function = partial(smd.run_batch, X, X.sum(1), **options)
    function()
    return function


def batch_times():
    cases = [
        batch(),
        batch(size=8, n_steps=20_000),
        batch(potential=smd.QNorm(1.7), order="iid", n_runs=128),
    ]
    print(*medians(cases))


def threads():
    script = "import limits; limits.batch_times()"
    turns = [[python(script, NUMBA_NUM_THREADS=n).split() for n in "12"] for _ in range(5)]
    one, two = np.median(np.array(turns, float), axis=0)
    print("two threads against one:", (one / two).round(2))


def start_up():
    times = {"cold": [], "warm": []}
    for _ in range(3):
        with tempfile.TemporaryDirectory() as cache:
            for samples in times.values():
                samples.append(seconds(partial(python, FIRST_CALL, NUMBA_CACHE_DIR=cache)))
    for name, samples in times.items():
        print(f"import and first call, {name}: {statistics.median(samples):.2f} s")


def scaling():
    base = dict(n_runs=256, size=100, n_steps=2000)
    for name, value in base.items():
        small, large = medians([batch(**base), batch(**base | {name: 10 * value})], 9)
        print(f"ten times {name}: {large / small:.1f} times the time")
    for n_runs, size in ((20, 300), (128, 100), (256, 1000)):
        small, large = medians([batch(n_runs, size), batch(n_runs, 10 * size)], 5)
        print(f"ten times size, from {n_runs} runs of {size}: {large / small:.1f} times the time")


def time_to_limit(X, y, psi, limit, step):
    """Find how many steps it takes to come within 1e-4 of the limit, and time that many."""

    def run(n_steps, resume=None):
        return smd.run(X, y, potential=psi, step=step, n_steps=n_steps, resume=resume)

    result, taken = run(0), 0
    while np.hypot.reduce(result.w - limit) > 1e-4 * np.linalg.norm(limit):
        more = max(taken // 20, 100)
        try:
            result, taken = run(more, result), taken + more
        except smd.DivergenceError:
            return np.inf
        if taken > 5e6:
            return np.inf
    return medians([lambda: run(taken)], 1)[0]


def exact_over_constant(psi, seed):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((50, 100))
    y = X[:, :10] @ rng.standard_normal(10)
    limit = theory.project_onto_solutions(X, y, potential=psi)
    constant = min(time_to_limit(X, y, psi, limit, step) for step in np.geomspace(0.002, 0.2, 15))
    return [time_to_limit(k * X, k * y, psi, limit, "exact") / constant for k in (1, 1e-6, 1e6)]


def many_streams():
    script = """if True:
        import resource, time, numpy as np, smdrepro as smd
        w, start = np.ones(20), time.perf_counter()
        smd.run_batch(smd.GaussianStream(w, noise=0.1), n_runs=10_000, n_steps=100_000, rng=0,
                      record="squared_error", reference=w, record_every=1000, summarise=True)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000
        print(f"{time.perf_counter() - start:.0f} s, {peak:.0f} MB")
    """
    print("10,000 streams of 100,000 steps at d = 20:", python(script), end="")


def exact_step():
    print("exact step ÷ best constant step, at scales 1, 1e-6, 1e6")
    for psi in (smd.QNorm(1.1), smd.ElasticNet(3)):
        ratios = np.round([exact_over_constant(psi, seed) for seed in range(9)], 1)
        print(f"  {psi!r}: median {np.median(ratios, 0)}, worst {ratios.max(0)}")


if __name__ == "__main__":
    for measure in (threads, start_up, scaling, many_streams, exact_step):
        measure()
