"""The E step: scores, their log-sum-exp and the responsibilities, in one kernel.

The grid is blocks of rows by mixtures. A thread owns its rows for all components of one mixture,
and reads them from a transposed panel, so that loads coalesce. The components pass through shared
memory, from which they are broadcast as 128-bit loads.
"""

import math

from numpy import int32, ndarray, uint32

from gpuclust.kernels.cuda.launch import cuda, device_function, kernel
from gpuclust.kernels.cuda.moments import at_most

THREADS = 128
GROUP = 16  # totals that a thread keeps in registers for a row
SLAB = 32  # columns in shared memory
_FACTORS, _TERMS = (SLAB, GROUP + 4), (SLAB, GROUP, 4)
_CENTRE, _LOST = (SLAB, 2), (SLAB, GROUP)
_COMMON = "real[:,:] real[:] int32 real[:,:] real[:,:] int32[:,:]"


@device_function
def _normalise(
    row: uint32, k: int, weights: ndarray, hard: int, shares: ndarray, densities: ndarray,
    labels: ndarray,
) -> None:  # fmt: skip
    """Turn one row's scores, which its thread has just written, into responsibilities."""
    real, mixture = shares.dtype.type, uint32(cuda.blockIdx.y)
    # Scores stop at `lowest`, so that their differences stay finite.
    lowest, zero, top = real(-1e37), real(0), uint32(mixture * uint32(k))
    best, label, mass = lowest, int32(0), zero
    for c in range(k):
        score = max(shares[uint32(top + c), row], lowest)
        ratio = math.exp(-abs(score - best))
        mass = mass * ratio + real(1) if score > best else mass + ratio
        if score > best:
            best, label = score, int32(c)
    scale = weights[row] / mass
    for c in range(k):
        gap = max(shares[uint32(top + c), row], lowest) - best
        # What float64 could not add to 1 is 0, and the M step skips it.
        share = math.exp(gap) * scale if gap > real(-36) else zero
        if hard:
            share = weights[row] if c == label else zero
        shares[uint32(top + c), row] = share
    densities[mixture, row], labels[mixture, row] = best if hard else best + math.log(mass), label


