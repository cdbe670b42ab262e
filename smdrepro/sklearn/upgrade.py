"""The attributes of an estimator that version 0.1.0 pickled, in today's form."""

from typing import Any

import numpy as np

from smdrepro.sklearn.given_step import Progress
from smdrepro.sklearn.samples import Samples
from smdrepro.sklearn.stream import Stream
from smdrepro.sklearn.tracker import Tracker


def upgraded(kind: Any, old: dict[str, Any]) -> dict[str, Any]:
    """Those of a later version are returned as they are."""
    if "warm_start" in old:
        return old
    gone = "_state", "_opening", "_seed", "_intercept_rate", "_conditioning"
    new = kind().get_params() | {name: value for name, value in old.items() if name not in gone}
    new |= {name: bool(old[name]) for name in ("fit_intercept", "shuffle")}
    if (result := old.get("_state")) is None:
        return new
    estimator, size = kind(), result.w.shape[1]
    vars(estimator).update(new)
    model = estimator._model(size)
    n_steps, n_passes = int(result.bookmark.n_steps[0]), int(result.bookmark.n_passes[0])
    memory = {"parts": estimator._parts(model), "seed": int(old["_seed"])}
    if old["step"] != "auto":
        run = Progress(result.w, result.intercept, result.dual, n_steps, n_passes)
        return new | {"_memory": memory | {"run": run._asdict()}}

    centre, scale = old["_conditioning"]
    frame = np.zeros(size) if centre is None else centre, np.ones(size) if scale is None else scale
    points = zip(result.w, result.intercept.tolist(), result.dual, strict=True)
    trackers = [Tracker(w, b, dual, *frame, n_steps, old["step_"]) for w, b, dual in points]
    stream = Stream.of(trackers)
    if old["_opening"] is not None:  # The first rows of a stream.
        X, targets, _ = old["_opening"]
        seen = Samples.weighted(X, np.atleast_2d(targets), np.ones(X.shape[0]))
        stream = Stream.after(model, trackers, seen)
    return new | {"_memory": memory | {"stream": stream.to_plain_data()}}
