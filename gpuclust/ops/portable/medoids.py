"""The primitive of k-medoids: the best swap for each of a batch of candidates."""

import math
from typing import NamedTuple

import numpy as np

from gpuclust.ops.portable import Ops
from gpuclust.ops.records import Array


class NearestMedoids(NamedTuple):
    """Where each row stands among k medoids. On the host, and float64 but for the labels."""

    k: int
    labels: np.ndarray  # int32
    nearest: np.ndarray  # the distance to the row's own medoid
    second: np.ndarray  # to the next one; infinite if there is none
    weights: np.ndarray  # they sum to at most 1, so that no sum of distances overflows


class Proposals(NamedTuple):
    """Candidates on the host."""

    rows: np.ndarray  # (count,)
    changes: np.ndarray  # (count,) of the cost, at the precision of the device's sums
    distances: np.ndarray  # (count, n)


class SwapSearch:
    """Searches a square, symmetric matrix that stays on the device and is never written to.

    If candidate c were a medoid too, row o would change its cost by
    `weight * (min(matrix[o, c], second) - nearest)` on losing its own medoid. The negative changes
    happen whichever medoid goes: they are c's gain. The positive ones happen only if o's own goes:
    they are that medoid's loss. So one pass over a column prices all k swaps.
    """

    def __init__(self, matrix: Array, ops: Ops) -> None:
        self.matrix = matrix
        self.ops = ops
        self.n = int(matrix.shape[0])

    def assign(self, assignment: NearestMedoids) -> None:
        """Search from this assignment from now on. Call it again after any change."""
        ops = self.ops
        real = self.ops.float_type(self.matrix)
        self.state = [ops.upload(part.astype(real)[:, None]) for part in assignment[2:]]
        self.members = [
            ops.upload(np.flatnonzero(assignment.labels == label)) for label in range(assignment.k)
        ]

    def changes(self, start: int, stop: int) -> Array:
        """On the device: the least loss minus the gain, for each candidate of the range."""
        xp = self.ops.xp
        (nearest, second, weights) = self.state
        changes = weights * (xp.minimum(self.matrix[:, start:stop], second) - nearest)
        rises = xp.maximum(changes, self.ops.full(1, 0, changes))
        losses = [xp.sum(xp.take(rises, rows, axis=0), axis=0) for rows in self.members]
        return xp.min(xp.stack(losses), axis=0) - xp.sum(rises - changes, axis=0)

    def propose(self, start: int, stop: int, count: int) -> Proposals:
        """The best candidate of each of at most `count` equal parts of the range, in one wait."""
        ops = self.ops
        xp = self.ops.xp
        changes = self.changes(start, stop)
        size = -(-(stop - start) // count)
        filling = ops.full(-(stop - start) % size, math.inf, changes)
        parts = xp.reshape(xp.concat([changes, filling]), (-1, size))
        rows = xp.argmin(parts, axis=1) + xp.arange(start, stop, size, device=ops.device)
        distances = xp.take(self.matrix, rows, axis=0)
        return Proposals(*ops.download(rows, xp.min(parts, axis=1), distances))

    def distances(self, rows: np.ndarray) -> np.ndarray:
        """Rows of the matrix, on the host."""
        ops = self.ops
        return ops.download(ops.take(self.matrix, rows))[0]
