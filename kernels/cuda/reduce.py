"""Long reductions by many blocks. Each thread takes a stride, and the host finishes their results.

CuPy's own launch a handful of blocks where the result is small.
"""

from numpy import float64, ndarray, uint32, uint64

from gpuclust.kernels.cuda.launch import cuda, kernel

THREADS = 128


@kernel("real[:,:] float64[:,:]")
def add_up(values: ndarray, totals: ndarray) -> None:
    """Add `values[i, j::stride]` to `totals[i, j]`, in float64. The stride is its width."""
    thread = uint64(cuda.grid(1))
    stride = uint64(totals.shape[1])
    i = uint32(thread // stride)
    j = uint64(thread % stride)
    if i < totals.shape[0]:
        total = totals[i, j]
        for term in range(uint32((uint64(values.shape[1]) - j + stride - uint64(1)) // stride)):
            total += float64(values[i, j + uint64(term) * stride])
        totals[i, j] = total
