"""Mean distances to clusters on Numba CPU kernels, which sum in float64."""

import numpy as np

from gpuclust.kernels.cpu import panels, scores
from gpuclust.kernels.cpu.memory import aligned, frozen
from gpuclust.kernels.cpu.threads import for_ranges
from gpuclust.ops.contract import Ops
from gpuclust.ops.records import Array, Points
from gpuclust.ops.scores.contract import Means, Tally

_TILE_ROWS = 8  # which leaves the first cache to the panel


class CpuTally(Tally):
    def __init__(self, sizes: np.ndarray, clusters: np.ndarray, ops: Ops) -> None:
        super().__init__(sizes, clusters, ops)
        self.state = np.zeros((3, len(clusters)))  # the running mean, the own and the nearest
        self.state[2] = np.inf

    @staticmethod
    def block_cells(ops: Ops) -> int:
        return ops.block_cells // 4  # it is read again at once, and best from the cache

    def add(self, block: Array, span: slice) -> None:
        scores.add_block(
            frozen(block), self.shares[span], self.closes[span], self.clusters, *self.state
        )

    def add_points(self, rows: Points, scored: Points) -> None:
        """A task owns one panel of scored rows, and passes all the sorted rows over it."""
        real, d = rows.values.dtype.type, rows.values.shape[1]

        def task(start: int, stop: int) -> None:
            columns = panels.padded(np.arange(start, stop, dtype=np.int32), panels.WIDTH)
            panel = aligned((1, d, panels.WIDTH), real)
            panels.pack(frozen(scored.values), columns, panel)
            state = aligned((3, panels.WIDTH), np.float64)
            state[2] = np.inf
            scores.add_points(
                int(rows.formula), frozen(rows.values), rows.masses, panel, scored.masses[columns],
                rows.weights, real(rows.p), real(rows.exponent), real(rows.unit),
                aligned((panels.WIDTH,), real), aligned((_TILE_ROWS, panels.WIDTH), real),
                self.shares, self.closes, self.clusters[columns[0]], *state,
            )  # fmt: skip
            self.state[:, start:stop] = state[:, : stop - start]

        for_ranges(task, len(scored), panels.WIDTH, len(scored) * rows.values.size)

    def means(self) -> Means:
        return Means(self.state[1], self.state[2])
