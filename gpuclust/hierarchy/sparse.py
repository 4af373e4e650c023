"""Hierarchies of sparse input: rows, or a graph that gives the distances of some pairs."""

import numpy as np
import scipy.sparse

from gpuclust.data.memory import require_memory
from gpuclust.distances.graph import symmetric
from gpuclust.distances.input import DistanceInput
from gpuclust.hierarchy.edges import require_room, tree_by_lengths
from gpuclust.hierarchy.routes import sorted_tree, tree_of_space
from gpuclust.ops.portable import Ops
from gpuclust.ops.records import Edges, Method
from gpuclust.progress import progress_bar


def is_graph(leaves: DistanceInput) -> bool:
    return leaves.metric is None and scipy.sparse.issparse(leaves.data.array)


def tree_of_graph(
    leaves: DistanceInput, method: Method, max_memory: float | None, title: str, verbose: bool
) -> np.ndarray:
    """An absent pair is taken to be further apart than the given ones, by an unknown amount.

    That settles the least distance of two clusters, and shows that the greatest is too great.
    """
    if method not in (Method.SINGLE, Method.COMPLETE):
        raise TypeError(
            f"{method.name.lower()} linkage needs the distance of every pair, and in a sparse "
            "graph an absent pair is not at distance 0, but unknown. Use single or complete "
            "linkage, or pass the rows themselves. For average or weighted linkage of the given "
            "pairs alone, also give the graph to AgglomerativeClustering as connectivity"
        )
    n = leaves.n
    given: scipy.sparse.csr_array = leaves.data.array
    require_room(n, given.nnz, 0, title, "Keep fewer pairs.", max_memory)
    graph = symmetric(given).tocoo()
    lower = graph.row > graph.col
    edges = Edges(graph.row[lower].astype(np.int32), graph.col[lower].astype(np.int32))
    lengths = graph.data[lower].astype(np.float64)
    with progress_bar(title, n - 1, verbose) as advance:
        return tree_by_lengths(n, edges, lengths, method, advance, all_pairs=True)


def tree_of_sparse_rows(
    leaves: DistanceInput,
    method: Method,
    max_memory: float | None,
    ops: Ops,
    title: str,
    verbose: bool,
) -> np.ndarray:
    """Means of sparse rows are dense, so all but single linkage go through the matrix."""
    n = leaves.n
    cells = 0 if method == Method.SINGLE else ops.agglomeration().matrix_cells(n)
    way_out = "Use single linkage or SampledClustering, or reduce X to a few dense columns."
    require_memory(cells * leaves.itemsize, ops.free_memory(), title, way_out, max_memory)
    space = leaves.space(ops)
    if n == 1:
        return np.empty((0, 4))
    with progress_bar(title, 2 * n, verbose) as advance:
        if method == Method.SINGLE:
            tree = sorted_tree(space.reachability(1, 1.0, advance).edges)
        else:
            tree = tree_of_space(space, method, advance)
    tree[:, 2] *= space.unit
    return tree
