"""Checked input to medoids, and new rows to medoids: the choice of device, and memory."""

from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from gpuclust.data.arrays import Source, require_width
from gpuclust.data.fitted import as_positions
from gpuclust.data.memory import require_gpu_memory, require_memory
from gpuclust.distances.metric import Metric, prepare
from gpuclust.distances.precomputed import (
    as_distances,
    check_distances,
    rounding_noise,
    warn_if_distances,
)
from gpuclust.estimator import device_after_fit
from gpuclust.medoids.arguments import search_cells
from gpuclust.medoids.dissimilarities import (
    Dissimilarities,
    GivenDistances,
    PointDistances,
    nearest_rows,
)
from gpuclust.medoids.fasterpam import Solution
from gpuclust.medoids.methods import Plan, find_medoids
from gpuclust.ops.choice import back_end
from gpuclust.ops.contract import Ops
from gpuclust.ops.host import free_host_memory
from gpuclust.ops.records import Array, Neighbours
from gpuclust.ops.transfer import to_kind_of, to_numpy
from gpuclust.progress import progress_bar

if TYPE_CHECKING:
    from gpuclust.data.mixed import Layout

_WORKING_COPIES = 4  # of the rows: converted, scaled, chosen and packed
_PASSES = 16  # what a typical search costs for each cell of the matrix, in multiply-adds


@dataclass(frozen=True)
class Centres:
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
        source = self.metric.read(rows, "cluster_centers_", "the model")
        source = replace(source, array=to_numpy(source.array))
        return replace(self, indices=np.arange(source.shape[0]), rows=source)

    def read(self, X: Any, owner: str) -> Source:
        if self.metric:
            return self.metric.read(X, "X", owner)
        source = as_distances(X, "X")
        source.require_rows(1)
        require_width(source.shape[1], self.width, "X", owner)
        return source

    def nearest(self, source: Source, device: str) -> Neighbours:
        with self._back_end(source, device) as ops:
            if self.metric and self.rows:
                return nearest_rows(self.metric, source, self.rows, ops)
            return GivenDistances(_given(source, ops), ops).nearest(self.indices)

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
            if self.metric and self.rows:
                x, y = prepare(self.metric, ops, source, self.rows)
                result = ops.empty((n, k), x.values)
                ops.pairwise(x, y, result)
            else:
                result = xp.take(_given(source, ops), ops.upload(self.indices), axis=1)
            result = xp.astype(
                result, xp.float32 if source.itemsize == 4 else xp.float64, copy=False
            )
            return to_kind_of(source.array, result)

    def _back_end(self, source: Source, device: str) -> AbstractContextManager[Ops]:
        n, d = source.shape
        work = n * d * len(self.indices)
        memory = 8 * _WORKING_COPIES * n * d
        job = self.metric.job("k-medoids", source, work, memory) if self.metric else None
        return back_end(source.array, device_after_fit(device), job)


def fit_medoids(
    source: Source,
    metric: Metric | None,
    weights: np.ndarray,
    plan: Plan,
    rng: np.random.Generator,
    max_memory: float | None,
    device: str,
    verbose: bool,
) -> tuple[Centres, Solution, str]:
    """Without a metric, the source is a square matrix of distances. Also says where it ran."""
    (n, d) = source.shape
    size = plan.sample_size or int(np.count_nonzero(weights))
    itemsize = metric.itemsize(source) if metric else source.itemsize
    cells = search_cells(size, plan.k)
    work = 0
    if metric or size < n:
        cells += size * size
    if metric:
        cells += _WORKING_COPIES * n * d
        work = plan.n_samplings * (size * size * (d + _PASSES * plan.n_init) + n * d * plan.k)
    title = f"K-medoids of {n:,} rows"
    memory = cells * itemsize
    job = metric.job("k-medoids", source, work, memory) if metric else source.job("k-medoids")

    with back_end(source.array, device, job) as ops:
        cells += 0 if metric else source.copied_cells(ops)
        way_out = 'Use method="clara", which holds the matrix of a sample only, or float32 data.'
        if plan.sample_size:
            way_out = "Use a smaller sample_size, or float32 data."
        require_memory(cells * itemsize, ops.free_memory(), title, way_out, max_memory)
        require_gpu_memory(cells * itemsize + ops.scratch_bytes(n, itemsize), ops, title, way_out)
        space = _dissimilarities(source, metric, ops)
        with progress_bar(title, plan.n_samplings * plan.n_init, verbose) as advance:
            solution = find_medoids(space, weights, plan, rng, advance)
        centres = Centres(solution.medoids, d)
        if metric:
            rows = ops.xp.take(source.floats_on(ops), ops.upload(solution.medoids), axis=0)
            centres = replace(
                centres, metric=metric, rows=Source(ops.download(rows)[0], "the medoids", None)
            )
    return centres, solution, ops.name


def _dissimilarities(source: Source, metric: Metric | None, ops: Ops) -> Dissimilarities:
    if metric is None:
        distances = source.floats_on(ops)
        check_distances(source, distances, ops)
        return GivenDistances(distances, ops)
    warn_if_distances(source, metric, ops)
    return PointDistances(prepare(metric, ops, source, in_units=False)[0], ops)


def _given(source: Source, ops: Ops) -> Array:
    """Distances from new objects to the fitted ones."""
    xp = ops.xp
    values = source.floats_on(ops)
    noise = rounding_noise(values, source.largest_magnitude(values, ops), ops)
    if ops.download(xp.min(values))[0] < -noise:
        row, column = divmod(int(ops.download(xp.argmin(values))[0]), source.shape[1])
        raise ValueError(f"X must hold distances, but cell [{row}, {column}] is negative")
    return values
