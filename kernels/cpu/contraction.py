"""Agglomeration along the edges of a graph, in memory linear in the edges.

A merge can bring a nearer neighbour into reach, so the closest pair is taken one at a time, on the
host. A cluster has the slot of one of its rows. Heaps hold lower bounds, which are put right only
when they come to the top. Kernels return after a bounded amount of work, so that Ctrl-C is prompt.
"""

from typing import Any, NamedTuple

import numpy as np

from gpuclust.kernels.cpu.centroids import merge_pair
from gpuclust.kernels.cpu.jit import helper, inlined, kernel, lance_williams, merged_size, precedes
from gpuclust.kernels.cpu.sketch import exact
from gpuclust.kernels.formulas import CENTROIDS

_NONE = -1
_VISITS = 1 << 20  # to edges, in one call
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)  # Fibonacci hashing


class Adjacency(NamedTuple):
    """Edge e has the halves 2 e and 2 e + 1, and each cluster a linked list of its own halves."""

    ends: np.ndarray  # (2 edges,) the slot that a half leads to; _NONE once the edge is gone
    nexts: np.ndarray  # (2 edges,)
    heads: np.ndarray  # (n,)

    @classmethod
    def of(cls, n: int, first: np.ndarray, second: np.ndarray) -> "Adjacency":
        ends = np.column_stack([first, second]).astype(np.int32, copy=False).ravel()
        graph = cls(ends, np.empty(len(ends), np.int64), np.full(n, _NONE, np.int64))
        _list_halves(graph)
        return graph


class Heap(NamedTuple):
    """A binary heap by key and then by item. An item leaves it by taking an infinite key."""

    keys: np.ndarray
    items: np.ndarray

    @classmethod
    def of(cls, keys: np.ndarray) -> "Heap":
        order = np.argsort(keys, kind="stable")
        return cls(keys[order], order)


class Nodes(NamedTuple):
    """Clusters as a linkage matrix numbers them. A pair belongs to its later node."""

    slots: np.ndarray  # (2 n - 1,) by node
    numbers: np.ndarray  # (n,) by slot; _NONE once it is empty
    partners: np.ndarray  # (n,) by slot: the nearest earlier node, when it last looked
    marks: np.ndarray  # (n,) by slot: the last union that found it as a neighbour

    @classmethod
    def of(cls, n: int) -> "Nodes":
        slots = np.arange(2 * n - 1, dtype=np.int64)
        return cls(slots, slots[:n].copy(), *np.full((2, n), _NONE, np.int64))


class EdgeTable(NamedTuple):
    """What edges carry, and a hash table that finds them by their ends."""

    lengths: np.ndarray  # (edges,)
    pairs: np.ndarray  # (edges,) how many of the given edges each stands for
    buckets: np.ndarray  # (a power of two,) the first edge of each
    chains: np.ndarray  # (edges,) the next edge of the same bucket

    @classmethod
    def of(cls, graph: Adjacency, lengths: np.ndarray) -> "EdgeTable":
        count = len(lengths)
        buckets = np.full(1 << count.bit_length(), _NONE, np.int64)
        table = cls(lengths.copy(), np.ones(count), buckets, np.empty(count, np.int64))
        _enter_all(graph, table)
        return table


@inlined
def _push(graph: Adjacency, slot: int, half: int) -> None:
    graph.nexts[half] = graph.heads[slot]
    graph.heads[slot] = half


@inlined
def _erase(graph: Adjacency, edge: int) -> None:
    graph.ends[2 * edge] = graph.ends[2 * edge + 1] = _NONE


@kernel
def _list_halves(graph: Adjacency) -> None:
    for half in range(len(graph.ends)):
        _push(graph, graph.ends[half ^ 1], half)


@helper
def _replace_top(heap: Heap, key: float, item: int) -> None:
    (keys, items) = heap
    at = 0
    while 2 * at + 1 < len(keys):
        child = 2 * at + 1
        if child + 1 < len(keys):
            child += precedes(keys[child + 1], items[child + 1], keys[child], items[child])
        if not precedes(keys[child], items[child], key, item):
            break
        keys[at] = keys[child]
        items[at] = items[child]
        at = child
    keys[at] = key
    items[at] = item


@inlined
def _record(merges: Any, step: int, keep: int, drop: int, height: float) -> None:
    merges.keep[step] = keep
    merges.drop[step] = drop
    merges.heights[step] = height


@helper
def _join_lists(graph: Adjacency, nodes: Nodes, keep: int, drop: int) -> None:
    """Leave the union, which has its number already, one edge to each of its neighbours."""
    union = nodes.numbers[keep]
    nodes.marks[keep] = nodes.marks[drop] = union
    lists = graph.heads[keep], graph.heads[drop]
    graph.heads[keep] = _NONE
    for half in lists:
        while half != _NONE:
            following = graph.nexts[half]
            other = graph.ends[half]
            if other == _NONE or nodes.marks[other] == union:
                _erase(graph, half >> 1)
            else:
                nodes.marks[other] = union
                graph.ends[half ^ 1] = keep
                _push(graph, keep, half)
            half = following


@helper
def _nearest_earlier(
    graph: Adjacency, nodes: Nodes, values: np.ndarray, masses: np.ndarray, slot: int
) -> tuple[float, int]:
    """Set a cluster's partner. Returns their dissimilarity, and the number of edges visited."""
    best = np.inf
    partner = _NONE
    visits = 1
    half = graph.heads[slot]
    while half != _NONE:
        other = graph.ends[half]
        if other != _NONE and nodes.numbers[other] < nodes.numbers[slot]:
            value = exact(CENTROIDS, values, masses, slot, other)
            if precedes(value, nodes.numbers[other], best, partner):
                best = value
                partner = nodes.numbers[other]
        half = graph.nexts[half]
        visits += 1
    nodes.partners[slot] = partner
    return best, visits


