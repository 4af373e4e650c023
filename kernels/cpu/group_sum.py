"""Sums by cluster, kept up to date as rows change cluster."""

import numpy as np

from gpuclust.kernels.cpu.hints import on_stack, trailing_zeros, wide_vectors
from gpuclust.kernels.cpu.jit import helper, inlined, kernel
from gpuclust.kernels.cpu.quads import add_shifts, prefetch_row

_RUN = 64  # rows whose changes are the bits of one word
_BATCH = 512  # moved rows that are listed before the first is added
_AHEAD = 12  # by so many, the fetching of rows leads
_ROOM = _BATCH + _RUN


def _compensated_add(sums: np.ndarray, errors: np.ndarray, at: int, value: float) -> None:
    """Knuth's two-sum. A huge row that passes through a cluster then leaves no trace."""
    before = sums[at]
    sums[at] = after = before + value
    added = after - before
    errors[at] += (before - (after - added)) + (value - added)


# A fused multiply-add would break the error terms.
_add = helper(_compensated_add, fastmath=False, forceinline=True)


@inlined
def _add_counts(
    numbers: np.ndarray, codes: np.ndarray, weight: float, gaps: bool, starts: np.ndarray,
    sums: np.ndarray, errors: np.ndarray,
) -> None:  # fmt: skip
    d = len(numbers)
    for c in range(d if gaps else 0):
        _add(sums, errors, d + c, weight if numbers[c] == numbers[c] else 0.0)
    for c in range(len(codes)):
        _add(sums, errors, starts[c] + codes[c], weight)


@kernel
def regroup(
    numbers: np.ndarray, codes: np.ndarray, weights: np.ndarray, gaps: bool, starts: np.ndarray,
    before: np.ndarray, after: np.ndarray, anchors: np.ndarray, sums: np.ndarray,
    errors: np.ndarray,
) -> int:  # fmt: skip
    """Move rows from the clusters `before`, which are -1 at first, to those `after`.

    The columns of the sums are those of `Table.sum_columns`. Updates `before`, and returns how many
    rows with a weight moved.
    """
    wide_vectors()
    movers = on_stack(starts, _ROOM)
    total = np.uint64(starts[-1])
    moved = waiting = 0
    for start in range(0, len(after), _RUN):
        old = before[start : start + _RUN]
        new = after[start : start + _RUN]
        changed = np.uint64(0)
        for j in range(len(new)):
            changed |= np.uint64(old[j] != new[j]) << np.uint64(j)
        while changed:
            movers[waiting] = start + np.int64(trailing_zeros(changed))
            changed &= changed - np.uint64(1)
            waiting += 1
        if waiting < _BATCH and start + _RUN < len(after):
            continue
        for mover in range(waiting):
            prefetch_row(numbers, movers[min(mover + _AHEAD, waiting - 1)])
            i = np.uint64(movers[mover])
            weight = weights[i] if len(weights) else 1.0
            for cluster, signed in ((before[i], -weight), (after[i], weight)):
                if cluster >= 0:
                    own = np.uint32(cluster)
                    add_shifts(numbers[i], anchors[own], signed, sums[own], errors[own])
                    _add(sums[own], errors[own], total, signed)
            moved += weight > 0
        for mover in range(waiting if gaps or codes.shape[1] else 0):
            i = np.uint64(movers[mover])
            weight = weights[i] if len(weights) else 1.0
            for cluster, signed in ((before[i], -weight), (after[i], weight)):
                if cluster >= 0:
                    own = np.uint32(cluster)
                    _add_counts(numbers[i], codes[i], signed, gaps, starts, sums[own], errors[own])
        for mover in range(waiting):
            i = np.uint64(movers[mover])
            before[i] = after[i]
        waiting = 0
    return moved
