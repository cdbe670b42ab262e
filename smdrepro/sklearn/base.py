"""What the regressor and the classifier share: their parameters, and the state between calls."""

import warnings
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, is_regressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from smdrepro import Constraint, Euclidean, Loss, Potential
from smdrepro.errors import DivergenceError
from smdrepro.inputs import checks
from smdrepro.inputs.checks import Array
from smdrepro.parts.base import checked_part, parameter, whole_number
from smdrepro.sklearn.automatic import fit_automatically
from smdrepro.sklearn.given_step import GivenStep, Progress
from smdrepro.sklearn.model import Coefficients, Model
from smdrepro.sklearn.rounds import Budget
from smdrepro.sklearn.samples import Samples
from smdrepro.sklearn.stream import Stream

ACCEPTED: dict[str, Any] = {"accept_sparse": "csr", "dtype": [np.float64, np.float32]}
_EUCLIDEAN = Euclidean()


class LinearEstimator(BaseEstimator):
    """Args:
    potential: Decides which of many equally good fits is found. Defaults to `Euclidean()`.
    loss: Defaults to the square loss for regression and the logistic loss for classes.
    constraint: A set for the coefficients.
    step: "auto", which suits the data in any units; a number, for plain steps; or "exact".
    power_t: A step other than "auto" is divided by t**power_t at sample t.
    max_iter: The most passes over the data.
    tol: The loss may end this fraction of the best constant's loss above its least. A given step
        ends when the loss falls by less than this fraction. With None, every pass is made.
    warm_start: `fit` starts from `coef_` and `intercept_`, if there are any.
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
        warm_start: bool = False,
    ) -> None:
        self.potential, self.loss, self.constraint = potential, loss, constraint
        self.step, self.power_t, self.max_iter, self.tol = step, power_t, max_iter, tol
        self.fit_intercept, self.shuffle, self.random_state = fit_intercept, shuffle, random_state
        self.warm_start = warm_start

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _flag(self, name: str) -> bool:
        return checks.flag(name, getattr(self, name))

    def _model(self, size: int) -> Model:
        psi = _EUCLIDEAN if self.potential is None else self.potential
        psi = checks.potential(psi, "potential")
        loss = self._default_loss if self.loss is None else self.loss
        loss = checked_part("loss", loss, Loss, "SquareLoss()")
        region = checks.constraint(self.constraint, psi, size)
        return Model(psi, loss, region, self._flag("fit_intercept"))

    def _model_of(self, samples: Samples) -> Model:
        model = self._model(samples.X.shape[1])
        if model.loss.needs_signs and (abs(samples.targets) != 1).any():
            raise ValueError(f"y must hold only −1 and +1 for {model.loss!r}: use SMDClassifier")
        return model

    def _given_step(self) -> GivenStep | None:
        """None stands for "auto"."""
        power, step = parameter("power_t", self.power_t, at_least=0), self.step
        if not isinstance(step, str):
            step = parameter("step", step, above=0)
        elif step not in ("auto", "exact"):
            raise ValueError(f"step must be a number, 'auto' or 'exact', not {step!r}")
        return None if step == "auto" else GivenStep(step, power, self._flag("shuffle"))

    def _new_seed(self) -> int:
        return int(check_random_state(self.random_state).randint(2**31 - 1))

    def _coefficients(self, samples: Samples) -> Coefficients | None:
        """`coef_` and `intercept_`, which the user may have set."""
        if getattr(self, "coef_", None) is None:
            return None
        shape = len(samples.targets), samples.X.shape[1]
        coef = np.atleast_2d(checks.finite_floats("coef_", self.coef_))
        intercept = np.ravel(checks.finite_floats("intercept_", getattr(self, "intercept_", 0.0)))
        if coef.shape != shape or len(intercept) not in (1, shape[0]):
            raise ValueError(
                f"coef_ and intercept_ have shapes {coef.shape} and {intercept.shape}, but going on"
                f" with this data needs {shape} and {shape[:1]}"
            )
        return Coefficients(coef, np.resize(intercept, shape[0]) * self._flag("fit_intercept"))

    def _remembered(self, model: Model, kind: str) -> Any:
        """What the last call left, unless the parameters that give it meaning have changed."""
        memory = getattr(self, "_memory", {})
        return memory.get(kind) if memory.get("parts") == self._parts(model) else None

    def _parts(self, model: Model) -> tuple[Any, ...]:
        return model.psi, self.constraint, model.fit_intercept

    def _fit(self, samples: Samples) -> Self:
        if not len(samples.weights):
            raise ValueError("the weight of every sample is zero")
        model, given, seed = self._model_of(samples), self._given_step(), self._new_seed()
        tol = None if self.tol is None else parameter("tol", self.tol, at_least=0)
        budget = Budget(whole_number("max_iter", self.max_iter, 1), tol, self._flag("shuffle"))
        start = self._coefficients(samples) if self._flag("warm_start") else None
        if given is None:
            earlier = self._remembered(model, "stream")
            stream, n_passes, complaint = fit_automatically(
                model, samples, start, earlier, budget, seed
            )
            self._publish_stream(model, stream, seed)
        else:
            earlier = self._remembered(model, "run")
            run = Progress.resumed(model, samples, start, earlier).restarted()
            run, n_passes, complaint = given.fit(model, samples, run, budget, seed)
            self._publish(model, run.coefficients, given.step, seed, run=run._asdict())
        self.n_iter_ = n_passes
        if complaint:
            warnings.warn(complaint, ConvergenceWarning, stacklevel=3)
        return self

    def _partial_fit(self, samples: Samples) -> Self:
        model = self._model_of(samples)
        given = self._given_step()
        start = self._coefficients(samples)
        if not len(samples.weights):
            return self
        n_calls = getattr(self, "n_iter_", 0)
        seed = self._memory["seed"] if hasattr(self, "_memory") else self._new_seed()
        if given is None:
            stream = Stream.resumed(model, samples, start, self._remembered(model, "stream"))
            stream.learn(model, samples, self._flag("shuffle"), (seed, n_calls))
            self._publish_stream(model, stream, seed)
        else:
            run = Progress.resumed(model, samples, start, self._remembered(model, "run"))
            run, _ = given.advance(model, samples, run, 1, seed)
            self._publish(model, run.coefficients, given.step, seed, run=run._asdict())
        self.n_iter_ = n_calls + 1
        return self

    def _publish_stream(self, model: Model, stream: Stream, seed: int) -> None:
        step = float(np.mean([tracker.step for tracker in stream.trackers]))
        self._publish(model, stream.coefficients(), step, seed, stream=stream.to_plain_data())

    def _publish(
        self, model: Model, fitted: Coefficients, step: float | str, seed: int, **state: Any
    ) -> None:
        if not all(np.isfinite(array).all() for array in fitted):
            raise DivergenceError(0, "the loss overflows on this data")
        coef = np.clip(fitted.coef, *model.bounds(fitted.coef.shape[1]))  # Rescaling rounds.
        self.coef_ = coef[0] if is_regressor(self) else coef
        self.intercept_ = fitted.intercept.copy()
        self.step_, self._memory = step, {"parts": self._parts(model), "seed": seed, **state}

    def _activations(self, X: Any) -> Array:
        check_is_fitted(self, "coef_")
        return validate_data(self, X, reset=False, **ACCEPTED) @ self.coef_.T + self.intercept_
