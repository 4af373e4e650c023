"""The steps on a `Queue` (see `gpuclust.ops.records`) that both sequential kernels share."""

from typing import Any

import numpy as np

from gpuclust.kernels.cpu.jit import helper
from gpuclust.kernels.formulas import GONE

BUCKET = 128  # `lows` holds the least bound of each run of this many clusters


def bucket_lows(bounds: np.ndarray) -> np.ndarray:
    return np.minimum.reduceat(bounds, np.arange(0, len(bounds), BUCKET))


@helper
def _first_least(values: np.ndarray) -> int:
    at = 0
    least = values[0]
    for i in range(1, len(values)):
        if values[i] < least:
            at = i
            least = values[i]
    return at


@helper
def front(queue: Any, lows: np.ndarray) -> tuple[int, bool]:
    """The first cluster with the least bound, and whether its neighbour still stands."""
    start = _first_least(lows) * BUCKET
    i = start + _first_least(queue.bounds[start : start + BUCKET])
    j = queue.neighbours[i]
    return i, j != i and queue.ages[j] <= queue.ages[i]


@helper
def set_neighbour(queue: Any, lows: np.ndarray, i: int, neighbour: int, bound: float) -> None:
    queue.neighbours[i] = neighbour
    queue.bounds[i] = bound
    start = i - i % BUCKET
    bucket = queue.bounds[start : start + BUCKET]
    lows[i // BUCKET] = bucket[_first_least(bucket)]


@helper
def record_merge(queue: Any, lows: np.ndarray, i: int, merges: Any, step: int) -> tuple[int, int]:
    """Join cluster i with its neighbour in the queue; return the positions kept and dropped."""
    keep, drop = min(i, queue.neighbours[i]), max(i, queue.neighbours[i])
    merges.keep[step], merges.drop[step] = queue.live[keep], queue.live[drop]
    merges.heights[step] = queue.bounds[i]
    queue.ages[keep] = queue.clock + step + 1
    queue.ages[drop] = GONE
    set_neighbour(queue, lows, keep, keep, -1.0)
    set_neighbour(queue, lows, drop, drop, np.inf)
    return keep, drop
