"""The IDX files in which MNIST and its look-alikes are published."""

import gzip
import math
import zlib
from pathlib import Path

import numpy as np

from smdrepro.inputs.checks import Array

_GZIP_MAGIC = b"\x1f\x8b"
_UNSIGNED_BYTES = b"\x00\x00\x08"


def find_idx(folder: Path, name: str) -> Path:
    """The file `name` in `folder`, under any of its usual spellings."""
    for stem in (name, name.replace("-idx", ".idx")):
        for path in (folder / stem, folder / f"{stem}.gz"):
            if path.is_file():
                return path
    raise FileNotFoundError(f"{folder} holds neither {name} nor {name}.gz")


def read_idx(path: Path, n_axes: int) -> Array:
    """An array of bytes with `n_axes` axes. The content, not the name, says if it is compressed."""
    content = path.read_bytes()
    if content.startswith(_GZIP_MAGIC):
        try:
            content = gzip.decompress(content)
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise ValueError(f"{path} is truncated or corrupt: {error}") from error
    header_size = 4 * (1 + n_axes)
    if len(content) < header_size:
        raise ValueError(f"{path} is truncated: it has only {len(content)} bytes")
    if content[:4] != _UNSIGNED_BYTES + bytes([n_axes]):
        raise ValueError(f"{path} is not an IDX file of {n_axes}-dimensional unsigned bytes")
    shape = np.frombuffer(content, ">u4", n_axes, offset=4).tolist()
    found, promised = len(content) - header_size, math.prod(shape)
    if found != promised:
        fault = "truncated" if found < promised else "too long"
        raise ValueError(f"{path} is {fault}: it holds {found:,} values, not {promised:,}")
    if not promised:
        raise ValueError(f"{path} is empty: its shape is {shape}")
    return np.frombuffer(content, np.uint8, offset=header_size).reshape(shape)
