"""The mean distances from some rows to each cluster, of which two are kept.

The inner loops run over adjacent scored rows, so they vectorise with no sum being reordered.
"""

import numpy as np

from gpuclust.kernels.cpu.hints import wide_vectors
from gpuclust.kernels.cpu.jit import inlined, kernel
from gpuclust.kernels.cpu.panels import pairwise


@inlined
def _add_rows(
    block: np.ndarray, shares: np.ndarray, closes: np.ndarray, clusters: np.ndarray,
    running: np.ndarray, own: np.ndarray, nearest: np.ndarray,
) -> None:  # fmt: skip
    for i in range(len(shares)):
        distances, share, closed = block[i], shares[i], closes[i]
        for j in range(len(clusters)):
            running[j] += share * distances[j]
        if closed >= 0:
            for j in range(len(clusters)):
                mean, inside = running[j], clusters[j] == closed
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


@kernel
def add_points(
    metric: int, values: np.ndarray, masses: np.ndarray, panel: np.ndarray,
    panel_masses: np.ndarray, weights: np.ndarray, p: float, exponent: float, unit: float,
    scratch: np.ndarray, tile: np.ndarray, shares: np.ndarray, closes: np.ndarray,
    clusters: np.ndarray, running: np.ndarray, own: np.ndarray, nearest: np.ndarray,
) -> None:  # fmt: skip
    """The same for one panel of scored rows. Distances go no further than `tile`, in the cache."""
    wide_vectors()
    for start in range(0, len(values), len(tile)):
        stop = start + len(tile)
        pairwise(
            metric, values[start:stop], masses[start:stop], panel, panel_masses, weights, p,
            exponent, unit, scratch, tile,
        )  # fmt: skip
        _add_rows(tile, shares[start:stop], closes[start:stop], clusters, running, own, nearest)
