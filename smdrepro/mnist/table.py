"""Train a network for each mirror and each start, and measure how far each went."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np
from tqdm import tqdm

from smdrepro import checks
from smdrepro.capacity import room_for
from smdrepro.checks import Array
from smdrepro.engine.remote import spread
from smdrepro.engine.threads import share_out
from smdrepro.kernels.parts import parameter
from smdrepro.kernels.potentials import QNorm
from smdrepro.maps import bregman
from smdrepro.mnist.digits import Digits
from smdrepro.mnist.network import SparseDigits
from smdrepro.mnist.store import Store, code_digest
from smdrepro.mnist.training import Recipe, Run, Trained, training

EXPONENTS = (1.1, 2.0, 3.0, 10.0)
# The dual weights are about 0.05^(q − 1), so the step that moves them shrinks with q.
STEPS = (0.1, 0.1, 0.01, 1e-10)


@dataclass(frozen=True)
class Table:
    """Networks, rows and columns all go by mirror and then by start.

    With row i standing for (q, start), `divergences[i, j]` is D_q(network j, that start). So the
    poster's claim is that each row's minimum is on the diagonal.
    """

    exponents: tuple[float, ...]
    initial: Array  # The weights of each start.
    networks: list[Trained]
    divergences: Array

    @property
    def n_starts(self) -> int:
        return len(self.initial)

    @property
    def labels(self) -> list[str]:
        return [f"q={q:g} start {k + 1}" for q in self.exponents for k in range(self.n_starts)]

    @property
    def interpolated(self) -> Array:
        """Which networks make no training error. The others are not on the solution manifold."""
        return np.array([network.train_accuracy == 1 for network in self.networks])

    @property
    def closest(self) -> Array:
        """For each row the column of the nearest network that interpolates, or −1 if none does."""
        nearest = np.where(self.interpolated, self.divergences, np.inf).argmin(axis=1)
        return np.where(self.interpolated[nearest], nearest, -1)

    @property
    def margins(self) -> Array:
        """For each row, the nearest rival's divergence over that of the row's own network."""
        rivals = self.interpolated & ~np.eye(len(self.networks), dtype=bool)
        with np.errstate(all="ignore"):
            return np.where(rivals, self.divergences, np.inf).min(1) / self.divergences.diagonal()

    def n_in_place(self, columns: Array | None = None) -> int:
        """How many rows have their minimum in their own column, or else in `columns[row]`."""
        own = np.arange(len(self.networks)) if columns is None else columns
        return int(np.sum(self.closest == own))

    def by_mirror(self, field: str) -> Array:
        """A field of `Trained`, with an axis of mirrors and an axis of starts in front."""
        values = np.array([getattr(network, field) for network in self.networks])
        return values.reshape(len(self.exponents), self.n_starts, *values.shape[1:])

    def rows(self) -> list[list[Any]]:
        """Each row's label, then its divergences."""
        pairs = zip(self.labels, self.divergences.tolist(), strict=True)
        return [[label, *row] for label, row in pairs]


def train_table(
    digits: Digits,
    recipe: Recipe = Recipe(),  # noqa: B008 (it is frozen)
    *,
    exponents: Sequence[float] = EXPONENTS,
    steps: Sequence[float] = STEPS,
    n_starts: int = 6,
    store: str | Path | None = None,
    executor: Executor | None = None,
    progress: bool = False,
) -> Table:
    """Train with ψ = Σ|w|^q / q for each q of `exponents`, at its step, from each start.

    Args:
        store: A folder that keeps each finished network, so that a killed job resumes.
        executor: Train on its workers, and not on this machine's cores.
        progress: Show a progress bar with the time left.
    """
    mirrors, n_starts = _mirrors(exponents, steps), checks.whole_number("n_starts", n_starts, 1)
    runs = [Run(recipe, q, step, start) for q, step in mirrors.items() for start in range(n_starts)]
    n_rows = digits.n_pixels + digits.n_classes
    n_bytes = 8 * len(runs) * n_rows * recipe.n_hidden
    with room_for("the networks", n_bytes, "lower n_hidden or n_starts"):
        initial = np.array([recipe.initial_weights(start, n_rows) for start in range(n_starts)])
    networks = _load_or_train(runs, digits, store, executor, progress)
    return Table(tuple(mirrors), initial, networks, _divergences(runs, initial, networks))


def _mirrors(exponents: Sequence[float], steps: Sequence[float]) -> dict[float, float]:
    if len(exponents) != len(steps) or not len(steps):
        raise ValueError(
            f"each mirror needs one exponent and one step, but there are {len(exponents)} exponents"
            f" and {len(steps)} steps"
        )
    mirrors = {
        parameter("exponents", q, above=1): parameter("steps", step, above=0)
        for q, step in zip(exponents, steps, strict=True)
    }
    if len(mirrors) < len(exponents):
        raise ValueError(f"exponents must all differ, but they are {list(exponents)}")
    return mirrors


def _load_or_train(
    runs: list[Run],
    digits: Digits,
    folder: str | Path | None,
    executor: Executor | None,
    progress: bool,
) -> list[Trained]:
    store = None if folder is None else Store(folder, digits)
    done = {run: network for run in runs if store and (network := store.load(run))}
    # Mirrors differ in speed. Taking them in turn keeps the estimate of the time left honest.
    missing = sorted((run for run in runs if run not in done), key=lambda run: run.start)
    bar = tqdm(
        total=len(runs), initial=len(done), unit="network", smoothing=0, disable=not progress
    )
    counting = Lock()

    def keep(run: Run, network: Trained) -> None:
        if store:
            store.save(run, network)
        with counting:
            done[run] = network
            bar.update()

    with bar:
        if missing:
            _train(missing, SparseDigits.of(digits), executor, keep)
    return [done[run] for run in runs]


def _train(
    runs: list[Run],
    data: SparseDigits,
    executor: Executor | None,
    keep: Callable[[Run, Trained], None],
) -> None:
    def train_here(run: Run) -> Iterator[None]:
        for network in training(run, data):
            if network is not None:
                keep(run, network)
            yield

    if executor is None:
        share_out(train_here, runs)
        return
    calls = [partial(_train_on_worker, run, code_digest()) for run in runs]
    with closing(spread(executor, calls, data)) as results:
        for index, network in results:
            keep(runs[index], network)


def _train_on_worker(run: Run, code: str, data: SparseDigits) -> Trained | None:
    if code != code_digest():
        raise RuntimeError(
            "a worker has another version of smdrepro, Numba or NumPy than this process: install"
            " the same ones there, and restart it"
        )
    *_, network = training(run, data)
    return network


def _divergences(runs: list[Run], initial: Array, networks: list[Trained]) -> Array:
    table = np.full((len(runs), len(networks)), np.nan)
    starts = initial.reshape(len(initial), -1).astype(np.float64)

    def fill_column(column: int) -> Iterator[None]:
        w = networks[column].w.astype(np.float64).ravel()
        for row, run in enumerate(runs):
            try:
                table[row, column] = bregman(QNorm(run.q), w, starts[run.start])
            except OverflowError:
                table[row, column] = np.inf
            yield

    finite = (np.isfinite(network.w).all() for network in networks)
    share_out(fill_column, itertools.compress(range(len(networks)), finite))
    return table
