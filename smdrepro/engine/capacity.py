"""Refuse at once what cannot fit in memory, since the system would grant it and kill us later."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

RECORD_LESS = "raise record_every, use record_at, record less, or summarise"
_ALWAYS_FITS = 2**26
_UNGUARDED = contextlib.nullcontext()
_CGROUPS, _MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def _limit_files() -> Iterator[Path]:
    """Those of this process's control groups, such as a Slurm job's, and of the groups above."""
    with contextlib.suppress(OSError):  # Only Linux has them.
        for line in _MEMBERSHIP.read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            group = Path(path.lstrip("/"))
            for folder in (group, *group.parents):
                if not controllers:
                    yield _CGROUPS / folder / "memory.max"
                elif "memory" in controllers.split(","):
                    yield _CGROUPS / "memory" / folder / "memory.limit_in_bytes"


def _available_bytes() -> int:
    import psutil

    limits = [psutil.virtual_memory().available]
    for file in _limit_files():
        with contextlib.suppress(OSError, ValueError):  # No such group here, or no limit.
            limits.append(int(file.read_text()) - psutil.Process().memory_info().rss)
    return min(limits)


def room_for(what: str, n_bytes: int, remedy: str) -> contextlib.AbstractContextManager[None]:
    """Guard allocations of `n_bytes` in all."""
    return _UNGUARDED if n_bytes <= _ALWAYS_FITS else _guard(what, n_bytes, remedy)


@contextlib.contextmanager
def _guard(what: str, n_bytes: int, remedy: str) -> Iterator[None]:
    try:
        if n_bytes > _available_bytes():
            raise MemoryError
        yield
    except MemoryError:
        message = f"{what} would take {n_bytes / 1e9:,.1f} GB, which does not fit in memory"
        raise MemoryError(f"{message}: {remedy}") from None
