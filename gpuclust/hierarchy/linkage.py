"""Exact agglomerative hierarchies."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from gpuclust.data.arrays import Source, as_source
from gpuclust.data.memory import free_memory_for, memory_budget, require_gpu_memory, require_memory
from gpuclust.distances.graph import read_graph
from gpuclust.distances.input import DistanceInput
from gpuclust.distances.metric import (
    Metric,
    as_metric_params,
    is_gower,
    keyword_params,
    learn_metric,
    prepare,
    refuse_metric_params,
    refuse_reordered_weights,
)
from gpuclust.distances.objects import Objects, is_object_metric, read_objects
from gpuclust.distances.precomputed import (
    as_distances,
    check_distances,
    count_objects,
    warn_if_distances,
)
from gpuclust.distances.sparse import read_sparse_rows
from gpuclust.hierarchy.infinite import tree_with_infinities
from gpuclust.hierarchy.routes import tree_of_distances, tree_of_points
from gpuclust.hierarchy.sparse import is_graph, tree_of_graph, tree_of_sparse_rows
from gpuclust.metrics.distances import pairwise_distances
from gpuclust.ops.choice import back_end, host_ops
from gpuclust.ops.host import free_host_memory
from gpuclust.ops.plan import kd_tree_pays
from gpuclust.ops.portable import Ops
from gpuclust.ops.records import Method, Points
from gpuclust.ops.transfer import to_numpy
from gpuclust.progress import Advance, progress_bar

_METHODS = {method.name.lower(): method for method in Method}
_WORKING_COPIES = 6  # of the rows: converted, scaled, as centroids (two) and sketched (two)
_BYTES_PER_ROW = 200  # neighbours, merges and the tree
_PADDING_ROWS = 256  # of the last panel
_ORDERING_BYTES_PER_CELL = 40  # SciPy's leaf ordering holds several square matrices


class Hierarchy(NamedTuple):
    tree: np.ndarray
    device: str
    components: int = 1  # of the graph along which it merged


def linkage(
    y: Any,
    method: str = "single",
    metric: Any = "euclidean",
    optimal_ordering: bool = False,
    *,
    p: float | None = None,
    w: Any = None,
    categorical: Any = None,
    ordinal: Any = None,
    asymmetric: Any = None,
    max_memory: float | None = None,
    device: str = "auto",
    verbose: bool = False,
    **metric_params: Any,
) -> np.ndarray:
    """Merge the closest two clusters until one is left, as SciPy's `linkage` does.

    Parameters
    ----------
    y : array, sparse matrix or data frame
        Observations of shape (n, d); a condensed vector of n (n - 1) / 2 distances; or, with
        `metric="precomputed"`, a square distance matrix. With "levenshtein" or a callable metric,
        n objects. An infinite distance puts off the merge of its pair to an infinite height.
        A sparse matrix holds observations or, with "precomputed", the distances of some pairs,
        which is enough for single and complete linkage.
    method : {"single", "complete", "average", "weighted", "centroid", "median", "ward"}
        The last three need Euclidean distances.
    metric : str or callable
        One of `pairwise_distances`' metrics, or "precomputed".
    optimal_ordering : bool
        Swap children so that successive leaves are close. SciPy does this, slowly, on the host.
    p, w, categorical, ordinal, asymmetric
        The minkowski order, the column weights and Gower's columns, as for `pairwise_distances`.
    max_memory : number of bytes, optional
        The most to spend on distances, beside memory linear in the data; by default half of what
        is free. Observations whose matrix would be larger give the same tree, more slowly. Given
        distances, objects and sparse rows need their matrix, and raise `MemoryError` if it does
        not fit.
    device : {"auto", "cpu", "cuda", "cuda:N"}
    verbose : bool
        Show a progress bar.
    **metric_params
        Any other argument that the metric takes.

    Returns
    -------
    Z : NumPy array of shape (n - 1, 4)
        SciPy's linkage matrix: row i joins clusters Z[i, 0] and Z[i, 1], at height Z[i, 2], into
        cluster n + i, which has Z[i, 3] observations.

    Examples
    --------
    >>> linkage([[0], [1], [5]], "average")
    array([[0. , 1. , 1. , 2. ],
           [2. , 3. , 4.5, 3. ]])
    """
    params = keyword_params(
        p=p, w=w, categorical=categorical, ordinal=ordinal, asymmetric=asymmetric, **metric_params
    )
    leaves = read_leaves(y, "y", metric, params)
    if isinstance(leaves.data, Objects) or len(leaves.data.shape) == 2:
        leaves.data.require_rows(2)
    leaves = _without_objects(leaves, method, max_memory)
    if not optimal_ordering:
        return build_hierarchy(leaves, method, max_memory, device, verbose).tree

    from scipy.cluster.hierarchy import optimal_leaf_ordering
    from scipy.spatial.distance import squareform

    n = leaves.n
    require_memory(
        _ORDERING_BYTES_PER_CELL * n * n,
        free_host_memory(),
        f"The optimal ordering of {n:,} leaves",
        "Leave optimal_ordering off.",
        max_memory,
    )
    tree = build_hierarchy(leaves, method, max_memory, device, verbose).tree
    if scipy.sparse.issparse(y):
        space = leaves.space(host_ops())
        distances = space.matrix() * space.unit
    elif leaves.metric is None:
        distances = to_numpy(leaves.data.array)
    else:
        rows = y if leaves.metric.gower else to_numpy(leaves.data.array)
        distances = to_numpy(pairwise_distances(rows, None, metric, device=device, **params))
    if distances.ndim == 2:
        distances = squareform(distances, checks=False)
    heights = tree[:, 2].copy()
    if np.isinf(distances).any():  # which SciPy refuses
        far = n * distances.max(where=np.isfinite(distances), initial=1)
        distances = np.minimum(distances, far)
        tree[:, 2] = np.minimum(heights, far)
    ordered = np.asarray(optimal_leaf_ordering(tree, np.maximum(distances, 0)))
    ordered[:, 2] = heights
    return ordered


def read_leaves(data: Any, name: str, metric: Any, params: Any) -> DistanceInput:
    """Objects, observations or distances. As in SciPy, one dimension means condensed distances."""
    if is_object_metric(metric):
        return DistanceInput(read_objects(data, name, metric, params))
    params = as_metric_params(params)
    if scipy.sparse.issparse(data) and metric != "precomputed":
        return DistanceInput(*read_sparse_rows(data, metric, params))
    if scipy.sparse.issparse(data):
        refuse_metric_params(params)
        return DistanceInput(read_graph(data), partial=True)
    source, chosen = read_dense_leaves(data, name, metric, params)
    return DistanceInput(source, chosen, partial=chosen is None)


def read_dense_leaves(
    data: Any, name: str, metric: str, params: Any
) -> tuple[Source, Metric | None]:
    """Observations and their metric, or distances and None."""
    params = as_metric_params(params)
    flat = getattr(data, "ndim", None) == 1
    if not is_gower(metric) or flat:
        source = (as_distances if flat or metric == "precomputed" else as_source)(data, name)
        if len(source.shape) == 1 or metric == "precomputed":
            refuse_metric_params(params)
            return source, None
        source.require_rows(1)
        refuse_reordered_weights(params.get("w"), data)
        chosen, _ = learn_metric(metric, params, **{name: source.array})
        return source, chosen
    chosen, (source,) = learn_metric(metric, params, **{name: data})
    return source, chosen


def _without_objects(
    leaves: DistanceInput, method_name: str, max_memory: float | None
) -> DistanceInput:
    """Their distances. The method is checked first, since a metric may take long over all pairs."""
    objects = leaves.data
    if not isinstance(objects, Objects):
        return leaves
    as_method(method_name, leaves)
    return DistanceInput(objects.condensed(max_memory) if len(objects) > 1 else objects.square())


def build_hierarchy(
    leaves: DistanceInput, method_name: str, max_memory: float | None, device: str, verbose: bool
) -> Hierarchy:
    """Check the arguments of `linkage`, choose the back end, and build the tree."""
    method = as_method(method_name, leaves)
    source = _without_objects(leaves, method_name, max_memory).data
    assert isinstance(source, Source)
    metric = leaves.metric
    n = leaves.n
    title = f"{method_name.capitalize()} linkage of {n:,} rows"

    if scipy.sparse.issparse(source.array):
        with back_end(leaves.kind, device) as ops:
            if is_graph(leaves):
                return Hierarchy(tree_of_graph(leaves, method, max_memory, title, verbose), "cpu")
            tree = tree_of_sparse_rows(leaves, method, max_memory, ops, title, verbose)
        return Hierarchy(tree, ops.name)

    if metric is None:
        with back_end(source.array, device, source.job("linkage of given distances")) as ops:
            tree = _tree_of_given(source, method, max_memory, ops, title, verbose)
        return Hierarchy(tree, ops.name)

    d = source.shape[1]
    itemsize = metric.itemsize(source)
    widest = itemsize if metric.weights is None else 8  # centroids absorb weights in float64
    linear = (_WORKING_COPIES * d * widest + _BYTES_PER_ROW) * (n + _PADDING_ROWS)
    job = metric.job(f"{method.name.lower()} linkage", source, n * n * d, linear)
    # One pair at a time keeps a single block of a GPU busy, and only the CPU has a k-d tree.
    searches = method in (Method.SINGLE, Method.WARD)
    has_tree = searches and metric.definition.euclidean and kd_tree_pays(n, d)
    job = job._replace(suits_cpu=has_tree or not method.reducible)
    with back_end(source.array, device, job) as ops:
        squares = 16 * n * (n + _PADDING_ROWS)  # more bytes than any route has a use for
        free = free_memory_for(linear + squares, ops)
        linear += ops.scratch_bytes(n, widest, d)
        require_memory(linear, free, title, "Use float32 data, or SampledClustering.")
        most_cells = int(min(memory_budget(free - linear, max_memory), squares) / itemsize)
        warn_if_distances(source, metric, ops, stacklevel=4)
        (points,) = prepare(metric, ops, source)
        if n == 1:
            return Hierarchy(np.empty((0, 4)), ops.name)
        with progress_bar(title, n - 1, verbose) as advance:
            if method == Method.SINGLE and metric.gower and metric.gower.has_blanks:
                return Hierarchy(_single_linkage_with_blanks(points, ops, advance), ops.name)
            return Hierarchy(tree_of_points(points, method, most_cells, ops, advance), ops.name)


def _tree_of_given(
    source: Source, method: Method, max_memory: float | None, ops: Ops, title: str, verbose: bool
) -> np.ndarray:
    n = count_objects(source)
    way_out = "Pass the observations themselves, which need no matrix."
    matrix_cells = ops.agglomeration().matrix_cells(n)
    cells = matrix_cells + source.copied_cells(ops)
    require_memory(cells * source.itemsize, ops.free_memory(), title, way_out, max_memory)
    scratch = ops.scratch_bytes(n, source.itemsize)
    require_gpu_memory(cells * source.itemsize + scratch, ops, title, way_out)
    distances = source.floats_on(ops)
    peak = check_distances(source, distances, ops, infinite=True)
    if n == 1:
        return np.empty((0, 4))
    with progress_bar(title, n - 1, verbose) as advance:
        if peak < math.inf:
            return tree_of_distances(distances, n, peak, method, ops, advance)
        needed = 8 * matrix_cells + 9 * math.prod(source.shape)  # a float64 copy, and a mask
        require_memory(needed, ops.free_memory(), title, way_out, max_memory)
        return tree_with_infinities(distances, n, method, ops, advance)


def as_method(name: str, leaves: DistanceInput) -> Method:
    """The linkage of that name, if it is defined for these leaves' metric."""
    metric_name = leaves.metric.name if leaves.metric else "euclidean"
    if isinstance(leaves.data, Objects):
        own = leaves.data.metric
        metric_name = "a function" if callable(own) else own
    method = _METHODS.get(name) if isinstance(name, str) else None
    if method is None:
        raise ValueError(f"the linkage must be one of {', '.join(_METHODS)}; got {name!r}")
    if method.geometric and metric_name != "euclidean":
        raise ValueError(
            f"{name} linkage is defined for the euclidean metric only, not {metric_name!r}; "
            "average, complete, weighted and single linkage take any metric"
        )
    return method


def _single_linkage_with_blanks(points: Points, ops: Ops, advance: Advance) -> np.ndarray:
    """The spanning tree takes rows at distance 0 for equal, which rows with blanks need not be.

    So it sees the smallest float in place of 0.
    """
    least = float(ops.xp.finfo(points.values.dtype).smallest_normal)
    tree = tree_of_points(replace(points, p=least), Method.SINGLE, 0, ops, advance)
    tree[:, 2] -= least
    return tree
