"""The assignment of rows to prototypes, over any blocks.

A single block uses its device's `Assignment` itself, which keeps labels and bounds and may take
many steps in one kernel. Otherwise prototypes go out to each block, and sums come back.
"""

import uuid
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial, reduce
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from gpuclust.ops.choice import host_ops
from gpuclust.ops.portable.partition import Assignment, DeviceTable, Prototypes, Seeder, Statistics
from gpuclust.ops.records import Array, joined
from gpuclust.rows.contract import Block, Blocks, Loader
from gpuclust.rows.memory import SingleBlock

_SAMPLE = 1 << 16  # rows, for the starts that read theirs in any order


class Potential(NamedTuple):
    """The sum over the rows of weight times least cost; of the weight alone, with no seeds."""

    seeds: Prototypes | None
    by_block: np.ndarray


class BlockAssignment(Seeder):
    """What Lloyd's loop and its starts need of an `Assignment`, each in a pass over the blocks.

    No block has to remember its labels: a checksum of them tells whether any row has moved.
    """

    labels = None

    def __init__(self, blocks: Blocks, table: DeviceTable) -> None:
        self.blocks = blocks
        self.table = table  # of no rows, on the host
        self.ops = host_ops()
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

    def lloyd_steps(self, prototypes: Prototypes, most: int) -> tuple[Prototypes, int]:
        return prototypes, 0

    def counted_costs(self) -> tuple[Prototypes, ...]:
        """The blocks work them out again, so the seeds that have lowered them stand for them."""
        return ()

    def lowered(self, costs: tuple[Prototypes, ...], seed: Prototypes) -> tuple[Prototypes, ...]:
        return (*costs, seed)

    def costliest(
        self, costs: tuple[Prototypes, ...], gamma: np.ndarray
    ) -> tuple[Prototypes, float]:
        find = partial(_costliest, self._assigned, costs, gamma)
        return self.blocks.fold(find, partial(max, key=itemgetter(1)))

    def candidates(
        self, least: Potential | None, trials: int, gamma: float, rng: np.random.Generator
    ) -> Prototypes:
        if least is None:
            return self.draw(self.potential(None), rng.random(1), gamma)
        return self.draw(least, rng.random(trials), gamma)

    def with_each(
        self, least: Potential | None, candidates: Prototypes
    ) -> tuple[np.ndarray, list[Potential]]:
        if least is None or least.seeds is None:
            return np.zeros(1), [self.potential(candidates)]
        trials = len(candidates.gammas)
        found = self.blocks.map(partial(_totals_with_each, least.seeds, candidates))
        by_block = np.array([np.zeros(trials) if own is None else own for own in found])
        seeds = [joined([least.seeds, candidates.take([i])]) for i in range(trials)]
        return by_block.sum(axis=0), list(map(Potential, seeds, by_block.T))

    def potential(self, seeds: Prototypes | None) -> Potential:
        totals = self.blocks.map(partial(_total_size, seeds))
        return Potential(seeds, np.array([total or 0.0 for total in totals]))

    def draw(self, potential: Potential, uniforms: np.ndarray, gamma: float) -> Prototypes:
        """Rows in proportion to their part of the potential."""
        if not potential.by_block.any():  # every row is a seed already
            potential = self.potential(None)
        seeds, totals = potential
        running = np.cumsum(totals)
        targets = (1 - uniforms) * running[-1]
        owners = np.searchsorted(running, targets)
        shares = (targets - (running - totals)[owners]) / totals[owners]
        draws = {
            int(i): partial(_draw_within, seeds, shares[owners == i], gamma)
            for i in np.unique(owners)
        }
        by_owner = np.argsort(owners, kind="stable")
        return self.blocks.gather(draws, joined).take(np.argsort(by_owner))

    def oversample(self, seeds: Prototypes, factor: float, seed: int) -> Prototypes:
        """The seeds, and each row with a chance of `factor` times its part of the potential.

        A row's random number depends on its position in the table, and not on the blocks.
        """
        found = self.blocks.fold(partial(_oversample, seeds, factor, seed), joined)
        return seeds if found is None else joined([seeds, found])

    def on_host(self, rows: Prototypes, weights: np.ndarray | None = None) -> Assignment:
        """Of some rows that were drawn from these."""
        weights = None if weights is None else weights.astype(rows.means.dtype)
        table = replace(self.table, numbers=rows.means, codes=rows.modes, weights=weights)
        return self.ops.assignment(table)


Assigner = Assignment | BlockAssignment


@contextmanager
def assignment_of(blocks: Blocks, loader: Loader) -> Iterator[tuple[Assigner, str]]:
    """With the name of its device. The loader gives `Loaded`; every row is checked first."""
    blocks.attach(loader)
    if isinstance(blocks, SingleBlock):
        loaded = blocks.block.load()
        with loaded.ops.activate():
            yield loaded.assignment(), loaded.ops.name
        return
    table, device, narrowest = blocks.fold(_outline, _widest)
    blocks.workload = blocks.workload._replace(wide=table.numbers.itemsize == 8)
    if narrowest < table.numbers.itemsize:  # some blocks need float64, so all get it
        blocks.attach(loader)
    yield BlockAssignment(blocks, table), device


