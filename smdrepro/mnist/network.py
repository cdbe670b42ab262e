"""The network: one hidden ReLU layer without biases, in float32, trained on cross-entropy.

Its weights are one array with a column for each hidden unit: a row for each pixel, and then a row
for each class. The scores of a centred image x are relu(x @ w[:n_pixels]) @ w[n_pixels:].T.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from smdrepro import QNorm
from smdrepro.inputs.checks import Array
from smdrepro.kernels import network as kernel
from smdrepro.kernels.network import LANES, Images, Update, Workspace
from smdrepro.maps import mirror_map
from smdrepro.mnist.digits import Digits, Split
from smdrepro.simd.jit import Kernel

# 0.3081 is the standard deviation of MNIST's pixels on a scale of 0 to 1.
PIXEL_SCALE = 1 / (255 * 0.3081)
_BATCHES_PER_CALL = 64  # Python sees Ctrl-C between calls.
_CACHE_LINE = 64
_STRIP = 128  # Pixels whose weights, in one block, fit the L1 cache.

_sweep = Kernel(kernel.sweep)


@dataclass(frozen=True)
class SparseDigits:
    """Digits as the kernel reads them: scaled, and centred on the mean training image."""

    train: Images
    test: Images
    n_pixels: int
    n_classes: int

    @classmethod
    def of(cls, digits: Digits) -> Self:
        mean = digits.train.images.mean(axis=0).reshape(1, -1)
        train, test = (_compress(split, mean) for split in (digits.train, digits.test))
        return cls(train, test, digits.n_pixels, digits.n_classes)


def _compress(split: Split, mean: Array) -> Images:
    images = split.images.reshape(len(split.labels), -1)
    lit = np.vstack([images != 0, mean != 0])
    strips = np.split(lit, range(_STRIP, mean.size, _STRIP), axis=1)
    counts = np.transpose([np.zeros(len(lit), np.int64), *(strip.sum(axis=1) for strip in strips)])
    starts = counts.cumsum().reshape(counts.shape)
    places = np.flatnonzero(lit)
    in_images = images.ravel()[places[: starts[-1, 0]]]
    values = np.concatenate([in_images, mean[mean != 0]], dtype=np.float32)
    pixels = (places % mean.size).astype(np.int32)
    return Images(starts, pixels, values * PIXEL_SCALE, split.labels.astype(np.int64))


def _aligned_zeros(*shape: int) -> Array:
    """A load that straddles two cache lines costs double, and NumPy aligns to only 16 bytes."""
    size = math.prod(shape)
    room = np.zeros(size + _CACHE_LINE // 4, np.float32)
    return room[-room.ctypes.data % _CACHE_LINE // 4 :][:size].reshape(shape)


def _in_blocks(matrix: Array) -> Array:
    """The units that pad the last block have zero weights, so they get no gradient."""
    n_rows, n_hidden = matrix.shape
    blocks = _aligned_zeros(-(-n_hidden // LANES), n_rows, LANES)
    padded = np.pad(matrix, [(0, 0), (0, -n_hidden % LANES)])
    blocks[:] = padded.reshape(n_rows, -1, LANES).swapaxes(0, 1)
    return blocks


class Network:
    """A network in training by mirror descent on `data`. Its state is the dual variable."""

    def __init__(self, data: SparseDigits, psi: QNorm, w0: Array, batch_size: int) -> None:
        n_rows = data.n_pixels + data.n_classes
        if w0.ndim != 2 or len(w0) != n_rows:
            raise ValueError(f"w0 must have shape ({n_rows}, hidden units), not {w0.shape}")
        if batch_size < 1:
            raise ValueError(f"batch_size must be at least 1, not {batch_size}")
        self._data, self._psi, self._n_hidden = data, psi, w0.shape[1]
        self._batch_size = min(batch_size, len(data.train.labels))
        self._weights, self._dual = _in_blocks(w0), _in_blocks(mirror_map(psi, w0))
        n_slots = self._batch_size + 1
        self._work = Workspace(
            _aligned_zeros(len(self._weights), 2 * n_slots, LANES),
            np.zeros((n_rows, n_slots), np.int32),
            np.zeros((n_rows, n_slots), np.float32),
            np.zeros(n_rows, np.int32),
        )

    @property
    def w(self) -> Array:
        """A copy of the weights."""
        return np.hstack(list(self._weights))[:, : self._n_hidden]

    def epoch(self, step: float, rng: np.random.Generator) -> Iterator[None]:
        """Take a step on each batch of `rng.permutation`, and yield now and then."""
        order = rng.permutation(len(self._data.train.labels))
        length = _BATCHES_PER_CALL * self._batch_size
        for first in range(0, len(order), length):
            self._sweep(step, self._data.train, order[first : first + length])
            yield

    def evaluate(self, samples: Images) -> tuple[float, float]:
        """The accuracy and the mean loss."""
        mistakes, loss = np.sum(list(self._faults(samples)), axis=0) / len(samples.labels)
        return float(1 - mistakes), float(loss)

    def fits(self, target_loss: float) -> bool:
        """Whether every training image is classified correctly, with a mean loss below target."""
        allowance = target_loss * len(self._data.train.labels)
        for mistakes, loss in self._faults(self._data.train):
            allowance -= loss
            if mistakes or not allowance > 0:
                return False
        return True

    def _faults(self, samples: Images) -> Iterator[tuple[int, float]]:
        """The mistakes and the total loss, in growing slices so that `fits` can end early."""
        first, total = 0, len(samples.labels)
        while first < total:
            rows = np.arange(first, min(2 * first + self._batch_size, total))
            scores, labels = self._sweep(0.0, samples, rows), samples.labels[rows]
            with np.errstate(all="ignore"):  # A diverged network's scores are not finite.
                lead = scores - scores[rows - first, labels, None].astype(np.float64)
                top = lead.max(axis=1)
                losses = top + np.log(np.exp(lead - top[:, None]).sum(axis=1))
            beaten = np.count_nonzero(lead < 0, axis=1)
            yield int(np.sum(beaten < self._data.n_classes - 1)), float(losses.sum())
            first += len(rows)

    def _sweep(self, step: float, samples: Images, order: Array) -> Array:
        scores = np.empty((len(order), self._data.n_classes), np.float32)
        rule = Update(self._psi, float(step))
        state = self._dual, self._weights
        _sweep(rule, *state, samples, order, scores, self._work)
        return scores
