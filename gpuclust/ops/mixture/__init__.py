"""The primitives of EM: `contract`, and a version for each back end."""

from gpuclust.ops.contract import Ops
from gpuclust.ops.cpu import CpuOps
from gpuclust.ops.mixture.contract import Rows, Sweep
from gpuclust.ops.mixture.cpu import CpuSweep
from gpuclust.ops.mixture.portable import PortableSweep
from gpuclust.ops.portable import PortableOps


def new_sweep(rows: Rows, ops: Ops) -> Sweep:
    if isinstance(ops, CpuOps):
        return CpuSweep(rows, ops)
    if isinstance(ops, PortableOps):
        return PortableSweep(rows, ops)
    from gpuclust.ops.mixture.cuda import CudaSweep

    return CudaSweep(rows, ops)
