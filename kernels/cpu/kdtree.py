"""A balanced k-d tree. Node 1 is the root, node i has the children 2i and 2i + 1.

Leaves are equally deep, and a node's points are adjacent. `axes` is a tuple with an entry for
each column: its length is part of its type, so the loops over columns unroll.
"""

from typing import NamedTuple

import numpy as np

from gpuclust.kernels.cpu.jit import helper, inlined, kernel

Axes = tuple[int, ...]

LEAF = 24  # the most points in one
DEEPEST = 64  # nodes that wait during a descent


class Tree(NamedTuple):
    points: np.ndarray  # (n, d) float64
    rows: np.ndarray  # (n,) where each point came from
    starts: np.ndarray  # (leaves + 1,) the first point of each
    boxes: np.ndarray  # (2 leaves, 2, d) the least and the greatest of each column


@inlined
def _swap(axes: Axes, tree: Tree, i: int, j: int) -> None:
    points = tree.points
    rows = tree.rows
    a = np.uint64(i)
    b = np.uint64(j)
    for c in range(len(axes)):
        points[a, c], points[b, c] = points[b, c], points[a, c]
    rows[a], rows[b] = rows[b], rows[a]


@helper
def _select(axes: Axes, tree: Tree, axis: int, start: int, middle: int, stop: int) -> None:
    """Quickselect without branches. Equal values are ordered by row, so that they halve too."""
    values = tree.points[:, axis]
    rows = tree.rows
    state = start + stop
    while stop - start > 1:
        # Of a few scattered points, the one whose rank among them is that of the middle.
        count = 9 if stop - start > 64 else 1
        last = stop - 1
        for i in range(start, start + count):
            state = (state * 48271 + 1) % 2147483647
            _swap(axes, tree, i, i + state % (stop - i))
            while i > start and (values[i], rows[i]) < (values[i - 1], rows[i - 1]):
                _swap(axes, tree, i, i - 1)
                i -= 1
        _swap(axes, tree, start + (middle - start) * count // (stop - start), last)
        pivot = values[last]
        row = rows[last]
        lower = start
        for i in range(start, last):
            value = values[np.uint64(i)]
            below = (value < pivot) | ((value == pivot) & (rows[np.uint64(i)] < row))
            _swap(axes, tree, i, lower)
            lower += below
        _swap(axes, tree, lower, last)
        if lower == middle:
            return
        start, stop = (lower + 1, stop) if lower < middle else (start, lower)


@kernel
def split(axes: Axes, tree: Tree, first: int, last: int, levels: int) -> None:
    """Find the boxes of adjacent nodes and halve them, and so on for `levels` levels."""
    leaves = len(tree.starts) - 1
    points = tree.points
    width = leaves
    while width * first >= 2 * leaves:
        width //= 2
    for _ in range(levels):
        for node in range(first, last):
            leaf = node * width - leaves
            box = tree.boxes[node]
            axis = 0
            start = tree.starts[leaf]
            stop = tree.starts[leaf + width]
            for c in range(len(axes)):
                low = high = points[start, c]
                for i in range(start, stop):
                    value = points[np.uint64(i), c]
                    low = value if value < low else low
                    high = value if value > high else high
                box[0, c] = low
                box[1, c] = high
                if high - low > box[1, axis] - box[0, axis]:
                    axis = c
            if width > 1:
                _select(axes, tree, axis, start, tree.starts[leaf + width // 2], stop)
        first = 2 * first
        last = 2 * last
        width = width // 2


@inlined
def gap(axes: Axes, low: np.ndarray, high: np.ndarray, box: np.ndarray, slack: float) -> float:
    """The squared distance of two boxes, with `slack` taken off each column."""
    total = 0.0
    for c in range(len(axes)):
        above = box[0, c] - high[c]
        below = low[c] - box[1, c]
        apart = (above if above > below else below) - slack
        apart = apart if apart > 0 else 0.0
        total += apart * apart
    return total


@inlined
def squared_distance(axes: Axes, x: np.ndarray, y: np.ndarray) -> float:
    total = 0.0
    for c in range(len(axes)):
        total += (x[c] - y[c]) * (x[c] - y[c])
    return total
