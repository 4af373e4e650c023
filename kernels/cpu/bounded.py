"""The nearest centre of numeric rows, with most distances skipped (Hamerly, 2010).

A row's margin is a lower bound on how much further its second centre is than its first. It falls
by the drift of the centres, and only rows with none left are searched. A search ranks the centres
by `|x|^2 - 2xc + |c|^2` in float32, and direct float64 differences decide any row whose first two
lie within the rounding error. So the labels are those of plain Lloyd.
"""

import math
from typing import NamedTuple

import numpy as np

from gpuclust.kernels.cpu.hints import wide_vectors
from gpuclust.kernels.cpu.jit import helper, inlined, kernel
from gpuclust.kernels.cpu.memory import aligned
from gpuclust.kernels.cpu.products import WIDTH, add_four_products
from gpuclust.kernels.cpu.sketch import UNDERFLOW, rounding_slack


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
    scores: np.ndarray  # (4 WIDTH,) float32
    least: np.ndarray  # (3, WIDTH) float32: the best score, the second best, and the row's norm
    winners: np.ndarray  # (WIDTH,) int32
    totals: np.ndarray  # (k,) float64


def new_scratch(k: int, d: int) -> Scratch:
    panel = aligned((d, WIDTH + 16), np.float32)  # or a row's numbers would share one cache set
    floats = aligned((7, WIDTH), np.float32)
    rows, winners = np.zeros(WIDTH, np.int64), np.zeros(WIDTH, np.int32)
    return Scratch(rows, panel, floats[:4].ravel(), floats[4:], winners, np.empty(k))


def sketch_centres(sketched: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`Targets.sketched` and `Targets.norms` of centres that are moved and stretched already."""
    k, d = sketched.shape
    padded = np.zeros((k + -k % 4, d), np.float32)
    norms = np.full(len(padded), np.inf, np.float32)
    padded[:k] = -2 * sketched
    norms[:k] = np.einsum("ij,ij->i", sketched, sketched) * (1 - rounding_slack.py_func(d))
    return padded, norms


@helper
def _rank(targets: Targets, scratch: Scratch) -> None:
    """The two least scores of each row in the panel, and the winner."""
    wide_vectors()
    scores = scratch.scores
    winners = scratch.winners
    panel = scratch.panel
    best = scratch.least[0]
    second = scratch.least[1]
    norms = scratch.least[2]
    for j in range(WIDTH):
        best[j] = np.inf
        second[j] = np.inf
        norms[j] = 0
    for c in range(len(panel)):
        for j in range(WIDTH):
            norms[j] += panel[c, j] * panel[c, j]
    for first in range(0, len(targets.norms), 4):
        for i in range(4):
            norm = targets.norms[first + i]
            for j in range(WIDTH):
                scores[i * WIDTH + j] = norm
        add_four_products(targets.sketched[first : first + 4], 0, panel, scores)
        for j in range(WIDTH):
            low = best[j]
            next_low = second[j]
            winner = winners[j]
            for i in range(4):
                score = scores[i * WIDTH + j]
                higher = low if score < low else score
                next_low = higher if higher < next_low else next_low
                winner = np.int32(first + i) if score < low else winner
                low = score if score < low else low
            best[j] = low
            second[j] = next_low
            winners[j] = winner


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
def _search(
    numbers: np.ndarray, targets: Targets, scratch: Scratch, count: int, labels: np.ndarray,
    margins: np.ndarray,
) -> None:  # fmt: skip
    origin = targets.origin
    stretch = targets.stretch
    panel = scratch.panel
    for j in range(count):
        row = numbers[scratch.rows[j]]
        for c in range(len(row)):
            panel[c, j] = (row[c] - origin[c]) * stretch[c]
    _rank(targets, scratch)
    slack = rounding_slack(len(origin))
    for j in range(count):
        i = scratch.rows[j]
        winner = np.int64(scratch.winners[j])
        norm = scratch.least[2, j]
        upper = scratch.least[0, j] + norm + slack * (norm + 3 * targets.norms[winner]) + UNDERFLOW
        lower = scratch.least[1, j] + norm - slack * norm - UNDERFLOW
        if not upper < lower:
            winner, upper, lower = _decide(numbers[i], targets, scratch.totals)
        labels[i] = winner
        gap = math.sqrt(np.float32(lower)) * (1 - 2.0**-20) - math.sqrt(np.float32(upper))
        margins[i] = gap + targets.drift[winner] - math.sqrt(UNDERFLOW)


@kernel
def nearest(
    numbers: np.ndarray, targets: Targets, scratch: Scratch, start: int, stop: int,
    labels: np.ndarray, margins: np.ndarray,
) -> int:  # fmt: skip
    """Bring `labels[start:stop]` up to date, and return how many rows that took a search.

    `margins` include the drift at the time of the search, so a skipped row needs no write.
    """
    waiting = searched = 0
    for i in range(start, stop):
        at = np.uint64(i)
        scratch.rows[np.uint64(waiting)] = i
        waiting += margins[at] <= targets.drift[np.uint32(labels[at])]
        if waiting == WIDTH or (waiting and i == stop - 1):
            _search(numbers, targets, scratch, waiting, labels, margins)
            waiting, searched = 0, searched + waiting
    return searched
