"""The E step: scores, their log-sum-exp and the responsibilities, in one kernel.

The grid is tiles of rows (see `row_tile`) by mixtures. Each warp scores the tile under every fourth
component, whose parameters it brings to shared memory. Then each thread normalises one row.
"""

import math

from numpy import int32, ndarray, uint32

from gpuclust.kernels.cuda.launch import Function, cuda, device_function, kernel
from gpuclust.kernels.cuda.row_tile import (
    OWN_ROWS,
    ROWS,
    SLAB,
    TILE,
    WARPS,
    at_most,
    lane_index,
    stage_rows,
    warp_index,
)

COLUMNS, WHITENED = range(2)  # variants: a parabola for each column, or a triangle for all
SOFT, HARD, GIVEN = range(3)  # how a row is shared among the components
_BAND = 8  # whitened coordinates of a row that a lane builds at a time
# For each column a warp keeps a band of the triangle, or three terms, and then the anchor's parts.
_ANCHOR = _BAND
_LOST = _BAND + 1
_PARAMETERS = (WARPS, SLAB, _BAND + 4)
_COORDINATES = (OWN_ROWS, _BAND)


@device_function
def _stage_component(
    variant: int, anchors: ndarray, factors: ndarray, c: uint32, top: uint32, start: uint32,
    parameters: ndarray,
) -> None:  # fmt: skip
    """A lane loads one column: its terms, or the triangle's rows from `top` on, and then zeros."""
    warp = warp_index()
    lane = lane_index()
    d = int32(anchors.shape[2])
    column = at_most(start + lane, d - 1)
    cuda.syncwarp()
    if variant == WHITENED:
        for j in range(_BAND):
            factor = factors[c, at_most(top + j, d - 1), column]
            parameters[warp, lane, j] = factor if int32(top + j) < d else factors.dtype.type(0)
    else:
        for power in range(3):
            parameters[warp, lane, power] = factors[c, column, power]
    parameters[warp, lane, _ANCHOR] = anchors[0, c, column]
    parameters[warp, lane, _LOST] = anchors[1, c, column]
    cuda.syncwarp()


@device_function
def _add_columns(
    variant: int, tile: ndarray, parameters: ndarray, width: uint32, totals: ndarray
) -> None:
    """To the whitened coordinates of a lane's rows, or else to their scores in `totals[:, 0]`."""
    warp, lane = warp_index(), lane_index()
    x = uint32(0)
    while x < width:
        anchor, lost = parameters[warp, x, _ANCHOR], parameters[warp, x, _LOST]
        for i in range(OWN_ROWS):
            z = (tile[x, uint32(OWN_ROWS * lane + i)] - anchor) - lost
            if variant == WHITENED:
                for j in range(_BAND):
                    totals[i, j] += z * parameters[warp, x, j]
            else:
                slope = parameters[warp, x, 1] + z * parameters[warp, x, 2]
                term = parameters[warp, x, 0] + z * slope
                totals[i, 0] += totals.dtype.type(0) if math.isnan(z) else term
        x = uint32(x + 1)


@device_function
def _normalise(
    row: uint32, k: int, weight: float, hard: bool, shares: ndarray
) -> tuple[int32, float]:
    """Turn one row's scores into responsibilities. Returns its label and its log-density."""
    real = shares.dtype.type
    # Scores stop at `lowest`, so that their differences stay finite.
    lowest = real(-1e37)
    zero = real(0)
    top = uint32(cuda.blockIdx.y * k)
    best = lowest
    label = int32(0)
    mass = zero
    for c in range(k):
        score = max(shares[uint32(top + c), row], lowest)
        ratio = math.exp(-abs(score - best))
        mass = mass * ratio + real(1) if score > best else mass + ratio
        if score > best:
            best = score
            label = int32(c)
    scale = weight / mass
    for c in range(k):
        gap = max(shares[uint32(top + c), row], lowest) - best
        # What float64 could not add to 1 is 0, and the M step skips it.
        share = math.exp(gap) * scale if gap > real(-36) else zero
        if hard:
            share = weight if c == label else zero
        shares[uint32(top + c), row] = share
    return label, best if hard else best + math.log(mass)


