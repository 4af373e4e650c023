"""The two passes over all pairs of rows that density-based clustering is made of.

Each takes points, or a function that gives blocks of distances. Results are on the host.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gpuclust.kernels.cpu import density
from gpuclust.kernels.cpu.boruvka import Forest
from gpuclust.kernels.cpu.memory import frozen
from gpuclust.ops.plan import spans
from gpuclust.ops.portable import Ops
from gpuclust.ops.portable.neighbours import least_of_rows, search_of_rounds
from gpuclust.ops.records import Array, Merges, Neighbours, Points
from gpuclust.ops.sequential import grow_forest, roots_of
from gpuclust.progress import Advance

# From two lists of rows to their distances, on the device.
BlockOf = Callable[[np.ndarray, np.ndarray], Array]

LISTED = 32  # neighbours of a row, from which the first rounds of a spanning tree come for free
_MOST_PLACES = 32  # for the pairs that wait with one row
_LEAST_SIDE = 64
_BLOCKS_ACROSS = 8  # at least, as those on the diagonal hold each pair twice


class Reachability(NamedTuple):
    """A minimum spanning tree, in which an edge is max(distance / alpha, both core distances)."""

    cores: np.ndarray  # each row's distance to its `min_samples`-th nearest, itself included
    edges: Merges  # n - 1, in no order; infinite between rows that no known distances connect


class Threshold(NamedTuple):
    """A row is dense if the weights of the rows within the radius, its own included, are enough."""

    radius: float
    weights: np.ndarray  # float64 multiples of one power of two, so that every sum is exact
    enough: float

    @property
    def stop(self) -> float:
        """The sum that decides for good. With negative weights there is none."""
        return self.enough if self.weights.min() >= 0 else math.inf


class DenseRows(NamedTuple):
    totals: np.ndarray  # of the weights near each row; exact unless they are enough
    roots: np.ndarray  # shared by the dense rows that steps within the radius connect


class Density:
    def __init__(self, ops: Ops) -> None:
        self.ops = ops

    def reachability(
        self, points: Points, min_samples: int, alpha: float, advance: Advance
    ) -> Reachability:
        """It advances 2 n steps."""
        search = self.ops.search()
        raw = points.raw()
        near = search.among_points(raw, listed_count(len(points), min_samples), advance)
        cores = cores_of(near, min_samples)
        stretched = stretched_cores(points, cores, alpha).astype(self.ops.float_type(raw.values))
        forest = Forest.of(stretched, near.indices[:, :LISTED], near.values[:, :LISTED])
        del near
        edges = search.complete(forest, raw, advance)
        return in_distances(points, cores, edges, alpha)

    def reachability_of_blocks(
        self, block_of: BlockOf, near: Neighbours, min_samples: int, alpha: float, advance: Advance
    ) -> Reachability:
        """`near` lists `listed_count` neighbours. Distances may be infinite. Advances n steps."""
        ops = self.ops
        everyone = np.arange(len(near.values), dtype=np.int32)
        cores = cores_of(near, min_samples).clip(min=0)
        real = ops.float_type(block_of(everyone[:1], everyone[:1]))
        stretched = (cores * alpha).astype(real)
        values = near.values[:, :LISTED]
        listed = np.where(values < math.inf, near.indices[:, :LISTED], everyone[:, None])
        forest = Forest.of(stretched, listed, values)
        on_device = ops.upload(stretched)

        def block(rows: np.ndarray) -> Array:
            return ops.xp.maximum(block_of(rows, everyone), on_device)

        def nearest(rows: np.ndarray) -> Neighbours:
            return least_of_rows(ops, block, rows, everyone, forest.components, 1)

        edges = grow_forest(forest, search_of_rounds(forest, nearest), advance, zero_is_equal=False)
        return Reachability(cores, edges._replace(heights=edges.heights / alpha))

    def dense_rows(self, points: Points, threshold: Threshold, advance: Advance) -> DenseRows:
        """It advances n steps."""
        ops = self.ops
        raw = points.raw()

        def block_of(rows: np.ndarray, columns: np.ndarray) -> Array:
            block = ops.empty((len(rows), len(columns)), raw.values)
            x, y = (raw.rows(own[0], own[-1] + 1) for own in (rows, columns))
            ops.pairwise(x, y, block)
            return block

        limited = threshold._replace(radius=self.limit(points, threshold.radius))
        return self.dense_rows_of_blocks(block_of, limited, advance)

    def dense_rows_of_blocks(
        self, block_of: BlockOf, threshold: Threshold, advance: Advance
    ) -> DenseRows:
        """Each list of rows is a range, and the blocks cover the upper triangle."""
        n = len(threshold.weights)
        everyone = np.arange(n)
        side = min(max(n // _BLOCKS_ACROSS, _LEAST_SIDE), math.isqrt(self.ops.block_cells))
        parts = spans(n, side)

        def add_pairs(tally: density.Tally, advance: Advance) -> None:
            for done, rows in enumerate(parts):
                for columns in parts[done::-1]:
                    (block,) = self.ops.download(block_of(everyone[columns], everyone[rows]))
                    own = tally._replace(limit=rounded(tally.limit, block.dtype))
                    density.add_block(own, frozen(block), columns.start, rows.start)
                advance(rows.stop**2 // n - rows.start**2 // n)

        return tally_pairs(add_pairs, threshold, advance)

    def nearest_within(self, x: Points, y: Points, radius: float) -> np.ndarray:
        """For each of x the first of the nearest of y, or -1 if `dense_rows` has them apart."""
        near = self.ops.search().between(x.raw(), y.raw(), 1, lambda steps: None)
        return np.where(near.values[:, 0] <= self.limit(x, radius), near.indices[:, 0], -1)

    def limit(self, points: Points, radius: float) -> float:
        """The radius as a dissimilarity, in the precision in which they are computed."""
        return rounded(float(points.dissimilarity(radius)), self.ops.float_type(points.values))


def rounded(limit: float, real: np.dtype) -> float:
    """To the nearest finite number of a type."""
    return float(real.type(min(limit, float(np.finfo(real).max))))


def listed_count(n: int, min_samples: int) -> int:
    return min(max(min_samples - 1, LISTED), n - 1)


def cores_of(near: Neighbours, min_samples: int) -> np.ndarray:
    return near.values[:, min_samples - 2].copy() if min_samples > 1 else np.zeros(len(near.values))


def stretched_cores(points: Points, cores: np.ndarray, alpha: float) -> np.ndarray:
    """Dissimilarities of alpha times the core distances, which spares the searches a division."""
    return cores if alpha == 1 else points.dissimilarity(alpha * points.distances(cores))


def in_distances(points: Points, cores: np.ndarray, edges: Merges, alpha: float) -> Reachability:
    """From the dissimilarities of the cores, and those of a tree of stretched ones."""
    cores = points.distances(cores)
    heights = points.distances(edges.heights)
    if alpha != 1:  # stretching rounds the cores, and on a sphere it cuts them off
        heights = np.maximum(heights / alpha, np.maximum(cores[edges.keep], cores[edges.drop]))
    return Reachability(cores, edges._replace(heights=heights))


def tally_pairs(
    add_pairs: Callable[[density.Tally, Advance], None], threshold: Threshold, advance: Advance
) -> DenseRows:
    """From a pass that adds each pair of near rows once. The radius is their limit.

    A second pass is needed only if many pairs had to wait with a row that became dense.
    """
    limit, weights, enough = threshold
    n = len(weights)
    tally = density.Tally(
        limit=float(limit),
        enough=float(threshold.stop),
        weights=weights,
        totals=weights.copy(),
        parents=np.arange(n, dtype=np.int32),
        counts=np.zeros(n, np.int32),
        partners=np.empty((n, min(math.ceil(enough), _MOST_PLACES)), np.int32),
    )
    add_pairs(tally, advance)
    tally = tally._replace(enough=float(enough))
    density.unite_waiting(tally)
    if (tally.counts[tally.totals >= enough] > tally.partners.shape[1]).any():
        add_pairs(tally._replace(weights=np.zeros(n)), lambda steps: None)
    return DenseRows(tally.totals, roots_of(tally.parents))
