"""The connection to a Dask scheduler."""

from typing import Any

from smdrepro.report.parameters import InputError

_SECONDS_TO_CONNECT = 10


def connect(address: str) -> Any:
    """A `distributed.Client` of the scheduler at `address`."""
    try:
        from distributed import Client
        from distributed.comm import resolve_address
    except ImportError as error:
        raise InputError(
            "a scheduler needs Dask's `distributed` package: install smdrepro with its `dask` extra"
        ) from error
    try:
        resolve_address(address)  # a client with a malformed address hangs as it closes
        return Client(address, set_as_default=False, timeout=_SECONDS_TO_CONNECT)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot reach the Dask scheduler {address!r}: {error}") from error
