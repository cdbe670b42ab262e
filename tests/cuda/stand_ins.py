"""What the tests that run on a GPU, or in the simulator, have in common."""

import sys

import numba
import numpy as np
import pytest

import smdrepro as smd
from smdrepro.simd.card_arrays import CardArray

SIMULATED = bool(numba.config.ENABLE_CUDASIM)
if SIMULATED:  # Its threads meet at each barrier, while its manager spins.
    sys.setswitchinterval(1e-5)


def skip_without_a_gpu():
    try:
        smd.run_batch([[1.0]], [1.0], step=0.1, device="cuda")
    except smd.DeviceError as error:
        pytest.skip(str(error), allow_module_level=True)


class Foreign:
    """Like a CUDA tensor or a CuPy array, it describes its memory and refuses to be copied."""

    def __init__(self, values, transposed=False):
        values = np.asarray(values)
        self.memory = CardArray.copy_of(0, values.T if transposed else values)
        self.__cuda_array_interface__ = self.memory.__cuda_array_interface__ | {
            "shape": values.shape,
            "strides": self.memory.strides[::-1] if transposed else None,
        }

    def __array__(self, *arguments, **keywords):
        raise TypeError("can't convert a cuda:0 tensor to NumPy")

    def __dlpack_device__(self):
        return 2, 0
