"""Seeded streams that are sorted, drift or change scale, and a race on them with scikit-learn."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from ordinary_data import FORMULAS
from scipy import special
from sklearn.linear_model import SGDClassifier, SGDRegressor
from sklearn.preprocessing import StandardScaler

from smdrepro.sklearn import SMDClassifier, SMDRegressor

KINDS = [
    "steady",
    "sorted by a feature",
    "sorted by the target",
    "gradual drift",
    "sudden drift",
    "features grow",
    "features shrink",
    "units change",
]


class Losses(NamedTuple):
    online: float
    final: float


@dataclass
class Stream:
    kind: str
    X: np.ndarray  # In awkward units, like y.
    y: np.ndarray
    is_class: bool
    chunks: list

    def losses(self, model, X, y):
        """The mean loss on each chunk before learning it, and at the end on what still holds.

        The worst two chunks are left out: nothing can foresee a change.
        """
        loss = FORMULAS["logistic" if self.is_class else "square"][0]
        predict = model.decision_function if self.is_class else model.predict
        options, online = {"classes": [-1, 1]} if self.is_class else {}, []
        for rows in self.chunks[:-1]:
            model.partial_fit(X[rows], y[rows], **options)
            ahead = np.arange(rows[-1] + 1, rows[-1] + 1 + len(self.chunks[0]))
            online.append(loss(predict(X[ahead]), y[ahead]).mean())
        held = slice(None) if self.kind.startswith("sorted") else self.chunks[-1]
        return np.array([np.mean(sorted(online)[:-2]), loss(predict(X[held]), y[held]).mean()])

    def race(self):
        """Our losses on the raw stream, and scikit-learn's on it standardised as a whole."""
        ours = (SMDClassifier if self.is_class else SMDRegressor)(random_state=0)
        theirs = SGDClassifier("log_loss") if self.is_class else SGDRegressor()
        y, unit = (
            (self.y, 1)
            if self.is_class
            else ((self.y - self.y.mean()) / self.y.std(), self.y.var())
        )
        theirs = self.losses(
            theirs.set_params(random_state=0), StandardScaler().fit_transform(self.X), y
        )
        return Losses(*self.losses(ours, self.X, self.y) / unit), Losses(*theirs)


def ordinary_stream(seed):
    rng = np.random.default_rng([12, seed])
    kind, is_class = KINDS[seed % len(KINDS)], seed // len(KINDS) % 2 == 1
    chunk, size = rng.choice([10, 50, 200]), int(10 ** rng.uniform(0, 1.5))
    n_learnt = chunk * rng.integers(40, 150)
    n_rows = n_learnt + 1000  # The last are never learnt from.
    X = rng.standard_normal((n_rows, size)) + rng.choice([0, 1]) * rng.standard_normal((n_rows, 1))
    time = np.minimum(np.arange(n_rows) / n_learnt, 1)[:, None]
    is_late, factor = time > rng.uniform(0.3, 0.6), 10 ** rng.uniform(0.5, 3)
    first, second = rng.standard_normal((2, size)) / np.sqrt(size)
    mixture = {"gradual drift": time, "sudden drift": is_late}.get(kind, 0)
    if kind.startswith("features"):
        X = X * np.where(is_late == (kind == "features grow"), 1, 1 / factor)
    signal = (X * (first + mixture * (second - first))).sum(axis=1) / 10 ** rng.uniform(-1, 0.3)
    y = signal + rng.standard_normal(n_rows)
    if is_class:
        y = np.where(rng.random(n_rows) < special.expit(signal), 1, -1)
    if kind == "units change":
        X = X * np.where(is_late, factor ** rng.choice([-1, 1], size), 1)
    if kind.startswith("sorted"):
        order = np.argsort((y if kind.endswith("target") else X[:, 0])[:n_learnt], kind="stable")
        X[:n_learnt], y[:n_learnt] = X[order], y[order]
    X = (X + 100 * rng.standard_normal(size) * (kind != "units change")) * 10 ** rng.uniform(
        -6, 6, size
    )
    y = y if is_class else (y + 100 * rng.standard_normal()) * 10 ** rng.uniform(-6, 6)
    chunks = np.split(np.arange(n_rows), range(chunk, n_learnt + 1, chunk))
    return Stream(kind, X, y, is_class, chunks)
