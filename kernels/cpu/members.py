"""Means and maxima of distances over all pairs of points of two clusters.

The points lie in panels, cluster after cluster. One cluster's distances to a panel are first folded
into a single row. A scan by doubling then folds each run of that row into the run's last place.
Both steps vectorise, and clusters of like size in one panel keep the scan short.
"""

from typing import Any, NamedTuple

import numpy as np

from gpuclust.kernels.cpu.hints import wide_vectors
from gpuclust.kernels.cpu.jit import inlined, kernel, precedes
from gpuclust.kernels.cpu.panels import WIDTH, pairwise

TILE = 16  # points of one cluster that are measured before they are folded


class Runs(NamedTuple):
    panels: np.ndarray  # (panels, d, WIDTH)
    masses: np.ndarray  # (panels, WIDTH)
    shares: np.ndarray  # (panels, WIDTH)
    depths: np.ndarray  # (panels, WIDTH): how many places of the panel precede it in its run
    deepest: np.ndarray  # (panels,)
    ending: np.ndarray  # (panels + 1,): the first cluster that ends in the panel, or later
    starts: np.ndarray  # (clusters + 1,)
    slots: np.ndarray  # (clusters,)


def lay_out(
    panels: np.ndarray,
    masses: np.ndarray,
    shares: np.ndarray,
    starts: np.ndarray,
    slots: np.ndarray,
) -> Runs:
    firsts = np.repeat(starts, np.diff(starts, append=masses.size)).reshape(-1, WIDTH)
    depths = np.minimum(np.arange(masses.size).reshape(-1, WIDTH) - firsts, np.arange(WIDTH))
    ending = np.searchsorted(starts[1:], np.arange(len(panels) + 1) * WIDTH, "right")
    return Runs(panels, masses, shares, depths, depths.max(axis=1), ending, starts, slots)


@inlined
def _join(largest: bool, a: float, b: float) -> float:
    return (a if a > b else b) if largest else a + b


@inlined
def _fold_tile(largest: bool, tile: np.ndarray, shares: np.ndarray, row: np.ndarray) -> None:
    for i in range(len(shares)):
        share = np.float64(shares[i])
        distances = tile[i]
        for j in range(WIDTH):
            row[j] = _join(largest, row[j], share * distances[j])


@inlined
def _scan(largest: bool, runs: Runs, panel: int, carry: float, totals: np.ndarray) -> int:
    """Scan `totals[0]` to and fro between the two rows, and say in which the result is.

    Each has WIDTH places in front, for reads to run into.
    """
    row = totals[0, WIDTH:]
    shares = runs.shares[panel]
    depths = runs.depths[panel]
    for j in range(WIDTH):
        row[j] *= shares[j]
    row[0] = _join(largest, row[0], carry)
    step = 1
    side = 0
    while step <= runs.deepest[panel]:
        source = totals[side, WIDTH:]
        before = totals[side, WIDTH - step :]
        row = totals[1 - side, WIDTH:]
        for j in range(WIDTH):
            earlier = before[j]
            row[j] = _join(largest, source[j], earlier if depths[j] >= step else 0.0)
        step = 2 * step
        side = 1 - side
    return side


@kernel
def sweep(
    points: tuple[Any, ...], largest: bool, shares: np.ndarray, runs: Runs,
    asked: tuple[np.ndarray, ...], buffers: tuple[np.ndarray, ...], out: np.ndarray,
    keys: np.ndarray,
) -> None:  # fmt: skip
    """Measure from each of `rows` to the clusters c from its entry in `firsts` on.

    Without `keys`, the distance goes to `out[origin + c]`. With them, `out[origin]` and
    `keys[origin]` are lowered to the nearest other cluster's.
    """
    wide_vectors()
    metric, values, masses, weights, p, exponent, unit = points
    rows, firsts, origins = asked
    scratch, totals, carries = buffers
    starts = runs.starts
    slots = runs.slots
    tile = scratch[1:]
    for panel in range(starts[firsts[0]] // WIDTH, len(runs.panels)):
        base = panel * WIDTH
        low = runs.ending[panel]
        high = runs.ending[panel + 1]
        for i in range(len(rows)):
            row = totals[0, WIDTH:]
            for j in range(WIDTH):
                row[j] = 0
            for start in range(starts[rows[i]], starts[rows[i] + 1], TILE):
                stop = min(start + TILE, starts[rows[i] + 1])
                pairwise(
                    metric, values[start:stop], masses[start:stop], runs.panels[panel : panel + 1],
                    runs.masses[panel : panel + 1], weights, p, exponent, unit, scratch[0], tile,
                )  # fmt: skip
                _fold_tile(largest, tile, shares[start:stop], row)
            row = totals[_scan(largest, runs, panel, carries[i], totals), WIDTH:]
            carries[i] = row[WIDTH - 1] if starts[high] < base + WIDTH else 0.0

            origin = origins[i]
            if len(keys) == 0:
                for c in range(max(low, firsts[i]), high):
                    out[origin + c] = row[starts[c + 1] - 1 - base]
                continue
            best = out[origin]
            key = keys[origin]
            slot = slots[rows[i]]
            for c in range(low, high):
                value = out.dtype.type(row[np.uint32(starts[np.uint32(c + 1)] - 1 - base)])
                if value <= best and c != rows[i] and precedes(value, slot ^ slots[c], best, key):
                    best = value
                    key = slot ^ slots[c]
            out[origin] = best
            keys[origin] = key
