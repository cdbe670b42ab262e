"""Progress on standard error: bars on a terminal, and plain lines in a log."""

import time
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn
from rich.table import Column
from rich.text import Text

from smdrepro.runner.agenda import NotebookRun

_SECONDS_BETWEEN_LOG_LINES = 30


class AgendaProgress(Progress):
    def __init__(self, n_runs: int) -> None:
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
        self.n_runs = n_runs
        self.n_ended = 0
        self.interrupted = False

    def say(self, message: str) -> None:
        if not self.interrupted:  # a run that was killed on purpose did not break
            self.console.print(Text(message), soft_wrap=True)

    def begin(self, run: NotebookRun) -> NotebookProgress:
        if not self.console.is_terminal:
            self.say(f"{run.label} started")
        return NotebookProgress(self, run)


class NotebookProgress:
    """One run's bar. It is also the file to which papermill copies what the cells print."""

    def __init__(self, whole: AgendaProgress, run: NotebookRun) -> None:
        self._whole, self._label = whole, run.label
        # papermill adds one cell, with the overrides.
        self._task = whole.add_task(run.label, total=run.notebook.n_cells + 1, status="")
        self._last_logged = time.monotonic()

    def on_cell_start(self, cell: Any, cell_index: int) -> None:
        self._whole.update(self._task, completed=cell_index, status="")

    def write(self, text: str) -> None:
        line = Text.from_ansi("".join(text.strip().splitlines()[-1:])).plain
        if not line:
            return
        self._whole.update(self._task, status=line)
        overdue = time.monotonic() - self._last_logged > _SECONDS_BETWEEN_LOG_LINES
        if overdue and not self._whole.console.is_terminal:
            self._last_logged = time.monotonic()
            self._whole.say(f"{self._label}: {line}")

    def flush(self) -> None:
        pass

    def end(self, how: str, seconds: float) -> None:
        whole = self._whole
        whole.remove_task(self._task)
        whole.n_ended += 1
        whole.say(f"[{whole.n_ended}/{whole.n_runs}] {self._label} {how} after {seconds:.0f} s")
