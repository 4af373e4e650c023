"""The k nearest neighbours among the cells that each row probes, read a few rows at a time.

Within those cells the search is exact: the 8-bit filter leaves candidates, and direct differences
decide. A row probes the cells whose centres are little farther than its nearest centre. How little
is learnt from a sample of rows, which probe every cell.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gpuclust.kernels.cpu.byte_filter import ByteCells, ByteQueries, four_exact, sift
from gpuclust.kernels.cpu.cells import ReadRows, build_cells, estimated_squares, one_cell
from gpuclust.kernels.cpu.jit import inlined, kernel, precedes
from gpuclust.kernels.cpu.memory import frozen
from gpuclust.kernels.cpu.neighbours import insert
from gpuclust.kernels.cpu.threads import for_ranges
from gpuclust.kernels.formulas import GONE

_CELL_SIZE = 384
_ROWS_PER_NEIGHBOUR = 8  # in a cell, at least
_SAMPLED_ROWS = 512
_SAMPLED_PER_TASK = 128
_SAMPLED_RECALL = 0.975  # five standard errors above 0.95, where recall varies by 0.11 among rows
_CANDIDATES = 1 << 17  # that wait to be measured
_MEASURED_CELLS = 1 << 21  # numbers that are read at a time


class Probes(NamedTuple):
    """Queries, in a run for each cell."""

    cells: np.ndarray  # (runs,)
    ends: np.ndarray  # (runs,)
    queries: np.ndarray  # (probes,)
    reach: np.ndarray  # (probes,) room for their reach


class ProbedLists(NamedTuple):
    """What some queries have found so far."""

    rows: np.ndarray  # (queries,) their row numbers
    uppers: np.ndarray  # (queries, k) the least upper bounds, sorted
    indices: np.ndarray  # (queries, k) the nearest of those measured, sorted
    found: np.ndarray  # (queries, k) their squared distances
    pairs: np.ndarray  # (candidates, 2) a query and a row
    lowers: np.ndarray  # (candidates,) their lower bounds


@inlined
def _tighten(uppers: np.ndarray, upper: float) -> None:
    at = len(uppers) - 1
    if upper < uppers[at]:
        while at and upper < uppers[at - 1]:
            uppers[at] = uppers[at - 1]
            at -= 1
        uppers[at] = upper


@kernel
def _collect(
    cells: ByteCells,
    queries: np.ndarray,
    probes: Probes,
    done: int,
    lists: ProbedLists,
    count: int,
    no_reach: np.ndarray,
    work: ByteQueries,
) -> tuple[int, int]:
    """Add to `count` candidates from the probes after `done`, while there is room. Returns both."""
    for run in range(len(probes.cells)):
        cell = probes.cells[run]
        end = probes.ends[run]
        for probe in range(done, end):
            probes.reach[probe] = lists.uppers[probes.queries[probe], -1]
        while done < end:
            if count + len(work.pairs) > len(lists.pairs):
                return done, count
            done, hits = sift(
                cells, cell, queries, probes.queries[:end], done, probes.reach, no_reach, work
            )
            for hit in range(hits):
                query = probes.queries[work.pairs[hit, 0]]
                row = cells.rows[cells.starts[cell] + work.pairs[hit, 1]]
                lower = work.bounds[hit, 0]
                if row == lists.rows[query] or lower > lists.uppers[query, -1]:
                    continue
                if lists.found[query, -1] == 0 and row > lists.indices[query, -1]:
                    continue  # among equal rows only the number can improve
                _tighten(lists.uppers[query], work.bounds[hit, 1])
                lists.pairs[count, 0] = query
                lists.pairs[count, 1] = row
                lists.lowers[count] = lower
                count += 1
    return done, count


@kernel
def _measure(
    queries: np.ndarray,
    values: np.ndarray,
    pairs: np.ndarray,
    places: np.ndarray,
    lists: ProbedLists,
) -> None:
    """The pairs are sorted by query, and their rows are `values[places]`."""
    start = 0
    while start < len(pairs):
        query = pairs[start, 0]
        stop = start + 1
        while stop < min(start + 4, len(pairs)) and pairs[stop, 0] == query:
            stop += 1
        squares = four_exact(queries[query], values, places[start:stop])
        indices = lists.indices[query]
        found = lists.found[query]
        for i in range(stop - start):
            if precedes(squares[i], pairs[start + i, 1], found[-1], indices[-1]):
                insert(squares[i], pairs[start + i, 1], indices, found)
        start = stop


class ProbingRows:
    """Some of the stored rows, in search of their neighbours."""

    def __init__(self, read: ReadRows, cells: ByteCells, rows: np.ndarray, k: int) -> None:
        self.read = read
        self.cells = cells
        self.values = frozen(read(rows))
        self.work = ByteQueries.for_cells(cells)
        self.count = 0  # of the candidates
        room = _CANDIDATES + len(self.work.pairs)
        self.lists = ProbedLists(
            rows=rows.astype(np.int32),
            uppers=np.full((len(rows), k), np.inf, np.float32),
            indices=np.full((len(rows), k), GONE, np.int32),
            found=np.full((len(rows), k), np.inf, self.values.dtype),
            pairs=np.empty((room, 2), np.int32),
            lowers=np.empty(room, np.float32),
        )

    def probe(self, wanted: np.ndarray) -> None:
        """`wanted` has the shape (rows, cells)."""
        cells, queries = np.nonzero(wanted.T)
        counts = np.bincount(cells)
        visited = np.flatnonzero(counts)
        reach = np.empty(len(queries), np.float32)
        probes = Probes(visited, np.cumsum(counts[visited]), queries.astype(np.int32), reach)
        no_reach = np.zeros_like(self.work.margins)
        done = 0
        while True:
            done, self.count = _collect(
                self.cells, self.values, probes, done, self.lists, self.count, no_reach, self.work
            )
            if done == len(queries):
                return
            self.measure()

    def measure(self) -> None:
        """Enter into the lists the candidates that are still within reach."""
        lists = self.lists
        pairs = lists.pairs[: self.count]
        pairs = pairs[lists.lowers[: self.count] <= lists.uppers[pairs[:, 0], -1]]
        rows, places = np.unique(pairs[:, 1], return_inverse=True)
        step = max(1, _MEASURED_CELLS // self.values.shape[1])
        for start in range(0, len(rows), step):
            part = np.flatnonzero((start <= places) & (places < start + step))
            part = part[np.argsort(pairs[part, 0])]
            values = frozen(self.read(rows[start : start + step]))
            _measure(self.values, values, pairs[part], places[part] - start, lists)
        self.count = 0

    def probe_home(self, homes: np.ndarray, centres: ByteCells) -> np.ndarray:
        """Search each row's own cell, and return how remote every other cell is from the row.

        That is by how much the square of its distance exceeds that of the nearest centre, as a
        share of the square of the row's reach.
        """
        at_home = homes[:, None] == np.arange(len(self.cells.sizes))
        self.probe(at_home)
        remoteness = estimated_squares(centres, self.values)
        remoteness -= remoteness.min(axis=1, keepdims=True)
        with np.errstate(over="ignore"):
            remoteness /= self.lists.uppers[:, -1:] ** 2
        remoteness[at_home] = np.nan  # so that no comparison holds
        return remoteness


def among(
    read: ReadRows, n: int, k: int, exact: bool, advance: Callable[[int], None]
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's k nearest others, and their squared distances. `exact` probes every cell."""
    cells = build_cells(read, n, max(_CELL_SIZE, _ROWS_PER_NEIGHBOUR * k))
    centres = one_cell(cells.centres)
    limit = np.inf if exact else _remoteness_limit(read, cells, centres, k)
    indices = np.empty((n, k), np.int32)
    found = np.empty((n, k), cells.centres.dtype)

    def task(cell: int, _: int) -> None:
        rows = cells.members(cell)
        search = ProbingRows(read, cells, rows, k)
        search.probe(search.probe_home(np.full(len(rows), cell), centres) <= limit)
        search.measure()
        indices[rows] = search.lists.indices
        found[rows] = search.lists.found
        advance(len(rows))

    for_ranges(task, len(cells.sizes), 1, n * _CELL_SIZE * cells.centres.shape[1])
    return indices, found


def _remoteness_limit(read: ReadRows, cells: ByteCells, centres: ByteCells, k: int) -> float:
    """The least within which a sample of rows finds enough of its true neighbours."""
    n = int(cells.sizes.sum())
    homes = np.empty(n, np.intp)
    homes[cells.rows[cells.rows >= 0]] = np.repeat(np.arange(len(cells.sizes)), cells.sizes)
    sample = np.random.default_rng(1).choice(n, min(n, _SAMPLED_ROWS), replace=False)
    sample = sample[np.argsort(homes[sample], kind="stable")]
    needed = np.empty((len(sample), k), np.float32)

    def task(start: int, stop: int) -> None:
        rows = sample[start:stop]
        search = ProbingRows(read, cells, rows, k)
        remoteness = search.probe_home(homes[rows], centres)
        search.probe(remoteness <= np.inf)
        search.measure()
        needed[start:stop] = np.take_along_axis(remoteness, homes[search.lists.indices], axis=1)

    for_ranges(task, len(sample), _SAMPLED_PER_TASK, len(sample) * cells.panels.size)
    needed[np.isnan(needed)] = 0  # at home
    return float(np.quantile(needed, _SAMPLED_RECALL, method="higher"))
