"""Merging clusters that are held as centroids."""

from typing import Any

import numpy as np

from gpuclust.kernels.cpu.hints import wide_vectors
from gpuclust.kernels.cpu.jit import (
    centroid_gap,
    helper,
    kernel,
    merged_size,
    merged_spread,
    precedes,
)
from gpuclust.kernels.cpu.queue import front, record_merge, set_neighbour
from gpuclust.kernels.cpu.sketch import (
    MASS,
    WIDTH,
    Sketch,
    bound_one,
    exact,
    load_query,
    place,
    within_reach,
)
from gpuclust.kernels.formulas import AVERAGE, WARD, WEIGHTED


@helper
def merge_pair(
    method: int, values: np.ndarray, masses: np.ndarray, sizes: np.ndarray, a: int, b: int,
    height: float,
) -> None:  # fmt: skip
    share = sizes[b] / (sizes[a] + sizes[b])
    x, y = values[a], values[b]
    for c in range(0, len(x), 2):
        x[c + 1] += share * centroid_gap(y[c], y[c + 1], x[c], x[c + 1])
    if AVERAGE <= method <= WEIGHTED:
        masses[a] = merged_spread(sizes[a], sizes[b], masses[a], masses[b], height)
    sizes[a] = merged_size(method, sizes[a], sizes[b])
    if method == WARD:
        masses[a] = 0.5 / sizes[a]


@kernel
def merge_centroids(
    method: int, values: np.ndarray, masses: np.ndarray, sizes: np.ndarray, merges: Any
) -> None:
    for i in range(len(merges.keep)):
        merge_pair(method, values, masses, sizes, merges.keep[i], merges.drop[i], merges.heights[i])


@helper
def _nearest_older(
    metric: int,
    values: np.ndarray,
    masses: np.ndarray,
    sketch: Sketch,
    ages: np.ndarray,
    i: int,
    query: np.ndarray,
    bounds: np.ndarray,
) -> tuple[int, float]:
    wide_vectors()
    load_query(sketch, i, query)
    row = sketch.columns[i // WIDTH, i % WIDTH]
    age = ages[i]
    mass = query[MASS]
    neighbour = i
    best = values.dtype.type(np.inf)
    panels = len(sketch.columns)
    for step in range(panels):
        panel = (i // WIDTH + step) % panels
        start = panel * WIDTH
        if best == 0 and start > neighbour:
            continue
        bound_one(sketch, panel, query, bounds)
        other_ages = ages[start : start + WIDTH]
        other_masses = sketch.masses[panel]
        found = False
        for j in range(len(other_ages)):
            found |= within_reach(bounds[j], best, mass, other_masses[j]) & (other_ages[j] <= age)
        if not found:
            continue
        for j in range(len(other_ages)):
            at = start + j
            possible = within_reach(bounds[j], best, mass, other_masses[j])
            if possible and other_ages[j] <= age and at != i and (best > 0 or at < neighbour):
                distance = exact(metric, values, masses, row, sketch.columns[panel, j])
                if precedes(distance, at, best, neighbour):
                    neighbour = at
                    best = distance
    return neighbour, best


@kernel
def merge_closest(
    metric: int,
    method: int,
    values: np.ndarray,
    masses: np.ndarray,
    sizes: np.ndarray,
    sketch: Sketch,
    queue: Any,
    lows: np.ndarray,
    query: np.ndarray,
    scratch: np.ndarray,
    merges: Any,
) -> None:
    """Fill `merges` with the closest pair, again and again. `sketch` is of `queue.live`."""
    step = 0
    while step < len(merges.keep):
        i, current = front(queue, lows)
        if current:
            keep, drop = record_merge(queue, lows, i, merges, step)
            a, b = queue.live[keep], queue.live[drop]
            merge_pair(method, values, masses, sizes, a, b, merges.heights[step])
            place(metric, values, masses, sketch, keep, keep + 1)
            step += 1
        else:
            neighbour, bound = _nearest_older(
                metric, values, masses, sketch, queue.ages, i, query, scratch
            )
            set_neighbour(queue, lows, i, neighbour, bound)
