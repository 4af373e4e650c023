"""The public search for each row's nearest neighbours."""

import math
from typing import Any

import numpy as np
from scipy.sparse import csr_array, issparse

from gpuclust.data.arguments import as_count, as_flag
from gpuclust.data.arrays import Source
from gpuclust.distances.input import DistanceInput, read_input
from gpuclust.distances.lazy import LAZY_METRICS, lazily_searched
from gpuclust.progress import progress_bar

_BYTES_PER_NEIGHBOUR = 48  # in the lists of a search, and in the graph


def neighbors_graph(
    X: Any,
    n_neighbors: int,
    metric: Any = "euclidean",
    *,
    exact: bool = True,
    metric_params: dict[str, Any] | None = None,
    max_memory: float | None = None,
    device: str = "auto",
    verbose: bool = False,
) -> csr_array:
    """The distances from each row to its nearest others, in memory linear in the rows.

    Parameters
    ----------
    X : array, data frame, sparse matrix or list of objects, with n rows
    n_neighbors : int
        A row is not its own neighbour, so this is at most n - 1.
    metric : str or callable
        Any metric of `linkage`, or "precomputed" for a square distance matrix, dense or sparse.
    exact : bool
        False lets a CPU save time on more than 32,768 dense rows of 16 or more columns, under the
        plain "euclidean" or "cosine" metric. The graph then holds at least 95% of the true
        neighbours, as a sample of the rows shows, and all its distances are true.
    metric_params : dict, optional
        The metric's `p` and `w`, and Gower's `categorical`, `ordinal` and `asymmetric`.
    max_memory : number of bytes, optional
        A search that needs more than this, or than is free, raises `MemoryError` before it starts.
    device : {"auto", "cpu", "cuda", "cuda:N"}
    verbose : bool
        Show a progress bar.

    Returns
    -------
    SciPy CSR array of shape (n, n), in float64
        Each row holds its neighbours nearest first, and of equally near ones the first. An equal
        row is a stored 0. `DBSCAN`, `HDBSCAN` and `SpectralClustering` take the graph with
        `metric="precomputed"`.

    Examples
    --------
    >>> graph = neighbors_graph([[0], [1], [5], [7]], 1)
    >>> graph.indices, graph.data
    (array([1, 0, 3, 2], dtype=int32), array([1., 1., 2., 2.]))
    """
    k = as_count(n_neighbors, "n_neighbors")
    given = read_input(X, metric, metric_params, sparse=True, partial=True)
    n = given.n
    if k >= n:
        raise ValueError(
            f"n_neighbors is {k}, but a row has only {n - 1} others (n_samples={n}): it is not "
            "its own neighbour"
        )
    title = f"The {k:,} nearest neighbours of {n:,} rows"
    needed = n * k * _BYTES_PER_NEIGHBOUR
    if not as_flag(exact, "exact") and (lazy := _lazy_input(given)):
        with (
            lazily_searched(*lazy, k, title, needed, max_memory, device) as rows,
            progress_bar(title, n, verbose) as advance,
        ):
            near = rows.neighbours(k, not rows.approximates(k), advance)
        is_cosine = lazy[1] == "cosine"  # which is half the squared distance of unit rows
        near = near if is_cosine else near._replace(values=np.sqrt(near.values))
        unit = 0.5 if is_cosine else 1 / rows.scale
    else:
        with (
            given.searched("neighbours", title, k, needed, max_memory, device) as space,
            progress_bar(title, n, verbose) as advance,
        ):
            near = space.neighbours(k, advance)
        unit = space.unit
    known = near.values < math.inf
    starts = np.concatenate([[0], np.cumsum(known.sum(axis=1))])
    starts = starts.astype(np.int32 if starts[-1] < 2**31 else np.int64)
    distances = near.values[known].clip(min=0) * unit
    return csr_array((distances, near.indices[known], starts), (n, n))


def _lazy_input(given: DistanceInput) -> tuple[Source, str] | None:
    """The rows and the metric's name, if a search can read them a few at a time."""
    source = given.data
    metric = given.metric
    if metric is None or not isinstance(source, Source) or issparse(source.array):
        return None
    return (source, metric.name) if metric.name in LAZY_METRICS and metric.weights is None else None
