"""What `run` and `run_batch` return."""

from dataclasses import dataclass, field, fields, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from smdrepro.engine.outcome import Moments, Outcome
from smdrepro.inputs.arguments import SETTINGS
from smdrepro.inputs.axes import is_list_of_parts
from smdrepro.inputs.checks import Array
from smdrepro.inputs.matrices import require_finite_matrix
from smdrepro.inputs.request import Request
from smdrepro.inputs.start import Bookmark
from smdrepro.kernels.job import CONVERGED, DIVERGED, HOW, WHEN
from smdrepro.simd.card_arrays import CardArray, Unread, to_card, to_host


@dataclass(frozen=True)
class History:
    """The records of a run, or with a leading axis of a batch. What was not asked for is None.

    Entry k describes the run after t = steps[k] updates. Write w_0 for the start.
    """

    steps: Array
    iterates: Any = None  # w_t
    average: Any = None  # The mean of w_0 … w_{t−1}, where the gradients were taken.
    loss: Any = None  # The mean loss of w_t over all rows, or over a stream's population.
    online_loss: Any = None  # The sum of each step's loss before its update.
    regret: Any = None  # That sum, less the comparator's on the same samples.
    bound: Any = None  # The theorem's bound on the regret.
    divergence: Any = None  # D_ψ(reference, w_t)
    comparator: Any = None
    squared_error: Any = None  # ‖w_t − reference‖²
    n_runs: Any = None  # In a summary, how many runs each entry covers.

    @property
    def records(self) -> dict[str, Array]:
        """Those that were asked for, by name."""
        names = (x.name for x in fields(self) if x.name not in ("steps", "comparator", "n_runs"))
        return {name: getattr(self, name) for name in names if getattr(self, name) is not None}

    def of_run(self, run: int, n_steps: int) -> History:
        """One run of a batch, up to the step at which it ended."""
        count = self.steps.searchsorted(n_steps, side="right")
        kept = {name: values[run, :count] for name, values in self.records.items()}
        comparator = None if self.comparator is None else self.comparator[run]
        return History(self.steps[:count], **kept, comparator=comparator)


def _columns(name: str, values: Array, n_axes: int) -> dict[str, Array]:
    """A record as flat columns: one, or for a vector one for each coordinate."""
    values = np.asarray(values)
    if values.ndim == n_axes:
        return {name: values.ravel()}
    return {f"{name}_{j}": values[..., j].ravel() for j in range(values.shape[-1])}


def _frame(*groups: dict[str, Any]) -> Any:
    import pandas

    return pandas.DataFrame({name: values for group in groups for name, values in group.items()})


@dataclass(frozen=True)
class Result:
    """One run. Pass it as `resume=` to go on from here."""

    w: Array
    dual: Array  # z = ∇ψ(w), the state from which w is derived.
    intercept: float
    n_steps: int  # Taken in this call.
    converged: bool  # Whether it stopped at the tolerance.
    history: Any  # A `History`, if anything was recorded.
    bookmark: Bookmark = field(repr=False)

    @property
    def step(self) -> Any:
        """The step size that was given or chosen."""
        return self.bookmark.settings.get("step")

    def to_frame(self) -> Any:
        """The history as a pandas table, with a row for each time `t`."""
        if self.history is None:
            raise ValueError("to_frame needs records: pass record= to run")
        records = self.history.records.items()
        return _frame({"t": self.history.steps}, *(_columns(name, x, 1) for name, x in records))


@dataclass(frozen=True)
class BatchResult:
    """Like `Result`, with a leading axis of runs. A run that diverged has NaN weights."""

    w: Array
    dual: Array
    intercept: Array
    n_steps: Array
    converged: Array
    diverged: Array
    history: Any  # With `summarise`, the mean over the runs that did not diverge.
    bookmark: Bookmark = field(repr=False)
    history_std: Any = None  # With `summarise`, their standard deviation.
    varied: Any = field(default=None, repr=False)  # By name, the parameters that were swept.

    @property
    def step(self) -> Any:
        """The step size that was given or chosen: one for all runs, or one for each."""
        return self.bookmark.settings.get("step")

    def __getstate__(self) -> dict[str, Any]:
        return {x.name: getattr(self, x.name) for x in fields(self)}

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            """A GPU's dual variable is fetched when it is first read."""
            if name != "dual" or "_unread_dual" not in vars(self):
                raise AttributeError(f"'BatchResult' object has no attribute {name!r}")
            return self._unread_dual.read()

    @property
    def n_diverged(self) -> int:
        return int(self.diverged.sum())

    def to_frame(self) -> Any:
        """A tidy pandas table, with a column for each thing that varies.

        It has a row for each run and time `t`, for each time in a summary, or without records
        for each run. A vector takes a column for each coordinate.
        """
        history = self.history
        if self.history_std is not None:
            spreads = {f"{name}_std": x for name, x in self.history_std.records.items()}
            columns = (_columns(name, x, 1) for name, x in (history.records | spreads).items())
            return _frame({"t": history.steps, "n_runs": history.n_runs}, *columns)
        runs = _frame(
            {"run": np.arange(len(self.w))}, self.varied or {}, {"diverged": self.diverged}
        )
        if history is None:
            ends = {
                "converged": self.converged,
                "n_steps": self.n_steps,
                "intercept": self.intercept,
            }
            return _frame(runs, ends, _columns("w", self.w, 1))
        repeated = runs.loc[runs.index.repeat(len(history.steps))].reset_index(drop=True)
        columns = (_columns(name, x, 2) for name, x in history.records.items())
        return _frame(repeated, {"t": np.tile(history.steps, len(runs))}, *columns)


