"""The sums of the M step on a tile of rows, in float64.

A pack holds columns, or for counts, components. So a component can skip the rows for which it has
no responsibility, and no total is summed across lanes. Only a lone column has packs of rows.
"""

import math

import numpy as np

from gpuclust.kernels.cpu.hints import trailing_zeros
from gpuclust.kernels.cpu.jit import helper
from gpuclust.kernels.cpu.lanes import (
    LANES,
    add,
    at,
    fma,
    if_above,
    lanes_below,
    load,
    multiply,
    repeat,
    store,
    subtract,
    total,
)


@helper
def total_share(shares: np.ndarray, count: int) -> float:
    """Shares are 0 from `count` to the end of its pack."""
    mass = repeat(0.0)
    for j in range(0, count, LANES):
        mass = add(mass, load(shares, (j,)))
    return total(mass)


@helper
def find_members(shares: np.ndarray, count: int, members: np.ndarray) -> int:
    """List the rows that have a share, and count them. The end of the last pack has none."""
    found = 0
    for first in range(0, count, 64):
        word = np.uint64(0)
        for j in range(first, min(first + 64, count), LANES):
            word |= np.uint64(lanes_below(0.0, load(shares, (j,)))) << np.uint64(j - first)
        while word:
            members[np.uint64(found)] = first + np.int64(trailing_zeros(word))
            word &= word - np.uint64(1)
            found += 1
    return found


@helper
def sum_columns(
    rows: np.ndarray, members: np.ndarray, shares: np.ndarray, anchor: np.ndarray, out: np.ndarray
) -> None:
    """Add the powers 0, 1 and 2 of x - anchor to the rows of `out`, where x is not missing."""
    for first in range(0, len(anchor), LANES):
        centre = load(anchor, (first,))
        present = shifts = squares = repeat(0.0)
        for j in members:
            x = load(rows, (j, first))
            share = at(shares, (j,))
            shift = if_above(x, -math.inf, subtract(x, centre), 0.0)
            weighted = multiply(shift, share)
            present = if_above(x, -math.inf, add(present, share), present)
            shifts = add(shifts, weighted)
            squares = fma(weighted, shift, squares)
        store(out, (0, first), add(load(out, (0, first)), present))
        store(out, (1, first), add(load(out, (1, first)), shifts))
        store(out, (2, first), add(load(out, (2, first)), squares))


@helper
def sum_lone_column(
    column: np.ndarray, count: int, shares: np.ndarray, anchor: np.ndarray, out: np.ndarray
) -> None:
    """`sum_columns` for rows of one number. Shares are 0 from `count` to the end of its pack."""
    centre = at(anchor, (0,))
    present = shifts = squares = repeat(0.0)
    for j in range(0, count, LANES):
        x = load(column, (j,))
        share = load(shares, (j,))
        shift = if_above(x, -math.inf, subtract(x, centre), 0.0)
        weighted = multiply(shift, share)
        present = if_above(x, -math.inf, add(present, share), present)
        shifts = add(shifts, weighted)
        squares = fma(weighted, shift, squares)
    out[0, 0] += total(present)
    out[1, 0] += total(shifts)
    out[2, 0] += total(squares)


@helper
def sum_products(
    rows: np.ndarray, members: np.ndarray, shares: np.ndarray, anchor: np.ndarray,
    shifts: np.ndarray, weighted: np.ndarray, out: np.ndarray,
) -> None:  # fmt: skip
    """Add x - anchor to the last row of `out`, and its outer product to the lower triangle."""
    last = len(out) - 1
    for first in range(0, len(anchor), LANES):
        centre = load(anchor, (first,))
        sums = load(out, (last, first))
        for i in range(len(members)):
            shift = subtract(load(rows, (members[i], first)), centre)
            scaled = multiply(shift, at(shares, (members[i],)))
            store(shifts, (i, first), shift)
            store(weighted, (i, first), scaled)
            sums = add(sums, scaled)
        store(out, (last, first), sums)
    for first in range(0, len(anchor), LANES):
        for top in range(first, last, 4):
            s0 = load(out, (top, first))
            s1 = load(out, (top + 1, first))
            s2, s3 = load(out, (top + 2, first)), load(out, (top + 3, first))
            for i in range(len(members)):
                shift = load(shifts, (i, first))
                s0 = fma(shift, at(weighted, (i, top)), s0)
                s1 = fma(shift, at(weighted, (i, top + 1)), s1)
                s2 = fma(shift, at(weighted, (i, top + 2)), s2)
                s3 = fma(shift, at(weighted, (i, top + 3)), s3)
            store(out, (top, first), s0)
            store(out, (top + 1, first), s1)
            store(out, (top + 2, first), s2)
            store(out, (top + 3, first), s3)


@helper
def sum_counts(
    pointers: np.ndarray, indices: np.ndarray, values: np.ndarray, shares: np.ndarray,
    by_row: np.ndarray, out: np.ndarray,
) -> None:  # fmt: skip
    """Add the tile's sparse rows to `out` (outcomes, k padded)."""
    count = len(pointers) - 1
    for c in range(len(shares)):
        for j in range(count):
            by_row[j, c] = shares[c, j]
    for j in range(count):
        for first in range(0, out.shape[1], LANES):
            share = load(by_row, (j, first))
            for entry in range(pointers[j], pointers[j + 1]):
                cell = at(indices, (entry,)), first
                store(out, cell, fma(at(values, (entry,)), share, load(out, cell)))
