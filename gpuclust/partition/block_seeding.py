"""Starting prototypes for a table in blocks."""

from dataclasses import replace
from functools import partial
from itertools import chain

import numpy as np

from gpuclust.ops.choice import host_ops
from gpuclust.ops.plan import trial_count
from gpuclust.ops.portable.partition import Assignment, Prototypes
from gpuclust.ops.records import joined
from gpuclust.partition import seeding
from gpuclust.partition.blockwise import BlockRows
from gpuclust.partition.lloyd import cheapest, lloyd
from gpuclust.rows.contract import Block

_ROUNDS, _OVERSAMPLING = 5, 2  # of k-means||, as its authors advise
_POLISHING_ITERATIONS = 20
_TRIES = 5
_SAMPLE = 1 << 16


def start_of(
    rows: BlockRows, seed: seeding.Seeding, gammas: np.ndarray, rng: np.random.Generator
) -> Prototypes:
    """k-means++ sees every row, and the other starts a sample of them drawn by weight.

    Cao's start makes no draws, so its sample is evenly spaced.
    """
    if seed is seeding.greedy_plus_plus:
        return (_parallel if rows.blocks.spread else _greedy)(rows, gammas, rng)
    count = min(max(_SAMPLE, 10 * len(gammas)), 8 * rows.size)
    if seed is seeding.cao:
        count = rows.size * (count // rows.size) or count  # equal weights then give equal copies
        uniforms = 1 - (np.arange(count) + 0.5) / count
    else:
        uniforms = rng.random(count)
    sample = _draw(rows, None, _totals(rows, None), uniforms, 1.0)
    return seed(_on_host(rows, sample, None), gammas, rng)


def _greedy(rows: BlockRows, gammas: np.ndarray, rng: np.random.Generator) -> Prototypes:
    """`seeding.greedy_plus_plus` with the same draws, in a pass for each prototype."""
    trials = trial_count(len(gammas))
    chosen = _draw(rows, None, _totals(rows, None), rng.random(1), gammas[0])
    totals = _totals(rows, chosen)
    for gamma in gammas[1:]:
        candidates = _draw(rows, chosen, totals, rng.random(trials), gamma)
        found = rows.blocks.map(partial(_totals_with_each, chosen, candidates))
        by_block = np.array([np.zeros(trials) if own is None else own for own in found])
        best = int(np.argmin(by_block.sum(axis=0)))
        chosen = joined([chosen, candidates.take([best])])
        totals = by_block[:, best]
    return chosen


def _parallel(rows: BlockRows, gammas: np.ndarray, rng: np.random.Generator) -> Prototypes:
    """k-means|| (Bahmani et al., 2012): a few rounds draw many candidates, to be clustered.

    A row's random number depends on its position in the table, and not on the blocks.
    """
    k = len(gammas)
    chosen = _draw(rows, None, _totals(rows, None), rng.random(1), gammas.mean())
    for _ in range(_ROUNDS):
        if not (total := _totals(rows, chosen).sum()):
            break
        sample = partial(_oversample, chosen, _OVERSAMPLING * k / total, int(rng.integers(2**63)))
        found = rows.blocks.fold(sample, joined)
        chosen = chosen if found is None else rows.fitting(joined([chosen, found]))
    assignment = rows.assignment()
    assignment.assign(chosen)
    weights = assignment.statistics().weights
    candidates = _on_host(rows, chosen, weights / weights.max())
    starts = (seeding.greedy_plus_plus(candidates, gammas, rng) for _ in range(_TRIES))
    fits = (lloyd(candidates.renewed(), s, _POLISHING_ITERATIONS, 0, _quiet) for s in starts)
    best = cheapest(fits).prototypes
    # Copies stand in for those that found no distinct row, and are re-seeded from the whole table.
    return best.take(np.arange(k) % len(best.gammas))._replace(gammas=gammas)


def _quiet(steps: int) -> None:
    pass


def _on_host(rows: BlockRows, sample: Prototypes, weights: np.ndarray | None) -> Assignment:
    means = rows.fitting(sample).means
    weights = None if weights is None else weights.astype(means.dtype)
    table = replace(rows.table, numbers=means, codes=sample.modes, weights=weights)
    return host_ops().assignment(table)


def _totals(rows: BlockRows, chosen: Prototypes | None) -> np.ndarray:
    return np.array([own or 0.0 for own in rows.blocks.map(partial(_total_size, chosen))])


def _draw(
    rows: BlockRows,
    chosen: Prototypes | None,
    totals: np.ndarray,
    uniforms: np.ndarray,
    gamma: float,
) -> Prototypes:
    """Rows in proportion to `_sizes`, whose sums by block are `totals`."""
    if not totals.any():  # every row is a prototype already
        return _draw(rows, None, _totals(rows, None), uniforms, gamma)
    running = np.cumsum(totals)
    targets = (1 - uniforms) * running[-1]
    owners = np.searchsorted(running, targets)
    shares = (targets - (running - totals)[owners]) / totals[owners]
    groups = {int(i): np.flatnonzero(owners == i) for i in np.unique(owners)}
    functions = {i: partial(_draw_within, chosen, shares[own], gamma) for i, own in groups.items()}
    order = np.argsort(np.fromiter(chain(*groups.values()), np.int64))
    return rows.fitting(rows.blocks.gather(functions, joined).take(order))


def _least(chosen: Prototypes, block: Block) -> np.ndarray:
    """Each row's least cost, on the host. Only prototypes new to the block are measured."""
    known, least = block.notes.get("least", (chosen.take([]), np.inf))
    seen = len(known.gammas)
    if not all(map(np.array_equal, known, chosen.take(slice(seen)))):
        seen = 0
        least = np.inf
    if seen < len(chosen.gammas):
        rows = block.load()
        assignment = rows.assignment()
        assignment.assign(rows.fitting(chosen.take(slice(seen, None))))
        least = np.minimum(rows.ops.download(assignment.row_costs())[0], least)
        block.notes["least"] = chosen, least
    return np.asarray(least)


def _sizes(chosen: Prototypes | None, block: Block) -> np.ndarray:
    """Each row's weight times its least cost; the weight alone before any prototype is chosen."""
    sizes = np.ones(block.rows.shape[0]) if chosen is None else _least(chosen, block)
    return sizes if block.weights is None else sizes * block.weights


def _total_size(chosen: Prototypes | None, block: Block) -> float:
    return float(_sizes(chosen, block).sum(dtype=np.float64))


def _totals_with_each(chosen: Prototypes, candidates: Prototypes, block: Block) -> np.ndarray:
    rows = block.load()
    assignment = rows.assignment()
    ops = rows.ops
    xp = rows.ops.xp
    costs = xp.minimum(
        assignment.costs(rows.fitting(candidates)), ops.upload(_least(chosen, block))
    )
    return assignment.totals(costs)


def _draw_within(
    chosen: Prototypes | None, shares: np.ndarray, gamma: float, block: Block
) -> Prototypes:
    running = np.cumsum(_sizes(chosen, block), dtype=np.float64)
    drawn = np.searchsorted(running, np.clip(shares, 1e-300, 1) * running[-1])
    return block.load().assignment().prototypes_at(drawn, np.full(len(drawn), gamma))


def _oversample(chosen: Prototypes, factor: float, seed: int, block: Block) -> Prototypes | None:
    sizes = _sizes(chosen, block)
    uniforms = np.random.Generator(np.random.PCG64(seed).advance(block.start)).random(len(sizes))
    drawn = np.flatnonzero(uniforms < factor * sizes.astype(np.float64, copy=False))
    if not len(drawn):
        return None
    gammas = np.full(len(drawn), chosen.gammas[0])
    return block.load().assignment().prototypes_at(drawn, gammas)
