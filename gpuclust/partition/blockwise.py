"""Lloyd's loop over blocks: prototypes go out to each block, and its statistics come back."""

import uuid
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gpuclust.ops.portable.partition import Assignment, DeviceTable, Prototypes, Statistics
from gpuclust.partition import seeding
from gpuclust.rows.contract import Block, Blocks, Loader


@dataclass(frozen=True)
class BlockRows:
    """Stands in for `Loaded`. The blocks have a loader that gives one."""

    blocks: Blocks
    table: DeviceTable  # of no rows, on the host
    device: str

    @classmethod
    def survey(cls, blocks: Blocks, loader: Callable[[bool], Loader]) -> "BlockRows":
        """The first pass, which also checks every row. `loader` can be told to use float64."""
        blocks.attach(loader(False))
        outline = blocks.fold(_outline, _widest)
        if outline.mixed:
            blocks.attach(loader(True))
        return cls(blocks, outline.table, outline.device)

    @property
    def size(self) -> int:
        return len(self.blocks)

    def assignment(self) -> "BlockAssignment":
        return BlockAssignment(self.blocks, self.table)

    def returned(self, result: Any) -> Any:
        return result

    def fitting(self, prototypes: Prototypes) -> Prototypes:
        means = np.array(prototypes.means, self.table.numbers.dtype, order="C")
        return prototypes._replace(means=means)


class BlockAssignment:
    """What Lloyd's loop needs of an `Assignment`. No block has to remember its labels.

    A checksum of them tells whether any row has moved.
    """

    labels = None

    def __init__(self, blocks: Blocks, table: DeviceTable) -> None:
        self.blocks = blocks
        self.table = table
        self._name = uuid.uuid4()
        self._checksum = None

    def renewed(self) -> "BlockAssignment":
        return BlockAssignment(self.blocks, self.table)

    def assign(self, prototypes: Prototypes) -> None:
        self._assigned = partial(_assigned, self._name, prototypes)

    def statistics(self) -> Statistics:
        statistics, checksum = self.blocks.total(partial(_statistics, self._assigned))
        moved = checksum != self._checksum
        self._checksum = checksum
        return statistics._replace(moved=int(moved))

    def total_cost(self) -> float:
        return float(self.blocks.total(partial(_total_cost, self._assigned)))

    def reseed(self, prototypes: Prototypes, empty: np.ndarray) -> Prototypes:
        """As `seeding.reseed`, with a pass for each empty prototype."""
        result = prototypes
        seeds = list[Prototypes]()
        for i in np.flatnonzero(empty):
            find = partial(_costliest, self._assigned, tuple(seeds), prototypes.gammas[[i]])
            seed, cost = self.blocks.fold(find, _first_greatest)
            if cost == 0:
                break
            result = result.with_row(i, seed)
            seeds.append(seed)
        return result


class _Outline(NamedTuple):
    table: DeviceTable
    device: str
    mixed: bool  # some blocks need float64, and others do not


def _outline(block: Block) -> _Outline:
    table, ops, _ = block.load()
    real = "f4" if table.numbers.dtype == ops.xp.float32 else "f8"
    numbers = np.empty((0, len(table.scales)), real)
    codes = np.empty((0, len(table.levels)), "i4")
    empty = replace(table, numbers=numbers, codes=codes, weights=None, fill=None)
    return _Outline(empty, ops.name, False)


def _widest(outlines: Sequence[_Outline]) -> _Outline:
    tables, devices, mixed = zip(*outlines, strict=True)
    widest = max(tables, key=lambda table: table.numbers.itemsize)
    differ = any(table.numbers.dtype != widest.numbers.dtype for table in tables)
    widest = replace(widest, peak=max(table.peak for table in tables))
    return _Outline(widest, devices[0], differ or any(mixed))


def _assigned(name: uuid.UUID, prototypes: Prototypes, block: Block) -> Assignment:
    """A block that stays on its device keeps its bounds, which hold whatever steps it missed."""
    rows = block.load()
    held, assignment = block.held.get("assignment", (None, None))
    if held != name:
        assignment = rows.assignment()
        block.held["assignment"] = name, assignment
    assignment.assign(rows.fitting(prototypes))
    return assignment


def _statistics(assigned: Any, block: Block) -> tuple[Statistics, int]:
    assignment = assigned(block)
    statistics = assignment.statistics()
    (labels,) = assignment.ops.download(assignment.labels)
    labels = labels.astype(np.min_scalar_type(len(statistics.weights)))
    counted = labels if block.weights is None else labels[block.weights > 0]
    return statistics, zlib.crc32(counted, block.start % 2**32)


def _total_cost(assigned: Any, block: Block) -> float:
    return float(assigned(block).total_cost())


def _costliest(
    assigned: Any, seeds: tuple[Prototypes, ...], gamma: np.ndarray, block: Block
) -> tuple[Prototypes, float]:
    rows = assigned(block)
    least = seeding.counted_costs(rows)
    for seed in seeds:
        least = rows.ops.xp.minimum(least, rows.costs(block.load().fitting(seed))[0, :])
    return seeding.costliest(rows, least, gamma)


def _first_greatest(found: Any) -> Any:
    return max(found, key=lambda each: each[1])
