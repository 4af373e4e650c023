"""The search of a round of Boruvka's algorithm on a k-d tree. Rows are counted in its order."""

from collections.abc import Callable

import numpy as np

from gpuclust.kernels.cpu.boruvka import Forest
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
from gpuclust.kernels.cpu.lanes import LANES, at, lanes_below, load, maximum, store
from gpuclust.kernels.cpu.memory import aligned

_MIXED = -1
_ABOVE = 1 + 2.0**-40  # a search also finds an edge that just equals the reach
_LEAST = 1e-300
_IDLE = -1.0

_LIMITS, _OWN, _OFFERED = range(3)  # the rows of `scratch`


def searcher(norm: Norm, tree: KdTree, forest: Forest) -> Callable[[], None]:
    """The search for each round."""
    cores = tree.filled_up(forest.cores)
    least_cores = tree.least_by_node(forest.cores)
    owners = np.empty(len(tree.nodes), np.int32)

    def task(start: int, stop: int) -> None:
        scratch = aligned((3, LEAF), np.float64)
        _search(norm, tree, forest, cores, least_cores, owners, start, stop, scratch)

    def search() -> None:
        _find_owners(tree, forest.components, owners)
        tree.for_leaves(task)

    return search


@kernel
def _find_owners(tree: KdTree, components: np.ndarray, owners: np.ndarray) -> None:
    """For each node, the component of all its points, if they share one."""
    nodes = tree.nodes
    for node in range(len(nodes) - 1, -1, -1):
        if nodes[node, RIGHT]:
            owner = owners[node + 1]
            shared = owner == owners[nodes[node, RIGHT]]
        else:
            own = components[nodes[node, FIRST] * LEAF :][:LEAF]
            owner = own[0]
            shared = True
            for i in range(len(own)):
                shared &= own[i] == owner
        owners[node] = owner if shared else _MIXED


@inlined
def _scan(
    norm: Norm, tree: KdTree, forest: Forest, cores: np.ndarray, i: int, start: int, limit: float,
    scratch: np.ndarray,
) -> float:  # fmt: skip
    """Look in one leaf for an edge out of row i's component that is shorter than `limit`."""
    offers = 0
    for j in range(0, LEAF, LANES):
        lengths = to_point(norm, tree.points, start + j, tree.points, i)
        lengths = maximum(maximum(load(cores, (start + j,)), at(cores, (i,))), lengths)
        store(scratch, (_OFFERED, j), lengths)
        offers |= lanes_below(lengths, limit) << j
    own = at(forest.components, (i,))
    end = -1
    while offers:
        j, offers = next_lane(offers)
        length = at(scratch, (_OFFERED, j))
        better = (length < limit) & (at(forest.components, (start + j,)) != own)
        limit = length if better else limit
        end = start + j if better else end
    if end >= 0:
        forest.neighbours[i] = end
        forest.reaches[own] = min(forest.reaches[own], limit)
    return limit


@kernel
def _search(
    norm: Norm, tree: KdTree, forest: Forest, cores: np.ndarray, least_cores: np.ndarray,
    owners: np.ndarray, first: int, last: int, scratch: np.ndarray,
) -> None:  # fmt: skip
    """For the rows of some leaves that might have their component's shortest edge out.

    `cores` are the forest's, filled up to whole leaves. Threads may overwrite each other's
    `reaches`, which costs only time: any of the values is the length of a real edge, and a row
    finds the first of its shortest edges in an order that does not depend on them.
    """
    wide_vectors()
    _, _, _, components, neighbours, lengths, reaches = forest
    waiting = on_stack(owners, DEEPEST)
    for home in range(first, last, LEAF):
        searching = 0
        for lane in range(LEAF):
            i = home + lane
            scratch[_LIMITS, lane] = _IDLE
            if i < len(components):
                own = components[i]
                if lengths[i] <= reaches[own] and components[neighbours[i]] == own:
                    scratch[_LIMITS, lane] = reaches[own] * _ABOVE + _LEAST
                    scratch[_OWN, lane] = own
                    searching |= 1 << lane

        waiting[0] = 0
        depth = 1 if searching else 0
        while depth:
            depth -= 1
            node = waiting[depth]
            active = 0
            for lane in range(0, LEAF, LANES):
                gaps = to_box(norm, tree.points, home + lane, tree.boxes, node)
                gaps = maximum(gaps, maximum(load(cores, (home + lane,)), at(least_cores, (node,))))
                own_pack = load(scratch, (_OWN, lane))
                owner = at(owners, (node,))
                foreign = lanes_below(own_pack, owner) | lanes_below(owner, own_pack)
                active |= (lanes_below(gaps, load(scratch, (_LIMITS, lane))) & foreign) << lane
            if active and at(tree.nodes, (node, RIGHT)):
                depth = descend(tree, node, tree.points, home, waiting, depth)
                continue
            start = at(tree.nodes, (node, FIRST)) * LEAF
            while active:
                lane, active = next_lane(active)
                limit = at(scratch, (_LIMITS, lane))
                limit = _scan(norm, tree, forest, cores, home + lane, start, limit, scratch)
                scratch[_LIMITS, np.uint64(lane)] = limit

        while searching:
            lane, searching = next_lane(searching)
            lengths[home + lane] = scratch[_LIMITS, lane]  # a lower bound, if nothing was found
