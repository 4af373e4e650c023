"""Searches on Numba CPU kernels: through panels, through a filter, or in a k-d tree."""

import numpy as np

from gpuclust.kernels.cpu import (
    byte_filter,
    byte_nearest,
    byte_neighbours,
    byte_probes,
    kd_nearest,
    kd_neighbours,
    kd_spanning,
    kdtree,
    neighbours,
    panels,
    sketch,
)
from gpuclust.kernels.cpu.boruvka import Forest
from gpuclust.kernels.cpu.memory import aligned, frozen
from gpuclust.kernels.cpu.threads import for_ranges
from gpuclust.ops.cpu import pack, unsearched
from gpuclust.ops.plan import MOST_KD_COLUMNS, kd_tree_pays
from gpuclust.ops.portable.neighbours import ReadPoints, Search
from gpuclust.ops.records import Array, Formula, Merges, Neighbours, Points
from gpuclust.ops.sequential import grow_forest
from gpuclust.progress import Advance

_ROWS = 64  # a task's rows share each panel while it is in the cache
_PANELS_PER_TASK = 8
_FEWEST_FILTERED_COLUMNS = 8
_MOST_EXACT_ROWS = 1 << 15  # beyond which probing some cells is several times as fast
_ROWS_PER_PROBED_NEIGHBOUR = 256
_FEWEST_FOR_A_TREE = 1000  # searches, which repay its building
FEWEST_ROWS_FOR_A_TREE = 4096  # which repay compiling it, where the panels serve too
_FEWEST_COLUMNS_FOR_BYTES = 128
_FEWEST_SEARCHES_IN_BYTES = 512
_FEWEST_ROWS_IN_BYTES = 4096  # which repay compiling it
_WORK_PER_POINT = 500
_MOST_PROBED_COLUMNS = 32, 128  # of any table, and of a long one
_ROWS_PER_PROBED_COLUMN = 1024  # beside which a tree that is not used costs little
_PROBES = 48
_PROBED_NEIGHBOURS = 10
_PROBED_LEAVES = 400
_COLUMNS_PER_PAIR = 2  # that a tree reads in the time that a filter takes for a pair of rows


