"""Passes of EM on Numba CUDA kernels: for numbers, two launches a block and one wait a pass."""

from typing import Any, NamedTuple

import numpy as np

from gpuclust.kernels.cuda import expectation, moments
from gpuclust.ops.cuda import CudaOps
from gpuclust.ops.mixture.blocks import BlockSweep, Models
from gpuclust.ops.mixture.contract import Rows
from gpuclust.ops.records import Array

_SLICES = 256  # of a block: enough to fill a GPU, and each short enough to sum in float32
_LEAST_SLICE = 64  # rows
_SEGMENT = 256  # entries of one outcome that a thread adds up


class Sparse(NamedTuple):
    """CSR on the device."""

    values: Array
    pointers: Array
    indices: Array


class CudaSweep(BlockSweep):
    ops: CudaOps

    def __init__(self, rows: Rows, ops: Any) -> None:
        super().__init__(rows, ops)
        self._cells = ops.block_cells // 4  # of a block's responsibilities and numbers
        self._step = 0
        self._counts: dict[int, list[Sparse]] = {}  # by the block's first row

    def _block_rows(self, models: Models) -> int:
        """Fixed by the first batch, which is the largest, so that the counts are uploaded once."""
        (m, k), d = models.constants.shape, self.rows.numbers.shape[1]
        if self._step * m * k > self._cells or not self._step:
            self._step, self._counts = self._cells // (m * k + d), {}
        return self._step

    def _expect(self, span: slice, models: Models, hard: bool) -> tuple[Array, Array, Array]:
        ops, xp, weights = self.ops, self.ops.xp, self._weights[span]
        (m, k), count, d = models.constants.shape, weights.shape[0], self.rows.numbers.shape[1]
        if models.table is None:
            shares = ops.empty((m * k, count), weights)
        else:
            shares = ops.upload(self._product(self._sparse(span)[0], models.table).T)
        densities = ops.empty((m, count), weights)
        labels = xp.empty((m, count), dtype=xp.int32, device=ops.device)
        # A kernel takes no empty array, so others stand in where there are no numbers.
        panel = ops.upload(self.rows.numbers[span, :].T) if d else densities
        anchors = models.anchors if d else xp.reshape(weights[:1], (1, 1, 1))
        common = models.constants, weights, hard, shares, densities, labels
        if models.whitening is not None:
            ops.gpu.launch(
                expectation.expect_whitened, (-(-count // (2 * expectation.THREADS)), m),
                expectation.THREADS, panel, anchors, models.whitening, *common,
            )  # fmt: skip
        else:
            ops.gpu.launch(
                expectation.expect_columns, (-(-count // expectation.THREADS), m),
                expectation.THREADS, panel, d, anchors, models.terms if d else anchors,
                models.table is not None, *common,
            )  # fmt: skip
        return shares, densities, labels

    def _powers(self, span: slice, models: Models, shares: Array) -> Array:
        xp, numbers, full = self.ops.xp, self.rows.numbers[span, :], models.whitening is not None
        (components, count), d = shares.shape, numbers.shape[1]
        height = d + 1 if full else 3
        slices = max(
            1, min(_SLICES, count // _LEAST_SLICE, self._cells // (components * height * d))
        )
        shape, bands = (slices, components, height, d), -(-d // moments.BAND)
        parts = xp.zeros(shape, dtype=numbers.dtype, device=self.ops.device)
        threads = slices * components * (32 * bands * (bands + 1) // 2 if full else d)
        self.ops.gpu.launch(
            moments.sum_products if full else moments.sum_columns,
            (-(-threads // moments.THREADS),), moments.THREADS, numbers, models.anchors, shares,
            -(-count // slices), parts,
        )  # fmt: skip
        return xp.sum(parts, axis=0, dtype=xp.float64)

    def _tallies(self, span: slice, shares: Array) -> Array:
        _, segments, outcomes = self._sparse(span)
        tallies = self._product(outcomes, self._product(segments, self.ops.upload(shares.T)))
        return self.ops.xp.astype(tallies, self.ops.xp.float64, copy=False)

    def _product(self, sparse: Sparse, dense: Array) -> Array:
        shape = sparse.pointers.shape[0] - 1, dense.shape[1]
        out, blocks = self.ops.empty(shape, dense), -(-shape[0] * shape[1] // moments.THREADS)
        self.ops.gpu.launch(moments.sparse_product, (blocks,), moments.THREADS, *sparse, dense, out)
        return out

    def _sparse(self, span: slice) -> list[Sparse]:
        """A block's counts by row, and by segment of an outcome; then each outcome's segments.

        Two products then tally the outcomes in a fixed order, with no atomics and no long loop.
        """
        if span.start not in self._counts:
            rows = self.rows.counts[span]
            columns = rows.tocsc()
            cuts = np.union1d(columns.indptr, np.arange(0, rows.nnz, _SEGMENT))
            matrices = (
                (rows.data, rows.indptr, rows.indices),
                (columns.data, np.append(cuts, rows.nnz), columns.indices),
                (np.ones(len(cuts)), np.searchsorted(cuts, columns.indptr), np.arange(len(cuts))),
            )
            self._counts[span.start] = [
                Sparse(  # one more entry, so that no array is empty
                    self.upload(np.append(values, 0)),
                    self.ops.upload(pointers.astype(np.int64)),
                    self.ops.upload(np.append(indices, 0).astype(np.int32)),
                )
                for values, pointers, indices in matrices
            ]
        return self._counts[span.start]
