"""The primitives. `portable` is their specification; `cpu` and `cuda` are the fast versions."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

from gpuclust.ops.records import (
    Array,
    Centroids,
    Matrix,
    Merges,
    Method,
    Neighbours,
    Points,
    Queue,
)

Searcher = Callable[[Points, np.ndarray, np.ndarray, np.ndarray], Neighbours]


class Ops(ABC):
    """One back end on one device.

    Lists of rows and columns ascend and are never empty. Among equally near columns, the one with
    the least `row XOR column` wins: the rule is symmetric, so mutual pairs exist, and it pairs
    off equal rows all at once.
    """

    name: str  # where the work runs, as `device_` reports it
    xp: Any
    device: Any
    block_cells: int  # a good number of distances to compute at a time

    @abstractmethod
    def upload(self, array: Array) -> Array:
        """The array on this device, C-contiguous. May be the array itself, so never write to it."""

    @abstractmethod
    def download(self, *arrays: Array) -> list[np.ndarray]:
        """The arrays on the host, after one wait. With none, it only waits."""

    @abstractmethod
    def free_memory(self) -> float:
        """Bytes that can still be allocated on the device."""

    def activate(self) -> AbstractContextManager[None]:
        """Make the device current in this thread, as `back_end` does."""
        return nullcontext()

    def second_stream(self) -> Callable[[], AbstractContextManager[None]]:
        """Makes contexts for another thread, whose copies overlap this one's kernels."""
        return nullcontext

    def full(self, count: int, value: float, like: Array) -> Array:
        return self.xp.full(count, value, dtype=like.dtype, device=self.device)

    def empty(self, shape: int | tuple[int, ...], like: Array) -> Array:
        return self.xp.empty(shape, dtype=like.dtype, device=self.device)

    @abstractmethod
    def pairwise(self, x: Points, y: Points, out: Array) -> None:
        """Fill the contiguous `out` with the distance from each row of x to each row of y."""

    @abstractmethod
    def nearest(
        self, points: Points, rows: np.ndarray, columns: np.ndarray, groups: np.ndarray
    ) -> Neighbours:
        """For each of `rows`, which are among `columns`, the nearest column of another group."""

    def searcher(self, points: Points) -> Searcher:
        """A `nearest` that may keep what it learns, for a series of searches.

        They are among these points or centroids of them, and no column returns once it has gone.
        """
        return self.nearest

    def scratch_bytes(self, n: int, itemsize: int, searched_columns: int = 0, k: int = 1) -> int:
        """What a GPU holds for n rows beside copies of them and their matrix.

        That is indices, the least blocks, and what a search for the k nearest needs.
        """
        return 0

    @abstractmethod
    def merge_centroids(self, centroids: Centroids, merges: Merges) -> None:
        """Merge disjoint pairs."""

    @abstractmethod
    def merge_closest_centroids(self, centroids: Centroids, queue: Queue, count: int) -> Merges:
        """Merge the closest pair `count` times, updating the queue's arrays. First wins a tie."""

    def matrix_cells(self, n: int) -> int:
        """How many numbers a matrix of n clusters holds. By default the layout is SciPy's."""
        return n * (n - 1) // 2

    def new_matrix(self, method: Method, sizes: Array) -> Matrix:
        """A matrix for `condense` to fill."""
        n = sizes.shape[0]
        return Matrix(method, n, self.empty(self.matrix_cells(n), sizes), sizes)

    def load_condensed(self, matrix: Matrix, condensed: Array) -> None:
        """Fill a new matrix from SciPy's condensed form."""
        matrix.cells[:] = condensed

    def load_points(self, matrix: Matrix, points: Points, pairs: int) -> None:
        """Fill a new matrix whose leading `pairs` clusters have two points each, the rest one."""
        total = len(points)
        first = 0
        buffer = self.empty(min(total**2, max(self.block_cells, 2 * total)), points.values)
        while first < matrix.n - 1:
            start = first + min(first, pairs)
            pairs_left = max(pairs - first, 0)
            width = total - start
            count = min(matrix.n - first, buffer.shape[0] // width // (2 if pairs_left else 1))
            height = count + min(count, pairs_left)
            block = self.xp.reshape(buffer[: height * width], (height, width))
            self.pairwise(points.rows(start, start + height), points.rows(start, total), block)
            self.condense(matrix, block, first, count, pairs_left)
            first += count

    @abstractmethod
    def condense(self, matrix: Matrix, block: Array, first: int, count: int, pairs: int) -> None:
        """Fill `count` rows of a new matrix, from row `first` on, out of distances between points.

        The block's columns are the points of all clusters from `first` on, and its rows those of
        the `count` clusters. The leading `pairs` of these clusters have two points, the rest one.
        """

    @abstractmethod
    def row_min(self, matrix: Matrix, rows: np.ndarray, live: np.ndarray) -> Neighbours:
        """For each of `rows`, the nearest other live cluster. The rest are gone for good."""

    @abstractmethod
    def merge_rows(
        self, matrix: Matrix, merges: Merges, rows: np.ndarray, live: np.ndarray
    ) -> Neighbours:
        """The Lance-Williams update for disjoint pairs, and then `row_min`.

        `merges.keep` ascends and holds the higher slot of each pair. `live` are the survivors.
        """

    @abstractmethod
    def merge_closest_rows(self, matrix: Matrix, queue: Queue, count: int) -> Merges:
        """`merge_closest_centroids`, on a matrix."""
