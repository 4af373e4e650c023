"""What agglomeration asks of clusters, and clusters held as centroids or as a matrix."""

from dataclasses import replace
from typing import Protocol

import numpy as np

from gpuclust.ops.portable import Ops
from gpuclust.ops.portable.agglomeration import contract_by_centroids
from gpuclust.ops.records import (
    Centroids,
    Edges,
    Formula,
    Matrix,
    Merges,
    Method,
    Neighbours,
    Points,
    Queue,
)
from gpuclust.progress import Advance


class Clusters(Protocol):
    """Clusters in the slots 0 to n - 1."""

    searches_apart: bool  # each search costs its own time, and `merge` takes an empty list too

    def cost(self, merges: Merges, stale: np.ndarray, live: np.ndarray) -> float:
        """What `merge` would cost, in searches for one cluster of average size."""

    def nearest(self, live: np.ndarray) -> Neighbours:
        """The nearest other cluster of each, before any merge."""

    def merge(self, merges: Merges, stale: np.ndarray, live: np.ndarray) -> Neighbours:
        """Merge the pairs, and find the nearest of the `live` clusters for each `stale` one."""

    def merge_closest(self, queue: Queue, count: int) -> Merges:
        """Merge the closest pair, `count` times."""


def unweighted(points: Points, ops: Ops) -> Points:
    """The same Euclidean distances, with column weights moved into the values.

    That rounds them, so it takes float64 to keep the small gaps in float32 data.
    """
    if points.formula == Formula.SQUARES:
        return points
    xp = ops.xp
    values, masses, weights = (
        xp.astype(array, xp.float64) for array in (points.values, points.masses, points.weights)
    )
    values = (values - values[:1, :]) * xp.sqrt(weights)
    ones = xp.ones_like(weights)
    return replace(points, formula=Formula.SQUARES, values=values, masses=masses, weights=ones)


def as_centroids(points: Points, method: Method, ops: Ops) -> Centroids:
    """Each of the `unweighted` points as a cluster of its own."""
    xp = ops.xp
    (n, d) = points.values.shape
    values = xp.zeros((n, 2 * d), dtype=points.values.dtype, device=ops.device)
    values[:, ::2] = points.values
    formula, mass = (Formula.CENTROIDS, 0.5) if method.geometric else (Formula.SPREADS, 0)
    masses = ops.full(n, mass, values)
    moving = replace(points, formula=formula, values=values, masses=masses)
    return Centroids(method, moving, ops.full(n, 1, values))


class CentroidClusters:
    """Ward, centroid and median linkage, and means of squared distances, in linear memory."""

    searches_apart = True

    def __init__(self, points: Points, method: Method, ops: Ops) -> None:
        self.centroids = as_centroids(points, method, ops)
        self.agglomeration = ops.agglomeration()
        self.slots = np.arange(len(points), dtype=np.int32)
        self.points = points
        self.ops = ops
        self.search = ops.search().searcher(points)

    def cost(self, merges: Merges, stale: np.ndarray, live: np.ndarray) -> float:
        return len(stale)

    def nearest(self, live: np.ndarray) -> Neighbours:
        return self.search(self.points, live, live, self.slots)  # all offsets are still zero

    def merge(self, merges: Merges, stale: np.ndarray, live: np.ndarray) -> Neighbours:
        if len(merges.keep):
            self.agglomeration.merge_centroids(self.centroids, merges)
        return self.search(self.centroids.points, stale, live, self.slots)

    def merge_closest(self, queue: Queue, count: int) -> Merges:
        return self.agglomeration.merge_closest_centroids(self.centroids, queue, count)

    def merge_along_line(self, live: np.ndarray, advance: Advance) -> Merges:
        """All merges that are left, of Ward's linkage of one column, in n log n.

        Clusters are intervals there, and no two are closer than all the adjacent ones between them.
        """
        points = self.centroids.points
        arrays = self.ops.download(points.values, points.masses, self.centroids.sizes)
        anchors, offsets = arrays[0][live].T
        slots = live[np.lexsort((offsets, anchors))]
        values, masses, sizes = (array[slots].astype(np.float64) for array in arrays)
        ordered = Centroids(Method.WARD, replace(points, values=values, masses=masses), sizes)
        places = np.arange(len(slots), dtype=np.int32)
        merges = contract_by_centroids(ordered, Edges(places[1:], places[:-1]), advance)
        return Merges(slots[merges.keep], slots[merges.drop], merges.heights)


class MatrixClusters:
    """Any linkage, by the Lance-Williams update."""

    searches_apart = False

    def __init__(self, matrix: Matrix, ops: Ops) -> None:
        self.matrix = matrix
        self.agglomeration = ops.agglomeration()

    def cost(self, merges: Merges, stale: np.ndarray, live: np.ndarray) -> float:
        return max(len(stale), len(live) // 2)  # the update sweeps the whole triangle

    def nearest(self, live: np.ndarray) -> Neighbours:
        return self.agglomeration.row_min(self.matrix, live, live)

    def merge(self, merges: Merges, stale: np.ndarray, live: np.ndarray) -> Neighbours:
        return self.agglomeration.merge_rows(self.matrix, merges, stale, live)

    def merge_closest(self, queue: Queue, count: int) -> Merges:
        return self.agglomeration.merge_closest_rows(self.matrix, queue, count)
