"""Bounds on Euclidean distances from rows that are rounded to 8 bits.

The stored rows are grouped into cells. A row is rounded about its cell's centre with a scale of its
own, and so is a query, afresh for each cell. So precision follows the size of a cell, wherever it
lies. With x' and y' the rounded rows and t their distance from an integer product,

    |t - D| <= e_x + e_y,

where D is the root of the sum of direct squared differences, as `sketch.exact` computes it. The
error e_x is |x - x'|, by the triangle inequality, and a share of |x'| for the floats:

- t^2 = |x'|^2 + |y'|^2 - 2 x'.y' takes a few roundings, and errs by under 2^-21 (|x'| + |y'|)^2.
  So t errs by under 2^-10.5 (|x'| + |y'|). The share 2^-10 also covers a caller's comparisons.
- D and |x - x'| are sums of d terms, and err by under d 2^-24 of themselves.
- 2^-50 is more than underflow can lose.

Values must be within 2^40, so that their squares fit float32.
"""

import math
from typing import NamedTuple

import numpy as np

from gpuclust.kernels.cpu.byte_products import QUERIES, WIDTH, multiply_bytes, not_positive
from gpuclust.kernels.cpu.hints import trailing_zeros, wide_vectors
from gpuclust.kernels.cpu.jit import helper, inlined, kernel
from gpuclust.kernels.cpu.memory import aligned

MOST_COLUMNS = 1 << 16  # whose products fit int32
_LEVELS = 127
_OFFSET = 128  # of the stored bytes, as the processor wants one factor unsigned
_TINY = 2.0**-50
_UNORDERED = {"contract", "reassoc"}  # so that sums vectorise


class ByteCells(NamedTuple):
    """Each cell has a run of positions, which starts on a panel."""

    centres: np.ndarray  # (cells, d), of the rows' type
    radii: np.ndarray  # (cells,) no member is farther from the centre
    starts: np.ndarray  # (cells,) positions
    sizes: np.ndarray  # (cells,)
    rows: np.ndarray  # (positions,) row numbers; -1 between cells
    panels: np.ndarray  # (positions / WIDTH, depth / 4, WIDTH, 4); depth is d rounded up to 4
    scales: np.ndarray  # (positions,)
    norms: np.ndarray  # (positions,) |y'|^2; NaN between cells, so that no comparison holds
    errors: np.ndarray  # (positions,)

    def members(self, cell: int) -> np.ndarray:
        return self.rows[self.starts[cell] : self.starts[cell] + self.sizes[cell]]


