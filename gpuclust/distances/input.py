"""From an argument and its `metric` to a `Space`, with the choice of a device in between.

given = read_input(X, metric, metric_params)
with back_end(given.kind, device, given.job(name, work, memory)) as ops:
    near = given.space(ops).neighbours(k, advance)
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from gpuclust.data.arrays import Source
from gpuclust.data.memory import require_gpu_memory, require_memory
from gpuclust.distances.graph import GraphSpace, read_graph, symmetric
from gpuclust.distances.metric import Metric, learn_metric, prepare, refuse_metric_params
from gpuclust.distances.objects import Objects, is_object_metric, read_objects
from gpuclust.distances.precomputed import (
    as_distances,
    check_distances,
    count_objects,
    warn_if_distances,
)
from gpuclust.distances.scaling import safe_scale
from gpuclust.distances.space import MatrixSpace, ObjectSpace, PointSpace, Space
from gpuclust.distances.sparse import read_sparse_rows, sparse_space
from gpuclust.ops.choice import back_end
from gpuclust.ops.host import free_host_memory
from gpuclust.ops.plan import MOST_KD_COLUMNS, Job, kd_tree_pays
from gpuclust.ops.portable import Ops
from gpuclust.ops.records import Array

_SEARCHED_COPIES = 4  # of the rows: converted, transformed, kept, and packed or sketched
_BYTES_PER_EDGE = 200  # of a given graph: both directions, and their order


class DistanceInput(NamedTuple):
    """Rows with their metric, given distances, or objects; each still where the user has it."""

    data: Source | Objects
    metric: Metric | None = None  # for rows
    partial: bool = False  # whether given distances may be unknown: infinite, or not stored

    @property
    def n(self) -> int:
        data = self.data
        return data.shape[0] if self.metric or isinstance(data, Objects) else count_objects(data)

    @property
    def kind(self) -> Array:
        """Results are returned in this array's library and on its device."""
        return np.empty(0) if scipy.sparse.issparse(self.data.array) else self.data.array

    @property
    def itemsize(self) -> int:
        """Of the distances."""
        data = self.data
        if isinstance(data, Objects) or scipy.sparse.issparse(data.array):
            return 8
        return self.metric.itemsize(data) if self.metric else data.itemsize

    @property
    def suits_kd_tree(self) -> bool:
        """Whether a CPU can search these rows in one, however they lie."""
        if self.metric is None or scipy.sparse.issparse(self.data.array):
            return False
        return self.metric.definition.boxes and self.metric.width <= MOST_KD_COLUMNS

    def copied_bytes(self, copies: int, ops: Ops) -> int:
        """What so many working copies of dense rows take on the device, or one given matrix."""
        data = self.data
        if isinstance(data, Objects) or scipy.sparse.issparse(data.array):
            return 0
        cells = copies * self.n * self.metric.width if self.metric else data.copied_cells(ops)
        return cells * self.itemsize

    def job(self, name: str, work: float, memory: float) -> Job | None:
        """For the choice of a device. The work and the memory count only for dense rows."""
        data = self.data
        if isinstance(data, Objects) or scipy.sparse.issparse(data.array):
            return None
        return self.metric.job(name, data, work, memory) if self.metric else data.job(name)

    def search_job(self, name: str, others: int, memory: float) -> Job | None:
        """That of a search for the nearest among so many others."""
        width = self.metric.width if self.metric else 0
        job = self.job(name, self.data.shape[0] * others * width, memory)
        suits_cpu = self.suits_kd_tree and kd_tree_pays(others, width)
        return job._replace(suits_cpu=suits_cpu) if job else None

    def with_one_call_a_pair(self, max_memory: float | None) -> "DistanceInput":
        """For several passes: a function's distances as a matrix."""
        if isinstance(self.data, Objects) and callable(self.data.metric):
            return DistanceInput(self.data.square(max_memory))
        return self

    @contextmanager
    def searched(
        self, name: str, title: str, k: int, needed: float, max_memory: float | None, device: str
    ) -> Iterator[Space]:
        """The space for a search of each thing's k nearest, if `needed` bytes fit beside it."""
        n = self.n
        array: Array = self.data.array
        is_sparse = scipy.sparse.issparse(array)
        width = self.metric.width if self.metric and not is_sparse else 0
        copies = _SEARCHED_COPIES * n * width * self.itemsize
        needed += array.nnz * _BYTES_PER_EDGE if is_sparse else copies
        way_out = "Ask for fewer neighbours, or use SampledClustering."
        require_memory(needed, free_host_memory(), title, way_out, max_memory)
        with back_end(self.kind, device, self.search_job(name, n, copies)) as ops:
            on_device = self.copied_bytes(_SEARCHED_COPIES, ops)
            on_device += ops.scratch_bytes(n, self.itemsize, width, k)
            require_gpu_memory(on_device, ops, title, way_out)
            yield self.space(ops, stacklevel=5)

    def space(
        self, ops: Ops, *, in_units: bool = True, squared: bool = False, stacklevel: int = 3
    ) -> Space:
        """Check the values and bring them to the device.

        A caller that never multiplies by the space's unit turns `in_units` off, and one that
        squares distances asks for `squared`. `stacklevel` counts from the caller, for warnings.
        """
        data = self.data
        if isinstance(data, Objects):
            return ObjectSpace(ops, self.n, self.kind, 1.0, data)
        if self.metric is None and scipy.sparse.issparse(data.array):
            return GraphSpace(ops, self.n, self.kind, 1.0, symmetric(data.array))
        if self.metric is None:
            values = data.floats_on(ops)
            peak = check_distances(data, values, ops, infinite=self.partial)
            unit = 1 / safe_scale(peak) if squared else 1.0
            return MatrixSpace(ops, self.n, self.kind, unit, values)
        if scipy.sparse.issparse(data.array):
            return sparse_space(data.array, self.metric, ops)
        warn_if_distances(data, self.metric, ops, stacklevel + 2)
        (points,) = prepare(self.metric, ops, data, in_units=in_units)
        return PointSpace.of(points, self.kind, ops)


def read_input(
    X: Any,
    metric: Any,
    params: Any,
    *,
    counted: np.ndarray | None = None,
    condensed: bool = False,
    sparse: bool = False,
    partial: bool = False,
) -> DistanceInput:
    """Check the shape of X and the metric's arguments. A metric learns from the `counted` rows.

    Condensed distances, sparse rows, and given distances of which some are unknown (`partial`) are
    refused unless the caller takes them.
    """
    if is_object_metric(metric):
        return DistanceInput(read_objects(X, "X", metric, params))
    if metric == "precomputed":
        refuse_metric_params(params)
        source = read_graph(X) if partial and scipy.sparse.issparse(X) else as_distances(X, "X")
        if not condensed:
            source.require_rows(1)
        count_objects(source)
        return DistanceInput(source, partial=partial)
    if sparse and scipy.sparse.issparse(X):
        return DistanceInput(*read_sparse_rows(X, metric, params))
    learnt, (source,) = learn_metric(metric, params, counted, X=X)
    return DistanceInput(source, learnt)
