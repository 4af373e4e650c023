"""The tally that goes with a back end."""

from gpuclust.ops.contract import Ops
from gpuclust.ops.cpu import CpuOps
from gpuclust.ops.portable import PortableOps
from gpuclust.ops.scores.contract import Tally
from gpuclust.ops.scores.cpu import CpuTally
from gpuclust.ops.scores.portable import PortableTally


def tally_type(ops: Ops) -> type[Tally]:
    if isinstance(ops, CpuOps):
        return CpuTally
    if isinstance(ops, PortableOps):
        return PortableTally
    from gpuclust.ops.scores.cuda import CudaTally

    return CudaTally