class ByteQueries(NamedTuple):
    """A thread's room for up to QUERIES rows against one cell."""

    chosen: np.ndarray  # (QUERIES,) for the caller, to note which they are
    residual: np.ndarray  # (d,)
    codes: np.ndarray  # (QUERIES, depth)
    sums: np.ndarray  # (QUERIES,) of the codes
    terms: np.ndarray  # (QUERIES, 3) scale, norm and error
    totals: np.ndarray  # (QUERIES, width of the largest cell)
    margins: np.ndarray  # (width,) by how much one query's t^2 are beyond their limits
    pairs: np.ndarray  # (QUERIES width, 2) what `sift` finds
    bounds: np.ndarray  # (QUERIES width, 2)

    @classmethod
    def for_cells(cls, cells: ByteCells) -> "ByteQueries":
        width = -(-int(cells.sizes.max()) // WIDTH) * WIDTH
        return cls(
            chosen=np.empty(QUERIES, np.int32),
            residual=aligned((cells.centres.shape[1],), np.float32),
            codes=aligned((QUERIES, 4 * cells.panels.shape[1]), np.int8),
            sums=np.empty(QUERIES, np.int32),
            terms=np.empty((QUERIES, 3), np.float32),
            totals=aligned((QUERIES, width), np.int32, np.empty),
            margins=aligned((width,), np.float32, np.empty),
            pairs=np.empty((QUERIES * width, 2), np.int32),
            bounds=np.empty((QUERIES * width, 2), np.float32),
        )


@inlined
def rounding_share(d: int) -> float:
    return np.float32(2.0**-10 + d * 2.0**-23)  # type: ignore[return-value]


@inlined
def _largest_size(values: np.ndarray) -> float:
    """The sizes of floats compare as their bits do, and a maximum of integers vectorises."""
    bits = values.view(np.int32)
    largest = np.int32(0)
    for j in range(len(bits)):
        largest = max(largest, np.int32(bits[j] & 0x7FFFFFFF))
    return np.int32(largest).view(np.float32)  # type: ignore[return-value]


def _unordered_round(x: np.ndarray, centre: np.ndarray, work: ByteQueries, i: int) -> None:
    wide_vectors()
    residual = work.residual
    for c in range(len(x)):
        residual[c] = x[c] - centre[c]
    peak = max(_largest_size(residual), np.float32(_TINY))
    scale = peak / np.float32(_LEVELS)
    factor = np.float32(_LEVELS) / peak
    codes = work.codes[i]
    lost = np.float32(0)
    total = squares = np.int32(0)
    for c in range(len(x)):
        level = np.rint(residual[c] * factor)
        gap = residual[c] - level * scale
        lost += gap * gap
        code = np.int32(level)
        codes[c] = code
        total = np.int32(total + code)
        squares = np.int32(squares + code * code)
    norm = scale * scale * np.float32(squares)
    share = rounding_share(len(x))
    work.sums[i] = total
    work.terms[i, 0] = scale
    work.terms[i, 1] = norm
    work.terms[i, 2] = math.sqrt(lost) * (1 + share) + math.sqrt(norm) * share + _TINY


# (x, centre, work, i) makes x the i-th query.
round_query = helper(_unordered_round, fastmath=_UNORDERED)


def _unordered_distance(x: np.ndarray, y: np.ndarray) -> float:
    wide_vectors()
    total = np.float32(0)
    for c in range(len(x)):
        gap = np.float32(x[c] - y[c])
        total += gap * gap
    return math.sqrt(total)


rough_distance = helper(_unordered_distance, fastmath=_UNORDERED)


@kernel
def store(cells: ByteCells, cell: int, members: np.ndarray, work: ByteQueries) -> None:
    """Round the values of a cell's members into its panels."""
    radius = np.float32(0)
    for j in range(len(members)):
        round_query(members[j], cells.centres[cell], work, np.intp(0))
        at = cells.starts[cell] + j
        scale, norm, error = work.terms[0, 0], work.terms[0, 1], work.terms[0, 2]
        cells.scales[at] = scale
        cells.norms[at] = norm
        cells.errors[at] = error
        radius = max(radius, np.sqrt(norm) + error)
        panel = cells.panels[at // WIDTH]
        for step in range(len(panel)):
            for c in range(4):
                panel[step, at % WIDTH, c] = work.codes[0, 4 * step + c] + _OFFSET
    cells.radii[cell] = radius


@inlined
def _padded(size: int) -> int:
    return (size + WIDTH - 1) // WIDTH * WIDTH


@helper
def multiply(cells: ByteCells, cell: int, work: ByteQueries) -> None:
    """Multiply the queries, which were rounded about the cell's centre, with its members."""
    wide_vectors()
    first = cells.starts[cell] // WIDTH
    last = first + _padded(cells.sizes[cell]) // WIDTH
    multiply_bytes(work.codes, cells.panels[first:last], work.totals)


@inlined
def _square(query: tuple[int, float, float], total: int, scale: float, norm: float) -> np.float32:
    """t^2, from `_terms` of a query, its product with a member, and the member's own terms."""
    offset, factor, query_norm = query
    product = np.float32(np.int32(total - offset))
    return query_norm + norm + factor * scale * product


@inlined
def _terms(work: ByteQueries, i: int) -> tuple[int, float, float]:
    return _OFFSET * work.sums[i], np.float32(-2) * work.terms[i, 0], work.terms[i, 1]


@inlined
def estimate(cells: ByteCells, cell: int, work: ByteQueries, i: int, squares: np.ndarray) -> None:
    """After `multiply`, fill `squares` with t^2 from the i-th query to the cell's positions."""
    scales = cells.scales[cells.starts[cell] :]
    norms = cells.norms[cells.starts[cell] :]
    totals = work.totals[i]
    query = _terms(work, i)
    for j in range(len(squares)):
        squares[j] = _square(query, totals[j], scales[j], norms[j])


@kernel
def estimate_all(cells: ByteCells, queries: np.ndarray, work: ByteQueries, out: np.ndarray) -> None:
    """t^2 from each query to each member of the first cell."""
    wide_vectors()
    cell = np.intp(0)
    for first in range(0, len(queries), QUERIES):
        count = min(QUERIES, len(queries) - first)
        for i in range(count):
            round_query(queries[first + i], cells.centres[cell], work, i)
        multiply(cells, cell, work)
        for i in range(count):
            estimate(cells, cell, work, i, out[first + i])


@helper
def sift(
    cells: ByteCells,
    cell: int,
    queries: np.ndarray,
    rows: np.ndarray,
    first: int,
    reach: np.ndarray,
    member_reach: np.ndarray,
    work: ByteQueries,
) -> tuple[int, int]:
    """Find the pairs of a query and a member that may be within the reach of either.

    The queries are `queries[rows]`, with a float32 distance each in `reach`. `member_reach` has one
    for each position of the cell's panels. A call takes a few of `rows`, from `first` on, and
    returns where to go on and a count of pairs. `work.pairs` holds their places in `rows` and in
    the cell, and `work.bounds` the least and the greatest that D can be.
    """
    wide_vectors()
    centre = cells.centres[cell]
    width = _padded(cells.sizes[cell])
    widest = _largest_size(member_reach[: cells.sizes[cell]])
    shrink = 1 - 2 * rounding_share(len(centre))
    count = 0
    while first < len(rows) and count < QUERIES:
        query = queries[rows[first]]
        if rough_distance(query, centre) * shrink <= cells.radii[cell] + max(reach[first], widest):
            round_query(query, centre, work, count)
            work.chosen[count] = first
            count += 1
        first += 1
    if count:
        multiply(cells, cell, work)

    scales = cells.scales[cells.starts[cell] :]
    norms = cells.norms[cells.starts[cell] :]
    errors = cells.errors[cells.starts[cell] :]
    margins = work.margins
    found = 0
    for i in range(count):
        totals = work.totals[i]
        terms = _terms(work, i)
        error = work.terms[i, 2]
        own = reach[work.chosen[i]]
        for j in range(width):
            limit = (member_reach[j] if member_reach[j] > own else own) + (errors[j] + error)
            margins[j] = _square(terms, totals[j], scales[j], norms[j]) - limit * limit
        for start in range(0, width, WIDTH):
            word = not_positive(margins, start)
            while word:
                j = start + trailing_zeros(word)
                word &= word - 1
                square = _square(terms, totals[j], scales[j], norms[j])
                distance = np.sqrt(max(square, np.float32(0)))
                work.pairs[found, 0] = work.chosen[i]
                work.pairs[found, 1] = j
                work.bounds[found, 0] = distance - (errors[j] + error)
                work.bounds[found, 1] = distance + (errors[j] + error)
                found += 1
    return first, found


@inlined
def four_exact(
    x: np.ndarray, values: np.ndarray, rows: np.ndarray
) -> tuple[float, float, float, float]:
    """D^2 from x to the first four of `values[rows]`, or to the last of `rows` again.

    The sums run in the columns' order, so their bits are those of every other kernel. Four of them
    take the time of one.
    """
    last = len(rows) - 1
    y0 = values[rows[0]]
    y1 = values[rows[min(1, last)]]
    y2 = values[rows[min(2, last)]]
    y3 = values[rows[min(3, last)]]
    total0 = total1 = total2 = total3 = values.dtype.type(0)
    for c in range(len(x)):
        total0 += (x[c] - y0[c]) * (x[c] - y0[c])
        total1 += (x[c] - y1[c]) * (x[c] - y1[c])
        total2 += (x[c] - y2[c]) * (x[c] - y2[c])
        total3 += (x[c] - y3[c]) * (x[c] - y3[c])
    return total0, total1, total2, total3
