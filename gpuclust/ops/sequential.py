"""Steps that each need the one before, and so run on the host for every back end.

They are union-find, Boruvka's rounds, the condensed tree, a graph's communities, the random walks
of sampling, and the factors of small matrices.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from gpuclust.kernels.cpu import boruvka, condensed, cube, forest
from gpuclust.kernels.cpu.cholesky import factorise
from gpuclust.kernels.cpu.communities import Groups as Groups
from gpuclust.kernels.cpu.communities import Moves, merge_groups, move_nodes
from gpuclust.kernels.cpu.condensed import ClusterTable as ClusterTable
from gpuclust.kernels.cpu.threads import for_ranges
from gpuclust.ops.plan import spans
from gpuclust.ops.records import Merges, joined
from gpuclust.progress import Advance

_UNITS_PER_VARIABLE = 32  # in a block, so each round leaves at most this fraction undecided
_UNITS_PER_TASK = 8192
_MERGES_PER_CALL = 1 << 18  # so that Ctrl-C is prompt


def join(roots: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Add edges to a forest given by each row's root; return which of them closed no cycle."""
    is_new = np.empty(len(first), bool)
    forest.join(roots, first, second, is_new)
    return is_new


def roots_of(parents: np.ndarray) -> np.ndarray:
    """In place, for a forest in which no parent is after its child."""
    join(parents, parents[:0], parents[:0])
    return parents


def grow_forest(
    forest: boruvka.Forest, search: Callable[[], None], advance: Advance, zero_is_equal: bool = True
) -> Merges:
    """The n - 1 edges of a minimum spanning tree, in no order, by Boruvka's algorithm.

    In each round, components take their shortest edge out. `search` finds it for the rows that
    might have it, where the forest's lists do not tell.
    """
    components = forest.components
    edges = [Merges.empty(0, np.dtype(np.float64))]
    room = np.empty(len(components), np.int32)
    while components.any():
        boruvka.begin_round(forest, room)
        search()
        room.fill(-1)
        boruvka.shortest_edges(forest, room)
        chosen = room[room >= 0]
        if not len(chosen):
            return joined([*edges, _infinite_edges(components)])
        chosen = chosen[join(components, chosen, forest.neighbours[chosen])]
        edges.append(Merges(chosen, forest.neighbours[chosen], forest.lengths[chosen]))
        advance(len(chosen))
        if zero_is_equal:  # of two equal rows, one can look for both from now on
            twins = np.maximum(chosen, edges[-1].drop)[edges[-1].heights == 0]
            forest.neighbours[twins] = twins
            forest.lengths[twins] = np.inf
    return joined(edges)


def spanning_edges(n: int, first: np.ndarray, second: np.ndarray, lengths: np.ndarray) -> Merges:
    """The same among given edges, by Kruskal's algorithm."""
    roots = np.arange(n, dtype=np.int32)
    order = np.argsort(lengths, kind="stable")
    taken = order[join(roots, first[order], second[order])]
    return joined([Merges(first[taken], second[taken], lengths[taken]), _infinite_edges(roots)])


def _infinite_edges(roots: np.ndarray) -> Merges:
    """From row 0 to the other components."""
    others = np.unique(roots)[1:]
    return Merges(np.zeros_like(others), others, np.full(len(others), np.inf))


def condense(tree: np.ndarray, least_size: int) -> tuple[ClusterTable, np.ndarray, np.ndarray]:
    """The clusters of a sorted linkage matrix, the one that each row falls out of, and where."""
    n = len(tree) + 1
    nodes = condensed.NodeStates(
        clusters=np.zeros(2 * n - 1, np.int32),
        levels=np.full(2 * n - 1, condensed.ATTACHED),
        large_parts=np.zeros(2 * n - 1, np.int32),
    )
    most = 2 * n // least_size + 1
    table = ClusterTable(
        parents=np.zeros(most, np.intp),
        sizes=np.full(most, n),
        births=np.full(most, np.inf),
        deaths=np.full(most, np.inf),
        stabilities=np.zeros(most),
    )
    count = condensed.condense(tree, least_size, nodes, table)
    return ClusterTable(*(field[:count] for field in table)), nodes.clusters[:n], nodes.levels[:n]


