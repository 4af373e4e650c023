"""The members that go with a back end."""

from gpuclust.ops.contract import Ops
from gpuclust.ops.cpu import CpuOps
from gpuclust.ops.members.contract import Members
from gpuclust.ops.members.cpu import CpuMembers
from gpuclust.ops.members.portable import PortableMembers
from gpuclust.ops.portable import PortableOps


def members_type(ops: Ops) -> type[Members]:
    if isinstance(ops, CpuOps):
        return CpuMembers
    if isinstance(ops, PortableOps):
        return PortableMembers
    from gpuclust.ops.members.cuda import CudaMembers

    return CudaMembers
