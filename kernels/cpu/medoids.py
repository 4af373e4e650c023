"""What it costs to swap a row in for a medoid.

The inner loop runs over adjacent candidates, so it vectorises with no sum being reordered.
"""

import numpy as np

from gpuclust.kernels.cpu.hints import wide_vectors
from gpuclust.kernels.cpu.jit import kernel


@kernel
def swap_sums(
    matrix: np.ndarray,
    start: int,
    labels: np.ndarray,
    nearest: np.ndarray,
    second: np.ndarray,
    weights: np.ndarray,
    gains: np.ndarray,
    losses: np.ndarray,
) -> None:
    """Add to `gains` (candidates,) and `losses` (k, candidates) for the columns from `start` on."""
    wide_vectors()
    width = len(gains)
    for row in range(len(matrix)):
        near = nearest[row]
        far = second[row]
        weight = weights[row]
        distances = matrix[row, start : start + width]
        own = losses[labels[row]]
        for j in range(width):
            distance = np.float64(distances[j])
            change = weight * ((distance if distance < far else far) - near)
            gain = change if change < 0 else 0.0
            gains[j] -= gain
            own[j] += change - gain
