"""Start Jupyter kernels in this Python environment, and leave none behind."""

import os
import subprocess
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil
from jupyter_client.asynchronous.client import AsyncKernelClient
from jupyter_client.kernelspec import NATIVE_KERNEL_NAME, KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from jupyter_core.utils import ensure_event_loop, run_sync

_THREAD_VARIABLES = (
    "NUMBA_NUM_THREADS",
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
)
_ARGUMENTS = [
    "--log-level=ERROR",
    "--HistoryManager.hist_file=:memory:",
    # Otherwise a checkout in the working folder would shadow the installed package.
    "--InteractiveShellApp.ignore_cwd=True",
]


class _Manager(AsyncKernelManager):
    """Keeps its client, which papermill leaves open on a kernel that it did not start."""

    last_client: AsyncKernelClient | None = None

    def client(self, **kwargs: Any) -> Any:
        self.last_client = super().client(**kwargs)
        return self.last_client


class JupyterProcesses:
    """The kernels of one command, each limited to `threads` threads or the user's lower limit."""

    def __init__(self, threads: int) -> None:
        self._environment = dict(os.environ)
        for name in _THREAD_VARIABLES:
            own_limit = os.environ.get(name, "")
            if not (own_limit.isdecimal() and 0 < int(own_limit) < threads):
                self._environment[name] = str(threads)
        # A user's own backend might open windows, and `show` would then wait for ever.
        self._environment.pop("MPLBACKEND", None)
        self._launching = threading.Lock()
        self._closed = False
        self._processes: list[psutil.Process] = []

    @contextmanager
    def start(self, notebook: Path, log: Path) -> Iterator[AsyncKernelManager]:
        # The connection file must be private, and the output folder's disk may have no file modes.
        with tempfile.TemporaryDirectory(prefix="smdrepro-", ignore_cleanup_errors=True) as private:
            manager = _Manager(
                kernel_name=NATIVE_KERNEL_NAME,
                # With no folder to search, a user's own `python3` cannot replace this interpreter.
                kernel_spec_manager=KernelSpecManager(kernel_dirs=[]),
                connection_file=str(Path(private, "connection.json")),
                cache_ports=True,
            )
            self._launch(manager, notebook, log)
            try:
                yield manager
            finally:
                if manager.last_client:
                    manager.last_client.stop_channels()
                if manager.has_kernel:
                    run_sync(manager.shutdown_kernel)(now=True)
                ensure_event_loop().close()  # Jupyter opens one for each thread, and leaves it.

    def _launch(self, manager: _Manager, notebook: Path, log: Path) -> None:
        with self._launching, log.open("wb") as output:
            if self._closed:
                raise RuntimeError("the run was interrupted")
            run_sync(manager.start_kernel)(
                extra_arguments=_ARGUMENTS,
                # As Jupyter does, tell the kernel which file it runs.
                env=self._environment | {"JPY_SESSION_NAME": str(notebook)},
                stdout=output,
                stderr=subprocess.STDOUT,
            )
            provisioner: Any = manager.provisioner
            self._processes.append(psutil.Process(provisioner.pid))

    def kill_all(self) -> None:
        """Kill rather than interrupt, because a compiled loop ignores an interrupt."""
        with self._launching:
            self._closed = True
        doomed = []
        for kernel in filter(psutil.Process.is_running, self._processes):
            with suppress(psutil.NoSuchProcess):
                doomed += [kernel, *kernel.children(recursive=True)]
        for process in doomed:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        psutil.wait_procs(doomed, timeout=0.5)
