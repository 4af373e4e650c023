"""Mean distances to clusters on Numba CUDA kernels. Distances between points are never stored."""

import numpy as np

from gpuclust.kernels.cuda import segments, tile
from gpuclust.kernels.cuda.scores import THREADS, sum_runs, tally_points, tally_runs
from gpuclust.ops.contract import Ops
from gpuclust.ops.cuda import CudaOps
from gpuclust.ops.records import Array, Points
from gpuclust.ops.scores.contract import Means, Tally
from gpuclust.ops.search import batches, blocks, splits_for, tile_splits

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

    def joined(self, clusters: np.ndarray, means: np.ndarray, sums: np.ndarray) -> Means:
        """From what `tally_points` gives for some scored rows, which are of those `clusters`."""
        own = means[:, 0].sum(axis=0, dtype=np.float64)
        nearest = means[:, 1].min(axis=0).astype(np.float64)
        for cluster in np.unique(self.cut_clusters):
            pieces = np.flatnonzero(self.cut_clusters == cluster)
            mean = sums[pieces].sum(axis=0, dtype=np.float64) / self.sizes[cluster]
            own = np.where(clusters == cluster, mean, own)
            nearest = np.where(clusters == cluster, nearest, np.minimum(nearest, mean))
        return Means(own, nearest)


class CudaTally(Tally):
    ops: CudaOps

    def add(self, block: Array, span: slice) -> None:
        ops = self.ops
        width = len(self.clusters)
        if span.start == 0:
            state = np.zeros((4, width), "f4" if block.dtype == ops.xp.float32 else "f8")
            state[3] = np.inf
            parts = state, self.shares.astype(state.dtype), self.clusters
            self.state, *self.uploaded = map(ops.upload, parts)
        shares, clusters = self.uploaded

        # Runs end with their clusters, and often enough to fill a GPU with a narrow block.
        closes = self.closes[span]
        across = blocks(width, THREADS)
        run = blocks(len(closes), splits_for(across, len(closes), _SHORTEST_RUN))
        cuts = np.append(np.arange(0, len(closes), run), len(closes))
        edges = np.union1d(cuts, np.flatnonzero(closes >= 0) + 1).astype(np.int32)
        sums = ops.empty((len(edges) - 1, width), block)
        grid = len(edges) - 1, across
        ops.gpu.launch(sum_runs, grid, THREADS, block, shares[span], ops.upload(edges), sums)
        closed = ops.upload(closes[edges[1:] - 1])
        ops.gpu.launch(tally_runs, (across,), THREADS, sums, closed, clusters, self.state)

    def means(self) -> Means:
        return Means(*self.ops.download(self.state[2:, :])[0].astype(np.float64))

    @classmethod
    def of_points(
        cls, rows: Points, scored: Points, sizes: np.ndarray, clusters: np.ndarray, ops: Ops
    ) -> Means:
        assert isinstance(ops, CudaOps)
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
            parts.append(pieces.joined(clusters[span], *ops.download(means, sums[:cut, :])))
        return Means(*(rows.unit * np.concatenate(field) for field in zip(*parts, strict=True)))

    @staticmethod
    def sum_segments(values: Array, edges: np.ndarray, ops: Ops) -> Array:
        """In two stages: short runs first, and then the runs of each segment."""
        assert isinstance(ops, CudaOps)
        runs = np.union1d(edges, np.arange(0, edges[-1], _LONGEST_RUN))
        sums = ops.upload(values)
        for cuts in runs, np.searchsorted(runs, edges):
            terms = sums
            sums = ops.empty((values.shape[0], len(cuts) - 1), values)
            grid = (values.shape[0] * (len(cuts) - 1),)
            on_device = ops.upload(cuts.astype(np.int32))
            ops.gpu.launch(segments.sum_segments, grid, segments.THREADS, terms, on_device, sums)
        return sums
