"""A k-d tree whose leaves are vectors of LEAF points.

Nodes are in preorder: the root is 0, a node's left child follows it, and its points are adjacent.
The points of one leaf search together, one in each lane, so a single test of a box prunes for all
of them. Sets of lanes are the bits of an integer.

Everything is float64, summed in the order of the columns and never fused. So no point in a box is
nearer than the box, even after rounding, and a sum of squares has the bits of scikit-learn's.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gpuclust.kernels import formulas
from gpuclust.kernels.cpu import lanes
from gpuclust.kernels.cpu.hints import trailing_zeros, wide_vectors
from gpuclust.kernels.cpu.jit import helper, inlined, kernel, precedes
from gpuclust.kernels.cpu.lanes import LANES, Pack, at, load, maximum, subtract
from gpuclust.kernels.cpu.memory import aligned
from gpuclust.kernels.cpu.threads import for_ranges

FORMULAS = (
    formulas.SQUARES,
    formulas.WEIGHTED_SQUARES,
    formulas.ABSOLUTE,
    formulas.LARGEST,
    formulas.POWERS,
)
LEAF = 16
DEEPEST = 256  # nodes that wait during a descent
_LEAST_SHARE = 8  # a child has at least an eighth of the leaves, which bounds the depth
_SUBTREES = 16  # at least, that threads build on their own
_LEAVES_PER_TASK = 128
_WORK_PER_POINT = 500

# The columns of `Tree.nodes`. A node has the leaves from FIRST up to LAST. A leaf's RIGHT is 0.
FIRST, LAST, RIGHT, AXIS = range(4)


class KdTree(NamedTuple):
    points: np.ndarray  # (d, positions and some more); NaN where a position has no point
    rows: np.ndarray  # (n,) where each point came from
    nodes: np.ndarray  # (2 leaves - 1, 4)
    boxes: np.ndarray  # (2 leaves - 1, 2, d) the least and the greatest of each column

    def least_by_node(self, values: np.ndarray) -> np.ndarray:
        """The least of the values of each node's points, in float64."""
        least = np.empty(len(self.nodes))
        _fill_least(self, values.astype(np.float64, copy=False), least)
        return least

    def filled_up(self, values: np.ndarray) -> np.ndarray:
        """A value for each point, and then zeros up to a whole leaf."""
        return np.concatenate([values, np.zeros(-len(values) % LEAF, values.dtype)])

    def for_leaves(self, task: Callable[[int, int], None]) -> None:
        """Call `task(start, stop)` on ranges of positions that start a leaf."""
        n = len(self.rows)
        for_ranges(task, n, _LEAVES_PER_TASK * LEAF, _WORK_PER_POINT * n)


class Norm(NamedTuple):
    formula: int  # one of FORMULAS
    weights: np.ndarray
    p: float


