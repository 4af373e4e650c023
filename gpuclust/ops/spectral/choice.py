"""The search for neighbours that goes with a back end."""

from gpuclust.ops.contract import Ops
from gpuclust.ops.cpu import CpuOps
from gpuclust.ops.portable import PortableOps
from gpuclust.ops.spectral.cpu import CpuSearch
from gpuclust.ops.spectral.portable import PortableSearch


def neighbour_search(ops: Ops) -> PortableSearch:
    if isinstance(ops, CpuOps):
        return CpuSearch(ops)
    if isinstance(ops, PortableOps):
        return PortableSearch(ops)
    from gpuclust.ops.spectral.cuda import CudaSearch

    return CudaSearch(ops)
