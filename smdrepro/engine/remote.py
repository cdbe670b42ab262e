"""Tasks on an executor that all need the same large data."""

import sys
import warnings
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import FIRST_COMPLETED, CancelledError, Executor, wait
from dataclasses import dataclass
from typing import Any

type Call = Callable[[Any], Any]


@dataclass(frozen=True)
class _Sealed:
    """Dask takes apart and rebuilds the tuples and lists among a task's arguments."""

    content: Any

    def open(self) -> Any:
        return self.content


def _call(call: _Sealed, shared: Any) -> Any:
    return call.content(shared)


def _sent_once(executor: Any, shared: Any) -> Any:
    """With Dask, the data becomes the result of a task, which workers copy from each other.

    Unlike scattered data, the scheduler can make it again after they have all died.
    """
    dask = sys.modules.get("distributed.cfexecutor")
    if dask is None or not isinstance(executor, dask.ClientExecutor):
        return shared
    warnings.filterwarnings("ignore", "Sending large graph", module="distributed")
    placement = executor._kwargs | {"pure": False}
    return executor._client.submit(_Sealed.open, _Sealed(shared), **placement)


def spread(executor: Executor, calls: Sequence[Call], shared: Any) -> Generator[tuple[int, Any]]:
    """Yield (i, calls[i](shared)) as the workers finish. Closing it cancels what has not begun.

    A call may be made twice if a worker dies, so it must not change its arguments.
    """
    if not isinstance(executor, Executor):
        hint = ": pass client.get_executor()" if hasattr(executor, "get_executor") else ""
        raise TypeError(f"executor must be a concurrent.futures.Executor, not {executor!r}{hint}")
    data, running = _sent_once(executor, shared), {}
    try:
        for index, call in enumerate(calls):
            running[executor.submit(_call, _Sealed(call), data)] = index
        while running:
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                yield running.pop(future), future.result()
    except CancelledError:
        raise ConnectionError(
            "the executor cancelled its tasks: its scheduler was lost, or it was shut down"
        ) from None
    finally:
        for future in running:
            future.cancel()
