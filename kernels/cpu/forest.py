"""Union-find over row numbers. Sequential by nature, so every back end runs it on the host."""

import numpy as np

from gpuclust.kernels.cpu.hints import compare_and_swap
from gpuclust.kernels.cpu.jit import inlined, kernel


@inlined
def find_root(parents: np.ndarray, i: int) -> int:
    """It halves the path. Threads may do that at once, as any ancestor will do for a parent."""
    row = np.uint32(i)
    while True:
        parent = np.uint32(parents[row])
        above = np.uint32(parents[parent])
        if above == parent:
            return np.int64(parent)  # type: ignore[return-value]
        parents[row] = above
        row = above


@inlined
def unite(parents: np.ndarray, i: int, j: int) -> None:
    """Join two trees under the lesser root, in a forest that threads share."""
    while True:
        i = find_root(parents, i)
        j = find_root(parents, j)
        if i == j or compare_and_swap(parents, max(i, j), max(i, j), min(i, j)):
            return


@kernel
def join(parents: np.ndarray, first: np.ndarray, second: np.ndarray, joined: np.ndarray) -> None:
    """Add edges, marking in `joined` those that close no cycle. Leaves each row at its root."""
    for edge in range(len(first)):
        a, b = find_root(parents, first[edge]), find_root(parents, second[edge])
        joined[edge] = a != b
        parents[max(a, b)] = min(a, b)
    for i in range(len(parents)):
        parents[i] = parents[parents[i]]  # a parent is never after its child


@kernel
def raise_to_children(
    keep: np.ndarray, drop: np.ndarray, heights: np.ndarray, levels: np.ndarray
) -> None:
    """Lift each merge to the height of its children. `levels` starts as one zero for each row."""
    for step in range(len(keep)):
        heights[step] = max(heights[step], levels[keep[step]], levels[drop[step]])
        levels[keep[step]] = heights[step]


@kernel
def number_clusters(
    first: np.ndarray,
    second: np.ndarray,
    parents: np.ndarray,
    tree: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Fill rows of a linkage matrix, but for the heights, from one row of each merged side."""
    n = len(tree) + 1
    for step in range(start, stop):
        a, b = find_root(parents, first[step]), find_root(parents, second[step])
        parents[a] = parents[b] = n + step
        tree[step, 0], tree[step, 1] = min(a, b), max(a, b)
        tree[step, 3] = (1.0 if a < n else tree[a - n, 3]) + (1.0 if b < n else tree[b - n, 3])
