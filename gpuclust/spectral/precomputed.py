"""Affinities that users computed themselves: their checks, and distances given by mistake."""

import warnings
from typing import Any

import numpy as np
import scipy.sparse
from scipy.sparse import csr_array

from gpuclust.data.arrays import Source, as_source
from gpuclust.ops.transfer import to_numpy

_ROUNDING = 1e-4  # of the largest value
_FULL_SHARE = 0.6  # of all pairs: a graph with fewer edges is taken for one of neighbours
_SAMPLED_ROWS = 200
_SAMPLED_EDGES = 1000
_SKEW_OF_DISTANCES = -0.3
_CORRELATION_OF_DISTANCES = -0.3


def affinity_source(X: Any) -> Source:
    """A square matrix, dense or sparse."""
    source = Source(X, "X", None) if scipy.sparse.issparse(X) else as_source(X, "X")
    source.require_rows(2)
    if source.shape[0] != source.shape[1]:
        raise ValueError(
            f'with affinity="precomputed", X must be square, not of shape {source.shape}'
        )
    return source


def given_graph(source: Source, stacklevel: int) -> csr_array:
    """Refuse what is no affinity, naming the cell, and warn of what looks like distances."""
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
        place = shown(*cell(graph, at))
        raise ValueError(
            f"an affinity must be finite and not negative, but in {source.name} {place}"
        )
    zero_diagonal = graph.diagonal().max() <= _ROUNDING * graph.data.max(initial=0)
    graph.data[graph.indices == np.repeat(np.arange(graph.shape[0]), np.diff(graph.indptr))] = 0
    graph.data /= 2
    mirror = graph.T.tocsr()
    uneven = graph - mirror
    for at in np.flatnonzero(np.abs(uneven.data) > _ROUNDING * graph.data.max(initial=0))[:1]:
        i, j = cell(uneven, at)
        graph.data *= 2
        raise ValueError(
            f"{source.name} is not symmetric: {shown(i, j)} and {shown(j, i)}; "
            "for a directed graph of weights (not of distances), pass X + X.T"
        )
    graph = graph + mirror  # which stores no zeros
    if zero_diagonal and graph.nnz:
        _warn_of_distances(graph, stacklevel + 1)
    return graph


def _warn_of_distances(graph: csr_array, stacklevel: int) -> None:
    """Distances are greatest between the rows that are least alike."""
    n = graph.shape[0]
    if graph.nnz > _FULL_SHARE * n * (n - 1):
        suspect = _skew(graph) < _SKEW_OF_DISTANCES
        way_out = 'Pass a dense matrix of distances with metric="precomputed" and no affinity'
    else:
        suspect = _overlap_correlation(graph) < _CORRELATION_OF_DISTANCES
        way_out = "Turn distances into weights, as by X.data = np.exp(-X.data / X.data.mean())"
    if suspect:
        warnings.warn(
            'X looks like distances, but affinity="precomputed" takes greater values to mean more '
            f"alike. {way_out}",
            stacklevel=stacklevel + 1,
        )


def _skew(graph: csr_array) -> float:
    """Of the eigenvalues of a full matrix with its row and column means removed, from -1 to 1.

    Those of distances are mostly negative, and those of a kernel positive (Schoenberg, 1938).
    """
    rows = np.random.default_rng(0).permutation(graph.shape[0])[:_SAMPLED_ROWS]
    block = graph[rows][:, rows].toarray() / graph.data.max()
    np.fill_diagonal(block, block.sum(axis=1) / (len(rows) - 1))  # which then favours neither
    block -= block.mean(axis=0)
    block -= block.mean(axis=1, keepdims=True)
    values = np.linalg.eigvalsh(block)
    spread = np.linalg.norm(values)
    return float(np.sum((values / spread) ** 3)) if spread > 1e-9 else 0.0


def _overlap_correlation(graph: csr_array) -> float:
    """Between the ranks of edges' weights and the share of neighbours that their ends share."""
    edges = np.random.default_rng(0).choice(graph.nnz, min(graph.nnz, _SAMPLED_EDGES), False)
    tails = graph[np.searchsorted(graph.indptr, edges, "right") - 1] != 0
    heads = graph[graph.indices[edges]] != 0
    overlaps = tails.multiply(heads).sum(axis=1) / (tails + heads).sum(axis=1)
    weights = graph.data[edges]
    if not (np.ptp(weights) and np.ptp(overlaps)):
        return 0.0
    return float(np.corrcoef(np.searchsorted(np.sort(weights), weights), overlaps)[0, 1])
