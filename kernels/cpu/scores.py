"""The mean distances from some rows to each cluster, of which two are kept.

The inner loops run over adjacent scored rows, so they vectorise with no sum being reordered.
"""

from typing import Any

import numpy as np

from gpuclust.kernels.cpu.hints import wide_vectors
from gpuclust.kernels.cpu.jit import helper, inlined, kernel
from gpuclust.kernels.cpu.panels import WIDTH, pairwise


@inlined
def _add_rows(
    block: np.ndarray, shares: np.ndarray, closes: np.ndarray, clusters: np.ndarray,
    running: np.ndarray, own: np.ndarray, nearest: np.ndarray,
) -> None:  # fmt: skip
    for i in range(len(shares)):
        distances = block[i]
        share = shares[i]
        closed = closes[i]
        for j in range(len(clusters)):
            running[j] += share * distances[j]
        if closed >= 0:
            for j in range(len(clusters)):
                mean = running[j]
                inside = clusters[j] == closed
                own[j] = mean if inside else own[j]
                nearest[j] = nearest[j] if inside or nearest[j] < mean else mean
                running[j] = 0


@kernel
def add_block(
    block: np.ndarray, shares: np.ndarray, closes: np.ndarray, clusters: np.ndarray,
    running: np.ndarray, own: np.ndarray, nearest: np.ndarray,
) -> None:  # fmt: skip
    """`Tally.add`, for a block with a row for each of `shares` and a column for each scored row."""
    wide_vectors()
    _add_rows(block, shares, closes, clusters, running, own, nearest)


def _sum_row(values: np.ndarray) -> float:
    wide_vectors()
    total = 0.0
    for j in range(len(values)):
        total += values[j]
    return total


# The one sum that is reordered: in the same way every time, since that depends on its length alone.
_sum = helper(_sum_row, fastmath={"reassoc"})


@kernel
def add_points(
    points: tuple[Any, ...], shares: np.ndarray, closes: np.ndarray, scored: tuple[np.ndarray, ...],
    first: int, last: int, runs: tuple[np.ndarray, ...], scratch: np.ndarray, state: np.ndarray,
) -> None:  # fmt: skip
    """The same for some panels of scored rows, through a tile that stays in the cache.

    Also sets `sums[run, i]` to the total distance from row i to each run of scored rows. A panel's
    runs start at its entry in `first_runs`, and a run's rows at its entry in `edges`.
    """
    wide_vectors()
    metric, values, masses, weights, p, exponent, unit = points
    panels, panel_masses, clusters = scored
    edges, first_runs, sums = runs
    tile = scratch[1:]
    for panel in range(first, last):
        left = panel * WIDTH
        right = (panel + 1) * WIDTH
        for start in range(0, len(values), len(tile)):
            stop = min(start + len(tile), len(values))
            pairwise(
                metric, values[start:stop], masses[start:stop], panels[panel : panel + 1],
                panel_masses[panel : panel + 1], weights, p, exponent, unit, scratch[0], tile,
            )  # fmt: skip
            _add_rows(
                tile, shares[start:stop], closes[start:stop], clusters[panel],
                state[0, left:right], state[1, left:right], state[2, left:right],
            )  # fmt: skip
            for run in range(first_runs[panel], first_runs[panel + 1]):
                for i in range(stop - start):
                    sums[run, start + i] = _sum(tile[i, edges[run] - left : edges[run + 1] - left])
