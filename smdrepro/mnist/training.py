"""Train one network until it fits its training set."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from smdrepro import QNorm
from smdrepro.inputs import checks
from smdrepro.inputs.checks import Array
from smdrepro.mnist.network import Network, SparseDigits
from smdrepro.parts.base import parameter

_WEIGHT_STREAM, _ORDER_STREAM = 1, 2


@dataclass(frozen=True)
class Recipe:
    """What the networks of a table have in common.

    Training stops after the first epoch that leaves no training error and a mean loss below
    `target_loss`, or after `max_epochs`. With a target of zero it always takes `max_epochs`.
    """

    n_hidden: int = 256
    batch_size: int = 128
    initial_scale: float = 0.05
    target_loss: float = 0.01
    max_epochs: int = 200
    seed: int = 0

    def __post_init__(self) -> None:
        # Plain numbers, so that equal recipes have equal keys in the store.
        for name, least in {"n_hidden": 1, "batch_size": 1, "max_epochs": 1, "seed": 0}.items():
            object.__setattr__(self, name, checks.whole_number(name, getattr(self, name), least))
        scale = parameter("initial_scale", self.initial_scale, above=0)
        target = parameter("target_loss", self.target_loss, at_least=0)
        object.__setattr__(self, "initial_scale", scale)
        object.__setattr__(self, "target_loss", target)

    def usual_step(self, q: float) -> float:
        """0.1 ψ″(w) at a typical initial weight, which then moves as under SGD with step 0.1."""
        return 0.1 * (q - 1) * self.initial_scale ** (q - 2)

    def initial_weights(self, start: int, n_rows: int) -> Array:
        rng = np.random.default_rng([self.seed, _WEIGHT_STREAM, start])
        return self.initial_scale * rng.standard_normal((n_rows, self.n_hidden), np.float32)

    def shuffler(self, start: int, shuffle: int = 0) -> np.random.Generator:
        return np.random.default_rng([self.seed, _ORDER_STREAM, start, shuffle])


class NetworkSpec(NamedTuple):
    """One network. Those with the same `start` share their initial weights.

    They share their batches too, if they have the same `shuffle`.
    """

    recipe: Recipe
    q: float
    step: float
    start: int
    shuffle: int = 0


class Trained(NamedTuple):
    """A finished network. If it diverged, its weights are NaN."""

    w: Array
    epochs: int
    train_accuracy: float
    train_loss: float
    test_accuracy: float


def training(run: NetworkSpec, data: SparseDigits) -> Iterator[Trained | None]:
    """Yield None wherever the work can be abandoned, and in the end the network."""
    recipe = run.recipe
    w0 = recipe.initial_weights(run.start, data.n_pixels + data.n_classes)
    network = Network(data, QNorm(run.q), w0, recipe.batch_size)
    rng = recipe.shuffler(run.start, run.shuffle)
    for epochs in range(1, recipe.max_epochs + 1):
        yield from network.epoch(run.step, rng)
        if not np.isfinite(network.w).all():
            yield Trained(np.full_like(w0, np.nan), epochs, 0.0, np.inf, 0.0)
            return
        if network.fits(recipe.target_loss):
            break
    test_accuracy, _ = network.evaluate(data.test)
    yield Trained(network.w, epochs, *network.evaluate(data.train), test_accuracy)
