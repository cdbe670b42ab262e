"""Changes of features that let one step size suit them all, for the scikit-learn estimators."""

from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import issparse

from smdrepro.inputs.checks import Array


class Conditioning(NamedTuple):
    """Training sees (x − centre) / scale. None leaves that part out."""

    centre: Array | None = None
    scale: Array | None = None

    def apply(self, X: Any) -> Any:
        if self.centre is not None:
            X = np.asarray(X - self.centre)
        if self.scale is None:
            return X
        return X.multiply(1 / self.scale).tocsr() if issparse(X) else X / self.scale

    def undo(self, w: Array, intercept: Array) -> tuple[Array, Array]:
        """New arrays, which give the same predictions on the original features."""
        w = w.copy() if self.scale is None else w / self.scale
        return w, intercept.copy() if self.centre is None else intercept - w @ self.centre

    def relative_sizes(self, X: Any) -> Array:
        """Each feature's extent over the largest, or 1 for a feature that has none.

        A standard deviation would take a rare feature for a small one.
        """
        ends = [X.min(axis=0), X.max(axis=0)]
        low, high = (np.ravel(end.toarray() if issparse(X) else end) for end in ends)
        peak = np.maximum(-low, high)
        extent = peak if self.centre is None else high - low
        varies = extent > 16 * np.finfo(X.dtype).eps * peak
        return np.divide(extent, extent.max(), out=np.ones(len(extent)), where=varies)