def build(values: np.ndarray, rows: np.ndarray) -> KdTree:
    """Of points with these row numbers."""
    n, d = values.shape
    leaves = -(-n // LEAF)
    count = 2 * leaves - 1
    # One more cache line, so that the columns of a leaf do not compete for one set of the cache.
    points = aligned((d, leaves * LEAF + 8), np.float64, np.empty)
    points[:, :n] = values.T
    points[:, n:] = np.nan
    nodes = np.zeros((count, 4), np.int32)
    nodes[0, LAST] = leaves
    tree = KdTree(points, rows.astype(np.int32), nodes, np.empty((count, 2, d)))
    spare = np.empty(n, np.uint32)

    def split_all(firsts: np.ndarray, lasts: np.ndarray, depth: int) -> None:
        def task(start: int, _: int) -> None:
            _split(tree, firsts[start], lasts[start], spare)

        for_ranges(task, len(firsts), 1, 20 * depth * LEAF * _leaves(nodes[firsts]).sum())

    waiting = np.zeros(1, np.int64)
    largest = max(leaves // _SUBTREES, _LEAVES_PER_TASK)
    while len(large := waiting[_leaves(nodes[waiting]) > largest]):
        split_all(large, large + 1, 1)
        waiting = np.concatenate([np.setdiff1d(waiting, large), large + 1, nodes[large, RIGHT]])
    split_all(waiting, waiting + 2 * _leaves(nodes[waiting]) - 1, largest.bit_length())
    return tree


def _leaves(nodes: np.ndarray) -> np.ndarray:
    return nodes[:, LAST] - nodes[:, FIRST]


@helper
def _partition(
    tree: KdTree, axis: int, start: int, stop: int, pivot: float, row: int, spare: np.ndarray
) -> int:
    """Move the points up to (pivot, row) to the front, and return where the others begin."""
    wide_vectors()
    values = tree.points[axis, start:stop]
    rows = tree.rows[start:stop]
    misplaced = spare[start:]
    lower = 0
    for i in range(len(values)):
        lower += (values[i] < pivot) | ((values[i] == pivot) & (rows[i] <= row))
    count = np.uint64(0)
    for i in range(len(values)):
        misplaced[count] = i
        below = (values[i] < pivot) | ((values[i] == pivot) & (rows[i] <= row))
        count += np.uint64(below != (i < lower))
    pairs = np.int64(count) >> 1
    partners = misplaced[pairs:]
    for c in range(len(tree.points)):
        column = tree.points[c, start:]
        for i in range(pairs):
            column[misplaced[i]], column[partners[i]] = column[partners[i]], column[misplaced[i]]
    for i in range(pairs):
        rows[misplaced[i]], rows[partners[i]] = rows[partners[i]], rows[misplaced[i]]
    return start + lower


@helper
def _select(tree: KdTree, axis: int, start: int, middle: int, stop: int, spare: np.ndarray) -> None:
    """Quickselect. Equal values are ordered by row, so that they halve too."""
    values = tree.points[axis]
    rows = tree.rows
    state = np.uint64(start + stop)
    while start < middle < stop:
        # Of a few scattered points, the one whose rank among them is that of the middle.
        size = stop - start
        count = 15 if size > 512 else 3 if size > 8 else 1
        sample = spare[start : start + count]
        for i in range(count):
            state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
            j = start + np.int64((state >> np.uint64(32)) * np.uint64(size) >> np.uint64(32))
            while i and precedes(values[j], rows[j], values[sample[i - 1]], rows[sample[i - 1]]):
                sample[i] = sample[i - 1]
                i -= 1
            sample[i] = j
        chosen = sample[(middle - start) * count // (size + 1)]
        cut = _partition(tree, axis, start, stop, values[chosen], rows[chosen], spare)
        start, stop = (cut, stop) if cut <= middle else (start, cut)


@inlined
def _enclose(tree: KdTree, node: int) -> None:
    for c in range(len(tree.points)):
        lowest = highest = lanes.repeat(-np.inf)
        for start in range(tree.nodes[node, FIRST] * LEAF, tree.nodes[node, LAST] * LEAF, LANES):
            pack = load(tree.points, (c, start))
            lowest = maximum(subtract(0.0, pack), lowest)
            highest = maximum(pack, highest)
        tree.boxes[node, 0, c] = -lanes.largest(lowest)
        tree.boxes[node, 1, c] = lanes.largest(highest)


@kernel
def _split(tree: KdTree, first: int, last: int, spare: np.ndarray) -> None:
    """Find the boxes of a range of nodes, and part their points between their children.

    A box is cut near the middle of its longest side, which sets outliers apart early.
    """
    wide_vectors()
    nodes = tree.nodes
    for node in range(first, last):
        _enclose(tree, node)
        leaves = nodes[node, LAST] - nodes[node, FIRST]
        if leaves == 1:
            continue
        low = tree.boxes[node, 0]
        high = tree.boxes[node, 1]
        axis = 0
        for c in range(len(low)):
            axis = c if high[c] - low[c] > high[axis] - low[axis] else axis
        start = nodes[node, FIRST] * LEAF
        stop = min(nodes[node, LAST] * LEAF, len(tree.rows))
        values = tree.points[axis, start:stop]
        centre = (low[axis] + high[axis]) / 2
        lower = 0
        for i in range(len(values)):
            lower += values[i] < centre
        fewest = -(-leaves // _LEAST_SHARE)
        left = (lower + LEAF // 2) // LEAF if lower else leaves // 2
        left = max(fewest, min(left, leaves - fewest))
        _select(tree, axis, start, start + left * LEAF, stop, spare)

        right = node + 2 * left
        nodes[node, RIGHT] = right
        nodes[node, AXIS] = axis
        nodes[node + 1, FIRST] = nodes[node, FIRST]
        nodes[node + 1, LAST] = nodes[right, FIRST] = nodes[node, FIRST] + left
        nodes[right, LAST] = nodes[node, LAST]


@kernel
def _fill_least(tree: KdTree, values: np.ndarray, least: np.ndarray) -> None:
    nodes = tree.nodes
    for node in range(len(nodes) - 1, -1, -1):
        if nodes[node, RIGHT]:
            least[node] = min(least[node + 1], least[nodes[node, RIGHT]])
            continue
        least[node] = np.inf
        for value in values[nodes[node, FIRST] * LEAF : nodes[node, LAST] * LEAF]:
            least[node] = min(least[node], value)


@inlined
def _add_column(norm: Norm, total: Pack, gap: Pack, c: int) -> Pack:
    """`formulas.accumulate`, for gaps that are not negative."""
    if norm.formula == formulas.LARGEST:
        return maximum(total, gap)
    if norm.formula == formulas.WEIGHTED_SQUARES:
        gap = lanes.multiply(gap, gap)
    elif norm.formula == formulas.POWERS:
        gap = lanes.power(gap, norm.p)
    return lanes.add(total, lanes.rounded_product(at(norm.weights, (c,)), gap))


@inlined
def _outside(points: np.ndarray, start: int, boxes: np.ndarray, node: int, c: int) -> Pack:
    pack = load(points, (c, start))
    below = subtract(at(boxes, (node, 0, c)), pack)
    return maximum(maximum(below, subtract(pack, at(boxes, (node, 1, c)))), 0.0)


@inlined
def to_box(norm: Norm, points: np.ndarray, start: int, boxes: np.ndarray, node: int) -> Pack:
    """The dissimilarities from the pack of points at `start` to a node's box."""
    total = lanes.repeat(0.0)
    if norm.formula == formulas.SQUARES:
        for c in range(len(points)):
            gap = _outside(points, start, boxes, node, c)
            total = lanes.add(total, lanes.rounded_product(gap, gap))
        return total
    for c in range(len(points)):
        total = _add_column(norm, total, _outside(points, start, boxes, node, c), c)
    return total


@inlined
def to_point(norm: Norm, points: np.ndarray, start: int, others: np.ndarray, i: int) -> Pack:
    """The dissimilarities from the pack of points at `start` to point i of the others."""
    total = lanes.repeat(0.0)
    if norm.formula == formulas.SQUARES:
        for c in range(len(points)):
            gap = subtract(load(points, (c, start)), at(others, (c, i)))
            total = lanes.add(total, lanes.rounded_product(gap, gap))
        return total
    for c in range(len(points)):
        gap = subtract(load(points, (c, start)), at(others, (c, i)))
        total = _add_column(norm, total, maximum(gap, subtract(0.0, gap)), c)
    return total


@inlined
def descend(
    tree: KdTree, node: int, points: np.ndarray, i: int, waiting: np.ndarray, depth: int
) -> int:
    """Stack a node's children, with the one on the side of point i on top. Returns the depth.

    Of two that are as near, the left goes on top: it has the first of equal rows, which win ties.
    """
    axis = np.int64(at(tree.nodes, (node, AXIS)))
    right = at(tree.nodes, (node, RIGHT))
    reached = min(at(points, (axis, i)), at(tree.boxes, (right, 1, axis)))
    turn = reached > at(tree.boxes, (node + 1, 1, axis))
    waiting[depth] = node + 1 if turn else right
    waiting[depth + 1] = right if turn else node + 1
    return depth + 2


@inlined
def next_lane(bits: int) -> tuple[int, int]:
    """The first of a set of lanes, and the rest."""
    return trailing_zeros(bits), bits & (bits - 1)
