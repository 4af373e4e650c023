"""Single linkage as a minimum spanning tree, by Boruvka's algorithm."""

import numpy as np

from gpuclust.ops.contract import Ops
from gpuclust.ops.forest import join
from gpuclust.ops.records import Merges, Points
from gpuclust.progress import Advance


def spanning_tree(points: Points, ops: Ops, advance: Advance) -> Merges:
    """The n - 1 edges, in no order. Each round, components take their shortest edge out."""
    rows = np.arange(len(points), dtype=np.int32)
    components = rows.copy()
    search = ops.searcher(points)
    neighbours, lengths = search(points, rows, rows, components)
    chosen = rows
    edges: list[Merges] = []
    while True:
        chosen = chosen[join(components, chosen, neighbours[chosen])]
        edges.append(Merges(chosen, neighbours[chosen], lengths[chosen]))
        advance(len(chosen))
        if not components.any():
            return Merges.concatenate(edges)

        # Of two equal rows, one can look for both from now on.
        twins = np.maximum(chosen, neighbours[chosen])[lengths[chosen] == 0]
        neighbours[twins] = twins
        lengths[twins] = np.inf
        # The largest component sits out: the others still halve in number, and reach it.
        active = components != np.argmax(np.bincount(components))
        # An edge that now lies inside its component is a lower bound on the row's way out.
        inside = components[neighbours] == components
        shortest = _shortest(components, lengths, rows[~inside])
        stale = rows[active & inside & (lengths < shortest[components])]
        if len(stale):
            neighbours[stale], lengths[stale] = search(points, stale, rows, components)

        leaving = rows[active & (components[neighbours] != components)]
        shortest = _shortest(components, lengths, leaving)
        leaving = leaving[lengths[leaving] == shortest[components[leaving]]]
        chosen = leaving[np.unique(components[leaving], return_index=True)[1]]


def _shortest(components: np.ndarray, lengths: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """By component, the least length among `rows`."""
    shortest = np.full_like(lengths, np.inf)
    np.minimum.at(shortest, components[rows], lengths[rows])
    return shortest
