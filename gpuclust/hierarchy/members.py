"""Complete, average and weighted linkage with no matrix: clusters as lists of their points."""

from typing import NamedTuple

import numpy as np

from gpuclust.ops.portable import Ops
from gpuclust.ops.portable.agglomeration import Members, merge_closest
from gpuclust.ops.records import Matrix, Merges, Method, Neighbours, Points, Queue

_NEGLIGIBLE_SHARE = 1e-30  # weighted linkage halves shares for ever, and subnormals are slow
_MOST_REMEMBERED_ROWS = 256


class Grouping(NamedTuple):
    """The slot of each item's cluster, and the item's share in that cluster's means."""

    owners: np.ndarray
    shares: np.ndarray


class MemberClusters:
    """A search measures a cluster's points against all points."""

    searches_apart = True

    def __init__(self, points: Points, method: Method, most_cells: int, ops: Ops) -> None:
        n = len(points)
        self.points = points
        self.method = method
        self.most_cells = most_cells
        self.ops = ops
        self.grouping = Grouping(np.arange(n, dtype=np.int32), np.ones(n))
        self.sizes = np.ones(n, np.int64)
        self.merged = 0
        self.frozen: FrozenClusters | None = None

    def cost(self, merges: Merges, stale: np.ndarray, live: np.ndarray) -> float:
        points = self.sizes[stale].sum() + self.sizes[merges.drop].sum()
        return float(points * len(live) / len(self.points))

    def nearest(self, live: np.ndarray) -> Neighbours:
        indices, values = self.ops.search().nearest(self.points, live, live, live)
        return Neighbours(indices, self.points.distances(values).astype(values.dtype))

    def merge(self, merges: Merges, stale: np.ndarray, live: np.ndarray) -> Neighbours:
        self._regroup(merges)
        members = self._members()
        rows = np.flatnonzero(np.isin(members.slots, stale)).astype(np.int32)
        indices, values = members.nearest(rows)
        order = np.argsort(members.slots[rows])
        return Neighbours(indices[order], values[order])

    def merge_closest(self, queue: Queue, count: int) -> Merges:
        if self.frozen is None:
            rows = min(max(self.most_cells // (2 * len(queue.live)), 4), _MOST_REMEMBERED_ROWS)
            self.frozen = FrozenClusters(self._members(), self.sizes, self.method, rows)
        frozen = self.frozen
        return merge_closest(queue, count, lambda slot: frozen.row(slot)[queue.live], frozen.merge)

    def matrix_after(self, merges: Merges) -> tuple[Matrix, np.ndarray]:
        """The matrix of the clusters that all the merges so far leave, and their slots."""
        if self.frozen is None:
            self._regroup(Merges(*(field[self.merged :] for field in merges)))
        else:
            self.grouping = self.frozen.regrouped(self.grouping)
            self.frozen = None
        members = self._members()
        weighted = self.method == Method.WEIGHTED
        sizes = np.ones(len(members.slots)) if weighted else self.sizes[members.slots]
        sizes = self.ops.upload(sizes.astype(members.dtype))
        matrix = self.ops.agglomeration().new_matrix(self.method, sizes)
        members.load(matrix)
        return matrix, members.slots

    def _regroup(self, merges: Merges) -> None:
        (owners, shares) = self.grouping
        n = len(self.sizes)
        kept = _join_sizes(self.sizes, merges, self.method)
        successors = np.arange(n, dtype=np.int32)
        factors = np.ones(n)
        successors[merges.drop] = merges.keep
        factors[merges.keep] = kept
        factors[merges.drop] = 1 - kept
        self.grouping = Grouping(successors[owners], _scaled(shares, factors[owners]))
        self.merged += len(merges.keep)

    def _members(self) -> Members:
        """The clusters, largest first, so that neighbouring runs of points are about as long."""
        (owners, shares) = self.grouping
        ops = self.ops
        order = np.lexsort((owners, -self.sizes[owners]))
        starts = np.flatnonzero(np.diff(owners[order], prepend=-1, append=-1)).astype(np.int32)
        return ops.members(
            self.points.take(ops.xp, ops.upload(order)),
            None if self.method == Method.COMPLETE else shares[order],
            starts,
            owners[order[starts[:-1]]],
            min(2 * ops.block_cells, self.most_cells // 16),
        )


class FrozenClusters:
    """Merges one pair at a time, as unions of the clusters that there were at the start.

    The largest unions remember their distances to those parts. So a cluster that grows by one
    point at a time is not measured whole again and again, which would take cubic time.
    """

    def __init__(self, parts: Members, sizes: np.ndarray, method: Method, most_rows: int) -> None:
        self.parts = parts
        self.sizes = sizes
        self.method = method
        self.most_rows = most_rows
        self.grouping = Grouping(parts.slots.copy(), np.ones(len(parts.slots)))
        self.remembered: dict[int, np.ndarray] = {}

    def row(self, slot: int) -> np.ndarray:
        """The distances from one cluster, by slot."""
        (owners, shares) = self.grouping
        to_parts = self._to_parts(slot)
        self._remember(slot, to_parts)
        if self.method != Method.COMPLETE:
            return np.bincount(owners, shares * to_parts, len(self.sizes))
        row = np.zeros(len(self.sizes))
        np.maximum.at(row, owners, to_parts)
        return row

    def merge(self, pair: Merges) -> None:
        keep, drop = int(pair.keep[0]), int(pair.drop[0])
        rows = np.stack([self._to_parts(keep), self._to_parts(drop)])
        (share,) = _join_sizes(self.sizes, pair, self.method)
        owners, shares = self.grouping
        kept, dropped = np.flatnonzero(owners == keep), np.flatnonzero(owners == drop)
        for parts, factor in ((kept, share), (dropped, 1 - share)):
            shares[parts] = _scaled(shares[parts], factor)
        owners[dropped] = keep
        self.remembered.pop(drop, None)
        self._remember(keep, self._fold(rows, np.array([share, 1 - share])))

    def regrouped(self, points: Grouping) -> Grouping:
        """The grouping of the points into the present clusters, from that into the parts."""
        numbers = np.zeros(len(self.sizes), np.int64)
        numbers[self.parts.slots] = np.arange(len(self.parts.slots))
        owners, shares = (field[numbers[points.owners]] for field in self.grouping)
        return Grouping(owners, _scaled(points.shares, shares))

    def _to_parts(self, slot: int) -> np.ndarray:
        if slot in self.remembered:
            return self.remembered[slot]
        (owners, shares) = self.grouping
        total = np.zeros(len(self.parts.slots))
        for some in self.parts.batches(np.flatnonzero(owners == slot).astype(np.int32)):
            (block,) = self.parts.ops.download(self.parts.between(some))
            total = self._fold(np.vstack([total, block]), np.append(1, shares[some]))
        return total

    def _fold(self, rows: np.ndarray, shares: np.ndarray) -> np.ndarray:
        if self.method == Method.COMPLETE:
            return np.asarray(rows.max(axis=0))
        return np.asarray(np.einsum("i,ij->j", shares, rows))

    def _remember(self, slot: int, row: np.ndarray) -> None:
        self.remembered[slot] = row
        if len(self.remembered) > self.most_rows:
            older = (other for other in self.remembered if other != slot)
            del self.remembered[min(older, key=self.sizes.__getitem__)]


def _join_sizes(sizes: np.ndarray, merges: Merges, method: Method) -> np.ndarray:
    """Add up the sizes of the pairs. Returns the share of each kept side in its union's means."""
    kept = sizes[merges.keep]
    sizes[merges.keep] += sizes[merges.drop]
    return np.full(len(kept), 0.5) if method == Method.WEIGHTED else kept / sizes[merges.keep]


def _scaled(shares: np.ndarray, factors: np.ndarray) -> np.ndarray:
    products = shares * factors
    return np.where(products < _NEGLIGIBLE_SHARE, 0, products)
