"""Plain mirror descent on the data as it is, with a step that the user gives."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from smdrepro import DivergenceError, PowerDecay
from smdrepro.engine.on_cpu import run_on_cpu
from smdrepro.engine.stability import ALARM_FACTOR, run_and_judge
from smdrepro.inputs.checks import Array
from smdrepro.kernels.job import DIVERGED, HOW, WHEN
from smdrepro.kernels.step_rules import Descent, ExactStep
from smdrepro.parts.orders import Cyclic, Shuffled, drawn_keys
from smdrepro.simd.teams import PerRun
from smdrepro.sklearn.descent import plan_for, start_at
from smdrepro.sklearn.local_loss import LocalLoss, complaint_of
from smdrepro.sklearn.model import Coefficients, Model, Point
from smdrepro.sklearn.objective import Objective
from smdrepro.sklearn.rounds import Budget
from smdrepro.sklearn.samples import Samples
from smdrepro.sklearn.step_rules import WeightedSample

_SHORTEST_ROUND = 4000  # Steps between looks at the loss.


class Progress(NamedTuple):
    """Each array has an axis of models first."""

    w: Array
    intercept: Array
    dual: Array
    n_steps: int = 0
    n_passes: int = 0

    @classmethod
    def resumed(
        cls, model: Model, samples: Samples, start: Coefficients | None, data: dict[str, Any] | None
    ) -> Self:
        """From `_asdict`, if there is any, and at the coefficients `start`, if any."""
        earlier = None
        if start is None:
            points = [model.start(samples.X.shape[1], 0.0)] * len(samples.targets)
        else:
            earlier = cls(**data) if data and data["w"].shape == start.coef.shape else None
            points = [
                model.point(coef, intercept, earlier.point(k) if earlier else None)
                for k, (coef, intercept) in enumerate(zip(*start, strict=True))
            ]
        w, intercept, dual = map(np.array, zip(*points, strict=True))
        return cls(w, intercept, dual, *(earlier[3:] if earlier else ()))

    @property
    def coefficients(self) -> Coefficients:
        return Coefficients(self.w, self.intercept)

    def point(self, k: int) -> Point:
        return Point(self.w[k], self.intercept[k], self.dual[k])

    def restarted(self) -> Self:
        return self._replace(n_steps=0, n_passes=0)


@dataclass(frozen=True)
class GivenStep:
    step: float | str  # Or "exact".
    power: float
    shuffle: bool

    def fit(
        self, model: Model, samples: Samples, run: Progress, budget: Budget, seed: int
    ) -> tuple[Progress, int, str | None]:
        """The fit, the passes made, and how it falls short, if it does."""
        max_iter, tol = budget.max_iter, budget.tol
        if tol is None:
            return self.advance(model, samples, run, max_iter, seed)[0], max_iter, None
        at_once = min(math.ceil(_SHORTEST_ROUND / len(samples.weights)), max(max_iter // 32, 1))
        run, first = self.advance(model, samples, run, at_once, seed, adds_losses=True)
        best, is_level = first, False
        while run.n_passes < max_iter and not is_level:
            n_passes = min(at_once, max_iter - run.n_passes)
            run, loss = self.advance(model, samples, run, n_passes, seed, adds_losses=True)
            # The second term ends a fit whose loss falls towards zero for ever.
            is_level, best = best - loss <= tol * (abs(best) + 0.1 * abs(first)), min(best, loss)
        shortfall, complaint = _shortfall(model, samples, run, 10 * tol), None
        if not shortfall <= 10 * tol:
            remedy = "change step" if is_level else "raise max_iter"
            complaint = complaint_of(run.n_passes, shortfall, f"{remedy}, or use step='auto'")
        return run, run.n_passes, complaint

    def advance(
        self,
        model: Model,
        samples: Samples,
        run: Progress,
        n_passes: int,
        seed: int,
        adds_losses: bool = False,
    ) -> tuple[Progress, float]:
        """Make some passes. With `adds_losses`, also return the mean loss that they suffered."""
        X, targets, weights = samples
        n_models, n_rows = targets.shape
        if is_exact := self.step == "exact":
            _require_equations(model, X.shape[1])
        carried = {"intercept": run.intercept, "loss": np.zeros(n_models)}
        plan = plan_for(
            model,
            X,
            targets,
            (Shuffled if self.shuffle else Cyclic)(n_rows),
            start_at(run.dual, run.n_steps, run.n_passes * n_rows, **carried),
            step=PerRun(np.array([1.0 if is_exact else self.step])),
            schedule=PowerDecay(self.power) if self.power else None,
            estimate=WeightedSample(None if (weights == 1).all() else weights.copy(), adds_losses),
            rule=ExactStep() if is_exact else Descent(),
            intercept_rate=1.0 if model.fit_intercept else None,
        )
        can_blow_up = model.loss.steepest == math.inf and not is_exact
        alarm = ALARM_FACTOR * float(abs(targets).max()) if can_blow_up else None
        job = plan.job._replace(keys=PerRun(drawn_keys(seed, n_models)), alarm=alarm)
        plan = plan._replace(job=job, n_steps=n_passes * n_rows)
        state = run_and_judge(plan, run_on_cpu, lambda n_steps: None)
        status = state.status.values
        if (diverged := status[:, HOW] == DIVERGED).any():
            remedy = "lower step, scale the features, or use step='auto'"
            raise DivergenceError(int(status[diverged, WHEN].min()), remedy)
        intercept, losses = (state.carried[name].values for name in carried)
        counts = run.n_steps + plan.n_steps, run.n_passes + n_passes
        run = Progress(state.primal.values, intercept, state.dual.values, *counts)
        return run, losses.mean() / plan.n_steps


def _require_equations(model: Model, size: int) -> None:
    is_free = model.region.is_box and np.isinf(model.region.bounds(size)).all()
    if model.fit_intercept or not (model.loss.is_quadratic and is_free):
        raise ValueError(
            "step='exact' solves each equation xᵀw = y, so it needs the square loss, no constraint"
            " and fit_intercept=False"
        )


@np.errstate(all="ignore")
def _shortfall(model: Model, samples: Samples, run: Progress, enough: float) -> float:
    weights = samples.weights / samples.weights.mean()
    worst = 0.0
    for k, y in enumerate(samples.targets):
        objective = Objective(model, samples.X, y, weights, model.best_constant(y, weights))
        local = LocalLoss(objective, run.point(k))
        found = local.shortfall(local.goal(enough), from_glimpse=True).found
        worst = max(worst, local.relative(found))
    return worst
