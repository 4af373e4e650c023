"""The steps of greedy k-means++ behind the 8-bit filter.

A new seed takes few rows from the others. The filter rules out most of the rest, often a whole cell
at once, and bounds what each candidate would save. Direct float64 differences decide among the
candidates that may be the best, and give the new costs. So the filter never shows in the seeds.
"""

from typing import NamedTuple

import numpy as np

from gpuclust.kernels.cpu.byte_filter import ByteCells, ByteQueries, sift
from gpuclust.kernels.cpu.hints import prefetch, wide_vectors
from gpuclust.kernels.cpu.jit import helper, inlined, kernel

RUN = 256  # rows whose sizes are summed, so that a draw finds a run first and then a row
STALE = -1.0  # the sum of a run that has changed
_AHEAD = 6  # rows that are on their way from memory
_LINE = 64  # bytes
_UNORDERED = {"contract", "reassoc"}  # so that sums vectorise


class SeedCosts(NamedTuple):
    """Of the rows to the seeds so far. The first four go by the rows' positions in the cells."""

    least: np.ndarray  # of the table's type; 0 between cells
    reach: np.ndarray  # float32: no less than the root of `least`
    weights: np.ndarray  # of the table's type
    takers: np.ndarray  # uint32: a bit for each candidate of this step that may be within reach
    sizes: np.ndarray  # float64, by row number: weight times `least`
    totals: np.ndarray  # of each run of `sizes`
    waiting: np.ndarray  # (n + 1,) int32: room for positions


def reach_of(least: np.ndarray) -> np.ndarray:
    """With room for the rounding of `least` and of its root."""
    return np.float32(np.sqrt(least) * (1 + 2.0**-20))  # type: ignore[return-value]


def _unordered_square(x: np.ndarray, y: np.ndarray) -> float:
    wide_vectors()
    total = 0.0
    for c in range(len(x)):
        gap = np.float64(x[c]) - np.float64(y[c])
        total += gap * gap
    return total


def _unordered_sum(values: np.ndarray) -> float:
    total = 0.0
    for i in range(len(values)):
        total += values[i]
    return total


_reach = inlined(reach_of)
_square = helper(_unordered_square, fastmath=_UNORDERED)
_sum = helper(_unordered_sum, fastmath=_UNORDERED)


@kernel
def bound_gains(
    cells: ByteCells, first: int, stop: int, values: np.ndarray, candidates: np.ndarray,
    nowhere: np.ndarray, costs: SeedCosts, work: ByteQueries, gains: np.ndarray,
) -> None:  # fmt: skip
    """`gains[:, i, cell]` become the least and the most that row `candidates[i]` saves in a cell.

    `nowhere` is a float32 zero for each candidate, as only the rows have a reach.
    """
    for cell in range(first, stop):
        start = cells.starts[cell]
        reach = costs.reach[start:]
        takers = costs.takers[start : start + cells.sizes[cell]]
        for j in range(len(takers)):
            takers[j] = 0
        for i in range(len(candidates)):
            gains[0, i, cell] = gains[1, i, cell] = 0
        done = np.intp(0)
        while done < len(candidates):
            done, found = sift(cells, cell, values, candidates, done, nowhere, reach, work)
            for pair in range(found):
                i = work.pairs[pair, 0]
                j = work.pairs[pair, 1]
                nearest = max(np.float64(work.bounds[pair, 0]), 0.0)
                farthest = np.float64(work.bounds[pair, 1])
                least = costs.least[start + j]
                weight = costs.weights[start + j]
                gains[0, i, cell] += weight * max(least - farthest * farthest, 0.0)
                gains[1, i, cell] += weight * max(least - nearest * nearest, 0.0)
                takers[j] |= np.uint32(1) << np.uint32(i)


@helper
def _measure(
    cells: ByteCells, values: np.ndarray, seed: np.ndarray, place: int, uppers: np.ndarray,
    costs: SeedCosts, accept: bool,
) -> float:  # fmt: skip
    """What the candidate at `place` saves. With `accept` it becomes a seed."""
    waiting = costs.waiting
    count = 0
    for cell in range(len(uppers)):
        if uppers[cell] > 0:
            start = cells.starts[cell]
            takers = costs.takers[start : start + cells.sizes[cell]]
            for j in range(len(takers)):
                waiting[np.uint64(count)] = start + j
                count += takers[j] >> place & 1
    total = 0.0
    for i in range(count):
        coming = values[cells.rows[waiting[min(i + _AHEAD, count - 1)]]]
        for c in range(0, len(coming), _LINE // coming.itemsize):
            prefetch(coming, c)
        at = waiting[i]
        row = cells.rows[at]
        cost = values.dtype.type(_square(values[row], seed))
        if cost < costs.least[at]:
            total += costs.weights[at] * (np.float64(costs.least[at]) - cost)
            if accept:
                costs.least[at] = cost
                costs.reach[at] = _reach(cost)
                costs.sizes[row] = cost * costs.weights[at]
                costs.totals[row // RUN] = STALE
    return total


@kernel
def accept_best(
    cells: ByteCells, values: np.ndarray, candidates: np.ndarray, gains: np.ndarray,
    costs: SeedCosts,
) -> int:  # fmt: skip
    """Make a seed of the first candidate that saves most, after `bound_gains`, and return it."""
    floor = 0.0
    for i in range(len(candidates)):
        floor = max(floor, _sum(gains[0, i]))
    contenders = 0
    for i in range(len(candidates)):
        contenders += _sum(gains[1, i]) >= floor
    best: int | np.intp = np.intp(0)
    most = -1.0
    for i in range(len(candidates)):
        gain = _sum(gains[1, i])
        if gain >= floor and gain > most:
            if contenders > 1:
                seed = values[candidates[i]]
                gain = _measure(cells, values, seed, i, gains[1, i], costs, np.bool_(False))
            if gain > most:
                best, most = i, gain
    seed = values[candidates[best]]
    _measure(cells, values, seed, best, gains[1, best], costs, np.bool_(True))
    return int(candidates[best])


@inlined
def _find(sizes: np.ndarray, target: float) -> tuple[int, float]:
    """Where the running sum reaches the target, and how far into that size the target lies.

    That size is above 0, if any is, whatever the rounding.
    """
    found = 0
    rest = target
    for i in range(len(sizes)):
        if sizes[i] > 0:
            found = i
            rest = target
            if target <= sizes[i]:
                break
            target -= sizes[i]
    return found, rest


@kernel
def draw(sizes: np.ndarray, totals: np.ndarray, uniforms: np.ndarray, drawn: np.ndarray) -> None:
    """A row for each uniform, in proportion to its size; the first, if all are 0."""
    for run in range(len(totals)):
        if totals[run] == STALE:
            totals[run] = _sum(sizes[run * RUN : (run + 1) * RUN])
    total = _sum(totals)
    for i in range(len(uniforms)):
        run, rest = _find(totals, (1 - uniforms[i]) * total)
        drawn[i] = run * RUN + _find(sizes[run * RUN : (run + 1) * RUN], rest)[0]
