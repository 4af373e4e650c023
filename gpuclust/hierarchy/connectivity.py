"""Hierarchies in which only neighbours in a given graph merge, with scikit-learn's meaning."""

import math
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
from scipy.sparse.csgraph import connected_components

from gpuclust.data.arrays import as_source
from gpuclust.data.memory import require_gpu_memory
from gpuclust.data.sparse import as_sparse_rows
from gpuclust.data.warning import warn_caller
from gpuclust.distances.input import DistanceInput
from gpuclust.distances.objects import Objects
from gpuclust.distances.space import PointSpace, Space
from gpuclust.hierarchy.edges import require_room, tree_by_centroids, tree_by_lengths
from gpuclust.hierarchy.linkage import Hierarchy, as_method
from gpuclust.hierarchy.sparse import is_graph
from gpuclust.ops.choice import back_end
from gpuclust.ops.records import Edges, Method, joined
from gpuclust.ops.transfer import to_numpy
from gpuclust.progress import progress_bar

_WORKING_COPIES = 3  # of the rows on a GPU: converted, transformed, and in the order of components
_FEWEST_SEARCHED = 1000  # rows of a component, that repay building an index of them


class Connectivity(NamedTuple):
    """Pairs of different rows, each once."""

    edges: Edges  # of which either cell is not zero
    zeros: Edges  # the others that a sparse matrix stores


def read_connectivity(connectivity: Any, X: Any, leaves: DistanceInput) -> Connectivity:
    if callable(connectivity):
        of_numbers = not isinstance(leaves.data, Objects) and not (
            scipy.sparse.issparse(X) or (leaves.metric and leaves.metric.gower)
        )
        connectivity = connectivity(to_numpy(leaves.data.array) if of_numbers else X)
    if isinstance(connectivity, str):
        raise ValueError(
            "connectivity must be a matrix, or a function that makes one from X, such as "
            f"lambda X: neighbors_graph(X, 10); got {connectivity!r}"
        )
    if type(connectivity).__module__.startswith("cupyx.scipy.sparse"):
        connectivity = connectivity.get()
    if not scipy.sparse.issparse(connectivity):
        connectivity = to_numpy(as_source(connectivity, "connectivity").array)
    n = leaves.n
    if connectivity.shape != (n, n):
        raise ValueError(
            f"connectivity must have a row and a column for each of the {n:,} rows of X, but has "
            f"the shape {connectivity.shape}"
        )
    if scipy.sparse.issparse(connectivity):
        cells = as_sparse_rows(connectivity).tocoo()
        rows, columns = cells.coords
        values = cells.data
    else:
        rows, columns = connectivity.nonzero()
        values = connectivity[rows, columns]
    if np.isnan(values).any():
        raise ValueError("connectivity contains NaN; put 0 for two rows that are not neighbours")
    codes = np.maximum(rows, columns).astype(np.int64) * n + np.minimum(rows, columns)
    edges = codes[(rows != columns) & (values != 0)]
    zeros = codes[(rows != columns) & (values == 0)]
    zeros = np.setdiff1d(zeros, edges) if len(zeros) else zeros
    return Connectivity(_pairs(edges, n), _pairs(zeros, n))


def _pairs(codes: np.ndarray, n: int) -> Edges:
    codes = np.sort(codes)
    first, second = np.divmod(codes[np.diff(codes, prepend=-1) > 0], n)
    return Edges(first.astype(np.int32), second.astype(np.int32))


