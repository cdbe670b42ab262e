"""Execute jobs with papermill, side by side."""

import tempfile
import time
from dataclasses import dataclass
from multiprocessing.pool import ThreadPool
from pathlib import Path

import numba
import papermill
from nbclient.exceptions import DeadKernelError

from smdrepro.report.cluster import connect
from smdrepro.report.kernel_processes import Kernels
from smdrepro.report.locations import EXECUTED
from smdrepro.report.notebook import RESULTS_KEY
from smdrepro.report.plan import Job, Plan
from smdrepro.report.progress import JobProgress, RunProgress
from smdrepro.report.publish import prepare
from smdrepro.report.results import ClaimEntry, Results


@dataclass(frozen=True)
class Outcome:
    """A job's claims, or the reason why it broke."""

    job: Job
    claims: dict[str, ClaimEntry]
    error: str = ""

    @property
    def succeeded(self) -> bool:
        return not self.error and all(claim.verdict != "fails" for claim in self.claims.values())


def usual_jobs(plan: Plan) -> int:
    """Compiling and drawing use one core, and only at the paper's sizes do the batches dominate."""
    return 1 if any(job.overrides.get("profile") == "paper" for job in plan.jobs) else 4


def share_cores(cores: int, requested_jobs: int, n_jobs: int) -> tuple[int, int]:
    """How many notebooks run at once, and how many threads each gets."""
    at_once = min(requested_jobs, n_jobs, cores)
    return at_once, cores // at_once


def run_plan(plan: Plan, requested_jobs: int, progress: RunProgress) -> list[Outcome]:
    for address in {job.overrides.get("scheduler") for job in plan.jobs}:
        if address:
            with connect(address) as client:
                if not client.nthreads():
                    progress.say(f"The scheduler {address} has no workers yet; work will wait.")
    for folder in {job.folder for job in plan.jobs}:
        prepare(folder)
    (plan.folder / EXECUTED).mkdir(exist_ok=True)
    cores = numba.config.NUMBA_NUM_THREADS
    at_once, threads = share_cores(cores, requested_jobs, len(plan.jobs))
    kernels = Kernels(threads)
    with (
        tempfile.TemporaryDirectory(
            prefix=".run-", dir=plan.folder / EXECUTED, ignore_cleanup_errors=True
        ) as scratch,
        # Unlike an executor's, this pool's threads do not delay the exit after Ctrl-C.
        ThreadPool(at_once) as pool,
    ):
        try:
            return pool.map(
                lambda job: _run_job(job, kernels, Path(scratch), progress), plan.jobs, chunksize=1
            )
        except KeyboardInterrupt:
            progress.interrupted = True
            kernels.kill_all()
            raise


def _run_job(job: Job, kernels: Kernels, scratch: Path, progress: RunProgress) -> Outcome:
    started = time.monotonic()
    bar = progress.begin(job)
    try:
        outcome = Outcome(job, _execute(job, kernels, Path(tempfile.mkdtemp(dir=scratch)), bar))
    except Exception as error:  # one broken notebook must not stop the others
        outcome = Outcome(job, {}, str(error) or type(error).__name__)
    bar.end("broke" if outcome.error else "finished", time.monotonic() - started)
    return outcome


def _execute(job: Job, kernels: Kernels, scratch: Path, bar: JobProgress) -> dict[str, ClaimEntry]:
    draft, log = scratch / "draft.ipynb", scratch / "kernel.log"
    kept = job.folder / EXECUTED / f"{job.notebook.name}.ipynb"
    failed = kept.with_suffix(".failed.ipynb")
    try:
        with kernels.start(scratch, log) as manager:
            executed = papermill.execute_notebook(
                _literal(job.notebook.path),
                _literal(draft),
                job.overrides,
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
                return Results.model_validate_json(results).claims
    raise RuntimeError("the notebook never called report.finish()")


def _literal(path: Path) -> str:
    """papermill treats a path as a format string."""
    return str(path).replace("{", "{{").replace("}", "}}")
