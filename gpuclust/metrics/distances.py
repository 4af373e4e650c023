"""Distances between rows."""

import math
from typing import Any

import numpy as np
import scipy.sparse

from gpuclust.data.arguments import check_jobs
from gpuclust.data.memory import require_gpu_memory, require_memory
from gpuclust.distances.catalogue import metric_name, takes_sparse_rows
from gpuclust.distances.metric import keyword_params, learn_metric, prepare, refuse_metric_params
from gpuclust.distances.objects import is_object_metric, read_objects
from gpuclust.distances.precomputed import as_distances, distances_to_fitted
from gpuclust.distances.sparse import (
    read_more_rows,
    read_sparse_rows,
    sparse_refusal,
    sparse_spaces,
)
from gpuclust.ops.choice import back_end
from gpuclust.ops.host import free_host_memory
from gpuclust.ops.records import Array
from gpuclust.ops.transfer import to_kind_of

# Copying one distance back from a GPU takes about as long as this many columns do on the CPU.
_COLUMNS_PER_COPY = 32


def pairwise_distances(
    X: Any,
    Y: Any = None,
    metric: Any = "euclidean",
    *,
    p: float | None = None,
    w: Any = None,
    categorical: Any = None,
    ordinal: Any = None,
    asymmetric: Any = None,
    device: str = "auto",
    squared: bool = False,
    n_jobs: int | None = None,
    ensure_all_finite: bool | str = True,
    X_norm_squared: Any = None,
    Y_norm_squared: Any = None,
    **metric_params: Any,
) -> Array:
    """The distance from each row of X to each row of Y, by direct differences.

    Parameters
    ----------
    X : array, sparse array or data frame of shape (n, d)
    Y : array, sparse array or data frame of shape (m, d), default X
        If both are frames, columns are matched by name. Sparse rows are compared on the host.
    metric : str or callable
        A metric of the manual's table, such as euclidean, manhattan, cosine or jaccard, in SciPy's
        or scikit-learn's spelling; or gower, for tables of numbers and categories with missing
        values. What a metric learns, such as Gower's ranges, it learns from X and Y together.
        With levenshtein, X and Y list strings or sequences of symbols; with a function of two
        objects, any objects. Both run on the host, and give NumPy's float64. So do nan_correlation
        and nan_spearman, which skip blanks pair by pair. With "precomputed", X itself is returned.
    p : float, default 2
        The order of the minkowski metric.
    w : array of shape (d,), optional
        Column weights, as in SciPy: the weighted Euclidean distance is sqrt(sum(w (x - y)^2)).
    categorical, ordinal, asymmetric : lists of column names or positions, optional
        For gower: columns that only match or differ, beyond those of text, category or boolean
        type; columns compared by rank, beyond ordered categoricals; and columns of 0 and 1 in
        which two zeros say nothing.
    device : {"auto", "cpu", "cuda", "cuda:N"}
    squared : bool
        For euclidean, the same as the metric sqeuclidean.
    n_jobs, ensure_all_finite, X_norm_squared, Y_norm_squared
        scikit-learn's. They are checked, and have no effect: the metric decides about blanks.
    **metric_params
        Any other argument that the metric takes.

    Returns
    -------
    array of shape (n, m)
        Of X's kind; float32 if the input is, and otherwise float64.

    Examples
    --------
    >>> pairwise_distances([[0, 0], [3, 4]])
    array([[0., 5.],
           [5., 0.]])
    >>> pairwise_distances([[20, "red"]], [[30, "red"], [60, None]], "gower")
    array([[0.125, 1.   ]])
    """
    params = keyword_params(
        p=p, w=w, categorical=categorical, ordinal=ordinal, asymmetric=asymmetric, **metric_params
    )
    check_jobs(n_jobs)
    if ensure_all_finite not in (True, False, "allow-nan"):
        raise ValueError(
            f'ensure_all_finite must be True, False or "allow-nan", not {ensure_all_finite!r}'
        )
    _check_norms(X_norm_squared, X, "X")
    _check_norms(Y_norm_squared, X if Y is None else Y, "Y")
    if squared and metric_name(metric) != "euclidean":
        raise ValueError(f'squared belongs to metric="euclidean", not to {metric!r}')
    metric = "sqeuclidean" if squared else metric
    if is_object_metric(metric):
        objects = read_objects(X, "X", metric, params)
        return objects.square().array if Y is None else objects.to(objects.read(Y, "Y"))
    if metric == "precomputed":
        refuse_metric_params(params)
        return _given(X, Y, device)
    tables = {"X": X} if Y is None or Y is X else {"X": X, "Y": Y}
    if any(map(scipy.sparse.issparse, tables.values())):
        return _of_sparse_rows(tables, metric, params, device)
    return _of_dense_rows(tables, metric, params, device)


def _check_norms(norms: Any, table: Any, name: str) -> None:
    if norms is not None and math.prod(np.shape(norms)) != np.shape(table)[0]:
        raise ValueError(f"{name}_norm_squared must hold a number for each row of {name}")


def _given(X: Any, Y: Any, device: str) -> Array:
    source = as_distances(X, "X")
    source.require_rows(1)
    expected = source.shape[0], source.shape[0] if Y is None else np.shape(Y)[0]
    if source.shape != expected:
        raise ValueError(f"precomputed distances need the shape {expected}, not {source.shape}")
    with back_end(source.array, device) as ops:
        return to_kind_of(source.array, distances_to_fitted(source, ops))


