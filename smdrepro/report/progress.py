"""Progress on standard error: bars on a terminal, and plain lines in a log."""

import time
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn
from rich.table import Column
from rich.text import Text

from smdrepro.report.plan import Job

_SECONDS_BETWEEN_LOG_LINES = 30


class RunProgress(Progress):
    def __init__(self, n_jobs: int) -> None:
        super().__init__(
            TextColumn("{task.description}", markup=False),
            BarColumn(bar_width=16),
            TimeElapsedColumn(),
            TextColumn(
                "{task.fields[status]}", markup=False, table_column=Column(ratio=1, no_wrap=True)
            ),
            console=Console(stderr=True),
            transient=True,
            expand=True,
            refresh_per_second=4,
        )
        self.n_jobs = n_jobs
        self.n_ended = 0
        self.interrupted = False

    def say(self, message: str) -> None:
        if not self.interrupted:  # a job that was killed on purpose did not break
            self.console.print(Text(message), soft_wrap=True)

    def begin(self, job: Job) -> "JobProgress":
        if not self.console.is_terminal:
            self.say(f"{job.label} started")
        return JobProgress(self, job)


class JobProgress:
    """One job's bar. It is also the file to which papermill copies what the cells print."""

    def __init__(self, run: RunProgress, job: Job) -> None:
        self._run, self._label = run, job.label
        # papermill adds one cell, with the overrides.
        self._task = run.add_task(job.label, total=job.notebook.n_cells + 1, status="")
        self._last_logged = time.monotonic()

    def on_cell_start(self, cell: Any, cell_index: int) -> None:
        self._run.update(self._task, completed=cell_index, status="")

    def write(self, text: str) -> None:
        line = Text.from_ansi("".join(text.strip().splitlines()[-1:])).plain
        if not line:
            return
        self._run.update(self._task, status=line)
        overdue = time.monotonic() - self._last_logged > _SECONDS_BETWEEN_LOG_LINES
        if overdue and not self._run.console.is_terminal:
            self._last_logged = time.monotonic()
            self._run.say(f"{self._label}: {line}")

    def flush(self) -> None:
        pass

    def end(self, how: str, seconds: float) -> None:
        run = self._run
        run.remove_task(self._task)
        run.n_ended += 1
        run.say(f"[{run.n_ended}/{run.n_jobs}] {self._label} {how} after {seconds:.0f} s")
