"""The k nearest neighbours of each row, kept as a sorted list.

Rows are packed into panels of nearby rows. A panel's rows visit the other panels in the order of
the gaps between their bounding boxes, and stop where no box can hold a neighbour. With few columns
that leaves a handful of panels; with many and no structure, it is the blocked search of all pairs.
"""

from typing import NamedTuple

import numpy as np

from gpuclust.kernels.cpu.hints import wide_vectors
from gpuclust.kernels.cpu.jit import accumulate, helper, inlined, kernel, precedes
from gpuclust.kernels.cpu.panels import WIDTH, _dissimilarities


class Leaves(NamedTuple):
    columns: np.ndarray  # (panels, WIDTH) row numbers; the last one repeats to fill up
    panels: np.ndarray  # (panels, d, WIDTH)
    masses: np.ndarray  # (panels, WIDTH)
    corners: np.ndarray  # (panels, 2, d) the least and the greatest of each column


@inlined
def insert(value: float, index: int, indices: np.ndarray, found: np.ndarray) -> None:
    """In place of the last of a sorted list."""
    at = len(found) - 1
    while at and precedes(value, index, found[at - 1], indices[at - 1]):
        found[at], indices[at] = found[at - 1], indices[at - 1]
        at -= 1
    found[at] = value
    indices[at] = index


@kernel
def select(block: np.ndarray, start: int, indices: np.ndarray, found: np.ndarray) -> None:
    """From the rows of a distance matrix, of which the block's first is row `start`."""
    for i in range(len(block)):
        distances = block[i]
        worst = found[i, -1]
        for j in range(len(distances)):
            if distances[j] < worst and j != start + i:
                insert(distances[j], j, indices[i], found[i])
                worst = found[i, -1]


@inlined
def _gap(
    metric: int, low: np.ndarray, high: np.ndarray, box: np.ndarray, weights: np.ndarray, p: float
) -> float:
    """No row between `low` and `high` is nearer to a row in the box, even after rounding."""
    total = zero = box.dtype.type(0)
    for c in range(len(low)):
        gap = max(box[0, c] - high[c], low[c] - box[1, c], zero)
        total = accumulate(metric, total, gap, zero, weights[c], p)
    return total * (1 - (len(low) + 8) * 2.0**-22)


@kernel
def box_gaps(
    metric: int, corners: np.ndarray, first: int, weights: np.ndarray, p: float, gaps: np.ndarray
) -> None:
    """From each panel from `first` on to every panel. A panel's own is -1, so it comes first."""
    for i in range(len(gaps)):
        low, high = corners[first + i, 0], corners[first + i, 1]
        for other in range(len(corners)):
            gaps[i, other] = _gap(metric, low, high, corners[other], weights, p)
        gaps[i, first + i] = -1


@helper
def _offer(
    row: int,
    candidates: np.ndarray,
    columns: np.ndarray,
    count: int,
    indices: np.ndarray,
    found: np.ndarray,
) -> None:
    """The first `count` of a panel's dissimilarities."""
    wide_vectors()
    worst = found[-1]
    hits = 0
    for j in range(WIDTH):
        hits += candidates[j] <= worst
    for j in range(count if hits else 0):
        value, index = candidates[j], columns[j]
        if value <= worst and index != row and precedes(value, index, worst, indices[-1]):
            insert(value, index, indices, found)
            worst = found[-1]


@kernel
def search(
    metric: int,
    values: np.ndarray,
    masses: np.ndarray,
    leaves: Leaves,
    first: int,
    gaps: np.ndarray,
    visits: np.ndarray,
    boxed: bool,
    weights: np.ndarray,
    p: float,
    scratch: np.ndarray,
    indices: np.ndarray,
    found: np.ndarray,
) -> None:
    """For the panels from `first` on, whose `visits` sort their `gaps`. Lists follow the panels."""
    n = len(values)
    for i in range(len(gaps)):
        start = (first + i) * WIDTH
        rows = leaves.columns[first + i, : min(WIDTH, n - start)]
        for other in visits[i]:
            panel = leaves.panels[other]
            columns = leaves.columns[other]
            box = leaves.corners[other]
            count = min(WIDTH, n - other * WIDTH)
            reached = False
            for j in range(len(rows)):
                row = rows[j]
                worst = found[start + j, -1]
                if gaps[i, other] > worst:
                    continue
                reached = True
                x = values[row]
                if boxed and _gap(metric, x, x, box, weights, p) > worst:
                    continue
                _dissimilarities(
                    metric, x, masses[row], panel, leaves.masses[other], weights, p, scratch
                )
                _offer(row, scratch, columns, count, indices[start + j], found[start + j])
            if not reached:
                break
