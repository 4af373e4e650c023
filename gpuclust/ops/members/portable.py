"""Distances between clusters in the array API alone."""

from itertools import pairwise

import numpy as np

from gpuclust.ops.members.contract import Members
from gpuclust.ops.portable import PortableOps
from gpuclust.ops.records import Array, Neighbours


class PortableMembers(Members):
    ops: PortableOps

    def between(self, rows: np.ndarray, first: int = 0) -> Array:
        xp = self.ops.xp
        starts = self.starts[first:]
        shape = (len(rows), len(starts) - 1)
        like = self.points.values
        out = xp.zeros(shape, dtype=like.dtype, device=self.ops.device)
        for span, edges, some in self.pieces(rows):
            by_row = self._fold(self.block(some, first), self.shares[some], edges)
            part = self._fold(by_row.T, self.shares[starts[0] :], starts - starts[0]).T
            out[span, :] = (xp.maximum if self.largest else xp.add)(out[span, :], part)
        return out

    def nearest(self, rows: np.ndarray) -> Neighbours:
        numbers = np.argsort(self.slots)

        def block(slots: np.ndarray) -> Array:
            return self.between(numbers[np.searchsorted(self.slots, slots, sorter=numbers)])

        names = np.arange(self.slots.max() + 1, dtype=np.int32)
        depth = self.ops.block_cells // (self.block_rows * len(self.slots))
        return self.ops.least(block, self.slots[rows], self.slots, names, max(depth, 1))

    def _fold(self, block: Array, shares: np.ndarray, edges: np.ndarray) -> Array:
        """Reduce runs of rows. Neighbours that are as long as each other go in one step."""
        xp = self.ops.xp
        sizes = np.diff(edges)
        parts = []
        changes = np.flatnonzero(np.diff(sizes, prepend=0, append=0)).tolist()
        block = block * self.ops.upload(shares)[:, None]
        for low, high in pairwise(changes):
            runs = block[int(edges[low]) : int(edges[high]), :]
            runs = xp.reshape(runs, (high - low, int(sizes[low]), block.shape[1]))
            parts.append((xp.max if self.largest else xp.sum)(runs, axis=1))
        return xp.concat(parts)