class CpuSearch(Search):
    def nearest(
        self,
        points: Points,
        rows: np.ndarray,
        columns: np.ndarray,
        groups: np.ndarray,
        cores: np.ndarray | None = None,
    ) -> Neighbours:
        best, keys = unsearched(len(rows), points.values.dtype)
        d = points.values.shape[1] // points.formula.stride
        tree_pays = len(rows) > _FEWEST_FOR_A_TREE and kd_tree_pays(len(columns), d)
        if cores is None and points.formula.euclidean and tree_pays:
            _search_kd_tree(points, rows, columns, groups, best, keys)
        elif cores is None and points.formula.euclidean and _bytes_pay(len(rows), len(columns), d):
            _search_bytes(points, rows, columns, groups, best, keys)
        else:
            search = _search_sketch if points.formula.euclidean else _search_panels
            cores = np.zeros(len(points), best.dtype) if cores is None else cores
            search(points, rows, columns, groups, cores, best, keys)
        return Neighbours(rows ^ keys, best)

    def spanning_tree(self, points: Points, advance: Advance) -> Merges:
        tree = pruning_kd_tree(points)
        if tree is None:
            return super().spanning_tree(points, advance)
        return complete_in_kd_tree(Forest.plain(len(points)), norm_of(points), tree, advance)

    def among_points(self, points: Points, k: int, advance: Advance) -> Neighbours:
        n = len(points)
        if tree := pruning_kd_tree(points):
            return _list_by_kd_tree(points, tree, tree, k, advance)
        if suits_bytes(points):
            indices, found = byte_neighbours.among(points.values, k, advance)
            return Neighbours(indices, points.distances(found))
        found, indices = unsearched((n, k), points.values.dtype)
        order = _list_by_panels(points, indices, found, advance)
        places = np.empty(n, np.intp)
        places[order] = np.arange(n)
        return Neighbours(indices[places], points.distances(found[places]))

    def between(self, x: Points, y: Points, k: int, advance: Advance) -> Neighbours:
        """The number of rows decides no route, and so no distance's last bit."""
        if suits_kd_tree(x):
            return _list_by_kd_tree(x, kd_tree_of(y), kd_tree_of(x), k, advance)
        if suits_bytes(x):
            indices, found = byte_neighbours.between(x.values, y.values, k, advance)
            return Neighbours(indices, x.distances(found))
        return super().between(x, y, k, advance)

    def approximates(self, n: int, d: int, k: int) -> bool:
        return _suits_probes(d) and n > max(_MOST_EXACT_ROWS, _ROWS_PER_PROBED_NEIGHBOUR * k)

    def among_read(
        self, read: ReadPoints, n: int, k: int, exact: bool, advance: Advance
    ) -> Neighbours:
        first = read(slice(0, 1))
        if not _suits_probes(first.values.shape[1]):
            return super().among_read(read, n, k, exact, advance)
        indices, found = byte_probes.among(lambda rows: read(rows).values, n, k, exact, advance)
        return Neighbours(indices, first.distances(found))

    def in_block(self, block: Array, start: int, k: int) -> Neighbours:
        found, indices = unsearched((len(block), k), block.dtype)

        def task(first: int, last: int) -> None:
            span = slice(first, last)
            neighbours.select(frozen(block[span]), start + first, indices[span], found[span])

        for_ranges(task, len(block), -(-len(block) // 8), block.size)
        return Neighbours(indices, found.astype(np.float64))


def suits_bytes(points: Points) -> bool:
    d = points.values.shape[1]
    return points.formula.euclidean and _FEWEST_FILTERED_COLUMNS <= d <= byte_filter.MOST_COLUMNS


def _suits_probes(d: int) -> bool:
    return MOST_KD_COLUMNS < d <= byte_filter.MOST_COLUMNS


def suits_kd_tree(points: Points) -> bool:
    is_known = norm_of(points).formula in kdtree.FORMULAS
    return points.boxes and is_known and points.values.shape[1] <= MOST_KD_COLUMNS


def norm_of(points: Points) -> kdtree.Norm:
    formula = Formula.SQUARES if points.formula.euclidean else points.formula
    return kdtree.Norm(int(formula), points.weights.astype(np.float64), float(points.p))


def kd_tree_of(points: Points) -> kdtree.KdTree:
    return kdtree.build(points.values, np.arange(len(points)))


def pruning_kd_tree(points: Points) -> kdtree.KdTree | None:
    """A tree, if it is the quicker way to the nearest rows.

    Where a filter could take all pairs, that depends on how well the rows are clustered.
    """
    if len(points) < FEWEST_ROWS_FOR_A_TREE:
        return None
    d = points.values.shape[1]
    most = np.clip(len(points) // _ROWS_PER_PROBED_COLUMN, *_MOST_PROBED_COLUMNS)
    if not (suits_bytes(points) and d <= most):
        return kd_tree_of(points) if suits_kd_tree(points) else None
    tree = kd_tree_of(points)
    return tree if d * _share_within_reach(norm_of(points), tree) < _COLUMNS_PER_PAIR else None


def _share_within_reach(norm: kdtree.Norm, tree: kdtree.KdTree) -> float:
    """Of the leaves, those that the Euclidean search of a row has to read. From samples of both."""
    n = len(tree.rows)
    probes = tree.points[:, : n : -(-n // _PROBES)].T
    queries = kdtree.build(probes, np.arange(len(probes)))
    reach = kd_neighbours.nearest(norm, tree, queries, _PROBED_NEIGHBOURS, 0, lambda steps: None)[2]
    leaves = np.flatnonzero(tree.nodes[:, kdtree.RIGHT] == 0)
    boxes = tree.boxes[leaves[:: -(-len(leaves) // _PROBED_LEAVES)]]
    probes = probes[queries.rows, None]
    gaps = probes - probes.clip(boxes[:, 0], boxes[:, 1])
    return float(np.mean(np.vecdot(gaps, gaps) < reach[:, None]))


def in_rows(tree: kdtree.KdTree, values: np.ndarray) -> np.ndarray:
    """From the order of the tree's points to that of the rows."""
    ordered = np.empty_like(values)
    ordered[tree.rows] = values
    return ordered


def complete_in_kd_tree(
    forest: Forest, norm: kdtree.Norm, tree: kdtree.KdTree, advance: Advance
) -> Merges:
    """`Search.complete`, for a forest that follows the order of the tree."""
    edges = grow_forest(forest, kd_spanning.searcher(norm, tree, forest), advance)
    return edges._replace(keep=tree.rows[edges.keep], drop=tree.rows[edges.drop])


def _list_by_kd_tree(
    points: Points, tree: kdtree.KdTree, queries: kdtree.KdTree, k: int, advance: Advance
) -> Neighbours:
    positions, found, _ = kd_neighbours.nearest(norm_of(points), tree, queries, k, k, advance)
    places = in_rows(queries, np.arange(len(found)))
    indices = tree.rows.take(positions).take(places, axis=0)
    return Neighbours(indices, points.distances(found.take(places, axis=0)))


def _search_panels(
    points: Points,
    rows: np.ndarray,
    columns: np.ndarray,
    groups: np.ndarray,
    cores: np.ndarray,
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
            columns, packed, panel_masses, panel_groups, cores, points.weights, real(points.p),
            np.empty(panels.WIDTH, real), best[start:stop], keys[start:stop],
        )  # fmt: skip

    for_ranges(task, len(rows), _ROWS, len(rows) * packed.size)


def _bytes_pay(rows: int, columns: int, d: int) -> bool:
    """Whether the searches repay the rounding of the columns."""
    is_wide = _FEWEST_COLUMNS_FOR_BYTES <= d <= byte_filter.MOST_COLUMNS
    return is_wide and rows >= _FEWEST_SEARCHES_IN_BYTES and columns >= _FEWEST_ROWS_IN_BYTES


def _search_bytes(
    points: Points,
    rows: np.ndarray,
    columns: np.ndarray,
    groups: np.ndarray,
    best: np.ndarray,
    keys: np.ndarray,
) -> None:
    """The sketch takes the rows for which 8 bits rule out too little."""
    arguments = int(points.formula), frozen(points.values), points.masses, groups
    left = byte_nearest.nearest(*arguments, rows, columns, best, keys)
    if left.any():
        rest = best[left], keys[left]
        _search_sketch(points, rows[left], columns, groups, np.zeros_like(points.masses), *rest)
        best[left], keys[left] = rest


def _search_sketch(
    points: Points,
    rows: np.ndarray,
    columns: np.ndarray,
    groups: np.ndarray,
    cores: np.ndarray,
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
            panel_groups, cores, queries, bounds, best[span], keys[span],
        )  # fmt: skip

    for_ranges(task, len(rows), step, len(rows) * sketched.coordinates.size / 4)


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
    tree = kdtree.build(values, columns)
    weighs = points.formula == Formula.CENTROIDS
    divisors = points.masses[tree.rows].astype(np.float64) if weighs else np.full(len(columns), 0.5)
    extremes = kd_nearest.Extremes(
        heaviest=-tree.least_by_node(-divisors),
        first_rows=tree.least_by_node(tree.rows),
        last_rows=-tree.least_by_node(-tree.rows),
    )
    divisors = tree.filled_up(divisors)
    places = np.full(len(points), -1, np.int32)
    places[rows] = np.arange(len(rows))
    places, own_groups = places[tree.rows], groups[tree.rows]
    asked = np.flatnonzero(places >= 0)

    def task(start: int, stop: int) -> None:
        span = places[asked[start:stop]]
        own_best, own_keys = best[span], keys[span]
        kd_nearest.nearest(
            int(points.formula), frozen(points.values), points.masses, own_groups, tree,
            divisors, extremes, asked[start:stop], own_best, own_keys,
        )  # fmt: skip
        best[span] = own_best
        keys[span] = own_keys

    for_ranges(task, len(rows), 4096, _WORK_PER_POINT * len(rows))


def _list_by_panels(
    points: Points, indices: np.ndarray, found: np.ndarray, advance: Advance
) -> np.ndarray:
    """Fills the lists in the order that it returns. Panels that are out of reach are skipped."""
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
