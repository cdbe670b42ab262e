"""Linear models for scikit-learn, fitted by stochastic mirror descent."""

from smdrepro.sklearn.estimators import SMDClassifier, SMDRegressor

__all__ = ["SMDClassifier", "SMDRegressor"]

# A pickle then names them by their public path.
SMDClassifier.__module__ = SMDRegressor.__module__ = __name__
