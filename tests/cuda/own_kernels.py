"""Kernels as a user would write them, with the maps inside."""

from numba import cuda

import smdrepro as smd

CASES = {
    "QNorm": (smd.QNorm(1.7), None),
    "entropy, simplex": (smd.NegativeEntropy(), smd.Simplex()),
    "SquaredQNorm": (smd.SquaredQNorm(1.5), None),
    "Burg, box": (smd.Burg(), smd.Box([0.1, 0.2, 0.3], 0.6)),
}


def on_vectors(psi, region):
    def kernel(W, G, vectors, numbers):
        i = cuda.grid(1)
        if i < W.shape[0]:
            z = smd.mirror_map(psi, W[i], out=vectors[0, i])
            smd.inverse_mirror_map(psi, z, vectors[1, i])
            smd.mirror_step(psi, W[i], G[i], 0.3, region, out=vectors[2, i])
            numbers[0, i] = smd.potential_value(psi, W[i])
            numbers[1, i] = smd.bregman(psi, W[i], vectors[2, i])

    return kernel


def on_numbers(psi):
    def kernel(w, found):
        i = cuda.grid(1)
        if i < w.size:
            found[0, i] = smd.mirror_map(psi, w[i])
            found[1, i] = smd.inverse_mirror_map(psi, w[i])
            found[2, i] = smd.mirror_step(psi, w[i], 1, 0.3)
            found[3, i] = smd.potential_value(psi, w[i])
            found[4, i] = smd.bregman(psi, w[i], 0.5)

    return kernel