@kernel
def merge_by_centroids(
    method: int, values: np.ndarray, masses: np.ndarray, sizes: np.ndarray, graph: Adjacency,
    nodes: Nodes, heap: Heap, merges: Any, step: int,
) -> int:  # fmt: skip
    """Go on from `step`, and return the next. The heap is of nodes, and starts with keys of 0.

    Of tied pairs the earliest nodes merge, so a patch of equal rows joins in a balanced tree.
    """
    work = 0
    while heap.keys[0] < np.inf and work < 16 * _VISITS:
        node = heap.items[0]
        slot = nodes.slots[node]
        if nodes.numbers[slot] != node:
            _replace_top(heap, np.inf, node)
            continue
        partner = nodes.partners[slot]
        if partner != _NONE and nodes.numbers[nodes.slots[partner]] == partner:
            drop = nodes.slots[partner]
            _record(merges, step, slot, drop, heap.keys[0])
            merge_pair(method, values, masses, sizes, slot, drop, heap.keys[0])
            node = len(sizes) + step
            nodes.slots[node] = slot
            nodes.numbers[slot] = node
            nodes.numbers[drop] = _NONE
            _join_lists(graph, nodes, slot, drop)
            step += 1
        bound, visits = _nearest_earlier(graph, nodes, values, masses, slot)
        _replace_top(heap, bound, node)
        work += visits * (16 + values.shape[1])
    return step


@inlined
def _bucket(table: EdgeTable, a: int, b: int) -> int:
    key = np.uint64(min(a, b)) << np.uint64(32) | np.uint64(max(a, b))
    mixed = key * _GOLDEN
    mixed = (mixed ^ mixed >> np.uint64(32)) * _GOLDEN
    return np.int64(mixed >> np.uint64(32)) & (len(table.buckets) - 1)  # type: ignore[return-value]


@helper
def _enter(graph: Adjacency, table: EdgeTable, edge: int) -> None:
    bucket = _bucket(table, graph.ends[2 * edge], graph.ends[2 * edge + 1])
    table.chains[edge] = table.buckets[bucket]
    table.buckets[bucket] = edge


@kernel
def _enter_all(graph: Adjacency, table: EdgeTable) -> None:
    for edge in range(len(table.lengths)):
        _enter(graph, table, edge)


@helper
def _take_out(graph: Adjacency, table: EdgeTable, a: int, b: int) -> int:
    """Remove the edge between two slots from the hash table, and return it, or _NONE."""
    bucket = _bucket(table, a, b)
    before = _NONE
    edge = table.buckets[bucket]
    while edge != _NONE:
        one, other = graph.ends[2 * edge], graph.ends[2 * edge + 1]
        if (one == a and other == b) or (one == b and other == a):
            if before == _NONE:
                table.buckets[bucket] = table.chains[edge]
            else:
                table.chains[before] = table.chains[edge]
            break
        before = edge
        edge = table.chains[edge]
    return edge


@helper
def _move_edges(
    method: int, sizes: np.ndarray, graph: Adjacency, table: EdgeTable, keep: int, drop: int
) -> int:
    """Hand one cluster's edges to another. Returns how many were visited."""
    lengths = table.lengths
    visits = 0
    following = graph.heads[drop]
    while following != _NONE:
        half = following
        following = graph.nexts[half]
        visits += 1
        other = np.int64(graph.ends[half])
        if other == _NONE:
            continue
        edge = _take_out(graph, table, drop, other)
        twin = _take_out(graph, table, keep, other)
        graph.ends[half ^ 1] = keep
        _push(graph, keep, half)
        if twin != _NONE:
            length = lance_williams(
                method, lengths[twin], lengths[edge], 0.0, sizes[keep], sizes[drop], 0.0
            )
            if lengths[twin] <= lengths[edge]:  # the shorter stays, as its key is still a bound
                edge, twin = twin, edge
            lengths[edge] = length
            table.pairs[edge] += table.pairs[twin]
            _erase(graph, twin)
        _enter(graph, table, edge)
    return visits


@kernel
def merge_by_lengths(
    method: int, all_pairs: bool, sizes: np.ndarray, degrees: np.ndarray, graph: Adjacency,
    table: EdgeTable, heap: Heap, merges: Any, step: int,
) -> int:  # fmt: skip
    """Go on from `step`, and return the next. The heap is of edges.

    Only a neighbour of both clusters gets a new length. So the one whose rows had fewer edges, as
    `degrees` counts them, hands its own over, and no edge moves more than log n times.
    """
    work = 0
    while heap.keys[0] < np.inf and work < _VISITS:
        work += 1
        edge = heap.items[0]
        keep, drop = np.int64(graph.ends[2 * edge]), np.int64(graph.ends[2 * edge + 1])
        if keep != _NONE and table.lengths[edge] > heap.keys[0]:
            _replace_top(heap, table.lengths[edge], edge)
            continue
        _replace_top(heap, np.inf, edge)
        if keep == _NONE:
            continue
        _take_out(graph, table, keep, drop)
        _erase(graph, edge)
        if all_pairs and table.pairs[edge] < sizes[keep] * sizes[drop]:
            continue
        if degrees[keep] < degrees[drop]:
            keep, drop = drop, keep
        _record(merges, step, keep, drop, table.lengths[edge])
        work += _move_edges(method, sizes, graph, table, keep, drop)
        sizes[keep] = merged_size(method, sizes[keep], sizes[drop])
        degrees[keep] += degrees[drop]
        step += 1
    return step
