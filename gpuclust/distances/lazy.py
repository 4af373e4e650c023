"""Rows that stay in their own type, and become floats only a few at a time.

So a search of float16 or int8 embeddings, or by their angles, needs no copy of the table.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Self

import array_api_compat as compat
import numpy as np

from gpuclust.data.arrays import Source, first_true
from gpuclust.data.memory import require_gpu_memory, require_memory
from gpuclust.distances.duplicates import first_of_each, row_hashes
from gpuclust.distances.scaling import refuse_swamping, safe_scale
from gpuclust.ops.choice import back_end
from gpuclust.ops.host import free_host_memory
from gpuclust.ops.plan import spans
from gpuclust.ops.portable import Ops
from gpuclust.ops.records import Array, Formula, Neighbours, Points
from gpuclust.progress import Advance

LAZY_METRICS = ("cosine", "euclidean")

_BLOCK_CELLS = 1 << 18  # which stay in the cache
_BLOCKS_PER_PASS = 16  # of the back end's block of distances, to the same end
_HASHED_COLUMNS = 16
_WIDENED_CELLS = 1 << 20  # so few that they are widened all at once
_WHOLE_BLOCKS = 8  # of the back end, within which a copy of floats is made for a quicker search
_WHOLE_CELLS = 1 << 25  # the same on a CPU
_BYTES_PER_ROW = 400
_COPIES_ON_A_GPU = 4  # the values, their floats, and sketches of those
FARTHEST = 2.0**50  # whose square, summed over the columns, still suits float32


@dataclass(frozen=True)
class LazyRows:
    """Each is read as `values[row] / divisor`. For the cosine metric, that has length 1."""

    ops: Ops
    values: Array  # on the device. It may be the user's own memory: never write to it.
    numbers: np.ndarray  # (n,) the rows of `values` that count
    divisors: np.ndarray  # (n,) in the type to compute in
    scale: float  # by which Euclidean rows are multiplied, so that their squares are in range

    def __len__(self) -> int:
        return len(self.numbers)

    @property
    def width(self) -> int:
        return int(self.values.shape[1])

    @property
    def widens(self) -> bool:
        """Whether the floats take more room than the values."""
        return value_bytes(self.values) < self.divisors.itemsize

    def take(self, rows: np.ndarray) -> Self:
        return replace(self, numbers=self.numbers[rows], divisors=self.divisors[rows])

    def floats(self, rows: np.ndarray | slice) -> Array:
        """A new array on the device."""
        ops = self.ops
        divisors = ops.upload(self.divisors[rows])
        block = ops.xp.astype(ops.take(self.values, self.numbers[rows]), divisors.dtype, copy=False)
        block /= divisors[:, None]
        return block

    def on_host(self, rows: np.ndarray | slice) -> np.ndarray:
        return self.ops.download(self.floats(rows))[0]

    def points(self, rows: np.ndarray | slice) -> Points:
        return squared_points(self.floats(rows), self.ops)

    def approximates(self, k: int) -> bool:
        """Whether a search for the k nearest gains by not being exact."""
        return self.ops.search().approximates(len(self), self.width, k)

    def neighbours(self, k: int, exact: bool, advance: Advance) -> Neighbours:
        """As `Space.neighbours`, with squared distances."""
        search = self.ops.search()
        most_copied = _WIDENED_CELLS if self.widens else self.ops.block_cells * _WHOLE_BLOCKS
        if exact and len(self) * self.width <= most_copied:
            return search.among_points(self.points(slice(None)), k, advance)
        return search.among_read(self.points, len(self), k, exact, advance)

    def originals(self) -> np.ndarray:
        """For each row, the first that equals it. Most differ in a few of their columns."""
        ops = self.ops
        columns = np.arange(0, self.width, -(-self.width // _HASHED_COLUMNS))
        few = replace(self, values=ops.take(self.values, columns, axis=1))
        first = first_of_each(few._hashes())
        suspects = np.flatnonzero(np.bincount(first)[first] > 1)
        if len(suspects):
            first[suspects] = suspects[first_of_each(self.take(suspects)._hashes())]
        return first

    def _hashes(self) -> np.ndarray:
        parts = spans(len(self), _BLOCK_CELLS // self.width)
        return np.concatenate([row_hashes(self.on_host(span)) for span in parts])


def squared_points(values: Array, ops: Ops) -> Points:
    """Floats on the device, whose distances are the squares of the Euclidean ones."""
    masses = ops.full(values.shape[0], 0.5, values)
    weights = ops.full(values.shape[1], 1, values)
    return Points(Formula.SQUARES, values, masses, weights, 2, 1, 1, boxes=True)


def squared_distances(x: Array, y: Array, ops: Ops) -> np.ndarray:
    """Between floats of one type, on the host or the device."""
    left, right = (squared_points(ops.upload(values), ops) for values in (x, y))
    block = ops.empty((x.shape[0], y.shape[0]), left.values)
    ops.pairwise(left, right, block)
    return ops.download(block)[0]


def value_bytes(array: Array) -> int:
    xp = compat.array_namespace(array)
    if xp.isdtype(array.dtype, "bool"):
        return 1
    return (xp.iinfo if xp.isdtype(array.dtype, "integral") else xp.finfo)(array.dtype).bits // 8


def float_bytes(source: Source) -> int:
    """Of the floats to compute in. float32 holds every integer of 16 bits."""
    return 4 if value_bytes(source.array) <= 2 else source.itemsize


@contextmanager
def lazily_searched(
    source: Source,
    metric: str,
    k: int,
    title: str,
    needed: float,
    max_memory: float | None,
    device: str,
) -> Iterator[LazyRows]:
    """The rows for a search of each one's k nearest, if `needed` bytes fit beside it."""
    n, d = source.shape
    itemsize = float_bytes(source)
    # One byte for each number, and a sample of floats from which to make the cells.
    needed += n * (2 * d + _BYTES_PER_ROW) + min(n * d, _WHOLE_CELLS) * itemsize
    way_out = "Ask for fewer neighbours or clusters, or use SampledClustering."
    require_memory(needed, free_host_memory(), title, way_out, max_memory)
    on_device = n * d * value_bytes(source.array) * _COPIES_ON_A_GPU
    job = source.job("neighbours", n * n * d, on_device)._replace(itemsize=itemsize)
    with back_end(source.array, device, job) as ops:
        require_gpu_memory(on_device + ops.scratch_bytes(n, itemsize, d, k), ops, title, way_out)
        yield lazy_rows(source, metric, ops, itemsize)


