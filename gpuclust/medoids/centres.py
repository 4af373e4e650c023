"""What a fit keeps of its medoids, and the distances from new rows to them."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from gpuclust.data.arrays import Source, require_width
from gpuclust.data.fitted import as_positions
from gpuclust.data.memory import require_memory
from gpuclust.data.rows import on_host
from gpuclust.distances.metric import Metric, prepare
from gpuclust.distances.objects import Objects
from gpuclust.distances.precomputed import (
    as_distances,
    distances_to_fitted,
)
from gpuclust.distances.space import MatrixSpace, PointSpace, Space
from gpuclust.distances.sparse import any_sparse, read_more_rows, sparse_spaces
from gpuclust.estimator import device_after_fit
from gpuclust.ops.choice import back_end
from gpuclust.ops.host import free_host_memory
from gpuclust.ops.portable import Ops
from gpuclust.ops.records import Array, Neighbours
from gpuclust.ops.transfer import kind_of, to_kind_of
from gpuclust.released import Stored

if TYPE_CHECKING:
    from gpuclust.data.mixed import Layout

WORKING_COPIES = 4  # of the rows: converted, scaled, chosen and packed


@dataclass(frozen=True)
class Centres(Stored):
    """What a fit leaves for comparing rows with its medoids. All of it is on the host."""

    indices: np.ndarray
    width: int  # of the table that was fitted
    metric: Metric | None = None  # None for given distances
    rows: Source | None = None  # the medoids, as the metric has read them

    @property
    def layout(self) -> "Layout | None":
        """The columns and levels, if the metric takes categories."""
        return self.metric.gower.kinds.layout if self.metric and self.metric.gower else None

    def keep(self, chosen: np.ndarray) -> "Centres":
        rows = self.rows and replace(self.rows, array=self.rows.array[chosen])
        return replace(self, indices=self.indices[chosen], rows=rows)

    def following(self, rows: Any, indices: Any) -> "Centres":
        """With an estimator's `cluster_centers_`; for given distances, its `medoid_indices_`."""
        if self.metric is None:
            return replace(self, indices=as_positions(indices, "medoid_indices_", self.width))
        source = read_more_rows(self.metric, rows, "cluster_centers_", "the model")
        source = replace(source, array=on_host(source.array))
        return replace(self, indices=np.arange(source.shape[0]), rows=source)

    def read(self, X: Any, owner: str) -> Source:
        if self.metric:
            return read_more_rows(self.metric, X, "X", owner)
        source = as_distances(X, "X")
        source.require_rows(1)
        require_width(source.shape[1], self.width, "X", owner)
        return source

    def nearest(self, source: Source, device: str) -> Neighbours:
        """For each row, the first of the nearest medoids and the float64 distance, on the host."""
        with self._back_end(source, device) as ops:
            if self.metric and self.rows:
                rows, medoids = _spaces(self.metric, source, self.rows, ops)
                indices, distances = rows.nearest(medoids)
                return Neighbours(indices, rows.unit * distances)
            given = MatrixSpace(
                ops, source.shape[0], source.array, 1.0, distances_to_fitted(source, ops)
            )
            return given.nearest(given.take(self.indices))

    def distances(self, source: Source, device: str) -> Array:
        with self._back_end(source, device) as ops:
            xp = ops.xp
            n = source.shape[0]
            k = len(self.indices)
            require_memory(
                n * k * (self.metric.itemsize(source) if self.metric else source.itemsize),
                min(ops.free_memory(), free_host_memory()),
                f"A matrix of {n:,} x {k:,} distances",
                "Pass fewer rows at a time; predict needs no matrix.",
            )
            if self.metric and self.rows and any_sparse(source, self.rows):
                rows, medoids = sparse_spaces(
                    self.metric, ops, source, self.rows, itemsize=source.itemsize
                )
                result = rows.to(medoids) * rows.unit
            elif self.metric and self.rows:
                x, y = prepare(self.metric, ops, source, self.rows)
                result = ops.empty((n, k), x.values)
                ops.pairwise(x, y, result)
            else:
                result = xp.take(distances_to_fitted(source, ops), ops.upload(self.indices), axis=1)
            result = xp.astype(
                result, xp.float32 if source.itemsize == 4 else xp.float64, copy=False
            )
            return to_kind_of(source.array, result)

    def _back_end(self, source: Source, device: str) -> AbstractContextManager[Ops]:
        n, d = source.shape
        work = n * d * len(self.indices)
        memory = 8 * WORKING_COPIES * n * d
        job = None
        if self.metric and self.rows and not any_sparse(source, self.rows):
            job = self.metric.job("k-medoids", source, work, memory)
        return back_end(kind_of(source.array), device_after_fit(device), job)


def _spaces(metric: Metric, rows: Source, medoids: Source, ops: Ops) -> Sequence[Space]:
    if any_sparse(rows, medoids):
        return sparse_spaces(metric, ops, rows, medoids)
    both = prepare(metric, ops, rows, medoids, in_units=False)
    return [PointSpace.of(points, rows.array, ops) for points in both]


@dataclass(frozen=True)
class ObjectCentres(Stored):
    """What `Centres` is for rows."""

    indices: np.ndarray
    medoids: Objects
    layout = None  # objects have no columns
    metric = None

    def keep(self, chosen: np.ndarray) -> "ObjectCentres":
        return replace(
            self, indices=self.indices[chosen], medoids=self.medoids.take(np.flatnonzero(chosen))
        )

    def following(self, objects: Any, indices: Any) -> "ObjectCentres":
        medoids = self.medoids.read(objects, "cluster_centers_")
        return ObjectCentres(np.arange(len(medoids)), medoids)

    def read(self, X: Any, owner: str) -> Objects:
        return self.medoids.read(X)

    def nearest(self, objects: Objects, device: str) -> Neighbours:
        return objects.nearest(self.medoids)

    def distances(self, objects: Objects, device: str) -> np.ndarray:
        return objects.to(self.medoids)