def _require_room(n: int, m: int, itemsize: int, free: float) -> None:
    way_out = "Pass fewer rows of X at a time, or float32 data; closest_pair needs no matrix."
    require_memory(n * m * itemsize, free, f"A matrix of {n:,} x {m:,} distances", way_out)


def _of_sparse_rows(tables: dict[str, Any], metric: Any, params: Any, device: str) -> np.ndarray:
    first = next(name for name in tables if scipy.sparse.issparse(tables[name]))
    if metric_name(metric) and not takes_sparse_rows(metric):
        raise TypeError(sparse_refusal(first))
    _, chosen = read_sparse_rows(tables[first], metric, params)
    owner = "the other table"
    sources = [read_more_rows(chosen, table, name, owner) for name, table in tables.items()]
    shape = sources[0].shape[0], sources[-1].shape[0]
    itemsize = max(source.itemsize for source in sources)
    _require_room(*shape, itemsize, free_host_memory())
    with back_end(np.empty(0), device) as ops:
        spaces = sparse_spaces(chosen, ops, *sources, itemsize=itemsize)
        x = spaces[0]
        result = np.empty(shape, f"f{itemsize}")
        for rows in x.blocks(np.arange(x.n), shape[1]):
            result[rows] = x.unit * ops.download(x.take(rows).to(spaces[-1]))[0]
    return result


def _of_dense_rows(tables: dict[str, Any], metric: Any, params: Any, device: str) -> Array:
    chosen, sources = learn_metric(metric, params, **tables)
    (n, d) = sources[0].shape
    m = sources[-1].shape[0]
    original = sources[0].array
    itemsize = chosen.itemsize(*sources)
    result_size = max(source.itemsize for source in sources)

    work = n * m * (d - _COLUMNS_PER_COPY)
    job = chosen.job("distances", sources[0], work, 3 * (n + m) * d * itemsize)
    with back_end(original, device, job) as ops:
        xp = ops.xp
        on_host = isinstance(original, np.ndarray)
        _require_room(n, m, result_size, free_host_memory() if on_host else ops.free_memory())
        prepared = prepare(chosen, ops, *sources)
        x = prepared[0]
        y = prepared[-1]
        if itemsize == result_size and (not on_host or ops.holds(original)):
            result = ops.empty((n, m), x.values)
            ops.pairwise(x, y, result)
            return to_kind_of(original, result)

        # The result is on another device or of a narrower type, so it is made in blocks.
        dtype = xp.float32 if result_size == 4 else xp.float64
        if on_host:
            result = np.empty((n, m), f"f{result_size}")
        else:
            result = xp.empty((n, m), dtype=dtype, device=ops.device)
        step = max(1, ops.block_cells // m)
        for start in range(0, n, step):
            rows = x.rows(start, start + step)
            block = ops.empty((len(rows), m), x.values)
            ops.pairwise(rows, y, block)
            block = xp.astype(block, dtype, copy=False)
            result[start : start + len(rows), :] = ops.download(block)[0] if on_host else block
        return to_kind_of(original, result)


def closest_pair(
    X: Any,
    metric: Any = "euclidean",
    *,
    p: float | None = None,
    w: Any = None,
    categorical: Any = None,
    ordinal: Any = None,
    asymmetric: Any = None,
    device: str = "auto",
    **metric_params: Any,
) -> tuple[int, int, float]:
    """The two closest rows of X, in memory linear in its size.

    Parameters
    ----------
    X : array or data frame of shape (n, d)
    metric, p, w, categorical, ordinal, asymmetric, device, **metric_params
        As for `pairwise_distances`.

    Returns
    -------
    i, j, distance
        With i < j. Of several closest pairs, one with the lowest i.

    Examples
    --------
    >>> closest_pair([[0, 0], [9, 9], [3, 4]])
    (0, 2, 5.0)
    """
    params = keyword_params(
        p=p, w=w, categorical=categorical, ordinal=ordinal, asymmetric=asymmetric, **metric_params
    )
    if is_object_metric(metric):
        objects = read_objects(X, "X", metric, params)
        objects.require_rows(2)
        pairs = (
            (i, i + 1 + int(d.argmin()), float(d.min())) for i, d in enumerate(objects.later())
        )
        return min(pairs, key=lambda pair: pair[2])
    chosen, (source,) = learn_metric(metric, params, X=X)
    source.require_rows(2)
    n, d = source.shape
    memory = 3 * n * d * chosen.itemsize(source)
    job = chosen.job("closest pair", source, n * n * d / 3, memory)
    with back_end(source.array, device, job) as ops:
        needed = memory + ops.scratch_bytes(n, chosen.itemsize(source), d)
        require_gpu_memory(needed, ops, f"The closest pair of {n:,} rows", 'Use device="cpu".')
        (points,) = prepare(chosen, ops, source)
        rows = np.arange(n, dtype=np.int32)
        found = ops.search().nearest(points, rows, rows, rows)
    closest = int(np.argmin(found.values))
    i, j = sorted((closest, int(found.indices[closest])))
    return i, j, float(points.distances(found.values[closest]))
