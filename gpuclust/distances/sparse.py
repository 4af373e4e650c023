"""Distances between sparse rows, on the host, as exact as those between dense ones."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import scipy.sparse
from scipy.sparse import csr_array

from gpuclust.data.arrays import Source, require_width
from gpuclust.data.sparse import as_sparse_rows, sparse_peak
from gpuclust.distances.catalogue import METRICS
from gpuclust.distances.metric import Metric, as_metric, as_metric_params, refuse_overflow
from gpuclust.distances.scaling import safe_scale
from gpuclust.distances.space import Space
from gpuclust.ops.portable import Ops
from gpuclust.ops.records import Array
from gpuclust.ops.transfer import to_numpy

# Below this share of |x|^2 + |y|^2, a squared distance has lost too many digits in the product.
_CANCELLED = 1e-5
_ENTRIES_AT_ONCE = 1 << 22
_TEMPORARIES = 4  # arrays of a block's size that computing it takes


@dataclass
class SparseSpace(Space):
    """Columns that most rows fill, such as times, are kept apart and subtracted directly."""

    metric: str
    filled: np.ndarray
    rest: csr_array

    def take(self, rows: np.ndarray) -> Self:
        return replace(self, n=len(rows), filled=self.filled[rows], rest=self.rest[rows])

    def to(self, others: Self) -> Array:
        block = self.ops.empty((self.n, others.n), self.ops.upload(np.empty(0)))
        for rows in self.blocks(np.arange(self.n), _TEMPORARIES * others.n):
            part = self if len(rows) == self.n else self.take(rows)
            distances = _DISTANCES[self.metric](part, others)
            block[int(rows[0]) : int(rows[-1]) + 1, :] = self.ops.upload(distances)
        return block

    def originals(self) -> np.ndarray:
        rest = self.rest
        first: dict[tuple[bytes, ...], int] = {}
        found = np.empty(self.n, np.intp)
        for row, filled in enumerate(self.filled + 0):  # adding zero makes the two zeros one
            own = slice(rest.indptr[row], rest.indptr[row + 1])
            key = filled.tobytes(), rest.indices[own].tobytes(), rest.data[own].tobytes()
            found[row] = first.setdefault(key, row)
        return found


def read_sparse_rows(X: Any, metric: Any, params: Any) -> tuple[Source, Metric]:
    rows = as_sparse_rows(X).astype(np.float64, copy=False)
    given = as_metric_params(params)
    chosen = as_metric(metric, rows.shape[1], given.get("p"), given.get("w"))
    if given.keys() - {"p", "w"} or not _takes_sparse(chosen):
        raise ValueError(sparse_refusal("X"))
    return Source(rows, "X", None), chosen


def read_more_rows(metric: Metric, table: Any, name: str, owner: str) -> Source:
    """`Metric.read`, for sparse rows too."""
    if not scipy.sparse.issparse(table):
        return metric.read(table, name, owner)
    if not _takes_sparse(metric):
        raise TypeError(sparse_refusal(name))
    rows = as_sparse_rows(table)
    require_width(rows.shape[1], metric.width, name, owner)
    return Source(rows, name, None)


def any_sparse(*sources: Source) -> bool:
    return any(scipy.sparse.issparse(source.array) for source in sources)


def sparse_space(rows: csr_array, metric: Metric, ops: Ops) -> SparseSpace:
    return sparse_spaces(metric, ops, Source(rows, "X", None))[0]


def sparse_spaces(
    metric: Metric, ops: Ops, *sources: Source, itemsize: int = 8
) -> list[SparseSpace]:
    """One for each table, sparse or dense, ready to be compared with each other.

    `itemsize` is of the floats that have to hold the distances in the end.
    """
    tables = [_as_csr(source) for source in sources]
    named = list(zip(tables, (source.name for source in sources), strict=True))
    peak = max(sparse_peak(*table) for table in named)
    degree = metric.definition.degree
    scale = 1.0
    if degree:
        refuse_overflow(metric, peak, np.array([metric.width]), itemsize)
        scale = safe_scale(peak)
        tables = [table * scale for table in tables]
    elif metric.name == "cosine":
        tables = [_unit_rows(*table) for table in named]
    else:
        tables = [(table != 0).astype(np.float64) for table in tables]
    rows = csr_array(scipy.sparse.vstack(tables, "csr"))
    rows.eliminate_zeros()
    rows = _without_empty_columns(rows)
    n, d = rows.shape
    filled = np.bincount(rows.indices, minlength=d) > (n / 2 if degree else n)
    parts = rows[:, filled].toarray(), rows[:, ~filled]
    whole = SparseSpace(ops, n, np.empty(0), (1 / scale) ** (degree or 0), metric.name, *parts)
    ends = np.cumsum([table.shape[0] for table in tables])
    return [whole.take(own) for own in np.split(np.arange(n), ends[:-1])]


def _takes_sparse(metric: Metric) -> bool:
    return metric.definition.sparse and metric.weights is None


def sparse_refusal(name: str) -> str:
    *names, last = (own for own in METRICS if METRICS[own].sparse)
    return (
        f"a sparse {name} takes the {', '.join(names)} or {last} metric, with no weights; "
        f"otherwise use {name}.toarray()"
    )


def _as_csr(source: Source) -> csr_array:
    array = source.array if any_sparse(source) else to_numpy(source.array).astype(np.float64)
    return as_sparse_rows(csr_array(array)).astype(np.float64, copy=False)


def _without_empty_columns(rows: csr_array) -> csr_array:
    """With the 32-bit indices that scikit-learn needs. One empty column stays, for `rest`."""
    used, columns = np.unique(rows.indices, return_inverse=True)
    parts = rows.data, columns.astype(np.int32), rows.indptr.astype(np.int32)
    return csr_array(parts, shape=(rows.shape[0], len(used) + 1))


def _unit_rows(rows: csr_array, name: str) -> csr_array:
    peaks = abs(rows).max(axis=1).toarray().ravel()
    if not peaks.all():
        raise ValueError(
            f"row {np.argmin(peaks)} of {name} is all zero, so it has no cosine distance; pass "
            f"only the rows np.unique({name}.nonzero()[0]) and their labels, or use the "
            "euclidean metric"
        )
    rows = _divided(rows, peaks)
    return _divided(rows, np.sqrt(_squared_norms(rows)))


def _divided(rows: csr_array, divisors: np.ndarray) -> csr_array:
    values = rows.data / np.repeat(divisors, np.diff(rows.indptr))
    return csr_array((values, rows.indices, rows.indptr), shape=rows.shape)


def _squared_norms(rows: csr_array) -> np.ndarray:
    return np.asarray(rows.power(2).sum(axis=1))


def _products(x: SparseSpace, y: SparseSpace) -> np.ndarray:
    """SciPy converts the second operand, so that is the smaller. The sums have one order."""
    if x.n < y.n:
        return _products(y, x).T
    return np.asarray((x.rest @ y.rest.T).toarray())


def _mend(squares: np.ndarray, cancelled: np.ndarray, x: csr_array, y: csr_array) -> None:
    """Replace squared distances from the product form by those from direct differences."""
    i, j = np.nonzero(cancelled)
    longest = max(np.diff(rows.indptr).max() for rows in (x, y))
    step = 1 + _ENTRIES_AT_ONCE // (1 + longest)
    for start in range(0, len(i), step):
        pairs = slice(start, start + step)
        squares[i[pairs], j[pairs]] = _squared_norms(x[i[pairs]] - y[j[pairs]])


def _squares(x: SparseSpace, y: SparseSpace) -> np.ndarray:
    from scipy.spatial.distance import cdist

    direct = cdist(x.filled, y.filled, "sqeuclidean")
    sizes = _squared_norms(x.rest)[:, None] + _squared_norms(y.rest)
    squares = sizes - 2 * _products(x, y)
    _mend(squares, direct + squares < _CANCELLED * sizes, x.rest, y.rest)
    return direct + squares


def _manhattan(x: SparseSpace, y: SparseSpace) -> np.ndarray:
    from scipy.spatial.distance import cdist
    from sklearn.metrics.pairwise import manhattan_distances

    return manhattan_distances(x.rest, y.rest) + cdist(x.filled, y.filled, "cityblock")


def _cosine(x: SparseSpace, y: SparseSpace) -> np.ndarray:
    """Half the squared distance of unit vectors. It is exactly 1 if they share no column."""
    squares = 2 - 2 * _products(x, y)
    _mend(squares, squares < 2 * _CANCELLED, x.rest, y.rest)
    return squares / 2


def _jaccard(x: SparseSpace, y: SparseSpace) -> np.ndarray:
    shared = _products(x, y)
    either = np.diff(x.rest.indptr)[:, None] + np.diff(y.rest.indptr) - shared
    return (either - shared) / np.maximum(either, 1)


_DISTANCES = {
    "euclidean": lambda x, y: np.sqrt(_squares(x, y)),
    "sqeuclidean": _squares,
    "manhattan": _manhattan,
    "cosine": _cosine,
    "jaccard": _jaccard,
}
