"""Costs between rows and prototypes, by direct differences in float64."""

import numpy as np

from gpuclust.kernels.cpu.hints import on_stack, wide_vectors
from gpuclust.kernels.cpu.jit import helper, inlined, kernel

WIDTH = 128  # rows that are transposed at a time, so that the inner loops run over rows


@inlined
def _load(source: np.ndarray, start: int, panel: np.ndarray) -> None:
    rows = source[start : start + WIDTH]
    for c in range(len(panel)):
        column = panel[c]
        for j in range(len(rows)):
            column[j] = rows[j, c]


@inlined
def _term(x: float, centre: float, weight: float) -> float:
    gap = np.float64(x) - centre
    return weight * gap * gap if gap == gap else 0.0  # a missing number costs nothing


@helper
def _costs(
    number_panel: np.ndarray,
    code_panel: np.ndarray,
    scales: np.ndarray,
    means: np.ndarray,
    modes: np.ndarray,
    gamma: float,
    out: np.ndarray,
) -> None:
    """From the rows of a panel to one prototype."""
    wide_vectors()
    mismatches, totals = on_stack(modes, WIDTH), on_stack(out, WIDTH)  # which nothing can alias
    for j in range(WIDTH):
        mismatches[j] = 0
    for c in range(len(modes)):
        codes, mode = code_panel[c], modes[c]
        for j in range(WIDTH):
            mismatches[j] += codes[j] != mode
    for j in range(WIDTH):
        totals[j] = mismatches[j] * gamma
    for c in range(len(means)):
        numbers = number_panel[c]
        mean = means[c]
        scale = scales[c]
        for j in range(WIDTH):
            totals[j] += _term(numbers[j], mean, scale)
    for j in range(WIDTH):
        out[j] = totals[j]


@kernel
def costs(
    numbers: np.ndarray, codes: np.ndarray, scales: np.ndarray, means: np.ndarray,
    modes: np.ndarray, gammas: np.ndarray, first: int, stop: int, number_panel: np.ndarray,
    code_panel: np.ndarray, scratch: np.ndarray, out: np.ndarray,
) -> None:  # fmt: skip
    """Fill `out[:, first:stop]`, of shape (k, n)."""
    for start in range(first, stop, WIDTH):
        _load(numbers, start, number_panel)
        _load(codes, start, code_panel)
        for i in range(len(gammas)):
            _costs(number_panel, code_panel, scales, means[i], modes[i], gammas[i], scratch)
            target = out[i, start : min(start + WIDTH, stop)]
            for j in range(len(target)):
                target[j] = scratch[j]


@kernel
def nearest(
    numbers: np.ndarray, codes: np.ndarray, scales: np.ndarray, means: np.ndarray,
    modes: np.ndarray, gammas: np.ndarray, first: int, stop: int, number_panel: np.ndarray,
    code_panel: np.ndarray, scratch: np.ndarray, labels: np.ndarray,
) -> None:  # fmt: skip
    """Fill `labels[first:stop]` with the first prototype of least cost."""
    wide_vectors()
    best, winners = on_stack(scratch, WIDTH), on_stack(labels, WIDTH)
    for start in range(first, stop, WIDTH):
        _load(numbers, start, number_panel)
        _load(codes, start, code_panel)
        for j in range(WIDTH):
            best[j] = np.inf
            winners[j] = 0
        for i in range(len(gammas)):
            _costs(number_panel, code_panel, scales, means[i], modes[i], gammas[i], scratch)
            for j in range(WIDTH):
                better = scratch[j] < best[j]
                best[j] = scratch[j] if better else best[j]
                winners[j] = np.int32(i) if better else winners[j]
        target = labels[start : min(start + WIDTH, stop)]
        for j in range(len(target)):
            target[j] = winners[j]


@kernel
def own_costs(
    numbers: np.ndarray, codes: np.ndarray, scales: np.ndarray, means: np.ndarray,
    modes: np.ndarray, gammas: np.ndarray, first: int, stop: int, labels: np.ndarray,
    out: np.ndarray,
) -> None:  # fmt: skip
    """Fill `out[first:stop]` with each row's cost to the prototype that it is labelled with."""
    for i in range(first, stop):
        centre = labels[i]
        mismatches = 0
        for c in range(codes.shape[1]):
            mismatches += codes[i, c] != modes[centre, c]
        out[i] = gammas[centre] * mismatches + _squares(numbers[i], means[centre], scales)


def _unordered_squares(row: np.ndarray, mean: np.ndarray, scales: np.ndarray) -> float:
    total = 0.0
    for c in range(len(row)):
        gap = np.float64(row[c]) - mean[c]
        total += scales[c] * gap * gap if gap == gap else 0.0
    return total


_squares = helper(_unordered_squares, fastmath={"contract", "reassoc"})  # so that it vectorises
