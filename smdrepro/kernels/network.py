"""Minibatch mirror descent on a network with one hidden ReLU layer, for sparse inputs. CPU only.

Hidden units lie in the lanes, in blocks of one pack. A block has a row of weights for each pixel
and then one for each class. Every matrix product is then a weighted sum of rows, which visits only
the pixels that are not zero. Centring would fill those in, so the mean image joins each batch as
one more sample instead: (x − m)W = xW − mW, and Σ (x − m)δ = Σ xδ + m(−Σ δ).
"""

import math
from typing import Any, NamedTuple

from smdrepro.kernels.mirror_step import Iterate, Move, mirror_step
from smdrepro.parts.constraints.unconstrained import Unconstrained
from smdrepro.parts.potentials.base import Potential
from smdrepro.simd import Pack, as_float64, first_lane, inline, maximum, minimum, select
from smdrepro.simd.elementary import exp
from smdrepro.simd.memory import Memory, at, load_pack, store_pack
from smdrepro.simd.packs import lane_sum, zeros
from smdrepro.simd.teams import OneShortRun
from smdrepro.simd.views import Held, Scratch

# Eight AVX2 accumulators hide the latency of a multiply-add, and a block still fits the L2 cache.
LANES = 64
# Smaller gradients cannot move a weight, and their subnormal products are slow on some CPUs.
_NEGLIGIBLE = 1e-20


class Update(NamedTuple):
    psi: Potential
    step: float


class Images(NamedTuple):
    """Images as compressed sparse rows. The row after the last image is the one to subtract."""

    starts: Any  # (image, strip + 1): where each strip of pixels begins, and where the last ends.
    pixels: Any
    values: Any
    labels: Any


class Workspace(NamedTuple):
    """The gradient of weight row r is Σ_k factors[r, k] · signals[block, sources[r, k]]."""

    signals: Any  # (block, 2 × slot, lane): each sample's back-propagated error, then activations.
    sources: Any  # (row, slot), with a slot for each sample of a batch and one for the mean.
    factors: Any  # (row, slot)
    counts: Any  # (row,)


@inline
def _add_rows(total: Pack, rows: Memory, which: Memory, factors: Memory, count: int) -> Pack:
    for k in range(count):
        total = total + factors[k] * load_pack(at(rows, which[k] * LANES), LANES)
    return total


@inline
def _bounds(data: Images, batch: Memory, size: int, slot: int) -> Memory:
    """Where the strips of a slot's image lie. The slot after the batch holds the mean image."""
    sample = data.labels.size
    if slot < size:
        sample = batch[slot]
    return at(data.starts, sample * data.starts.shape[1])


@inline
def _activate(weights: Memory, data: Images, batch: Memory, size: int, to: Memory) -> None:
    """The whole batch takes each strip of pixels in turn, while its weights are in the cache."""
    zero = zeros(LANES, data.values.dtype)
    for strip in range(data.starts.shape[1] - 1):
        for slot in range(size + 1):
            bounds, sums = _bounds(data, batch, size, slot), at(to, slot * LANES)
            first, count = bounds[strip], bounds[strip + 1] - bounds[strip]
            if count > 0 or strip == 0:
                total = zero
                if strip > 0:
                    total = load_pack(sums, LANES)
                pixels, values = at(data.pixels, first), at(data.values, first)
                store_pack(sums, _add_rows(total, weights, pixels, values, count))
    centre = load_pack(at(to, size * LANES), LANES)
    for slot in range(size):
        sums = at(to, slot * LANES)
        store_pack(sums, maximum(load_pack(sums, LANES) - centre, 0.0))


@inline
def _score(weights: Any, work: Workspace, size: int, scores: Memory, n_classes: int) -> None:
    n_blocks, n_rows, _ = weights.shape
    n_slots, zero = work.sources.shape[1], zeros(LANES, weights.dtype)
    for slot in range(size):
        for label in range(n_classes):
            total = zero
            for block in range(n_blocks):
                row = at(weights, ((block + 1) * n_rows - n_classes + label) * LANES)
                active = at(work.signals, ((2 * block + 1) * n_slots + slot) * LANES)
                total = total + load_pack(row, LANES) * load_pack(active, LANES)
            scores[slot * n_classes + label] = first_lane(lane_sum(total))


