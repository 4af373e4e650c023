"""DIANA (Kaufman and Rousseeuw, 1990): a splinter group leaves, one row at a time."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from gpuclust.data.arrays import Source
from gpuclust.data.memory import require_gpu_memory, require_memory
from gpuclust.distances.metric import Metric, prepare
from gpuclust.distances.precomputed import check_distances, count_objects, warn_if_distances
from gpuclust.distances.scaling import safe_scale
from gpuclust.hierarchy.division import ClusterSplitter
from gpuclust.ops.choice import back_end
from gpuclust.ops.portable import Ops
from gpuclust.ops.portable.divisive import Level, Peeling
from gpuclust.ops.records import Array

_WORKING_COPIES = 3  # of the rows: converted, scaled and packed


class Diana(ClusterSplitter):
    """A `ClusterSplitter` on a square matrix of distances, in `unit`. A height is a diameter."""

    def __init__(self, matrix: Array, unit: float, ops: Ops) -> None:
        self.matrix = matrix
        self.unit = unit
        self.ops = ops
        self.splits = ops.splits()

    def measure(self, level: Level) -> np.ndarray:
        self.totals, farthest = self.splits.survey(self.matrix, level)
        return self.unit * level.reduce(np.maximum, farthest).astype(np.float64)

    def split(self, level: Level, clusters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        gone = self.splits.splinter(self.matrix, level, self.totals, clusters)
        return gone, np.empty((len(level.sizes), 0))

    def peel(self, rows: np.ndarray) -> Peeling | None:
        found = self.splits.peel(self.matrix, rows)
        return found and found._replace(heights=self.unit * found.heights)


@contextmanager
def diana_of(
    source: Source, metric: Metric | None, max_memory: float | None, device: str
) -> Iterator[Diana]:
    """On the chosen device. Without a metric, the source is a square matrix of distances."""
    n, d = source.shape
    title = f"DIANA of {n:,} rows"
    way_out = 'Use float32 data, or method="bisecting".'
    if metric is None:
        count_objects(source)
        with back_end(source.array, device, source.job("DIANA")) as ops:
            needed = source.copied_cells(ops) * source.itemsize
            require_memory(needed, ops.free_memory(), title, way_out, max_memory)
            require_gpu_memory(needed + ops.scratch_bytes(n, source.itemsize), ops, title, way_out)
            matrix = source.floats_on(ops)
            scale = safe_scale(check_distances(source, matrix, ops))
            yield Diana(matrix * scale if scale < 1 else matrix, 1 / min(scale, 1), ops)
        return

    needed = n * (n + _WORKING_COPIES * d) * metric.itemsize(source)
    with back_end(source.array, device, metric.job("DIANA", source, n * n * d, needed)) as ops:
        require_memory(needed, ops.free_memory(), title, way_out, max_memory)
        require_gpu_memory(needed + ops.scratch_bytes(n, source.itemsize), ops, title, way_out)
        warn_if_distances(source, metric, ops)
        (points,) = prepare(metric, ops, source)
        matrix = ops.empty((n, n), points.values)
        plain = replace(points, unit=1.0)
        ops.pairwise(plain, plain, matrix)
        yield Diana(matrix, points.unit, ops)
