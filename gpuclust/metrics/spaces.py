"""The sources of the distances that scores read, a block at a time."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse

from gpuclust.data.arrays import Source
from gpuclust.data.memory import require_gpu_memory
from gpuclust.distances.metric import learn_metric, prepare, refuse_metric_params
from gpuclust.distances.objects import Objects, is_object_metric, read_objects
from gpuclust.distances.precomputed import (
    as_distances,
    check_distances,
    count_objects,
    warn_if_distances,
)
from gpuclust.distances.scaling import safe_scale
from gpuclust.metrics.sparse import SparseRows, read_sparse_rows
from gpuclust.ops.choice import back_end
from gpuclust.ops.contract import Ops
from gpuclust.ops.records import Array, Formula, Points
from gpuclust.ops.scores.centres import scatter_of
from gpuclust.ops.scores.choice import tally_type
from gpuclust.ops.scores.contract import Means

_HOST = np.empty(0)
_WORKING_COPIES = 3  # of the rows: prepared, sorted and scored
KEPT_CELLS = 1 << 24  # of a matrix that is kept, to spare a slow metric a second call


@dataclass
class Space(ABC):
    """Distances between n things, in a unit that keeps them and their squares in range."""

    ops: Ops
    n: int
    kind: Array  # results are returned in this array's library and on its device
    unit: float  # in the data's own terms

    def take(self, rows: np.ndarray) -> Any:
        """Some of the things, in the form that `between` wants."""
        return rows

    @abstractmethod
    def between(self, left: Any, right: Any) -> Array:
        """A contiguous block on the device."""

    def mean_distances(self, codes: np.ndarray, scored: np.ndarray | None = None) -> Means:
        """From the scored things, by default all, to their own and their nearest clusters.

        The codes run from 0 with no gaps.
        """
        order = np.argsort(codes, kind="stable")
        if scored is not None:
            return self._tally(order, scored, codes)
        places = np.argsort(order)
        return Means(*(field[places] for field in self._tally(order, order, codes)))

    def within(self, codes: np.ndarray) -> float:
        """The sum, over clusters, of their pairs' distances divided by their size."""
        return float(self.mean_distances(codes).own.sum()) / 2 * self.unit

    def _tally(self, order: np.ndarray, scored: np.ndarray, codes: np.ndarray) -> Means:
        def between(span: slice, columns: slice) -> Array:
            return self.between(self.take(order[span]), self.take(scored[columns]))

        return tally_type(self.ops).of_blocks(between, np.bincount(codes), codes[scored], self.ops)


@dataclass
class PointSpace(Space):
    points: Points

    def take(self, rows: np.ndarray) -> Points:
        return self.points.take(self.ops.xp, self.ops.upload(rows))

    def between(self, left: Points, right: Points) -> Array:
        block = self.ops.empty((len(left), len(right)), left.values)
        self.ops.pairwise(left, right, block)
        return block

    def within(self, codes: np.ndarray) -> float:
        """Euclidean distances are squared, which makes this the sum of squares about the means."""
        points = self.points
        if points.formula != Formula.SQUARES:
            return super().within(codes)
        squares = float(scatter_of(points.values, codes, 1, self.ops).squares.sum())
        return squares * self.unit * (self.unit if points.exponent == 0.5 else 1)

    def _tally(self, order: np.ndarray, scored: np.ndarray, codes: np.ndarray) -> Means:
        rows = self.take(order)
        sizes = np.bincount(codes)
        ops = self.ops
        columns = rows if scored is order else self.take(scored)
        return tally_type(ops).of_points(rows, columns, sizes, codes[scored], ops)


