"""The sparse factorisation L D L' of a definite matrix, and solutions for many right-hand sides.

Row k of L solves a triangular system in the rows above it, and is nonzero only on paths of the
elimination tree (Liu, 1990). Successive rows share most of their paths, so they share a vector.
"""

from typing import NamedTuple

import numpy as np
from numpy import uint32, uint64

from gpuclust.kernels.cpu.axpy import LANES, subtract_row
from gpuclust.kernels.cpu.hints import on_stack, wide_vectors
from gpuclust.kernels.cpu.jit import inlined, kernel

_ENTRIES_PER_CALL = 1 << 22  # so that Ctrl-C is prompt


class Factor(NamedTuple):
    """L by columns, without its unit diagonal, and D."""

    starts: np.ndarray
    stops: np.ndarray
    rows: np.ndarray
    entries: np.ndarray
    pivots: np.ndarray


@kernel
def elimination_tree(
    starts: np.ndarray,
    columns: np.ndarray,
    parents: np.ndarray,
    counts: np.ndarray,
    seen: np.ndarray,
) -> None:
    """Of a CSR matrix. Parents start at -1, and the counts of L's columns at 0."""
    for k in range(len(parents)):
        seen[k] = k
        for at in range(starts[k], starts[k + 1]):
            j = uint32(columns[at])
            while j < k and seen[j] != k:
                if parents[j] < 0:
                    parents[j] = k
                seen[j], counts[j], j = k, counts[j] + 1, uint32(parents[j])


@inlined
def _eliminate(factor: Factor, j: int, own: np.ndarray, X: np.ndarray) -> None:
    """Subtract column j of L, times `own`."""
    for at in range(factor.starts[j], factor.stops[j]):
        subtract_row(X, factor.rows[uint64(at)], factor.entries[uint64(at)], own, 0)


@kernel
def factorise(
    starts: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    parents: np.ndarray,
    factor: Factor,
    seen: np.ndarray,
    stack: np.ndarray,
    X: np.ndarray,
    done: int,
) -> int:
    """Add rows to `factor`, which has `done` of them, for a short while. Returns how many it has.

    X is (n, LANES) zeros, and `seen` starts at -1.
    """
    wide_vectors()
    n = len(parents)
    own = on_stack(X, LANES)
    work = 0
    for first in range(done, n, LANES):
        if work > _ENTRIES_PER_CALL:
            return first
        last = min(first + LANES, n)
        top = n - (last - first)  # from here on, the stack lists columns before their parents
        for k in range(first, last):
            stack[top + k - first] = k
        for k in range(first, last):
            for at in range(starts[k], starts[k + 1]):
                j = columns[at]
                length = 0
                if j <= k:
                    X[j, k - first] = values[at]
                while j < first and seen[j] != first:
                    stack[length], seen[j], length, j = j, first, length + 1, parents[j]
                for step in range(length - 1, -1, -1):
                    top -= 1
                    stack[top] = stack[step]
        for j in stack[top:]:
            for lane in range(LANES):
                own[lane] = X[j, lane]
                X[j, lane] = 0
            if j >= first:
                factor.pivots[j] = own[j - first]
            at = factor.stops[j]
            inverse = 1 / factor.pivots[j]
            for lane in range(max(j + 1 - first, 0), last - first):
                if own[lane]:
                    factor.rows[at], factor.entries[at] = first + lane, own[lane] * inverse
                    at += 1
            factor.stops[j] = at
            _eliminate(factor, j, own, X)
            work += at - factor.starts[j]
    return n


@kernel
def solve(factor: Factor, X: np.ndarray) -> None:
    """In place, for X of shape (n, LANES)."""
    wide_vectors()
    own = on_stack(X, LANES)
    for j in range(len(X)):
        for lane in range(LANES):
            own[lane] = X[j, lane]
        _eliminate(factor, j, own, X)
    for j in range(len(X) - 1, -1, -1):
        inverse = 1 / factor.pivots[j]
        for lane in range(LANES):
            own[lane] = X[j, lane] * inverse
        for at in range(factor.starts[j], factor.stops[j]):
            subtract_row(own, 0, factor.entries[uint64(at)], X, factor.rows[uint64(at)])
        for lane in range(LANES):
            X[j, lane] = own[lane]
