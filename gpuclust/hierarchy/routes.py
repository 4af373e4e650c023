"""From checked input to a linkage matrix: which algorithm serves which method."""

from bisect import bisect_right
from dataclasses import replace

import numpy as np

from gpuclust.distances.scaling import safe_scale
from gpuclust.distances.space import Space
from gpuclust.hierarchy.clusters import CentroidClusters, MatrixClusters, unweighted
from gpuclust.hierarchy.members import MemberClusters
from gpuclust.hierarchy.rounds import agglomerate, mutual_pairs
from gpuclust.ops.portable import Ops
from gpuclust.ops.records import Array, Matrix, Merges, Method, Points, joined
from gpuclust.ops.sequential import linkage_matrix, raised_to_children
from gpuclust.progress import Advance


def tree_of_points(
    points: Points, method: Method, most_cells: int, ops: Ops, advance: Advance
) -> np.ndarray:
    """`most_cells` is how many distances may be held at once."""
    # A root keeps the order, so unless distances are averaged it can wait for the heights.
    averages = method in (Method.AVERAGE, Method.WEIGHTED)
    compared = replace(points, unit=1) if averages else points.raw()
    if merges := ops.agglomeration().merge_few(compared, method, most_cells):
        advance(len(points) - 1)
        tree = _tree(merges, method)
        if averages:
            tree[:, 2] *= points.unit
            return tree
    elif method == Method.SINGLE:
        tree = sorted_tree(ops.search().spanning_tree(points, advance))
    elif method.geometric or _averages_squares(points, method):
        clusters = CentroidClusters(unweighted(points, ops), method, ops)
        on_a_line = method == Method.WARD and points.values.shape[1] == 1
        shortcut = clusters.merge_along_line if on_a_line else None
        tree = _tree(agglomerate(clusters, len(points), method, advance, shortcut=shortcut), method)
    elif method == Method.COMPLETE:
        tree = _tree_of_pairs(compared, method, most_cells, ops, advance)
    else:
        return _tree_of_pairs(points, method, most_cells, ops, advance)
    tree[:, 2] = points.distances(tree[:, 2])
    return tree


def tree_of_distances(
    distances: Array, n: int, peak: float, method: Method, ops: Ops, advance: Advance
) -> np.ndarray:
    """From a condensed vector or the upper triangle of a square matrix, neither of them changed."""
    agglomeration = ops.agglomeration()
    matrix = agglomeration.new_matrix(method, ops.full(n, 1, distances))
    if distances.ndim == 1:
        agglomeration.load_condensed(matrix, distances)
    else:
        agglomeration.condense(matrix, distances, 0, n, 0)
    return _tree_of_matrix(matrix, safe_scale(peak), ops, advance)


def tree_of_space(space: Space, method: Method, advance: Advance) -> np.ndarray:
    """From float64 distances, in the space's unit, computed in blocks. Advances 2 n steps."""
    ops = space.ops
    everyone = np.arange(space.n)
    agglomeration = ops.agglomeration()
    matrix = agglomeration.new_matrix(method, ops.upload(np.ones(space.n)))
    for rows in space.blocks(everyone):
        first = int(rows[0])
        block = space.take(rows).to(space.take(everyone[first:]))
        agglomeration.condense(matrix, block, first, len(rows), 0)
        advance(len(rows))
    advance(1)
    return _tree_of_matrix(matrix, 1.0, ops, advance)


def _tree_of_matrix(matrix: Matrix, scale: float, ops: Ops, advance: Advance) -> np.ndarray:
    """Of distances. Where the method squares them, they are multiplied by `scale` first."""
    method = matrix.method
    if method.geometric:
        matrix.cells *= scale
        matrix.cells *= matrix.cells
    tree = _tree(agglomerate(MatrixClusters(matrix, ops), matrix.n, method, advance), method)
    if method.geometric:
        tree[:, 2] = np.sqrt(tree[:, 2]) / scale
    return tree


def _tree(merges: Merges, method: Method) -> np.ndarray:
    return sorted_tree(raised_to_children(merges)) if method.reducible else linkage_matrix(*merges)


def sorted_tree(merges: Merges) -> np.ndarray:
    """Tied merges keep their order. Only they need a stable sort, which is far slower."""
    order = np.argsort(merges.heights)
    heights = merges.heights[order]
    if (heights[1:] == heights[:-1]).any():
        order = np.argsort(merges.heights, kind="stable")
    return linkage_matrix(merges.keep[order], merges.drop[order], heights)


def _averages_squares(points: Points, method: Method) -> bool:
    """A mean of squared distances is that of the centroids plus the two clusters' spreads."""
    squares = points.centroids and points.exponent == 1
    return squares and method in (Method.AVERAGE, Method.WEIGHTED)


def _tree_of_pairs(
    points: Points, method: Method, most_cells: int, ops: Ops, advance: Advance
) -> np.ndarray:
    """Linkages that need every pair of points: by a matrix, as soon as the clusters' one fits."""
    counts = range(1, len(points) + 1)
    capacity = bisect_right(counts, most_cells, key=ops.agglomeration().matrix_cells)
    wanted = min(capacity, ops.agglomeration().best_matrix_rows(points, method))
    if wanted == len(points):
        return _tree(_merge_through_matrix(points, method, ops, advance), method)
    clusters = MemberClusters(points, method, most_cells, ops)
    first = agglomerate(clusters, len(points), method, advance, max(capacity, 1), max(wanted, 1))
    if len(first.keep) == len(points) - 1:
        return _tree(first, method)
    matrix, slots = clusters.matrix_after(first)
    return _tree(_finished(first, matrix, slots, ops, advance), method)


def _finished(
    first: Merges, matrix: Matrix, slots: np.ndarray, ops: Ops, advance: Advance
) -> Merges:
    """All merges, from the first ones and the matrix of the clusters that those left in `slots`."""
    rest = agglomerate(MatrixClusters(matrix, ops), matrix.n, matrix.method, advance)
    return joined([first, Merges(slots[rest.keep], slots[rest.drop], rest.heights)])


def _merge_through_matrix(points: Points, method: Method, ops: Ops, advance: Advance) -> Merges:
    """The first round needs no matrix, and leaves one that is typically a third smaller."""
    rows = np.arange(len(points), dtype=np.int32)
    first = mutual_pairs(ops.search().nearest(points, rows, rows, rows), rows)
    first = first._replace(heights=points.distances(first.heights))
    advance(len(first.keep))
    if len(points) == 2:
        return first
    paired = np.column_stack([first.keep, first.drop]).ravel()
    singles = np.delete(rows, paired)
    matrix = _matrix_of(points, np.concatenate([paired, singles]), len(first.keep), method, ops)
    return _finished(first, matrix, np.concatenate([first.keep, singles]), ops, advance)


def _matrix_of(points: Points, order: np.ndarray, pairs: int, method: Method, ops: Ops) -> Matrix:
    """The matrix of clusters whose points, in `order`, are `pairs` pairs and then single ones."""
    points = points.take(ops.xp, ops.upload(order))
    sizes = ops.full(len(order) - pairs, 1, points.values)
    if method != Method.WEIGHTED:
        sizes[:pairs] = 2
    agglomeration = ops.agglomeration()
    matrix = agglomeration.new_matrix(method, sizes)
    agglomeration.load_points(matrix, points, pairs)
    return matrix
