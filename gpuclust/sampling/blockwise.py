"""Sampling from a table in blocks. Each flies on its own, and their leftovers land together."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gpuclust.data.mixed import Layout, learn_layout
from gpuclust.data.moments import ColumnMoments, pooled
from gpuclust.data.rows import mixed_witnesses, on_host, take_rows
from gpuclust.rows.contract import Block, Blocks, added
from gpuclust.sampling import cube
from gpuclust.sampling.balance import balance_report
from gpuclust.sampling.designs import draw_random
from gpuclust.sampling.indicators import for_balancing
from gpuclust.sampling.population import Population, encoded_as, moments_of
from gpuclust.sampling.probabilities import cap_for
from gpuclust.sampling.sizes import mean_square, squared_distances


class Drawn(NamedTuple):
    indices: np.ndarray
    weights: np.ndarray
    balance: pd.DataFrame
    rows: Any  # the sample itself, on the host


class Census(NamedTuple):
    """What a block has to know of the whole table."""

    layout: Layout
    size: int
    moments: ColumnMoments
    counts: list[np.ndarray]  # of each code of each categorical column

    def population(self, rows: Any) -> Population:
        return Population.of(self.layout, encoded_as(self.layout, rows), self.moments)

    def distance_sizes(self, population: Population) -> np.ndarray:
        shares = [counts / self.size for counts in self.counts]
        present = self.moments.weights[population.factors > 0] / self.size
        squares = squared_distances(population, shares)
        return 0.5 + 0.5 * squares / (mean_square(present, shares) or 1)

    def drawn(self, indices: np.ndarray, weights: np.ndarray, rows: Any) -> Drawn:
        whole = self.size, self.counts
        report = balance_report(self.population(rows), np.arange(len(indices)), weights, *whole)
        return Drawn(indices, weights, report, rows)


class Design(NamedTuple):
    census: Census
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


def draw_from_blocks(
    blocks: Blocks,
    n: int,
    sampler: str,
    probabilities: Any,
    categorical: Any,
    landing: str,
    rng: np.random.Generator,
) -> Drawn:
    named = probabilities if isinstance(probabilities, str) else "given"
    if sampler not in ("cube", "random") or named not in ("distance", "equal"):
        raise ValueError(
            'a table that is streamed, or spread over workers, takes the samplers "cube" and '
            '"random", with the probabilities "distance" or "equal"'
        )
    layout, _ = learn_layout(blocks.witnesses(partial(mixed_witnesses, categorical)), categorical)
    census = blocks.fold(partial(_census, layout), _pooled_census)
    if n > census.size:
        raise ValueError(f"n is {n}, but X has only {census.size} rows")
    if sampler == "random" or n == census.size:
        indices = draw_random(census.size, n, rng)
        return blocks.take(indices, partial(_equally_weighted, census, indices))

    by_distance = named == "distance"
    cap = census.size / n
    expected = census.counts
    if by_distance:
        largest, total, expected = blocks.fold(partial(_sizes, census, n), partial(_largest, n))
        cap = cap_for(np.sort(largest), total - largest.sum())
    design = Design(census, by_distance, cap, expected, landing, int(rng.integers(2**63)))
    flights = dict.fromkeys(range(len(blocks.sizes)), partial(_fly, design))
    return blocks.gather(flights, partial(_land, design, blocks.concatenate))


def _census(layout: Layout, block: Block) -> Census:
    encoded = encoded_as(layout, block.rows)
    moments = moments_of(layout, encoded.numbers)
    counts = Population.of(layout, encoded, moments).level_totals()
    return Census(layout, len(encoded.numbers), moments, counts)


def _pooled_census(parts: Sequence[Census]) -> Census:
    size, counts = added([(part.size, part.counts) for part in parts])
    return Census(parts[0].layout, size, pooled([part.moments for part in parts]), counts)


def _equally_weighted(census: Census, indices: np.ndarray, rows: Any, _: Any) -> Drawn:
    return census.drawn(indices, np.full(len(indices), census.size / len(indices)), rows)


def _sizes(census: Census, n: int, block: Block) -> tuple[np.ndarray, float, list[np.ndarray]]:
    population = census.population(block.rows)
    sizes = census.distance_sizes(population)
    return _largest(n, [(sizes, sizes.sum(), population.level_totals(sizes))])


def _largest(n: int, parts: Sequence[Any]) -> tuple[np.ndarray, float, list[np.ndarray]]:
    """The n largest sizes, the sum of all, and their sums by level."""
    sizes = np.concatenate([part[0] for part in parts])
    total, masses = added([part[1:] for part in parts])
    return np.partition(sizes, max(len(sizes) - n, 0))[-n:].copy(), total, masses


def _fly(design: Design, block: Block) -> Candidates:
    population = design.census.population(block.rows)
    sizes = design.census.distance_sizes(population) if design.by_distance else 1.0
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
    indicators = for_balancing(design.census.population(rows), design.expected)
    rng = np.random.default_rng([design.seed, 0])
    chosen = cube.fly_and_land(indicators, probabilities, state, design.landing, rng)
    return design.census.drawn(indices[chosen], 1 / probabilities[chosen], take_rows(rows, chosen))
