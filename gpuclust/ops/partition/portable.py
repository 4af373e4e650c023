"""Assignment in the array API alone. It has no scatter, so sums are products with an indicator."""

from collections.abc import Iterator

import numpy as np

from gpuclust.ops.partition.contract import Assignment, Prototypes, Statistics, Table
from gpuclust.ops.records import Array


class PortableAssignment(Assignment):
    _summed: Array | None = None  # the labels at the last `statistics`

    def assign(self, prototypes: Prototypes) -> None:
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
        return self._least

    def costs(self, prototypes: Prototypes) -> Array:
        return self.ops.xp.concat(list(self._blocks(prototypes)), axis=1)

    def _sums(self, table: Table) -> Statistics:
        ops = self.ops
        xp = self.ops.xp
        means = ops.upload(self._prototypes.means)
        k = len(self._prototypes.gammas)
        weights = self.weights()
        width = table.sum_columns[-1] + 1
        sums = xp.zeros((k, int(width)), dtype=xp.float64, device=ops.device)
        for span in self._spans(k + width):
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

    def _range(self, count: int) -> Array:
        return self.ops.upload(np.arange(count, dtype=np.int32))

    def _without_gaps(self, values: Array) -> Array:
        xp = self.ops.xp
        return xp.where(xp.isnan(values), xp.zeros_like(values), values)

    def _spans(self, cells_per_row: int) -> Iterator[slice]:
        n = len(self.table)
        step = max(1, self.ops.block_cells // int(cells_per_row))
        return (slice(start, min(start + step, n)) for start in range(0, n, step))

    def _blocks(self, prototypes: Prototypes) -> Iterator[Array]:
        ops = self.ops
        xp = self.ops.xp
        table = self.table
        real = prototypes.means.dtype
        means, modes = ops.upload(prototypes.means), ops.upload(prototypes.modes)
        scales, gammas = (ops.upload(x.astype(real)) for x in (table.scales, prototypes.gammas))
        for span in self._spans(prototypes.means.size + prototypes.modes.size):
            gaps = self._without_gaps(table.numbers[span, :] - means[:, None, :])
            mismatches = xp.astype(table.codes[span, :] != modes[:, None, :], means.dtype)
            yield xp.sum(scales * gaps * gaps, axis=2) + gammas[:, None] * xp.sum(
                mismatches, axis=2
            )
