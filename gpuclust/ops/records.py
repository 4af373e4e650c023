"""What the primitives take and give.

Data (rows, centroids, the matrix) lives on the device. Row numbers and one distance per row, from
which an algorithm decides what to do next, are NumPy arrays on the host; row numbers are int32.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np

from gpuclust.kernels import formulas
from gpuclust.ops.formulas import Formula

Array: TypeAlias = Any  # of any library that follows the array API
Record = TypeVar("Record", bound=tuple[Any, ...])

GONE = formulas.GONE


class Method(IntEnum):
    """A linkage."""

    SINGLE = formulas.SINGLE
    COMPLETE = formulas.COMPLETE
    AVERAGE = formulas.AVERAGE
    WEIGHTED = formulas.WEIGHTED
    CENTROID = formulas.CENTROID
    MEDIAN = formulas.MEDIAN
    WARD = formulas.WARD

    @property
    def geometric(self) -> bool:
        """Defined by centroids, and computed on squared Euclidean distances."""
        return self in (Method.CENTROID, Method.MEDIAN, Method.WARD)

    @property
    def reducible(self) -> bool:
        """A union is never closer to a third cluster than the closer of its parts."""
        return self not in (Method.CENTROID, Method.MEDIAN)


@dataclass
class Points:
    """Rows ready for a metric, whose distance is `unit` times the root of the dissimilarity."""

    formula: Formula
    values: Array  # (n, d) float32 or float64, C-contiguous, within 2^40 unless for GOWER
    masses: Array  # (n,)
    weights: Array  # (d,), or (3 d,) for GOWER
    p: float
    exponent: float  # of that root; see `Formula.distances`
    unit: float
    # The shortcuts that the metric allows, as its `Definition` describes them.
    boxes: bool = False
    centroids: bool = False

    def __len__(self) -> int:
        return int(self.values.shape[0])

    def rows(self, start: int, stop: int) -> "Points":
        span = slice(start, min(stop, len(self)))
        return replace(self, values=self.values[span, :], masses=self.masses[span])

    def take(self, xp: Any, rows: Array) -> "Points":
        values, masses = xp.take(self.values, rows, axis=0), xp.take(self.masses, rows, axis=0)
        return replace(self, values=values, masses=masses)

    def distances(self, dissimilarities: np.ndarray) -> np.ndarray:
        wide = dissimilarities.astype(np.float64)
        return self.unit * self.formula.distances(wide, self.exponent, np)

    def raw(self) -> "Points":
        """The same points, whose distances are their dissimilarities."""
        return replace(self, exponent=1, unit=1)

    def dissimilarity(self, distance: Any) -> Any:
        """The inverse of `distances`, up to rounding."""
        return self.formula.dissimilarity(distance / self.unit, self.exponent)


@dataclass
class Centroids:
    """Clusters as centroids, each in the slot of one of its rows.

    The columns of `points` alternate an anchor, which is that row, and the centroid's offset from
    it, so that precision follows the size of a cluster and not its distance from the origin.
    The mass is 1 / (2 size) for Ward, which makes the dissimilarity Ward's, and 1 / 2 for centroid
    and median linkage. For average and weighted linkage of squared distances it is the spread: the
    mean squared distance from the cluster's rows to its centroid.
    """

    method: Method
    points: Points
    sizes: Array


@dataclass
class Matrix:
    """Clusters as their dissimilarities. The layout of `cells` is the back end's own."""

    method: Method
    n: int
    cells: Array
    sizes: Array

    def __post_init__(self) -> None:
        self.stored = np.arange(self.n, dtype=np.int32)  # for a layout that drops dead slots


class Neighbours(NamedTuple):
    """For each row asked about, its nearest and the dissimilarity to it."""

    indices: np.ndarray
    values: np.ndarray


class Edges(NamedTuple):
    """Pairs of rows."""

    first: np.ndarray
    second: np.ndarray


class Merges(NamedTuple):
    """Pairs of slots. The union takes the slot `keep`."""

    keep: np.ndarray
    drop: np.ndarray
    heights: np.ndarray

    @staticmethod
    def empty(count: int, dtype: np.dtype) -> "Merges":
        return Merges(np.empty(count, np.int32), np.empty(count, np.int32), np.empty(count, dtype))


class Queue(NamedTuple):
    """Finds the closest pair lazily. All arrays, and `neighbours`' values, follow `live`.

    Of any two clusters, the one with the higher age (both, if equal) has a bound no greater than
    their dissimilarity. A bound is exact while its neighbour is another cluster of no higher age.
    So a merge changes nothing but the ages of its pair, and a cluster that keeps growing is nobody
    else's neighbour.
    """

    live: np.ndarray  # ascending slots
    ages: np.ndarray  # the clock when the cluster was formed, or GONE
    neighbours: np.ndarray
    bounds: np.ndarray
    clock: int  # merges so far


def joined(parts: Sequence[Record]) -> Record:
    """Records of one kind as one, with each field's arrays end to end."""
    kind: Any = type(parts[0])
    return kind(*(np.concatenate(field) for field in zip(*parts, strict=True)))
