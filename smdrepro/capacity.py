"""Refuse at once what cannot fit in memory, since the system would grant it and kill us later."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

_ALWAYS_FITS = 2**26
_CONTAINER_LIMITS = ("memory.max", "memory/memory.limit_in_bytes")


def _available_bytes() -> int:
    import psutil

    limits = [psutil.virtual_memory().available]
    for name in _CONTAINER_LIMITS:
        with contextlib.suppress(OSError, ValueError):  # No container, or no limit.
            limit = int(Path("/sys/fs/cgroup", name).read_text())
            limits.append(limit - psutil.Process().memory_info().rss)
    return min(limits)


@contextlib.contextmanager
def room_for(what: str, n_bytes: int, remedy: str) -> Iterator[None]:
    """Guard allocations of `n_bytes` in all."""
    try:
        if n_bytes > _ALWAYS_FITS and n_bytes > _available_bytes():
            raise MemoryError
        yield
    except MemoryError:
        message = f"{what} would take {n_bytes / 1e9:,.1f} GB, which does not fit in memory"
        raise MemoryError(f"{message}: {remedy}") from None
