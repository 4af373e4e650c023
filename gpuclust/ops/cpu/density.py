"""Density on Numba CPU kernels: in a k-d tree for few columns, through 8-bit rows for many."""

from functools import partial

import numpy as np

from gpuclust.kernels.cpu import byte_density, kd_density, kd_neighbours
from gpuclust.kernels.cpu.boruvka import Forest
from gpuclust.kernels.cpu.cells import build_cells
from gpuclust.kernels.cpu.kdtree import KdTree
from gpuclust.ops.cpu.neighbours import (
    FEWEST_ROWS_FOR_A_TREE,
    complete_in_kd_tree,
    in_rows,
    kd_tree_of,
    list_by_kd_tree,
    norm_of,
    pruning_kd_tree,
    suits_bytes,
    suits_kd_tree,
)
from gpuclust.ops.portable.density import (
    LISTED,
    DenseRows,
    Density,
    Reachability,
    Threshold,
    in_distances,
    rounded,
    stretched_cores,
    tally_pairs,
)
from gpuclust.ops.records import Points
from gpuclust.ops.sequential import roots_of
from gpuclust.progress import Advance

_LISTED_IN_A_TREE = 16  # few, as a search costs little there
_CELL_SIZE = 512


class CpuDensity(Density):
    def reachability(
        self, points: Points, min_samples: int, alpha: float, advance: Advance
    ) -> Reachability:
        tree = pruning_kd_tree(points)
        if tree is None and suits_kd_tree(points):
            # `predict` compiles the tree anyway, and only a tree need not store long lists.
            is_needed = len(points) < FEWEST_ROWS_FOR_A_TREE or min_samples > LISTED
            tree = kd_tree_of(points) if is_needed else None
        if tree is None:
            return super().reachability(points, min_samples, alpha, advance)
        norm = norm_of(points)
        k = max(min_samples - 1, 1)
        kept = min(k, _LISTED_IN_A_TREE)
        *lists, cores = kd_neighbours.nearest(norm, tree, tree, k, kept, advance)
        if min_samples == 1:
            cores[:] = 0
        forest = Forest.of(stretched_cores(points, cores, alpha), *lists)
        edges = complete_in_kd_tree(forest, norm, tree, advance)
        return in_distances(points, in_rows(tree, cores), edges, alpha)

    def dense_rows(self, points: Points, threshold: Threshold, advance: Advance) -> DenseRows:
        if tree := _tree_for_a_radius(points):
            norm = norm_of(points)
            limit = _limit_in_a_tree(points, threshold.radius)
            weights = threshold.weights[tree.rows]
            totals = kd_density.weights_within(norm, tree, limit, weights, threshold.stop, advance)
            parents = kd_density.components(norm, tree, limit, totals >= threshold.enough)
            return DenseRows(in_rows(tree, totals), in_rows(tree, roots_of(parents)))
        if suits_bytes(points):
            limit = self.limit(points, threshold.radius)
            cells = build_cells(points.values.__getitem__, len(points), _CELL_SIZE)
            add_pairs = partial(byte_density.add_pairs, points.values, cells)
            return tally_pairs(add_pairs, threshold._replace(radius=limit), advance)
        return super().dense_rows(points, threshold, advance)

    def nearest_within(self, x: Points, y: Points, radius: float) -> np.ndarray:
        """y alone decides the route, so a row gets the same answer in any company."""
        tree = _tree_for_a_radius(y)
        if tree is None:
            return super().nearest_within(x, y, radius)
        near = list_by_kd_tree(x.raw(), tree, kd_tree_of(x), 1, lambda steps: None)
        return np.where(near.values[:, 0] <= _limit_in_a_tree(x, radius), near.indices[:, 0], -1)


def _tree_for_a_radius(points: Points) -> KdTree | None:
    return kd_tree_of(points) if suits_kd_tree(points) else pruning_kd_tree(points)


def _limit_in_a_tree(points: Points, radius: float) -> float:
    """It computes in float64, whatever the type of the rows."""
    return rounded(float(points.dissimilarity(radius)), np.dtype(np.float64))
