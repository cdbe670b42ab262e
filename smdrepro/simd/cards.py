"""Choose a GPU, and say what to do when it cannot be used."""

import contextlib
import functools
import getpass
import importlib
import importlib.util
import itertools
import os
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numba

from smdrepro.errors import DeviceError

_INSTALL = (
    'install the extra for your driver on Python 3.14, with pip install ".[cu13]" or ".[cu12]" in'
    " the checkout, or use device='cpu'"
)
_FORKED = (
    "a process that was forked after CUDA had started cannot use it: start workers with"
    " multiprocessing.get_context('spawn')"
)
CROWDED = (
    "the GPU's memory is taken: see nvidia-smi for other processes, free what this one holds (as"
    " with torch.cuda.empty_cache()), or pick another card with device='cuda:1'"
)
# By what the driver says. Its errors have several classes, from two packages.
_REMEDIES = {
    "CUDA_ERROR_OUT_OF_MEMORY": CROWDED,
    "CUDA initialized before forking": _FORKED,
    "CUDA_ERROR_LAUNCH_TIMEOUT": "the display's watchdog ended a launch: restart Python, and use"
    " fewer runs in a call, a smaller batch_size, or a card that drives no display",
}
_OLDEST_FOR_CUDA_12, _OLDEST_FOR_CUDA_13 = (5, 0), (7, 5)


def is_installed() -> bool:
    return bool(numba.config.ENABLE_CUDASIM or importlib.util.find_spec("numba_cuda"))


@functools.cache
def _start() -> tuple[Any, int]:
    if not is_installed():
        raise DeviceError(f"device='cuda' needs numba-cuda: {_INSTALL}")
    try:
        module = importlib.import_module("smdrepro.simd.cuda")
        if not module.SIMULATED:  # What the first compilation would trip on.
            importlib.import_module("numba.cuda.np.arrayobj")
        available = module.cuda.is_available()
    except (ImportError, AttributeError) as error:  # The latter on a NumPy that is too new.
        message = f"device='cuda' could not load numba-cuda ({error}): {_INSTALL}"
        raise DeviceError(message) from error
    if not available:
        raise DeviceError(
            "device='cuda' found no usable NVIDIA GPU: check that nvidia-smi lists one, and"
            f" {_INSTALL}. Also, {_FORKED}"
        )
    return module, os.getpid()


def backend() -> Any:
    """`smdrepro.simd.cuda`, if it can run here."""
    module, process = _start()
    if process != os.getpid():
        raise DeviceError(_FORKED)
    return module


@contextlib.contextmanager
def _with_remedies() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        for symptom, remedy in _REMEDIES.items():
            if symptom in str(error):
                raise DeviceError(remedy) from error
        raise


@functools.cache
def _require_usable(number: int) -> None:
    module = backend()
    if number >= (count := len(module.cuda.gpus)):
        raise DeviceError(
            f"there is no 'cuda:{number}', as this process sees {count} GPU{'s' * (count != 1)}:"
            " count from 'cuda:0', and check CUDA_VISIBLE_DEVICES"
        )
    if module.SIMULATED:
        return
    capability = tuple(module.cuda.gpus[number].compute_capability)
    problem = f"'cuda:{number}' has compute capability {capability[0]}.{capability[1]}"
    if capability < _OLDEST_FOR_CUDA_12:
        raise DeviceError(f"{problem}, which is too old: use device='cpu'")
    if capability < _OLDEST_FOR_CUDA_13 and module.cuda.runtime.get_version() >= (13, 0):
        raise DeviceError(
            f"{problem}, which is too old for CUDA 13: in a new environment, install the extra"
            ' with pip install ".[cu12]"'
        )


@contextlib.contextmanager
def using(number: int) -> Iterator[Any]:
    """Make this card the thread's current one for a while. Gives the backend."""
    module = backend()
    with _with_remedies():
        _require_usable(number)
        with module.cuda.gpus[number]:
            yield module


def current_card() -> int:
    """The one that this thread last chose, through any library, or else the first."""
    with _with_remedies():
        return getattr(backend().cuda.gpus.current, "id", 0)


def claim(names: list[str], folder: Path) -> tuple[int, Any]:
    """The first of the cards that the fewest processes have claimed, and the lock to hold."""
    from filelock import FileLock, Timeout

    for turn in itertools.count():
        for number, name in enumerate(names):
            with contextlib.suppress(Timeout):
                lock = FileLock(folder / f"{name}-{turn}.lock", timeout=0, thread_local=False)
                lock.acquire()
                return number, lock
    raise AssertionError


@functools.cache
def _claimed() -> tuple[int, Any]:
    module = backend()
    # A card's number differs between processes that have their own CUDA_VISIBLE_DEVICES.
    names = ["simulator"] if module.SIMULATED else [card.uuid for card in module.cuda.gpus]
    return claim(names, Path(tempfile.gettempdir(), f"smdrepro-cards-{getpass.getuser()}"))


_claiming = threading.Lock()


def workers_card() -> int:
    """This process's share of the machine's cards, which it keeps until it ends."""
    with _claiming, _with_remedies():
        return _claimed()[0]
