"""The two ways to hold the current clusters: as centroids, or as a matrix of dissimilarities."""

from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from gpuclust.ops.contract import Ops
from gpuclust.ops.records import (
    Centroids,
    Formula,
    Matrix,
    Merges,
    Method,
    Neighbours,
    Points,
    Queue,
)


class Clusters(Protocol):
    """Clusters in the slots 0 to n - 1. The methods are the primitives of the same purpose."""

    def nearest(self, rows: np.ndarray, live: np.ndarray) -> Neighbours: ...

    def merge(self, merges: Merges, untouched: np.ndarray) -> None: ...

    def merge_closest(self, queue: Queue, count: int) -> Merges: ...


class CentroidClusters:
    """Ward, centroid and median linkage in linear memory."""

    def __init__(self, points: Points, method: Method, ops: Ops) -> None:
        xp, (n, d) = ops.xp, points.values.shape
        anchored = xp.stack([points.values, xp.zeros_like(points.values)], axis=-1)
        values, masses = xp.reshape(anchored, (n, 2 * d)), ops.full(n, 0.5, anchored)
        moving = replace(points, formula=Formula.CENTROIDS, values=values, masses=masses)
        self.centroids = Centroids(method, moving, ops.full(n, 1, values))
        self.ops = ops
        self.slots = np.arange(n, dtype=np.int32)
        self.searched = points  # until the first merge all offsets are zero, and need no work

    def nearest(self, rows: np.ndarray, live: np.ndarray) -> Neighbours:
        return self.ops.nearest(self.searched, rows, live, self.slots)

    def merge(self, merges: Merges, untouched: np.ndarray) -> None:
        self.searched = self.centroids.points
        self.ops.merge_centroids(self.centroids, merges)

    def merge_closest(self, queue: Queue, count: int) -> Merges:
        self.searched = self.centroids.points
        return self.ops.merge_closest_centroids(self.centroids, queue, count)


@dataclass
class MatrixClusters:
    """Any linkage, by the Lance-Williams update."""

    matrix: Matrix
    ops: Ops

    def nearest(self, rows: np.ndarray, live: np.ndarray) -> Neighbours:
        return self.ops.row_min(self.matrix, rows, live)

    def merge(self, merges: Merges, untouched: np.ndarray) -> None:
        self.ops.merge_rows(self.matrix, merges, untouched)

    def merge_closest(self, queue: Queue, count: int) -> Merges:
        return self.ops.merge_closest_rows(self.matrix, queue, count)
