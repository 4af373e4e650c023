"""Density on Numba CPU kernels: in a k-d tree for few columns, through 8-bit rows for many."""

from functools import partial

import numpy as np

from gpuclust.kernels.cpu import byte_density, kd_density, kd_neighbours
from gpuclust.kernels.cpu.boruvka import Forest
from gpuclust.kernels.cpu.cells import build_cells
from gpuclust.ops.cpu.neighbours import (
    FEWEST_ROWS_FOR_A_TREE,
    complete_in_kd_tree,
    in_rows,
    kd_tree_of,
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
        limit = self.limit(points, threshold.radius)
        if suits_kd_tree(points):
            norm = norm_of(points)
            tree = kd_tree_of(points)
            weights = threshold.weights[tree.rows]
            totals = kd_density.weights_within(norm, tree, limit, weights, threshold.stop, advance)
            parents = kd_density.components(norm, tree, limit, totals >= threshold.enough)
            return DenseRows(in_rows(tree, totals), in_rows(tree, roots_of(parents)))
        if suits_bytes(points):
            cells = build_cells(points.values.__getitem__, len(points), _CELL_SIZE)
            add_pairs = partial(byte_density.add_pairs, points.values, cells)
            return tally_pairs(add_pairs, threshold._replace(radius=limit), advance)
        return super().dense_rows(points, threshold, advance)

    def limit(self, points: Points, radius: float) -> float:
        """The tree computes in float64, whatever the type of the rows."""
        if suits_kd_tree(points):
            return min(float(points.dissimilarity(radius)), float(np.finfo(np.float64).max))
        return super().limit(points, radius)
