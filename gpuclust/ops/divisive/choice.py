"""The primitives of splitting that go with a back end."""

from gpuclust.ops.contract import Ops
from gpuclust.ops.cpu import CpuOps
from gpuclust.ops.divisive.contract import Splits
from gpuclust.ops.divisive.cpu import CpuSplits
from gpuclust.ops.divisive.portable import PortableSplits
from gpuclust.ops.portable import PortableOps


def splits_on(ops: Ops) -> Splits:
    if isinstance(ops, CpuOps):
        return CpuSplits(ops)
    if isinstance(ops, PortableOps):
        return PortableSplits(ops)
    from gpuclust.ops.divisive.cuda import CudaSplits

    return CudaSplits(ops)
