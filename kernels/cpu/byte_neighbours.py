"""The exact k nearest neighbours by Euclidean distance, through the 8-bit filter.

Most rows that pass the filter are soon outdone by nearer ones. So they wait, unmeasured, while the
k least upper bounds tighten the query's reach, and only those still within it are measured.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gpuclust.kernels.cpu.byte_filter import ByteCells, ByteQueries, four_exact, sift
from gpuclust.kernels.cpu.cells import build_cells, disjoint_pairs, nearest_centres
from gpuclust.kernels.cpu.jit import helper, inlined, kernel, precedes
from gpuclust.kernels.cpu.memory import frozen
from gpuclust.kernels.cpu.neighbours import insert
from gpuclust.kernels.cpu.threads import for_ranges, thread_count
from gpuclust.kernels.formulas import GONE

_CELL_SIZE = 512
_QUERIES_PER_TASK = 256
_TASKS_PER_THREAD = 6  # in a round
_SPARE_PLACES = 32


class Shortlists(NamedTuple):
    """A slot for each query."""

    rows: np.ndarray  # (slots,) the queries' row numbers
    reach: np.ndarray  # (slots,) the k-th neighbour is no farther
    uppers: np.ndarray  # (slots, k) the least upper bounds, sorted
    counts: np.ndarray  # (slots,) of the waiting rows
    waiting: np.ndarray  # (slots, places) row numbers
    lowers: np.ndarray  # (slots, places) their lower bounds
    indices: np.ndarray  # (slots, k) the nearest of those measured, sorted
    found: np.ndarray  # (slots, k) their squared distances

    @classmethod
    def empty(cls, rows: np.ndarray, k: int, dtype: np.dtype) -> "Shortlists":
        slots = len(rows)
        return cls(
            rows=rows.astype(np.int32),
            reach=np.full(slots, np.inf, np.float32),
            uppers=np.full((slots, k), np.inf, np.float32),
            counts=np.zeros(slots, np.int32),
            waiting=np.empty((slots, k + _SPARE_PLACES), np.int32),
            lowers=np.empty((slots, k + _SPARE_PLACES), np.float32),
            indices=np.full((slots, k), GONE, np.int32),
            found=np.full((slots, k), np.inf, dtype),
        )


@helper
def _settle(
    lists: Shortlists, slot: int, queries: np.ndarray, values: np.ndarray, most_kept: int
) -> None:
    """Drop the waiting rows that are out of reach, and measure the others if they are too many."""
    waiting, lowers = lists.waiting[slot], lists.lowers[slot]
    count = 0
    for at in range(lists.counts[slot]):
        waiting[count] = waiting[at]
        lowers[count] = lowers[at]
        count += lowers[at] <= lists.reach[slot]
    if count > most_kept:
        indices, found = lists.indices[slot], lists.found[slot]
        for first in range(0, count, 4):
            rows = waiting[first:count]
            squares = four_exact(queries[lists.rows[slot]], values, rows)
            for i in range(min(4, len(rows))):
                if precedes(squares[i], rows[i], found[-1], indices[-1]):
                    insert(squares[i], rows[i], indices, found)
        lists.reach[slot] = min(lists.reach[slot], np.sqrt(found[-1]))
        count = 0
    lists.counts[slot] = count


@inlined
def _offer(lists: Shortlists, slot: int, row: int, lower: float, upper: float) -> bool:
    """Whether the slot is now full."""
    last = lists.uppers.shape[1] - 1
    reach = lists.reach[slot]
    if lower > reach:
        return False
    if reach == 0 and lists.found[slot, last] == 0 and row > lists.indices[slot, last]:
        return False  # among equal rows only the number can improve
    if upper < reach:
        at = last
        while at and upper < lists.uppers[slot, at - 1]:
            lists.uppers[slot, at] = lists.uppers[slot, at - 1]
            at -= 1
        lists.uppers[slot, at] = upper
        lists.reach[slot] = min(reach, lists.uppers[slot, last])
    count = lists.counts[slot]
    lists.waiting[slot, count] = row
    lists.lowers[slot, count] = lower
    lists.counts[slot] = count + 1
    return count + 1 == lists.waiting.shape[1]


@kernel
def _search(
    cells: ByteCells,
    values: np.ndarray,
    queries: np.ndarray,
    lists: Shortlists,
    tiles: np.ndarray,
    no_reach: np.ndarray,
    own_rows: bool,
    work: ByteQueries,
) -> None:
    """Each of `tiles` is a range of slots and a cell.

    With `own_rows`, the queries are the stored rows and the slots are their positions. Then a pair
    from two cells is offered to both of its rows.
    """
    most_kept = lists.waiting.shape[1] - _SPARE_PLACES // 4
    for tile in range(len(tiles)):
        start, stop, cell = tiles[tile, 0], tiles[tile, 1], tiles[tile, 2]
        rows = lists.rows[start:stop]
        position = cells.starts[cell]
        mutual = own_rows and position != start
        member_reach = lists.reach[position:] if mutual else no_reach
        done = np.intp(0)
        while done < len(rows):
            done, count = sift(
                cells, cell, queries, rows, done, lists.reach[start:], member_reach, work
            )
            for hit in range(count):
                slot = start + work.pairs[hit, 0]
                other = position + work.pairs[hit, 1]
                lower, upper = work.bounds[hit, 0], work.bounds[hit, 1]
                if own_rows and slot == other:
                    continue
                if _offer(lists, slot, cells.rows[other], lower, upper):
                    _settle(lists, slot, queries, values, most_kept)
                if mutual and _offer(lists, other, lists.rows[slot], lower, upper):
                    _settle(lists, other, queries, values, most_kept)


@kernel
def _finish(
    lists: Shortlists, queries: np.ndarray, values: np.ndarray, start: int, stop: int
) -> None:
    for slot in range(start, stop):
        _settle(lists, slot, queries, values, np.intp(0))


def among(
    values: np.ndarray, k: int, advance: Callable[[int], None]
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's k nearest others, and their squared distances. Each pair is multiplied once."""
    values = frozen(values)
    n, d = values.shape
    cells = build_cells(values.__getitem__, n, _CELL_SIZE)
    lists = Shortlists.empty(cells.rows, k, values.dtype)
    no_reach = np.zeros(len(cells.rows), np.float32)
    spans = np.column_stack([cells.starts, cells.starts + cells.sizes])
    count = len(spans)

    def play(pairs: np.ndarray) -> None:
        pairs = pairs[np.argsort(-cells.sizes[pairs].prod(axis=1))]  # so threads end together
        tiles = np.column_stack([spans[pairs[:, 0]], pairs[:, 1]])

        def task(start: int, stop: int) -> None:
            work = ByteQueries.for_cells(cells)
            _search(cells, values, values, lists, tiles[start:stop], no_reach, True, work)

        step = len(tiles) // (_TASKS_PER_THREAD * thread_count()) + 1
        for_ranges(task, len(tiles), step, cells.sizes[pairs].prod(axis=1).sum() * d / 4)

    play(np.arange(count).repeat(2).reshape(count, 2))  # first, as that tightens the reach most
    for done, pairs in enumerate(disjoint_pairs(count)):
        play(pairs)
        advance(n * (done + 1) // count - n * done // count)

    def finish(start: int, stop: int) -> None:
        _finish(lists, values, values, start, stop)

    for_ranges(finish, len(cells.rows), _QUERIES_PER_TASK, 8 * k * values.size)
    slots = np.argsort(cells.rows)[-n:]
    return lists.indices[slots], lists.found[slots]


def between(
    queries: np.ndarray, values: np.ndarray, k: int, advance: Callable[[int], None]
) -> tuple[np.ndarray, np.ndarray]:
    """Each query's k nearest rows of `values`, and their squared distances."""
    queries, values = frozen(queries), frozen(values)
    cells = build_cells(values.__getitem__, len(values), _CELL_SIZE)
    homes = nearest_centres(queries.__getitem__, len(queries), cells.centres)
    order = np.argsort(homes, kind="stable")
    no_reach = np.zeros(len(cells.rows), np.float32)
    indices = np.empty((len(queries), k), np.int32)
    found = np.empty((len(queries), k), values.dtype)

    def task(start: int, stop: int) -> None:
        rows = order[start:stop]
        lists = Shortlists.empty(rows, k, values.dtype)
        # Each query visits its nearest cell first, and then those before and after it share it.
        own, firsts, counts = np.unique(homes[rows], return_index=True, return_counts=True)
        skipped = np.zeros((len(cells.sizes), 2), np.int64)
        skipped[own] = np.column_stack([firsts, firsts + counts])
        every = np.arange(len(skipped))
        tiles = np.vstack([
            np.column_stack([skipped[own], own]),
            np.column_stack([np.zeros_like(every), skipped[:, 0], every]),
            np.column_stack([skipped[:, 1], np.full_like(every, len(rows)), every]),
        ])  # fmt: skip
        _search(cells, values, queries, lists, tiles, no_reach, False, ByteQueries.for_cells(cells))
        _finish(lists, queries, values, 0, len(rows))
        indices[rows] = lists.indices
        found[rows] = lists.found
        advance(len(rows))

    for_ranges(task, len(queries), _QUERIES_PER_TASK, len(queries) * values.size / 4)
    return indices, found
