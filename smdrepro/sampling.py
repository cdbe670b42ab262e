"""The order in which a run visits the rows."""

import math
from typing import Any

import numpy as np

from smdrepro import checks
from smdrepro.checks import Array
from smdrepro.kernels.orders import CYCLIC, GIVEN, IID, SHUFFLE, Order, pass_key, row_index

_KINDS = {"cyclic": CYCLIC, "iid": IID, "shuffle": SHUFFLE}
_NO_KEY = np.zeros((1, 1), np.int64)
_STEPS_AT_ONCE = 2**16


def checked_order(order: Any, n_rows: int) -> Order:
    """A random order still needs `with_keys`."""
    if n_rows >= 2**31:
        raise ValueError(f"X has {n_rows} rows, and the limit is 2**31 − 1")
    if isinstance(order, str):
        if order not in _KINDS:
            raise ValueError(f"order must be one of {list(_KINDS)} or row indices, not {order!r}")
        height = math.isqrt(n_rows - 1) + 1
        return Order(_KINDS[order], n_rows, _NO_KEY, 0, height, -(-n_rows // height))
    table = checks.indices("order", order, n_rows)
    if table.ndim not in (1, 2):
        raise ValueError(f"order must have one axis, or two in a batch, not shape {table.shape}")
    table = np.atleast_2d(table)
    return Order(GIVEN, table.shape[1], table, table.shape[1] if len(table) > 1 else 0, 1, 1)


def is_random(order: Order) -> bool:
    return order.kind in (IID, SHUFFLE)


def with_keys(order: Order, rng: Any, n_runs: int) -> Order:
    """Run b gets the b-th number that `rng` draws, whatever the size of the batch."""
    if rng is None and not is_random(order):
        return order
    try:
        generator = np.random.default_rng(rng)
    except (TypeError, ValueError) as error:
        raise type(error)(f"rng must be a seed ≥ 0 or a Generator, not {rng!r}") from error
    if not is_random(order):
        return order
    return order._replace(table=generator.integers(2**63, size=(n_runs, 1)), run_stride=1)


def visited_rows(order: Order, runs: Any, first: int, count: int) -> Array:
    """The rows of `count` steps from step `first`, by the kernels' own formulas."""
    steps, runs = np.broadcast_arrays(np.arange(first, first + count), runs)
    epochs, positions = np.divmod(steps, order.period)
    return row_index(order, runs, pass_key(order, runs, epochs), positions)


def visit_counts(order: Order, run: int, first: int, count: int, n_rows: int) -> Array:
    """How often those steps visit each row."""
    counts = np.zeros(n_rows, np.int64)
    for start in range(0, count, _STEPS_AT_ONCE):
        rows = visited_rows(order, run, first + start, min(count - start, _STEPS_AT_ONCE))
        counts += np.bincount(rows, minlength=n_rows)
    return counts


def sample_order(
    order: Any, n_rows: int, n_steps: int, *, rng: Any = None, n_runs: int | None = None
) -> Array:
    """The rows that `run` visits with these arguments, or with `n_runs` those of `run_batch`.

    >>> sample_order("cyclic", 3, 5)
    array([0, 1, 2, 0, 1])
    """
    plan = checked_order(order, checks.whole_number("n_rows", n_rows, 1))
    n_steps = checks.whole_number("n_steps", n_steps, 0)
    count = 1 if n_runs is None else checks.whole_number("n_runs", n_runs, 1)
    if plan.run_stride and len(plan.table) != count:
        raise ValueError(f"order has {len(plan.table)} runs, so n_runs must be that too")
    plan = with_keys(plan, rng, count)
    groups = np.array_split(
        np.arange(count)[:, None], min(count * n_steps // _STEPS_AT_ONCE, count) or 1
    )
    rows = np.concatenate([visited_rows(plan, runs, 0, n_steps) for runs in groups])
    return rows[0] if n_runs is None else rows
