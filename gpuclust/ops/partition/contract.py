"""Rows, prototypes, and the assignment of one to the other.

The cost of a row to a prototype is the sum of `scale * (x - mean)^2` over the numbers that the row
has, plus the prototype's gamma for each code that differs from its mode.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy.sparse

from gpuclust.ops.contract import Ops
from gpuclust.ops.records import Array


@dataclass(frozen=True)
class Table:
    """Rows on the device. Either kind of column may be absent, with a width of 0."""

    numbers: Array  # (n, d) floats whose squares are in range; on the CPU also a CSR array
    codes: Array  # (n, categories) int32
    weights: Array | None  # (n,) floats
    scales: np.ndarray  # (d,) float64, on the host
    levels: np.ndarray  # (categories,) how many codes each has, on the host
    peak: float  # no number is larger in magnitude
    fill: np.ndarray | None = None  # (d,) the columns' means, if any number is missing, as NaN

    def __len__(self) -> int:
        return int(self.numbers.shape[0])

    @property
    def gaps(self) -> bool:
        return self.fill is not None

    @cached_property
    def sum_columns(self) -> np.ndarray:
        """Where each category's counts start in a cluster's sums, and then where its weight is.

        Before them come d shifts and, if there are gaps, d weights of the rows with a number.
        """
        return np.cumsum([len(self.scales) * (1 + self.gaps), *self.levels], dtype=np.int32)

    def modes(self, counts: np.ndarray) -> np.ndarray:
        """The first of the most frequent codes of each category, from `Statistics.counts`."""
        starts = self.sum_columns[:-1] - self.sum_columns[0]
        most = np.maximum.reduceat(counts, starts, axis=1).repeat(self.levels, axis=1)
        places = np.where(counts == most, np.arange(most.shape[1], dtype=np.int32), most.shape[1])
        return np.minimum.reduceat(places, starts, axis=1) - starts

    def take(self, rows: Array, ops: Ops) -> "Table":
        xp, index = ops.xp, ops.upload(rows)
        sparse = scipy.sparse.issparse(self.numbers)
        return replace(
            self,
            numbers=self.numbers[rows] if sparse else xp.take(self.numbers, index, axis=0),
            codes=xp.take(self.codes, index, axis=0),
            weights=None if self.weights is None else xp.take(self.weights, index),
        )


class Prototypes(NamedTuple):
    """On the host."""

    means: np.ndarray  # (k, d) of the table's float type
    modes: np.ndarray  # (k, categories) int32
    gammas: np.ndarray  # (k,) float64

    def take(self, which: np.ndarray | list[int] | slice) -> "Prototypes":
        return Prototypes(*(field[which] for field in self))

    def with_row(self, i: int | np.integer, seed: "Prototypes") -> "Prototypes":
        """A copy in which the i-th has moved to the one in `seed`."""
        means, modes = self.means.copy(), self.modes.copy()
        means[i], modes[i] = seed.means[0], seed.modes[0]
        return Prototypes(means, modes, self.gammas)


class Statistics(NamedTuple):
    """Weighted sums by cluster, float64 on the host. Those of two blocks of rows add up."""

    weights: np.ndarray  # (k,)
    shifts: np.ndarray  # (k, d): of x - mean, so that an offset costs no digits
    present: np.ndarray  # (k, d): the weight of the rows that have the number
    counts: np.ndarray  # (k, the levels of all categories)
    moved: int  # rows with a weight that changed cluster

    @staticmethod
    def unpack(table: Table, sums: np.ndarray, moved: int) -> "Statistics":
        d, weights = len(table.scales), sums[:, -1]
        present = sums[:, d : 2 * d] if table.gaps else sums[:, -1:].repeat(d, axis=1)
        counts = sums[:, d * (1 + table.gaps) : -1]
        return Statistics(weights, sums[:, :d], present, counts, int(moved))


class Assignment(ABC):
    """The labels of a table's rows, over the iterations of one fit with a fixed k."""

    labels: Array  # (n,) int32 on the device, after `assign`

    def __init__(self, table: Table, ops: Ops) -> None:
        self.table, self.ops = table, ops

    @abstractmethod
    def assign(self, prototypes: Prototypes) -> None:
        """Label each row with the first prototype of least cost."""

    @abstractmethod
    def statistics(self) -> Statistics:
        """Of the last `assign`, in one wait. `moved` counts from the previous call."""

    @abstractmethod
    def row_costs(self) -> Array:
        """The cost of each row in the last `assign`, without its weight."""

    @abstractmethod
    def costs(self, prototypes: Prototypes) -> Array:
        """From each prototype to each row, of shape (k, n). Leaves the labels alone."""

    def hasten(self, prototypes: Prototypes, most: int) -> tuple[Prototypes, int]:
        """Optionally take some of Lloyd's steps at once, and say how many. Follows `statistics`.

        Only steps in which a row moves and no cluster is left empty may be taken.
        """
        return prototypes, 0

    def renewed(self) -> "Assignment":
        """Of the same rows, for another fit."""
        return type(self)(self.table, self.ops)

    def weighted(self, values: Array) -> Array:
        """Values by row, on the last axis, times the rows' weights."""
        return values if self.table.weights is None else values * self.table.weights

    def total_cost(self) -> float:
        xp = self.ops.xp
        return float(
            self.ops.download(xp.sum(self.weighted(self.row_costs()), dtype=xp.float64))[0]
        )

    def count_moved(self, before: Array | None) -> Array:
        """On the device, how many rows with a weight have other labels than `before`."""
        xp = self.ops.xp
        differs = self.labels >= 0 if before is None else self.labels != before
        if self.table.weights is not None:
            differs = differs & (self.table.weights > 0)
        return xp.sum(xp.astype(differs, xp.int32))
