"""The online update of k-means (MacQueen, 1967), a batch of rows at a time (Sculley, 2010)."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gpuclust.ops.portable import Ops
from gpuclust.ops.portable.partition import DeviceTable, Prototypes
from gpuclust.partition.lloyd import averaged, reseed
from gpuclust.progress import Advance


class Running(NamedTuple):
    prototypes: Prototypes
    seen: np.ndarray  # (k,) the weight of all rows that each mean has taken in
    steps: int


class Sampler:
    """Random rows of a table. Those of weight 0 are never drawn."""

    def __init__(self, table: DeviceTable, ops: Ops, rng: np.random.Generator) -> None:
        self.table = table
        self.ops = ops
        self.rng = rng
        self.usable = np.arange(len(table))
        self.running: np.ndarray | None = None  # sums of the rows' chances, unless they are equal
        if table.weights is not None:
            (weights,) = ops.download(table.weights)
            self.usable = np.flatnonzero(weights)
            weights = weights[self.usable].astype(np.float64)
            if weights.min() < weights.max():
                # Half of the draws go by weight and half by row, so neither kind is missed.
                chances = (weights / weights.mean() + 1) / 2
                self.running = np.cumsum(chances)
                self.stands_for = weights / chances

    def __len__(self) -> int:
        return len(self.usable)

    def draw(self, size: int, ascending: bool = False) -> DeviceTable:
        """With weights that give each row, on average, its share of the table's."""
        if self.running is None or size >= len(self):
            drawn = self.rng.choice(len(self), min(size, len(self)), replace=False)
            return self.table.take(self.usable[np.sort(drawn) if ascending else drawn], self.ops)
        strata = (np.arange(size) + self.rng.random(size)) / size
        drawn = np.searchsorted(self.running[:-1], strata * self.running[-1], side="right")
        batch = self.table.take(self.usable[drawn], self.ops)
        weights = self.ops.xp.astype(self.ops.upload(self.stands_for[drawn]), batch.numbers.dtype)
        return replace(batch, weights=weights)


def absorb(batch: DeviceTable, state: Running, ops: Ops) -> tuple[Running, float]:
    """Keep each centre the mean of all rows ever assigned to it. Also gives the cost per weight."""
    assignment = ops.assignment(batch)
    prototypes = state.prototypes
    assignment.assign(prototypes)
    statistics = assignment.statistics()
    cost = assignment.total_cost() / statistics.weights.sum()
    seen = state.seen + statistics.weights
    prototypes = averaged(
        prototypes, statistics._replace(present=statistics.present + state.seen[:, None]), batch
    )
    # A centre that has had no row, though it could have had ten, is out of reach or a duplicate.
    if (state.steps + 1) * len(batch) >= 10 * len(seen):
        prototypes = reseed(assignment, prototypes, seen == 0)
    return Running(prototypes, seen, state.steps + 1), cost


def run_batches(
    sampler: Sampler,
    state: Running,
    batch_size: int,
    most_steps: int,
    patience: int | None,
    advance: Advance,
) -> Running:
    """Absorb random batches, until their smoothed cost stops falling."""
    smoothed = best = np.inf
    recent = min(1, 2 * batch_size / len(sampler))
    stalled = 0
    while state.steps < most_steps and stalled != patience:
        state, cost = absorb(sampler.draw(batch_size), state, sampler.ops)
        # The first batch meets centres that have not moved yet, and says little.
        smoothed = cost if state.steps <= 2 else smoothed + recent * (cost - smoothed)
        best, stalled = (smoothed, 0) if smoothed < best else (best, stalled + 1)
        advance(1)
    advance(most_steps - state.steps)
    return state
