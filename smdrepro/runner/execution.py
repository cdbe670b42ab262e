"""Execute notebooks with papermill, side by side."""

import tempfile
import time
from dataclasses import dataclass, field, replace
from multiprocessing.pool import ThreadPool
from pathlib import Path

import numba
import papermill
from nbclient.exceptions import DeadKernelError

from smdrepro.report.cluster import connect
from smdrepro.report.locations import EXECUTED
from smdrepro.report.notebook import RESULTS_KEY
from smdrepro.report.parameters import InputError
from smdrepro.report.publish import prepare, publish_results
from smdrepro.report.results import ClaimEntry, Results
from smdrepro.runner.agenda import Agenda, NotebookRun
from smdrepro.runner.jupyter import JupyterProcesses
from smdrepro.runner.progress import AgendaProgress, NotebookProgress


@dataclass(frozen=True)
class EndedRun:
    """A run's results, or the reason why it broke."""

    run: NotebookRun
    results: Results = field(default_factory=lambda: Results(claims={}, notebooks={}))
    error: str = ""

    @property
    def claims(self) -> dict[str, ClaimEntry]:
        return self.results.claims

    @property
    def succeeded(self) -> bool:
        return not self.error and all(claim.verdict != "fails" for claim in self.claims.values())


def usual_jobs(agenda: Agenda) -> int:
    """Compiling and drawing use one core, and only at the paper's sizes do the batches dominate."""
    return 1 if any(run.overrides.get("profile") == "paper" for run in agenda.runs) else 4


def share_cores(cores: int, requested_jobs: int, n_runs: int) -> tuple[int, int]:
    """How many notebooks run at once, and how many threads each gets."""
    at_once = min(requested_jobs, n_runs, cores)
    return at_once, cores // at_once


def run_agenda(agenda: Agenda, requested_jobs: int, progress: AgendaProgress) -> list[EndedRun]:
    for address in {run.overrides.get("scheduler") for run in agenda.runs}:
        if address:
            with connect(address) as client:
                if not client.nthreads():
                    progress.say(f"The scheduler {address} has no workers yet; work will wait.")
    for folder in {run.folder for run in agenda.runs}:
        prepare(folder)
    (agenda.folder / EXECUTED).mkdir(exist_ok=True)
    runs = agenda.distinct_runs
    at_once, threads = share_cores(numba.config.NUMBA_NUM_THREADS, requested_jobs, len(runs))
    jupyter = JupyterProcesses(threads)
    with (
        tempfile.TemporaryDirectory(
            prefix=".run-", dir=agenda.folder / EXECUTED, ignore_cleanup_errors=True
        ) as scratch,
        # Unlike an executor's, this pool's threads do not delay the exit after Ctrl-C.
        ThreadPool(at_once) as pool,
    ):
        try:
            ended_runs = pool.map(
                lambda run: _attempt(run, jupyter, Path(scratch), progress), runs, chunksize=1
            )
        except KeyboardInterrupt:
            progress.interrupted = True
            jupyter.kill_all()
            raise
    by_experiment = {ended.run.experiment: ended for ended in ended_runs}
    return [_copy_results(by_experiment[run.experiment], run) for run in agenda.runs]


def _copy_results(ended: EndedRun, run: NotebookRun) -> EndedRun:
    """Give `run` the results of the same experiment from another folder of the grid."""
    source = ended.run.folder
    if source != run.folder and not ended.error:
        try:
            files = {name: (source / name).read_bytes() for name in ended.results.files()}
            publish_results(run.folder, ended.results, files)
        except (InputError, OSError) as error:
            return EndedRun(run, error=str(error))
    return replace(ended, run=run)


def _attempt(
    run: NotebookRun, jupyter: JupyterProcesses, scratch: Path, progress: AgendaProgress
) -> EndedRun:
    started = time.monotonic()
    bar = progress.begin(run)
    try:
        ended = EndedRun(run, _execute(run, jupyter, Path(tempfile.mkdtemp(dir=scratch)), bar))
    except Exception as error:  # one broken notebook must not stop the others
        ended = EndedRun(run, error=str(error) or type(error).__name__)
    bar.end("broke" if ended.error else "finished", time.monotonic() - started)
    return ended


def _execute(
    run: NotebookRun, jupyter: JupyterProcesses, scratch: Path, bar: NotebookProgress
) -> Results:
    draft, log = scratch / "draft.ipynb", scratch / "kernel.log"
    kept = run.folder / EXECUTED / f"{run.notebook.name}.ipynb"
    failed = kept.with_suffix(".failed.ipynb")
    try:
        with jupyter.start(run.notebook.path, log) as manager:
            executed = papermill.execute_notebook(
                _literal(run.notebook.path),
                _literal(draft),
                run.overrides | {"out": str(run.folder)},
                kernel_name=manager.kernel_name,
                language="python",
                km=manager,
                progress_bar=False,
                request_save_on_cell_execute=False,
                on_cell_start=bar.on_cell_start,
                stdout_file=bar,
                stderr_file=bar,
            )
    except papermill.PapermillExecutionError as error:
        draft.replace(failed)
        raise RuntimeError(
            f"cell {error.exec_count} raised {error.ename}: {error.evalue}\n"
            f"The traceback is in {failed}"
        ) from error
    except DeadKernelError as error:
        last_words = log.read_text(errors="replace")[-1000:]
        raise RuntimeError(
            f"the kernel died, perhaps for lack of memory. Its log ends:\n{last_words}"
        ) from error
    draft.replace(kept)
    failed.unlink(missing_ok=True)
    # results.json may already hold another run's entries, so read this run's from its outputs.
    for cell in reversed(executed.cells):
        for output in cell.get("outputs", []):
            if results := output.get("metadata", {}).get(RESULTS_KEY):
                return Results.model_validate_json(results)
    raise RuntimeError("the notebook never called report.finish()")


def _literal(path: Path) -> str:
    """papermill treats a path as a format string."""
    return str(path).replace("{", "{{").replace("}", "}}")