def lazy_rows(
    source: Source, metric: str, ops: Ops, itemsize: int, scale: float | None = None
) -> LazyRows:
    """Check the values. New rows take the `scale` of those that they are to be compared with."""
    n, d = source.shape
    real = np.dtype(f"f{itemsize}")
    rows = LazyRows(ops, ops.upload(source.array), np.arange(n), np.ones(n, real), 1.0)
    parts = spans(n, ops.block_cells // _BLOCKS_PER_PASS // d)
    sizes = np.concatenate([_sizes(rows, span, source, metric == "cosine") for span in parts])
    if metric == "cosine":
        _refuse(source, sizes == 0, "is all zero, so it has no cosine distance; leave it out")
        _refuse(source, sizes > np.finfo(real).max, f"is too long for {real}; rescale it")
        return replace(rows, divisors=sizes.astype(real))
    if scale is None:
        scale = safe_scale(float(sizes.max()))
        if scale < 1:
            refuse_swamping(source, rows.values, scale, 2, ops)
    _refuse(source, sizes > FARTHEST / scale, "is too far from the fitted rows to be measured")
    return replace(rows, divisors=np.full(n, 1 / scale, real), scale=scale)


def _sizes(rows: LazyRows, span: slice, source: Source, lengths: bool) -> np.ndarray:
    """Each row's length, or else its largest magnitude, in float64."""
    ops = rows.ops
    xp = ops.xp
    block = rows.floats(span)
    peaks = xp.max(xp.abs(block), axis=1)
    (sizes,) = ops.download(peaks)
    if not np.isfinite(sizes).all():
        row, column = divmod(first_true(xp.reshape(~xp.isfinite(block), (-1,)), ops), rows.width)
        what = "NaN" if np.isnan(ops.download(block[row, column])[0]) else "infinity"
        place = f"row {span.start + row}, column {source.column(column)}"
        raise ValueError(f"{source.name} contains {what} at {place}")
    if not lengths:
        return sizes.astype(np.float64)
    block /= xp.where(peaks > 0, peaks, xp.ones_like(peaks))[:, None]
    block *= block
    with np.errstate(over="ignore"):
        return sizes * np.sqrt(ops.download(xp.sum(block, axis=1))[0], dtype=np.float64)


def _refuse(source: Source, faulty: np.ndarray, fault: str) -> None:
    if faulty.any():
        raise ValueError(f"row {faulty.argmax()} of {source.name} {fault}")
