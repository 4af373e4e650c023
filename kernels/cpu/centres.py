"""The centres of given clusters, and the rows' squared distances from them, in float64."""

import numpy as np

from gpuclust.kernels.cpu.jit import kernel


@kernel
def scatter(
    values: np.ndarray, codes: np.ndarray, scale: float, sizes: np.ndarray, anchors: np.ndarray,
    offsets: np.ndarray, squares: np.ndarray,
) -> None:  # fmt: skip
    """A centre is an anchor, one of its own rows, plus an offset that starts at 0."""
    for i in range(len(values)):
        row = values[i]
        anchor = anchors[codes[i]]
        offset = offsets[codes[i]]
        for c in range(len(row)):
            offset[c] += scale * row[c] - anchor[c]
    for cluster in range(len(offsets)):
        for c in range(offsets.shape[1]):
            offsets[cluster, c] /= sizes[cluster]
    for i in range(len(values)):
        row = values[i]
        anchor = anchors[codes[i]]
        offset = offsets[codes[i]]
        total = 0.0
        for c in range(len(row)):
            gap = (scale * row[c] - anchor[c]) - offset[c]
            total += gap * gap
        squares[i] = total
