"""The primitives of Lloyd's algorithm: `contract`, and a version for each back end."""

import scipy.sparse

from gpuclust.ops.contract import Ops
from gpuclust.ops.cpu import CpuOps
from gpuclust.ops.partition.contract import Assignment, Table
from gpuclust.ops.partition.cpu import CpuAssignment
from gpuclust.ops.partition.portable import PortableAssignment
from gpuclust.ops.partition.sparse import SparseAssignment
from gpuclust.ops.portable import PortableOps


def new_assignment(table: Table, ops: Ops) -> Assignment:
    if scipy.sparse.issparse(table.numbers):
        return SparseAssignment(table, ops)
    if isinstance(ops, CpuOps):
        return CpuAssignment(table, ops)
    if isinstance(ops, PortableOps):
        return PortableAssignment(table, ops)
    from gpuclust.ops.partition.cuda import CudaAssignment

    return CudaAssignment(table, ops)
