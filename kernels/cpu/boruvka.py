"""The books of Boruvka's algorithm, which every back end keeps on the host.

The length of an edge is the greatest of its dissimilarity and the `cores` of its two ends.
"""

from typing import NamedTuple

import numpy as np

from gpuclust.kernels.cpu.jit import inlined, kernel
from gpuclust.kernels.cpu.lanes import at

_SITS_OUT = -1.0  # the reach of a component that takes no edge in this round
_SPENT = -1  # heads a list whose rows are all in its own row's component


class Forest(NamedTuple):
    cores: np.ndarray  # (n,)
    listed: np.ndarray  # (n, k) each row's nearest; k may be 0
    listed_values: np.ndarray  # (n, k) their dissimilarities, which ascend
    components: np.ndarray  # (n,) each row's root
    neighbours: np.ndarray  # (n,) the end of its shortest edge out, unless that is inside by now
    lengths: np.ndarray  # (n,) of that edge, or else a lower bound
    reaches: np.ndarray  # (n,) by root: the length of some edge that leaves the component

    @classmethod
    def of(cls, cores: np.ndarray, listed: np.ndarray, listed_values: np.ndarray) -> "Forest":
        """With each row on its own. The lists become the forest's."""
        n = len(cores)
        return cls(
            cores=np.ascontiguousarray(cores, np.float64),
            listed=np.ascontiguousarray(listed, np.int32),
            listed_values=np.ascontiguousarray(listed_values, np.float64),
            components=np.arange(n, dtype=np.int32),
            neighbours=np.arange(n, dtype=np.int32),
            lengths=cores.astype(np.float64),
            reaches=np.empty(n),
        )

    @classmethod
    def plain(cls, n: int) -> "Forest":
        """With no cores and no lists, as for single linkage."""
        return cls.of(np.zeros(n), np.empty((n, 0)), np.empty((n, 0)))


@inlined
def _consult_list(forest: Forest, i: int) -> float:
    """Take a listed edge if no other can be shorter. Returns the length of the shortest listed."""
    cores, listed, listed_values, components, neighbours, lengths, _ = forest
    own = components[i]
    shortest = np.inf
    end = np.int32(_SPENT)
    for place in range(listed.shape[1]):
        j = at(listed, (i, place))
        length = max(at(listed_values, (i, place)), at(cores, (j,)), cores[i])
        better = (at(components, (j,)) != own) & (length < shortest)
        shortest = length if better else shortest
        end = j if better else end
    unlisted = max(listed_values[i, listed.shape[1] - 1], cores[i])
    if end != _SPENT and shortest <= unlisted:
        neighbours[i] = end
        lengths[i] = shortest
    else:
        lengths[i] = max(lengths[i], unlisted)
    if end == _SPENT:
        listed[i, 0] = _SPENT
    return shortest


@kernel
def begin_round(forest: Forest, sizes: np.ndarray) -> None:
    """Find the reaches. The largest component sits out: the others still halve, and reach it."""
    _, listed, _, components, neighbours, lengths, reaches = forest
    for i in range(len(components)):
        reaches[i] = np.inf
        sizes[i] = 0
    largest = 0
    for i in range(len(components)):
        sizes[np.uint32(components[i])] += 1
    for i in range(len(components)):
        largest = i if sizes[i] > sizes[largest] else largest
    if sizes[largest] > 1:
        reaches[largest] = _SITS_OUT
    for i in range(len(components)):
        own = np.uint32(components[i])
        if at(components, (neighbours[i],)) != own:
            reaches[own] = min(reaches[own], lengths[i])
        elif listed.shape[1] and listed[i, 0] != _SPENT:
            reaches[own] = min(reaches[own], _consult_list(forest, i))


@kernel
def shortest_edges(forest: Forest, chosen: np.ndarray) -> None:
    """By root, the first row with the component's shortest edge out. `chosen` starts at -1."""
    _, _, _, components, neighbours, lengths, reaches = forest
    for i in range(len(components)):
        own = np.uint32(components[i])
        leaves = reaches[own] != _SITS_OUT and at(components, (neighbours[i],)) != own
        if leaves and (chosen[own] < 0 or lengths[i] < lengths[chosen[own]]):
            chosen[own] = i
