"""The steps of a round of Boruvka's algorithm on a k-d tree. Points are counted in its order."""

from typing import NamedTuple

import numpy as np

from gpuclust.kernels.cpu.hints import on_stack
from gpuclust.kernels.cpu.jit import inlined, kernel
from gpuclust.kernels.cpu.kdtree import DEEPEST, LEAF, Axes, Tree, gap, squared_distance

_MIXED = -1
_ABOVE = 1 + 2.0**-40  # a search also finds an edge that just equals the reach
_LEAST = 1e-300


class Forest(NamedTuple):
    components: np.ndarray  # (n,) each point's root
    owners: np.ndarray  # (nodes,) the component of all of a node's points, if they share one
    neighbours: np.ndarray  # (n,) the nearest point outside, unless it is inside by now
    lengths: np.ndarray  # (n,) squared; the length of that edge, or else a lower bound
    reaches: np.ndarray  # (n,) by root: the length of some edge that leaves the component


@kernel
def begin_round(tree: Tree, forest: Forest) -> None:
    components, owners, neighbours, lengths, reaches = forest
    leaves = len(tree.starts) - 1
    for i in range(len(reaches)):
        reaches[i] = np.inf
    for leaf in range(leaves):
        owner = components[tree.starts[leaf]]
        for i in range(tree.starts[leaf], tree.starts[leaf + 1]):
            own = components[i]
            owner = owner if own == owner else _MIXED
            if components[neighbours[i]] != own and lengths[i] < reaches[own]:
                reaches[own] = lengths[i]
        owners[leaves + leaf] = owner
    for node in range(leaves - 1, 0, -1):
        owners[node] = owners[2 * node] if owners[2 * node] == owners[2 * node + 1] else _MIXED


@inlined
def _scan(axes: Axes, tree: Tree, forest: Forest, i: int, leaf: int, limit: float) -> float:
    """Look in one leaf for an edge out of point i's component that is shorter than `limit`."""
    x = tree.points[i]
    own = forest.components[i]
    found = np.int64(-1)
    for j in range(np.uint64(tree.starts[leaf]), np.uint64(tree.starts[leaf + 1])):
        length = squared_distance(axes, x, tree.points[j])
        length = length if forest.components[j] != own else np.inf
        found, limit = (np.int64(j), length) if length < limit else (found, limit)
    if found >= 0:
        forest.neighbours[i] = found
        forest.reaches[own] = min(forest.reaches[own], limit)
    return limit


@kernel
def search(axes: Axes, tree: Tree, forest: Forest, first: int, last: int) -> None:
    """For the points of some leaves that might have their component's shortest edge out.

    A leaf's points search together, from their leaf upwards. Threads may overwrite each other's
    `reaches`, which costs only time: any of the values is the length of a real edge.
    """
    components, owners, neighbours, lengths, reaches = forest
    leaves = len(tree.starts) - 1
    boxes = tree.boxes
    waiting = on_stack(owners, DEEPEST)
    active = on_stack(owners, LEAF)
    limits = on_stack(lengths, LEAF)
    for leaf in range(first, last):
        count = 0
        radius = 0.0
        home = leaves + leaf
        for i in range(tree.starts[leaf], tree.starts[leaf + 1]):
            own = components[i]
            if components[neighbours[i]] == own and lengths[i] <= reaches[own]:
                active[count], limits[count] = i, reaches[own] * _ABOVE + _LEAST
                radius = max(radius, limits[count])
                count = count + 1
        low = boxes[home, 0]
        high = boxes[home, 1]
        owner = owners[home]
        depth = 1
        above = home
        waiting[0] = home
        while count and (depth or above > 1):
            if depth:
                depth -= 1
                node = waiting[depth]
            else:
                node = above ^ 1
                above = above >> 1
            if owner == owners[node] != _MIXED or gap(axes, low, high, boxes[node], 0) >= radius:
                continue
            if node < leaves:
                left = gap(axes, low, high, boxes[2 * node], 0)
                turn = gap(axes, low, high, boxes[2 * node + 1], 0) < left
                waiting[depth] = 2 * node + 1 - turn
                waiting[depth + 1] = 2 * node + turn
                depth += 2
                continue
            radius = 0.0
            for a in range(count):
                i = active[a]
                x = tree.points[i]
                own = components[i]
                if own != owners[node] and gap(axes, x, x, boxes[node], 0) < limits[a]:
                    limits[a] = _scan(axes, tree, forest, i, node - leaves, limits[a])
                radius = limits[a] if limits[a] > radius else radius
        for a in range(count):
            i = active[a]
            lengths[i] = limits[a]
            if components[neighbours[i]] == components[i]:  # nothing was within reach
                lengths[i] = max(limits[a] - _LEAST, 0) / _ABOVE / _ABOVE


@kernel
def shortest_edges(forest: Forest, chosen: np.ndarray) -> None:
    """By root, the first point with the component's shortest edge out. `chosen` starts at -1."""
    components, _, neighbours, lengths, _ = forest
    for i in range(len(components)):
        own = components[i]
        leaves = components[neighbours[i]] != own
        if leaves and (chosen[own] < 0 or lengths[i] < lengths[chosen[own]]):
            chosen[own] = i
