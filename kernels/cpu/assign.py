"""Costs between rows and prototypes, by direct differences in float64."""

import numpy as np

from gpuclust.kernels.cpu.hints import wide_vectors
from gpuclust.kernels.cpu.jit import helper, inlined, kernel

WIDTH = 128  # rows that are transposed at a time, so that the inner loops run over rows


@inlined
def _load(source: np.ndarray, start: int, panel: np.ndarray) -> None:
    for j in range(min(WIDTH, len(source) - start)):
        row = source[start + j]
        for c in range(len(row)):
            panel[c, j] = row[c]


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
    for j in range(WIDTH):
        out[j] = 0
    for c in range(len(modes)):
        codes, mode = code_panel[c], modes[c]
        for j in range(WIDTH):
            out[j] += codes[j] != mode
    for j in range(WIDTH):
        out[j] *= gamma
    for c in range(len(means)):
        numbers, mean, scale = number_panel[c], means[c], scales[c]
        for j in range(WIDTH):
            out[j] += _term(numbers[j], mean, scale)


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
        for centre in range(len(gammas)):
            totals = scratch[0]
            _costs(
                number_panel,
                code_panel,
                scales,
                means[centre],
                modes[centre],
                gammas[centre],
                totals,
            )
            target = out[centre, start : min(start + WIDTH, stop)]
            for j in range(len(target)):
                target[j] = totals[j]


@kernel
def nearest(
    numbers: np.ndarray, codes: np.ndarray, scales: np.ndarray, means: np.ndarray,
    modes: np.ndarray, gammas: np.ndarray, first: int, stop: int, number_panel: np.ndarray,
    code_panel: np.ndarray, scratch: np.ndarray, labels: np.ndarray,
) -> None:  # fmt: skip
    """Fill `labels[first:stop]` with the first prototype of least cost."""
    wide_vectors()
    totals, best = scratch[0], scratch[1]
    for start in range(first, stop, WIDTH):
        _load(numbers, start, number_panel)
        _load(codes, start, code_panel)
        target = labels[start : min(start + WIDTH, stop)]
        for centre in range(len(gammas)):
            _costs(
                number_panel,
                code_panel,
                scales,
                means[centre],
                modes[centre],
                gammas[centre],
                totals,
            )
            for j in range(len(target)):
                better = (centre == 0) | (totals[j] < best[j])
                best[j] = totals[j] if better else best[j]
                target[j] = centre if better else target[j]


@kernel
def own_costs(
    numbers: np.ndarray, codes: np.ndarray, scales: np.ndarray, means: np.ndarray,
    modes: np.ndarray, gammas: np.ndarray, first: int, stop: int, labels: np.ndarray,
    out: np.ndarray,
) -> None:  # fmt: skip
    """Fill `out[first:stop]` with each row's cost to the prototype that it is labelled with."""
    for i in range(first, stop):
        centre, mismatches = labels[i], 0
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
