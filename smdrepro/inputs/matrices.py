"""X as the kernels take it, copied only when they cannot read it where it is."""

import itertools
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

from smdrepro.engine import card_reductions
from smdrepro.engine.threads import share_out
from smdrepro.inputs import checks
from smdrepro.parts.tables import DenseRows, SparseRows
from smdrepro.simd.card_arrays import CardArray, adopt
from smdrepro.simd.teams import PerRun

type Matrix = DenseRows | SparseRows
# BLAS starts no threads for so many numbers. Its threads would go on spinning during the run.
_BLOCK, _LOWEST_BLOCK = 2**18, 16


def _is_mapped(array: Any) -> bool:
    return isinstance(array, np.memmap) or (
        isinstance(array, np.ndarray) and _is_mapped(array.base)
    )


def _values(name: str, values: Any, dtype: np.dtype[Any]) -> Any:
    if isinstance(values, CardArray) and values.dtype.char in "fd":
        return values
    array = checks.real_array(name, values)
    readable = array.dtype.isnative and array.dtype.char in "fdbBhHiIlLqQ"
    # The kernels convert as they read, at the price of compiling once more.
    if readable and (array.dtype == np.float32 or _is_mapped(array)):
        dtype = array.dtype
    return checks.floats(name, array, dtype)


def _sparse(name: str, X: Any, dtype: np.dtype[Any]) -> SparseRows:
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
    return SparseRows(values, columns, starts)


def checked_matrix(
    name: str, X: Any, dtype: np.dtype[Any], batched: bool, for_gpu: bool = False
) -> tuple[Matrix, int]:
    """The matrix and its number of columns. Dense values get the shape (runs or 1, n, d)."""
    if for_gpu and hasattr(X, "__cuda_array_interface__"):
        X = adopt(X)
    elif isinstance(X, CardArray):
        X = np.asarray(X)
    sparse = sys.modules.get("scipy.sparse")  # Slow to import, and loaded if X needs it.
    if sparse and sparse.issparse(X):
        return _sparse(name, X, dtype), X.shape[1]
    values = _values(name, X, dtype)
    if values.ndim != 2 and not (batched and values.ndim == 3):
        wanted = "(rows, features)" + (" or (runs, rows, features)" if batched else "")
        raise ValueError(f"{name} must have shape {wanted}, not {values.shape}")
    values = values.reshape(-1, *values.shape[-2:])
    return DenseRows(PerRun(values)), values.shape[2]


def require_finite_matrix(name: str, matrix: Matrix) -> None:
    if isinstance(matrix, SparseRows):
        checks.require_finite(f"{name}.data", matrix.values)
    else:
        values = matrix.array.values
        if isinstance(values, CardArray):
            if np.isfinite(squared_lengths(matrix)).all():
                return
            values = np.asarray(values)
        checks.require_finite(name, values if len(values) > 1 else values[0])


def squared_lengths(matrix: Matrix) -> checks.Array:
    """‖x‖² of each row, with shape (runs or 1, n)."""
    with np.errstate(over="ignore"):
        if isinstance(matrix, DenseRows):
            values = matrix.array.values
            if isinstance(values, CardArray):
                return card_reductions.squared_lengths(values)
            return np.einsum("bij,bij->bi", values, values, dtype=np.float64)
        squares = np.append(np.square(matrix.values[: len(matrix.columns)], dtype=np.float64), 0)
    return np.where(np.diff(matrix.starts), np.add.reduceat(squares, matrix.starts[:-1]), 0)[None]


def column_sums(values: checks.Array) -> checks.Array:
    """Of each run's matrix. A product with ones is several times quicker than NumPy's sum."""
    n_runs, n_rows, size = values.shape
    height = min(max(_BLOCK // size, _LOWEST_BLOCK), n_rows)
    ones, depth = np.ones(height), max(_BLOCK // (height * size), 1)
    sums = np.empty((-(-n_rows // height), n_runs, size))

    def add_up(corner: tuple[int, int]) -> Iterator[None]:
        runs, line = slice(corner[0], corner[0] + depth), corner[1]
        block = values[runs, line * height : (line + 1) * height]
        with np.errstate(all="ignore"):  # Only `dot` frees the GIL for a single product.
            weights = ones[: block.shape[1]]
            sums[line, runs] = np.dot(weights, block[0]) if len(block) == 1 else weights @ block
        yield

    share_out(add_up, itertools.product(range(0, n_runs, depth), range(len(sums))))
    with np.errstate(all="ignore"):
        return sums.sum(axis=0)
