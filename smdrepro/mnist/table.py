"""Train a network for each mirror and each start, and measure how far each went."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from threading import Lock
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from tqdm import tqdm

from smdrepro import QNorm
from smdrepro.engine.capacity import room_for
from smdrepro.engine.remote import spread
from smdrepro.engine.threads import share_out
from smdrepro.inputs import checks
from smdrepro.inputs.checks import Array
from smdrepro.maps import bregman
from smdrepro.mnist.digits import Digits
from smdrepro.mnist.network import SparseDigits
from smdrepro.mnist.store import Store, code_digest
from smdrepro.mnist.training import NetworkSpec, Recipe, Trained, training
from smdrepro.parts.base import parameter

EXPONENTS = (1.1, 2.0, 3.0, 10.0)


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

    @classmethod
    def from_weights(
        cls,
        exponents: Sequence[float],
        initial: ArrayLike,
        final: ArrayLike,
        *,
        train_accuracy: ArrayLike = 1.0,
        test_accuracy: ArrayLike = np.nan,
    ) -> Self:
        """The table of any networks, each given as one vector of all its weights.

        Args:
            exponents: The q of each mirror, Σ|w|^q / q.
            initial: The weights of each start, of shape (starts, weights).
            final: The trained weights, of shape (mirrors, starts, weights).
            train_accuracy: A fraction for each mirror and start. A network below 1 wins no row.
            test_accuracy: The same on held-out data, for `plots.plot_test_accuracy`.
        """
        qs = _exponents(exponents)
        starts, ends = checks.finite_floats("initial", initial), checks.floats("final", final)
        if starts.ndim < 2 or ends.shape != (len(qs), *starts.shape):
            raise ValueError(
                f"initial must have shape (starts, weights) and final ({len(qs)} mirrors, starts,"
                f" weights), but they have {starts.shape} and {ends.shape}"
            )
        train = _fractions("train_accuracy", train_accuracy, ends.shape[:2])
        test = _fractions("test_accuracy", test_accuracy, ends.shape[:2])
        finals = ends.reshape(-1, *starts.shape[1:])
        networks = [
            Trained(w, 0, fitted if np.isfinite(w).all() else 0.0, np.nan, held_out)
            for w, fitted, held_out in zip(finals, train.flat, test.flat, strict=True)
        ]
        return cls(qs, starts, networks, _divergences(qs, starts, networks))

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

    def n_in_place(self) -> int:
        """How many rows have their minimum in their own column."""
        return int(np.sum(self.closest == np.arange(len(self.networks))))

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
    steps: Sequence[float] | None = None,
    n_starts: int = 6,
    all_by_sgd: bool = False,
    store: str | Path | None = None,
    executor: Executor | None = None,
    progress: bool = False,
) -> Table:
    """Train with ψ = Σ|w|^q / q for each q of `exponents`, at its step, from each start.

    Args:
        steps: One for each exponent. The default is `recipe.usual_step(q)`.
        all_by_sgd: A control. Under every mirror's label train by SGD, each on its own batches.
        store: A folder that keeps each finished network, so that a killed job resumes.
        executor: Train on its workers, and not on this machine's cores.
        progress: Show a progress bar with the time left.
    """
    qs, n_starts = _exponents(exponents), checks.whole_number("n_starts", n_starts, 1)
    mirrors = [(q, step, 0) for q, step in zip(qs, _steps(qs, steps, recipe), strict=True)]
    if all_by_sgd:
        mirrors = [(2.0, recipe.usual_step(2), shuffle) for shuffle in range(len(qs))]
    runs = [
        NetworkSpec(recipe, q, step, start, shuffle)
        for q, step, shuffle in mirrors
        for start in range(n_starts)
    ]
    n_rows = digits.n_pixels + digits.n_classes
    n_bytes = 8 * len(runs) * n_rows * recipe.n_hidden
    with room_for("the networks", n_bytes, "lower n_hidden or n_starts"):
        initial = np.array([recipe.initial_weights(start, n_rows) for start in range(n_starts)])
    networks = _load_or_train(runs, digits, store, executor, progress)
    return Table(qs, initial, networks, _divergences(qs, initial, networks))


def _exponents(exponents: Sequence[float]) -> tuple[float, ...]:
    qs = tuple(parameter("exponents", q, above=1) for q in exponents)
    if not qs or len(set(qs)) < len(qs):
        raise ValueError(f"exponents must all differ, and be at least one, but they are {list(qs)}")
    return qs


def _steps(qs: tuple[float, ...], steps: Sequence[float] | None, recipe: Recipe) -> list[float]:
    if steps is None:
        steps = [recipe.usual_step(q) for q in qs]
    if len(qs) != len(steps):
        raise ValueError(
            f"each mirror needs one exponent and one step, but there are {len(qs)} exponents"
            f" and {len(steps)} steps"
        )
    return [parameter("steps", step, above=0) for step in steps]


def _fractions(name: str, values: ArrayLike, shape: tuple[int, ...]) -> Array:
    array = checks.floats(name, values)
    if array.shape not in ((), shape) or np.any((array < 0) | (array > 1)):
        raise ValueError(f"{name} must hold fractions from 0 to 1, in an array of shape {shape}")
    return np.broadcast_to(array, shape)


def _load_or_train(
    runs: list[NetworkSpec],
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

    def keep(run: NetworkSpec, network: Trained) -> None:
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
    runs: list[NetworkSpec],
    data: SparseDigits,
    executor: Executor | None,
    keep: Callable[[NetworkSpec, Trained], None],
) -> None:
    def train_here(run: NetworkSpec) -> Iterator[None]:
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


def _train_on_worker(run: NetworkSpec, code: str, data: SparseDigits) -> Trained | None:
    if code != code_digest():
        raise RuntimeError(
            "a worker has another version of smdrepro, Numba or NumPy than this process: install"
            " the same ones there, and restart it"
        )
    *_, network = training(run, data)
    return network


def _divergences(qs: tuple[float, ...], initial: Array, networks: list[Trained]) -> Array:
    table = np.full((len(networks), len(networks)), np.nan)
    starts = initial.reshape(len(initial), -1).astype(np.float64)

    def fill_column(column: int) -> Iterator[None]:
        w = networks[column].w.astype(np.float64).ravel()
        for row, (q, start) in enumerate(itertools.product(qs, starts)):
            try:
                table[row, column] = bregman(QNorm(q), w, start)
            except OverflowError:
                table[row, column] = np.inf
            yield

    finite = (np.isfinite(network.w).all() for network in networks)
    share_out(fill_column, itertools.compress(range(len(networks)), finite))
    return table
