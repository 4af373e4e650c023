"""The rows that a fit keeps, and the distances from new rows to them."""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy.sparse

from gpuclust.data.arrays import Source, require_width
from gpuclust.distances.graph import GraphSpace, read_graph, symmetric
from gpuclust.distances.input import DistanceInput
from gpuclust.distances.metric import Metric, prepare
from gpuclust.distances.objects import Objects
from gpuclust.distances.precomputed import as_distances, distances_to_fitted
from gpuclust.distances.space import MatrixSpace, ObjectSpace, PointSpace, Space
from gpuclust.distances.sparse import any_sparse, read_more_rows, sparse_spaces
from gpuclust.estimator import device_after_fit
from gpuclust.ops.choice import back_end
from gpuclust.ops.portable import Ops
from gpuclust.ops.transfer import to_numpy
from gpuclust.released import Stored

if TYPE_CHECKING:
    from gpuclust.data.mixed import Layout

_BYTES_PER_CELL = 32  # on a GPU, in the copies of a search


@dataclass(frozen=True)
class KnownRows(Stored):
    """All of it is on the host."""

    indices: np.ndarray  # among the fitted rows
    count: int  # of the fitted rows
    rows: Source | Objects | None  # as the metric has read them; None for given distances
    metric: Metric | None
    checksum: int | None  # of a fitted graph, which unlike new rows stands for its diagonal too

    @classmethod
    def of(cls, given: DistanceInput, indices: np.ndarray) -> "KnownRows":
        """Copies of some of the fitted rows."""
        data = given.data
        if isinstance(data, Objects):
            items = [_detached(item) for item in data.take(indices).items]
            return cls(indices, given.n, replace(data, items=items), None, None)
        is_sparse = scipy.sparse.issparse(data.array)
        if given.metric is None:
            return cls(indices, given.n, None, None, _checksum(data.array) if is_sparse else None)
        rows = data.array[indices] if is_sparse else to_numpy(data.array).take(indices, axis=0)
        return cls(indices, given.n, replace(data, array=rows), given.metric, None)

    @property
    def layout(self) -> "Layout | None":
        """The columns and levels, if the metric takes categories."""
        return self.metric.gower.kinds.layout if self.metric and self.metric.gower else None

    @property
    def table(self) -> Any:
        """An array, a sparse matrix or a list of objects; None for given distances."""
        if isinstance(self.rows, Objects):
            return self.rows.items
        return self.rows.array if self.rows else None

    def sort_keys(self) -> Iterator[np.ndarray]:
        """Columns of numbers that tell the rows apart by their content, as far as they have one."""
        table = self.table
        if isinstance(table, np.ndarray):
            yield from table.T
        elif scipy.sparse.issparse(table):
            yield table @ np.sqrt(np.arange(2, table.shape[1] + 2))
        elif table and all(isinstance(item, str | tuple) for item in table):
            yield np.unique([repr(item) for item in table], return_inverse=True)[1]
        elif table and all(_is_numbers(item, np.shape(table[0])) for item in table):
            yield from np.reshape(table, (len(table), -1)).T

    @contextmanager
    def beside(self, X: Any, owner: str, device: str) -> Iterator[tuple[Space, Space | None]]:
        """New rows and these, if there are any, as two parts of one space."""
        given = self._read(X, owner)
        width = self.metric.width if self.metric else 0
        count = len(self.indices)
        memory = _BYTES_PER_CELL * (given.data.shape[0] + count) * width
        job = given.search_job("neighbours", count, memory)
        with back_end(given.kind, device_after_fit(device), job) as ops:
            yield self._spaces(given, ops)

    def _read(self, X: Any, owner: str) -> DistanceInput:
        if isinstance(self.rows, Objects):
            return DistanceInput(self.rows.read(X))
        if self.metric:
            source = read_more_rows(self.metric, X, "X", owner)
        else:
            source = read_graph(X) if scipy.sparse.issparse(X) else as_distances(X, "X")
        source.require_rows(1)
        require_width(source.shape[1], self.metric.width if self.metric else self.count, "X", owner)
        return DistanceInput(source, self.metric)

    def _spaces(self, given: DistanceInput, ops: Ops) -> tuple[Space, Space | None]:
        data = given.data
        n = data.shape[0]
        count = len(self.indices)
        new: Space
        if isinstance(data, Objects):
            assert isinstance(self.rows, Objects)
            new = ObjectSpace(ops, n, given.kind, 1.0, data)
            return new, replace(new, n=count, objects=self.rows) if count else None
        if self.metric:
            sources = [data, self.rows] if count and isinstance(self.rows, Source) else [data]
            if any_sparse(*sources):
                spaces: list[Space] = [*sparse_spaces(self.metric, ops, *sources)]
            else:
                points = prepare(self.metric, ops, *sources, in_units=False)
                spaces = [PointSpace.of(own, given.kind, ops) for own in points]
            return spaces[0], spaces[1] if count else None
        if scipy.sparse.issparse(data.array):
            is_fitted = n == self.count and _checksum(data.array) == self.checksum
            graph = symmetric(data.array) if is_fitted else data.array
            new = GraphSpace(ops, n, given.kind, 1.0, graph)
        else:
            values = distances_to_fitted(data, ops, infinite=True)
            new = MatrixSpace(ops, n, given.kind, 1.0, values)
        return new, new.take(self.indices) if count else None


def _detached(item: Any) -> Any:
    """The rows of an array are views of it."""
    return item.copy() if isinstance(item, np.ndarray) else item


def _is_numbers(item: Any, shape: tuple[int, ...]) -> bool:
    return isinstance(item, np.ndarray) and item.dtype.kind in "biuf" and item.shape == shape


def _checksum(graph: scipy.sparse.csr_array) -> int:
    parts = graph.indptr.astype("<i8"), graph.indices.astype("<i8"), graph.data.astype("<f8")
    return zlib.crc32(b"".join(part.tobytes() for part in parts))