@inline
def _list_pixel_terms(data: Images, batch: Memory, size: int, work: Workspace) -> None:
    """Transpose the batch, so that each pixel lists the samples in which it is lit."""
    n_rows, n_slots = work.sources.shape
    counts, sources, factors = at(work.counts, 0), at(work.sources, 0), at(work.factors, 0)
    pixels, values = at(data.pixels, 0), at(data.values, 0)
    for row in range(n_rows):
        counts[row] = 0
    for slot in range(size + 1):
        bounds = _bounds(data, batch, size, slot)
        for entry in range(bounds[0], bounds[data.starts.shape[1] - 1]):
            pixel = pixels[entry]
            place = pixel * n_slots + counts[pixel]
            counts[pixel] += 1
            sources[place], factors[place] = slot, values[entry]


@inline
def _list_class_terms(
    labels: Memory, batch: Memory, size: int, scores: Memory, n_classes: int, work: Workspace
) -> None:
    """The slope of the batch's mean cross-entropy in each score: (softmax − one-hot) / size."""
    n_rows, n_slots = work.sources.shape
    first = n_rows - n_classes
    sources, slopes = at(work.sources, first * n_slots), at(work.factors, first * n_slots)
    for slot in range(size):
        own, top, total = at(scores, slot * n_classes), -math.inf, 0.0
        for label in range(n_classes):
            top = maximum(top, own[label])
        for label in range(n_classes):
            slopes[label * n_slots + slot] = first_lane(exp(as_float64(own[label] - top)))
            total = total + slopes[label * n_slots + slot]
        for label in range(n_classes):
            place = label * n_slots + slot
            slope = slopes[place] / total - select(label == labels[batch[slot]], 1.0, 0.0)
            slopes[place] = select(abs(slope) < _NEGLIGIBLE, 0.0, slope / size)
            sources[place] = n_slots + slot
            at(work.counts, first)[label] = size


@inline
def _propagate(weights: Memory, signals: Memory, size: int, n_classes: int, work: Any) -> None:
    n_rows, n_slots = work.sources.shape
    zero = mean_error = zeros(LANES, work.signals.dtype)
    for slot in range(size):
        error = zero
        for row in range(n_rows - n_classes, n_rows):
            slope = at(work.factors, row * n_slots)[slot]
            error = error + slope * load_pack(at(weights, row * LANES), LANES)
        error = select(load_pack(at(signals, (n_slots + slot) * LANES), LANES) > 0, error, 0.0)
        store_pack(at(signals, slot * LANES), error)
        mean_error = mean_error - error
    store_pack(at(signals, size * LANES), mean_error)


@inline
def _descend(rule: Update, dual: Memory, weights: Memory, signals: Memory, work: Any) -> None:
    n_rows, n_slots = work.sources.shape
    team = OneShortRun(zeros(1, int), LANES, LANES, work.signals.dtype)
    for row in range(n_rows):
        count = at(work.counts, 0)[row]
        if count > 0:
            sources, factors = at(work.sources, row * n_slots), at(work.factors, row * n_slots)
            gradient = Held(team, _add_rows(team.zero, signals, sources, factors, count))
            z, w = Scratch(team, at(dual, row * LANES)), Scratch(team, at(weights, row * LANES))
            mirror_step(
                Iterate(rule.psi, Unconstrained(), z, w), Move(z, rule.step, gradient), gradient
            )


@inline
def sweep(
    rule: Update, dual: Any, weights: Any, data: Images, order: Any, scores: Any, work: Workspace
) -> None:
    """Score the samples of `order`, and unless the step is zero take one after each batch.

    A block's step waits until the next batch needs that block, which then finds it in the cache.
    """
    n_blocks, n_rows, _ = weights.shape
    n_slots, n_classes = work.sources.shape[1], scores.shape[1]
    done = pending = 0
    while pending > 0 or done < order.size:
        batch, size = at(order, done), minimum(n_slots - 1, order.size - done)
        for block in range(n_blocks):
            z, w = at(dual, block * n_rows * LANES), at(weights, block * n_rows * LANES)
            signals = at(work.signals, 2 * block * n_slots * LANES)
            if pending > 0:
                _propagate(w, signals, pending, n_classes, work)
                _descend(rule, z, w, signals, work)
            _activate(w, data, batch, size, at(signals, n_slots * LANES))
        batch_scores = at(scores, done * n_classes)
        _score(weights, work, size, batch_scores, n_classes)
        pending = select(rule.step != 0, size, 0)
        if pending > 0:
            _list_pixel_terms(data, batch, size, work)
            _list_class_terms(at(data.labels, 0), batch, size, batch_scores, n_classes, work)
        done += size