@dataclass
class GivenSpace(Space):
    cells: Array  # flat: a square matrix, or a condensed one

    def take(self, rows: np.ndarray) -> Array:
        return self.ops.upload(rows.astype(np.int64))

    def between(self, left: Array, right: Array) -> Array:
        xp = self.ops.xp
        i = left[:, None]
        j = right[None, :]
        if self.cells.shape[0] == self.n**2:
            block = self._cells(i * self.n + j)
        else:
            low = xp.minimum(i, j)
            high = xp.maximum(i, j)
            apart = i != j
            at = low * (2 * self.n - low - 3) // 2 + high - 1
            block = self._cells(at * xp.astype(apart, xp.int64))
            block *= xp.astype(apart, block.dtype)
        return block if self.unit == 1 else block * (1 / self.unit)

    def mean_distances(self, codes: np.ndarray, scored: np.ndarray | None = None) -> Means:
        """Whole rows of a square matrix are much quicker to fetch than chosen cells."""
        if scored is not None or self.cells.shape[0] != self.n**2:
            return super().mean_distances(codes, scored)
        ops = self.ops
        order = self.take(np.argsort(codes, kind="stable"))
        matrix = ops.xp.reshape(self.cells, (self.n, self.n))

        def between(span: slice, columns: slice) -> Array:
            block = ops.upload(ops.xp.take(matrix, order[span], axis=0)[:, columns])
            return block if self.unit == 1 else block * (1 / self.unit)

        return tally_type(ops).of_blocks(between, np.bincount(codes), codes, ops, least_rows=1)

    def _cells(self, at: Array) -> Array:
        xp = self.ops.xp
        return xp.reshape(xp.take(self.cells, xp.reshape(at, (-1,))), at.shape)


@dataclass
class ObjectSpace(Space):
    objects: Objects

    def take(self, rows: np.ndarray) -> Objects:
        return self.objects.take(rows)

    def between(self, left: Objects, right: Objects) -> Array:
        return self.ops.upload(left.to(right))


@dataclass
class SparseSpace(Space):
    rows: SparseRows

    def take(self, rows: np.ndarray) -> SparseRows:
        return self.rows.take(rows)

    def between(self, left: SparseRows, right: SparseRows) -> Array:
        return self.ops.upload(left.to(right))


@contextmanager
def open_space(X: Any, metric: Any, params: Any, device: str, share: float = 1) -> Iterator[Space]:
    """X on its device. `share` is the part of the n x n distances that is going to be read."""
    if is_object_metric(metric):
        objects = read_objects(X, "X", metric, params)
        n = len(objects)
        with back_end(_HOST, device) as ops:
            if share >= 0.5 and n * n <= KEPT_CELLS:
                yield _given(objects.square(), n, ops)
            else:
                yield ObjectSpace(ops, n, _HOST, 1, objects)
    elif metric == "precomputed":
        refuse_metric_params(params)
        source = as_distances(X, "X")
        n = count_objects(source)
        with back_end(source.array, device, source.job("silhouette")) as ops:
            yield _given(source, n, ops)
    elif scipy.sparse.issparse(X):
        rows, unit = read_sparse_rows(X, metric, params)
        with back_end(_HOST, device) as ops:
            yield SparseSpace(ops, X.shape[0], _HOST, unit, rows)
    else:
        chosen, (source,) = learn_metric(metric, params, X=X)
        n, d = source.shape
        memory = _WORKING_COPIES * n * d * chosen.itemsize(source)
        job = chosen.job("silhouette", source, share * n * n * d, memory)
        with back_end(source.array, device, job) as ops:
            _require_room(memory, n, ops)
            warn_if_distances(source, chosen, ops)
            (points,) = prepare(chosen, ops, source, in_units=False)
            yield PointSpace(ops, n, source.array, points.unit, replace(points, unit=1.0))


def _require_room(size: int, n: int, ops: Ops) -> None:
    needed = size + ops.scratch_bytes(n, 8)
    require_gpu_memory(needed, ops, f"Scoring {n:,} rows", 'Use device="cpu".')


def _given(source: Source, n: int, ops: Ops) -> GivenSpace:
    _require_room(source.copied_cells(ops) * source.itemsize, n, ops)
    values = source.floats_on(ops)
    scale = safe_scale(check_distances(source, values, ops))
    return GivenSpace(ops, n, source.array, 1 / scale, ops.xp.reshape(values, (-1,)))
