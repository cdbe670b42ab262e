"""Both devices' tables for the general power, compiled for the CPU, against mpmath."""

import mpmath as mp
import numpy as np
import pytest

from smdrepro.simd import inline
from smdrepro.simd.fitted_powers import coarse_table, fine_table
from smdrepro.simd.jit import Kernel
from smdrepro.simd.memory import at, load_pack, store_pack
from smdrepro.simd.powers import Power

POINTS = np.r_[
    0, 5e-324, 3e-310, 1, 1.7e308, np.geomspace(1e-307, 1e308, 300), np.linspace(0.7, 2.1, 299)
]


@Kernel
@inline
def raise_each(power, x, found):
    for j in range(0, x.size, 2):
        store_pack(at(found, j), power(load_pack(at(x, j), 2)))


def raised(power, x):
    raise_each(power, np.array(x, float), found := np.empty(len(x)))
    return found


def assert_accurate(power, rtol):
    found = raised(power, np.r_[POINTS, np.inf, np.nan])
    with mp.workdps(40):
        truth = [point and float(mp.mpf(point) ** power.exponent) for point in POINTS.tolist()]
    np.testing.assert_allclose(found, [*truth, np.inf, np.nan], rtol=rtol, atol=1e-322)
    assert found[3] == 1


@pytest.mark.parametrize("p", [0.01, 0.2, 0.7, 1 / 0.7, 3.3, 7.9, 19.1])
def test_the_coarse_table_is_accurate_over_the_whole_range(p):
    power = Power(p).fitted(coarse_table)
    assert (power.table is None) == (p > 8)
    assert_accurate(power, 1e-14)


@pytest.mark.parametrize("p", [-0.99, -0.3, 0.0, 0.01, 0.7, 1 / 0.7, 3.3, 7.9])
def test_the_fine_table_is_accurate_over_the_whole_range(p):
    power = Power(p).fitted(fine_table)
    assert power.table is not None
    assert_accurate(power, 1e-15)


def test_an_extreme_number_does_not_change_its_neighbour():
    power, x = Power(3.3).fitted(fine_table), np.linspace(1, 9, 100)
    beside = raised(power, np.c_[x, np.full(100, np.inf)].ravel())
    assert beside[::2].tolist() == raised(power, x).tolist()


def test_any_bits_stay_inside_the_fine_table():
    odd = np.array([-1, 2**63 - 1, -(2**63) + 2**62, -(2**52)]).view(float)
    assert np.isnan(raised(Power(3.3).fitted(fine_table), odd)[:2]).all()
