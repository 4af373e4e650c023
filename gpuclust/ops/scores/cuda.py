"""Mean distances to clusters on a Numba CUDA kernel: one launch a block, and no wait."""

import numpy as np

from gpuclust.kernels.cuda.scores import THREADS, tally_block
from gpuclust.ops.cuda import CudaOps
from gpuclust.ops.records import Array
from gpuclust.ops.scores.contract import Means, Tally


class CudaTally(Tally):
    ops: CudaOps

    def add(self, block: Array, span: slice) -> None:
        ops, width = self.ops, len(self.clusters)
        if span.start == 0:
            state = np.zeros((4, width), "f4" if block.dtype == ops.xp.float32 else "f8")
            state[3] = np.inf
            parts = state, self.shares.astype(state.dtype), self.closes, self.clusters
            self.state, *self.uploaded = map(ops.upload, parts)
        shares, closes, clusters = self.uploaded
        ops.gpu.launch(
            tally_block, (-(-width // THREADS),), THREADS,
            block, shares[span], closes[span], clusters, self.state,
        )  # fmt: skip

    def means(self) -> Means:
        return Means(*self.ops.download(self.state[2:, :])[0].astype(np.float64))
