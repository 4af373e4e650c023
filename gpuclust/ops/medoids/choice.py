"""The search for swaps that goes with a back end."""

from gpuclust.ops.contract import Ops
from gpuclust.ops.cpu import CpuOps
from gpuclust.ops.medoids.contract import SwapSearch
from gpuclust.ops.medoids.cpu import CpuSwapSearch
from gpuclust.ops.medoids.portable import PortableSwapSearch
from gpuclust.ops.portable import PortableOps
from gpuclust.ops.records import Array


def swap_search(matrix: Array, ops: Ops) -> SwapSearch:
    if isinstance(ops, CpuOps):
        return CpuSwapSearch(matrix, ops)
    if isinstance(ops, PortableOps):
        return PortableSwapSearch(matrix, ops)
    from gpuclust.ops.medoids.cuda import CudaSwapSearch

    return CudaSwapSearch(matrix, ops)
