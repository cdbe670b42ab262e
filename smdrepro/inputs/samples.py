"""Where the samples come from: X and y in some order, or a stream."""

from typing import Any, NamedTuple

import numpy as np

from smdrepro.inputs.arguments import RunArguments
from smdrepro.inputs.axes import RunAxis, is_list_of_parts
from smdrepro.inputs.checks import ends
from smdrepro.inputs.matrices import checked_matrix
from smdrepro.inputs.orders import checked_order
from smdrepro.parts.base import swept
from smdrepro.parts.gaussian_stream import GaussianStream
from smdrepro.parts.tables import StoredSamples
from smdrepro.simd.teams import PerRun


class CheckedSamples(NamedTuple):
    source: Any  # As the kernels take it.
    size: int
    streams: list[GaussianStream]  # Empty for a table.

    @property
    def is_random(self) -> bool:
        return bool(self.streams) or self.source.order.is_random

    @property
    def period(self) -> int:
        """The samples in one pass. A stream makes a single, endless one."""
        return 2**62 if self.streams else self.source.order.period

    def largest_target(self) -> float:
        if self.streams:
            return 4 * max(float(np.sqrt(2 * s.loss(0 * s.w))) for s in self.streams)
        return max(map(abs, ends(self.source.targets.values)))


def is_stream(X: Any) -> bool:
    """Or a list of streams."""
    return isinstance(X, GaussianStream) or (
        isinstance(X, list | tuple) and is_list_of_parts(X[:1])
    )


def checked_samples(given: RunArguments, axis: RunAxis, dtype: Any) -> CheckedSamples:
    X = given.X
    if is_stream(X):
        return _streams(given, axis)
    rows, size = checked_matrix(
        "X", X, dtype, axis.is_batch, getattr(given, "device", "cpu") != "cpu"
    )
    axis.note("X", rows.n_matrices)
    if given.y is None:
        raise TypeError("y is needed, unless X is a stream")
    targets = axis.vectors("y", given.y, rows.n_rows, dtype)
    order = checked_order(given.order, rows.n_rows)
    axis.note("order", order.n_tables)
    return CheckedSamples(StoredSamples(rows, PerRun(targets), order), size, [])


def _streams(given: RunArguments, axis: RunAxis) -> CheckedSamples:
    streams = axis.parts("X", given.X, GaussianStream, "GaussianStream(w)")
    refusals = dict(
        y="it makes its own",
        order="no sample comes twice",
        tol="it has no rows to test",
    )
    for name, reason in refusals.items():
        if getattr(given, name) is not None:
            raise ValueError(f"a stream takes no {name}: {reason}")
    if given.n_steps is None:
        raise ValueError("n_steps is needed, because a stream has no end")
    if len({len(stream.w) for stream in streams}) > 1:
        raise ValueError("the streams of a batch must have the same number of features")
    return CheckedSamples(swept("X", streams), len(streams[0].w), streams)