def at_hand(rows: Assigner, k: int, rng: np.random.Generator | None) -> Assignment:
    """For a start that reads rows in any order: all if they are in memory, else a sample.

    That is drawn by weight, or evenly spaced if there is no generator.
    """
    if isinstance(rows, Assignment):
        return rows
    n = len(rows.blocks)
    count = min(max(_SAMPLE, 10 * k), 8 * n)
    if rng is None:
        count = n * (count // n) or count  # equal weights then give equal copies
        uniforms = 1 - (np.arange(count) + 0.5) / count
    else:
        uniforms = rng.random(count)
    return rows.on_host(rows.draw(rows.potential(None), uniforms, 1.0))


def in_precision(prototypes: Prototypes, rows: Assigner) -> Prototypes:
    """A copy, with means of the rows' type."""
    real = rows.ops.float_type(rows.table.numbers)
    return prototypes._replace(means=np.array(prototypes.means, real, order="C"))


def nearest_labels(prototypes: Prototypes, rows: Assignment) -> Array:
    rows.assign(in_precision(prototypes, rows))
    return rows.labels


def _outline(block: Block) -> tuple[DeviceTable, str, int]:
    """The block's table without its rows, its device, and the size of its floats."""
    table, ops, _ = block.load()
    numbers = np.empty((0, len(table.scales)), ops.float_type(table.numbers))
    codes = np.empty((0, len(table.levels)), np.int32)
    empty = replace(table, numbers=numbers, codes=codes, weights=None, fill=None)
    return empty, ops.name, numbers.itemsize


def _widest(outlines: Sequence[tuple[DeviceTable, str, int]]) -> tuple[DeviceTable, str, int]:
    tables, devices, itemsizes = zip(*outlines, strict=True)
    widest = max(tables, key=lambda table: table.numbers.itemsize)
    return replace(widest, peak=max(table.peak for table in tables)), devices[0], min(itemsizes)


def _assigned(name: uuid.UUID, prototypes: Prototypes, block: Block) -> Assignment:
    """A block that stays on its device keeps its bounds, which hold whatever steps it missed."""
    held, assignment = block.held.get("assignment", (None, None))
    if held != name:
        assignment = block.load().assignment()
        block.held["assignment"] = name, assignment
    assignment.assign(in_precision(prototypes, assignment))
    return assignment


def _statistics(assigned: Callable[[Block], Assignment], block: Block) -> tuple[Statistics, int]:
    assignment = assigned(block)
    statistics = assignment.statistics()
    (labels,) = assignment.ops.download(assignment.labels)
    labels = labels.astype(np.min_scalar_type(len(statistics.weights)))
    counted = labels if block.weights is None else labels[block.weights > 0]
    return statistics, zlib.crc32(counted.data, block.start % 2**32)


def _total_cost(assigned: Callable[[Block], Assignment], block: Block) -> float:
    return assigned(block).total_cost()


def _costliest(
    assigned: Callable[[Block], Assignment], seeds: Any, gamma: np.ndarray, block: Block
) -> tuple[Prototypes, float]:
    rows = assigned(block)
    return rows.costliest(reduce(rows.lowered, seeds, rows.counted_costs()), gamma)


def _least(seeds: Prototypes, block: Block) -> np.ndarray:
    """Each row's least cost, on the host. Only seeds new to the block are measured."""
    known, least = block.notes.get("least", (seeds.take([]), np.inf))
    seen = len(known.gammas)
    if not all(map(np.array_equal, known, seeds.take(slice(seen)))):
        seen = 0
        least = np.inf
    if seen < len(seeds.gammas):
        rows = block.load().assignment()
        rows.assign(in_precision(seeds.take(slice(seen, None)), rows))
        least = np.minimum(rows.ops.download(rows.row_costs())[0], least)
        block.notes["least"] = seeds, least
    return np.asarray(least)


def _sizes(seeds: Prototypes | None, block: Block) -> np.ndarray:
    """Each row's part of the potential."""
    sizes = np.ones(block.rows.shape[0]) if seeds is None else _least(seeds, block)
    return sizes if block.weights is None else sizes * block.weights


def _total_size(seeds: Prototypes | None, block: Block) -> float:
    return float(_sizes(seeds, block).sum(dtype=np.float64))


def _totals_with_each(seeds: Prototypes, candidates: Prototypes, block: Block) -> np.ndarray:
    rows = block.load().assignment()
    return rows.with_each(rows.ops.upload(_least(seeds, block)), candidates)[0]


def _draw_within(
    seeds: Prototypes | None, shares: np.ndarray, gamma: float, block: Block
) -> Prototypes:
    running = np.cumsum(_sizes(seeds, block), dtype=np.float64)
    drawn = np.searchsorted(running, np.clip(shares, 1e-300, 1) * running[-1])
    return block.load().assignment().prototypes_at(drawn, np.full(len(drawn), gamma))


def _oversample(seeds: Prototypes, factor: float, seed: int, block: Block) -> Prototypes | None:
    sizes = _sizes(seeds, block)
    uniforms = np.random.Generator(np.random.PCG64(seed).advance(block.start)).random(len(sizes))
    drawn = np.flatnonzero(uniforms < factor * sizes.astype(np.float64, copy=False))
    if not len(drawn):
        return None
    return block.load().assignment().prototypes_at(drawn, np.full(len(drawn), seeds.gammas[0]))
