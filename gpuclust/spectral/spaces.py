"""The sources of distances: rows with a metric, a given matrix, and objects."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from gpuclust.distances.objects import Objects
from gpuclust.ops.contract import Ops
from gpuclust.ops.records import Array, Neighbours, Points
from gpuclust.ops.spectral.choice import neighbour_search
from gpuclust.ops.spectral.portable import joined
from gpuclust.progress import Advance


class Space(Protocol):
    """n objects. Lists of rows are on the host."""

    ops: Ops

    @property
    def unit(self) -> float:
        """What a distance of 1 here is in the user's units."""

    def __len__(self) -> int: ...

    def originals(self) -> np.ndarray:
        """For each row, the first that equals it."""

    def take(self, rows: np.ndarray) -> "Space": ...

    def distances(self, rows: np.ndarray) -> Array:
        """From a few rows to all, on the device."""

    def neighbours(self, k: int, advance: Advance) -> Neighbours: ...


@dataclass
class PointSpace:
    points: Points  # with a unit of 1, which cannot overflow
    unit: float
    ops: Ops

    def __len__(self) -> int:
        return len(self.points)

    def originals(self) -> np.ndarray:
        """Equal rows have equal extremes, and only such rows need leave their device."""
        xp = self.ops.xp
        values = self.points.values
        extremes = self.ops.download(xp.min(values, axis=1), xp.max(values, axis=1))
        groups = _first_of(_hashes(np.column_stack(extremes)))
        suspects = np.flatnonzero(np.bincount(groups)[groups] > 1)
        first = np.arange(len(self))
        if len(suspects):
            (rows,) = self.ops.download(xp.take(values, self.ops.upload(suspects), axis=0))
            first[suspects] = suspects[_first_equal(rows)]
        return first

    def take(self, rows: np.ndarray) -> "PointSpace":
        return replace(self, points=self.points.take(self.ops.xp, self.ops.upload(rows)))

    def distances(self, rows: np.ndarray) -> Array:
        block = self.ops.empty((len(rows), len(self)), self.points.values)
        self.ops.pairwise(self.take(rows).points, self.points, block)
        return block

    def neighbours(self, k: int, advance: Advance) -> Neighbours:
        return neighbour_search(self.ops).among_points(self.points, k, advance)


@dataclass
class MatrixSpace:
    matrix: Array
    ops: Ops
    unit: float = 1.0

    def __len__(self) -> int:
        return int(self.matrix.shape[0])

    def originals(self) -> np.ndarray:
        """Only a row with a second zero can have an equal."""
        xp = self.ops.xp
        first = np.arange(len(self))
        counts = []
        for rows in blocks(self, first):
            block = self.matrix[int(rows[0]) : int(rows[-1]) + 1, :]
            counts.append(xp.sum(xp.astype(block == 0, xp.int8), axis=1))
        suspects = np.flatnonzero(self.ops.download(xp.concat(counts))[0] > 1)
        if len(suspects):
            hashes = [
                _hashes(self.ops.download(self.distances(rows))[0])
                for rows in blocks(self, suspects)
            ]
            first[suspects] = suspects[_first_of(np.concatenate(hashes))]
        return first

    def take(self, rows: np.ndarray) -> "MatrixSpace":
        xp = self.ops.xp
        index = self.ops.upload(rows)
        return replace(self, matrix=xp.take(self.distances(rows), index, axis=1))

    def distances(self, rows: np.ndarray) -> Array:
        return self.ops.xp.take(self.matrix, self.ops.upload(rows), axis=0)

    def neighbours(self, k: int, advance: Advance) -> Neighbours:
        return neighbour_search(self.ops).in_matrix(self.matrix, k, advance)


@dataclass
class SequenceSpace:
    """Edit distances are cheap enough to compute a block at a time, and never to hold."""

    objects: Objects
    ops: Ops
    unit: float = 1.0

    def __len__(self) -> int:
        return len(self.objects)

    def originals(self) -> np.ndarray:
        first: dict[Hashable, int] = {}
        return np.array([first.setdefault(x, row) for row, x in enumerate(self.objects.items)])

    def take(self, rows: np.ndarray) -> "SequenceSpace":
        return replace(self, objects=self.objects.take(rows))

    def distances(self, rows: np.ndarray) -> Array:
        return self.ops.upload(self.objects.take(rows).to(self.objects))

    def neighbours(self, k: int, advance: Advance) -> Neighbours:
        search = neighbour_search(self.ops)
        parts = []
        for rows in blocks(self, np.arange(len(self))):
            parts.append(search.in_block(self.distances(rows), int(rows[0]), k))
            advance(len(rows))
        return joined(parts)


def blocks(space: Space, rows: np.ndarray) -> list[np.ndarray]:
    """The rows in parts whose distances to all others are a convenient size."""
    step = max(1, min(space.ops.block_cells, 1 << 22) // len(space))
    return [rows[start : start + step] for start in range(0, len(rows), step)]


def _hashes(values: np.ndarray) -> np.ndarray:
    """64 bits for each row of floats. Adding zero makes the two zeros one."""
    bits = (values + 0).view(f"u{values.itemsize}").astype(np.uint64, copy=False)
    bits ^= bits >> np.uint64(32)  # round numbers differ only in their high bits
    return bits @ np.random.default_rng(0).integers(2**64, size=bits.shape[1], dtype=np.uint64)


def _first_of(keys: np.ndarray) -> np.ndarray:
    _, firsts, groups = np.unique(keys, return_index=True, return_inverse=True)
    return firsts[groups]


def _first_equal(values: np.ndarray) -> np.ndarray:
    first = _first_of(_hashes(values))
    copies = np.flatnonzero(first != np.arange(len(first)))
    ours = values[copies]
    theirs = values[first[copies]]
    collisions = copies[((ours != theirs) & ~(np.isnan(ours) & np.isnan(theirs))).any(axis=1)]
    first[collisions] = collisions
    return first
