"""A kernel gives the same compiled as it does when Python runs it."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from smdrepro.simd import Cell, any_lane, inline, select
from smdrepro.simd.floats import small_divmod
from smdrepro.simd.jit import Kernel
from smdrepro.simd.memory import at, load_pack, store_pack
from smdrepro.simd.ufuncs import FUNCTIONS

quick = settings(deadline=None, derandomize=True, max_examples=60)


@inline
def first_above(values, limit):
    for index in range(values.size):
        if values[index] > limit:
            return index
    return -1


@inline
def tangle(values, limit, doubled):
    """Nested loops, an early exit from each, a known condition, and variables of three kinds."""
    total, pair, visits, n = 0.0, (0, 1), Cell(0), values.size
    while n > 0 and not total > 50:
        for index in range(1, n, 2):
            visits.value = visits.value + 1
            if values[index] < -limit or index == 7:
                break
            elif doubled:
                total = total + 2 * values[index]
            else:
                pair = pair[1], pair[0] + pair[1]
        n = n - 1
    for _ in range(2):
        total = total / 2
    return total + pair[0] + 1000 * visits.value + first_above(values, limit)


TANGLE = Kernel(tangle)


@quick
@given(st.lists(st.integers(-9, 9), max_size=12), st.integers(0, 9), st.booleans())
def test_branches_and_loops(numbers, limit, doubled):
    values = np.array(numbers, float)
    assert TANGLE(values, limit, doubled) == tangle(values, limit, doubled)


@pytest.mark.parametrize("width", [1, 2, 4, 6, 16])
def test_any_lane_sees_each_lane(width):
    def has_gap(values):
        x = load_pack(at(values, 0), width)
        return any_lane(~(x < 1) | ((x < 0) & (x > -2)))

    kernel = Kernel(has_gap)
    assert not kernel(np.full(width, -3.0))
    assert all(kernel(row) for x in (1, np.nan, -1) for row in np.where(np.eye(width), x, 0.0))


@quick
@given(st.integers(0, 2**51 - 1), st.integers(1, 2**31))
def test_small_divmod_is_exact(n, divisor):
    near = np.array([n, n // divisor * divisor, max(n // divisor * divisor - 1, 0)])
    assert_array_equal(small_divmod(near, divisor), np.divmod(near, divisor))


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_numpys_functions_on_symbols(dtype):
    names = [name for name in FUNCTIONS if getattr(getattr(np, name, None), "nin", 0) == 1]
    names.remove("invert")

    def formulas(x):
        chosen = np.where(x > 0.5, x**3, select(x < 0, 2**x, x**x))
        return [*(getattr(np, name)(x) for name in names), chosen, np.logaddexp(x, 1), x**-1.5]

    def all_of(points, found):
        for row, values in enumerate(formulas(load_pack(at(points, 0), 8))):
            store_pack(at(found, 8 * row), values)

    points = np.array([-30, -2.5, -0.3, 1e-9, 0.2, 0.9, 1.7, 40], dtype)
    with np.errstate(all="ignore"):
        expected = np.array(formulas(points))
    Kernel(all_of)(points, found := np.empty_like(expected))
    assert_allclose(found, expected, rtol=40 * np.finfo(dtype).eps)
