"""The blocks that a table is taken in."""

import math
from functools import partial
from typing import Any

import numpy as np

from gpuclust.data.arguments import as_row_weights
from gpuclust.data.arrays import is_dask
from gpuclust.data.mixed import is_frame
from gpuclust.ops.choice import back_end
from gpuclust.ops.plan import Extent, Job
from gpuclust.rows.contract import Blocks, Workload
from gpuclust.rows.host import HostBlocks
from gpuclust.rows.memory import SingleBlock

_SMALL = 1 << 16  # cells, below which the question costs more than it could save
_BYTES_PER_ROW = 64  # labels, bounds, weights and the costs of a few candidates, on the CPU
_ENCODED_BYTES_PER_CELL = 24  # numbers or codes, their sparse indicators, and a start's copy


def as_blocks(X: Any, sample_weight: Any, workload: Workload) -> Blocks:
    """A single block, unless X is a Dask collection or a host table too large to take whole."""
    if isinstance(X, Blocks):
        blocks = X
    elif is_dask(X):
        from gpuclust.rows.on_dask import DaskBlocks

        blocks = DaskBlocks.of_collection(X, workload.device, sample_weight)
    elif _is_small(X, workload.device):
        return SingleBlock(X, sample_weight, workload)
    else:
        blocks = _cut_to_fit(X, as_row_weights(sample_weight, X.shape[0]), workload)
    blocks.workload = workload._replace(device=blocks.device)
    return blocks


def _cut_to_fit(X: Any, weights: np.ndarray | None, workload: Workload) -> Blocks:
    encoded = workload.encoded
    (n, d) = X.shape
    plain = isinstance(X, np.ndarray) and X.dtype in (np.float32, np.float64)
    size = n * d * (X.itemsize if plain else 8)
    in_place = plain and X.flags.c_contiguous
    copies = _ENCODED_BYTES_PER_CELL * n * d if encoded else 0 if in_place else 2 * size
    # Integers are converted on the GPU, and a mixture copies the rows that have weight.
    tables = 1 + (not plain) + (weights is not None and not weights.all()) + workload.spherical
    gpu_bytes = partial(_gpu_bytes, d, size // (n * d), tables, workload)
    on_host = copies + size * workload.spherical + n * _BYTES_PER_ROW
    on_gpu = gpu_bytes(n)
    with back_end(np.empty(0), "cpu") as host:
        free = host.free_memory()
    # Only a table that the host cannot take whole goes to a GPU in blocks under "auto".
    name = workload.job if on_host >= 0.8 * free else None
    whole = Job(name, n, d, size // (n * d), n * d * workload.passes, on_gpu)
    with back_end(np.empty(0), workload.device, whole) as ops:
        room = ops.free_gpu_memory()
        if on_host < 0.8 * free and on_gpu < 0.8 * room:
            return SingleBlock(X, weights, workload)
    block_bytes = min(ops.block_bytes, min(free, room) / 16)
    step = max(int(block_bytes // (size / n + _BYTES_PER_ROW)), 1)
    while gpu_bytes(step) > room / 2 > gpu_bytes(1):
        step //= 2
    return HostBlocks.of_table(X, step, ops.name, weights, plain and not encoded)


def _gpu_bytes(d: int, itemsize: int, tables: int, workload: Workload, n: int) -> int:
    """Before the columns are known, each that is to be encoded counts as a number and as counts."""
    extent = Extent(n, d, itemsize)
    if workload.encoded:
        extent = Extent(n, d, 8, levels=2 * d, entries=n * d, gaps=True)
    return tables * n * d * extent.itemsize + workload.workspace(extent)


def _is_small(X: Any, device: str) -> bool:
    """Or else of a kind that is always taken whole."""
    if not (is_frame(X) or (isinstance(X, np.ndarray) and X.ndim == 2)):
        return True
    return math.prod(X.shape) < (1 if str(device).startswith("cuda") else _SMALL)
