"""Linear models for scikit-learn, fitted by stochastic mirror descent."""

import math
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np
import scipy.sparse
from scipy.special import log_expit, softmax
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state
from sklearn.utils.extmath import row_norms
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from smdrepro import Constraint, Euclidean, LogisticLoss, Loss, Potential, PowerDecay, SquareLoss
from smdrepro.conditioning import Conditioning
from smdrepro.errors import DivergenceError, DivergenceWarning
from smdrepro.inputs import checks
from smdrepro.inputs.checks import Array
from smdrepro.parts.base import parameter
from smdrepro.results import BatchResult
from smdrepro.runs import run_batch

_ACCEPTED: dict[str, Any] = {"accept_sparse": "csr", "dtype": [np.float64, np.float32]}
_FACTOR = 3.0  # By which the automatic step is searched and lowered.
_PILOT_STEPS = 1000
_SHORTEST_ROUND = 4000  # Steps between looks at the loss.
_N_REDUCTIONS = 4
_MOST_TRIES = 60
# The smallest feature's extent over the largest's, below which a fit is slow, and may stall.
_UNEVEN, _HOPELESS = 1 / 30, 1 / 300


class _Opening(NamedTuple):
    """The first samples of a stream, kept until there are enough to choose a step on."""

    X: Any
    targets: Array
    n_tried: int  # How many of them chose the current step.

    def extended(self, X: Any, targets: Array) -> "_Opening":
        if scipy.sparse.issparse(self.X) or scipy.sparse.issparse(X):
            X = scipy.sparse.vstack([scipy.sparse.csr_array(part) for part in (self.X, X)], "csr")
        else:
            X = np.vstack([self.X, X])
        return _Opening(X, np.concatenate([self.targets, targets], axis=-1), self.n_tried)


