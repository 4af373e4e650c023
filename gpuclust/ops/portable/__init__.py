"""The primitives in the array API alone: their contract, and the route for other devices.

Each class here is documented once. Its subclasses in `cpu` and `cuda` give the same results.
"""

import math
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from importlib import import_module
from typing import TYPE_CHECKING, Any

import array_api_compat as compat
import numpy as np

from gpuclust.ops.formulas import dissimilarities
from gpuclust.ops.plan import spans
from gpuclust.ops.records import Array, Points
from gpuclust.ops.transfer import to_numpy

if TYPE_CHECKING:
    from gpuclust.ops.plan import Extent, Workspace
    from gpuclust.ops.portable.agglomeration import Agglomeration, Members
    from gpuclust.ops.portable.density import Density
    from gpuclust.ops.portable.divisive import Splits
    from gpuclust.ops.portable.medoids import SwapSearch
    from gpuclust.ops.portable.mixture import MixtureRows, Sweep
    from gpuclust.ops.portable.neighbours import Search
    from gpuclust.ops.portable.partition import Assignment, DeviceTable
    from gpuclust.ops.portable.scores import Scoring


class Ops:
    """One back end on one device: its arrays, its memory, its distances and its primitives."""

    name: str  # where the work runs, for `device_` to report
    xp: Any
    device: Any
    device_argument = "cpu"  # the `device` with which a nested fit of host rows follows this one
    block_cells = 1 << 22  # a good number of distances to compute at a time
    block_bytes = 1 << 25  # a good size for a block of streamed rows

    _package = "portable"
    _prefix = ""  # of its classes' names

    def __init__(self, like: Array) -> None:
        self.xp = compat.array_namespace(like)
        self.device = compat.device(like)
        self.name = str(self.device)

    def search(self) -> "Search":
        """Nearest rows, and the minimum spanning tree."""
        return self._own("neighbours", "Search")(self)

    def density(self) -> "Density":
        """The rows that have many others near them, and how they connect."""
        return self._own("density", "Density")(self)

    def agglomeration(self) -> "Agglomeration":
        """Merges of clusters that are held as centroids or as a matrix."""
        return self._own("agglomeration", "Agglomeration")(self)

    def members(
        self,
        points: Points,
        shares: np.ndarray | None,
        starts: np.ndarray,
        slots: np.ndarray,
        cells: int,
    ) -> "Members":
        """Distances between clusters that are held as their points."""
        return self._own("agglomeration", "Members")(points, shares, starts, slots, cells, self)

    def splits(self) -> "Splits":
        """Splits of all clusters of one depth of a tree."""
        return self._own("divisive", "Splits")(self)

    def assignment(self, table: "DeviceTable") -> "Assignment":
        """Each row's cheapest prototype, and the clusters' sums."""
        return self._own("partition", "Assignment")(table, self)

    def swap_search(self, matrix: Array) -> "SwapSearch":
        """The gains of exchanging medoids."""
        return self._own("medoids", "SwapSearch")(matrix, self)

    def sweep(self, rows: "MixtureRows") -> "Sweep":
        """The E step, and the sums of the M step."""
        return self._own("mixture", "Sweep")(rows, self)

    def scoring(self) -> "Scoring":
        """Mean distances to given clusters, and the scatter about their centres."""
        return self._own("scores", "Scoring")(self)

    def _own(self, file: str, contract: str) -> Any:
        """This back end's version of a class. Its file, and so its kernels, load on first use."""
        module = import_module(f"gpuclust.ops.{self._package}.{file}")
        return getattr(module, self._prefix + contract)

    def upload(self, array: Array) -> Array:
        """The array on this device, C-contiguous. May be the array itself, so never write to it."""
        return self.xp.asarray(array, device=self.device)

    def download(self, *arrays: Array) -> list[np.ndarray]:
        """The arrays on the host, after one wait. With none, it only waits."""
        return [np.array(to_numpy(array)) for array in arrays]

    def holds(self, array: Array) -> bool:
        """Whether the array is on this side of the bus, so that `upload` need not move it."""
        return not isinstance(array, np.ndarray)

    def activate(self) -> AbstractContextManager[None]:
        """Make the device current in this thread, as `back_end` does."""
        return nullcontext()

    def second_stream(self) -> Callable[[], AbstractContextManager[None]]:
        """Makes contexts for another thread, whose copies overlap this one's kernels."""
        return nullcontext

    def full(self, count: int, value: float, like: Array) -> Array:
        return self.xp.full(count, value, dtype=like.dtype, device=self.device)

    def empty(self, shape: int | tuple[int, ...], like: Array) -> Array:
        return self.xp.empty(shape, dtype=like.dtype, device=self.device)

    def take(self, array: Array, indices: np.ndarray, axis: int = 0) -> Array:
        """By indices on the host."""
        return self.xp.take(array, self.upload(indices), axis=axis)

    def float_type(self, array: Array) -> np.dtype:
        """NumPy's type for an array of floats on the device."""
        return np.dtype("f4" if array.dtype == self.xp.float32 else "f8")

    def free_memory(self) -> float:
        """Bytes that can still be allocated on the device."""
        return math.inf  # the standard has no way to ask

    def free_gpu_memory(self) -> float:
        """The limit for what only a GPU has to hold. Elsewhere there is none."""
        return math.inf

    def working_bytes(self, workspace: "Workspace", table: "Extent") -> int:
        """What passes over a table need beside it."""
        return workspace(table)

    def scratch_bytes(self, n: int, itemsize: int, searched_columns: int = 0, k: int = 1) -> int:
        """What a GPU holds for n rows beside copies of them and their matrix.

        That is indices, the least blocks, and what a search for the k nearest needs.
        """
        return 0

    def pairwise(self, x: Points, y: Points, out: Array) -> None:
        """Fill the contiguous `out` with the distance from each row of x to each row of y."""
        for span in spans(len(x), self.block_cells // (len(y) * y.values.shape[1])):
            block = dissimilarities(x.rows(span.start, span.stop), y, self.xp)
            out[span, :] = x.unit * x.formula.distances(block, x.exponent, self.xp)
