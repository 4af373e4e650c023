"""The search of `neighbours` for Euclidean distances in many columns, through a sketch's filter."""

import numpy as np

from gpuclust.kernels.cpu.hints import wide_vectors
from gpuclust.kernels.cpu.jit import kernel, precedes
from gpuclust.kernels.cpu.neighbours import insert
from gpuclust.kernels.cpu.sketch import LIMIT, WIDTH, Sketch, bound_many, exact, load_query
from gpuclust.kernels.formulas import SQUARES


@kernel
def search(
    values: np.ndarray, masses: np.ndarray, sketch: Sketch, first: int, gaps: np.ndarray,
    visits: np.ndarray, queries: np.ndarray, scratch: np.ndarray, indices: np.ndarray,
    found: np.ndarray,
) -> None:  # fmt: skip
    """Fill the lists of the positions from `first` on, whose panel has these `gaps` to all."""
    wide_vectors()
    rows = sketch.columns[first // WIDTH, first % WIDTH :]
    for i in range(len(found)):
        load_query(sketch, first + i, queries[i])
    for panel in visits:
        reached = False
        for i in range(len(found)):
            reached |= gaps[panel] <= found[i, -1]
            queries[i, LIMIT] = found[i, -1]
        if not reached:
            return
        bound_many(sketch, panel, queries, scratch)
        columns = sketch.columns[panel]
        for i in range(len(found)):
            bounds = scratch[i * WIDTH :]
            reach = np.float32(found[i, -1])
            near = False
            for j in range(WIDTH):
                near |= bounds[j] <= reach
            for j in range(min(WIDTH, len(values) - panel * WIDTH) if near else 0):
                other = columns[j]
                worst = found[i, -1]
                last = indices[i, -1]
                if bounds[j] <= reach and other != rows[i] and (worst > 0 or other < last):
                    value = exact(SQUARES, values, masses, rows[i], other)
                    if precedes(value, other, worst, last):
                        insert(value, other, indices[i], found[i])
                        reach = np.float32(found[i, -1])
