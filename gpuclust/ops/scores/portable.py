"""Mean distances to clusters in the array API alone."""

import math
from itertools import pairwise

import numpy as np

from gpuclust.ops.records import Array
from gpuclust.ops.scores.contract import Means, Tally


class PortableTally(Tally):
    def add(self, block: Array, span: slice) -> None:
        ops = self.ops
        xp = self.ops.xp
        closes = self.closes[span]
        clusters = ops.upload(self.clusters)
        if span.start == 0:
            self.running, self.own, self.nearest = (
                ops.full(len(self.clusters), value, block) for value in (0, 0, math.inf)
            )
        edges = np.union1d([0, len(closes)], np.flatnonzero(closes >= 0) + 1).tolist()
        for start, stop in pairwise(edges):
            share = float(self.shares[span][start])
            closed = int(closes[stop - 1])
            self.running = self.running + xp.sum(share * block[start:stop, :], axis=0)
            if closed >= 0:
                inside = clusters == closed
                self.own = xp.where(inside, self.running, self.own)
                self.nearest = xp.where(
                    inside, self.nearest, xp.minimum(self.nearest, self.running)
                )
                self.running = xp.zeros_like(self.running)

    def means(self) -> Means:
        return Means(*(part.astype(float) for part in self.ops.download(self.own, self.nearest)))
