"""The online update of k-means (MacQueen, 1967), a batch of rows at a time (Sculley, 2010)."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gpuclust.ops.portable import Ops
from gpuclust.ops.portable.partition import DeviceTable, Prototypes
from gpuclust.partition.lloyd import averaged, reseed
from gpuclust.partition.seeding import random_rows
from gpuclust.progress import Advance

_ROWS_PER_CENTRE = 10  # that must have passed, before a centre is judged by its share of them


class Running(NamedTuple):
    prototypes: Prototypes
    seen: np.ndarray  # (k,) the weight of all rows that each mean has taken in
    steps: int


class BatchSchedule(NamedTuple):
    batch_size: int
    most_steps: int
    patience: int | None  # steps in a row that may fail to lower the smoothed cost
    least_movement: float  # of a step: the sum of the centres' squared moves; 0 sets no limit
    reassignment_ratio: float

    def ends(self, stalled: int, moves: np.ndarray, batch: DeviceTable) -> bool:
        if self.patience is not None and stalled >= self.patience:
            return True
        limit = self.least_movement
        return limit > 0 and np.einsum("kd,kd,d->", moves, moves, batch.scales) <= limit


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
    if (state.steps + 1) * len(batch) >= _ROWS_PER_CENTRE * len(seen):
        prototypes = reseed(assignment, prototypes, seen == 0)
    return Running(prototypes, seen, state.steps + 1), cost


def reassigned(
    batch: DeviceTable, state: Running, ratio: float, rng: np.random.Generator, ops: Ops
) -> Running:
    """Move each centre that has under `ratio` of the heaviest one's weight to a row of the batch.

    That is due once in every 10 k rows, and while any centre has had none. At most half of the
    batch's rows become centres. They start with the least weight of the others, or they would be
    moved again at once.
    """
    seen = state.seen.copy()
    k = len(seen)
    is_due = state.steps * len(batch) % (_ROWS_PER_CENTRE * k) < len(batch) or not seen.all()
    count = min(int(np.sum(seen < ratio * seen.max())), len(batch) // 2, k - 1)
    if not (is_due and count):
        return state
    light, heavy = np.split(np.argsort(seen, kind="stable"), [count])
    means = state.prototypes.means.copy()
    means[light] = random_rows(ops.assignment(batch), np.ones(count), rng).means
    seen[light] = seen[heavy[0]]
    return Running(Prototypes.of_means(means), seen, state.steps)


def run_batches(
    sampler: Sampler, state: Running, schedule: BatchSchedule, advance: Advance
) -> tuple[Running, float]:
    """Absorb random batches until the schedule ends. Also gives the smoothed cost per weight."""
    smoothed = best = np.inf
    recent = min(1, 2 * schedule.batch_size / len(sampler))
    stalled = 0
    while state.steps < schedule.most_steps:
        before = state.prototypes.means
        batch = sampler.draw(schedule.batch_size)
        state, cost = absorb(batch, state, sampler.ops)
        state = reassigned(batch, state, schedule.reassignment_ratio, sampler.rng, sampler.ops)
        advance(1)
        # The first batch meets centres that have not moved yet, and says little.
        smoothed = cost if state.steps <= 2 else smoothed + recent * (cost - smoothed)
        best, stalled = (smoothed, 0) if smoothed < best else (best, stalled + 1)
        if state.steps > 1 and schedule.ends(stalled, state.prototypes.means - before, batch):
            break
    advance(schedule.most_steps - state.steps)
    return state, smoothed
