"""The k nearest points of a k-d tree, for the points of another tree or of the same."""

from collections.abc import Callable

import numpy as np

from gpuclust.kernels.cpu.hints import on_stack, wide_vectors
from gpuclust.kernels.cpu.jit import helper, inlined, kernel, precedes
from gpuclust.kernels.cpu.kdtree import (
    DEEPEST,
    FIRST,
    LEAF,
    RIGHT,
    KdTree,
    Norm,
    descend,
    next_lane,
    to_box,
    to_point,
)
from gpuclust.kernels.cpu.lanes import LANES, at, lanes_at_most, lanes_below, load, store
from gpuclust.kernels.cpu.memory import aligned
from gpuclust.kernels.cpu.threads import for_ranges
from gpuclust.kernels.formulas import GONE

# The rows of `scratch`, each of LEAF: the last of each list, and the distances to a leaf.
_WORST, _WORST_KEY, _OFFERED = range(3)
_LONGEST_SORTED = 40  # longer lists are heaps
_ROW = 32  # a key is a row, shifted by this, and then its position
_CELLS_PER_TASK = 1 << 14
_WORK_PER_NEIGHBOUR = 100


def nearest(
    norm: Norm, tree: KdTree, queries: KdTree, k: int, kept: int, advance: Callable[[int], None]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The positions and the dissimilarities of the `kept` nearest, and that of the k-th.

    They follow the order of the queries. Of equally near points the first row wins. If the two
    trees are one, no point lists itself.
    """
    n = len(queries.rows)
    first_rows = tree.least_by_node(tree.rows)
    positions = np.empty((n, kept), np.int32)
    found = np.empty((n, kept))
    farthest = np.empty(n)

    def task(start: int, stop: int) -> None:
        values = np.full((stop - start, k), np.inf)
        keys = np.full((stop - start, k), GONE << _ROW, np.int64)
        scratch = aligned((3, LEAF), np.float64)
        own = queries is tree
        _search(norm, tree, first_rows, queries.points, start, own, scratch, values, keys)
        farthest[start:stop] = values[:, 0]
        if k > _LONGEST_SORTED:
            _sort_heaps(values, keys)
        found[start:stop] = values[:, ::-1][:, :kept]
        positions[start:stop] = keys[:, ::-1][:, :kept]  # their low halves
        advance(stop - start)

    step = LEAF * max(1, _CELLS_PER_TASK // (LEAF * k))
    for_ranges(task, n, step, _WORK_PER_NEIGHBOUR * n * (k + 4))
    return positions, found, farthest


@inlined
def _insert(value: float, key: int, values: np.ndarray, keys: np.ndarray) -> None:
    """In place of the first of a list that descends."""
    hole = np.uint64(0)
    for below in range(np.uint64(1), np.uint64(len(values))):
        if not precedes(value, key, values[below], keys[below]):
            break
        values[hole] = values[below]
        keys[hole] = keys[below]
        hole = below  # type: ignore[assignment]
    values[hole] = value
    keys[hole] = key


@helper
def _replace_top(value: float, key: int, values: np.ndarray, keys: np.ndarray) -> None:
    """The same for a heap that has its greatest on top."""
    one = np.uint64(1)
    hole = np.uint64(0)
    child = one
    while child < np.uint64(len(values)):
        other = min(child + one, np.uint64(len(values) - 1))
        child += np.uint64(precedes(values[child], keys[child], values[other], keys[other]))
        if not precedes(value, key, values[child], keys[child]):
            break
        values[hole] = values[child]
        keys[hole] = keys[child]
        hole = child
        child = hole + hole + one
    values[hole] = value
    keys[hole] = key


@kernel
def _sort_heaps(values: np.ndarray, keys: np.ndarray) -> None:
    """Into lists that descend."""
    k = values.shape[1]
    for i in range(len(values)):
        heap = values[i]
        heap_keys = keys[i]
        for size in range(k - 1, 0, -1):
            value = heap[size]
            key = heap_keys[size]
            heap[size] = heap[0]
            heap_keys[size] = heap_keys[0]
            _replace_top(value, key, heap[:size], heap_keys[:size])
        for j in range(k // 2):
            heap[j], heap[k - 1 - j] = heap[k - 1 - j], heap[j]
            heap_keys[j], heap_keys[k - 1 - j] = heap_keys[k - 1 - j], heap_keys[j]


@kernel
def _search(
    norm: Norm, tree: KdTree, first_rows: np.ndarray, queries: np.ndarray, first: int, own: bool,
    scratch: np.ndarray, values: np.ndarray, keys: np.ndarray,
) -> None:  # fmt: skip
    """Fill the lists of the queries from `first` on, which starts a leaf. The worst comes first."""
    wide_vectors()
    waiting = on_stack(keys, DEEPEST)
    k = values.shape[1]
    for top in range(0, len(values), LEAF):
        home = first + top
        count = min(LEAF, len(values) - top)
        for lane in range(LEAF):
            scratch[_WORST, lane] = np.inf if lane < count else -1
            scratch[_WORST_KEY, lane] = GONE

        waiting[0] = 0
        depth = 1
        while depth:
            depth -= 1
            node = waiting[depth]
            active = 0
            for lane in range(0, LEAF, LANES):
                gaps = to_box(norm, queries, home + lane, tree.boxes, node)
                worst = load(scratch, (_WORST, lane))
                earlier = lanes_below(at(first_rows, (node,)), load(scratch, (_WORST_KEY, lane)))
                active |= (lanes_below(gaps, worst) | lanes_at_most(gaps, worst) & earlier) << lane
            if not active:
                continue
            if at(tree.nodes, (node, RIGHT)):
                depth = descend(tree, node, queries, home, waiting, depth)
                continue

            start = at(tree.nodes, (node, FIRST)) * LEAF
            while active:
                lane, active = next_lane(active)
                offers = 0
                for j in range(0, LEAF, LANES):
                    pack = to_point(norm, tree.points, start + j, queries, home + lane)
                    store(scratch, (_OFFERED, j), pack)
                    offers |= lanes_at_most(pack, at(scratch, (_WORST, lane))) << j
                offers &= ~(np.int64(own & (start == home)) << lane)
                if not offers:
                    continue
                heap = values[np.uint64(top + lane)]
                heap_keys = keys[np.uint64(top + lane)]
                while offers:
                    j, offers = next_lane(offers)
                    value = at(scratch, (_OFFERED, j))
                    key = np.int64(at(tree.rows, (start + j,))) << _ROW | start + j
                    if not precedes(value, key, heap[0], heap_keys[0]):
                        continue
                    if k <= _LONGEST_SORTED:
                        _insert(value, key, heap, heap_keys)
                    else:
                        _replace_top(value, key, heap, heap_keys)
                scratch[_WORST, np.uint64(lane)] = heap[0]
                scratch[_WORST_KEY, np.uint64(lane)] = heap_keys[0] >> _ROW
