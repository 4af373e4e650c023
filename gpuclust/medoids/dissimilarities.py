"""The two sources of distances: rows with a metric, and a matrix that the user computed."""

from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from gpuclust.data.arrays import Source
from gpuclust.distances.metric import Metric, prepare
from gpuclust.ops.contract import Ops
from gpuclust.ops.records import Array, Neighbours, Points


class Dissimilarities(Protocol):
    """Between n objects, in any unit that stays the same. Lists of rows are on the host."""

    ops: Ops

    def matrix(self, rows: np.ndarray) -> Array:
        """Among distinct, ascending `rows`, on the device. Never write to it."""

    def nearest(self, medoids: np.ndarray) -> Neighbours:
        """For every object, the position in `medoids` of the nearest. The first wins a tie."""


class PointDistances:
    def __init__(self, points: Points, ops: Ops) -> None:
        self.points, self.ops = replace(points, unit=1.0), ops  # which cannot overflow

    def matrix(self, rows: np.ndarray) -> Array:
        points = self._take(rows)
        matrix = self.ops.empty((len(rows), len(rows)), points.values)
        self.ops.pairwise(points, points, matrix)
        return matrix

    def nearest(self, medoids: np.ndarray) -> Neighbours:
        return _nearest_points(self.points, self._take(medoids), self.ops)

    def _take(self, rows: np.ndarray) -> Points:
        return self.points.take(self.ops.xp, self.ops.upload(rows))


@dataclass
class GivenDistances:
    values: Array  # a column for each object; square, unless only `nearest` is used
    ops: Ops

    def matrix(self, rows: np.ndarray) -> Array:
        n = self.values.shape[0]
        xp = self.ops.xp
        if len(rows) == n:
            return self.values
        index = self.ops.upload(rows)
        matrix = self.ops.empty((len(rows), len(rows)), self.values)
        step = max(1, self.ops.block_cells // n)
        for start in range(0, len(rows), step):
            span = slice(start, min(start + step, len(rows)))
            matrix[span, :] = xp.take(xp.take(self.values, index[span], axis=0), index, axis=1)
        return matrix

    def nearest(self, medoids: np.ndarray) -> Neighbours:
        return _least(self.ops.xp.take(self.values, self.ops.upload(medoids), axis=1).T, self.ops)


def nearest_rows(metric: Metric, rows: Source, references: Source, ops: Ops) -> Neighbours:
    """For each row, the first of the nearest references and the float64 distance, on the host.

    Beside prepared copies of the two tables, this holds one block of distances.
    """
    x, y = prepare(metric, ops, rows, references, in_units=False)
    indices, distances = _nearest_points(replace(x, unit=1.0), replace(y, unit=1.0), ops)
    return Neighbours(indices, x.unit * distances)


def _nearest_points(points: Points, references: Points, ops: Ops) -> Neighbours:
    step = max(1, ops.block_cells // len(references))
    parts = []
    for start in range(0, len(points), step):
        rows = points.rows(start, start + step)
        # The rows lie along the block, because the kernels pad that side to whole panels.
        block = ops.empty((len(references), len(rows)), rows.values)
        ops.pairwise(references, rows, block)
        parts.append(_least(block, ops))
    return Neighbours(*(np.concatenate(field) for field in zip(*parts, strict=True)))


def _least(block: Array, ops: Ops) -> Neighbours:
    indices, values = ops.download(ops.xp.argmin(block, axis=0), ops.xp.min(block, axis=0))
    return Neighbours(indices, values.astype(np.float64))
