"""The centres of given clusters, and each row's squared distance from its own."""

from typing import NamedTuple

import numpy as np

from gpuclust.kernels.cpu.centres import scatter
from gpuclust.kernels.cpu.memory import frozen
from gpuclust.ops.contract import Ops
from gpuclust.ops.cpu import CpuOps
from gpuclust.ops.records import Array
from gpuclust.ops.scores.choice import tally_type


class Scatter(NamedTuple):
    """Float64 on the host.

    A centre is an anchor, which is one of its rows, plus an offset, so that its precision follows
    the size of the cluster and not its distance from the origin.
    """

    sizes: np.ndarray  # (k,)
    anchors: np.ndarray  # (k, d)
    offsets: np.ndarray  # (k, d)
    squares: np.ndarray  # (n,) from each row to its centre

    def from_centre(self, cluster: int) -> np.ndarray:
        """All centres, less that one."""
        return (self.anchors - self.anchors[cluster]) + (self.offsets - self.offsets[cluster])


def scatter_of(values: Array, codes: np.ndarray, scale: float, ops: Ops) -> Scatter:
    """Of `scale * values`. The codes run from 0 with no gaps."""
    sizes = np.bincount(codes)
    if not isinstance(ops, CpuOps):
        return _by_sorting(values, codes, sizes, scale, ops)
    members = np.empty(len(sizes), np.intp)
    members[codes] = np.arange(len(codes))
    anchors = values[members].astype(np.float64) * scale
    offsets = np.zeros_like(anchors)
    squares = np.empty(len(codes))
    scatter(frozen(values), codes, float(scale), sizes, anchors, offsets, squares)
    return Scatter(sizes, anchors, offsets, squares)


def _by_sorting(
    values: Array, codes: np.ndarray, sizes: np.ndarray, scale: float, ops: Ops
) -> Scatter:
    """In the array API, which has no scatter: on rows sorted by cluster, some columns at a time."""
    xp = ops.xp
    (n, d) = values.shape
    # NumPy sorts narrow integers in linear time.
    order = np.argsort(codes.astype(np.min_scalar_type(len(sizes))), kind="stable")
    edges = np.append(0, np.cumsum(sizes))
    rows, clusters, bounds, counts = map(ops.upload, (order, codes[order], edges, 1.0 * sizes))

    tally = tally_type(ops)
    squares = xp.zeros(n, dtype=xp.float64, device=ops.device)
    step = max(1, ops.block_cells // 4 // n)
    centres = []
    for start in range(0, d, step):
        columns = xp.take(values[:, start : min(start + step, d)].T, rows, axis=1)
        columns = xp.astype(columns, xp.float64, copy=False) * scale
        anchors = xp.take(columns, bounds[:-1], axis=1)
        columns -= xp.take(anchors, clusters, axis=1)
        offsets = xp.zeros_like(anchors)
        # In the second pass each cluster sums to about 0, and so costs the next one no digits.
        for _ in range(2):
            shifts = tally.sum_segments(columns, edges, ops) / counts
            columns -= xp.take(shifts, clusters, axis=1)
            offsets += shifts
        squares += xp.sum(columns * columns, axis=0)
        centres.append(xp.stack([anchors.T, offsets.T]))
    by_row = np.empty(n)
    (anchors, offsets), by_row[order] = ops.download(xp.concat(centres, axis=2), squares)
    return Scatter(sizes, anchors, offsets, by_row)