def raised_to_children(merges: Merges) -> Merges:
    """The merges of a whole tree, with none below its children, as rounding can leave them."""
    heights = merges.heights.astype(np.float64)
    forest.raise_to_children(merges.keep, merges.drop, heights, np.zeros(len(heights) + 1))
    return merges._replace(heights=heights)


def linkage_matrix(first: np.ndarray, second: np.ndarray, heights: np.ndarray) -> np.ndarray:
    """SciPy's Z for merges in their final order, each given by any one row of either side."""
    tree = np.empty((len(heights), 4))
    tree[:, 2] = heights
    parents = np.arange(2 * len(tree) + 1)
    for span in spans(len(tree), _MERGES_PER_CALL):
        forest.number_clusters(first, second, parents, tree, span.start, span.stop)
    return tree


def moved_nodes(
    graph: csr_array, volumes: np.ndarray, penalty: float, rng: np.random.Generator
) -> np.ndarray:
    """The community of each node, after all have started alone and moved in a random order."""
    n = len(volumes)
    labels = np.arange(n, dtype=np.int32)
    moves = Moves(
        queue=rng.permutation(labels),
        queued=np.ones(n, bool),
        totals=volumes.copy(),
        links=np.zeros(n),
        linked=np.empty(n + 1, np.int32),
    )
    starts = graph.indptr.astype(np.int64)
    targets = graph.indices.astype(np.int32, copy=False)
    move_nodes(starts, targets, graph.data, volumes, float(penalty), labels, moves)
    return labels


def greedy_merges(groups: Groups) -> np.ndarray:
    """Shape (m - 1, 2): the slot that keeps each union, and the one that is dropped."""
    m = len(groups.sizes)
    merges = np.empty((m - 1, 2), np.int64)
    merge_groups(groups, np.full(m, -1), np.full(m, -1.0), merges)
    return merges


class Variables(NamedTuple):
    """What a flight balances besides the sizes of the sample and of the population."""

    width: int
    # For some rows: float64 values of the leading variables, and for each categorical column the
    # int32 number of the variable that is 1, or -1.
    of_rows: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]


class Walk(NamedTuple):
    """Units, each with the probability that the walk has brought it to."""

    units: np.ndarray
    state: np.ndarray


def block_size(variables: Variables) -> int:
    """How many units fly together."""
    return max(512, _UNITS_PER_VARIABLE * (variables.width + 2))


def fly(
    walk: Walk,
    variables: Variables,
    probabilities: np.ndarray,
    rng: np.random.Generator,
    land: bool,
) -> None:
    """One round of flights, a block each, that updates `walk.state`.

    With `land`, variables are then dropped from the last to the first.
    """
    count = len(walk.units)
    p = variables.width + 2
    block = block_size(variables)
    uniforms = rng.random(count)

    def task(start: int, stop: int) -> None:
        units = walk.units[start:stop]
        own = probabilities[units]
        window = (np.empty((p, p)), np.empty(p + 1, np.int64), *np.empty((4, p + 1)))
        cube.fly(
            *variables.of_rows(units), own, float(own.mean()), uniforms[start:stop], block, land,
            window, walk.state[start:stop],
        )  # fmt: skip

    for_ranges(task, count, block * max(1, _UNITS_PER_TASK // block), count * p * p)


def pivotal_sample(state: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A mask of the units that pivotal sampling picks, in their order, for a whole-number sum."""
    state = state.astype(np.float64)
    cube.pivotal(rng.random(len(state)), state)
    return state > 0.5  # the last unit is within rounding of 0 or 1


def are_definite(matrices: np.ndarray) -> np.ndarray:
    """For each of (k, d, d) symmetric matrices, whether it is positive definite."""
    return _factorise(matrices, np.empty((0, 0, 0)))


def whitening_of(covariances: np.ndarray) -> np.ndarray:
    """The lower triangles W with W S W' = I, of positive definite matrices S."""
    inverses = np.tile(np.eye(covariances.shape[1]), (len(covariances), 1, 1))
    _factorise(covariances, inverses)
    return inverses


def _factorise(matrices: np.ndarray, inverses: np.ndarray) -> np.ndarray:
    work = np.array(matrices, np.float64, order="C")
    definite = np.empty(len(matrices), bool)
    cost = work.shape[1] ** 3

    def task(start: int, stop: int) -> None:
        factorise(work[start:stop], inverses[start:stop], definite[start:stop])

    for_ranges(task, len(work), 1 + (1 << 21) // cost, len(work) * cost // 4)
    return definite
