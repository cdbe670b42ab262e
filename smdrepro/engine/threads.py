"""The package's thread pool.

Kernels release the GIL and run on ordinary threads. Numba's own parallel layers would abort when
two threads call in, or hang after a fork.
"""

import functools
import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numba

from smdrepro.simd.threaded_team import Meeting

PIECE = 2**16  # Fixed, so that sums do not depend on the number of threads.
_WORTH_WAKING = 3 * PIECE  # Less work is done before a second thread has woken and reported.
_LONGEST_REST = 16  # In lengths of the call that found the cores busy.


def thread_count() -> int:
    """All usable cores, unless the environment variable NUMBA_NUM_THREADS says otherwise."""
    return numba.config.NUMBA_NUM_THREADS


@functools.cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(max(thread_count() - 1, 1), thread_name_prefix="smdrepro")


class _Partners:
    """Threads that wait for each other, so they have a pool of their own and serve one caller."""

    def __init__(self) -> None:
        self.pool, self.in_use = _pool.__wrapped__(), threading.Lock()
        self.idle_until = self.rest = 0.0


_partners = functools.cache(_Partners)

if hasattr(os, "register_at_fork"):  # Windows has no fork.
    os.register_at_fork(after_in_child=_pool.cache_clear)
    os.register_at_fork(after_in_child=_partners.cache_clear)


def work_together(work: Callable[[Meeting, int], object], n_pieces: int, n_threads: int) -> None:
    """Call work(meeting, thread) on that many threads at once, or on one if the cores are busy."""
    partners, began = _partners(), time.perf_counter()
    if n_threads == 1 or began < partners.idle_until or not partners.in_use.acquire(False):
        work(Meeting.of(n_pieces, 1), 0)
        return
    meeting = Meeting.of(n_pieces, n_threads)
    try:
        helpers = [partners.pool.submit(work, meeting, thread) for thread in range(1, n_threads)]
        work(meeting, 0)
        for helper in helpers:
            helper.result()
    except BaseException:
        meeting.cancel()
        raise
    finally:
        partners.in_use.release()
    # One break-up may be chance. Each further one doubles the time until the next try.
    partners.rest = min(2 * partners.rest or 0.5, _LONGEST_REST) if meeting.broke_up else 0.0
    ended = time.perf_counter()
    partners.idle_until = ended + partners.rest * (ended - began)


def share_out[Task](work: Callable[[Task], Iterable[object]], tasks: Iterable[Task]) -> None:
    """Do every task, on the pool and on this thread. After an error or Ctrl-C, none goes on.

    `work` is a generator that yields wherever its task can be abandoned.
    """
    queue = list(tasks)
    remaining, abandoned = iter(queue), False

    def drain() -> None:
        nonlocal abandoned
        try:
            for task in remaining:
                for _ in work(task):
                    if abandoned:
                        return
        except BaseException:
            abandoned = True
            raise

    helpers = [_pool().submit(drain) for _ in range(min(thread_count(), len(queue)) - 1)]
    try:
        drain()
        for helper in helpers:
            if not helper.cancel():
                helper.result()
    finally:
        abandoned = True


def map_pieces[Answer](
    function: Callable[..., Answer], numbers: Any, *arrays: Any, cost: int = 1
) -> list[Answer]:
    """function(*numbers, *pieces) for matching pieces of long vectors, on all threads.

    An entry takes as long as `cost` multiply-adds.
    """
    if arrays[0].size <= PIECE or arrays[0].size * cost <= _WORTH_WAKING:
        return [function(*numbers, *arrays)]
    starts = range(0, arrays[0].size, PIECE)
    answers: dict[int, Answer] = {}

    def answer(start: int) -> Iterator[None]:
        answers[start] = function(*numbers, *(array[start : start + PIECE] for array in arrays))
        yield

    share_out(answer, starts)
    return [answers[start] for start in starts]
