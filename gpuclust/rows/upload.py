"""Bring numeric, sparse and mixed input to a device, as a `DeviceTable`."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from gpuclust.data.arrays import Source, as_at_the_fit, as_source, without_other_columns
from gpuclust.data.memory import require_memory
from gpuclust.data.mixed import Encoded
from gpuclust.data.sparse import as_sparse_rows, sparse_peak
from gpuclust.ops.choice import back_end
from gpuclust.ops.plan import Extent, Job
from gpuclust.ops.portable import Ops
from gpuclust.ops.portable.partition import Assignment, DeviceTable
from gpuclust.ops.records import Array
from gpuclust.rows.contract import Workload
from gpuclust.rows.sphere import unit_rows

_NO_LEVELS = np.empty(0, np.int32)


class Loaded(NamedTuple):
    """A block on its device."""

    table: DeviceTable
    ops: Ops
    kind: Array  # results are returned in this array's library and on its device

    def assignment(self) -> Assignment:
        return self.ops.assignment(self.table)


def numeric_source(X: Any) -> Source:
    """Dense input as it is, and sparse input as CSR floats with no entry stored twice."""
    if scipy.sparse.issparse(X):
        return Source(as_sparse_rows(X), "X", None)
    source = as_source(X, "X")
    source.require_rows(1)
    return source


def matched_source(columns: list[Any] | None, width: int, owner: str, X: Any) -> Source:
    """A `numeric_source` in the columns of a fit."""
    return as_at_the_fit(numeric_source(without_other_columns(X, columns)), columns, width, owner)


@contextmanager
def load_numbers(
    source: Source, scales: np.ndarray, weights: np.ndarray | None, workload: Workload
) -> Iterator[Loaded]:
    (n, d) = source.shape
    sparse = scipy.sparse.issparse(source.array)
    kind = np.empty(0) if sparse else source.array
    if sparse and str(workload.device).startswith("cuda"):
        raise ValueError('sparse input runs on the CPU only; use device="auto" or "cpu"')
    cells = 0 if sparse else n * d
    extent = Extent(n, d, 8 if sparse else source.itemsize)
    unit_bytes = cells * extent.itemsize * workload.spherical
    memory = 0 if sparse else cells * source.itemsize + unit_bytes + workload.workspace(extent)
    job = None if sparse else source.job(workload.job, cells * workload.passes, memory)
    with back_end(kind, workload.device, job) as ops:
        if sparse:
            numbers = source.array
            peak = sparse_peak(source.array)
        else:
            _require_room(_copied_bytes(source, ops) + unit_bytes, extent, workload, ops)
            numbers = source.floats_on(ops)
            peak = source.largest_magnitude(numbers, ops)
        if workload.spherical:
            peak = 1 / math.sqrt(scales[scales > 0].min())  # of a row of length 1
        if _needs_float64(peak, scales, weights) or workload.wide:
            numbers = numbers.astype("f8") if sparse else widened(numbers, workload, ops)
        if workload.spherical:
            numbers = unit_rows(numbers, scales, ops)
        codes = ops.xp.zeros((n, 0), dtype=ops.xp.int32, device=ops.device)
        weights = _on_device(weights, numbers, ops)
        table = DeviceTable(
            numbers, codes, weights, scales, _NO_LEVELS, peak, spherical=workload.spherical
        )
        yield Loaded(table, ops, kind)


@contextmanager
def load_mixed(
    rows: Encoded,
    kind: Array,
    scales: np.ndarray,
    levels: np.ndarray,
    fill: np.ndarray,
    weights: np.ndarray | None,
    workload: Workload,
) -> Iterator[Loaded]:
    numbers, codes = rows
    peak = float(np.fmax.reduce(np.abs(numbers), axis=None, initial=0))
    if _needs_float64(peak, scales, weights) or workload.wide:
        numbers = numbers.astype(np.float64, copy=False)
    size = numbers.nbytes + codes.nbytes
    work = (numbers.size + codes.size) * workload.passes
    gaps = bool(np.isnan(numbers).any())
    n, d = numbers.shape
    extent = Extent(n, d, numbers.itemsize, len(levels), int(levels.sum()), gaps=gaps)
    memory = size + workload.workspace(extent)
    columns = numbers.shape[1] + codes.shape[1]
    job = Job("k-prototypes", len(codes), columns, numbers.itemsize, work, memory)
    with back_end(kind, workload.device, job) as ops:
        _require_room(0 if ops.holds(numbers) else size, extent, workload, ops)
        numbers = ops.upload(numbers)
        weights = _on_device(weights, numbers, ops)
        table = DeviceTable(
            numbers, ops.upload(codes), weights, scales, levels, peak, fill if gaps else None
        )
        yield Loaded(table, ops, kind)


def widened(numbers: Array, workload: Workload, ops: Ops) -> Array:
    """In float64, if there is room."""
    if numbers.dtype != ops.xp.float64:
        n, d = numbers.shape
        _require_room(8 * n * d * (1 + workload.spherical), Extent(n, d, 8), workload, ops)
    return ops.xp.astype(numbers, ops.xp.float64, copy=False)


def _copied_bytes(source: Source, ops: Ops) -> int:
    """Other numbers than floats go up to a GPU as they are, and are converted there."""
    converted = isinstance(source.array, np.ndarray) and source.array.dtype not in ("f4", "f8")
    uploaded = source.array.nbytes if converted and not ops.holds(source.array) else 0
    return source.copied_cells(ops) * source.itemsize + uploaded


def _require_room(copied: int, table: Extent, workload: Workload, ops: Ops) -> None:
    working = ops.working_bytes(workload.workspace, table)
    way_out = "Use float32 data, SampledClustering or MiniBatchKMeans.partial_fit."
    require_memory(copied + working, ops.free_memory(), f"Clustering {table.rows:,} rows", way_out)


def _needs_float64(peak: float, scales: np.ndarray, weights: np.ndarray | None) -> bool:
    """Whether costs would leave the range of float32. Refuses what would leave that of float64."""
    if peak and not 1e-120 < peak < 1e120:
        raise ValueError(f"the squares of values near {peak:.3g} are out of range; rescale X")
    weighted = peak * math.sqrt(scales.max(initial=0))
    if weighted and not 1e-140 < weighted < 1e140:
        raise ValueError("the weighted squares of the values are out of range; rescale the weights")
    factors = [np.array([peak]), np.sqrt(scales), np.empty(0) if weights is None else weights]
    return any(((f > 2**24) | ((f > 0) & (f < 2**-24))).any() for f in factors)


def _on_device(weights: np.ndarray | None, like: Array, ops: Ops) -> Array | None:
    return None if weights is None else ops.upload(weights.astype(ops.float_type(like)))
