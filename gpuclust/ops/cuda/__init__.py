"""The primitives on Numba CUDA kernels."""

import math
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import cached_property

import numpy as np

from gpuclust.kernels.cuda import reduce, tile
from gpuclust.ops.gpu import Gpu
from gpuclust.ops.plan import blocks, shares_of
from gpuclust.ops.portable import Ops
from gpuclust.ops.records import Array, Points

_MOST_BLOCK_CELLS = 1 << 26
_LEAST_BLOCK_CELLS = 1 << 12
_BYTES_PER_BLOCK_CELL = 32  # with the temporary arrays around a block
_BYTES_PER_ROW = 128


class CudaOps(Ops):
    block_bytes = 1 << 28

    _package = "cuda"
    _prefix = "Cuda"

    def __init__(self, gpu: Gpu) -> None:
        self.gpu = gpu
        self.xp = gpu.xp
        self.device = gpu.device
        self.name = f"cuda:{gpu.index}"
        self.device_argument = self.name

    @cached_property
    def block_cells(self) -> int:  # type: ignore[override]
        """Fewer on a GPU that is nearly full when the first block is wanted."""
        fitting = self.gpu.free_memory() // _BYTES_PER_BLOCK_CELL
        return min(max(fitting, _LEAST_BLOCK_CELLS), _MOST_BLOCK_CELLS)

    def upload(self, array: Array) -> Array:
        return self.gpu.upload(array)

    def download(self, *arrays: Array) -> list[np.ndarray]:
        return self.gpu.download(*arrays)

    def activate(self) -> AbstractContextManager[None]:
        return self.gpu.activate()

    def second_stream(self) -> Callable[[], AbstractContextManager[None]]:
        return self.gpu.beside

    def free_memory(self) -> float:
        return self.gpu.free_memory()

    free_gpu_memory = free_memory

    def scratch_bytes(self, n: int, itemsize: int, searched_columns: int = 0, k: int = 1) -> int:
        from gpuclust.ops.cuda.neighbours import search_bytes

        least_blocks = _LEAST_BLOCK_CELLS * _BYTES_PER_BLOCK_CELL
        return least_blocks + n * _BYTES_PER_ROW + search_bytes(n, searched_columns, k, itemsize)

    def pairwise(self, x: Points, y: Points, out: Array) -> None:
        tiles = blocks(len(x), tile.ROWS) * blocks(len(y), tile.COLUMNS)
        self.gpu.launch(
            tile.pairwise, (tiles,), tile.THREADS, x.values, x.masses, y.values, y.masses,
            x.weights, x.p, x.exponent, x.unit, out, variant=int(x.formula),
        )  # fmt: skip


class Total:
    """The sum over the second axis of arrays (count, terms, ...), which may differ in terms.

    It is float64, in two stages: many threads on the GPU, and their few results on the host.
    """

    def __init__(self, ops: CudaOps) -> None:
        self.ops = ops
        self.parts: Array | None = None

    def add(self, values: Array) -> None:
        ops = self.ops
        xp = self.ops.xp
        count, terms, *cell = values.shape
        if self.parts is None:
            shape = count, shares_of(terms, count * math.prod(cell)), *cell
            self.parts = xp.zeros(shape, dtype=xp.float64, device=ops.device)
        grid = (-(-math.prod(self.parts.shape) // reduce.THREADS),)
        flat = (xp.reshape(array, (count, -1)) for array in (values, self.parts))
        ops.gpu.launch(reduce.add_up, grid, reduce.THREADS, *flat)

    def download(self, *others: "Total") -> list[np.ndarray]:
        """This sum and the others, in one wait. One to which nothing was added is empty."""
        totals = self, *others
        found = iter(self.ops.download(*(own.parts for own in totals if own.parts is not None)))
        return [np.empty(0) if own.parts is None else next(found).sum(axis=1) for own in totals]
