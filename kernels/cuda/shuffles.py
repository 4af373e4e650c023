"""Sums among the lanes of a warp, in a fixed order."""

from gpuclust.kernels.cuda.launch import cuda, device_function
from gpuclust.kernels.cuda.minimum import ALL_LANES


@device_function
def lane_sum(value: float, low: int, high: int) -> float:
    """Over the lanes whose numbers differ only in the bits from `low` up to `high`, in all."""
    for level in range(low, high):
        value += cuda.shfl_xor_sync(ALL_LANES, value, 1 << level)
    return value
