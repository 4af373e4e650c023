"""Scores on Numba CUDA kernels. Distances between points are never stored."""

import numpy as np

from gpuclust.kernels.cuda import segments, tile
from gpuclust.kernels.cuda.scores import THREADS, sum_runs, tally_points, tally_runs
from gpuclust.ops.cuda import CudaOps
from gpuclust.ops.cuda.neighbours import batches, splits_for, tile_splits
from gpuclust.ops.plan import blocks
from gpuclust.ops.portable.scores import DistanceBlocks, Means, Scoring
from gpuclust.ops.records import Array, Points, joined

_SHORTEST_RUN = 32
_LONGEST_RUN = 1024
_LEAST_SHARE = 256  # rows of a split, each of which adds to what is downloaded


class Pieces:
    """The sorted rows, cut where a cluster ends and where a split does."""

    def __init__(self, sizes: np.ndarray, splits: int) -> None:
        ends = np.cumsum(sizes)
        share = blocks(int(ends[-1]), splits * tile.COLUMNS) * tile.COLUMNS
        cuts = np.append(np.arange(0, ends[-1], share), ends[-1])
        edges = np.union1d(cuts, ends)
        owners = np.searchsorted(ends, edges[:-1], "right")
        partial = np.diff(edges) < sizes[owners]
        self.sizes = sizes
        self.splits = len(cuts) - 1
        self.cut_clusters = owners[partial]  # of each piece that is not a whole cluster
        owners[partial] = ~np.arange(len(self.cut_clusters))
        firsts = np.searchsorted(edges, cuts)
        self.tables = [table.astype(np.int32) for table in (edges, owners, firsts)]

    def means(self, clusters: np.ndarray, means: np.ndarray, sums: np.ndarray) -> Means:
        """From what `tally_points` gives for some scored rows, which are of those `clusters`."""
        own = means[:, 0].sum(axis=0, dtype=np.float64)
        nearest = means[:, 1].min(axis=0).astype(np.float64)
        for cluster in np.unique(self.cut_clusters):
            pieces = np.flatnonzero(self.cut_clusters == cluster)
            mean = sums[pieces].sum(axis=0, dtype=np.float64) / self.sizes[cluster]
            own = np.where(clusters == cluster, mean, own)
            nearest = np.where(clusters == cluster, nearest, np.minimum(nearest, mean))
        return Means(own, nearest)


class CudaScoring(Scoring):
    ops: CudaOps

    def means_of_points(
        self, rows: Points, scored: Points, sizes: np.ndarray, clusters: np.ndarray
    ) -> Means:
        ops = self.ops
        row_blocks = blocks(len(scored), tile.ROWS)
        pieces = Pieces(sizes, tile_splits(rows, row_blocks, len(rows), _LEAST_SHARE))
        tables = [ops.upload(table) for table in pieces.tables]
        cut = len(pieces.cut_clusters)
        parts = []
        for span in batches(len(scored)):
            x = scored.rows(span.start, span.stop)
            means = ops.empty((pieces.splits, 2, len(x)), x.values)
            sums = ops.empty((max(1, cut), len(x)), x.values)
            ops.gpu.launch(
                tally_points, (blocks(len(x), tile.ROWS), pieces.splits), tile.THREADS,
                x.values, x.masses, rows.values, rows.masses, x.weights, x.p, x.exponent,
                ops.upload(clusters[span].astype(np.int32)), *tables, means, sums,
                variant=int(x.formula),
            )  # fmt: skip
            parts.append(pieces.means(clusters[span], *ops.download(means, sums[:cut, :])))
        return Means(*(rows.unit * field for field in joined(parts)))

    def _tally(
        self, given: DistanceBlocks, shares: np.ndarray, closes: np.ndarray, clusters: np.ndarray
    ) -> Means:
        ops = self.ops
        width = len(clusters)
        across = blocks(width, THREADS)
        for span, block in given:
            if span.start == 0:
                state = np.zeros((4, width), ops.float_type(block))
                state[3] = np.inf
                parts = state, shares.astype(state.dtype), clusters
                state, shares, clusters = map(ops.upload, parts)

            # Runs end with their clusters, and often enough to fill a GPU with a narrow block.
            ends = closes[span]
            run = blocks(len(ends), splits_for(across, len(ends), _SHORTEST_RUN))
            cuts = np.append(np.arange(0, len(ends), run), len(ends))
            edges = np.union1d(cuts, np.flatnonzero(ends >= 0) + 1).astype(np.int32)
            sums = ops.empty((len(edges) - 1, width), block)
            grid = len(edges) - 1, across
            ops.gpu.launch(sum_runs, grid, THREADS, block, shares[span], ops.upload(edges), sums)
            closed = ops.upload(ends[edges[1:] - 1])
            ops.gpu.launch(tally_runs, (across,), THREADS, sums, closed, clusters, state)
            del block, sums  # before the next are allocated
        return Means(*ops.download(state[2:, :])[0].astype(np.float64))

    def _sum_segments(self, values: Array, edges: np.ndarray) -> Array:
        """In two stages: short runs first, and then the runs of each segment."""
        ops = self.ops
        runs = np.union1d(edges, np.arange(0, edges[-1], _LONGEST_RUN))
        sums = ops.upload(values)
        for cuts in runs, np.searchsorted(runs, edges):
            terms = sums
            sums = ops.empty((values.shape[0], len(cuts) - 1), values)
            grid = (values.shape[0] * (len(cuts) - 1),)
            on_device = ops.upload(cuts.astype(np.int32))
            ops.gpu.launch(segments.sum_segments, grid, segments.THREADS, terms, on_device, sums)
        return sums
