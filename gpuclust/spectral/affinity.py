"""From the user's input to a graph: the choice of device, and memory."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import scipy.sparse

from gpuclust.data.arrays import Source
from gpuclust.data.memory import require_gpu_memory, require_memory
from gpuclust.distances.catalogue import takes_sparse_rows
from gpuclust.distances.input import DistanceInput, read_input
from gpuclust.distances.metric import refuse_metric_params
from gpuclust.ops.choice import back_end
from gpuclust.ops.host import free_host_memory
from gpuclust.ops.plan import Job, kd_tree_pays
from gpuclust.ops.portable import Ops
from gpuclust.progress import Advance
from gpuclust.spectral.cut import CutOptions, Graph, graph_of
from gpuclust.spectral.kernels import kernel_source
from gpuclust.spectral.precomputed import affinity_source, given_graph

_WORKING_COPIES = 4  # of the rows: converted, scaled, distinct, and packed or twice sketched
_BYTES_PER_EDGE = 64  # 12 in each copy of the graph that is alive at once
_BYTES_PER_NEIGHBOUR = 200  # up to two edges, and a thin graph's factors
_BYTES_PER_EIGENVALUE = 64  # and row: Lanczos vectors, results and their copies


def read_affinity_input(X: Any, affinity: Any, metric: Any, params: Any) -> DistanceInput:
    """Affinities, and the rows of a kernel other than "rbf", come with no metric."""
    if affinity == "precomputed_nearest_neighbors" and metric in ("euclidean", "precomputed"):
        metric = "precomputed"
    elif affinity not in ("nearest_neighbors", "rbf"):
        if metric != "euclidean":
            raise ValueError(f'affinity="{affinity}" takes no metric, but it is {metric!r}')
        refuse_metric_params(params)
        return DistanceInput(affinity_source(X) if affinity == "precomputed" else kernel_source(X))
    given = read_input(X, metric, params, sparse=takes_sparse_rows(metric), partial=True)
    given.data.require_rows(2)
    return given


@contextmanager
def open_graph(
    given: DistanceInput,
    options: CutOptions,
    max_memory: float | None,
    device: str,
    advance: Advance,
) -> Iterator[tuple[Graph, Ops]]:
    """The graph is on the host. The rows stay on the device while this is open."""
    data = given.data
    metric = given.metric
    n = data.shape[0]
    is_sparse = scipy.sparse.issparse(data.array)
    title = f"Spectral clustering of {n:,} rows"
    way_out = "Use SampledClustering."
    on_host = _spectrum_bytes(n, options)
    if options.affinity == "nearest_neighbors":
        on_host += n * options.most_neighbours(n) * _BYTES_PER_NEIGHBOUR
    elif isinstance(data, Source) and is_sparse and not (metric or options.kernel):
        on_host += data.array.nnz * _BYTES_PER_EDGE
    else:
        on_host += n * n * _BYTES_PER_EDGE
        way_out = 'Use affinity="nearest_neighbors", or a sparse affinity.'
    cells = 0
    if metric and isinstance(data, Source):
        cells = data.array.nnz if is_sparse else metric.width * n
    on_device = _WORKING_COPIES * cells * 8
    require_memory(on_host + on_device, free_host_memory(), title, way_out, max_memory)

    job = Job("spectral clustering", n, 1, 8)
    if metric and isinstance(data, Source) and not is_sparse:
        job = metric.job("spectral clustering", data, n * cells, on_device)
        job = job._replace(
            suits_cpu=metric.width <= 4 and kd_tree_pays(n, metric.width)
        )  # by its k-d tree
    with back_end(given.kind, device, job) as ops:
        if options.affinity == "precomputed" and isinstance(data, Source):
            affinities = options.kernel.matrix(data) if options.kernel else data
            graph = Graph(given_graph(affinities, stacklevel=4), np.arange(n))
            advance(n)
        else:
            d = metric.width if metric and not is_sparse else 0
            needed = on_device if metric else given.copied_bytes(1, ops)
            needed += ops.scratch_bytes(n, 8, d, options.most_neighbours(n))
            require_gpu_memory(needed, ops, title, "Use SampledClustering.")
            space = given.with_one_call_a_pair(max_memory).space(ops, stacklevel=4)
            graph = graph_of(space, options, advance)
        yield graph, ops


def spectrum_fits(graph: Graph, options: CutOptions, max_memory: float | None) -> bool:
    """Whether there is room for the wanted eigenvectors beside a graph that is already built."""
    needed = _spectrum_bytes(len(graph.vertices), options) + graph.weights.nnz * _BYTES_PER_EDGE
    return needed <= min(free_host_memory(), max_memory or math.inf)


def _spectrum_bytes(n: int, options: CutOptions) -> int:
    return n * min(options.eigenvalues, n) * _BYTES_PER_EIGENVALUE
