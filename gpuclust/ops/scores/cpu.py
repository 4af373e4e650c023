"""Mean distances to clusters on Numba CPU kernels, which sum in float64."""

from typing import NamedTuple

import numpy as np

from gpuclust.kernels.cpu import panels, scores
from gpuclust.kernels.cpu.memory import aligned, frozen
from gpuclust.kernels.cpu.panels import WIDTH
from gpuclust.kernels.cpu.threads import for_ranges
from gpuclust.ops.contract import Ops
from gpuclust.ops.records import Array, Points
from gpuclust.ops.scores.contract import Means, Tally

_TILE_ROWS = 8  # which leaves the first cache to the panel
_STRIPE_PANELS = 8
_TASK_PAIRS = 1 << 18
_LEAST_MEAN_SIZE = 32  # of clusters; below it, runs are too short and too many to be worth summing


class _Packed(NamedTuple):
    """The scored rows, in panels."""

    panels: np.ndarray
    masses: np.ndarray
    clusters: np.ndarray

    @staticmethod
    def of(scored: Points, clusters: np.ndarray) -> "_Packed":
        columns = panels.padded(np.arange(len(scored), dtype=np.int32), WIDTH)
        packed = aligned((len(columns), scored.values.shape[1], WIDTH), scored.values.dtype)
        panels.pack(frozen(scored.values), columns, packed)
        return _Packed(packed, scored.masses[columns], clusters[columns])


class CpuTally(Tally):
    def __init__(self, sizes: np.ndarray, clusters: np.ndarray, ops: Ops) -> None:
        super().__init__(sizes, clusters, ops)
        # The running mean, the own and the nearest, for whole panels.
        self.state = aligned((3, len(clusters) + -len(clusters) % WIDTH), np.float64)
        self.state[2] = np.inf

    def add(self, block: Array, span: slice) -> None:
        scores.add_block(
            frozen(block), self.shares[span], self.closes[span], self.clusters, *self.state
        )

    def means(self) -> Means:
        return Means(*self.state[1:, : len(self.clusters)])

    @classmethod
    def of_points(
        cls, rows: Points, scored: Points, sizes: np.ndarray, clusters: np.ndarray, ops: Ops
    ) -> Means:
        """A task passes sorted rows over its own panels of scored rows, and holds no block."""
        tally = cls(sizes, clusters, ops)
        n = len(rows)
        packed = _Packed.of(scored, tally.clusters)
        if scored is not rows or n < _LEAST_MEAN_SIZE * len(sizes):
            edges = np.zeros(len(packed.panels) + 1, np.int64)
            tally._add_points(rows, slice(0, n), packed, 0, edges, edges, np.empty((0, 0)))
            return tally.means()

        # Each distance serves both of its rows. A stripe of rows is passed over its own panels and
        # all later ones. Summed the other way, over runs of later rows that lie within one panel
        # and one cluster, the same distances are all that the stripe's rows still lack.
        edges = np.union1d(np.arange(0, n, WIDTH), np.cumsum(sizes))
        first_runs = np.searchsorted(
            edges, np.minimum(WIDTH * np.arange(len(packed.panels) + 1), n)
        )
        shares = tally.shares[edges[:-1]]
        closes = tally.closes[edges[1:] - 1]
        height = WIDTH * min(max(len(packed.panels) // 16, 1), _STRIPE_PANELS)
        sums = np.empty((len(closes), height))
        for start in range(0, n, height):
            span = slice(start, min(start + height, n))
            later = np.maximum(first_runs, np.searchsorted(edges, span.stop))
            tally._add_points(rows, span, packed, start // WIDTH, edges, later, sums)
            runs = slice(later[0], None)
            scores.add_block(
                frozen(sums[runs]), shares[runs], closes[runs], tally.clusters[span],
                *tally.state[:, span],
            )  # fmt: skip
        return tally.means()

    def _add_points(
        self, rows: Points, span: slice, packed: _Packed, first: int, edges: np.ndarray,
        first_runs: np.ndarray, sums: np.ndarray,
    ) -> None:  # fmt: skip
        """Add a span of rows to the panels from `first` on, and fill `sums` for their runs."""
        values = frozen(rows.values[span])
        real = rows.values.dtype.type

        def task(start: int, stop: int) -> None:
            scratch = aligned((1 + _TILE_ROWS, WIDTH), real)
            scores.add_points(
                int(rows.formula), values, rows.masses[span], rows.weights, real(rows.p),
                real(rows.exponent), real(rows.unit), self.shares[span], self.closes[span],
                *packed, first + start, first + stop, edges, first_runs, scratch, self.state, sums,
            )  # fmt: skip

        step = max(1, _TASK_PAIRS // WIDTH // len(values))
        for_ranges(task, len(packed.panels) - first, step, len(values) * packed.panels[first:].size)
