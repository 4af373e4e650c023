"""Rows, prototypes, and the assignment of one to the other.

The cost of a row to a prototype is the sum of `scale * (x - mean)^2` over the numbers that the row
has, plus the prototype's gamma for each code that differs from its mode.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from gpuclust.ops.plan import counts_are_sparse, spans
from gpuclust.ops.portable import Ops
from gpuclust.ops.records import Array, joined


@dataclass(frozen=True)
class DeviceTable:
    """Rows on the device. Either kind of column may be absent, with a width of 0."""

    numbers: Array  # (n, d) floats whose squares are in range; on the CPU also a CSR array
    codes: Array  # (n, categories) int32
    weights: Array | None  # (n,) floats
    scales: np.ndarray  # (d,) float64, on the host
    levels: np.ndarray  # (categories,) how many codes each has, on the host
    peak: float  # no number is larger in magnitude
    fill: np.ndarray | None = None  # (d,) the columns' means, if any number is missing, as NaN
    spherical: bool = False  # the rows have length 1, and the means are to have it too

    def __len__(self) -> int:
        return int(self.numbers.shape[0])

    @property
    def gaps(self) -> bool:
        return self.fill is not None

    @property
    def has_distances(self) -> bool:
        """Whether costs are squared distances, which gaps and categories rule out."""
        return not (self.gaps or len(self.levels))

    @cached_property
    def sum_columns(self) -> np.ndarray:
        """Where each category's counts start in a cluster's sums, and then where its weight is.

        Before them come d shifts and, if there are gaps, d weights of the rows with a number.
        """
        return np.cumsum([len(self.scales) * (1 + self.gaps), *self.levels], dtype=np.int32)

    def modes(self, counts: Any) -> np.ndarray:
        """The first of the most frequent codes of each category, from `Statistics.counts`."""
        starts = self.sum_columns[:-1] - self.sum_columns[0]
        if scipy.sparse.issparse(counts):
            return _sparse_modes(counts, starts)
        most = np.maximum.reduceat(counts, starts, axis=1).repeat(self.levels, axis=1)
        places = np.where(counts == most, np.arange(most.shape[1], dtype=np.int32), most.shape[1])
        return np.minimum.reduceat(places, starts, axis=1) - starts

    def take(self, rows: Array, ops: Ops) -> "DeviceTable":
        xp = ops.xp
        index = ops.upload(rows)
        sparse = scipy.sparse.issparse(self.numbers)
        return replace(
            self,
            numbers=self.numbers[rows] if sparse else xp.take(self.numbers, index, axis=0),
            codes=xp.take(self.codes, index, axis=0),
            weights=None if self.weights is None else xp.take(self.weights, index),
        )


def _sparse_modes(counts: Any, starts: np.ndarray) -> np.ndarray:
    """0 for a cluster with no counts."""
    counts.sum_duplicates()  # which also sorts them
    cells = counts.tocoo()
    categories = np.searchsorted(starts, cells.col, side="right") - 1
    groups = cells.row.astype(np.int64) * len(starts) + categories
    firsts = np.flatnonzero(np.diff(groups, prepend=-1))
    most = np.maximum.reduceat(cells.data, firsts).repeat(np.diff(firsts, append=len(groups)))
    levels = np.where(cells.data == most, cells.col - starts[categories], counts.shape[1])
    modes = np.zeros((counts.shape[0], len(starts)), np.int32)
    modes.flat[groups[firsts]] = np.minimum.reduceat(levels, firsts)
    return modes


class Prototypes(NamedTuple):
    """On the host."""

    means: np.ndarray  # (k, d) of the table's float type
    modes: np.ndarray  # (k, categories) int32
    gammas: np.ndarray  # (k,) float64

    @staticmethod
    def of_means(means: np.ndarray) -> "Prototypes":
        """For rows with no categories."""
        return Prototypes(means, np.empty((len(means), 0), np.int32), np.ones(len(means)))

    def take(self, which: np.ndarray | list[int] | slice) -> "Prototypes":
        return Prototypes(*(field[which] for field in self))

    def with_row(self, i: int | np.integer, seed: "Prototypes") -> "Prototypes":
        """A copy in which the i-th has moved to the one in `seed`."""
        means, modes = self.means.copy(), self.modes.copy()
        means[i], modes[i] = seed.means[0], seed.modes[0]
        return Prototypes(means, modes, self.gammas)


def margin_losses(steps: np.ndarray) -> np.ndarray:
    """How much nearer than its own another centre can have come to a row, after these steps."""
    *_, second, longest = np.sort(np.append(steps, 0))
    return np.asarray(steps + np.where(steps == longest, second, longest))


class Statistics(NamedTuple):
    """Weighted sums by cluster, float64 on the host. Those of two blocks of rows add up."""

    weights: np.ndarray  # (k,)
    shifts: np.ndarray  # (k, d): of x - mean, so that an offset costs no digits
    present: np.ndarray  # (k, d): the weight of the rows that have the number
    counts: Any  # (k, the levels of all categories); a CSR array if that would outweigh the table
    moved: int  # rows with a weight that changed cluster

    @staticmethod
    def unpack(table: DeviceTable, sums: np.ndarray, moved: int) -> "Statistics":
        d = len(table.scales)
        weights = sums[:, -1]
        present = sums[:, d : 2 * d] if table.gaps else sums[:, -1:].repeat(d, axis=1)
        counts = sums[:, d * (1 + table.gaps) : -1]
        return Statistics(weights, sums[:, :d], present, counts, int(moved))


class Seeder(ABC):
    """Rows that k-means++ can draw from.

    `least` stands for each row's least cost to the seeds so far, and is None before the first.
    """

    def spread_out(self, gammas: np.ndarray, trials: int, rng: np.random.Generator) -> Prototypes:
        """Greedy k-means++: each seed is the one of some draws that leaves the least cost."""
        seeds = []
        least = None
        for gamma in gammas:
            candidates = self.candidates(least, trials, gamma, rng)
            totals, outcomes = self.with_each(least, candidates)
            best = int(np.argmin(totals))
            seeds.append(candidates.take([best]))
            least = outcomes[best]
        return joined(seeds)

    @abstractmethod
    def candidates(
        self, least: Any, trials: int, gamma: float, rng: np.random.Generator
    ) -> Prototypes:
        """Rows drawn in proportion to weight times `least`. One is enough for the first seed."""

    @abstractmethod
    def with_each(self, least: Any, candidates: Prototypes) -> tuple[np.ndarray, Sequence[Any]]:
        """For each candidate, the total cost and the new `least` if it became a seed."""


class Assignment(Seeder):
    """The labels of a table's rows, over the iterations of one fit with a fixed k."""

    labels: Array  # (n,) int32 on the device, after `assign`
    _prototypes: Prototypes  # of the last `assign`
    _summed: Array | None = None  # the labels at the last `statistics`

    def __init__(self, table: DeviceTable, ops: Ops) -> None:
        self.table = table
        self.ops = ops

    def assign(self, prototypes: Prototypes) -> None:
        """Label each row with the first prototype of least cost."""
        xp = self.ops.xp
        labels = []
        least = []
        for block in self._blocks(prototypes):
            labels.append(xp.astype(xp.argmin(block, axis=0), xp.int32))
            least.append(xp.min(block, axis=0))
        self.labels = xp.concat(labels)
        self._least = xp.concat(least)
        self._prototypes = prototypes

    def row_costs(self) -> Array:
        """The cost of each row in the last `assign`, without its weight."""
        return self._least

    def costs(self, prototypes: Prototypes) -> Array:
        """From each prototype to each row, of shape (k, n). Leaves the labels alone."""
        return self.ops.xp.concat(list(self._blocks(prototypes)), axis=1)

    def statistics(self) -> Statistics:
        """Of the last `assign`. `moved` counts from the previous call."""
        table = self.table
        k = len(self._prototypes.gammas)
        if not counts_are_sparse(len(table), len(table.levels), int(table.levels.sum()), k):
            return self._sums(table)
        numbers = replace(table, codes=table.codes[:, :0], levels=table.levels[:0])
        return self._sums(numbers)._replace(counts=self._sparse_counts(k))

    def lloyd_steps(self, prototypes: Prototypes, most: int) -> tuple[Prototypes, int]:
        """Take up to `most` of Lloyd's steps at once, and say how many. Follows `statistics`.

        Only steps in which a row moves and no cluster is left empty may be taken. Here none is:
        the caller's loop takes the same steps, and only a kernel can take them faster.
        """
        return prototypes, 0

    def candidates(
        self, least: Array | None, trials: int, gamma: float, rng: np.random.Generator
    ) -> Prototypes:
        uniforms = rng.random(1 if least is None else trials)
        drawn = self.draw(self.weights() if least is None else self.weighted(least), uniforms)
        return self.prototypes_at(drawn, np.full(len(uniforms), gamma))

    def with_each(
        self, least: Array | None, candidates: Prototypes
    ) -> tuple[np.ndarray, list[Array]]:
        costs = self.costs(candidates)
        if least is not None:
            costs = self.ops.xp.minimum(costs, least)
        return self.totals(costs), [costs[i, :] for i in range(costs.shape[0])]

    def potential(self, seeds: Prototypes) -> Array:
        """The `least` of these seeds. Leaves the labels alone."""
        rows = self.renewed()
        rows.assign(seeds)
        return rows.row_costs()

    def counted_costs(self) -> Array:
        """Of each row in the last `assign`; 0 if it has no weight."""
        return self.row_costs() * self.ops.xp.sign(self.weights())

    def lowered(self, costs: Array, seed: Prototypes) -> Array:
        """Costs by row, once the rows may also go to this prototype."""
        return self.ops.xp.minimum(costs, self.costs(seed)[0, :])

    def costliest(self, costs: Array, gamma: np.ndarray) -> tuple[Prototypes, float]:
        """The first row of the greatest cost, and that cost."""
        xp = self.ops.xp
        row, cost = self.ops.download(xp.argmax(costs), xp.max(costs))
        return self.prototypes_at(np.atleast_1d(row), gamma), float(cost)

    def draw(self, sizes: Array, uniforms: np.ndarray) -> Array:
        """Rows in proportion to `sizes`, or the first if all are 0."""
        xp = self.ops.xp
        running = xp.cumulative_sum(sizes, dtype=xp.float64)
        return xp.searchsorted(running, self.ops.upload(1 - uniforms) * running[-1])

    def prototypes_at(self, rows: Array, gammas: np.ndarray) -> Prototypes:
        """Rows as prototypes. A missing number becomes its column's mean."""
        ops = self.ops
        fill = self.table.fill
        taken = self.table.take(ops.xp.reshape(ops.upload(rows), (-1,)), ops)
        numbers = taken.numbers.toarray() if scipy.sparse.issparse(taken.numbers) else taken.numbers
        means, modes = ops.download(numbers, taken.codes)
        if fill is not None:
            means = np.where(np.isnan(means), fill, means).astype(means.dtype)
        return Prototypes(means, modes, gammas)

    def renewed(self) -> "Assignment":
        """Of the same rows, for another fit."""
        return type(self)(self.table, self.ops)

    def weighted(self, values: Array) -> Array:
        """Values by row, on the last axis, times the rows' weights."""
        return values if self.table.weights is None else values * self.table.weights

    def weights(self) -> Array:
        """Of each row, and 1 if they have none."""
        return self.weighted(self.ops.full(len(self.table), 1, self.table.numbers))

    def totals(self, values: Array) -> np.ndarray:
        """The weighted sums of values by row, on the last axis, in float64 on the host."""
        xp = self.ops.xp
        return self.ops.download(xp.sum(self.weighted(values), axis=-1, dtype=xp.float64))[0]

    def total_cost(self) -> float:
        return float(self.totals(self.row_costs()))

    def count_moved(self, before: Array | None) -> Array:
        """On the device, how many rows with a weight have other labels than `before`."""
        xp = self.ops.xp
        differs = self.labels >= 0 if before is None else self.labels != before
        if self.table.weights is not None:
            differs = differs & (self.table.weights > 0)
        return xp.sum(xp.astype(differs, xp.int32))

    def _sums(self, table: DeviceTable) -> Statistics:
        """`statistics` in one wait, of the table or of its numbers alone.

        The array API has no scatter, so sums are products with an indicator.
        """
        ops = self.ops
        xp = self.ops.xp
        means = ops.upload(self._prototypes.means)
        k = len(self._prototypes.gammas)
        weights = self.weights()
        width = table.sum_columns[-1] + 1
        sums = xp.zeros((k, int(width)), dtype=xp.float64, device=ops.device)
        for span in spans(len(table), ops.block_cells // (k + width)):
            labels = self.labels[span]
            shifts = table.numbers[span, :] - xp.take(means, labels, axis=0)
            columns = [self._without_gaps(shifts), *[~xp.isnan(shifts)] * table.gaps]
            for c, levels in enumerate(table.levels):
                columns.append(table.codes[span, c : c + 1] == self._range(levels))
            columns.append(xp.ones_like(labels)[:, None])
            members = xp.astype(self._range(k)[:, None] == labels, means.dtype) * weights[span]
            terms = xp.concat([xp.astype(column, xp.float64) for column in columns], axis=1)
            sums += xp.astype(members, xp.float64) @ terms
        moved = self.count_moved(self._summed)
        self._summed = self.labels
        found, count = ops.download(sums, moved)
        return Statistics.unpack(table, found, int(count))

    def _sparse_counts(self, k: int) -> Any:
        table = self.table
        labels, codes, weights = self.ops.download(self.labels, table.codes, self.weights())
        across = codes.shape[1]
        starts = table.sum_columns - table.sum_columns[0]
        cells = labels.repeat(across), (codes + starts[:-1]).ravel()
        entries = weights.astype(np.float64).repeat(across)
        return scipy.sparse.csr_array((entries, cells), shape=(k, starts[-1]))

    def _blocks(self, prototypes: Prototypes) -> Iterator[Array]:
        ops = self.ops
        xp = self.ops.xp
        table = self.table
        real = prototypes.means.dtype
        step = ops.block_cells // (prototypes.means.size + prototypes.modes.size)
        means, modes = ops.upload(prototypes.means), ops.upload(prototypes.modes)
        scales, gammas = (ops.upload(x.astype(real)) for x in (table.scales, prototypes.gammas))
        for span in spans(len(table), step):
            gaps = self._without_gaps(table.numbers[span, :] - means[:, None, :])
            mismatches = xp.astype(table.codes[span, :] != modes[:, None, :], means.dtype)
            yield xp.sum(scales * gaps * gaps, axis=2) + gammas[:, None] * xp.sum(
                mismatches, axis=2
            )

    def _range(self, count: int) -> Array:
        return self.ops.upload(np.arange(count, dtype=np.int32))

    def _without_gaps(self, values: Array) -> Array:
        xp = self.ops.xp
        return xp.where(xp.isnan(values), xp.zeros_like(values), values)
