"""From the user's input to a graph: the choice of device, and memory."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from gpuclust.data.arrays import Source
from gpuclust.data.memory import require_gpu_memory, require_memory
from gpuclust.distances.metric import Metric, prepare, refuse_metric_params
from gpuclust.distances.objects import Objects, is_object_metric, read_objects
from gpuclust.distances.precomputed import check_distances, count_objects, warn_if_distances
from gpuclust.hierarchy.linkage import read_leaves
from gpuclust.ops.choice import back_end
from gpuclust.ops.contract import Ops
from gpuclust.ops.host import free_host_memory
from gpuclust.ops.job import Job
from gpuclust.ops.records import Array
from gpuclust.ops.spatial import pays
from gpuclust.progress import Advance
from gpuclust.spectral.cut import Graph, Plan, graph_of
from gpuclust.spectral.precomputed import affinity_source, given_graph
from gpuclust.spectral.spaces import MatrixSpace, PointSpace, SequenceSpace, Space

_WORKING_COPIES = 4  # of the rows: converted, scaled, distinct, and packed or twice sketched
_BYTES_PER_EDGE = 64  # 12 in each copy of the graph that is alive at once
_BYTES_PER_NEIGHBOUR = 200  # up to two edges, and a thin graph's factors
_BYTES_PER_EIGENVALUE = 64  # and row: Lanczos vectors, results and their copies


class Input(NamedTuple):
    data: Source | Objects
    metric: Metric | None = None  # for rows of a table

    @property
    def size(self) -> int:
        return self.data.shape[0]

    @property
    def kind(self) -> Array:
        """Results are returned in this array's library and on its device."""
        return np.empty(0) if scipy.sparse.issparse(self.data.array) else self.data.array


def read_input(X: Any, affinity: str, metric: Any, params: Any) -> Input:
    if affinity == "precomputed":
        if metric != "euclidean":
            raise ValueError(f'affinity="precomputed" takes no metric, but it is {metric!r}')
        refuse_metric_params(params)
        return Input(affinity_source(X))
    given = Input(read_objects(X, "X", metric, params)) if is_object_metric(metric) else None
    given = given or Input(*read_leaves(X, "X", metric, params))
    given.data.require_rows(2)
    if isinstance(given.data, Source) and given.metric is None:
        count_objects(given.data)
    return given


@contextmanager
def open_graph(
    given: Input, plan: Plan, max_memory: float | None, device: str, advance: Advance
) -> Iterator[tuple[Graph, Ops]]:
    """The graph is on the host. The rows stay on the device while this is open."""
    data = given.data
    metric = given.metric
    n = given.size
    title = f"Spectral clustering of {n:,} rows"
    way_out = "Use SampledClustering."
    on_host = _spectrum_bytes(n, plan)
    if plan.affinity == "nearest_neighbors":
        on_host += n * plan.most_neighbours(n) * _BYTES_PER_NEIGHBOUR
    elif isinstance(data, Source) and scipy.sparse.issparse(data.array):
        on_host += data.array.nnz * _BYTES_PER_EDGE
    else:
        on_host += n * n * _BYTES_PER_EDGE
        way_out = 'Use affinity="nearest_neighbors", or a sparse affinity.'
    cells = metric.width * n if metric else 0
    on_device = _WORKING_COPIES * cells * 8
    require_memory(on_host + on_device, free_host_memory(), title, way_out, max_memory)

    job = Job("spectral clustering", n, 1, 8)
    if metric and isinstance(data, Source):
        job = metric.job("spectral clustering", data, n * cells, on_device)
        job = job._replace(suits_cpu=metric.width <= 4 and pays(n, metric.width))  # by its k-d tree
    with back_end(given.kind, device, job) as ops:
        if plan.affinity == "precomputed" and isinstance(data, Source):
            graph = Graph(given_graph(data, stacklevel=4), np.arange(n))
            advance(n)
        else:
            needed = on_device + _search_bytes(given, plan, ops)
            require_gpu_memory(needed, ops, title, "Use SampledClustering.")
            graph = graph_of(_space(data, metric, max_memory, ops), plan, advance)
        yield graph, ops


def _search_bytes(given: Input, plan: Plan, ops: Ops) -> int:
    """On a GPU, beside the copies of any rows."""
    data = given.data
    metric = given.metric
    n = given.size
    scratch = ops.scratch_bytes(n, 8, metric.width if metric else 0, plan.most_neighbours(n))
    if metric is None and isinstance(data, Source):
        return scratch + data.copied_cells(ops) * data.itemsize
    return scratch


def spectrum_fits(graph: Graph, plan: Plan, max_memory: float | None) -> bool:
    """Whether there is room for the plan's eigenvectors beside a graph that is already built."""
    needed = _spectrum_bytes(len(graph.vertices), plan) + graph.weights.nnz * _BYTES_PER_EDGE
    return needed <= min(free_host_memory(), max_memory or math.inf)


def _spectrum_bytes(n: int, plan: Plan) -> int:
    return n * min(plan.eigenvalues, n) * _BYTES_PER_EIGENVALUE


def _space(
    data: Source | Objects, metric: Metric | None, max_memory: float | None, ops: Ops
) -> Space:
    if isinstance(data, Objects):
        if not callable(data.metric):
            return SequenceSpace(data, ops)
        data = data.square(max_memory)
    if metric is None:
        matrix = data.floats_on(ops)
        check_distances(data, matrix, ops)
        return MatrixSpace(matrix, ops)
    warn_if_distances(data, metric, ops, stacklevel=6)
    (points,) = prepare(metric, ops, data)
    return PointSpace(replace(points, unit=1.0), points.unit, ops)
