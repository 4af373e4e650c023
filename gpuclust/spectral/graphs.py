"""Affinities, as symmetric CSR arrays of float64 on the host, with nothing on the diagonal."""

import math

import numpy as np
import scipy.sparse
from scipy.sparse import csr_array

from gpuclust.distances.space import Space
from gpuclust.ops.records import Neighbours
from gpuclust.progress import Advance

# With weights that never reach zero, an outlier follows its neighbours and takes no cluster.
_LEAST_WEIGHT = 1e-6
_SCALE_SHARE = 0.7
_RBF_CUTOFF = 1e-10
_RBF_QUANTILE = 0.9
_MOST_NEIGHBOURS = 30
_KNOWN_SHARE = 0.9
_LEAST_MUTUAL_SHARE = 0.7  # about 0.85 in the plane, and 0.5 in a cloud of ten dimensions

FEW_NEIGHBOURS = 10
# Steep weights follow a thin curve past its neighbours. In many dimensions they make any two close
# rows a cluster, since all other neighbours are about equally far.
STEEP = 4.0
GENTLE = 1.0


def many_neighbours(n: int) -> int:
    """Enough that in many dimensions no handful of near copies keeps all its edges to itself."""
    return min(max(math.isqrt(4 * n), FEW_NEIGHBOURS), _MOST_NEIGHBOURS)


def mostly_known(near: Neighbours) -> Neighbours:
    """Where some distances are unknown, as many neighbours as nearly all rows have, or a few.

    A list that is still too short ends in its own row, at an infinite distance.
    """
    is_known = near.values < math.inf
    if is_known.all():
        return near
    shares = is_known.mean(axis=0)
    k = max((shares >= _KNOWN_SHARE).sum(), min((shares > 0).sum(), FEW_NEIGHBOURS), 1)
    own = np.arange(len(is_known), dtype=near.indices.dtype)[:, None]
    return Neighbours(np.where(is_known, near.indices, own)[:, :k], near.values[:, :k])


def nearest_few(near: Neighbours) -> Neighbours:
    return Neighbours(near.indices[:, :FEW_NEIGHBOURS], near.values[:, :FEW_NEIGHBOURS])


def is_high_dimensional(near: Neighbours) -> bool:
    """Judged by the share of neighbours that are mutual, which falls as the dimension rises.

    It depends on ranks alone, so it means the same under any metric.
    """
    indices = nearest_few(near).indices
    rows = np.arange(0, len(indices), -(-len(indices) // 10_000))  # enough to tell
    mutual = (indices[indices[rows]] == rows[:, None, None]).any(axis=2)
    return bool(mutual.mean() < _LEAST_MUTUAL_SHARE)


def neighbour_graph(near: Neighbours, steepness: float) -> csr_array:
    """Local scaling (Zelnik-Manor and Perona, 2004): exp(-steepness d^2 / (s_i s_j))."""
    scales = _scales(near)
    with np.errstate(over="ignore"):
        squares = (near.values / scales[:, None]) * (near.values / scales[near.indices])
        return _either_way(near, np.maximum(np.exp(-steepness * squares), _LEAST_WEIGHT))


def rbf_bandwidth(near: Neighbours) -> float:
    """A distance within which most rows have several neighbours."""
    return float(np.quantile(_scales(near), _RBF_QUANTILE))


def rbf_graph(space: Space, near: Neighbours, bandwidth: float, advance: Advance) -> csr_array:
    """exp(-(d / bandwidth)^2) between all rows. Below the cutoff, only neighbours keep an edge."""
    parts = []
    reach = bandwidth * math.sqrt(-math.log(_RBF_CUTOFF))
    for rows in space.blocks(np.arange(space.n)):
        (distances,) = space.ops.download(space.take(rows).to(space))
        weights = np.zeros(distances.shape)
        within = distances < np.float64(reach)
        weights[within] = np.exp(-((distances[within] / np.float64(bandwidth)) ** 2))
        weights[np.arange(len(rows)), rows] = 0
        parts.append(csr_array(weights))
        advance(len(rows))
    graph = scipy.sparse.vstack(parts, format="csr")
    del parts
    return graph.maximum(_either_way(near, np.full(near.indices.shape, _RBF_CUTOFF)))


def rescaled(graph: csr_array, factors: np.ndarray) -> csr_array:
    """Each weight times the factors of both of its ends."""
    data = graph.data * np.repeat(factors, np.diff(graph.indptr))
    data *= factors[graph.indices]
    return csr_array((data, graph.indices, graph.indptr), graph.shape)


def _scales(near: Neighbours) -> np.ndarray:
    """The distance to the 7th of 10 neighbours, or the last known. For 0, the least that is not."""
    nearest = near.values[:, : math.ceil(_SCALE_SHARE * near.values.shape[1])]
    scales = nearest.max(axis=1, where=nearest < math.inf, initial=0)
    least = scales.min(where=scales > 0, initial=np.inf)
    return np.maximum(scales, least if least < np.inf else 1)


def _either_way(near: Neighbours, weights: np.ndarray) -> csr_array:
    indices = near.indices
    weights[near.values == math.inf] = 0
    n, k = indices.shape
    starts = np.arange(0, n * k + 1, k, dtype=np.int32 if n * k < 2**30 else np.int64)
    # Transposing sorts the indices, and sorted operands give a sorted result.
    inward = csr_array((weights.ravel(), indices.ravel(), starts), (n, n)).T.tocsr()
    return inward.maximum(inward.T)
