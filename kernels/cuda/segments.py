"""Sums over segments of rows. Unlike a parallel scan, no segment's rounding reaches another."""

from numpy import int32, ndarray, uint32

from gpuclust.kernels.cuda.launch import cuda, kernel
from gpuclust.kernels.cuda.shuffles import lane_sum

THREADS = 32


@kernel("real[:,:] int32[:] real[:,:]")
def sum_segments(values: ndarray, edges: ndarray, sums: ndarray) -> None:
    """`sums[i, s]` is that of `values[i, edges[s]:edges[s + 1]]`. A warp owns one."""
    block = uint32(cuda.blockIdx.x)
    count = uint32(sums.shape[1])
    row = uint32(block // count)
    segment = uint32(block % count)
    total = values.dtype.type(0)
    for at in range(edges[segment] + int32(cuda.threadIdx.x), edges[uint32(segment + 1)], THREADS):
        total += values[row, uint32(at)]
    total = lane_sum(total, 0, 5)
    if cuda.threadIdx.x == 0:
        sums[row, segment] = total
