"""Finished networks on disk, each under a hash of everything that determines it."""

import functools
import hashlib
import os
import tempfile
import zipfile
from importlib.metadata import version
from pathlib import Path

import numpy as np

from smdrepro.mnist.digits import Digits
from smdrepro.mnist.training import NetworkSpec, Trained

_SOURCES = (
    "kernels/*.py",
    "parts/**/*.py",
    "simd/*.py",
    "maps.py",
    "mnist/network.py",
    "mnist/training.py",
)


@functools.cache
def code_digest() -> str:
    """Changes with the code that trains a network, and with the libraries under it."""
    package = Path(__file__).parents[1]
    paths = sorted(path for pattern in _SOURCES for path in package.glob(pattern))
    texts = [path.read_text(encoding="utf-8") for path in paths]
    return hashlib.sha256(repr([*texts, version("numba"), version("numpy")]).encode()).hexdigest()


class Store:
    """The networks trained on `digits` by this code. Several processes may share the folder."""

    def __init__(self, folder: str | Path, digits: Digits) -> None:
        self._folder = Path(folder).expanduser()
        self._inputs = digits.digest(), code_digest()
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=self._folder).close()
        except OSError as error:
            raise OSError(f"cannot store networks in {self._folder}: {error}") from error

    def load(self, run: NetworkSpec) -> Trained | None:
        """None if the network is absent or its file is damaged, so that it is trained again."""
        try:
            with self._path(run).open("rb") as file, np.load(file) as arrays:
                return Trained(arrays["w"], *(arrays[name].item() for name in Trained._fields[1:]))
        except FileNotFoundError, EOFError, KeyError, ValueError, zipfile.BadZipFile:
            return None

    def save(self, run: NetworkSpec, network: Trained) -> None:
        """The file gets its name only once it is whole."""
        with tempfile.TemporaryDirectory(prefix=".partial-", dir=self._folder) as scratch:
            partial = Path(scratch, "network")
            with partial.open("wb") as file:
                np.savez(file, **network._asdict())
                file.flush()
                os.fsync(file.fileno())
            partial.replace(self._path(run))

    def _path(self, run: NetworkSpec) -> Path:
        key = hashlib.sha256(repr((run, self._inputs)).encode()).hexdigest()
        return self._folder / f"q{run.q:g}-start{run.start + 1}-{key[:32]}.npz"
