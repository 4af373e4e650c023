"""Sampling in three passes, with no number kept for each row.

The first summarises the table and the second its sizes, which give each row's probability. In the
third each block flies on its own, and their leftovers land together.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gpuclust.data.mixed import Layout
from gpuclust.data.moments import ColumnMoments, pooled
from gpuclust.data.rows import on_host, take_rows
from gpuclust.rows.contract import Block, Blocks, added
from gpuclust.sampling import cube
from gpuclust.sampling.balance import balance_report
from gpuclust.sampling.designs import draw_random
from gpuclust.sampling.indicators import for_balancing
from gpuclust.sampling.population import LEVEL_HEIGHT, Population, encoded_as, moments_of
from gpuclust.sampling.probabilities import cap_for
from gpuclust.sampling.sizes import squared_distances


class Drawn(NamedTuple):
    indices: np.ndarray
    weights: np.ndarray
    balance: pd.DataFrame
    table: Any  # which holds the sample
    positions: np.ndarray  # of the sample in that table
    probabilities: np.ndarray | None = None  # of every row, where they were kept

    @property
    def rows(self) -> Any:
        return take_rows(self.table, self.positions)


class TableSummary(NamedTuple):
    """What a block has to know of the whole table."""

    layout: Layout
    size: int
    moments: ColumnMoments
    counts: list[np.ndarray]  # of each code of each categorical column

    def population(self, rows: Any) -> Population:
        return Population(self.layout, *encoded_as(self.layout, rows), self.moments)

    def distance_sizes(self, population: Population) -> np.ndarray:
        shares = [counts / self.size for counts in self.counts]
        present = self.moments.weights[population.factors > 0] / self.size
        squares = squared_distances(population, shares)
        of_levels = sum(LEVEL_HEIGHT**2 * (1 - own @ own) for own in shares)
        mean_square = float(present.sum() + of_levels)
        return 0.5 + 0.5 * squares / (mean_square or 1)

    def drawn(
        self, indices: np.ndarray, weights: np.ndarray, positions: np.ndarray, block: Block
    ) -> Drawn:
        """The sample with these `positions` in a block."""
        rows = take_rows(block.rows, positions)
        every = np.arange(len(indices))
        report = balance_report(self.population(rows), every, weights, self.size, self.counts)
        return Drawn(indices, weights, report, rows, every)


class Design(NamedTuple):
    summary: TableSummary
    by_distance: bool
    cap: float  # the size at which a row is certain
    expected: list[np.ndarray]  # in proportion to how often each level will be drawn
    landing: str
    seed: int


class Candidates(NamedTuple):
    """The rows of a block that its flight chose, or left undecided."""

    indices: np.ndarray
    probabilities: np.ndarray
    state: np.ndarray
    rows: Any


def draw_in_passes(
    blocks: Blocks,
    layout: Layout,
    n: int,
    sampler: str,
    probabilities: str,
    landing: str,
    rng: np.random.Generator,
) -> Drawn:
    """By "cube" or "random", with the probabilities "distance" or "equal"."""
    summary = blocks.fold(partial(_summary, layout), _pooled_summary)
    if sampler == "random" or n == summary.size:
        indices = draw_random(summary.size, n, rng)
        weights = np.full(n, summary.size / n)
        return blocks.take(indices, partial(summary.drawn, indices, weights))

    by_distance = probabilities == "distance"
    cap = summary.size / n
    expected = summary.counts
    if by_distance:
        largest, total, expected = blocks.fold(partial(_sizes, summary, n), partial(_largest, n))
        cap = cap_for(np.sort(largest), total - largest.sum())
    design = Design(summary, by_distance, cap, expected, landing, int(rng.integers(2**63)))
    return blocks.map(partial(_fly, design), partial(_land, design, blocks.concatenate))


def _summary(layout: Layout, block: Block) -> TableSummary:
    encoded = encoded_as(layout, block.rows)
    moments = moments_of(layout, encoded.numbers)
    counts = Population(layout, *encoded, moments).level_totals()
    return TableSummary(layout, len(encoded.numbers), moments, counts)


def _pooled_summary(parts: Sequence[TableSummary]) -> TableSummary:
    size, counts = added([(part.size, part.counts) for part in parts])
    return TableSummary(parts[0].layout, size, pooled([part.moments for part in parts]), counts)


def _sizes(
    summary: TableSummary, n: int, block: Block
) -> tuple[np.ndarray, float, list[np.ndarray]]:
    population = summary.population(block.rows)
    sizes = summary.distance_sizes(population)
    return _largest(n, [(sizes, sizes.sum(), population.level_totals(sizes))])


def _largest(n: int, parts: Sequence[Any]) -> tuple[np.ndarray, float, list[np.ndarray]]:
    """The n largest sizes, the sum of all, and their sums by level."""
    sizes = np.concatenate([part[0] for part in parts])
    total, masses = added([part[1:] for part in parts])
    return np.partition(sizes, max(len(sizes) - n, 0))[-n:].copy(), total, masses


def _fly(design: Design, block: Block) -> Candidates:
    population = design.summary.population(block.rows)
    sizes = design.summary.distance_sizes(population) if design.by_distance else 1.0
    probabilities = np.minimum(np.full(len(population), sizes) / design.cap, 1)
    indicators = for_balancing(population, design.expected)
    state = probabilities.copy()
    rng = np.random.default_rng([design.seed, 1, block.start])
    walk = cube.flight(indicators, probabilities, state, rng, land=False)
    state[walk.units] = walk.state
    kept = np.flatnonzero(state)
    rows = on_host(take_rows(block.rows, kept))
    return Candidates(block.start + kept, probabilities[kept], state[kept], rows)


def _land(design: Design, concatenate: Callable[..., Any], parts: list[Candidates]) -> Drawn:
    *arrays, tables = zip(*parts, strict=True)
    (indices, probabilities, state) = map(np.concatenate, arrays)
    rows = concatenate(tables)
    indicators = for_balancing(design.summary.population(rows), design.expected)
    rng = np.random.default_rng([design.seed, 0])
    chosen = cube.fly_and_land(indicators, probabilities, state, design.landing, rng)
    return design.summary.drawn(indices[chosen], 1 / probabilities[chosen], chosen, Block(rows))
