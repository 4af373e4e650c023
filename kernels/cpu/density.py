"""DBSCAN's sums and components in one pass over the pairs of near rows, in any order.

A pair of rows that are both dense already is united at once. Any other waits with a row that is not
yet dense, which cannot have many such pairs.
"""

from typing import NamedTuple

import numpy as np

from gpuclust.kernels.cpu.forest import find_root, unite
from gpuclust.kernels.cpu.hints import wide_vectors
from gpuclust.kernels.cpu.jit import inlined, kernel

_STRETCH = 64  # cells of a block that are ruled out together


class Tally(NamedTuple):
    limit: float  # on the dissimilarity of near rows
    enough: float  # the weight that makes a row dense
    weights: np.ndarray  # (n,)
    totals: np.ndarray  # (n,) the weight near each row so far
    parents: np.ndarray  # (n,) a forest of the dense rows
    counts: np.ndarray  # (n,) the pairs that wait with each row, and those that found no place
    partners: np.ndarray  # (n, places)


@inlined
def is_settled(tally: Tally, i: int, j: int) -> bool:
    """Whether it makes no difference if two rows are near. Only dense rows share a tree."""
    return find_root(tally.parents, i) == find_root(tally.parents, j)


@inlined
def add_pair(tally: Tally, i: int, j: int) -> None:
    """No other thread may have one of the two rows."""
    totals = tally.totals
    totals[i] += tally.weights[j]
    totals[j] += tally.weights[i]
    if totals[i] >= tally.enough and totals[j] >= tally.enough:
        unite(tally.parents, i, j)
        return
    host, partner = (i, j) if totals[i] < totals[j] else (j, i)
    if tally.counts[host] < tally.partners.shape[1]:
        tally.partners[host, tally.counts[host]] = partner
    tally.counts[host] += 1


@kernel
def add_block(tally: Tally, block: np.ndarray, top: int, side: int) -> None:
    """The dissimilarities of the rows from `top` on to those from `side` on, above the diagonal."""
    wide_vectors()
    for i in range(len(block)):
        for start in range(max(top + i + 1 - side, 0), block.shape[1], _STRETCH):
            cells = block[i, start : start + _STRETCH]
            near = 0
            for j in range(len(cells)):
                near += cells[j] <= tally.limit
            for j in range(len(cells) if near else 0):
                if cells[j] <= tally.limit:
                    add_pair(tally, top + i, side + start + j)


@kernel
def unite_waiting(tally: Tally) -> None:
    """At the end of a pass, those pairs whose rows have both become dense."""
    for i in range(len(tally.counts)):
        if tally.totals[i] >= tally.enough:
            for j in tally.partners[i, : tally.counts[i]]:
                if tally.totals[j] >= tally.enough:
                    unite(tally.parents, i, j)