@device_function
def _stage_factors(
    anchors: ndarray, whitening: ndarray, c: uint32, top: int, start: int, centre: ndarray,
    factors: ndarray,
) -> None:  # fmt: skip
    """16 rows of a triangle from `top` on, transposed, and zeros below its last."""
    d, x, y = whitening.shape[1], uint32(cuda.threadIdx.x & 31), uint32(cuda.threadIdx.x >> 5)
    column = at_most(start + x, d - 1)
    for i in range(GROUP * SLAB // THREADS):
        own = uint32(y + i * (THREADS // SLAB))
        row = uint32(top + own)
        factors[x, own] = whitening[c, row, column] if row < d else factors.dtype.type(0)
    if y < 2:
        centre[x, y] = anchors[y, c, column]


@kernel(f"real[:,:] real[:,:,:] real[:,:,:] {_COMMON}")
def expect_whitened(
    panel: ndarray, anchors: ndarray, whitening: ndarray, constants: ndarray, weights: ndarray,
    hard: int, shares: ndarray, densities: ndarray, labels: ndarray,
) -> None:  # fmt: skip
    """A thread owns two rows, and builds 16 of the whitened coordinates of each at a time."""
    factors = cuda.shared.array(_FACTORS, panel.dtype, alignment=16)
    centre = cuda.shared.array(_CENTRE, panel.dtype, alignment=16)
    ya, yb = cuda.local.array(GROUP, panel.dtype), cuda.local.array(GROUP, panel.dtype)
    (d, n), k = panel.shape, constants.shape[1]
    zero, half = panel.dtype.type(0), panel.dtype.type(0.5)
    row = uint32(cuda.blockIdx.x * 2 * THREADS + cuda.threadIdx.x)
    a, b = at_most(row, n - 1), at_most(row + THREADS, n - 1)
    for own in range(k):
        c, squares_a, squares_b = uint32(cuda.blockIdx.y * k + own), zero, zero
        for top in range(0, d, GROUP):
            for j in range(GROUP):
                ya[j] = yb[j] = zero
            width = min(top + GROUP, d)  # beyond it the triangle is 0
            for start in range(0, width, SLAB):
                cuda.syncthreads()
                _stage_factors(anchors, whitening, c, top, start, centre, factors)
                cuda.syncthreads()
                for x in range(uint32(min(SLAB, width - start))):
                    za = (panel[uint32(start + x), a] - centre[x, 0]) - centre[x, 1]
                    zb = (panel[uint32(start + x), b] - centre[x, 0]) - centre[x, 1]
                    for j in range(GROUP):
                        ya[j] += za * factors[x, j]
                        yb[j] += zb * factors[x, j]
            for j in range(GROUP):
                squares_a += ya[j] * ya[j]
                squares_b += yb[j] * yb[j]
        constant = constants[uint32(cuda.blockIdx.y), uint32(own)]
        if row < n:
            shares[c, a] = constant - half * squares_a
        if row + THREADS < n:
            shares[c, b] = constant - half * squares_b
    for mine in range(row, min(row + 2 * THREADS, n), THREADS):
        _normalise(uint32(mine), k, weights, hard, shares, densities, labels)


@device_function
def _stage_terms(
    anchors: ndarray, terms: ndarray, first: int, start: int, staged: ndarray, lost: ndarray
) -> None:
    """16 components from `first` on. Beyond an edge the last component or column repeats."""
    x, y = uint32(cuda.threadIdx.x & 31), uint32(cuda.threadIdx.x >> 5)
    column = at_most(start + x, terms.shape[1] - 1)
    for i in range(GROUP * SLAB // THREADS):
        own = uint32(y + i * (THREADS // SLAB))
        c = at_most(first + own, len(terms) - 1)
        for power in range(3):
            staged[x, own, power] = terms[c, column, power]
        staged[x, own, 3], lost[x, own] = anchors[0, c, column], anchors[1, c, column]


@kernel(f"real[:,:] int32 real[:,:,:] real[:,:,:] int32 {_COMMON}")
def expect_columns(
    panel: ndarray, d: int, anchors: ndarray, terms: ndarray, counted: int, constants: ndarray,
    weights: ndarray, hard: int, shares: ndarray, densities: ndarray, labels: ndarray,
) -> None:  # fmt: skip
    """A thread owns one row, and scores 16 components at a time.

    If `counted`, `shares` starts with the scores of the rows' counts.
    """
    staged = cuda.shared.array(_TERMS, panel.dtype, alignment=16)
    lost = cuda.shared.array(_LOST, panel.dtype, alignment=16)
    totals = cuda.local.array(GROUP, panel.dtype)
    n, k, zero = len(weights), constants.shape[1], panel.dtype.type(0)
    row, mixture = uint32(cuda.blockIdx.x * THREADS + cuda.threadIdx.x), uint32(cuda.blockIdx.y)
    source = at_most(row, n - 1)
    for first in range(0, k, GROUP):
        for j in range(GROUP):
            totals[j] = zero
        for start in range(0, d, SLAB):
            cuda.syncthreads()
            _stage_terms(anchors, terms, cuda.blockIdx.y * k + first, start, staged, lost)
            cuda.syncthreads()
            for x in range(uint32(min(SLAB, d - start))):
                value = panel[uint32(start + x), source]
                if not math.isnan(value):
                    for j in range(GROUP):
                        z = (value - staged[x, j, 3]) - lost[x, j]
                        totals[j] += staged[x, j, 0] + z * (staged[x, j, 1] + z * staged[x, j, 2])
        for j in range(GROUP):
            if (first + j < k) & (row < n):
                c = uint32(cuda.blockIdx.y * k + first + j)
                before = shares[c, row] if counted else zero
                shares[c, row] = before + totals[j] + constants[mixture, uint32(first + j)]
    if row < n:
        _normalise(row, k, weights, hard, shares, densities, labels)
