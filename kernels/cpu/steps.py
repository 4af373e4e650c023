"""Whole steps of Lloyd's algorithm, for tables so small that Python would take most of the time."""

import numpy as np

from gpuclust.kernels.cpu.assign import nearest
from gpuclust.kernels.cpu.group_sum import regroup
from gpuclust.kernels.cpu.jit import helper, inlined, kernel

Arrays = tuple[np.ndarray, ...]


def _shifted(mean: float, anchor: float, shift: float, present: float) -> float:
    return mean + (shift + present * (anchor - mean)) / present if present > 0 else mean


# Without a fused multiply-add, the means are those of NumPy to the bit.
_mean = helper(_shifted, fastmath=False, forceinline=True)


@inlined
def _is_plain(before: np.ndarray, after: np.ndarray, filled: np.ndarray) -> bool:
    """Whether a row moves, and no cluster is left empty."""
    for cluster in range(len(filled)):
        filled[cluster] = 0
    moved = taken = 0
    for i in range(len(after)):
        moved += before[i] != after[i]
        filled[np.uint32(after[i])] = 1
    for cluster in range(len(filled)):
        taken += filled[cluster]
    return moved > 0 and taken == len(filled)


@inlined
def _average(
    sums: np.ndarray, errors: np.ndarray, anchor: np.ndarray, gaps: bool, starts: np.ndarray,
    rounded: np.ndarray, mean: np.ndarray, mode: np.ndarray,
) -> None:  # fmt: skip
    """One cluster. Its counts are whole numbers, which leave no errors."""
    for c in range(len(mean)):
        present = sums[len(mean) + c if gaps else len(sums) - 1]
        rounded[c] = _mean(mean[c], anchor[c], sums[c] + errors[c], present)
        mean[c] = rounded[c]
    for c in range(len(mode)):
        best = starts[c]
        for at in range(starts[c] + 1, starts[c + 1]):
            best = at if sums[at] > sums[best] else best
        mode[c] = best - starts[c]


@kernel
def lloyd_steps(
    costs: Arrays, panels: Arrays, running: Arrays, gaps: bool, scratch: Arrays, most: int
) -> int:
    """Assign and average rows without weights, until the next step is not plain. Counts the steps.

    `rounded` receives the means in the type of the table. The groups are plain tuples, since Numba
    types a named one in Python at each call.
    """
    numbers, codes, scales, means, modes, gammas = costs
    number_panel, code_panel, totals = panels
    weights, starts, before, anchors, sums, errors = running
    after, filled, rounded = scratch
    first = np.int64(0)  # a literal would compile `nearest` a second time
    for step in range(most):
        nearest(
            numbers, codes, scales, means, modes, gammas, first, len(numbers), number_panel,
            code_panel, totals, after,
        )  # fmt: skip
        if not _is_plain(before, after, filled):
            return step
        regroup(numbers, codes, weights, gaps, starts, before, after, anchors, sums, errors)
        for i in range(len(means)):
            _average(sums[i], errors[i], anchors[i], gaps, starts, rounded[i], means[i], modes[i])
    return most