def collect(request: Request, outcome: Outcome) -> BatchResult:
    state, dtype = outcome.state, np.dtype(request.given.dtype)
    how, n_steps = state.status.values[:, HOW], state.status.values[:, WHEN].copy()
    dual, w, diverged = state.dual.values, state.primal.values, how == DIVERGED
    has_intercept = "intercept" in state.carried
    intercept = state.carried["intercept"].values if has_intercept else np.zeros(len(w), dtype)
    taken = n_steps
    if np.count_nonzero(diverged):
        taken = np.where(diverged, n_steps.max(), n_steps)
        if not request.samples.streams:
            require_finite_matrix("X", request.samples.source.rows)
        w[diverged] = dual[diverged] = intercept[diverged] = np.nan
    history = spread = None
    if request.plan.job.records:
        steps, before = request.plan.job.times[:-1], request.n_recorded_before
        steps = steps + before if before else steps  # A copy can cost as much as the run.
        comparator = request.comparator
        if comparator is not None:
            comparator = np.repeat(comparator.astype(dtype), len(w) // len(comparator), axis=0)
        if outcome.summary is None:
            records = _valid_records(request, outcome, n_steps - diverged)
            history = History(steps, **records, comparator=comparator)
        else:
            history, spread = _summaries(steps, outcome.summary, comparator)
    bookmark = _bookmark(request, outcome, taken)
    w = w.astype(dtype, copy=False)
    return BatchResult(
        w,
        dual,
        intercept,
        n_steps,
        how == CONVERGED,
        diverged,
        history,
        bookmark,
        spread,
        request.varied,
    )


def placed(batch: BatchResult, card: int | None) -> BatchResult:
    """A GPU's results, with the weights and records on this card, or else on the host."""
    per_run = batch.history is not None and batch.history_std is None
    arrays = {"w": batch.w, "records": batch.history.records if per_run else {}}
    waits = card is None and isinstance(batch.dual, CardArray) and batch.dual is not batch.w
    arrays["dual"] = None if waits else batch.dual
    arrays = to_host(arrays) if card is None else to_card(card, arrays)
    history = batch.history and replace(batch.history, **arrays["records"])
    moved = replace(batch, w=arrays["w"], dual=arrays["dual"], history=history)
    if waits:
        del vars(moved)["dual"]
        vars(moved)["_unread_dual"] = Unread(batch.dual)
    return moved


def _valid_records(request: Request, outcome: Outcome, last_valid: Array) -> dict[str, Array]:
    """Run b's records after step last_valid[b] become NaN."""
    times, records = request.plan.job.times[:-1], outcome.state.records
    if last_valid.min() < times[-1]:
        for array in records.values():
            array.values[times > last_valid[:, None]] = np.nan
    return {
        name: array.values.astype(request.given.dtype, copy=False)
        for name, array in records.items()
    }


@np.errstate(all="ignore")
def _summaries(
    steps: Array, summary: dict[str, Moments], comparator: Any
) -> tuple[History, History]:
    means = {name: np.where(x.n_runs > 0, x.mean, np.nan) for name, x in summary.items()}
    spreads = {name: np.sqrt(x.squares / x.n_runs) for name, x in summary.items()}
    n_runs = next(iter(summary.values())).n_runs.ravel()
    history = History(steps, **means, comparator=comparator, n_runs=n_runs)
    return history, History(steps, **spreads, n_runs=n_runs)


def _bookmark(request: Request, outcome: Outcome, taken: Array) -> Bookmark:
    given, job, samples = request.given, request.plan.job, request.samples
    # Copies, since the caller may go on to change the arrays and lists that were passed.
    settings = {name: getattr(given, name) for name in SETTINGS}
    for name, value in settings.items():
        if hasattr(value, "__len__") and not isinstance(value, (str, np.dtype, type)):
            settings[name] = list(value) if is_list_of_parts(value) else np.array(value)
    if not isinstance(given.step, str):
        steps = outcome.steps
        is_common = len(steps) == 1 or not np.count_nonzero(steps != steps[0])
        settings["step"] = float(steps[0]) if is_common else steps
    drawn = job.start.n_samples.values + taken * job.algorithm.estimate.size
    n_passes = drawn // samples.period
    return Bookmark(
        settings,
        job.start.n_steps.values + taken,
        n_passes,
        drawn - n_passes * samples.period,  # NumPy's remainder is many times slower.
        samples.period,
        job.keys.values if samples.is_random else None,
        {name: array.values for name, array in outcome.state.carried.items()},
        request.n_recorded_before + taken if job.records else None,
        request.comparator if request.comparator is None else request.comparator.copy(),
        None if samples.streams else samples.source.n_rows,
    )
