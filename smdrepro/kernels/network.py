"""Minibatch mirror descent on a network with one hidden ReLU layer, for sparse inputs. CPU only.

Hidden units lie in the lanes, in blocks of one pack. A block has a row of weights for each pixel
and then one for each class. Every matrix product is then a weighted sum of rows, which visits only
the pixels that are not zero. Centring would fill those in, so the mean image joins each batch as
one more sample instead: (x − m)W = xW − mW, and Σ (x − m)δ = Σ xδ + m(−Σ δ).
"""

import math
from typing import Any, NamedTuple

from smdrepro.kernels.constraints import Unconstrained
from smdrepro.kernels.jit import formula
from smdrepro.kernels.memory import Pointer, at, load_pack, store_pack
from smdrepro.kernels.pack import Pack, first_lane, lane_sum, maximum, select, zeros
from smdrepro.kernels.pointwise import step_dual
from smdrepro.kernels.potentials import Potential
from smdrepro.kernels.teams import Held, Scratch, across_coordinates

# Eight AVX2 accumulators hide the latency of a multiply-add, and a block still fits the L2 cache.
LANES = 64
# Smaller gradients cannot move a weight, and their subnormal products are slow on some CPUs.
_NEGLIGIBLE = 1e-20


class Rule(NamedTuple):
    psi: Potential
    step: float
    region: Unconstrained = Unconstrained()


class Samples(NamedTuple):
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


@formula
def _add_rows(total: Pack, rows: Pointer, which: Pointer, factors: Pointer, count: int) -> Pack:
    for k in range(count):
        total = total + factors[k] * load_pack(at(rows, which[k] * LANES), total)
    return total


@formula
def _bounds(data: Samples, batch: Pointer, size: int, slot: int) -> Pointer:
    """Where the strips of a slot's image lie. The slot after the batch holds the mean image."""
    sample = batch[slot] if slot < size else len(data.labels)
    return at(data.starts, sample * data.starts.shape[1])


@formula
def _activate(weights: Pointer, data: Samples, batch: Pointer, size: int, to: Pointer) -> None:
    """The whole batch takes each strip of pixels in turn, while its weights are in the cache."""
    zero = zeros(data.values, LANES)
    for strip in range(data.starts.shape[1] - 1):
        for slot in range(size + 1):
            bounds, sums = _bounds(data, batch, size, slot), at(to, slot * LANES)
            first, count = bounds[strip], bounds[strip + 1] - bounds[strip]
            if count > 0 or strip == 0:
                total = zero if strip == 0 else load_pack(sums, zero)
                pixels, values = at(data.pixels, first), at(data.values, first)
                store_pack(sums, _add_rows(total, weights, pixels, values, count))
    centre = load_pack(at(to, size * LANES), zero)
    for slot in range(size):
        sums = at(to, slot * LANES)
        store_pack(sums, maximum(load_pack(sums, zero) - centre, 0.0))


@formula
def _score(weights: Any, work: Workspace, size: int, scores: Pointer, n_classes: int) -> None:
    n_blocks, n_rows, _ = weights.shape
    n_slots, zero = work.sources.shape[1], zeros(weights, LANES)
    for slot in range(size):
        for label in range(n_classes):
            total = zero
            for block in range(n_blocks):
                row = at(weights, ((block + 1) * n_rows - n_classes + label) * LANES)
                active = at(work.signals, ((2 * block + 1) * n_slots + slot) * LANES)
                total = total + load_pack(row, zero) * load_pack(active, zero)
            scores[slot * n_classes + label] = first_lane(lane_sum(total))


@formula
def _list_pixel_terms(data: Samples, batch: Pointer, size: int, work: Workspace) -> None:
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


@formula
def _list_class_terms(
    labels: Pointer, batch: Pointer, size: int, scores: Pointer, n_classes: int, work: Workspace
) -> None:
    """The slope of the batch's mean cross-entropy in each score: (softmax − one-hot) / size."""
    n_rows, n_slots = work.sources.shape
    first = n_rows - n_classes
    sources, slopes = at(work.sources, first * n_slots), at(work.factors, first * n_slots)
    for slot in range(size):
        own, top, total = at(scores, slot * n_classes), -math.inf, 0.0
        for label in range(n_classes):
            top = own[label] if own[label] > top else top
        for label in range(n_classes):
            slopes[label * n_slots + slot] = math.exp(own[label] - top)
            total += slopes[label * n_slots + slot]
        for label in range(n_classes):
            place = label * n_slots + slot
            slope = slopes[place] / total - (1.0 if label == labels[batch[slot]] else 0.0)
            slopes[place] = 0.0 if -_NEGLIGIBLE < slope < _NEGLIGIBLE else slope / size
            sources[place] = n_slots + slot
            at(work.counts, first)[label] = size


@formula
def _propagate(weights: Pointer, signals: Pointer, size: int, n_classes: int, work: Any) -> None:
    n_rows, n_slots = work.sources.shape
    zero = mean_error = zeros(work.signals, LANES)
    for slot in range(size):
        error = zero
        for row in range(n_rows - n_classes, n_rows):
            slope = at(work.factors, row * n_slots)[slot]
            error = error + slope * load_pack(at(weights, row * LANES), zero)
        error = select(load_pack(at(signals, (n_slots + slot) * LANES), zero) > 0, error, 0.0)
        store_pack(at(signals, slot * LANES), error)
        mean_error = mean_error - error
    store_pack(at(signals, size * LANES), mean_error)


@formula
def _descend(rule: Rule, dual: Pointer, weights: Pointer, signals: Pointer, work: Any) -> None:
    n_rows, n_slots = work.sources.shape
    team = across_coordinates(zeros(work.signals, LANES), LANES)
    for row in range(n_rows):
        count = at(work.counts, 0)[row]
        if count > 0:
            sources, factors = at(work.sources, row * n_slots), at(work.factors, row * n_slots)
            gradient = Held(_add_rows(team.zero, signals, sources, factors, count))
            z, w = Scratch(at(dual, row * LANES)), Scratch(at(weights, row * LANES))
            step_dual(rule.psi, rule.region, team, z, gradient, rule.step, z, w)


def sweep(
    rule: Rule, dual: Any, weights: Any, data: Samples, order: Any, scores: Any, work: Workspace
) -> None:
    """Score the samples of `order`, and unless the step is zero take one after each batch.

    A block's step waits until the next batch needs that block, which then finds it in the cache.
    """
    n_blocks, n_rows, _ = weights.shape
    n_slots, n_classes = work.sources.shape[1], scores.shape[1]
    done = pending = 0
    while pending or done < len(order):
        batch, size = at(order, done), min(n_slots - 1, len(order) - done)
        for block in range(n_blocks):
            z, w = at(dual, block * n_rows * LANES), at(weights, block * n_rows * LANES)
            signals = at(work.signals, 2 * block * n_slots * LANES)
            if pending:
                _propagate(w, signals, pending, n_classes, work)
                _descend(rule, z, w, signals, work)
            _activate(w, data, batch, size, at(signals, n_slots * LANES))
        batch_scores = at(scores, done * n_classes)
        _score(weights, work, size, batch_scores, n_classes)
        pending = size if rule.step else 0
        if pending:
            _list_pixel_terms(data, batch, size, work)
            _list_class_terms(at(data.labels, 0), batch, size, batch_scores, n_classes, work)
        done += size
