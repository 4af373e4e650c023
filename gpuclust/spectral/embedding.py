"""The spectrum of a graph, component by component."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from gpuclust.ops.eigen import least_eigenpairs
from gpuclust.ops.portable import Ops
from gpuclust.spectral.graphs import rescaled

_NEGLIGIBLE = 1e-10  # of the degrees at both ends of an edge: no solver could tell it from none
_FAINT = 1e-8  # of the largest degree: dividing by its root would magnify the solver's error


class Spectrum(NamedTuple):
    """Of the normalised cut: (D - W) f = value D f."""

    values: np.ndarray  # (count,) ascending; exactly 0 for each component
    vectors: np.ndarray  # (vertices, count), with f' D f = the sum of all degrees


def without_negligible_edges(graph: csr_array) -> csr_array:
    """Also scaled, to a largest weight of 1."""
    peak = graph.data.max(initial=0) or 1
    graph = csr_array((graph.data / peak, graph.indices, graph.indptr), graph.shape)
    degrees = graph.sum(axis=1)
    if graph.data.min(initial=1) > _NEGLIGIBLE * degrees.max():
        return graph
    graph = graph.copy()
    lesser = np.minimum(np.repeat(degrees, np.diff(graph.indptr)), degrees[graph.indices])
    graph.data[graph.data < np.maximum(_NEGLIGIBLE * lesser, np.finfo(float).tiny)] = 0
    graph.eliminate_zeros()
    return graph


def components_by_size(graph: csr_array, counts: np.ndarray) -> np.ndarray:
    """Each vertex's component. That with the most rows is 0, and of equals the earlier is first."""
    labels = connected_components(graph, connection="strong")[1]  # which needs no transpose
    firsts = np.unique(labels, return_index=True)[1]
    return np.argsort(np.lexsort((firsts, -np.bincount(labels, counts))))[labels]


def spectrum(
    graph: csr_array,
    components: np.ndarray,
    count: int,
    used: int,
    rng: np.random.Generator,
    ops: Ops,
) -> Spectrum:
    """The `count` least eigenvalues. The vectors of 0 are the first components' indicators.

    Only the first `used` vectors are accurate.
    """
    degrees = graph.sum(axis=1)
    degrees[degrees == 0] = degrees.max() or 1  # a lone vertex counts as having a loop
    found = int(components.max()) + 1
    values = np.zeros(count)
    vectors = np.zeros((len(degrees), count))
    indicated = np.flatnonzero(components < count)
    volumes = np.bincount(components, degrees)[components[indicated]]
    vectors[indicated, components[indicated]] = np.sqrt(degrees.sum()) / np.sqrt(volumes)
    if found >= count:
        return Spectrum(values, vectors)

    adjacency = rescaled(graph, degrees**-0.5)
    candidates = []
    for component in range(found):
        rows = np.flatnonzero(components == component)
        if len(rows) > 1:
            part = adjacency if found == 1 else adjacency[rows][:, rows]
            null = np.sqrt(degrees[rows] / degrees[rows].sum())
            wanted = min(count - found, len(rows) - 1)
            pairs = least_eigenpairs(part, null, wanted, used - found, rng, ops)
            candidates += [(v, rows, u) for v, u in zip(pairs.values, pairs.vectors.T, strict=True)]
    candidates.sort(key=lambda candidate: candidate[0])
    for column, (value, rows, vector) in zip(range(found, count), candidates, strict=False):
        values[column] = max(value, 0)
        vectors[rows, column] = vector * np.sqrt(degrees.sum()) / np.sqrt(degrees[rows])
    return Spectrum(values, _mended(vectors, values, graph, degrees))


def _mended(
    vectors: np.ndarray, values: np.ndarray, graph: csr_array, degrees: np.ndarray
) -> np.ndarray:
    """A faint vertex takes its value from its neighbours, by the eigenvalue equation."""
    faint = np.flatnonzero(degrees < _FAINT * degrees.max())
    smooth = np.flatnonzero((values > 0) & (values < 0.5))
    means = graph[faint] @ vectors / degrees[faint, None]
    vectors[np.ix_(faint, smooth)] = means[:, smooth] / (1 - values[smooth])
    return vectors
