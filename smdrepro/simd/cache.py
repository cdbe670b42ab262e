"""Compiled kernels on disk, each under a hash of its instructions and of the machine.

Numba's own cache watches only a function's file, and trusts whatever bytes it finds. This one
cannot be stale, and treats a damaged file as an absent one.
"""

import contextlib
import hashlib
import os
import pickle
import sys
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

import llvmlite
import numba
from numba.core import serialize
from numba.core.compiler import CompileResult
from numba.core.registry import cpu_target
from numba.misc.appdirs import user_cache_dir

_MOST_BYTES = 2**28
_CHECKSUM_BYTES = 32
_FORMAT = 1  # Raise it when `jit.py` wraps the same instructions in another way.
_loaded: dict[str, Any] = {}


def path_for(digest: str, gpu: str = "") -> Path:
    chosen = numba.config.CACHE_DIR
    folder = Path(chosen, "smdrepro") if chosen else Path(user_cache_dir("smdrepro"), "kernels")
    target = cpu_target.target_context.codegen().magic_tuple()
    setting = _FORMAT, digest, target, llvmlite.__version__, sys.version, int(numba.config.OPT)
    key = hashlib.sha256(repr(setting).encode()).hexdigest()[:40]
    return folder / f"{gpu or target[1]}-numba{numba.__version__}-{key}.nbc"


def _load(path: Path) -> bytes:
    content = path.read_bytes()
    checksum, payload = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
    if hashlib.sha256(payload).digest() != checksum:
        raise OSError(f"{path} is damaged")
    with contextlib.suppress(OSError):  # A cache may be read-only.
        os.utime(path)
    return payload


def _save(path: Path, payload: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{uuid.uuid4().hex}.nbc")
    partial.write_bytes(hashlib.sha256(payload).digest() + payload)
    partial.replace(path)
    files = [(file.stat(), file) for file in path.parent.glob("*.nbc")]
    room = _MOST_BYTES
    for status, file in sorted(files, key=lambda pair: -pair[0].st_mtime):
        room -= status.st_size
        if room < 0:  # Those that were used longest ago go first.
            file.unlink()


def load_or_build(
    path: Path, build: Callable[[], Any], pack: Callable[[Any], Any], unpack: Callable[[Any], Any]
) -> Any:
    """What `build` makes. The file holds the pickle of what `pack` makes of that."""
    try:
        return unpack(pickle.loads(_load(path)))
    except OSError:
        built = build()
    with contextlib.suppress(OSError):  # A full or read-only disk loses only the entry.
        _save(path, serialize.dumps(pack(built)))
    return built


def find_or_build(digest: str, build: Callable[[], Any]) -> Any:
    """Numba's result of compiling the kernel with this digest."""
    if digest not in _loaded:
        _loaded[digest] = load_or_build(
            path_for(digest),
            build,
            CompileResult._reduce,
            lambda fields: CompileResult._rebuild(cpu_target.target_context, *fields),
        )
    return _loaded[digest]
