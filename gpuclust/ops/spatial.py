"""Euclidean searches in a few columns, by a k-d tree on the CPU."""

import numpy as np

from gpuclust.kernels.cpu import kd_nearest, kd_spanning, kdtree
from gpuclust.kernels.cpu.memory import frozen
from gpuclust.kernels.cpu.threads import for_ranges
from gpuclust.ops.forest import join
from gpuclust.ops.records import Formula, Merges, Points
from gpuclust.progress import Advance

_MOST_COLUMNS = 6
_SHARED_LEVELS = 4  # below them, each task builds a whole subtree
_WORK_PER_POINT = 500


def pays(n: int, d: int) -> bool:
    """Whether a tree beats the search of all pairs, by enough to repay compiling it."""
    return d <= _MOST_COLUMNS and n >= 2048 << d


def suits(points: Points, n: int) -> bool:
    """`pays`, for n of these points."""
    stride = {Formula.SQUARES: 1, Formula.CENTROIDS: 2, Formula.SPREADS: 2}.get(points.formula)
    return stride is not None and pays(n, points.values.shape[1] // stride)


def search(
    points: Points,
    rows: np.ndarray,
    columns: np.ndarray,
    groups: np.ndarray,
    best: np.ndarray,
    keys: np.ndarray,
) -> None:
    """Fill `best` and `keys` as `Ops.nearest` defines them."""
    values = np.take(points.values, columns, axis=0).astype(np.float64, copy=False)
    if points.formula != Formula.SQUARES:
        values = values[:, ::2] + values[:, 1::2]
    tree, axes = _build(values, columns.astype(np.int32))
    weighs = points.formula == Formula.CENTROIDS
    divisors = points.masses[tree.rows].astype(np.float64) if weighs else np.full(len(columns), 0.5)
    extremes = kd_nearest.Extremes(
        _by_node(np.maximum, divisors, tree),
        _by_node(np.minimum, tree.rows, tree),
        _by_node(np.maximum, tree.rows, tree),
    )
    places = np.full(len(points), -1, np.int32)
    places[rows] = np.arange(len(rows))
    places, own_groups = places[tree.rows], groups[tree.rows]
    asked = np.flatnonzero(places >= 0)

    def task(start: int, stop: int) -> None:
        span = places[asked[start:stop]]
        own_best, own_keys = best[span], keys[span]
        kd_nearest.nearest(
            axes, int(points.formula), frozen(points.values), points.masses, own_groups, tree,
            divisors, extremes, asked[start:stop], own_best, own_keys,
        )  # fmt: skip
        best[span] = own_best
        keys[span] = own_keys

    for_ranges(task, len(rows), 4096, _WORK_PER_POINT * len(rows))


def spanning_tree(points: Points, advance: Advance) -> Merges:
    """The n - 1 edges of the Euclidean minimum spanning tree, in no order."""
    n = len(points)
    tree, axes = _build(points.values.astype(np.float64), np.arange(n, dtype=np.int32))
    components, neighbours = np.arange(n, dtype=np.int32), np.arange(n, dtype=np.int32)
    owners = np.empty(len(tree.boxes), np.int32)
    lengths = np.zeros(n)
    forest = kd_spanning.Forest(components, owners, neighbours, lengths, np.empty(n))
    edges = list[Merges]()
    firsts = np.empty(n, np.int32)

    def task(start: int, stop: int) -> None:
        kd_spanning.search(axes, tree, forest, start, stop)

    while components.any():
        kd_spanning.begin_round(tree, forest)
        for_ranges(task, len(tree.starts) - 1, 512, _WORK_PER_POINT * n)
        firsts.fill(-1)
        kd_spanning.shortest_edges(forest, firsts)
        chosen = firsts[firsts >= 0]
        chosen = chosen[join(components, chosen, neighbours[chosen])]
        edges.append(Merges(tree.rows[chosen], tree.rows[neighbours[chosen]], lengths[chosen]))
        advance(len(chosen))
    return Merges.concatenate(edges)


def _build(coordinates: np.ndarray, rows: np.ndarray) -> tuple[kdtree.Tree, kdtree.Axes]:
    """Both arrays become the tree's own."""
    n, d = coordinates.shape
    levels = ((n - 1) // kdtree.LEAF).bit_length() + 1
    leaves = 1 << levels - 1
    axes = (0,) * d
    starts = np.arange(leaves + 1) * n // leaves
    tree = kdtree.Tree(
        np.ascontiguousarray(coordinates), rows, starts, np.empty((2 * leaves, 2, d))
    )
    for level in range(min(levels, _SHARED_LEVELS + 1)):
        first = 1 << level
        down = levels - level if level == _SHARED_LEVELS else 1

        def task(start: int, stop: int, first: int = first, down: int = down) -> None:
            kdtree.split(axes, tree, first + start, first + stop, down)

        for_ranges(task, first, 1, 20 * n * down)
    return tree, axes


def _by_node(extreme: np.ufunc, values: np.ndarray, tree: kdtree.Tree) -> np.ndarray:
    levels = [extreme.reduceat(values, tree.starts[:-1])]
    while len(levels[-1]) > 1:
        levels.append(extreme(levels[-1][::2], levels[-1][1::2]))
    return np.concatenate([levels[-1], *reversed(levels)])
