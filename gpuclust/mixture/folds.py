"""EM's passes over rows that are in one place, or in blocks that scores are sent to."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from gpuclust.mixture.em import Fold
from gpuclust.mixture.loading import Data
from gpuclust.ops.portable.mixture import ComponentScores, Sums, Sweep
from gpuclust.rows.contract import Block, Blocks


class Totals(NamedTuple):
    """Of the rows in one place, or in many."""

    weight: float
    least_weight: float
    shared: float
    noise: float
    device: str


def fold_of_rows(data: Data, sweep: Sweep, hard: bool) -> tuple[Fold, str]:
    """With the name of the device."""
    return _fold(partial(sweep.sums, hard=hard), _totals(data, sweep))


def fold_of_blocks(blocks: Blocks, hard: bool) -> tuple[Fold, str]:
    """The blocks have a loader that gives `Data`. This first pass also checks every row."""

    def sums(batch: Sequence[ComponentScores]) -> list[Sums]:
        return list(blocks.total(partial(_sums, batch, hard)))

    return _fold(sums, blocks.fold(_block_totals, _combined))


def _fold(
    sums: Callable[[Sequence[ComponentScores]], list[Sums]], totals: Totals
) -> tuple[Fold, str]:
    weight, least, shared, noise, device = totals
    return Fold(sums, weight, least, shared / weight, noise), device


def _totals(data: Data, sweep: Sweep) -> Totals:
    rows = data.rows
    least = 1.0 if rows.weights is None else float(rows.weights.min())
    noise = sweep.epsilon * (4 + rows.numbers.shape[1])
    return Totals(rows.total_weight, least, data.total_shared(), noise, data.ops.name)


def _sweep(block: Block) -> Sweep:
    if "sweep" not in block.held:
        block.held["sweep"] = block.load().ops.sweep(block.load().rows)
    return block.held["sweep"]


def _block_totals(block: Block) -> Totals:
    return _totals(block.load(), _sweep(block))


def _combined(parts: Sequence[Totals]) -> Totals:
    weights, least, shared, noise, devices = zip(*parts, strict=True)
    return Totals(float(np.sum(weights)), min(least), sum(shared), max(noise), devices[0])


def _sums(batch: Sequence[ComponentScores], hard: bool, block: Block) -> list[Sums]:
    return _sweep(block).sums(batch, hard)
