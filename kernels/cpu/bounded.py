"""The nearest centre of numeric rows, with most distances skipped (Hamerly, 2010).

A row's margin is a lower bound on how much further its second centre is than its first. It falls
by the drift of the centres, and only rows with none left are searched. A search ranks the centres
by `|x|^2 - 2xc + |c|^2`, and leaves any row whose first two lie within the rounding error to a
finer one: 16-bit products, then float32, then direct float64 differences. So the labels are those
of plain Lloyd.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from gpuclust.kernels.cpu import quads
from gpuclust.kernels.cpu.hints import (
    has_instructions,
    on_stack,
    prefetch,
    trailing_zeros,
    wide_vectors,
)
from gpuclust.kernels.cpu.jit import helper, inlined, kernel
from gpuclust.kernels.cpu.memory import aligned
from gpuclust.kernels.cpu.products import QUERIES, STRIP, WIDTH, rank_four
from gpuclust.kernels.cpu.sketch import UNDERFLOW, rounding_slack

# Elsewhere, products of 16 bits are no quicker than those of float32.
SHORTS_ARE_QUICK = has_instructions("avx2")

_RUN = 64  # rows whose margins are checked together
_LISTED = 16 * WIDTH  # rows that are listed before the first is searched
_NARROW_BYTES = 32  # Such rows are fetched as they are listed, and longer ones during a search.
_SHORT_COLUMNS = range(16, 1 << 14)
_FEWEST_SHORT_CENTRES = 32  # which repay the rounding of a row
_LENGTH = 32_000  # of a row in 16 bits, so that no number and no product overflows
_LEAST_UNIT = 1e-18  # more than a row's length can lose as its square underflows


class Shorts(NamedTuple):
    """`Targets.sketched` in 16 bits, two columns to an int32. Each row has a unit of its own."""

    pairs: np.ndarray  # (k, d / 2); empty where they would not pay
    unit: np.float32
    error: np.float32  # the most by which a product is off, over the row's unit


class Targets(NamedTuple):
    """The centres, exact and as sketched: `(x - origin) * stretch`, padded to a multiple of 4."""

    exact: np.ndarray  # (d, k) float64
    origin: np.ndarray  # (d,) of the data's type
    stretch: np.ndarray  # (d,) of the data's type
    factors: np.ndarray  # (d,) float64: the squares of the stretch, without its rounding
    sketched: np.ndarray  # (k, d) float32, times -2
    norms: np.ndarray  # (k,) float32, shrunk by the slack; infinite for the padding
    shorts: Shorts
    drift: np.ndarray  # (k,) float64: how far each cluster's margins have fallen in all


class Scratch(NamedTuple):
    rows: np.ndarray  # waiting for a search. The rest are stale, but within the table.
    panel: np.ndarray  # (d made even, WIDTH and padding) float32
    pairs: np.ndarray  # the same in 16 bits
    units: np.ndarray  # (WIDTH,) float32, of the products of those
    ranks: np.ndarray  # (3, WIDTH) float32, as `rank_four` keeps them
    winners: np.ndarray  # the last row of those, as int32
    gaps: np.ndarray  # (WIDTH,) float64: from the first centre to the second, or NaN
    totals: np.ndarray  # (k,) float64


def new_scratch(k: int, d: int) -> Scratch:
    width = WIDTH + 16  # or a row's numbers would share one cache set
    ranks = aligned((3, WIDTH), np.float32)
    return Scratch(
        rows=np.zeros(_LISTED + quads.ROWS, np.int64),
        panel=aligned((d + d % 2, width), np.float32),
        pairs=aligned((-(-d // 2), width), np.int32),
        units=aligned((WIDTH,), np.float32),
        ranks=ranks,
        winners=ranks[2].view(np.int32),
        gaps=aligned((WIDTH,), np.float64),
        totals=np.empty(k),
    )


def sketch_centres(sketched: np.ndarray) -> tuple[np.ndarray, np.ndarray, Shorts]:
    """The sketches of `Targets`, of centres that are moved and stretched already."""
    k, d = sketched.shape
    padded = np.zeros((k + -k % QUERIES, d), np.float32)
    norms = np.full(len(padded), np.inf, np.float32)
    padded[:k] = -2 * sketched
    norms[:k] = np.einsum("ij,ij->i", sketched, sketched) * (1 - rounding_slack.py_func(d))
    if SHORTS_ARE_QUICK and d in _SHORT_COLUMNS and k >= _FEWEST_SHORT_CENTRES:
        return padded, norms, _shortened(padded)
    return padded, norms, Shorts(np.empty((0, 0), np.int32), np.float32(0), np.float32(0))


def _shortened(centres: np.ndarray) -> Shorts:
    """With roundings x' and c', `|xc - x'c'|` is at most `|x| |c - c'| + |x - x'| |c'|`.

    In its own units, a row is about `_LENGTH` long, and each of its numbers is off by a half.
    """

    def longest(rows: np.ndarray) -> float:
        return math.sqrt(np.einsum("ij,ij->i", rows, rows).max())

    k, d = centres.shape
    exact = centres.astype(np.float64)
    unit = np.float32(longest(exact) / _LENGTH + _LEAST_UNIT)
    exact /= unit
    rounded = np.rint(exact)
    shorts = np.zeros((k, d + d % 2), np.int16)
    shorts[:, :d] = rounded
    error = _LENGTH * longest(exact - rounded) + 0.5 * math.sqrt(d) * longest(rounded)
    return Shorts(shorts.view(np.int32), unit, np.float32(1.02 * unit * error))


@helper
def _decide(row: np.ndarray, targets: Targets, totals: np.ndarray) -> tuple[int, float, float]:
    """The first nearest centre, and the squared distances to it and to the next."""
    for centre in range(len(totals)):
        totals[centre] = 0
    for c in range(len(row)):
        x = np.float64(row[c])
        factor = targets.factors[c]
        column = targets.exact[c]
        for centre in range(len(totals)):
            gap = x - column[centre]
            totals[centre] += factor * gap * gap
    winner = 0
    best = np.inf
    second = np.inf
    for centre in range(len(totals)):
        if totals[centre] < best:
            winner, best, second = centre, totals[centre], best
        elif totals[centre] < second:
            second = totals[centre]
    return winner, best, second


@inlined
def _gap(upper: float, lower: float) -> float:
    """From squared distances to the first centre and the second."""
    return math.sqrt(np.float32(lower)) * (1 - 2.0**-20) - math.sqrt(np.float32(upper))


@inlined
def _load(numbers: np.ndarray, targets: Targets, rows: np.ndarray, panel: np.ndarray) -> None:
    origin = targets.origin
    stretch = targets.stretch
    if len(origin) >= quads.COLUMNS:
        for j in range(0, len(rows), quads.ROWS):  # which may read on into the stale rows
            quads.transpose_rows(numbers, rows, j, origin, stretch, panel)
    else:
        for c in range(len(origin)):
            for j in range(len(rows)):
                panel[c, j] = (numbers[np.uint64(rows[j]), c] - origin[c]) * stretch[c]


@helper
def _shorten(panel: np.ndarray, units: np.ndarray, pairs: np.ndarray) -> None:
    wide_vectors()
    factors = on_stack(units, WIDTH)
    for j in range(WIDTH):
        factors[j] = np.float32(1) / units[j]
    for c in range(len(pairs)):
        low = panel[2 * c]
        high = panel[2 * c + 1]
        both = pairs[c]
        for j in range(WIDTH):
            first = np.int32(np.rint(low[j] * factors[j]))
            second = np.int32(np.rint(high[j] * factors[j]))
            both[j] = (first & 0xFFFF) | (second << 16)


@helper
def _rank(
    centres: np.ndarray, norms: np.ndarray, panel: np.ndarray, count: int, scratch: Scratch,
    numbers: np.ndarray, upcoming: np.ndarray,
) -> None:  # fmt: skip
    """A strip stays in the first cache while all centres meet it.

    Meanwhile the `upcoming` rows are fetched, so few at a time that nothing waits for them.
    """
    wide_vectors()
    ranks = scratch.ranks
    for j in range(WIDTH):
        ranks[0, j] = np.inf
        ranks[1, j] = np.inf
        ranks[2, j] = 0
    share = 1 + STRIP * QUERIES // len(centres)
    fetched = 0
    for j in range(0, count, STRIP):
        for first in range(0, len(centres), QUERIES):
            for i in upcoming[fetched : fetched + share]:
                quads.prefetch_row(numbers, i)
            fetched += share
            rank_four(centres, norms, first, panel, j, scratch.units, ranks)


@helper
def _search(
    numbers: np.ndarray, targets: Targets, scratch: Scratch, rows: np.ndarray,
    upcoming: np.ndarray, coarse: bool,
) -> None:  # fmt: skip
    """Find the winners of up to WIDTH rows, and their gaps, which are NaN if they are in doubt."""
    wide_vectors()
    d = numbers.shape[1]
    panel = scratch.panel
    units = scratch.units
    _load(numbers, targets, rows, panel)
    norms = on_stack(panel, WIDTH)
    errors = on_stack(panel, WIDTH)
    for j in range(WIDTH):
        norms[j] = 0
        errors[j] = UNDERFLOW
    for c in range(d):
        for j in range(WIDTH):
            norms[j] += panel[c, j] * panel[c, j]
    if coarse:
        centres, unit, error = targets.shorts
        for j in range(WIDTH):
            units[j] = math.sqrt(norms[j]) * np.float32(1 / _LENGTH) + np.float32(_LEAST_UNIT)
        _shorten(panel, units, scratch.pairs)
        for j in range(WIDTH):
            errors[j] += units[j] * error
            units[j] *= unit
        _rank(centres, targets.norms, scratch.pairs, len(rows), scratch, numbers, upcoming)
    else:
        _rank(targets.sketched, targets.norms, panel[:d], len(rows), scratch, numbers, upcoming)
    slack = rounding_slack(d)
    found = on_stack(scratch.gaps, WIDTH)  # which nothing can alias
    for j in range(WIDTH):
        norm = norms[j]
        winner_norm = targets.norms[np.uint32(scratch.winners[j])]
        upper = scratch.ranks[0, j] + norm + slack * (norm + 3 * winner_norm) + errors[j]
        lower = scratch.ranks[1, j] + norm - slack * norm - errors[j]
        gap = _gap(upper, lower)
        found[j] = gap if upper < lower else np.nan
    for j in range(WIDTH):
        scratch.gaps[j] = found[j]


@inlined
def _is_narrow(numbers: np.ndarray) -> bool:
    return numbers.shape[1] * numbers.itemsize <= _NARROW_BYTES


@helper
def _relabel(
    numbers: np.ndarray, targets: Targets, scratch: Scratch, count: int, coarse: bool,
    labels: np.ndarray, margins: np.ndarray,
) -> int:  # fmt: skip
    """Search the listed rows. A coarse search leaves some on the list, and counts them.

    It gives up if many are in doubt, as in tight clusters that lie far apart.
    """
    listed = scratch.rows[:count]
    fetched = 0 if _is_narrow(numbers) else WIDTH
    left = 0
    for first in range(0, count, WIDTH):
        rows = listed[first : first + WIDTH]
        if 3 * left > first:
            for j in range(len(rows)):
                listed[left + j] = rows[j]
            left += len(rows)
            continue
        upcoming = listed[first + WIDTH : first + WIDTH + fetched]
        _search(numbers, targets, scratch, rows, upcoming, coarse)
        for j in range(len(rows)):
            i = np.uint64(rows[j])
            winner = np.int64(scratch.winners[j])
            gap = scratch.gaps[j]
            if gap != gap and coarse:
                listed[left] = i
                left += 1
                continue
            if gap != gap:
                winner, upper, lower = _decide(numbers[i], targets, scratch.totals)
                gap = _gap(upper, lower)
            labels[i] = winner
            margins[i] = gap + targets.drift[np.uint64(winner)] - math.sqrt(UNDERFLOW)
    return left


@inlined
def _spent(labels: np.ndarray, margins: np.ndarray, drift: np.ndarray) -> np.uint64:
    """A bit for each of up to 64 rows that has no margin left."""
    word = np.uint64(0)
    for j in range(len(labels)):
        word |= np.uint64(margins[j] <= drift[np.uint32(labels[j])]) << np.uint64(j)
    return word


@kernel
def nearest(
    numbers: np.ndarray, targets: Targets, scratch: Scratch, start: int, stop: int,
    labels: np.ndarray, margins: np.ndarray,
) -> int:  # fmt: skip
    """Bring `labels[start:stop]` up to date, and return how many rows that took a search.

    `margins` include the drift at the time of the search, so a skipped row needs no write.
    """
    wide_vectors()
    rows = scratch.rows
    searched = 0
    waiting: Any = np.int64(0)  # a literal would compile the search a second time
    for first in range(start, stop, _RUN):
        last = min(first + _RUN, stop)
        spent = _spent(labels[first:last], margins[first:last], targets.drift)
        while spent:
            rows[np.uint64(waiting)] = i = first + np.int64(trailing_zeros(spent))
            if _is_narrow(numbers):
                prefetch(numbers, i * numbers.shape[1])
            spent &= spent - np.uint64(1)
            waiting += 1
        if waiting + _RUN > _LISTED or last == stop:
            searched += waiting
            coarse = len(targets.shorts.pairs) > 0
            while waiting:
                waiting = _relabel(numbers, targets, scratch, waiting, coarse, labels, margins)
                coarse = False
    return searched
