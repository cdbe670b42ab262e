"""Small made-up data sets."""

import gzip

import numpy as np

from smdrepro.mnist.digits import Digits, Split


def blobs(n_train=60, n_classes=3, seed=0):
    """Noisy copies of a 5 × 4 template for each class, with many zero pixels."""
    rng = np.random.default_rng(seed)
    templates = rng.integers(100, 256, (n_classes, 5, 4)) * (rng.random((n_classes, 5, 4)) < 0.5)
    templates[:, 0, 0] = 0

    def split(count):
        labels = np.arange(count, dtype=np.uint8) % n_classes
        return Split((templates[labels] * rng.uniform(0.5, 1, (count, 5, 4))).astype("u1"), labels)

    return Digits(split(n_train), split(21))


def idx_bytes(array):
    return bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes() + array.tobytes()


def write_idx_folder(folder, digits, compress=False):
    folder.mkdir(exist_ok=True)
    for prefix, split in {"train": digits.train, "t10k": digits.test}.items():
        for kind, array in zip(("images-idx3", "labels-idx1"), split, strict=True):
            name, content = f"{prefix}-{kind}-ubyte", idx_bytes(array)
            if compress:
                name, content = f"{name}.gz", gzip.compress(content)
            (folder / name).write_bytes(content)
    return folder


def assert_same_table(table, expected):
    np.testing.assert_array_equal(table.divergences, expected.divergences)
    np.testing.assert_equal(table.networks, expected.networks)
