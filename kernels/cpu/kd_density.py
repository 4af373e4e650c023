"""The points of a k-d tree within a limit of each other: their weight, and their components."""

from collections.abc import Callable

import numpy as np

from gpuclust.kernels.cpu import lanes
from gpuclust.kernels.cpu.forest import find_root, unite
from gpuclust.kernels.cpu.hints import on_stack, wide_vectors
from gpuclust.kernels.cpu.jit import inlined, kernel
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
from gpuclust.kernels.cpu.lanes import LANES, at, lanes_at_most, load

# An owner is a point in the component of all the linked points of a node, or else one of these.
_MIXED = -1  # which only means that they are not known to share one
_EMPTY = -2


def weights_within(
    norm: Norm,
    tree: KdTree,
    limit: float,
    weights: np.ndarray,
    enough: float,
    advance: Callable[[int], None],
) -> np.ndarray:
    """The weight near each point, itself included. A sum stops once it is `enough`."""
    totals = np.zeros(len(weights))
    weights = tree.filled_up(weights)

    def task(start: int, stop: int) -> None:
        _weigh(norm, tree, limit, weights, enough, start, stop, totals)
        advance(stop - start)

    tree.for_leaves(task)
    return totals


def components(norm: Norm, tree: KdTree, limit: float, linked: np.ndarray) -> np.ndarray:
    """A forest in which the points of the mask `linked` share a tree with those near them."""
    parents = np.arange(len(linked), dtype=np.int32)
    owners = np.full(len(tree.nodes), _MIXED, np.int32)
    by_leaf = np.packbits(tree.filled_up(linked), bitorder="little").view(f"<u{LEAF // 8}")

    def task(start: int, stop: int) -> None:
        _link(norm, tree, limit, by_leaf, parents, owners, start, stop)

    tree.for_leaves(task)
    return parents


@inlined
def _near_box(norm: Norm, tree: KdTree, home: int, node: int, limit: float) -> int:
    near = 0
    for lane in range(0, LEAF, LANES):
        gaps = to_box(norm, tree.points, home + lane, tree.boxes, node)
        near |= lanes_at_most(gaps, limit) << lane
    return near


@kernel
def _weigh(
    norm: Norm, tree: KdTree, limit: float, weights: np.ndarray, enough: float, first: int,
    last: int, totals: np.ndarray,
) -> None:  # fmt: skip
    wide_vectors()
    waiting = on_stack(tree.nodes, DEEPEST)
    for home in range(first, last, LEAF):
        counting = (1 << min(LEAF, len(totals) - home)) - 1
        waiting[0] = 0
        depth = 1
        while depth and counting:
            depth -= 1
            node = waiting[depth]
            active = _near_box(norm, tree, home, node, limit) & counting
            if active and at(tree.nodes, (node, RIGHT)):
                depth = descend(tree, node, tree.points, home, waiting, depth)
                continue
            start = at(tree.nodes, (node, FIRST)) * LEAF
            while active:
                lane, active = next_lane(active)
                total = at(totals, (home + lane,))
                for j in range(start, start + LEAF, LANES):
                    pack = to_point(norm, tree.points, j, tree.points, home + lane)
                    total += lanes.total(lanes.if_above(pack, limit, 0.0, load(weights, (j,))))
                totals[np.uint64(home + lane)] = total
                counting &= ~(np.int64(total >= enough) << lane)


@inlined
def _shared_root(parents: np.ndarray, start: int, points: int) -> int:
    """The owner of some lanes of a leaf."""
    owner = _EMPTY
    while points:
        lane, points = next_lane(points)
        root = find_root(parents, start + lane)
        if owner != _EMPTY and root != owner:
            return _MIXED
        owner = root
    return owner


@inlined
def _owner(
    tree: KdTree, linked: np.ndarray, parents: np.ndarray, owners: np.ndarray, node: int
) -> int:
    """The root that a node's linked points are known to share. Each call learns one level more."""
    owner = owners[node]
    right = at(tree.nodes, (node, RIGHT))
    if owner != _MIXED:
        return owner if owner == _EMPTY else find_root(parents, owner)
    if right:
        owner = owners[node + 1]
        other = owners[right]
        if owner == _MIXED or other == _MIXED:
            return _MIXED
        if owner >= 0 and other >= 0 and find_root(parents, owner) != find_root(parents, other):
            return _MIXED
        owner = max(owner, other)
    else:
        leaf = at(tree.nodes, (node, FIRST))
        owner = _shared_root(parents, leaf * LEAF, np.int64(linked[leaf]))
        if owner == _MIXED:
            return _MIXED
    owners[node] = owner
    return owner if owner == _EMPTY else find_root(parents, owner)


@inlined
def _link_point(
    norm: Norm, tree: KdTree, limit: float, parents: np.ndarray, i: int, start: int, others: int,
    one_is_enough: bool,
) -> None:  # fmt: skip
    """Unite point i with those near it among the lanes `others` of one leaf."""
    near = 0
    for j in range(0, LEAF, LANES):
        near |= lanes_at_most(to_point(norm, tree.points, start + j, tree.points, i), limit) << j
    near &= others
    while near:
        j, near = next_lane(near)
        unite(parents, i, start + j)
        near = 0 if one_is_enough else near


@kernel
def _link(
    norm: Norm, tree: KdTree, limit: float, linked: np.ndarray, parents: np.ndarray,
    owners: np.ndarray, first: int, last: int,
) -> None:  # fmt: skip
    """Unite the points of some leaves with the earlier points near them.

    `linked` has, for each leaf, the lanes that take part. All threads share the forest and the
    owners, which start as _MIXED. A leaf skips the nodes that it has joined already.
    """
    wide_vectors()
    waiting = on_stack(tree.nodes, DEEPEST)
    for home in range(first, last, LEAF):
        leaf = home // LEAF
        own = np.int64(linked[leaf])
        waiting[0] = 0
        depth = 1 if own else 0
        shared = _MIXED  # the root of the leaf's own points
        while depth:
            depth -= 1
            node = waiting[depth]
            other = at(tree.nodes, (node, FIRST))
            if other > leaf:
                continue
            active = _near_box(norm, tree, home, node, limit) & own
            if not active:
                continue
            owner = _owner(tree, linked, parents, owners, node)
            if owner == _EMPTY or owner == shared != _MIXED:
                continue
            if at(tree.nodes, (node, RIGHT)):
                depth = descend(tree, node, tree.points, home, waiting, depth)
                continue
            while active:
                lane, active = next_lane(active)
                if owner == _MIXED or find_root(parents, home + lane) != find_root(parents, owner):
                    others = linked[other] & ((1 << lane) - 1 if other == leaf else -1)
                    i = home + lane
                    whole = owner != _MIXED
                    _link_point(norm, tree, limit, parents, i, other * LEAF, others, whole)
            shared = _shared_root(parents, home, own)
