"""What splitting needs. `portable` is the specification; `cpu` and `cuda` are the fast versions.

Every primitive serves all clusters of one depth of the tree at once.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gpuclust.ops.contract import Ops
from gpuclust.ops.records import Array


@dataclass(frozen=True)
class Level:
    """Disjoint clusters of two rows or more, on the host. A position is an index into `rows`."""

    rows: np.ndarray  # int32: one cluster after the other, ascending within each
    sizes: np.ndarray

    @cached_property
    def edges(self) -> np.ndarray:
        """Cluster c has the positions from edges[c] up to edges[c + 1]."""
        return np.append(0, np.cumsum(self.sizes)).astype(np.int32)

    @cached_property
    def owners(self) -> np.ndarray:
        """The cluster of each position."""
        return np.repeat(np.arange(len(self.sizes), dtype=np.int32), self.sizes)

    def reduce(self, function: np.ufunc, values: np.ndarray) -> np.ndarray:
        """Values by position to one for each cluster."""
        return function.reduceat(values, self.edges[:-1], axis=0)

    def first(self, mask: np.ndarray) -> np.ndarray:
        """The first position of each cluster where the mask is true, or else the cluster's last."""
        positions = np.where(mask, np.arange(len(mask)), len(mask))
        return np.minimum(self.reduce(np.minimum, positions), self.edges[1:] - 1)


class Profiles(NamedTuple):
    """The rows of a level as points: its numbers, and an indicator for each level of a category."""

    deviations: Array  # (positions, numbers) float64: from the cluster's mean
    codes: Array  # (positions, categories) int32
    shares: Array  # (positions,) the sum over categories of weight x the share of the row's level
    weights: np.ndarray  # (categories,) float64, on the host
    levels: int  # above every code


class Splits(ABC):
    """The primitives on one back end. Arrays that are not called `Array` are on the host."""

    run: int  # the most rows that `right_sums` should add up in one go

    def __init__(self, ops: Ops) -> None:
        self.ops = ops

    @abstractmethod
    def survey(self, matrix: Array, level: Level) -> tuple[np.ndarray, np.ndarray]:
        """By position, the sum and the largest of the distances to the rows of its own cluster."""

    @abstractmethod
    def splinter(
        self, matrix: Array, level: Level, totals: np.ndarray, clusters: np.ndarray
    ) -> np.ndarray:
        """Mark the positions that leave each of `clusters`, given the sums of `survey`.

        The row with the largest sum leaves first. Then, while more than one stays, the row leaves
        whose mean distance to those that stay most exceeds that to those that left, if any does.
        The first position wins a tie.
        """

    @abstractmethod
    def less_centres(self, values: Array, level: Level, centres: Array) -> Array:
        """By position, its row of `values` minus its cluster's row of `centres`."""

    @abstractmethod
    def squared_gaps(self, points: Array, level: Level, centres: Array) -> np.ndarray:
        """From the point at each position to its cluster's row of `centres`."""

    @abstractmethod
    def right_sums(
        self, points: Array, runs: np.ndarray, planes: np.ndarray, sides: Array
    ) -> np.ndarray:
        """For each run, the sum and then the count of its points on the right of its plane.

        A run is (start, stop, plane), in int32. A plane is a normal and then an offset, and x is on
        its right if normal . x > offset. The int32 `sides` of the runs' points become 1 or 0.
        """

    @abstractmethod
    def sweep(self, profiles: Profiles, order: np.ndarray, firsts: np.ndarray) -> np.ndarray:
        """Running sums over the positions `order`, in runs that begin at `firsts`.

        For each entry, with t rows so far: the squared norm of their summed deviations, plus the
        weighted sum of the squared counts of each level, minus 2 t times their summed shares.
        """
