"""Passes of EM on Numba CUDA kernels: for numbers, four launches a block and one wait a pass."""

from typing import NamedTuple

import numpy as np

from gpuclust.kernels.cuda import expectation, moments
from gpuclust.kernels.cuda.row_tile import ROWS, THREADS
from gpuclust.ops import plan
from gpuclust.ops.cuda import CudaOps, Total
from gpuclust.ops.plan import shares_of
from gpuclust.ops.portable.mixture import BatchSums, MixtureRows, Models, Sweep
from gpuclust.ops.records import Array


class Sparse(NamedTuple):
    """CSR on the device."""

    values: Array
    pointers: Array
    indices: Array


class Counts(NamedTuple):
    """Of a block. Two products tally its outcomes in a fixed order, with no long loop."""

    by_row: Sparse
    by_segment: Sparse  # a segment is some entries of one outcome
    segments: Sparse  # row g * outcomes + o picks the g-th share of the segments of outcome o


class CudaSweep(Sweep):
    ops: CudaOps

    def __init__(self, rows: MixtureRows, ops: CudaOps) -> None:
        super().__init__(rows, ops)
        self._step = len(rows)
        self._counts: dict[int, Counts] = {}  # by the block's first row

    def _block_rows(self, models: Models) -> int:
        """Set by the largest batch so far, so that the counts are seldom uploaded again."""
        m, k = models.constants.shape
        n, d = self.rows.numbers.shape
        step = plan.block_rows(n, d, m * k)
        if step < self._step:
            self._step = step
            self._counts.clear()
        return self._step

    def _totals(self, models: Models, hard: bool, labels: Array | None) -> BatchSums:
        m, k = models.constants.shape
        by_row = Total(self.ops)
        powers = Total(self.ops)
        tallies = Total(self.ops)
        for span in plan.spans(len(self.rows), self._block_rows(models)):
            shares = self._shares(span, models, self._weights[span], hard, labels)[0]
            by_row.add(shares)
            if models.anchors is not None:
                powers.add(self._powers(span, models, shares))
            if models.table is not None:
                tallies.add(self._tallies(span, shares[: m * k, :]))
            del shares  # before the next block's are allocated
        sums, found_powers, found_tallies = by_row.download(powers, tallies)
        return BatchSums(
            likelihoods=sums[m * k :],
            masses=sums[: m * k],
            powers=np.empty((m * k, 3, 0)) if models.anchors is None else found_powers[0],
            tallies=np.empty((0, m * k)) if models.table is None else found_tallies[0],
        )

    def _expect(self, span: slice, models: Models, hard: bool) -> tuple[Array, Array, Array]:
        m, k = models.constants.shape
        ones = self.ops.full(span.stop - span.start, 1, self._weights)
        shares, labels = self._shares(span, models, ones, hard, None)
        shares[: m * k, :] *= self._weights[span]
        return shares[: m * k, :], shares[m * k :, :], labels

    def _shares(
        self, span: slice, models: Models, weights: Array, hard: bool, given: Array | None
    ) -> tuple[Array, Array]:
        """The two results of `expectation.expect`."""
        ops = self.ops
        xp = self.ops.xp
        m, k = models.constants.shape
        count = weights.shape[0]
        d = self.rows.numbers.shape[1]
        shares = ops.empty((m * k + m, count), weights)
        if models.table is not None:
            shares[: m * k, :] = self._product(self._sparse(span).by_row, models.table).T
        if given is None:
            sharing = expectation.HARD if hard else expectation.SOFT
            labels = xp.empty((m, count), dtype=xp.int32, device=ops.device)
        else:
            sharing = expectation.GIVEN
            labels = xp.reshape(given[span], (1, count))
        correlated = models.whitening is not None
        numbers = self.rows.numbers[span, :]
        components = models.anchors, models.whitening if correlated else models.terms
        if not d:  # a kernel takes no empty array, so others stand in
            numbers = models.constants
            components = (xp.reshape(weights[:1], (1, 1, 1)),) * 2
        ops.gpu.launch(
            expectation.expect, (-(-count // ROWS), m), THREADS, numbers, d, *components,
            models.constants, models.table is not None, weights, sharing, shares, labels,
            variant=expectation.WHITENED if correlated else expectation.COLUMNS,
        )  # fmt: skip
        return shares, labels

    def _powers(self, span: slice, models: Models, shares: Array) -> Array:
        """Of each slice of the block, of shape (1, slices, ...)."""
        ops = self.ops
        numbers = self.rows.numbers[span, :]
        count, d = numbers.shape
        components = models.anchors.shape[1]
        correlated = models.whitening is not None
        slices = plan.slice_count(count, d, components, correlated)
        shape = slices, components, d + 1 if correlated else 3, d
        parts = ops.xp.zeros(shape, dtype=numbers.dtype, device=ops.device)
        threads = slices * plan.threads_of_a_slice(d, components, correlated)
        ops.gpu.launch(
            moments.sum_products if correlated else moments.sum_columns, (-(-threads // THREADS),),
            THREADS, numbers, models.anchors, shares, -(-count // slices), parts,
        )  # fmt: skip
        return parts[None, ...]

    def _tallies(self, span: slice, shares: Array) -> Array:
        """Of each share of the outcomes' segments, of shape (1, shares, outcomes, m k)."""
        counts = self._sparse(span)
        by_segment = self._product(counts.by_segment, self.ops.upload(shares.T))
        shape = 1, -1, self.rows.counts.shape[1], shares.shape[0]
        return self.ops.xp.reshape(self._product(counts.segments, by_segment), shape)

    def _product(self, sparse: Sparse, dense: Array) -> Array:
        shape = sparse.pointers.shape[0] - 1, dense.shape[1]
        out = self.ops.empty(shape, dense)
        blocks = -(-shape[0] * shape[1] // THREADS)
        self.ops.gpu.launch(moments.sparse_product, (blocks,), THREADS, *sparse, dense, out)
        return out

    def _sparse(self, span: slice) -> Counts:
        if span.start not in self._counts:
            rows = self.rows.counts[span]
            columns = rows.tocsc()
            outcomes = rows.shape[1]
            cuts = np.union1d(columns.indptr, np.arange(0, rows.nnz, plan.segment_length(rows.nnz)))
            owners = np.minimum(np.searchsorted(columns.indptr, cuts, "right") - 1, outcomes - 1)
            shares = shares_of(len(cuts) // outcomes, outcomes)
            targets = np.arange(len(cuts)) % shares * outcomes + owners
            ends = np.cumsum(np.bincount(targets, minlength=shares * outcomes))
            self._counts[span.start] = Counts(
                self._csr(rows.data, rows.indptr, rows.indices),
                self._csr(columns.data, np.append(cuts, rows.nnz), columns.indices),
                self._csr(np.ones(len(cuts)), np.append(0, ends), targets.argsort(kind="stable")),
            )
        return self._counts[span.start]

    def _csr(self, values: np.ndarray, pointers: np.ndarray, indices: np.ndarray) -> Sparse:
        """With one more entry, so that no array is empty."""
        return Sparse(
            self.upload(np.append(values, 0)),
            self.ops.upload(pointers.astype(np.int64)),
            self.ops.upload(np.append(indices, 0).astype(np.int32)),
        )
