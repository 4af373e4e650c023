"""The online update of k-means (MacQueen, 1967), a batch of rows at a time (Sculley, 2010)."""

from typing import NamedTuple

import numpy as np

from gpuclust.ops.contract import Ops
from gpuclust.ops.partition import new_assignment
from gpuclust.ops.partition.contract import Prototypes, Table
from gpuclust.partition.lloyd import averaged
from gpuclust.partition.seeding import reseed
from gpuclust.progress import Advance


class Running(NamedTuple):
    prototypes: Prototypes
    seen: np.ndarray  # (k,) the weight of all rows that each mean has taken in
    steps: int


def absorb(batch: Table, state: Running, ops: Ops) -> tuple[Running, float]:
    """Keep each centre the mean of all rows ever assigned to it. Also gives the cost per weight."""
    assignment, prototypes = new_assignment(batch, ops), state.prototypes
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
    table: Table,
    usable: np.ndarray,
    state: Running,
    ops: Ops,
    rng: np.random.Generator,
    batch_size: int,
    most_steps: int,
    patience: int | None,
    advance: Advance,
) -> Running:
    """Absorb random batches of the `usable` rows, until their smoothed cost stops falling."""
    smoothed = best = np.inf
    recent, stalled = min(1, 2 * batch_size / len(usable)), 0
    while state.steps < most_steps and stalled != patience:
        rows = usable[rng.choice(len(usable), batch_size, replace=False)]
        state, cost = absorb(table.take(rows, ops), state, ops)
        # The first batch meets centres that have not moved yet, and says little.
        smoothed = cost if state.steps <= 2 else smoothed + recent * (cost - smoothed)
        best, stalled = (smoothed, 0) if smoothed < best else (best, stalled + 1)
        advance(1)
    advance(most_steps - state.steps)
    return state
