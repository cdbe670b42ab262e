"""The order in which a run visits the rows."""

from typing import Any

import numpy as np

from smdrepro.inputs import checks
from smdrepro.inputs.checks import Array
from smdrepro.parts.orders import Cyclic, Given, Independent, Order, Shuffled, drawn_keys

_NAMED = {"cyclic": Cyclic, "iid": Independent, "shuffle": Shuffled}
_SAMPLES_AT_ONCE = 2**16


def checked_order(order: Any, n_rows: int) -> Order:
    if n_rows >= 2**31:
        raise ValueError(f"X has {n_rows} rows, and the limit is 2**31 − 1")
    if order is None:
        return Cyclic(n_rows)
    if isinstance(order, str):
        if order not in _NAMED:
            raise ValueError(f"order must be one of {list(_NAMED)} or row indices, not {order!r}")
        return _NAMED[order](n_rows)
    table = checks.indices("order", order, n_rows)
    if table.ndim not in (1, 2):
        raise ValueError(f"order must have one axis, or two in a batch, not shape {table.shape}")
    return Given(np.atleast_2d(table))


def visited_rows(order: Order, keys: Array, runs: Any, first: int, count: int) -> Array:
    """The rows of `count` samples from the `first`-th, by the kernels' own formulas."""
    samples, runs = np.broadcast_arrays(np.arange(first, first + count), runs)
    return order.row_of_sample(runs, keys[runs % len(keys)], samples)


def visit_counts(order: Order, keys: Array, run: int, first: int, count: int, n_rows: int) -> Array:
    """How often those samples are each row."""
    counts = np.zeros(n_rows, np.int64)
    for start in range(0, count, _SAMPLES_AT_ONCE):
        rows = visited_rows(order, keys, run, first + start, min(count - start, _SAMPLES_AT_ONCE))
        counts += np.bincount(rows, minlength=n_rows)
    return counts


def sample_order(
    order: Any, n_rows: int, n_steps: int, *, rng: Any = None, n_runs: int | None = None
) -> Array:
    """The rows that `run` visits with these arguments, or with `n_runs` those of `run_batch`.

    With minibatches, ask for `n_steps` × `batch_size` rows.

    >>> sample_order("cyclic", 3, 5)
    array([0, 1, 2, 0, 1])
    """
    checked = checked_order(order, checks.whole_number("n_rows", n_rows, 1))
    n_steps = checks.whole_number("n_steps", n_steps, 0)
    count = 1 if n_runs is None else checks.whole_number("n_runs", n_runs, 1)
    if checked.n_tables not in (1, count):
        raise ValueError(f"order has {checked.n_tables} runs, so n_runs must be that too")
    keys = drawn_keys(rng, count, checked.is_random)
    n_groups = min(count * n_steps // _SAMPLES_AT_ONCE, count) or 1
    groups = np.array_split(np.arange(count)[:, None], n_groups)
    rows = np.concatenate([visited_rows(checked, keys, runs, 0, n_steps) for runs in groups])
    return rows[0] if n_runs is None else rows
