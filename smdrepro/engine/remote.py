"""Tasks on an executor that all need the same large data, which each worker should get once."""

import os
import sys
import uuid
import warnings
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

Call: TypeAlias = Callable[[Any], Any]
Results: TypeAlias = Generator[tuple[int, Any], None, None]

# A plain executor cannot address a worker to say that a job is over, so new data evicts old.
_MOST_HELD = 2
_held: dict[str, Any] = {}
_IMPORT_ID = uuid.uuid4().hex


def spread(executor: Executor, calls: Sequence[Call], shared: Any) -> Results:
    """Yield (i, calls[i](shared)) as the workers finish. Closing it cancels what has not begun.

    A call may be made twice if a worker dies, so it must not change its arguments.
    """
    if not isinstance(executor, Executor):
        hint = ": pass client.get_executor()" if hasattr(executor, "get_executor") else ""
        raise TypeError(f"executor must be a concurrent.futures.Executor, not {executor!r}{hint}")
    dask = sys.modules.get("distributed.cfexecutor")
    if dask is not None and isinstance(executor, dask.ClientExecutor):
        return _through_dask(executor, calls, shared)
    return _on_request(executor, calls, shared)


@dataclass(frozen=True)
class _Sealed:
    """Dask takes apart and rebuilds the tuples and lists among a task's arguments."""

    content: Any

    def open(self) -> Any:
        return self.content


def _call(call: _Sealed, shared: Any) -> Any:
    return call.content(shared)


def _through_dask(executor: Any, calls: Sequence[Call], shared: Any) -> Results:
    # The data becomes the result of a task, which workers copy from each other. Unlike scattered
    # data, the scheduler can make it again after they have all died.
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        data = executor._client.submit(_Sealed.open, _Sealed(shared), pure=False)
        running = {executor.submit(_call, _Sealed(c), data): i for i, c in enumerate(calls)}
    try:
        while running:
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                yield running.pop(future), future.result()
    finally:
        for future in running:
            future.cancel()


@dataclass(frozen=True)
class _Lacking:
    worker: str


def _worker_id() -> str:
    return f"{_IMPORT_ID}-{os.getpid()}"  # A forked process inherits the first part.


def _hold(key: str, shared: Any) -> str:
    _held[key] = shared
    for old in list(_held)[:-_MOST_HELD]:
        _held.pop(old, None)
    return _worker_id()


def _call_if_held(call: Call, key: str) -> Any:
    lacking = _Lacking(_worker_id())
    shared = _held.get(key, lacking)
    return lacking if shared is lacking else call(shared)


def _on_request(executor: Executor, calls: Sequence[Call], shared: Any) -> Results:
    """A worker that lacks the data turns its calls down, and they wait for a delivery."""
    key = uuid.uuid4().hex
    running: dict[Future[Any], Callable[[Any], None]] = {}
    waiting: dict[str, list[int]] = {}
    receivers: list[str] = []
    finished: list[tuple[int, Any]] = []

    def submit(index: int) -> None:
        # If every task gets a fresh process, deliveries never help.
        if len(receivers) >= len(calls):
            future = executor.submit(calls[index], shared)
        else:
            future = executor.submit(_call_if_held, calls[index], key)
        running[future] = partial(answered, index, len(receivers))

    def answered(index: int, n_earlier_deliveries: int, answer: Any) -> None:
        if not isinstance(answer, _Lacking):
            finished.append((index, answer))
        elif answer.worker in receivers[n_earlier_deliveries:]:  # The two crossed on the way.
            submit(index)
        elif answer.worker in waiting:
            waiting[answer.worker].append(index)
        else:
            waiting[answer.worker] = [index]
            running[executor.submit(_hold, key, shared)] = partial(delivered, answer.worker)

    def delivered(asker: str, receiver: str) -> None:
        receivers.append(receiver)
        for index in sorted(waiting.pop(asker)):
            submit(index)

    try:
        for index in range(len(calls)):
            submit(index)
        while running:
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                running.pop(future)(future.result())
                if finished:
                    yield finished.pop()
    finally:
        for future in running:
            future.cancel()
        _held.pop(key, None)  # In a thread pool, this process is the worker.
