"""A tile of 128 rows by 32 columns in shared memory, which a block of four warps shares.

Each warp meets the rows with prototypes of its own, and each lane owns four rows. The tile is
transposed, so a lane's four numbers of one column are a 128-bit load.
"""

from numpy import int32, ndarray, uint32

from gpuclust.kernels.cuda.launch import cuda, device_function

THREADS = ROWS = 128
WARPS = 4
OWN_ROWS = 4
SLAB = 32  # columns
# Four floats of padding keep the alignment and spread the transposed stores over the banks.
TILE = (SLAB, ROWS + 4)
_ACROSS = 8  # threads that load adjacent columns: one sector of memory, so a small d wastes little
_DOWN = THREADS // _ACROSS


@device_function
def at_most(index: int, limit: int) -> uint32:
    """In 32 bits, since Numba would compare signed with unsigned 64-bit integers as float64."""
    return uint32(min(int32(index), int32(limit)))


@device_function
def lane_index() -> uint32:
    return uint32(cuda.threadIdx.x & 31)


@device_function
def warp_index() -> uint32:
    """Within the block."""
    return uint32(cuda.threadIdx.x >> 5)


@device_function
def stage_rows(
    numbers: ndarray, rows: ndarray, start: uint32, frame: ndarray, framed: bool, tile: ndarray
) -> None:
    """Load the `rows`, from column `start` on. Call it between two barriers.

    If `framed`, it gets (x - origin) * stretch, which are the first two rows of `frame`.
    """
    y = uint32(cuda.threadIdx.x >> 3)
    x = uint32(cuda.threadIdx.x & 7)
    width = at_most(numbers.shape[1] - start, SLAB)
    while x < width:
        column = uint32(start + x)
        for i in range(ROWS // _DOWN):
            place = uint32(y + _DOWN * i)
            value = numbers[rows[place], column]
            if framed:
                value = (value - frame[0, column]) * frame[1, column]
            tile[x, place] = value
        x = uint32(x + _ACROSS)
