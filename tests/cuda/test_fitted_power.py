"""The GPU's form of the general power, compiled for the CPU, against mpmath."""

import mpmath as mp
import numpy as np
import pytest

from smdrepro.simd import inline
from smdrepro.simd.jit import Kernel
from smdrepro.simd.memory import at, load_pack, store_pack
from smdrepro.simd.powers import Power

POINTS = np.r_[
    0, 5e-324, 3e-310, 1, 1.7e308, np.geomspace(1e-307, 1e308, 300), np.linspace(0.7, 1.42, 200)
]


@Kernel
@inline
def raise_each(power, x, found):
    for j in range(x.size):
        store_pack(at(found, j), power(load_pack(at(x, j), 1)))


@pytest.mark.parametrize("p", [0.01, 0.2, 0.7, 1 / 0.7, 3.3, 7.9, 19.1])
def test_it_is_accurate_over_the_whole_range(p):
    power, x = Power(p).fitted(), np.r_[POINTS, np.inf, np.nan]
    assert (power.fit is None) == (p > 8)
    raise_each(power, x, found := np.empty_like(x))
    with mp.workdps(40):
        truth = [float(mp.mpf(point) ** p) for point in POINTS.tolist()]
    np.testing.assert_allclose(found, [*truth, np.inf, np.nan], rtol=1e-14, atol=1e-322)
    assert found[3] == 1
