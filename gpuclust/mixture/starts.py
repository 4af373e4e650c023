"""The partitions that EM starts from, made on the device that it runs on."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
from sklearn.preprocessing import normalize

from gpuclust.mixture.family import Components, Family
from gpuclust.mixture.moments import moments_of
from gpuclust.mixture.observations import Observations
from gpuclust.mixture.passes import flat_scores
from gpuclust.ops.plan import trial_count
from gpuclust.ops.portable.mixture import ComponentScores, MixtureRows
from gpuclust.ops.portable.partition import Assignment, DeviceTable, Prototypes, Seeder
from gpuclust.ops.records import Array
from gpuclust.partition.lloyd import best_of
from gpuclust.partition.seeding import greedy_plus_plus, random_rows
from gpuclust.rows.assignment import nearest_labels
from gpuclust.rows.contract import Block, Blocks

Labeller = Callable[[int, str, np.random.Generator], Array]  # from k, a method and random numbers

_METHODS = ("kmeans", "k-means++", "random_from_data", "random")
_STARTING_ROWS = 1 << 16
_STARTING_ROWS_A_COMPONENT = 1000
_ITERATIONS = 30
_TOL = 1e-4
_TRIES = 3


def partitions(
    data: Observations,
    labeller_of: Callable[[Observations], Labeller],
    method: str,
    count: int,
    k: int,
    rng: np.random.Generator,
) -> Iterator[Array]:
    """Labels for each start, one at a time, as they take room on the device."""
    if method not in _METHODS:
        names = ", ".join(f'"{name}"' for name in _METHODS)
        raise ValueError(f"init_params must be {names} or a label for each row, not {method!r}")
    labeller = None if method == "random" or k == 1 else labeller_of(data)
    for _ in range(count if k > 1 else 1):
        if labeller:
            yield labeller(k, method, rng)
        else:
            yield data.ops.upload(rng.permutation(np.arange(len(data.rows), dtype="i4") % k))


def from_labels(
    data: Observations, family: Family, partitions: Iterable[Array], k: int
) -> list[Components]:
    """The second pass is about the means that the first found, so an offset costs no digits."""
    sweep = data.ops.sweep(data.rows)
    d = data.rows.numbers.shape[1]
    starts = []
    for labels in partitions:
        anchors = np.zeros((k, d))
        for _ in range(2 if d else 1):
            scores = flat_scores(anchors, data.rows.counts.shape[1], family.correlated)
            moments = moments_of(sweep.sums([scores], labels=labels)[0], anchors)
            anchors = moments.means
        starts.append(family.start(moments))
    return starts


def as_assignment(
    data: Observations, numbers: Array, scales: np.ndarray, peak: float, fill: Any = None
) -> Assignment:
    """The rows as k-means takes them, with `numbers` on the device in place of their own."""
    ops = data.ops
    weights = data.rows.weights
    codes = np.empty((len(data.rows), 0), np.int32) if data.codes is None else data.codes
    if weights is not None:
        weights = ops.xp.astype(ops.upload(weights / weights.max()), numbers.dtype)
    levels = (codes.max(axis=0) + 1).astype(np.int32)
    table = DeviceTable(numbers, ops.upload(codes), weights, scales, levels, peak, fill)
    return ops.assignment(table)


def by_kmeans(
    rows: Assignment, alone: bool, k: int, method: str, rng: np.random.Generator
) -> Array:
    """Labels from k-means, or from k-prototypes where there are categories.

    A start that is `alone` takes the best of a few.
    """
    seeding = random_rows if method == "random_from_data" else greedy_plus_plus
    start = partial(seeding, gammas=np.ones(k), rng=rng)
    if method != "kmeans":
        return nearest_labels(start(rows), rows.renewed())
    return best_of(rows, [start] * (_TRIES if alone else 1), _ITERATIONS, _TOL).labels


def most_starting_rows(k: int) -> int:
    return max(_STARTING_ROWS, k * _STARTING_ROWS_A_COMPONENT)


class Heavy(NamedTuple):
    """A uniform sample could miss a row that outweighs all others, so such rows are always in."""

    least: float = np.inf  # weight
    share: float = 1.0  # of the other rows that are in

    def reweighted(self, sample: Observations) -> Observations:
        weights = sample.rows.weights
        if weights is None:
            return sample
        weights = np.where(weights >= self.least, weights * self.share, weights)
        return sample._replace(rows=replace(sample.rows, weights=weights))


def starting_ranks(blocks: Blocks, k: int, rng: np.random.Generator) -> tuple[np.ndarray, Heavy]:
    """The rows that starts are made from, for `Blocks.take`."""
    counts = blocks.weighted_sizes
    n = int(counts.sum())
    most = most_starting_rows(k)
    if n <= most:
        return np.arange(n), Heavy()
    ranks = np.sort(rng.choice(n, most, replace=False))
    if not blocks.weighted:
        return ranks, Heavy()
    heavy = Heavy(blocks.total(_total_weight) / most, most / n)
    found = zip(np.cumsum(counts) - counts, blocks.map(partial(_heavy_ranks, heavy)), strict=True)
    return np.union1d(ranks, np.concatenate([start + own for start, own in found])), heavy


def _total_weight(block: Block) -> float:
    return float(block.weights.sum())


def _heavy_ranks(heavy: Heavy, block: Block) -> np.ndarray:
    return np.flatnonzero(block.weights[block.weights > 0] >= heavy.least)


class Directions(Seeder):
    """Spherical k-means of counts, in which a row's length does not matter. It is hard EM."""

    def __init__(self, data: Observations) -> None:
        rows = data.rows
        counts = data.rows.counts
        self.weights = np.ones(len(rows)) if rows.weights is None else rows.weights
        # Outcomes that most rows have, such as "the", would hide the differences.
        holders = self.weights @ (counts > 0)
        rarity = np.log1p(self.weights.sum() / np.where(holders > 0, holders, np.inf))
        self.units = normalize(counts.log1p() @ scipy.sparse.diags_array(rarity))
        self.first_gaps = (np.diff(self.units.indptr) > 0).astype(np.float64)
        self.sweep = data.ops.sweep(MixtureRows(rows.numbers, self.units, rows.weights))

    def labels(self, k: int, method: str, rng: np.random.Generator) -> Array:
        trials = 1 if method == "random_from_data" else trial_count(k)
        seeds = self.spread_out(np.ones(k), trials, rng).means
        scores = ComponentScores(np.zeros(k), np.empty((k, 0)), seeds, np.empty((k, 0, 3)))
        before = 0.0
        for _ in range(_ITERATIONS if method == "kmeans" else 0):
            (sums,) = self.sweep.sums([scores], hard=True)
            scores = scores._replace(table=normalize(sums.tallies))
            if sums.likelihood - before <= _TOL * before:
                break
            before = sums.likelihood
        return self.sweep.memberships(scores).labels

    def candidates(
        self, least: np.ndarray | None, trials: int, gamma: float, rng: np.random.Generator
    ) -> Prototypes:
        """Among the rows unlike the seeds, or else 0. A single trial is a draw by weight alone."""
        gaps = self.first_gaps if least is None else least
        sizes = self.weights * (gaps > 1e-9) * (gaps if trials > 1 else 1)
        if not sizes.any():
            return Prototypes.of_means(np.zeros((1, self.units.shape[1])))
        drawn = rng.choice(len(sizes), trials, p=sizes / sizes.sum())
        return Prototypes.of_means(self.units[drawn].toarray())

    def with_each(
        self, least: np.ndarray | None, candidates: Prototypes
    ) -> tuple[np.ndarray, list[np.ndarray]]:
        gaps = self.first_gaps if least is None else least
        lowered = np.minimum(1 - self.units @ candidates.means.T, gaps[:, None])
        return (self.weights[:, None] * lowered).sum(axis=0), list(lowered.T)
