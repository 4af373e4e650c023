"""Distances that are given for some pairs, as a sparse matrix. The others count as infinite."""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_array

from gpuclust.data.arrays import Source
from gpuclust.distances.objects import ROUNDING
from gpuclust.distances.space import Space
from gpuclust.ops.portable.density import DenseRows, Reachability, Threshold, cores_of, rounded
from gpuclust.ops.records import Array, Edges, Neighbours
from gpuclust.ops.sequential import join, spanning_edges
from gpuclust.progress import Advance

_MOST_ASYMMETRY = 1e-3  # of a distance
_NOISE = math.sqrt(ROUNDING)  # of the largest, as the root of a float32 product form leaves it
_ALL_BITS = np.iinfo(np.int64).max


@dataclass
class GraphSpace(Space):
    """It is on the host. A part of the space is a list of rows of the same graph."""

    # From `symmetric`, so with a diagonal. To predict, new things by fitted ones.
    graph: csr_array
    rows: np.ndarray | None = None  # None for all

    def take(self, rows: np.ndarray) -> Self:
        return replace(self, n=len(rows), rows=rows if self.rows is None else self.rows[rows])

    def to(self, others: Self) -> Array:
        edges = self._edges_to(others).tocoo()
        block = np.full(edges.shape, math.inf, edges.dtype)
        block[edges.coords] = edges.data
        return self.ops.upload(block)

    def paired(self, edges: Edges) -> np.ndarray:
        known = self._edges_to(self)
        places = csr_array((np.arange(1, known.nnz + 1), known.indices, known.indptr), known.shape)
        lengths = np.append(math.inf, known.data.astype(np.float64))
        return lengths[places[tuple(edges)]] if len(edges.first) else np.empty(0)

    def neighbours(self, k: int, advance: Advance) -> Neighbours:
        """A list that is too short ends in the thing itself, at an infinite distance."""
        edges = self._edges_to(self).tocoo()
        first, second = edges.coords
        apart = first != second
        near = _lists(self.n, k, first[apart], second[apart], edges.data[apart])
        advance(self.n)
        own = np.arange(self.n, dtype=np.int32)[:, None]
        return near._replace(indices=np.where(near.values < math.inf, near.indices, own))

    def neighbours_in(self, others: Self, k: int, advance: Advance) -> Neighbours:
        edges = self._edges_to(others).tocoo()
        advance(self.n)
        return _lists(self.n, k, edges.row, edges.col, edges.data)

    def reachability(self, min_samples: int, alpha: float, advance: Advance) -> Reachability:
        cores = cores_of(self.neighbours(min_samples - 1, advance), min_samples)
        edges = self._edges_to(self).tocoo()
        upper = edges.row < edges.col
        first = edges.row[upper].astype(np.int32)
        second = edges.col[upper].astype(np.int32)
        lengths = edges.data[upper].astype(np.float64) / alpha
        lengths = np.maximum(lengths, np.maximum(cores[first], cores[second]))
        advance(self.n)
        return Reachability(cores, spanning_edges(self.n, first, second, lengths))

    def dense_rows(self, threshold: Threshold, advance: Advance) -> DenseRows:
        edges = self._edges_to(self).tocoo()
        near = edges.data <= rounded(threshold.radius, edges.dtype)
        first = edges.row[near].astype(np.int32)
        second = edges.col[near].astype(np.int32)
        totals = np.bincount(first, threshold.weights[second], self.n)
        dense = totals >= threshold.enough
        linked = dense[first] & dense[second]
        roots = np.arange(self.n, dtype=np.int32)
        join(roots, first[linked], second[linked])
        advance(self.n)
        return DenseRows(totals, roots)

    def _edges_to(self, others: Self) -> csr_array:
        edges = self.graph if self.rows is None else self.graph[self.rows]
        return edges if others.rows is None else edges[:, others.rows]


def read_graph(X: Any) -> Source:
    """A copy with sorted indices. Stored zeros stay, and stored infinities go."""
    if X.dtype.kind == "c":
        raise ValueError("Complex data not supported: X must hold real numbers")
    graph = csr_array(X, dtype=np.float32 if X.dtype == np.float32 else np.float64, copy=True)
    source = Source(graph, "X", None)
    source.require_rows(1)
    graph.check_format()  # compiled code trusts the indices, and other searches pad lists with -1
    graph.sum_duplicates()
    finite = graph.data < math.inf
    noise = _NOISE * min(graph.data[finite].max(initial=0), 1)
    for at in np.flatnonzero(~(graph.data >= -noise))[:1]:
        fault = "not a number" if np.isnan(graph.data[at]) else "negative"
        raise ValueError(f"X must hold distances, but {_cell(graph, at)}, which is {fault}")
    starts = np.concatenate([[0], np.cumsum(finite)])[graph.indptr]
    values = np.abs(graph.data[finite].clip(min=0))  # which leaves no negative zero
    return replace(source, array=csr_array((values, graph.indices[finite], starts), graph.shape))


def symmetric(graph: csr_array) -> csr_array:
    """A pair is known if either of its cells is stored, and each thing is at 0 from itself."""
    n = graph.shape[0]
    noise = _NOISE * graph.data.max(initial=0)
    diagonal = graph.indices == np.repeat(np.arange(n), np.diff(graph.indptr))
    for at in np.flatnonzero(diagonal & (graph.data > noise))[:1]:
        raise ValueError(
            f"X must hold distances, but {_cell(graph, at)}, on the diagonal, which must be zero "
            "(similarities?)"
        )
    # SciPy drops zeros. The complement of a distance's bits is positive, and falls as it rises.
    codes = _ALL_BITS - graph.data.astype(np.float64).view(np.int64)
    coded = csr_array((codes, graph.indices, graph.indptr), graph.shape)
    mirror = coded.T.tocsr()
    shorter = coded.maximum(mirror)
    longer = coded.minimum(mirror).tocoo()  # of the pairs that are stored twice
    if longer.nnz:
        lengths = _decoded(longer.data)
        gaps = lengths - _decoded(shorter[longer.coords])
        for at in np.flatnonzero(gaps > _MOST_ASYMMETRY * lengths + noise)[:1]:
            i, j = (int(side[at]) for side in longer.coords)
            raise ValueError(
                f"X must hold distances, but it is not symmetric: cell [{i}, {j}] is "
                f"{graph[i, j]} and cell [{j}, {i}] is {graph[j, i]}"
            )
    zeros = csr_array((np.full(n, _ALL_BITS), np.arange(n), np.arange(n + 1)), graph.shape)
    whole = shorter.maximum(zeros)
    values = _decoded(whole.data).astype(graph.dtype)
    return csr_array((values, whole.indices, whole.indptr), graph.shape)


def _decoded(codes: np.ndarray) -> np.ndarray:
    return (_ALL_BITS - codes).view(np.float64)


def _cell(graph: csr_array, at: Any) -> str:
    row = np.searchsorted(graph.indptr, at, "right") - 1
    return f"cell [{row}, {graph.indices[at]}] is {graph.data[at]}"


def _lists(n: int, k: int, first: np.ndarray, second: np.ndarray, values: np.ndarray) -> Neighbours:
    """The k shortest edges of each of n things, filled up with infinite ones."""
    order = np.lexsort((second, values, first))
    counts = np.bincount(first, minlength=n)
    places = np.arange(len(order)) - np.repeat(np.cumsum(counts) - counts, counts)
    kept = order[places < k]
    near = Neighbours(np.zeros((n, k), np.int32), np.full((n, k), math.inf))
    near.indices[first[kept], places[places < k]] = second[kept]
    near.values[first[kept], places[places < k]] = values[kept]
    return near
