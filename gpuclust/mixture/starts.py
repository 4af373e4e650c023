"""The partitions that EM starts from, made on the device that it runs on."""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
from sklearn.preprocessing import normalize

from gpuclust.mixture.family import Components, Family
from gpuclust.mixture.loading import Data
from gpuclust.mixture.moments import moments_of
from gpuclust.ops.portable import Ops
from gpuclust.ops.portable.mixture import ComponentScores, MixtureRows, Sweep
from gpuclust.ops.portable.partition import DeviceTable, Prototypes
from gpuclust.ops.records import Array
from gpuclust.partition import seeding
from gpuclust.partition.lloyd import cheapest, lloyd
from gpuclust.rows.contract import Block, Blocks

METHODS = ("kmeans", "k-means++", "random_from_data", "random")
_STARTING_ROWS = 1 << 16
_STARTING_ROWS_A_COMPONENT = 1000
_ITERATIONS = 30
_TOL = 1e-4
_TRIES = 3


def from_labels(sweep: Sweep, family: Family, labels: Array, k: int) -> Components:
    """The second pass is about the means that the first found, so an offset costs no digits."""
    d, outcomes = sweep.rows.numbers.shape[1], sweep.rows.counts.shape[1]
    terms, whitening = (
        (None, np.zeros((k, d, d))) if family.correlated else (np.zeros((k, d, 3)), None)
    )
    anchors = np.zeros((k, d))
    for _ in range(2 if d else 1):
        scores = ComponentScores(np.zeros(k), anchors, np.zeros((k, outcomes)), terms, whitening)
        moments = moments_of(sweep.sums([scores], labels=labels)[0], anchors)
        anchors = moments.means
    return family.start(moments)


def as_table(
    data: Data, numbers: Array, scales: np.ndarray, peak: float, **others: Any
) -> DeviceTable:
    """The rows as k-means takes them, with `numbers` on the device in place of their own."""
    ops = data.ops
    weights = data.rows.weights
    codes = np.empty((len(data.rows), 0), np.int32) if data.codes is None else data.codes
    if weights is not None:
        weights = ops.xp.astype(ops.upload(weights / weights.max()), numbers.dtype)
    levels = (codes.max(axis=0) + 1).astype(np.int32)
    return DeviceTable(numbers, ops.upload(codes), weights, scales, levels, peak, **others)


def by_kmeans(
    table: DeviceTable, ops: Ops, alone: bool, k: int, method: str, rng: np.random.Generator
) -> Array:
    """Labels from k-means, or from k-prototypes where there are categories.

    A start that is `alone` takes the best of a few.
    """
    seed = seeding.random_rows if method == "random_from_data" else seeding.greedy_plus_plus
    rows = ops.assignment(table)
    seeds = (seed(rows, np.ones(k), rng) for _ in range(_TRIES if alone else 1))
    if method != "kmeans":
        return _nearest(table, ops, next(seeds))
    fits = (lloyd(rows.renewed(), start, _ITERATIONS, _TOL, lambda steps: None) for start in seeds)
    return cheapest(fits).labels


def most_starting_rows(k: int) -> int:
    return max(_STARTING_ROWS, k * _STARTING_ROWS_A_COMPONENT)


class Heavy(NamedTuple):
    """A uniform sample could miss a row that outweighs all others, so such rows are always in."""

    least: float = np.inf  # weight
    share: float = 1.0  # of the other rows that are in

    def reweighted(self, weights: np.ndarray) -> np.ndarray:
        return np.where(weights >= self.least, weights * self.share, weights)


def starting_sample(data: Data, k: int, rng: np.random.Generator) -> Data:
    """The rows that starts are made from."""
    n = len(data.rows)
    weights = data.rows.weights
    rows = _uniform_sample(n, k, rng)
    if weights is None or len(rows) == n:
        return data.take(rows)
    heavy = Heavy(weights.sum() / len(rows), len(rows) / n)
    data = data._replace(rows=replace(data.rows, weights=heavy.reweighted(weights)))
    return data.take(np.union1d(rows, np.flatnonzero(weights >= heavy.least)))


