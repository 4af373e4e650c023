"""Scores on Numba CPU kernels, which sum in float64."""

import numpy as np

from gpuclust.kernels.cpu import centres, scores
from gpuclust.kernels.cpu.memory import aligned, frozen
from gpuclust.kernels.cpu.panels import WIDTH
from gpuclust.kernels.cpu.threads import for_ranges
from gpuclust.ops.cpu import as_tuple, pack
from gpuclust.ops.plan import spans
from gpuclust.ops.portable.scores import DistanceBlocks, Means, Scatter, Scoring, shares_and_closes
from gpuclust.ops.records import Array, Points

_TILE_ROWS = 8  # which leaves the first cache to the panel
_STRIPE_PANELS = 8
_TASK_PAIRS = 1 << 18
_FEWEST_PAIRS_FOR_TILES = 1 << 18  # which repay compiling their kernel
_LEAST_MEAN_SIZE = 32  # of clusters; below it, runs are too short and too many to be worth summing


class CpuScoring(Scoring):
    def means_of_points(
        self, rows: Points, scored: Points, sizes: np.ndarray, clusters: np.ndarray
    ) -> Means:
        """A task passes sorted rows over its own panels of scored rows, and holds no block."""
        n = len(rows)
        if n * len(scored) < _FEWEST_PAIRS_FOR_TILES:
            return super().means_of_points(rows, scored, sizes, clusters)
        clusters = clusters.astype(np.int32)
        shares, closes = shares_and_closes(sizes)
        state = _new_state(len(clusters))
        columns, packed = pack(scored, np.arange(len(scored), dtype=np.int32))
        by_panel = packed, scored.masses[columns], clusters[columns]

        def add(span: slice, *runs: np.ndarray) -> None:
            """A span of rows to its own panels and the later ones. `runs` are the kernel's."""
            some = rows.rows(span.start, span.stop)
            points = as_tuple(some)
            first = span.start // WIDTH

            def task(start: int, stop: int) -> None:
                scratch = aligned((1 + _TILE_ROWS, WIDTH), packed.dtype)
                scores.add_points(
                    points, shares[span], closes[span], by_panel, first + start, first + stop, runs,
                    scratch, state,
                )  # fmt: skip

            step = max(1, _TASK_PAIRS // WIDTH // len(some))
            for_ranges(task, len(packed) - first, step, len(some) * packed[first:].size)

        if scored is not rows or n < _LEAST_MEAN_SIZE * len(sizes):
            edges = np.zeros(len(packed) + 1, np.int64)
            add(slice(0, n), edges, edges, np.empty((0, 0)))
            return Means(*state[1:, : len(clusters)])

        # Each distance serves both of its rows. A stripe of rows is passed over its own panels and
        # all later ones. Summed the other way, over runs of later rows that lie within one panel
        # and one cluster, the same distances are all that the stripe's rows still lack.
        edges = np.union1d(np.arange(0, n, WIDTH), np.cumsum(sizes))
        first_runs = np.searchsorted(edges, np.minimum(WIDTH * np.arange(len(packed) + 1), n))
        run_shares = shares[edges[:-1]]
        run_closes = closes[edges[1:] - 1]
        height = WIDTH * min(max(len(packed) // 16, 1), _STRIPE_PANELS)
        sums = np.empty((len(run_closes), height))
        for span in spans(n, height):
            later = np.maximum(first_runs, np.searchsorted(edges, span.stop))
            add(span, edges, later, sums)
            runs = slice(later[0], None)
            scores.add_block(
                frozen(sums[runs]), run_shares[runs], run_closes[runs], clusters[span],
                *state[:, span],
            )  # fmt: skip
        return Means(*state[1:, : len(clusters)])

    def scatter(self, values: Array, codes: np.ndarray, scale: float) -> Scatter:
        sizes = np.bincount(codes)
        members = np.empty(len(sizes), np.intp)
        members[codes] = np.arange(len(codes))
        anchors = values[members].astype(np.float64) * scale
        offsets = np.zeros_like(anchors)
        squares = np.empty(len(codes))
        centres.scatter(frozen(values), codes, float(scale), sizes, anchors, offsets, squares)
        return Scatter(sizes, anchors, offsets, squares)

    def _tally(
        self, given: DistanceBlocks, shares: np.ndarray, closes: np.ndarray, clusters: np.ndarray
    ) -> Means:
        state = _new_state(len(clusters))
        for span, block in given:
            scores.add_block(frozen(block), shares[span], closes[span], clusters, *state)
            del block  # before the next is allocated
        return Means(*state[1:, : len(clusters)])


def _new_state(count: int) -> np.ndarray:
    """The running mean, the own and the nearest of some scored rows, for whole panels."""
    state = aligned((3, count + -count % WIDTH), np.float64)
    state[2] = np.inf
    return state
