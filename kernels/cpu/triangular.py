"""Solve L D L' Y = X for many right-hand sides, in two passes over the sparse factor."""

import numpy as np
from numpy import uint32

from gpuclust.kernels.cpu.hints import on_stack, wide_vectors
from gpuclust.kernels.cpu.jit import kernel

LANES = 8  # right-hand sides that share a vector


@kernel
def solve(
    starts: np.ndarray, rows: np.ndarray, entries: np.ndarray, pivots: np.ndarray, X: np.ndarray
) -> None:
    """In place, for X of shape (n, LANES). L is in CSC form, with zeros for its unit diagonal."""
    wide_vectors()
    own = on_stack(X, LANES)
    for j in range(len(X)):
        for lane in range(LANES):
            own[lane] = X[j, lane]
        for at in range(starts[j], starts[j + 1]):
            row, entry = uint32(rows[uint32(at)]), entries[uint32(at)]
            for lane in range(LANES):
                X[row, lane] -= entry * own[lane]
    for j in range(len(X) - 1, -1, -1):
        for lane in range(LANES):
            own[lane] = X[j, lane] / pivots[j]
        for at in range(starts[j], starts[j + 1]):
            row, entry = uint32(rows[uint32(at)]), entries[uint32(at)]
            for lane in range(LANES):
                own[lane] -= entry * X[row, lane]
        for lane in range(LANES):
            X[j, lane] = own[lane]
