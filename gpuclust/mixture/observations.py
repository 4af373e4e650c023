"""Bring rows to a device, in the form that EM takes."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from gpuclust.data.memory import require_gpu_memory
from gpuclust.ops.choice import back_end
from gpuclust.ops.plan import Extent, Job
from gpuclust.ops.portable import Ops
from gpuclust.ops.portable.mixture import MixtureRows
from gpuclust.ops.records import Array
from gpuclust.ops.transfer import kind_of
from gpuclust.rows.contract import Block, Workload

_WAY_OUT = 'Use device="cpu".'


class Observations(NamedTuple):
    rows: MixtureRows
    ops: Ops
    kind: Array  # results are returned in this array's library and on its device
    shared: np.ndarray | None = None  # (n,) the log-density that is the same in all components
    codes: np.ndarray | None = None  # (n, categories) on the host, for the start
    working: int = 0  # bytes that the work is going to need on a GPU, beside the rows

    def total_shared(self) -> float:
        weights = 1 if self.rows.weights is None else self.rows.weights
        return 0.0 if self.shared is None else float((self.shared * weights).sum())

    def weighted(self, weights: np.ndarray | None) -> "Observations":
        """With these weights. Rows of weight 0 are deleted, so that not even a floor sees them."""
        data = self._replace(rows=replace(self.rows, weights=weights))
        if weights is None or weights.all():
            return data
        kept = np.flatnonzero(weights)
        numbers = self.rows.numbers
        size = len(kept) * (numbers.shape[1] * self.ops.float_type(numbers).itemsize + 8)
        what = "A mixture of a copy of the rows whose weight is not 0"
        require_gpu_memory(size + self.working, self.ops, what, _WAY_OUT)
        return data.take(kept)

    def take(self, kept: np.ndarray) -> "Observations":
        """Distinct rows, ascending."""
        rows = self.rows
        if len(kept) == len(rows):
            return self
        numbers = self.ops.xp.take(rows.numbers, self.ops.upload(kept), axis=0)
        weights, shared, codes = (
            None if x is None else x[kept] for x in (rows.weights, self.shared, self.codes)
        )
        taken = MixtureRows(numbers, rows.counts[kept], weights)
        return self._replace(rows=taken, shared=shared, codes=codes)


def require_table(X: Any) -> None:
    if getattr(X, "ndim", 2) == 1:  # in scikit-learn's words, which its users look for
        raise ValueError("X must be 2D. Reshape your data with reshape(-1, 1) for a single column")


@contextmanager
def load_from_host(
    block: Block,
    numbers: np.ndarray,
    counts: Any,
    workload: Workload,
    shared: np.ndarray | None = None,
    codes: np.ndarray | None = None,
) -> Iterator[Observations]:
    """The rows that were made from a block, in float64 on every device, as counts have to be."""
    kind = kind_of(block.rows)
    n, d = numbers.shape
    extent = Extent(n, d, 8, levels=counts.shape[1], entries=counts.nnz, gaps=True)
    working = workload.workspace(extent)
    memory = 8 * numbers.size + working
    job = Job("mixture of counts", n, d, 8, (numbers.size + counts.nnz) * workload.passes, memory)
    with back_end(kind, workload.device, job) as ops:
        require_gpu_memory(memory, ops, f"A mixture of {n:,} rows", _WAY_OUT)
        rows = MixtureRows(ops.upload(numbers.astype(np.float64, copy=False)), counts, None)
        yield Observations(rows, ops, kind, shared, codes, working).weighted(block.weights)
