"""The primitives on Numba CPU kernels."""

from typing import TYPE_CHECKING, Any

import array_api_compat.numpy
import numpy as np

from gpuclust.kernels.cpu import panels
from gpuclust.kernels.cpu.memory import aligned, frozen
from gpuclust.kernels.cpu.threads import for_ranges
from gpuclust.ops.host import free_host_memory
from gpuclust.ops.plan import Extent, Workspace
from gpuclust.ops.portable import Ops
from gpuclust.ops.records import GONE, Array, Points
from gpuclust.ops.transfer import to_numpy

if TYPE_CHECKING:
    from gpuclust.ops.portable.partition import Assignment, DeviceTable

_BYTES_PER_ROW = 64  # labels, bounds, weights and the costs of a few candidates


class CpuOps(Ops):
    name = "cpu"
    xp = array_api_compat.numpy
    device = "cpu"
    block_cells = 1 << 22

    _package = "cpu"
    _prefix = "Cpu"

    def __init__(self) -> None:
        """There is only one host."""

    def assignment(self, table: "DeviceTable") -> "Assignment":
        if isinstance(table.numbers, np.ndarray):
            return super().assignment(table)
        return self._own("partition", "SparseAssignment")(table, self)

    def upload(self, array: Array) -> Array:
        return np.require(to_numpy(array), requirements=["C", "A"])

    def download(self, *arrays: Array) -> list[np.ndarray]:
        return [np.asarray(array) for array in arrays]

    def holds(self, array: Array) -> bool:
        return isinstance(array, np.ndarray)

    def free_memory(self) -> float:
        return free_host_memory()

    def working_bytes(self, workspace: Workspace, table: Extent) -> int:
        return table.rows * _BYTES_PER_ROW

    def pairwise(self, x: Points, y: Points, out: Array) -> None:
        columns, packed = pack(y, np.arange(len(y), dtype=np.int32))
        masses = y.masses[columns]

        def task(start: int, stop: int) -> None:
            panel_distances(x, slice(start, stop), packed, masses, out[start:stop])

        step = 16 * max(1, 4096 // len(y))
        for_ranges(task, len(x), step, len(x) * y.values.size)


def pack(points: Points, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The row numbers `columns`, padded to whole panels, and those panels."""
    columns = panels.padded(columns, panels.WIDTH)
    shape = len(columns), points.values.shape[1], panels.WIDTH
    packed = aligned(shape, points.values.dtype, np.empty)
    panels.pack(frozen(points.values), columns, packed)
    return columns, packed


def panel_distances(
    x: Points, rows: slice, packed: np.ndarray, masses: np.ndarray, out: np.ndarray
) -> None:
    real = out.dtype.type
    panels.pairwise(
        int(x.formula), frozen(x.values[rows]), x.masses[rows], packed, masses, x.weights,
        real(x.p), real(x.exponent), real(x.unit), np.empty(panels.WIDTH, real), out,
    )  # fmt: skip


def as_tuple(points: Points) -> tuple[Any, ...]:
    """The fields, for a kernel. Its numbers have the type of the values."""
    real = points.values.dtype.type
    return (
        int(points.formula), frozen(points.values), points.masses, points.weights,
        real(points.p), real(points.exponent), real(points.unit),
    )  # fmt: skip


def unsearched(shape: int | tuple[int, int], dtype: np.dtype) -> tuple[np.ndarray, np.ndarray]:
    """The values and the keys with which a search for the least begins."""
    return np.full(shape, np.inf, dtype), np.full(shape, GONE, np.int32)
