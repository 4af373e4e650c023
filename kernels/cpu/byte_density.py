"""All pairs of rows within a Euclidean distance, through the 8-bit filter.

A pair is multiplied once, and measured only if its two bounds leave it in doubt.
"""

import math
from collections.abc import Callable

import numpy as np

from gpuclust.kernels.cpu.byte_filter import ByteCells, ByteQueries, sift
from gpuclust.kernels.cpu.cells import disjoint_pairs
from gpuclust.kernels.cpu.density import Tally, add_pair, is_settled
from gpuclust.kernels.cpu.jit import helper, kernel
from gpuclust.kernels.cpu.memory import frozen
from gpuclust.kernels.cpu.sketch import exact
from gpuclust.kernels.cpu.threads import for_ranges, thread_count
from gpuclust.kernels.formulas import SQUARES

_TASKS_PER_THREAD = 6  # in a round
_ROUNDING = 2.0**-20  # more than a radius loses in float32
_FARTHEST = 2.0**60  # beyond every distance, and with a square that fits float32


def add_pairs(
    values: np.ndarray, cells: ByteCells, tally: Tally, advance: Callable[[int], None]
) -> None:
    """Advances n steps."""
    n, d = values.shape
    count = len(cells.sizes)
    radius = min(math.sqrt(tally.limit), _FARTHEST)
    reach = np.full(len(cells.rows), radius * (1 + _ROUNDING), np.float32)
    surely_near = radius * (1 - _ROUNDING)

    def play(pairs: np.ndarray) -> None:
        work = cells.sizes[pairs].prod(axis=1)
        pairs = pairs[np.argsort(-work)]  # so that threads end together

        def task(start: int, stop: int) -> None:
            room = ByteQueries.for_cells(cells)
            _add_tiles(tally, frozen(values), cells, pairs[start:stop], reach, surely_near, room)

        step = len(pairs) // (_TASKS_PER_THREAD * thread_count()) + 1
        for_ranges(task, len(pairs), step, work.sum() * d / 4)

    play(np.arange(count).repeat(2).reshape(count, 2))  # first, as most rows become dense there
    for done, pairs in enumerate(disjoint_pairs(count)):
        play(pairs)
        advance(n * (done + 1) // count - n * done // count)


@helper
def _are_settled(tally: Tally, rows: np.ndarray, row: int) -> bool:
    for other in rows:  # noqa: SIM110
        if not is_settled(tally, row, other):
            return False
    return True


@kernel
def _add_tiles(
    tally: Tally, values: np.ndarray, cells: ByteCells, pairs: np.ndarray, reach: np.ndarray,
    surely_near: float, room: ByteQueries,
) -> None:  # fmt: skip
    """For pairs of cells, of which no other thread has one."""
    for pair in range(len(pairs)):
        own = pairs[pair, 0]
        cell = pairs[pair, 1]
        rows = cells.rows[cells.starts[own] :][: cells.sizes[own]]
        members = cells.rows[cells.starts[cell] :][: cells.sizes[cell]]
        if _are_settled(tally, rows, rows[0]) and _are_settled(tally, members, rows[0]):
            continue
        done = np.intp(0)
        while done < len(rows):
            done, count = sift(cells, cell, values, rows, done, reach, reach, room)
            for hit in range(count):
                i = rows[room.pairs[hit, 0]]
                j = members[room.pairs[hit, 1]]
                if (own == cell and i >= j) or is_settled(tally, i, j):
                    continue
                sure = room.bounds[hit, 1] <= surely_near
                if sure or exact(SQUARES, values, tally.weights, i, j) <= tally.limit:
                    add_pair(tally, i, j)
