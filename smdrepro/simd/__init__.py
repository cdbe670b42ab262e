"""Packs, memory, elementary functions and compilation. Nothing here knows of mirror descent.

A kernel is ordinary Python that works on packs of numbers. Given NumPy arrays, it simply runs.
Given symbols (`symbols.py`), it writes out its own instructions, which Numba compiles (`jit.py`).
"""

from smdrepro.simd import ufuncs as ufuncs
from smdrepro.simd.control import Cell, inline, rarely, symbolic_range, usually
from smdrepro.simd.packs import (
    Pack,
    any_lane,
    as_float64,
    clip,
    first_lane,
    like,
    maximum,
    minimum,
    select,
    width_of,
)

__all__ = [
    "Cell",
    "Pack",
    "any_lane",
    "as_float64",
    "clip",
    "first_lane",
    "inline",
    "like",
    "maximum",
    "minimum",
    "rarely",
    "select",
    "symbolic_range",
    "usually",
    "width_of",
]
