"""The search for swaps in the array API alone."""

import numpy as np

from gpuclust.ops.medoids.contract import Assignment, SwapSearch
from gpuclust.ops.records import Array


class PortableSwapSearch(SwapSearch):
    def assign(self, assignment: Assignment) -> None:
        ops = self.ops
        real = "f4" if self.matrix.dtype == self.ops.xp.float32 else "f8"
        self.state = [ops.upload(part.astype(real)[:, None]) for part in assignment[2:]]
        self.members = [
            ops.upload(np.flatnonzero(assignment.labels == label)) for label in range(assignment.k)
        ]

    def changes(self, start: int, stop: int) -> Array:
        xp = self.ops.xp
        (nearest, second, weights) = self.state
        changes = weights * (xp.minimum(self.matrix[:, start:stop], second) - nearest)
        rises = xp.maximum(changes, self.ops.full(1, 0, changes))
        losses = [xp.sum(xp.take(rises, rows, axis=0), axis=0) for rows in self.members]
        return xp.min(xp.stack(losses), axis=0) - xp.sum(rises - changes, axis=0)
