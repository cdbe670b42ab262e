"""Time the public interfaces beside their fastest peers, on the CPU.

python tests/benchmarks/compare.py [SUITE ...] [--seeds N ...] [--figure docs/performance.png]
"""

import argparse
import itertools

import experiment_cases
import matplotlib.pyplot as plt
import numpy as np
import other_cases
import run_cases
from timing import summarise

SUITES = {
    "run": run_cases.single_runs,
    "run_batch": run_cases.batches,
    "regret": run_cases.regret,
    "maps": other_cases.maps,
    "estimators": other_cases.estimators,
    "optimiser": other_cases.optimiser,
    "own": other_cases.own_parts,
    "streams": experiment_cases.streams,
    "minibatches": experiment_cases.minibatches,
    "full_batches": experiment_cases.full_batches,
    "sweeps": experiment_cases.sweeps,
    "games": experiment_cases.games,
}


def draw_figure(outcomes, path):
    """A dot for each case, and a bar at each group's geometric mean."""
    groups = list(dict.fromkeys(outcome.group for outcome in outcomes))
    figure, ax = plt.subplots(figsize=(8, 1 + 0.4 * len(groups)), layout="constrained")
    for row, group in enumerate(groups):
        ratios = np.array([outcome.ratio for outcome in outcomes if outcome.group == group])
        spread = np.random.default_rng(0).uniform(-0.25, 0.25, len(ratios))
        dots = ax.scatter(ratios, row + spread, 12, "#0072B2", alpha=0.6, linewidths=0)
        mean = ax.vlines(np.exp(np.log(ratios).mean()), row - 0.4, row + 0.4, "#D55E00")
    ax.axvline(1, color="black", linewidth=0.8)
    ax.set(xscale="log", ylim=(len(groups) - 0.4, -0.6))
    ax.set_xlabel("time of the fastest peer ÷ time of smdrepro")
    ax.set_yticks(range(len(groups)), groups)
    ticks = [0.5, 1, 2, 4, 8, 16, 32]
    ax.set_xticks(ticks, [f"{tick:g}×" for tick in ticks])
    ax.minorticks_off()
    ax.grid(axis="x", alpha=0.3)
    figure.legend([dots, mean], ["one case", "geometric mean"], loc="outside upper center", ncols=2)
    figure.savefig(path, dpi=110)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=", ".join(SUITES))
    parser.add_argument("--seeds", type=int, nargs="+", default=[0], help="draw the shapes")
    parser.add_argument("--figure")
    given = parser.parse_args()
    outcomes = []
    for seed, name in itertools.product(given.seeds, given.suites or SUITES):
        outcomes += SUITES[name](np.random.default_rng([seed, list(SUITES).index(name)]))
    summarise(outcomes)
    if given.figure:
        draw_figure(outcomes, given.figure)


if __name__ == "__main__":
    main()
