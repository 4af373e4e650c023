"""EM's passes over the rows: scores go out to each block, and its sums come back.

The blocks have a loader that gives `Observations`.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from gpuclust.mixture.moments import Moments, moments_of
from gpuclust.ops.portable.mixture import ComponentScores, Sums, Sweep
from gpuclust.rows.contract import Block, Blocks


class RowTotals(NamedTuple):
    """What no parameter changes."""

    weight: float
    least_weight: float
    shared: float  # the log-likelihood that the scores leave out
    noise: float  # of a mean log-likelihood, from rounding in float32
    device: str


def row_totals(blocks: Blocks) -> RowTotals:
    """This first pass also checks every row."""
    return blocks.fold(_totals, _combined)


def expected_sums(blocks: Blocks, hard: bool, batch: Sequence[ComponentScores]) -> list[Sums]:
    """The E step of each of several mixtures, in one pass."""
    return blocks.total(partial(_sums, batch, hard))


def pooled_moments(blocks: Blocks, anchor: np.ndarray, correlated: bool) -> Moments:
    """Of all rows of numbers as one component. An `anchor` among them saves digits."""
    anchors = anchor[None]
    scores = flat_scores(anchors, 0, correlated)
    return moments_of(expected_sums(blocks, True, [scores])[0], anchors)


def flat_scores(anchors: np.ndarray, outcomes: int, correlated: bool) -> ComponentScores:
    """They are 0 everywhere, for a pass that only needs the sums."""
    (k, d) = anchors.shape
    scores = ComponentScores(np.zeros(k), anchors, np.zeros((k, outcomes)))
    if correlated:
        return scores._replace(whitening=np.zeros((k, d, d)))
    return scores._replace(terms=np.zeros((k, d, 3)))


def _sweep(block: Block) -> Sweep:
    if "sweep" not in block.held:
        data = block.load()
        block.held["sweep"] = data.ops.sweep(data.rows)
    return block.held["sweep"]


def _totals(block: Block) -> RowTotals:
    data = block.load()
    rows = data.rows
    least = 1.0 if rows.weights is None else float(rows.weights.min())
    noise = _sweep(block).epsilon * (4 + rows.numbers.shape[1])
    return RowTotals(rows.total_weight, least, data.total_shared(), noise, data.ops.name)


def _combined(parts: Sequence[RowTotals]) -> RowTotals:
    weights, least, shared, noise, devices = zip(*parts, strict=True)
    return RowTotals(float(np.sum(weights)), min(least), sum(shared), max(noise), devices[0])


def _sums(batch: Sequence[ComponentScores], hard: bool, block: Block) -> list[Sums]:
    return _sweep(block).sums(batch, hard)
