"""Rows centred, scaled and rounded, with what it takes to bound distances by their products.

Let D be the squared distance of rows x and y as direct differences compute it, times the squared
scale. Let p be the product of their sketches, summed in float32 in any order. Then

    (floor[x] + floor[y] - 2 p) / stretch <= D <= (ceiling[x] + ceiling[y] - 2 p) * stretch.

docs/kernels.md has the proof. The bounds hold for every centre and scale. A row that does not
fit is clipped, which makes no distance longer: it keeps a close floor, and has no ceiling.
"""

import math

from numpy import float32, int32, ndarray, uint32

from gpuclust.kernels.cuda.launch import cuda, device_function, kernel
from gpuclust.kernels.cuda.minimum import ALL_LANES
from gpuclust.kernels.formulas import CENTROIDS, SPREADS

THREADS = 256
LANES = 8  # that share a row, and so read and write whole sectors
ROWS_PER_BLOCK = THREADS // LANES

# The rows of `facts`. An error bounds the distance from a sketch to its row, once that is clipped.
FLOOR, CEILING, ERROR, MASS = range(4)

ETA = 2.0**-9  # the share of a squared distance that is given up to keep the two errors apart
TINY = 2.0**-62  # its square is more than float32 can lose near zero
_LARGEST = 2.0**40
_LARGEST_HALF = 2.0**15
_LEAST_HALF = 2.0**-14  # subnormals become zeros here, so no hardware needs to keep them
_LARGEST_SPREAD = 2.0**100


def stretch(depth: int) -> float:
    """The factor in the bounds, for sketches of that many columns."""
    return 1 + 2 * ETA + depth * 2.0**-22


@device_function
def product_slack(depth: int) -> float32:
    """The product form errs by at most this share of the two squared norms."""
    return float32(int32(5 * depth + 32)) * float32(2.0**-24)


@device_function
def _rounded(value: float32, half: int) -> float32:
    """For a half sketch, made a number that float16 holds exactly."""
    if not half:
        return value
    if abs(value) < float32(_LEAST_HALF):
        return float32(0)
    # Veltkamp's split drops 13 of 24 bits. The product is exact, so fusing it changes nothing.
    spread = value + value * float32(2.0**13)
    return spread - (spread - value)


@kernel("real[:,:] real[:] int32 int32[:] real[:] real real int32 float32[:,:] float32[:,:]")
def sketch_rows(
    values: ndarray,
    masses: ndarray,
    formula: int,
    slots: ndarray,
    centre: ndarray,
    scale: float,
    underflow: float,
    half: int,
    sketch: ndarray,
    facts: ndarray,
) -> None:
    """Eight lanes own one row. Extra rows repeat the last, and extra columns are 0."""
    real = values.dtype.type
    thread = uint32(cuda.threadIdx.x)
    at = uint32(uint32(cuda.blockIdx.x) * ROWS_PER_BLOCK + (thread >> 3))
    row = uint32(slots[uint32(min(int32(at), int32(slots.shape[0] - 1)))])
    depth = uint32(sketch.shape[1])
    largest = real(_LARGEST_HALF) if half else real(_LARGEST)
    norm = float32(0)
    error = float32(0)
    beyond = float32(0)  # infinite once a number is clipped
    c = uint32(thread & 7)
    while (c < depth) & (at < sketch.shape[0]):
        stored = float32(0)
        if c < centre.shape[0]:
            if formula >= CENTROIDS:
                anchor = (values[row, uint32(2 * c)] - centre[c]) * scale
                offset = values[row, uint32(2 * c + 1)] * scale
            else:
                anchor = (values[row, c] - centre[c]) * scale
                offset = real(0)
            clipped = real(max(-largest, min(anchor + offset, largest)))
            beyond = beyond if abs(clipped) < largest else float32(math.inf)
            stored = _rounded(float32(clipped), half)
            loss = abs(clipped - real(stored))
            loss += real(2.0**-22) * (abs(clipped) + abs(offset)) + real(TINY) + underflow
            norm += stored * stored
            error += float32(loss) * float32(loss)
        sketch[at, c] = stored
        c = uint32(c + LANES)
    for level in range(3):
        norm += cuda.shfl_xor_sync(ALL_LANES, norm, 1 << level)
        error += cuda.shfl_xor_sync(ALL_LANES, error, 1 << level)
        beyond += cuda.shfl_xor_sync(ALL_LANES, beyond, 1 << level)

    if (thread & 7 == 0) & (at < sketch.shape[0]):
        if formula == SPREADS:
            norm += min(float32(masses[row] * scale * scale), float32(_LARGEST_SPREAD))
        margin = product_slack(depth) * norm + float32(3 / ETA) * error
        facts[FLOOR, at] = norm - margin
        facts[CEILING, at] = norm + margin + beyond
        facts[ERROR, at] = math.sqrt(error)
        facts[MASS, at] = float32(masses[row]) if formula == CENTROIDS else float32(0.5)
