"""Group rows into the cells of the 8-bit filter, by a few steps of k-means on a sample."""

from collections.abc import Callable, Iterator

import numpy as np
from scipy.sparse import csr_array

from gpuclust.kernels.cpu.byte_filter import ByteCells, ByteQueries, estimate_all, store
from gpuclust.kernels.cpu.byte_products import WIDTH
from gpuclust.kernels.cpu.memory import aligned, frozen
from gpuclust.kernels.cpu.threads import for_ranges

# From row numbers to those rows, as C-contiguous float32 or float64.
ReadRows = Callable[[np.ndarray], np.ndarray]

_SAMPLED_PER_CELL = 64
_LLOYD_STEPS = 4
_BLOCK = 512  # rows
_BYTES_PER_FLOAT = 4  # products of bytes that take the time of one of float32


def build_cells(read: ReadRows, n: int, size: int) -> ByteCells:
    """Cells of about `size` rows, and of at most twice that. The same rows give the same cells."""
    count = max(n // size, 1)
    sample = read(np.random.default_rng(0).choice(n, min(n, _SAMPLED_PER_CELL * count), False))
    centres = sample[:count]
    for _ in range(_LLOYD_STEPS):
        centres = _means(sample, nearest_centres(sample.__getitem__, len(sample), centres))
    owners = nearest_centres(read, n, centres)
    order = np.argsort(owners, kind="stable")
    groups = np.split(order, np.cumsum(np.bincount(owners, minlength=len(centres)))[:-1])
    parts = [
        part
        for group in groups
        if len(group)
        for part in np.array_split(group, -(-len(group) // (2 * size)))
    ]
    return _stored(read, parts, centres[[owners[part[0]] for part in parts]])


def one_cell(values: np.ndarray) -> ByteCells:
    """About a median, which outliers cannot drag away."""
    sample = np.sort(values[:: len(values) // 64 + 1], axis=0)
    return _stored(values.__getitem__, [np.arange(len(values))], sample[[len(sample) // 2]])


def estimated_squares(cell: ByteCells, queries: np.ndarray) -> np.ndarray:
    """The squared distances from each query to the rows of `one_cell`, as the bytes give them."""
    squares = np.empty((len(queries), cell.sizes[0]), np.float32)
    estimate_all(cell, frozen(queries), ByteQueries.for_cells(cell), squares)
    return squares


def nearest_centres(read: ReadRows, n: int, centres: np.ndarray) -> np.ndarray:
    """By `estimated_squares`."""
    cell = one_cell(centres)
    owners = np.empty(n, np.int32)

    def task(start: int, stop: int) -> None:
        owners[start:stop] = estimated_squares(cell, read(np.arange(start, stop))).argmin(axis=1)

    for_ranges(task, n, _BLOCK, n * centres.size / _BYTES_PER_FLOAT)
    return owners


def disjoint_pairs(count: int) -> Iterator[np.ndarray]:
    """Every pair of two cells once, in rounds of shape (pairs, 2) in which no cell comes twice."""
    first = np.arange(count)
    for total in range(count):
        second = (total - first) % count
        yield np.column_stack([first, second])[first < second]


def _means(values: np.ndarray, owners: np.ndarray) -> np.ndarray:
    """Of the groups that have rows."""
    _, groups, sizes = np.unique(owners, return_inverse=True, return_counts=True)
    shares = (1 / sizes[groups]).astype(values.dtype)
    return csr_array((shares, (groups, np.arange(len(values))))) @ values


def _stored(read: ReadRows, parts: list[np.ndarray], centres: np.ndarray) -> ByteCells:
    sizes = np.array([len(part) for part in parts], np.int64)
    widths = -(-sizes // WIDTH) * WIDTH
    positions = int(widths.sum())
    d = centres.shape[1]
    cells = ByteCells(
        centres=np.ascontiguousarray(centres),
        radii=np.empty(len(parts), np.float32),
        starts=np.cumsum(widths) - widths,
        sizes=sizes,
        rows=np.full(positions, -1, np.int32),
        panels=aligned((positions // WIDTH, -(-d // 4), WIDTH, 4), np.uint8),
        scales=np.zeros(positions, np.float32),
        norms=np.full(positions, np.nan, np.float32),
        errors=np.zeros(positions, np.float32),
    )

    def task(start: int, stop: int) -> None:
        work = ByteQueries.for_cells(cells)
        for cell in range(start, stop):
            cells.members(cell)[:] = parts[cell]
            store(cells, cell, frozen(read(parts[cell])), work)

    for_ranges(task, len(parts), 4, 4 * positions * d)
    return cells
