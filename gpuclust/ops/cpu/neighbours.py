"""Searches on Numba CPU kernels: through panels, through a float32 sketch, or in a k-d tree."""

import numpy as np

from gpuclust.kernels.cpu import (
    byte_neighbours,
    kd_nearest,
    kd_spanning,
    kdtree,
    neighbours,
    panels,
    sketch,
)
from gpuclust.kernels.cpu.byte_filter import MOST_COLUMNS
from gpuclust.kernels.cpu.memory import aligned, frozen
from gpuclust.kernels.cpu.threads import for_ranges
from gpuclust.ops.cpu import pack, unsearched
from gpuclust.ops.plan import kd_tree_pays
from gpuclust.ops.portable.neighbours import Search
from gpuclust.ops.records import Array, Formula, Merges, Neighbours, Points, joined
from gpuclust.ops.sequential import join
from gpuclust.progress import Advance

_ROWS = 64  # a task's rows share each panel while it is in the cache
_PANELS_PER_TASK = 8
_FEWEST_FILTERED_COLUMNS = 8
_FEWEST_FOR_A_TREE = 1000  # searches, which repay its building
_SHARED_LEVELS = 4  # below them, each task builds a whole subtree
_WORK_PER_POINT = 500


class CpuSearch(Search):
    def nearest(
        self, points: Points, rows: np.ndarray, columns: np.ndarray, groups: np.ndarray
    ) -> Neighbours:
        best, keys = unsearched(len(rows), points.values.dtype)
        search = _search_sketch if points.formula.euclidean else _search_panels
        if len(rows) > _FEWEST_FOR_A_TREE and _suits_kd_tree(points, len(columns)):
            search = _search_kd_tree
        search(points, rows, columns, groups, best, keys)
        return Neighbours(rows ^ keys, best)

    def spanning_tree(self, points: Points, advance: Advance) -> Merges:
        """For a few columns of Euclidean data, the rounds search a k-d tree."""
        n = len(points)
        if not _suits_kd_tree(points, n):
            return super().spanning_tree(points, advance)
        tree, axes = _build_kd_tree(points.values.astype(np.float64), np.arange(n, dtype=np.int32))
        components = np.arange(n, dtype=np.int32)
        nearest = components.copy()
        owners = np.empty(len(tree.boxes), np.int32)
        lengths = np.zeros(n)
        forest = kd_spanning.Forest(components, owners, nearest, lengths, np.empty(n))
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
            chosen = chosen[join(components, chosen, nearest[chosen])]
            edges.append(Merges(tree.rows[chosen], tree.rows[nearest[chosen]], lengths[chosen]))
            advance(len(chosen))
        return joined(edges)

    def among_points(self, points: Points, k: int, advance: Advance) -> Neighbours:
        """Panels are the leaves of a k-d tree, and those that are out of reach are skipped."""
        n, d = points.values.shape
        if points.formula == Formula.SQUARES and _FEWEST_FILTERED_COLUMNS <= d <= MOST_COLUMNS:
            indices, found = byte_neighbours.among(points.values, k, advance)
            return Neighbours(indices, points.distances(found))
        found, indices = unsearched((n, k), points.values.dtype)
        order = _list_by_panels(points, indices, found, advance)
        places = np.empty(n, np.intp)
        places[order] = np.arange(n)
        return Neighbours(indices[places], points.distances(found[places]))

    def in_block(self, block: Array, start: int, k: int) -> Neighbours:
        found, indices = unsearched((len(block), k), block.dtype)

        def task(first: int, last: int) -> None:
            span = slice(first, last)
            neighbours.select(frozen(block[span]), start + first, indices[span], found[span])

        for_ranges(task, len(block), -(-len(block) // 8), block.size)
        return Neighbours(indices, found.astype(np.float64))


def _search_panels(
    points: Points,
    rows: np.ndarray,
    columns: np.ndarray,
    groups: np.ndarray,
    best: np.ndarray,
    keys: np.ndarray,
) -> None:
    columns, packed = pack(points, columns)
    panel_masses = points.masses[columns]
    panel_groups = groups[columns]
    real = best.dtype.type

    def task(start: int, stop: int) -> None:
        panels.nearest(
            int(points.formula), frozen(points.values), points.masses, groups, rows[start:stop],
            columns, packed, panel_masses, panel_groups, points.weights, real(points.p),
            np.empty(panels.WIDTH, real), best[start:stop], keys[start:stop],
        )  # fmt: skip

    for_ranges(task, len(rows), _ROWS, len(rows) * packed.size)


def _search_sketch(
    points: Points,
    rows: np.ndarray,
    columns: np.ndarray,
    groups: np.ndarray,
    best: np.ndarray,
    keys: np.ndarray,
) -> None:
    formula = int(points.formula)
    values = frozen(points.values)
    sketched = sketch.build(formula, values, points.masses, columns)
    positions = np.searchsorted(columns, rows)
    panel_groups = groups[sketched.columns]
    # A deep panel does not stay in the cache, so more rows have to share each reading of it.
    step = _ROWS * (2 if len(sketched.stops) > 1 and len(rows) > 8 * _ROWS else 1)

    def task(start: int, stop: int) -> None:
        span = slice(start, stop)
        queries = sketched.new_queries(step)
        bounds = aligned((step * sketch.WIDTH,), np.float32)
        sketch.nearest(
            formula, values, points.masses, groups, rows[span], positions[span], sketched,
            panel_groups, queries, bounds, best[span], keys[span],
        )  # fmt: skip

    for_ranges(task, len(rows), step, len(rows) * sketched.coordinates.size / 4)


def _suits_kd_tree(points: Points, n: int) -> bool:
    """For n of these points."""
    d = points.values.shape[1] // points.formula.stride
    return points.formula.euclidean and kd_tree_pays(n, d)


def _search_kd_tree(
    points: Points,
    rows: np.ndarray,
    columns: np.ndarray,
    groups: np.ndarray,
    best: np.ndarray,
    keys: np.ndarray,
) -> None:
    """Fill `best` and `keys` as `Search.nearest` defines them."""
    values = np.take(points.values, columns, axis=0).astype(np.float64, copy=False)
    if points.formula.stride == 2:
        values = values[:, ::2] + values[:, 1::2]
    tree, axes = _build_kd_tree(values, columns.astype(np.int32))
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


def _build_kd_tree(coordinates: np.ndarray, rows: np.ndarray) -> tuple[kdtree.Tree, kdtree.Axes]:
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


def _list_by_panels(
    points: Points, indices: np.ndarray, found: np.ndarray, advance: Advance
) -> np.ndarray:
    """Fills the lists in the order that it returns."""
    values = frozen(points.values)
    n = len(points)
    boxed = points.boxes
    order = _leaf_order(values, panels.WIDTH) if boxed else np.arange(n, dtype=np.int32)
    columns, packed = pack(points, order)
    corners = np.stack([packed.min(axis=2), packed.max(axis=2)], axis=1)
    leaves = neighbours.Leaves(columns, packed, points.masses[columns], corners)
    formula = int(points.formula)
    real = values.dtype.type

    def task(first: int, last: int) -> None:
        gaps = np.zeros((last - first, len(columns)))
        scratch = aligned((panels.WIDTH,), real)
        if boxed:
            neighbours.box_gaps(formula, corners, first, points.weights, real(points.p), gaps)
        neighbours.search(
            formula, values, points.masses, leaves, first, gaps, np.argsort(gaps), boxed,
            points.weights, real(points.p), scratch, indices, found,
        )  # fmt: skip
        advance(min(last * panels.WIDTH, n) - first * panels.WIDTH)

    for_ranges(task, len(columns), _PANELS_PER_TASK, n * values.size)
    return order


def _leaf_order(values: np.ndarray, width: int) -> np.ndarray:
    """The rows, halved again and again along their widest column, between whole panels."""
    order = np.arange(len(values), dtype=np.int32)
    waiting = [(0, len(values))]
    while waiting:
        start, stop = waiting.pop()
        if stop - start > width:
            rows = order[start:stop]
            half = -(-(stop - start) // (2 * width)) * width
            sample = values[rows[:: len(rows) // 64]]
            widest = np.abs(sample - sample.mean(axis=0)).sum(axis=0).argmax()
            rows[:] = rows[np.argpartition(values[rows, widest], half)]
            waiting += [(start, start + half), (start + half, stop)]
    return order
