"""One pass of EM over a range of rows: each tile is scored and summed while it is in the cache."""

import numpy as np

from gpuclust.kernels.cpu import expectation, moments
from gpuclust.kernels.cpu.hints import prefetch
from gpuclust.kernels.cpu.jit import helper, inlined, kernel
from gpuclust.kernels.cpu.lanes import LANES
from gpuclust.kernels.cpu.memory import aligned

TILE = 256
_SKEW = 8  # a cache line more in each row, or a column would fall into a few sets of the cache
SOFT, HARD, GIVEN, PREDICT = range(4)

Arrays = tuple[np.ndarray, ...]


def padded(count: int, multiple: int = LANES) -> int:
    return count + -count % multiple


def new_scratch(k: int, d: int) -> Arrays:
    side = padded(d, 4)
    shapes = [
        *[(TILE, padded(d) + _SKEW)] * 3, (side, TILE + _SKEW), (side, LANES), (k, TILE + _SKEW),
        (TILE, padded(k)), (4, TILE),
    ]  # fmt: skip
    return *(aligned(shape, np.float64) for shape in shapes), np.zeros(TILE, np.int64)


@helper
def _load(numbers: np.ndarray, rows: np.ndarray, panel: np.ndarray) -> None:
    for j in range(len(numbers)):
        for column in range(numbers.shape[1]):
            rows[j, column] = panel[column, j] = numbers[j, column]


@inlined
def _fetch(numbers: np.ndarray, start: int, part: int, parts: int) -> None:
    """Start loading a part of the tile from `start` on."""
    d = numbers.shape[1]
    line = 64 // numbers.itemsize
    lines = TILE * d // line // parts + 1
    for i in range(part * lines, (part + 1) * lines):
        prefetch(numbers, start * d + i * line)


@kernel
def sweep(
    numbers: np.ndarray, counts: Arrays, row_weights: np.ndarray, first: int, stop: int, mode: int,
    models: Arrays, scratch: Arrays, sums: Arrays, by_rows: Arrays,
) -> None:  # fmt: skip
    """Add the rows to `sums` for each model, or under PREDICT fill `by_rows` for the only one.

    Under GIVEN the labels of `by_rows` replace the E step. Weights and probabilities may be empty.
    """
    constants, anchors, terms, whitening, tables = models
    rows, shifts, weighted, panel, centred, scores, by_row, found, members = scratch
    likelihoods, masses, powers, tallies = sums
    labels, densities, probabilities = by_rows
    (pointers, indices, values) = counts
    weights = found[3]
    k = len(scores)
    full = whitening.size > 0
    sparse = tables.size > 0
    for start in range(first, stop, TILE):
        count = min(TILE, stop - start)
        spans = pointers[start : start + count + 1]
        _load(numbers[start : start + count], rows, panel)
        for j in range(TILE):
            weights[j] = 0 if j >= count else row_weights[start + j] if len(row_weights) else 1
        for m in range(len(constants)):
            for c in range(k):
                constant = constants[m, c]
                for j in range(TILE):
                    scores[c, j] = constant
            if mode == GIVEN:
                for j in range(count):
                    scores[labels[start + j], j] = np.inf
            elif full:
                for c in range(k):
                    _fetch(numbers, start + TILE, c, k)
                    expectation.add_whitened(
                        panel, count, anchors[m, c], whitening[m, c], centred, scores[c]
                    )
            else:
                expectation.add_columns(panel, count, anchors[m], terms[m], scores)
                if sparse:
                    expectation.add_counts(spans, indices, values, tables[m], by_row, scores)
            expectation.normalise(scores, count, (mode == HARD) | (mode == GIVEN), weights, found)

            if mode == PREDICT:
                for j in range(count):
                    densities[start + j], labels[start + j] = found[0, j], found[1, j]
                    for c in range(probabilities.shape[1]):
                        probabilities[start + j, c] = scores[c, j]
                continue
            if mode != GIVEN:
                likelihood = 0.0
                for j in range(count):
                    likelihood += weights[j] * found[0, j]
                likelihoods[m] += likelihood
            for c in range(k):
                shares = scores[c]
                anchor = anchors[m, c]
                out = powers[m, c]
                mass = moments.total_share(shares, count)
                masses[m, c] += mass
                if numbers.shape[1] == 1 and not full:
                    moments.sum_lone_column(panel[0], count, shares, anchor, out)
                elif mass > 0 and len(anchor):
                    own = members[: moments.find_members(shares, count, members)]
                    if full:
                        moments.sum_products(rows, own, shares, anchor, shifts, weighted, out)
                    else:
                        moments.sum_columns(rows, own, shares, anchor, out)
            if sparse:
                moments.sum_counts(spans, indices, values, scores, by_row, tallies[m])
