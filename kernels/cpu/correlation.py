"""1 - r for each pair of rows, on the columns in which neither is blank.

A pair with too few such columns, or with a row that is constant in them, gets 1.
"""

import math

import numpy as np

from gpuclust.kernels.cpu.jit import helper, kernel
from gpuclust.kernels.cpu.lanes import LANES, add, fma, load, multiply, repeat, subtract, total


@helper
def _distance(products: float, x_squares: float, y_squares: float) -> float:
    spread = math.sqrt(x_squares * y_squares)
    return min(max(1 - products / spread, 0.0), 2.0) if spread > 0 else 1.0


@kernel
def pearson(
    x: np.ndarray, x_present: np.ndarray, y: np.ndarray, y_present: np.ndarray, least: int,
    out: np.ndarray,
) -> None:  # fmt: skip
    """Rows are padded to whole packs. Where `present` is 0 and not 1, the value is 0.

    Values are taken from the pair's first column, so that a constant row becomes exact zeros.
    """
    d = x.shape[1]
    for j in range(len(y)):
        for i in range(len(x)):
            first = 0
            while first < d - 1 and x_present[i, first] * y_present[j, first] == 0:
                first += 1
            x_origin = repeat(x[i, first])
            y_origin = repeat(y[j, first])
            counts = x_sums = y_sums = repeat(0.0)
            for c in range(0, d, LANES):
                both = multiply(load(x_present, (i, c)), load(y_present, (j, c)))
                counts = add(counts, both)
                x_sums = fma(subtract(load(x, (i, c)), x_origin), both, x_sums)
                y_sums = fma(subtract(load(y, (j, c)), y_origin), both, y_sums)
            count = total(counts)
            if count < least:
                out[i, j] = 1
                continue
            x_mean = repeat(total(x_sums) / count)
            y_mean = repeat(total(y_sums) / count)
            products = x_squares = y_squares = repeat(0.0)
            for c in range(0, d, LANES):
                both = multiply(load(x_present, (i, c)), load(y_present, (j, c)))
                a = multiply(subtract(subtract(load(x, (i, c)), x_origin), x_mean), both)
                b = multiply(subtract(subtract(load(y, (j, c)), y_origin), y_mean), both)
                products = fma(a, b, products)
                x_squares = fma(a, a, x_squares)
                y_squares = fma(b, b, y_squares)
            out[i, j] = _distance(total(products), total(x_squares), total(y_squares))


@helper
def _rank(levels: np.ndarray, others: np.ndarray, ranks: np.ndarray) -> tuple[float, float]:
    """Give each level twice its centred mean rank. Returns their number and sum of squares."""
    d = len(levels)
    for level in range(d + 1):
        ranks[level] = 0
    count = 0.0
    for c in range(d):
        both = (levels[c] < d) & (others[c] < d)
        ranks[levels[c]] += both
        count += both
    below = squares = 0.0
    for level in range(d):
        ties = ranks[level]
        rank = 2 * below + ties - count
        ranks[level] = rank
        squares += ties * rank * rank
        below += ties
    return count, squares


@kernel
def spearman(x: np.ndarray, y: np.ndarray, least: int, ranks: np.ndarray, out: np.ndarray) -> None:
    """Rows hold unsigned levels below d in the order of their values, and d for a blank.

    Each pair is ranked anew, by counting, in the scratch `ranks` of shape (2, d + 1).
    """
    x_ranks = ranks[0]
    y_ranks = ranks[1]
    for j in range(len(y)):
        for i in range(len(x)):
            count, x_squares = _rank(x[i], y[j], x_ranks)
            _, y_squares = _rank(y[j], x[i], y_ranks)
            products = 0.0
            for c in range(x.shape[1]):
                products += x_ranks[x[i, c]] * y_ranks[y[j, c]]  # a blank's rank is 0
            out[i, j] = _distance(products, x_squares, y_squares) if count >= least else 1
