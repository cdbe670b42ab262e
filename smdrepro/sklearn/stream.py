"""`partial_fit` with step="auto"."""

from copy import deepcopy
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from smdrepro.sklearn.model import Coefficients, Model
from smdrepro.sklearn.replay import Replay
from smdrepro.sklearn.running_scales import RunningScales
from smdrepro.sklearn.samples import Samples
from smdrepro.sklearn.tracker import Tracker

_SMALLEST_BLOCK, _MOST_BLOCKS = 64, 32


@dataclass
class Stream:
    """All that the automatic step keeps between calls."""

    trackers: list[Tracker]
    scales: RunningScales
    replay: Replay
    total_weight: float = 0.0
    n_rows: int = 0

    @classmethod
    def of(cls, trackers: list[Tracker]) -> Self:
        return cls(trackers, RunningScales.empty(len(trackers[0].w)), Replay())

    @classmethod
    def after(cls, model: Model, trackers: list[Tracker], samples: Samples) -> Self:
        """A stream that goes on from a fit to data like these samples."""
        stream = cls.of(trackers)
        stream.scales.observe(samples.X, model.fit_intercept)
        stream.replay.end()
        for tracker, y in zip(trackers, samples.targets, strict=True):
            tracker.observe_targets(y)
        return stream

    @classmethod
    def resumed(
        cls, model: Model, first: Samples, start: Coefficients | None, data: dict[str, Any] | None
    ) -> Self:
        """From `to_plain_data`, if there is any, and at the coefficients `start`, if any."""
        size = first.X.shape[1]
        if (
            start is not None
            and data is not None
            and len(data["scales"]["counts"]) == size
            and len(data["trackers"]) == len(start.coef)
        ):
            stream = cls._from_plain_data(deepcopy(data))  # An error then leaves `data` whole.
        else:
            is_offset = model.fit_intercept and not model.loss.needs_signs
            points = [model.start(size, is_offset * float(np.median(y))) for y in first.targets]
            frame, is_learnt = (np.zeros(size), np.ones(size)), start is not None
            stream = cls.of([Tracker(*point, *frame, is_learnt=is_learnt) for point in points])
        if start is not None:
            for tracker, coef, intercept in zip(stream.trackers, *start, strict=True):
                tracker.move_to(model, coef, intercept)
        return stream

    def to_plain_data(self) -> dict[str, Any]:
        parts = {"scales": vars(self.scales), "replay": vars(self.replay)}
        return vars(self) | parts | {"trackers": [vars(tracker) for tracker in self.trackers]}

    @classmethod
    def _from_plain_data(cls, data: dict[str, Any]) -> Self:
        parts = {"scales": RunningScales(**data["scales"]), "replay": Replay(**data["replay"])}
        trackers = [Tracker(**one) for one in data["trackers"]]
        fields: dict[str, Any] = data | parts | {"trackers": trackers}
        return cls(**fields)

    def coefficients(self) -> Coefficients:
        pairs = [tracker.coefficients() for tracker in self.trackers]
        return Coefficients(*map(np.array, zip(*pairs, strict=True)))

    @np.errstate(all="ignore")  # A loss may overflow just after the stream has changed.
    def learn(self, model: Model, chunk: Samples, shuffle: bool, seed: Any) -> None:
        rng = np.random.default_rng(seed)
        self.total_weight += float(chunk.weights.sum())
        self.n_rows += len(chunk.weights)
        if shuffle:
            chunk = self.replay.rows_to_learn(chunk.rows(rng.permutation(len(chunk.weights))), rng)
        n_rows, size = chunk.X.shape
        # Blocks let a long chunk adapt as it goes. Each costs as much as a dense row.
        n_blocks = max(min(n_rows // _SMALLEST_BLOCK, _MOST_BLOCKS, chunk.X.size // size), 1)
        for k in range(n_blocks):
            X, targets, weights = chunk.rows(
                slice(k * n_rows // n_blocks, (k + 1) * n_rows // n_blocks)
            )
            scales = self.scales.observe(X, model.fit_intercept)
            weights = weights * (self.n_rows / self.total_weight)
            for tracker, y in zip(self.trackers, targets, strict=True):
                tracker.learn(model, X, y, weights, scales)
