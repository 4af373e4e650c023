"""Linkage matrices of merges along a graph's edges. Its components join at an infinite height."""

from dataclasses import replace

import numpy as np

from gpuclust.data.memory import require_memory
from gpuclust.hierarchy.clusters import as_centroids, unweighted
from gpuclust.ops.choice import host_ops
from gpuclust.ops.host import free_host_memory
from gpuclust.ops.portable import Ops
from gpuclust.ops.portable.agglomeration import contract_by_centroids, contract_by_lengths
from gpuclust.ops.records import Edges, Merges, Method, Points, joined
from gpuclust.ops.sequential import linkage_matrix, spanning_edges
from gpuclust.progress import Advance

_BYTES_PER_EDGE = 120  # its ends and length, and its places in two lists, a hash table and a heap
_BYTES_PER_ROW = 200  # its node, its merge and its row of the tree
_BYTES_PER_CELL = 40  # in float64: converted, weighted, and as an anchor and an offset


def require_room(
    n: int, edges: int, cells: int, title: str, way_out: str, max_memory: float | None
) -> None:
    """`cells` is the size of the table, if clusters are held as centroids."""
    what = f"{title} along {edges:,} edges"
    linear = _BYTES_PER_ROW * n + _BYTES_PER_CELL * cells
    require_memory(_BYTES_PER_EDGE * edges, free_host_memory() - linear, what, way_out, max_memory)


def tree_by_centroids(
    points: Points, edges: Edges, method: Method, ops: Ops, advance: Advance
) -> np.ndarray:
    """Ward, centroid or median linkage of a connected graph. Heights can fall."""
    arrays = ops.download(points.values, points.masses, points.weights)
    values, masses, weights = (array.astype(np.float64, copy=False) for array in arrays)
    host = host_ops()
    points = unweighted(replace(points, values=values, masses=masses, weights=weights), host)
    merges = contract_by_centroids(as_centroids(points, method, host), edges, advance)
    return linkage_matrix(merges.keep, merges.drop, points.distances(merges.heights))


def tree_by_lengths(
    n: int,
    edges: Edges,
    lengths: np.ndarray,
    method: Method,
    advance: Advance,
    all_pairs: bool = False,
) -> np.ndarray:
    """The other linkages, of the edges' lengths alone. See `contract_by_lengths`."""
    if method == Method.SINGLE:
        merges = spanning_edges(n, *edges, lengths)
        advance(n - 1)
        return linkage_matrix(*merges)
    merges = contract_by_lengths(n, edges, lengths, method, all_pairs, advance)
    first, *others = np.delete(np.arange(n, dtype=np.int32), merges.drop)
    drop = np.array(others, np.int32)
    never = Merges(np.full_like(drop, first), drop, np.full(len(drop), np.inf))
    advance(len(drop))
    return linkage_matrix(*joined([merges, never]))
