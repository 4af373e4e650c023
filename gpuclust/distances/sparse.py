"""Distances between sparse rows, as exact as those between dense ones."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_array

from gpuclust.data.arrays import Source
from gpuclust.data.sparse import as_sparse_rows, sparse_peak
from gpuclust.distances.metric import Metric, as_metric
from gpuclust.distances.scaling import safe_scale
from gpuclust.distances.space import Space
from gpuclust.ops.portable import Ops
from gpuclust.ops.records import Array

# Below this share of |x|^2 + |y|^2, a squared distance has lost too many digits in the product.
_CANCELLED = 1e-5
_ENTRIES_AT_ONCE = 1 << 22


@dataclass
class SparseSpace(Space):
    """Columns that most rows fill, such as times, are kept apart and subtracted directly."""

    metric: str
    filled: np.ndarray
    rest: csr_array

    def take(self, rows: np.ndarray) -> Self:
        return replace(self, n=len(rows), filled=self.filled[rows], rest=self.rest[rows])

    def to(self, others: Self) -> Array:
        from scipy.spatial.distance import cdist
        from sklearn.metrics.pairwise import manhattan_distances

        if self.metric == "manhattan":
            block = manhattan_distances(self.rest, others.rest)
            return self.ops.upload(block + cdist(self.filled, others.filled, "cityblock"))
        if self.metric not in ("euclidean", "cosine"):
            raise NotImplementedError(f"there is no sparse form of the {self.metric} metric")
        squares = cdist(self.filled, others.filled, "sqeuclidean")
        _add_squared_distances(squares, self.rest, others.rest)
        # For unit vectors, 1 - cos is half the squared distance.
        return self.ops.upload(squares / 2 if self.metric == "cosine" else np.sqrt(squares))


def read_sparse_rows(X: Any, metric: Any, params: Any) -> tuple[Source, Metric]:
    rows = as_sparse_rows(X).astype(np.float64, copy=False)
    chosen = as_metric(metric, rows.shape[1])
    weighted = any(value is not None for value in (params or {}).values())
    if weighted or not chosen.definition.sparse:
        raise ValueError(
            "a sparse X takes the euclidean, cosine or manhattan metric, with no weights; "
            "otherwise use X.toarray()"
        )
    return Source(rows, "X", None), chosen


def sparse_space(rows: csr_array, metric: Metric, ops: Ops) -> SparseSpace:
    """The distances are computed on the host."""
    scale = safe_scale(sparse_peak(rows))
    rows = _without_empty_columns(rows)
    if metric.name == "cosine":
        rows = _unit_rows(rows)
        scale = 1.0
    else:
        rows = rows * scale
    n, d = rows.shape
    filled = np.bincount(rows.indices, minlength=d) > n / 2
    parts = rows[:, filled].toarray(), rows[:, ~filled]
    return SparseSpace(ops, n, np.empty(0), 1 / scale, metric.name, *parts)


def _without_empty_columns(rows: csr_array) -> csr_array:
    """With the 32-bit indices that scikit-learn needs. One empty column stays, for `rest`."""
    used, columns = np.unique(rows.indices, return_inverse=True)
    parts = rows.data, columns.astype(np.int32), rows.indptr.astype(np.int32)
    return csr_array(parts, shape=(rows.shape[0], len(used) + 1))


def _unit_rows(rows: csr_array) -> csr_array:
    peaks = abs(rows).max(axis=1).toarray().ravel()
    if not peaks.all():
        raise ValueError(
            f"row {np.argmin(peaks)} of X is all zero, so it has no cosine distance; pass only the "
            "rows np.unique(X.nonzero()[0]) and their labels, or use the euclidean metric"
        )
    rows = _divided(rows, peaks)
    return _divided(rows, np.sqrt(_squared_norms(rows)))


def _divided(rows: csr_array, divisors: np.ndarray) -> csr_array:
    values = rows.data / np.repeat(divisors, np.diff(rows.indptr))
    return csr_array((values, rows.indices, rows.indptr), shape=rows.shape)


def _squared_norms(rows: csr_array) -> np.ndarray:
    return np.asarray(rows.power(2).sum(axis=1))


def _add_squared_distances(squares: np.ndarray, left: csr_array, right: csr_array) -> None:
    """By the product form, and by direct differences for the pairs in which it cancels."""
    sizes = _squared_norms(left)[:, None] + _squared_norms(right)
    own = sizes - 2 * (left @ right.T).toarray()
    i, j = np.nonzero(squares + own < _CANCELLED * sizes)
    longest = max(np.diff(rows.indptr).max() for rows in (left, right))
    step = 1 + _ENTRIES_AT_ONCE // (1 + longest)
    for start in range(0, len(i), step):
        pairs = slice(start, start + step)
        own[i[pairs], j[pairs]] = _squared_norms(left[i[pairs]] - right[j[pairs]])
    squares += own
