"""The nearest centre of numeric rows, with most distances skipped (Hamerly, 2010).

A row's margin is a lower bound on how much further its second centre is than its first. It falls
by the drift of the centres, and only rows with none left are searched. A search ranks the centres
by `|x|^2 - 2xc + |c|^2` in float32, and direct float64 differences decide any row whose first two
lie within the rounding error. So the labels are those of plain Lloyd.
"""

import math
from typing import NamedTuple

import numpy as np

from gpuclust.kernels.cpu import quads
from gpuclust.kernels.cpu.hints import on_stack, trailing_zeros, wide_vectors
from gpuclust.kernels.cpu.jit import helper, inlined, kernel
from gpuclust.kernels.cpu.memory import aligned
from gpuclust.kernels.cpu.products import WIDTH, two_least
from gpuclust.kernels.cpu.sketch import UNDERFLOW, rounding_slack

_RUN = 64  # rows whose margins are checked together


class Targets(NamedTuple):
    """The centres, exact and as sketched: `(x - origin) * stretch`, padded to a multiple of 4."""

    exact: np.ndarray  # (d, k) float64
    origin: np.ndarray  # (d,) of the data's type
    stretch: np.ndarray  # (d,) of the data's type
    factors: np.ndarray  # (d,) float64: the squares of the stretch, without its rounding
    sketched: np.ndarray  # (k, d) float32, times -2
    norms: np.ndarray  # (k,) float32, shrunk by the slack; infinite for the padding
    drift: np.ndarray  # (k,) float64: how far each cluster's margins have fallen in all


class Scratch(NamedTuple):
    rows: np.ndarray  # (WIDTH,) waiting for a search
    panel: np.ndarray  # (d, WIDTH and padding) float32
    least: np.ndarray  # (2, WIDTH) float32: the best score and the second best
    winners: np.ndarray  # (WIDTH,) int32
    totals: np.ndarray  # (k,) float64


def new_scratch(k: int, d: int) -> Scratch:
    panel = aligned((d, WIDTH + 16), np.float32)  # or a row's numbers would share one cache set
    least = aligned((2, WIDTH), np.float32)
    return Scratch(np.zeros(WIDTH, np.int64), panel, least, np.zeros(WIDTH, np.int32), np.empty(k))


def sketch_centres(sketched: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`Targets.sketched` and `Targets.norms` of centres that are moved and stretched already."""
    k, d = sketched.shape
    padded = np.zeros((k + -k % 4, d), np.float32)
    norms = np.full(len(padded), np.inf, np.float32)
    padded[:k] = -2 * sketched
    norms[:k] = np.einsum("ij,ij->i", sketched, sketched) * (1 - rounding_slack.py_func(d))
    return padded, norms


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


@helper
def _search(
    numbers: np.ndarray, targets: Targets, scratch: Scratch, count: int, labels: np.ndarray,
    margins: np.ndarray,
) -> None:  # fmt: skip
    wide_vectors()
    origin = targets.origin
    stretch = targets.stretch
    panel = scratch.panel
    rows = scratch.rows
    if len(origin) >= quads.COLUMNS:
        for j in range(0, count, quads.ROWS):  # the rest of `rows` is stale, but within the table
            quads.transpose_rows(numbers, rows, j, origin, stretch, panel)
    else:
        for c in range(len(origin)):
            for j in range(count):
                panel[c, j] = (numbers[np.uint64(rows[j]), c] - origin[c]) * stretch[c]
    two_least(targets.sketched, targets.norms, panel, count, scratch.least, scratch.winners)
    norms = on_stack(panel, WIDTH)
    for j in range(WIDTH):
        norms[j] = 0
    for c in range(len(panel)):
        for j in range(WIDTH):
            norms[j] += panel[c, j] * panel[c, j]
    slack = rounding_slack(len(origin))
    gaps = on_stack(margins, WIDTH)
    for j in range(WIDTH):
        norm = norms[j]
        winner_norm = targets.norms[np.uint32(scratch.winners[j])]
        upper = scratch.least[0, j] + norm + slack * (norm + 3 * winner_norm) + UNDERFLOW
        lower = scratch.least[1, j] + norm - slack * norm - UNDERFLOW
        gap = _gap(upper, lower)
        gaps[j] = gap if upper < lower else np.nan
    for j in range(count):
        i = np.uint64(rows[j])
        winner = np.int64(scratch.winners[j])
        gap = gaps[j]
        if gap != gap:
            winner, upper, lower = _decide(numbers[i], targets, scratch.totals)
            gap = _gap(upper, lower)
        labels[i] = winner
        margins[i] = gap + targets.drift[np.uint64(winner)] - math.sqrt(UNDERFLOW)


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
    waiting = searched = 0
    for first in range(start, stop, _RUN):
        last = min(first + _RUN, stop)
        spent = _spent(labels[first:last], margins[first:last], targets.drift)
        while spent:
            i = first + np.int64(trailing_zeros(spent))
            spent &= spent - np.uint64(1)
            quads.prefetch_row(numbers, i)
            scratch.rows[np.uint64(waiting)] = i
            waiting += 1
            if waiting == WIDTH:
                _search(numbers, targets, scratch, waiting, labels, margins)
                searched += waiting
                waiting = 0
    if waiting:
        _search(numbers, targets, scratch, waiting, labels, margins)
    return searched + waiting
