"""Time rivals side by side, and print the table."""

import math
import statistics
import time
from dataclasses import dataclass

import numpy as np

TURN = 0.15  # Seconds.


@dataclass
class Outcome:
    group: str
    case: str
    ours: float
    peer: str
    theirs: float

    @property
    def ratio(self):
        return self.theirs / self.ours

    def __str__(self):
        times = f"{self.ours * 1e3:10.4f} ms {self.theirs * 1e3:11.4f} ms"
        return f"{self.case:<62}{times} {self.ratio:7.1f}×  {self.peer}"


def seconds(function, calls=1):
    start = time.perf_counter()
    for _ in range(calls):
        function()
    return (time.perf_counter() - start) / calls


def turn(function, once):
    """Call it for a while. Time the later calls, once a rival's threads have stopped spinning."""
    calls, start, times = math.ceil(1e-3 / once), time.perf_counter(), []
    while not times or times[-1][1] < start + TURN:
        times.append((seconds(function, calls), time.perf_counter()))
    return statistics.median(took for took, ended in times if ended >= start + 0.7 * TURN)


def medians(functions, rounds=3):
    """Median times over interleaved turns, so that a noisy moment hits every function alike."""
    first = [seconds(function) for function in functions]
    if sum(first) > 2:
        return first
    samples = [list(map(turn, functions, first, strict=True)) for _ in range(rounds)]
    return np.median(samples, axis=0).tolist()


def race(group, case, ours, peers, tolerance=1e-8):
    """Check each peer's answer against ours, then time us against the fastest."""
    answer, trial = np.asarray(ours()), {}
    for name, peer in peers.items():
        error = np.abs(np.asarray(peer()) - answer).max() / np.abs(answer).max()
        if not error <= tolerance:
            raise AssertionError(f"{case}: {name} differs by {error:.1e}")
        trial[name] = seconds(peer)
        if trial[name] < 0.025:
            trial[name] = min(seconds(peer) for _ in range(3))
    close = [name for name in peers if trial[name] < 1.3 * min(trial.values())]
    mine, *others = medians([ours, *(peers[name] for name in close)])
    theirs, name = min(zip(others, close, strict=True))
    outcome = Outcome(group, case, mine, name, theirs)
    print(outcome, flush=True)
    return outcome


def summarise(outcomes):
    for group in dict.fromkeys(outcome.group for outcome in outcomes):
        ratios = [outcome.ratio for outcome in outcomes if outcome.group == group]
        mean = statistics.geometric_mean(ratios)
        print(
            f"{group}: {len(ratios)} cases, geometric mean {mean:.1f}×,"
            f" worst {min(ratios):.1f}×, {sum(r < 2 for r in ratios)} under 2×"
        )
