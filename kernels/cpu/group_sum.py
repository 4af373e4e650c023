"""Sums by cluster, kept up to date as rows change cluster."""

import numpy as np

from gpuclust.kernels.cpu.jit import helper, kernel


def _compensated_add(sums: np.ndarray, errors: np.ndarray, at: int, value: float) -> None:
    """Knuth's two-sum. A huge row that passes through a cluster then leaves no trace."""
    before = sums[at]
    sums[at] = after = before + value
    added = after - before
    errors[at] += (before - (after - added)) + (value - added)


# A fused multiply-add would break the error terms.
_add = helper(_compensated_add, fastmath=False, forceinline=True)


@helper
def _add_row(
    numbers: np.ndarray, codes: np.ndarray, weight: float, anchor: np.ndarray, gaps: bool,
    starts: np.ndarray, sums: np.ndarray, errors: np.ndarray,
) -> None:  # fmt: skip
    d = len(numbers)
    for c in range(d):
        shift = numbers[c] - anchor[c]
        _add(sums, errors, c, weight * shift if shift == shift else 0.0)
    for c in range(d if gaps else 0):
        _add(sums, errors, d + c, weight if numbers[c] == numbers[c] else 0.0)
    for c in range(len(codes)):
        _add(sums, errors, starts[c] + codes[c], weight)
    _add(sums, errors, len(sums) - 1, weight)


@kernel
def regroup(
    numbers: np.ndarray, codes: np.ndarray, weights: np.ndarray, gaps: bool, starts: np.ndarray,
    before: np.ndarray, after: np.ndarray, anchors: np.ndarray, low: int, high: int,
    sums: np.ndarray, errors: np.ndarray,
) -> int:  # fmt: skip
    """Move rows from `before` to `after` in the sums of the clusters `low` to `high`.

    Each cluster takes its rows in order, so the sums do not depend on how clusters are shared out.
    The columns are those of `Table.sum_columns`. Returns how many rows with a weight arrived.
    """
    arrived = 0
    for i in range(len(after)):
        if before[i] != after[i]:
            weight = weights[i] if len(weights) else 1.0
            for cluster, signed in ((before[i], -weight), (after[i], weight)):
                if low <= cluster < high:
                    _add_row(
                        numbers[i], codes[i], signed, anchors[cluster], gaps, starts, sums[cluster],
                        errors[cluster],
                    )  # fmt: skip
                    arrived += signed > 0
    return arrived