class _MirrorDescent(BaseEstimator):
    """Args:
    potential: Decides which of many equally good fits is found. Defaults to `Euclidean()`.
    loss: Defaults to the square loss for regression and the logistic loss for classes.
    constraint: A set for the coefficients.
    step: A number, "exact", or "auto": found by short trials, then lowered at each plateau.
    power_t: The step at sample t is divided by t**power_t.
    max_iter: The most passes over the data.
    tol: The loss has reached a plateau when it falls by less than this fraction. With None,
        every pass is made.
    """

    _default_loss: Loss

    def __init__(
        self,
        potential: Potential | None = None,
        loss: Loss | None = None,
        *,
        constraint: Constraint | None = None,
        step: float | str = "auto",
        power_t: float = 0.0,
        max_iter: int = 2000,
        tol: float | None = 1e-3,
        fit_intercept: bool = True,
        shuffle: bool = True,
        random_state: Any = None,
    ) -> None:
        self.potential, self.loss, self.constraint = potential, loss, constraint
        self.step, self.power_t, self.max_iter, self.tol = step, power_t, max_iter, tol
        self.fit_intercept, self.shuffle, self.random_state = fit_intercept, shuffle, random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _attempt(self, X: Any, targets: Array, step: Any, n_steps: int, **more: Any) -> BatchResult:
        """Go on from the current state, without changing it."""
        power = parameter("power_t", self.power_t, at_least=0)
        with warnings.catch_warnings(action="ignore", category=DivergenceWarning):
            return run_batch(
                X,
                targets,
                potential=self.potential or Euclidean(),
                loss=self.loss or self._default_loss,
                constraint=self.constraint,
                step=step,
                schedule=PowerDecay(power) if power else None,
                n_steps=n_steps,
                order="shuffle" if self.shuffle else "cyclic",
                rng=self._seed,
                intercept=self._intercept_rate,
                resume=self._state,
                **more,
            )

    def _scored(self, X: Any, targets: Array, step: Any, n_steps: int) -> tuple[BatchResult, float]:
        """An attempt, with the mean loss that it suffered."""
        result = self._attempt(X, targets, step, n_steps, record="online_loss", record_at=[n_steps])
        mean = result.history.online_loss.mean() / n_steps
        return result, math.inf if math.isnan(mean) else mean

    def _evened(self, X: Any) -> Conditioning:
        """Rescale uneven features, unless that would change which fit is sought."""
        sizes, psi = self._conditioning.relative_sizes(X), self.potential or Euclidean()
        psi = checks.potential(psi, "potential")
        free = self.constraint is None and {psi.lowest, psi.highest} <= {-math.inf, 0, math.inf}
        if sizes.min() < _UNEVEN and free and X.shape[0] > X.shape[1]:
            return self._conditioning._replace(scale=sizes)
        if sizes.min() < _HOPELESS:
            message = f"the features differ in size by a factor of {1 / sizes.min():.3g}"
            warnings.warn(f"{message}, so the fit may stall: scale them", ConvergenceWarning, 5)
        return self._conditioning

    def _begin(self, X: Any, targets: Array, is_stream: bool = False) -> Any:
        """Forget any earlier fit, and return X as training sees it."""
        self._state: BatchResult | None = None
        self._opening: _Opening | None = None
        self._seed = check_random_state(self.random_state).randint(2**31 - 1)
        self._intercept_rate, self._conditioning = float(bool(self.fit_intercept)), Conditioning()
        self.step_, self.n_iter_ = self._given_step(), 0
        if self.step == "auto":
            # Centring only moves the intercept, and converges far sooner.
            if self.fit_intercept and not scipy.sparse.issparse(X) and X.shape[0] > 1:
                self._conditioning = Conditioning(X.mean(axis=0))
            if not is_stream:  # A stream's first samples may not show the features' sizes.
                self._conditioning = self._evened(X)
            X = self._conditioning.apply(X)
            # A pilot that met a stream's sample twice would favour steps that memorise it.
            n_pilot_steps = min(X.shape[0], _PILOT_STEPS) if is_stream else _PILOT_STEPS

            def pilot(step: float) -> float:
                # The intercept is Euclidean whatever the potential, so its own step stays put.
                self._intercept_rate = (
                    bool(self.fit_intercept) / np.clip(X.shape[1], 10, 100) / step
                )
                return self._scored(X, targets, step, n_pilot_steps)[1]

            self.step_ = _search(pilot, 1 / (float(row_norms(X, squared=True).mean()) or 1.0))
            pilot(self.step_)
        return X

    def _given_step(self) -> float | str:
        if not isinstance(self.step, str):
            return parameter("step", self.step, above=0)
        if self.step not in ("auto", "exact"):
            raise ValueError(f"step must be a number, 'auto' or 'exact', not {self.step!r}")
        return self.step

    def _advance(self, X: Any, targets: Array, n_passes: int, ceiling: float | None) -> float:
        """Make some passes and return their loss. A `ceiling` of None spares measuring it."""
        n_steps = n_passes * X.shape[0]
        for _ in range(_MOST_TRIES):
            if ceiling is None:
                result, loss = self._attempt(X, targets, self.step_, n_steps), math.nan
            else:
                result, loss = self._scored(X, targets, self.step_, n_steps)
            exploded = self.step == "auto" and ceiling is not None and loss > ceiling
            if not (result.diverged.any() or exploded):
                self._state, self.n_iter_ = result, self.n_iter_ + n_passes
                return loss
            if self.step != "auto":
                break
            self.step_ = float(self.step_) / _FACTOR
            ceiling = ceiling and 2 * ceiling  # Lest a loss that no step can lower blocks the way.
        raise DivergenceError(int(result.n_steps.min()), "lower step, or scale the features")

    def _fit(self, X: Any, targets: Array) -> Self:
        max_iter = checks.whole_number("max_iter", self.max_iter, 1)
        tol = None if self.tol is None else parameter("tol", self.tol, at_least=0)
        X, automatic = self._begin(X, targets), self.step == "auto"
        if tol is None and not automatic:
            self._advance(X, targets, max_iter, None)
            return self._publish()
        n_passes, plateaus_left = -(-_SHORTEST_ROUND // X.shape[0]), 1 + _N_REDUCTIONS * automatic
        n_passes = min(n_passes, max(max_iter // 32, 1))
        first = best = self._advance(X, targets, n_passes, math.inf)
        while self.n_iter_ < max_iter and (plateaus_left or tol is None):
            loss = self._advance(X, targets, min(n_passes, max_iter - self.n_iter_), 10 * first)
            # The second term ends a fit whose loss falls towards zero for ever.
            if plateaus_left and best - loss <= (tol or 0) * (abs(best) + 0.1 * abs(first)):
                plateaus_left -= 1
                if plateaus_left:
                    self.step_ = float(self.step_) / _FACTOR
            best = min(best, loss)
        if plateaus_left and tol is not None:
            message = f"the loss was still falling after max_iter={max_iter} passes"
            warnings.warn(f"{message}: raise it, or scale the features", ConvergenceWarning, 3)
        return self._publish()

    def _begin_stream(self, X: Any, targets: Array) -> Any:
        n_samples, centred = X.shape[0], self._begin(X, targets, is_stream=True)
        if self.step == "auto" and n_samples < _PILOT_STEPS:
            self._opening = _Opening(X.copy(), targets.copy(), n_samples)
        return centred

    def _partial_fit(self, X: Any, targets: Array, first: bool) -> Self:
        n_calls, afresh = 0 if first else self.n_iter_, first
        if not first and self._opening is not None:
            self._opening = opening = self._opening.extended(X, targets)
            if afresh := opening.X.shape[0] >= min(2 * opening.n_tried, _PILOT_STEPS):
                X, targets = opening.X, opening.targets
        X = self._begin_stream(X, targets) if afresh else self._conditioning.apply(X)
        self.n_iter_ = n_calls
        seen = 0 if self._state is None else int(self._state.bookmark.n_steps.max())
        if self.step == "auto":  # With no loss to watch, decay like 1 / √t.
            ratio = (_PILOT_STEPS + seen) / (_PILOT_STEPS + seen + X.shape[0])
            self.step_ = float(self.step_) * math.sqrt(ratio)
        else:  # `set_params` may have changed it since the last call.
            self.step_ = self._given_step()
        self._advance(X, targets, 1, None)
        return self._publish()

    def _publish(self) -> Self:
        assert self._state is not None
        self.coef_, self.intercept_ = self._conditioning.undo(self._state.w, self._state.intercept)
        if isinstance(self, RegressorMixin):
            self.coef_ = self.coef_[0]
        return self

    def _activations(self, X: Any) -> Array:
        check_is_fitted(self, "coef_")
        return validate_data(self, X, reset=False, **_ACCEPTED) @ self.coef_.T + self.intercept_


def _search(loss_at: Callable[[float], float], step: float) -> float:
    """Walk up, then down, a ladder of steps while that helps. A flat start needs the walk up."""
    best = loss_at(step)
    for factor in (_FACTOR, 1 / _FACTOR):
        trial = step
        for _ in range(_MOST_TRIES):
            trial *= factor
            loss = loss_at(trial)
            if loss < best:
                step, best = trial, loss
            elif loss > 1.01 * abs(best) or (factor > 1 and loss == math.inf):
                break
    return step


class SMDRegressor(RegressorMixin, _MirrorDescent):
    __doc__ = f"Linear regression by mirror descent.\n\n{_MirrorDescent.__doc__}"
    _default_loss = SquareLoss()

    def fit(self, X: Any, y: Any) -> Self:
        return self._fit(*validate_data(self, X, y, y_numeric=True, **_ACCEPTED))

    def partial_fit(self, X: Any, y: Any) -> Self:
        """Make one pass over these samples, from where the last call left off."""
        first = not hasattr(self, "coef_")
        X, y = validate_data(self, X, y, y_numeric=True, reset=first, **_ACCEPTED)
        return self._partial_fit(X, y, first)

    def predict(self, X: Any) -> Array:
        return self._activations(X)


class SMDClassifier(ClassifierMixin, _MirrorDescent):
    __doc__ = f"A linear classifier, one class against the rest.\n\n{_MirrorDescent.__doc__}"
    _default_loss = LogisticLoss()

    def _signs(self, y: Array, classes: Array) -> Array:
        if len(classes) < 2:
            raise ValueError("y holds only one class, and a classifier needs two or more")
        if len(unknown := np.setdiff1d(y, classes)):
            raise ValueError(f"y holds {unknown}, which are not among the classes {classes}")
        self.classes_ = classes
        positives = classes[1:] if len(classes) == 2 else classes
        return np.where(y == positives[:, None], 1.0, -1.0)

    def fit(self, X: Any, y: Any) -> Self:
        X, y = validate_data(self, X, y, **_ACCEPTED)
        check_classification_targets(y)
        return self._fit(X, self._signs(y, np.unique(y)))

    def partial_fit(self, X: Any, y: Any, classes: Any = None) -> Self:
        """Make one pass over these samples. The first call needs every label in `classes`."""
        first = not hasattr(self, "coef_")
        X, y = validate_data(self, X, y, reset=first, **_ACCEPTED)
        check_classification_targets(y)
        if first and classes is None:
            raise ValueError("classes must be passed on the first call to partial_fit")
        labels = self.classes_ if classes is None else np.unique(classes)
        if not (first or np.array_equal(labels, self.classes_)):
            raise ValueError(f"classes must stay as they were first given: {self.classes_}")
        return self._partial_fit(X, self._signs(y, labels), first)

    def decision_function(self, X: Any) -> Array:
        scores = self._activations(X)
        return scores[:, 0] if len(self.classes_) == 2 else scores

    def predict(self, X: Any) -> Array:
        scores = self.decision_function(X)
        return self.classes_[
            (scores > 0).astype(int) if scores.ndim == 1 else scores.argmax(axis=1)
        ]

    @available_if(lambda self: self.loss in (None, LogisticLoss()))
    def predict_proba(self, X: Any) -> Array:
        scores = self.decision_function(X)
        if scores.ndim == 1:
            scores = np.column_stack([-scores, scores])
        return softmax(log_expit(scores), axis=1)