def starting_ranks(blocks: Blocks, k: int, rng: np.random.Generator) -> tuple[np.ndarray, Heavy]:
    """The same rows of a table in blocks, for `Blocks.take`."""
    counts = blocks.count_weighted()
    n = int(counts.sum())
    ranks = _uniform_sample(n, k, rng)
    if not blocks.weighted or len(ranks) == n:
        return ranks, Heavy()
    heavy = Heavy(blocks.total(_total_weight) / len(ranks), len(ranks) / n)
    found = zip(np.cumsum(counts) - counts, blocks.map(partial(_heavy_ranks, heavy)), strict=True)
    return np.union1d(ranks, np.concatenate([start + own for start, own in found])), heavy


def _uniform_sample(n: int, k: int, rng: np.random.Generator) -> np.ndarray:
    most = most_starting_rows(k)
    return np.arange(n) if n <= most else np.sort(rng.choice(n, most, replace=False))


def _total_weight(block: Block) -> float:
    return float(block.weights.sum())


def _heavy_ranks(heavy: Heavy, block: Block) -> np.ndarray:
    return np.flatnonzero(block.weights[block.weights > 0] >= heavy.least)


def by_centres(table: DeviceTable, ops: Ops, centres: np.ndarray) -> Array:
    k = len(centres)
    real = "f4" if table.numbers.dtype == ops.xp.float32 else "f8"
    centres = np.array(centres, real, order="C")
    return _nearest(table, ops, Prototypes(centres, np.empty((k, 0), np.int32), np.ones(k)))


def _nearest(table: DeviceTable, ops: Ops, prototypes: Prototypes) -> Array:
    assignment = ops.assignment(table)
    assignment.assign(prototypes)
    return assignment.labels


class Directions:
    """Spherical k-means of counts, in which a row's length does not matter. It is hard EM."""

    def __init__(self, data: Data) -> None:
        rows = data.rows
        counts = data.rows.counts
        self.weights = np.ones(len(rows)) if rows.weights is None else rows.weights
        # Outcomes that most rows have, such as "the", would hide the differences.
        holders = self.weights @ (counts > 0)
        rarity = np.log1p(self.weights.sum() / np.where(holders > 0, holders, np.inf))
        self.units = normalize(counts.log1p() @ scipy.sparse.diags_array(rarity))
        self.sweep = data.ops.sweep(MixtureRows(rows.numbers, self.units, rows.weights))

    def labels(self, k: int, method: str, rng: np.random.Generator) -> Array:
        scores = ComponentScores(
            np.zeros(k), np.empty((k, 0)), self._seeds(k, method, rng), np.empty((k, 0, 3))
        )
        before = 0.0
        for _ in range(_ITERATIONS if method == "kmeans" else 0):
            (sums,) = self.sweep.sums([scores], hard=True)
            scores = scores._replace(table=normalize(sums.tallies))
            if sums.likelihood - before <= _TOL * before:
                break
            before = sums.likelihood
        return self.sweep.memberships(scores).labels

    def _seeds(self, k: int, method: str, rng: np.random.Generator) -> np.ndarray:
        """Greedy k-means++, or plain draws, among the rows unlike those drawn so far."""
        units = self.units
        trials = 1 if method == "random_from_data" else 2 + int(np.log(k))
        gaps = (np.diff(units.indptr) > 0).astype(np.float64)
        seeds = np.zeros((k, units.shape[1]))
        for seed in seeds:
            sizes = self.weights * (gaps > 1e-9) * (gaps if trials > 1 else 1)
            if not sizes.any():
                break
            drawn = units[rng.choice(len(sizes), trials, p=sizes / sizes.sum())].toarray()
            candidates = np.minimum(1 - units @ drawn.T, gaps[:, None])
            best = np.argmin((self.weights[:, None] * candidates).sum(axis=0))
            seed[:], gaps = drawn[best], candidates[:, best]
        return seeds
