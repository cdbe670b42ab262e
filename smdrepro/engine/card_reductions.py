"""Sums and searches over arrays on a GPU, so that only their answers come back."""

import math
from typing import Any

import numpy as np

from smdrepro.simd import as_float64, first_lane, inline, select
from smdrepro.simd.card_arrays import CardArray, to_card
from smdrepro.simd.cards import using
from smdrepro.simd.memory import at


def _reduce(function: Any, values: CardArray, shape: Any, size: int, *arguments: Any) -> Any:
    """A team of threads fills each row of the answer. Short rows of `values` get a thread each."""
    with using(values.card) as gpu:
        groups = gpu.STREAMING if size > 4 * gpu.STREAMING.n_threads else gpu.Groups(1, 4, 2)
        found, given = CardArray.empty(values.card, shape, np.float64), (values, *arguments)
        launch = gpu.Launch(
            values.card, function, groups, np.float64, found, *to_card(values.card, given)
        )
        launch.start(shape[0], size)
        return np.asarray(found)


def _squared_length(team: Any, found: Any, values: Any) -> None:
    row = team.view(values, team.runs * team.size)
    found[first_lane(team.runs)] = first_lane(row.dot(row))


def squared_lengths(values: CardArray) -> Any:
    """Over the last axis, in float64."""
    *shape, size = values.shape
    return _reduce(_squared_length, values, (math.prod(shape),), size).reshape(shape)


def _first_not_finite(team: Any, found: Any, values: Any) -> None:
    row = team.view(values, team.runs * team.size)

    def from_end(chunk: Any) -> Any:
        return select(0.0 * row[chunk] == 0, team.zero, team.size - team.coordinates(chunk))

    found[first_lane(team.runs)] = first_lane(team.size - team.peak(from_end))


def first_not_finite(values: CardArray) -> Any:
    """Its index in each row, or the row's length if there is none."""
    return _reduce(_first_not_finite, values, values.shape[:1], values.shape[1]).astype(np.int64)


@inline
def _moments(team: Any, found: Any, values: Any, times: Any, last: Any, n_columns: Any) -> None:
    """The team takes a column, and its threads take turns at the runs."""
    column = first_lane(team.runs)
    time = times[column // (n_columns // times.shape[0])]
    count = total = squares = team.run_zero
    for run in range(team.member, team.size, team.n_threads):
        if time <= last[run]:
            count, total = count + 1.0, total + as_float64(values[run * n_columns + column])
    count = team.sum(count)
    mean = team.sum(total) / select(count > 0, count, 1.0)
    for run in range(team.member, team.size, team.n_threads):
        if time <= last[run]:
            gap = as_float64(values[run * n_columns + column]) - mean
            squares = squares + gap * gap
    answers = count, mean, team.sum(squares)
    for place in range(3):
        at(found, 3 * column)[place] = first_lane(answers[place])


def moments(values: CardArray, times: Any, last: Any) -> tuple[Any, Any, Any]:
    """The count, mean and sum of squared deviations, over the runs b with times ≤ last[b]."""
    n_runs, *shape = values.shape
    n_columns, flat = math.prod(shape), values.reshape(-1)
    found = _reduce(_moments, flat, (n_columns, 3), n_runs, times, last, n_columns)
    count, mean, squares = found.T.reshape(3, *shape)
    return (count if count.ndim == 1 else count[:, :1]).astype(np.int64), mean, squares
