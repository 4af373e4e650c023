"""Affinities, as symmetric CSR arrays of float64 on the host, with nothing on the diagonal."""

import math
from typing import Any

import numpy as np
import scipy.sparse
from scipy.sparse import csr_array

from gpuclust.data.arrays import Source, as_source
from gpuclust.ops.records import Neighbours
from gpuclust.ops.transfer import to_numpy
from gpuclust.progress import Advance
from gpuclust.spectral.spaces import Space, blocks

# With weights that never reach zero, an outlier follows its neighbours and takes no cluster.
_LEAST_WEIGHT = 1e-6
_SHARPNESS, _SCALE_SHARE = 4, 0.7
_RBF_CUTOFF, _RBF_QUANTILE = 1e-10, 0.9


def neighbour_graph(near: Neighbours) -> csr_array:
    """Local scaling (Zelnik-Manor and Perona, 2004): exp(-4 d^2 / (s_i s_j)) between neighbours."""
    scales = _scales(near)
    with np.errstate(over="ignore"):
        squares = (near.values / scales[:, None]) * (near.values / scales[near.indices])
        return _either_way(near.indices, np.maximum(np.exp(-_SHARPNESS * squares), _LEAST_WEIGHT))


def rbf_bandwidth(near: Neighbours) -> float:
    """A distance within which most rows have several neighbours."""
    return float(np.quantile(_scales(near), _RBF_QUANTILE))


def rbf_graph(space: Space, near: Neighbours, bandwidth: float, advance: Advance) -> csr_array:
    """exp(-(d / bandwidth)^2) between all rows. Below the cutoff, only neighbours keep an edge."""
    parts, reach = [], bandwidth * math.sqrt(-math.log(_RBF_CUTOFF))
    for rows in blocks(space, np.arange(len(space))):
        (distances,) = space.ops.download(space.distances(rows))
        weights = np.zeros(distances.shape)
        within = distances < np.float64(reach)
        weights[within] = np.exp(-((distances[within] / np.float64(bandwidth)) ** 2))
        weights[np.arange(len(rows)), rows] = 0
        parts.append(csr_array(weights))
        advance(len(rows))
    graph = scipy.sparse.vstack(parts, format="csr")
    del parts
    return graph.maximum(_either_way(near.indices, np.full(near.indices.shape, _RBF_CUTOFF)))


def affinity_source(X: Any) -> Source:
    """A square matrix, dense or sparse."""
    source = Source(X, "X", None) if scipy.sparse.issparse(X) else as_source(X, "X")
    source.require_rows(2)
    if source.shape[0] != source.shape[1]:
        raise ValueError(
            f'with affinity="precomputed", X must be square, not of shape {source.shape}'
        )
    return source


def given_graph(source: Source) -> csr_array:
    """Refuse what is no affinity, naming the cell."""
    array = source.array if scipy.sparse.issparse(source.array) else to_numpy(source.array)
    if array.dtype.kind == "c":
        raise ValueError("Complex data not supported: X must hold real numbers")
    graph = csr_array(array, dtype=np.float64, copy=scipy.sparse.issparse(array))
    graph.sum_duplicates()

    def cell(matrix: csr_array, at: Any) -> tuple[int, int]:
        return int(np.searchsorted(matrix.indptr, at, "right")) - 1, int(matrix.indices[at])

    def shown(i: int, j: int) -> str:
        value = graph[i, j]
        return f"cell [{i}, {j}] is {'NaN' if np.isnan(value) else value}"

    for at in np.flatnonzero(~(np.isfinite(graph.data) & (graph.data >= 0)))[:1]:
        raise ValueError(
            f"an affinity must be finite and not negative, but in X {shown(*cell(graph, at))}"
        )
    graph.data[graph.indices == np.repeat(np.arange(graph.shape[0]), np.diff(graph.indptr))] = 0
    graph.data /= 2
    mirror = graph.T.tocsr()
    uneven = graph - mirror
    for at in np.flatnonzero(np.abs(uneven.data) > 1e-4 * graph.data.max(initial=0))[:1]:
        i, j = cell(uneven, at)
        graph.data *= 2
        raise ValueError(
            f"X is not symmetric: {shown(i, j)} and {shown(j, i)}; "
            "for a directed graph, pass X + X.T"
        )
    return graph + mirror  # which stores no zeros


def rescaled(graph: csr_array, factors: np.ndarray) -> csr_array:
    """Each weight times the factors of both of its ends."""
    data = graph.data * np.repeat(factors, np.diff(graph.indptr))
    data *= factors[graph.indices]
    return csr_array((data, graph.indices, graph.indptr), graph.shape)


def _scales(near: Neighbours) -> np.ndarray:
    """The distance to the 7th of 10 neighbours. Where it is 0, the least that is not."""
    scales = near.values[:, math.ceil(_SCALE_SHARE * near.values.shape[1]) - 1]
    least = scales.min(where=scales > 0, initial=np.inf)
    return np.maximum(scales, least if least < np.inf else 1)


def _either_way(indices: np.ndarray, weights: np.ndarray) -> csr_array:
    n, k = indices.shape
    starts = np.arange(0, n * k + 1, k, dtype=np.int32 if n * k < 2**30 else np.int64)
    # Transposing sorts the indices, and sorted operands give a sorted result.
    inward = csr_array((weights.ravel(), indices.ravel(), starts), (n, n)).T.tocsr()
    return inward.maximum(inward.T)
