"""Small kernels with faults to choose from. The variant `SOUND` of each has none."""

import math

import numpy as np

from gpuclust.kernels.cuda.launch import cuda, device_function, kernel

THREADS = 64
ALL_LANES = 0xFFFFFFFF

(
    SOUND,
    NO_BARRIER_BEFORE_READ,
    NO_BARRIER_BEFORE_REUSE,
    NO_BARRIER_OVER_GLOBAL,
    BLOCKS_OVERLAP,
    UNINITIALISED,
    RETURN_BEFORE_BARRIER,
    BARRIER_IN_BRANCH,
    PAST_THE_END,
    PAST_THE_ROW,
    PAST_SHARED,
    PAST_LOCAL,
    NEGATIVE_INDEX,
    SHUFFLE_IN_BRANCH,
    SHUFFLE_AFTER_RETURN,
    LANE_OUTSIDE_MASK,
    NO_SYNCWARP,
    ACROSS_WARPS,
    SYNCWARP_IN_BRANCH,
    FLOAT64_LEAK,
    ON_THE_STACK,
    TOO_MUCH_SHARED,
) = FAULTS = range(22)


@kernel("real[:,:] real[:,:]", variants=FAULTS)
def add_mirror_image(fault):
    """`out[i] = rows[i, ::-1] + rows[i]`, through shared memory. One block owns one row."""

    def body(rows, out):
        tile = cuda.shared.array(THREADS, rows.dtype, alignment=16)
        row, thread = cuda.blockIdx.x, cuda.threadIdx.x
        if fault == RETURN_BEFORE_BARRIER and thread == 40:
            return
        if fault != UNINITIALISED or thread != 5:
            tile[thread] = rows[row, thread]
        if fault == BARRIER_IN_BRANCH and thread < 32:  # noqa: SIM114
            cuda.syncthreads()
        elif fault != NO_BARRIER_BEFORE_READ:
            cuda.syncthreads()
        mirrored = tile[THREADS - 1 - thread]
        if fault != NO_BARRIER_BEFORE_REUSE:
            cuda.syncthreads()
        tile[thread] = mirrored
        cuda.syncthreads()
        out[0 if fault == BLOCKS_OVERLAP else row, thread] = mirrored + tile[THREADS - 1 - thread]

    return body


@kernel("real[:] int32", variants=FAULTS)
def rotate_in_place(fault):
    """Rotate global memory left by one place a step, in a single block."""

    def body(values, steps):
        thread = cuda.threadIdx.x
        for _ in range(steps):
            neighbour = values[(thread + 1) % cuda.blockDim.x]
            if fault != NO_BARRIER_OVER_GLOBAL:
                cuda.syncthreads()
            values[thread] = neighbour
            cuda.syncthreads()

    return body


@kernel("real[:]", variants=FAULTS)
def swap_neighbours(fault):
    """Swap values between neighbouring lanes, with only a syncwarp between reads and writes."""

    def body(values):
        thread = cuda.threadIdx.x
        other = values[thread ^ (32 if fault == ACROSS_WARPS else 1)]
        if fault == SYNCWARP_IN_BRANCH and thread & 1:
            cuda.syncthreads()
        if fault != NO_SYNCWARP:
            cuda.syncwarp()
        values[thread] = other

    return body


@device_function
def element(values, index):
    return values[index], index


@kernel("real[:,:] real[:]", variants=FAULTS)
def copy_first_row(fault):
    """Copy a row by way of shared and local memory, reading through a helper."""

    def body(rows, out):
        tile = cuda.shared.array(THREADS, rows.dtype)
        own = cuda.local.array(1, rows.dtype)
        thread = cuda.threadIdx.x
        value = rows[0, thread + (fault == PAST_THE_ROW)]
        tile[THREADS if fault == PAST_SHARED else thread] = value
        own[0] = element(tile, thread - (fault == NEGATIVE_INDEX))[0]
        out[thread + (fault == PAST_THE_END)] = own[int(fault == PAST_LOCAL)]

    return body


@kernel("real[:] real[:] int32[:]", variants=FAULTS)
def warp_minimum(fault):
    """The least value of each warp, for all its lanes, and the sum of its thread numbers."""

    def body(values, least, totals):
        thread = cuda.threadIdx.x
        if fault == SHUFFLE_AFTER_RETURN and thread >= 50:
            return
        mask = 0xFFFF if fault == LANE_OUTSIDE_MASK else ALL_LANES
        value, total = values[thread], np.int32(thread)
        for step in range(5):
            if fault != SHUFFLE_IN_BRANCH or thread & 1:
                value = min(value, cuda.shfl_xor_sync(mask, value, 16 >> step))
            total = np.int32(total + cuda.shfl_down_sync(mask, total, 16 >> step))
        least[thread] = value
        if thread % 32 == 0:
            totals[thread // 32] = total

    return body


@kernel("real[:] real[:,:] real")
def apply_functions(values, out, power):
    """Each function of `math` that our kernels use, on a grid of one block for each value."""
    index = cuda.blockIdx.y * cuda.gridDim.x + cuda.blockIdx.x
    value = values[index]
    out[0, index] = math.sqrt(abs(value))
    out[1, index] = math.pow(math.fabs(value), power)
    out[2, index] = abs(value) ** power
    out[3, index] = max(value, power)
    out[4, index] = math.isnan(math.sqrt(value))


@kernel("real[:] int32", variants=FAULTS)
def scale(fault):
    """Scale values that have passed through a local and a shared array."""
    shared_length = 13_000 if fault == TOO_MUCH_SHARED else 256

    def body(values, position):
        tile = cuda.shared.array(shared_length, values.dtype)
        own = cuda.local.array(256, values.dtype)
        thread = cuda.threadIdx.x
        for slot in range(position if fault == ON_THE_STACK else 4):
            own[slot] = values[thread + slot]
        tile[thread] = own[thread if fault == ON_THE_STACK else 3]
        cuda.syncthreads()
        if fault == FLOAT64_LEAK:
            values[thread] = 0.3 * tile[position]
        else:
            values[thread] = values.dtype.type(0.3) * tile[position]

    return body
