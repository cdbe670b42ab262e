"""Random numbers as pure functions of a key and a counter, so the same in any lane or device."""

import math

from smdrepro.simd.elementary import LN2, log_near_one
from smdrepro.simd.floats import bits_from_float, float_from_bits, normal_frexp, series, sqrt
from smdrepro.simd.packs import Pack, like

# SplitMix64's constants (Steele, Lea and Flood), as signed integers.
GOLDEN = 0x9E3779B97F4A7C15 - 2**64
_MIX_1, _MIX_2 = 0xBF58476D1CE4E5B9 - 2**64, 0x94D049BB133111EB - 2**64
LOW_HALF = 2**32 - 1
_BITS_OF_ONE = 0x3FF << 52
_QUARTER = (math.pi / 4) ** 2

_cos = series(lambda k: (-1) ** k / math.factorial(2 * k), 0, _QUARTER)
_sinc = series(lambda k: (-1) ** k / math.factorial(2 * k + 1), 0, _QUARTER)


def mix(x: Pack) -> Pack:
    """64 random bits. Step the argument by GOLDEN for a sequence of them."""
    x = (x ^ ((x >> 30) & (2**34 - 1))) * _MIX_1
    x = (x ^ ((x >> 27) & (2**37 - 1))) * _MIX_2
    return x ^ ((x >> 31) & (2**33 - 1))


def high_half(x: Pack) -> Pack:
    return (x >> 32) & LOW_HALF


def _uniform(bits: Pack, n_bits: int) -> Pack:
    """The centre of one of 2ⁿ equal cells of (1, 2), from the lowest n bits."""
    cell = (bits & (2**n_bits - 1)) << (52 - n_bits)
    return float_from_bits(cell | (_BITS_OF_ONE | 1 << (51 - n_bits)))


def normal_pair(bits: Pack) -> tuple[Pack, Pack]:
    """Two independent standard normal numbers, by Box and Muller's method.

    The radius takes 40 of the bits, and so reaches 7.5. The angle takes the other 24.
    """
    fraction, n = normal_frexp(_uniform(bits, 40) - 1)
    root = sqrt(-(n * LN2 + log_near_one(fraction, like(n, 1.0))))
    # Turned by 45°, an angle within ±45° covers a quadrant, and two signs choose which.
    angle = (_uniform(bits >> 40, 22) - 1.5) * (math.pi / 2)
    along, across = root * _cos(angle * angle), root * angle * _sinc(angle * angle)
    first = bits_from_float(along + across) ^ (bits & -(2**63))
    second = bits_from_float(along - across) ^ ((bits << 1) & -(2**63))
    return float_from_bits(first), float_from_bits(second)
