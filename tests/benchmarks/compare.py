"""Time the public interfaces beside their fastest peers, on the CPU.

python tests/benchmarks/compare.py [SUITE ...] [--seed N] [--figure docs/performance.png]
"""

import argparse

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
}


def draw_figure(outcomes, path):
    """Every case as a bar, on two panels."""
    halves = [[o for o in outcomes if o.group.startswith("run") == side] for side in (True, False)]
    height = 1 + 0.15 * max(map(len, halves))
    figure, axes = plt.subplots(1, 2, figsize=(14, height), layout="constrained")
    for ax, half in zip(axes, halves, strict=True):
        ratios = np.array([outcome.ratio for outcome in half])
        colours = np.select([ratios >= 2, ratios >= 1], ["#0072B2", "#999999"], "#D55E00")
        ax.barh(range(len(half)), ratios - 1, left=1, color=colours)
        labels = [
            f"{o.group.split(',')[0]}: {o.case} [{o.peer.split()[0].strip(',')}]" for o in half
        ]
        ax.set_yticks(range(len(half)), labels, fontsize=7)
        ax.axvline(1, color="black", linewidth=0.8)
        ax.axvline(2, color="black", linestyle="--", linewidth=0.8)
        ax.set(xscale="log", ylim=(len(half), -1))
        ticks = [0.5, 1, 2, 4, 8, 16]
        ax.set_xticks(ticks, [f"{tick:g}×" for tick in ticks])
        ax.set_xlim(min(0.4, 0.9 * ratios.min()), max(16, 1.1 * ratios.max()))
        ax.minorticks_off()
    figure.supxlabel("time of the fastest peer [named] ÷ time of smdrepro")
    figure.savefig(path, dpi=110)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=", ".join(SUITES))
    parser.add_argument("--seed", type=int, default=0, help="draws the shapes and exponents")
    parser.add_argument("--figure")
    given = parser.parse_args()
    outcomes = []
    for name in given.suites or SUITES:
        outcomes += SUITES[name](np.random.default_rng([given.seed, list(SUITES).index(name)]))
    summarise(outcomes)
    if given.figure:
        draw_figure(outcomes, given.figure)


if __name__ == "__main__":
    main()
