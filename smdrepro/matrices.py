"""X as the kernels take it, copied only when they cannot read it where it is."""

import sys
from typing import Any, TypeAlias

import numpy as np

from smdrepro import checks
from smdrepro.kernels.rows import DenseMatrix, SparseMatrix

Matrix: TypeAlias = DenseMatrix | SparseMatrix


def _is_mapped(array: Any) -> bool:
    return isinstance(array, np.memmap) or (
        isinstance(array, np.ndarray) and _is_mapped(array.base)
    )


def _values(name: str, values: Any, dtype: np.dtype[Any]) -> checks.Array:
    array = checks.real_array(name, values)
    readable = array.dtype.isnative and array.dtype.char in "fdbBhHiIlLqQ"
    # The kernels convert as they read, at the price of compiling once more.
    if readable and (array.dtype == np.float32 or _is_mapped(array)):
        dtype = array.dtype
    return checks.floats(name, array, dtype)


def _sparse(name: str, X: Any, dtype: np.dtype[Any]) -> SparseMatrix:
    if X.ndim != 2 or 0 in X.shape or X.shape[1] >= 2**31:
        raise ValueError(f"{name} must have rows, and 1 to 2**31 − 1 columns, not shape {X.shape}")
    rows = X.tocsr()
    try:
        # A new object on the same arrays: SciPy's flags on the old one may be out of date.
        rows = type(rows)((rows.data, rows.indices, rows.indptr), shape=rows.shape)
        rows.check_format()
    except ValueError as error:
        raise ValueError(f"{name} is not a valid sparse matrix: {error}") from error
    if not rows.has_canonical_format:
        rows = rows.copy()
        rows.sum_duplicates()
    values = _values(name, rows.data, dtype) if rows.nnz else np.zeros(1, dtype)
    columns, starts = np.require(rows.indices, np.int32, ["C", "A"]), rows.indptr.astype(np.int64)
    return SparseMatrix(values, columns, starts, X.shape[0])


def checked_matrix(name: str, X: Any, dtype: np.dtype[Any], batched: bool) -> tuple[Matrix, int]:
    """The matrix and its number of columns. Dense values get the shape (runs or 1, n, d)."""
    sparse = sys.modules.get("scipy.sparse")  # Slow to import, and loaded if X needs it.
    if sparse and sparse.issparse(X):
        return _sparse(name, X, dtype), X.shape[1]
    values = _values(name, X, dtype)
    if values.ndim != 2 and not (batched and values.ndim == 3):
        wanted = "(rows, features)" + (" or (runs, rows, features)" if batched else "")
        raise ValueError(f"{name} must have shape {wanted}, not {values.shape}")
    values = values.reshape(-1, *values.shape[-2:])
    n_runs, n_rows, size = values.shape
    return DenseMatrix(values, n_rows * size if n_runs > 1 else 0, n_rows), size


def require_finite_matrix(name: str, matrix: Matrix) -> None:
    if isinstance(matrix, SparseMatrix):
        checks.require_finite(f"{name}.data", matrix.values)
    else:
        checks.require_finite(name, matrix.values if matrix.run_stride else matrix.values[0])


def as_scipy_or_numpy(matrix: Matrix, run: int, size: int) -> Any:
    """One run's matrix, for code outside the kernels."""
    if isinstance(matrix, DenseMatrix):
        return matrix.values[run if matrix.run_stride else 0]
    from scipy.sparse import csr_array

    values = matrix.values[: len(matrix.columns)]
    return csr_array((values, matrix.columns, matrix.starts), shape=(matrix.n_rows, size))
