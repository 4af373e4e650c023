"""The E step on a tile of rows, in float64. A pack holds rows, or for counts, components."""

import math

import numpy as np

from gpuclust.kernels.cpu.jit import helper
from gpuclust.kernels.cpu.lanes import (
    LANES,
    add,
    at,
    divide,
    exp,
    fma,
    if_above,
    load,
    multiply,
    repeat,
    store,
    subtract,
)

LOWEST = -1e290  # scores stop here, so that differences and sums of them stay finite
_NEGLIGIBLE = -36.0  # a responsibility below e^-36 cannot change a row's sum, and counts as 0


@helper
def add_whitened(
    panel: np.ndarray, count: int, anchor: np.ndarray, triangle: np.ndarray, centred: np.ndarray,
    scores: np.ndarray,
) -> None:  # fmt: skip
    """Add -|W (x - anchor)|^2 / 2 for one component.

    The triangle W comes in bands of four rows, (d / 4, d, 4), where zeros make d a multiple of 4.
    """
    for j in range(0, count, LANES):
        squares = repeat(0.0)
        for band in range(len(triangle)):
            top = 4 * band
            y0 = y1 = y2 = y3 = repeat(0.0)
            for column in range(top):
                shift = load(centred, (column, 0))
                y0 = fma(shift, at(triangle, (band, column, 0)), y0)
                y1 = fma(shift, at(triangle, (band, column, 1)), y1)
                y2 = fma(shift, at(triangle, (band, column, 2)), y2)
                y3 = fma(shift, at(triangle, (band, column, 3)), y3)
            for step in range(4):  # the diagonal block, which LLVM unrolls
                column = top + step
                shift = subtract(load(panel, (column, j)), at(anchor, (column,)))
                store(centred, (column, 0), shift)
                if step < 1:
                    y0 = fma(shift, at(triangle, (band, column, 0)), y0)
                if step < 2:
                    y1 = fma(shift, at(triangle, (band, column, 1)), y1)
                if step < 3:
                    y2 = fma(shift, at(triangle, (band, column, 2)), y2)
                y3 = fma(shift, at(triangle, (band, column, 3)), y3)
            squares = fma(y3, y3, fma(y2, y2, fma(y1, y1, fma(y0, y0, squares))))
        store(scores, (j,), fma(squares, -0.5, load(scores, (j,))))


@helper
def add_columns(
    panel: np.ndarray, count: int, anchors: np.ndarray, terms: np.ndarray, scores: np.ndarray
) -> None:
    """Add a parabola in x - anchor for each number that is not missing."""
    for c in range(len(terms)):
        for j in range(0, count, LANES):
            score = load(scores, (c, j))
            for column in range(terms.shape[1]):
                x = load(panel, (column, j))
                shift = subtract(x, at(anchors, (c, column)))
                slope = fma(shift, at(terms, (c, column, 2)), at(terms, (c, column, 1)))
                term = fma(shift, slope, at(terms, (c, column, 0)))
                score = if_above(x, -math.inf, add(score, term), score)
            store(scores, (c, j), score)


@helper
def add_counts(
    pointers: np.ndarray, indices: np.ndarray, values: np.ndarray, table: np.ndarray,
    by_row: np.ndarray, scores: np.ndarray,
) -> None:  # fmt: skip
    """Add the product of the tile's sparse rows and the table (outcomes, k padded)."""
    count = len(pointers) - 1
    for j in range(count):
        for first in range(0, table.shape[1], LANES):
            score = repeat(0.0)
            for entry in range(pointers[j], pointers[j + 1]):
                score = fma(
                    at(values, (entry,)), load(table, (at(indices, (entry,)), first)), score
                )
            store(by_row, (j, first), score)
    for c in range(len(scores)):
        for j in range(count):
            scores[c, j] += by_row[j, c]


@helper
def normalise(
    scores: np.ndarray, count: int, hard: bool, weights: np.ndarray, found: np.ndarray
) -> None:
    """Turn scores into weighted responsibilities. `found` gets log-densities and labels."""
    for j in range(0, count, LANES):
        best = repeat(LOWEST)
        label = repeat(0.0)
        weight = load(weights, (j,))
        for c in range(len(scores)):
            score = load(scores, (c, j))
            label = if_above(score, best, c, label)
            best = if_above(score, best, score, best)
        store(found, (0, j), best)
        store(found, (1, j), label)
        if hard:
            for c in range(len(scores)):
                store(scores, (c, j), if_above(label, c, 0.0, if_above(c, label, 0.0, weight)))
            continue
        mass = repeat(0.0)
        for c in range(len(scores)):
            score = load(scores, (c, j))
            gap = subtract(if_above(score, LOWEST, score, LOWEST), best)
            share = if_above(gap, _NEGLIGIBLE, exp(gap), 0.0)
            store(scores, (c, j), share)
            mass = add(mass, share)
        store(found, (2, j), mass)
        weight = divide(weight, mass)
        for c in range(len(scores)):
            store(scores, (c, j), multiply(load(scores, (c, j)), weight))
    if not hard:
        for j in range(count):
            if found[2, j] != 1:
                found[0, j] += math.log(found[2, j])
