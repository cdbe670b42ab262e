"""The regressor and the classifier."""

from typing import Any, Self

import numpy as np
from scipy.special import log_expit, softmax
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import validate_data

from smdrepro import Constraint, LogisticLoss, Loss, Potential, SquareLoss
from smdrepro.inputs.checks import Array
from smdrepro.sklearn.base import ACCEPTED, LinearEstimator
from smdrepro.sklearn.samples import Samples, checked_weights


class SMDRegressor(RegressorMixin, LinearEstimator):
    __doc__ = f"Linear regression by mirror descent.\n\n{LinearEstimator.__doc__}"
    _default_loss = SquareLoss()

    def _samples(self, X: Any, y: Any, sample_weight: Any, reset: bool) -> Samples:
        X, y = validate_data(self, X, y, y_numeric=True, reset=reset, **ACCEPTED)
        return Samples.weighted(X, y[None], checked_weights(sample_weight, len(y)))

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        return self._fit(self._samples(X, y, sample_weight, reset=True))

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Make one pass over these samples, starting from `coef_` and `intercept_`."""
        is_first = not hasattr(self, "n_iter_")
        return self._partial_fit(self._samples(X, y, sample_weight, reset=is_first))

    def predict(self, X: Any) -> Array:
        return self._activations(X)


class SMDClassifier(ClassifierMixin, LinearEstimator):
    __doc__ = f"""A linear classifier, one class against the rest.

    {LinearEstimator.__doc__}class_weight: A dict from labels to weights, or "balanced".
    """
    _default_loss = LogisticLoss()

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
        class_weight: dict[Any, float] | str | None = None,
    ) -> None:
        super().__init__(potential, loss, constraint=constraint, step=step, power_t=power_t)
        self.max_iter, self.tol, self.warm_start = max_iter, tol, warm_start
        self.fit_intercept, self.shuffle, self.random_state = fit_intercept, shuffle, random_state
        self.class_weight = class_weight

    def _samples(self, X: Any, y: Array, classes: Array, sample_weight: Any) -> Samples:
        if len(classes) < 2:
            raise ValueError("y holds only one class, and a classifier needs two or more")
        if not (is_known := np.isin(y, classes)).all():
            unknown = np.unique(y[~is_known])
            raise ValueError(f"y holds {unknown}, which are not among the classes {classes}")
        weights = checked_weights(sample_weight, len(y))
        if self.class_weight is not None:
            labels = np.searchsorted(classes, y)
            weights = weights * self._class_weights(classes, np.bincount(labels, weights))[labels]
        positives = classes[1:] if len(classes) == 2 else classes
        return Samples.weighted(X, np.where(y == positives[:, None], 1.0, -1.0), weights)

    def _class_weights(self, classes: Array, totals: Array) -> Array:
        if isinstance(self.class_weight, dict):
            weights = compute_class_weight(self.class_weight, classes=classes, y=classes)
            if not (np.isfinite(weights) & (weights >= 0)).all():
                raise ValueError(
                    f"class_weight must be finite and not negative: {self.class_weight}"
                )
            return weights
        if not (isinstance(self.class_weight, str) and self.class_weight == "balanced"):
            raise ValueError(
                f"class_weight must be a dict or 'balanced', not {self.class_weight!r}"
            )
        return totals.sum() / len(classes) / np.where(totals > 0, totals, np.inf)

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        X, y = validate_data(self, X, y, **ACCEPTED)
        check_classification_targets(y)
        classes = np.unique(y)
        self._fit(self._samples(X, y, classes, sample_weight))
        self.classes_ = classes
        return self

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Make one pass over these samples. The first call needs every label in `classes`."""
        is_first = not hasattr(self, "classes_")
        X, y = validate_data(self, X, y, reset=is_first, **ACCEPTED)
        check_classification_targets(y)
        if is_first and classes is None:
            raise ValueError("classes must be passed on the first call to partial_fit")
        labels = self.classes_ if classes is None else np.unique(classes)
        if not (is_first or np.array_equal(labels, self.classes_)):
            raise ValueError(f"classes must stay as they were first given: {self.classes_}")
        if isinstance(self.class_weight, str) and self.class_weight == "balanced":
            raise ValueError(
                "class_weight='balanced' needs all the data: for partial_fit, pass a dict, such as"
                " one from sklearn.utils.compute_class_weight"
            )
        self._partial_fit(self._samples(X, y, labels, sample_weight))
        self.classes_ = labels
        return self

    def decision_function(self, X: Any) -> Array:
        scores = self._activations(X)
        return scores[:, 0] if len(self.classes_) == 2 else scores

    def predict(self, X: Any) -> Array:
        scores = self.decision_function(X)
        chosen = (scores > 0).astype(int) if scores.ndim == 1 else scores.argmax(axis=1)
        return self.classes_[chosen]

    @available_if(lambda self: self.loss in (None, LogisticLoss()))
    def predict_proba(self, X: Any) -> Array:
        scores = self.decision_function(X)
        if scores.ndim == 1:
            scores = np.column_stack([-scores, scores])
        return softmax(log_expit(scores), axis=1)