@kernel(
    "real[:,:] int32 real[:,:,:] real[:,:,:] real[:,:] int32 real[:] int32 real[:,:] int32[:,:]",
    (COLUMNS, WHITENED),
)
def expect(variant: int) -> Function:
    def expect(
        numbers: ndarray, d: int, anchors: ndarray, factors: ndarray, constants: ndarray,
        counted: int, weights: ndarray, sharing: int, shares: ndarray, labels: ndarray,
    ) -> None:  # fmt: skip
        """Fill `shares` with m k rows of responsibilities and m of log-densities, all weighted.

        If `counted`, it starts with the scores of the rows' counts. The `labels` (m, rows) are
        written too, unless they are GIVEN, in one row for all mixtures.
        """
        tile = cuda.shared.array(TILE, numbers.dtype, alignment=16)
        parameters = cuda.shared.array(_PARAMETERS, numbers.dtype, alignment=16)
        rows = cuda.shared.array(ROWS, uint32)
        totals = cuda.local.array(_COORDINATES, numbers.dtype)
        scores = cuda.local.array(OWN_ROWS, numbers.dtype)
        m, k = constants.shape
        n = int32(weights.shape[0])
        zero = numbers.dtype.type(0)
        mixture = uint32(cuda.blockIdx.y)
        first_row = uint32(cuda.blockIdx.x * ROWS)
        warp, lane = warp_index(), lane_index()
        # A lane's rows lie 32 apart, so that the warp writes adjacent scores.
        rows[uint32(OWN_ROWS * lane + warp)] = at_most(first_row + cuda.threadIdx.x, n - 1)

        staged = int32(-1)  # the first column in the tile: up to 32 columns are loaded only once
        for first in range(0, 0 if sharing == GIVEN else k, WARPS):
            own = at_most(first + warp, k - 1)
            is_busy = first + warp < k
            c = uint32(mixture * uint32(k) + own)
            for i in range(OWN_ROWS):
                scores[i] = zero
            for top in range(0, d if variant == WHITENED else 1, _BAND):
                for i in range(OWN_ROWS):
                    for j in range(_BAND):
                        totals[i, j] = zero
                stop = min(top + _BAND, d) if variant == WHITENED else d  # the triangle ends there
                for start in range(0, stop, SLAB):
                    if start != staged:
                        cuda.syncthreads()
                        stage_rows(numbers, rows, uint32(start), numbers, False, tile)
                        cuda.syncthreads()
                        staged = int32(start)
                    if is_busy:
                        _stage_component(
                            variant, anchors, factors, c, uint32(top), uint32(start), parameters
                        )
                        _add_columns(variant, tile, parameters, at_most(stop - start, SLAB), totals)
                for i in range(OWN_ROWS):
                    if variant == WHITENED:
                        for j in range(_BAND):
                            scores[i] += totals[i, j] * totals[i, j]
                    else:
                        scores[i] = totals[i, 0]
            for i in range(OWN_ROWS):
                row = uint32(first_row + lane + 32 * i)
                if is_busy & (int32(row) < n):
                    score = (
                        numbers.dtype.type(-0.5) * scores[i] if variant == WHITENED else scores[i]
                    )
                    before = shares[c, row] if counted else zero
                    shares[c, row] = before + score + constants[mixture, own]

        cuda.syncthreads()
        row = uint32(first_row + cuda.threadIdx.x)
        density = zero
        if int32(row) >= n:
            return
        if sharing == GIVEN:
            for each in range(k):
                share = weights[row] if each == labels[0, row] else zero
                shares[uint32(mixture * k + each), row] = share
        else:
            labels[mixture, row], density = _normalise(
                row, k, weights[row], sharing == HARD, shares
            )
        shares[uint32(m * k + mixture), row] = weights[row] * density

    return expect
