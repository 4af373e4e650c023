"""Float64 sums on a GPU, in two stages: many threads there, and their few results on the host."""

import math

import numpy as np

from gpuclust.kernels.cuda import reduce as kernels
from gpuclust.ops.cuda import CudaOps
from gpuclust.ops.extent import shares_of
from gpuclust.ops.records import Array


class Total:
    """The sum over the second axis of arrays (count, terms, ...), which may differ in terms."""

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
        grid = (-(-math.prod(self.parts.shape) // kernels.THREADS),)
        flat = (xp.reshape(array, (count, -1)) for array in (values, self.parts))
        ops.gpu.launch(kernels.add_up, grid, kernels.THREADS, *flat)

    def download(self, *others: "Total") -> list[np.ndarray]:
        """This sum and the others, in one wait. One to which nothing was added is empty."""
        totals = self, *others
        found = iter(self.ops.download(*(own.parts for own in totals if own.parts is not None)))
        return [np.empty(0) if own.parts is None else next(found).sum(axis=1) for own in totals]