def connected_hierarchy(
    leaves: DistanceInput,
    connectivity: Connectivity,
    method_name: str,
    max_memory: float | None,
    device: str,
    verbose: bool,
) -> Hierarchy:
    """Distances are measured on the chosen device. The merges are sequential, so on the host."""
    method = _linkage_for(leaves, method_name)
    n = leaves.n
    title = f"{method_name.capitalize()} linkage of {n:,} rows"
    stored = sum(len(pairs.first) for pairs in connectivity)
    cells = n * leaves.data.shape[1] if method.geometric else 0
    require_room(n, stored, cells, title, "Give each row fewer neighbours.", max_memory)

    job = leaves.job("linkage along edges", 0, 0)
    with back_end(leaves.kind, device, job._replace(suits_cpu=True) if job else None) as ops:
        require_gpu_memory(leaves.copied_bytes(_WORKING_COPIES, ops), ops, title, "Use the CPU.")
        space = leaves.space(ops, stacklevel=4)
        if n == 1:
            return Hierarchy(np.empty((0, 4)), ops.name)
        edges = _neighbours(space, connectivity)
        graph = scipy.sparse.coo_array((np.ones(len(edges.first), bool), edges), shape=(n, n))
        count, components = connected_components(graph, directed=False)
        if count > 1 and not is_graph(leaves):
            way_out = f"Each two of the graph's {count:,} components get an edge, so connect them."
            require_room(n, stored + math.comb(count, 2), cells, title, way_out, max_memory)
            warn_caller(  # the first words are scikit-learn's, by which its users filter it
                f"the number of connected components of the connectivity matrix is {count} > 1. "
                "Completing it to avoid stopping the tree early. The closest rows of each two "
                "components become neighbours."
            )
            edges = joined([edges, _bridges(space, components)])
        with progress_bar(title, n - 1, verbose) as advance:
            if method.geometric:
                assert isinstance(space, PointSpace)
                tree = tree_by_centroids(space.points, edges, method, ops, advance)
            else:
                tree = tree_by_lengths(n, edges, _lengths(space, edges), method, advance)
    tree[:, 2] *= space.unit
    return Hierarchy(tree, ops.name, count)


def _linkage_for(leaves: DistanceInput, name: str) -> Method:
    method = as_method(name, leaves)
    if method.geometric and (leaves.metric is None or scipy.sparse.issparse(leaves.data.array)):
        raise ValueError(
            f"with connectivity, {name} linkage follows the clusters' means, so X must hold dense "
            "rows; single, complete, average and weighted linkage also take distances and sparse "
            "rows"
        )
    return method


def _neighbours(space: Space, connectivity: Connectivity) -> Edges:
    """A stored zero is a cut edge, unless the zeros are just the pairs at distance 0.

    The graph then holds distances, as that of `neighbors_graph` does.
    """
    edges, zeros = connectivity
    are_equal = len(zeros.first) and (space.paired(zeros) <= 0).all()
    return joined([edges, zeros]) if are_equal and (space.paired(edges) > 0).all() else edges


def _lengths(space: Space, edges: Edges) -> np.ndarray:
    lengths = space.paired(edges).clip(min=0)
    for at in np.flatnonzero(np.isinf(lengths))[:1]:
        raise ValueError(
            f"the tree needs the distance of rows {edges.second[at]} and {edges.first[at]}, which "
            "connectivity makes neighbours, but X gives no finite one"
        )
    return lengths


def _bridges(space: Space, components: np.ndarray) -> Edges:
    """The closest pair of rows of each two components; of equally close pairs, the first."""
    order = np.argsort(components, kind="stable").astype(np.int32)
    sizes = np.bincount(components)
    starts = np.cumsum(sizes) - sizes
    found = []
    for component in range(1, len(sizes)):
        start = starts[component]
        own = order[start : start + sizes[component]]
        earlier = space.take(order[:start])
        if len(own) < _FEWEST_SEARCHED:
            near = earlier.nearest(space.take(own))
        else:
            near = earlier.neighbours_in(space.take(own), 1, lambda steps: None)
        lengths = near.values.ravel()
        shortest = np.minimum.reduceat(lengths, starts[:component])
        codes = near.indices.ravel().astype(np.int64) * start + np.arange(start)
        codes[lengths > np.repeat(shortest, sizes[:component])] = np.iinfo(np.int64).max
        chosen = np.minimum.reduceat(codes, starts[:component])[shortest < np.inf]
        found.append(Edges(own[chosen // start], order[chosen % start]))
    return joined(found)
