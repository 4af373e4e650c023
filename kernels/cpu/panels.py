"""Distances by direct differences, for every metric.

The rows to compare against are transposed into panels of WIDTH, so that the inner loops run
over points with unit stride, whatever the number of columns.
"""

import math

import numpy as np

from gpuclust.kernels import formulas
from gpuclust.kernels.cpu.hints import on_stack, wide_vectors
from gpuclust.kernels.cpu.jit import accumulate, helper, inlined, kernel, normalise, precedes

WIDTH = 128

_accumulate_ratio = inlined(formulas.accumulate_ratio)
_ratio = inlined(formulas.ratio)
_rooted = inlined(formulas.rooted)


def padded(columns: np.ndarray, width: int) -> np.ndarray:
    """Row numbers in the shape (panels, width); the last one repeats to fill up."""
    filling = np.full(-len(columns) % width, columns[-1])
    return np.concatenate([columns, filling]).reshape(-1, width)


@kernel
def pack(values: np.ndarray, columns: np.ndarray, panels: np.ndarray) -> None:
    """Fill `panels` (panels, d, WIDTH) with the rows `columns` (panels, WIDTH) of `values`."""
    for panel in range(len(panels)):
        for j in range(WIDTH):
            row = values[columns[panel, j]]
            for c in range(len(row)):
                panels[panel, c, j] = row[c]


@inlined
def _add_columns(
    metric: int, x: np.ndarray, panel: np.ndarray, weights: np.ndarray, p: float, out: np.ndarray
) -> None:
    """Four columns a pass, so that a total is loaded and stored once for eight operations."""
    d = len(x)
    totals = on_stack(out, WIDTH)  # which nothing can alias, so they may stay in registers
    for j in range(WIDTH):
        totals[j] = 0
    for c in range(0, d - 3, 4):
        x0 = x[c]
        x1 = x[c + 1]
        x2 = x[c + 2]
        x3 = x[c + 3]
        w0 = weights[c]
        w1 = weights[c + 1]
        w2 = weights[c + 2]
        w3 = weights[c + 3]
        four = panel[c : c + 4]
        for j in range(WIDTH):
            total = accumulate(metric, totals[j], x0, four[0, j], w0, p)
            total = accumulate(metric, total, x1, four[1, j], w1, p)
            total = accumulate(metric, total, x2, four[2, j], w2, p)
            totals[j] = accumulate(metric, total, x3, four[3, j], w3, p)
    for c in range(d - d % 4, d):
        x0 = x[c]
        w0 = weights[c]
        one = panel[c]
        for j in range(WIDTH):
            totals[j] = accumulate(metric, totals[j], x0, one[j], w0, p)
    for j in range(WIDTH):
        out[j] = totals[j]


@inlined
def _ratio_of_sums(
    metric: int,
    x: np.ndarray,
    mass: float,
    panel: np.ndarray,
    masses: np.ndarray,
    weights: np.ndarray,
    p: float,
    out: np.ndarray,
) -> None:
    """The numerators add up in `out`, and the denominators on the stack."""
    d = len(x)
    divisors = on_stack(out, WIDTH)
    for j in range(WIDTH):
        out[j] = 0
        divisors[j] = 0
    for c in range(d):
        x0 = x[c]
        weight = weights[c]
        slope = weights[d + c] if metric == formulas.GOWER else weight
        cap = weights[2 * d + c] if metric == formulas.GOWER else weight
        one = panel[c]
        for j in range(WIDTH):
            out[j], divisors[j] = _accumulate_ratio(
                metric, out[j], divisors[j], x0, one[j], weight, slope, cap
            )
    for j in range(WIDTH):
        out[j] = _ratio(metric, out[j], divisors[j], mass, masses[j], p)


@helper
def _dissimilarities(
    metric: int,
    x: np.ndarray,
    mass: float,
    panel: np.ndarray,
    masses: np.ndarray,
    weights: np.ndarray,
    p: float,
    out: np.ndarray,
) -> None:
    """From the row `x` to one panel. Each branch compiles its own vectorised loop."""
    wide_vectors()
    if metric == formulas.SQUARES or metric == formulas.ARCS:
        _add_columns(formulas.SQUARES, x, panel, weights, p, out)
    elif metric == formulas.WEIGHTED_SQUARES:
        _add_columns(formulas.WEIGHTED_SQUARES, x, panel, weights, p, out)
    elif metric == formulas.ABSOLUTE:
        _add_columns(formulas.ABSOLUTE, x, panel, weights, p, out)
    elif metric == formulas.LARGEST:
        _add_columns(formulas.LARGEST, x, panel, weights, p, out)
    elif metric == formulas.POWERS:
        _add_columns(formulas.POWERS, x, panel, weights, p, out)
    elif metric == formulas.CANBERRA:
        _add_columns(formulas.CANBERRA, x, panel, weights, p, out)
    elif metric == formulas.GOWER:
        _ratio_of_sums(formulas.GOWER, x, mass, panel, masses, weights, p, out)
    elif metric == formulas.BRAY_CURTIS:
        _ratio_of_sums(formulas.BRAY_CURTIS, x, mass, panel, masses, weights, p, out)
    elif metric == formulas.MISMATCHES:
        _add_columns(formulas.MISMATCHES, x, panel, weights, p, out)
        for j in range(WIDTH):
            out[j] = normalise(formulas.MISMATCHES, out[j], mass, masses[j], p)
    else:
        raise ValueError("this formula has no loop over a panel")


@kernel
def pairwise(
    metric: int,
    values: np.ndarray,
    masses: np.ndarray,
    panels: np.ndarray,
    panel_masses: np.ndarray,
    weights: np.ndarray,
    p: float,
    exponent: float,
    unit: float,
    scratch: np.ndarray,
    out: np.ndarray,
) -> None:
    """Fill `out` with `unit * dissimilarity ** exponent`, from each row to each packed row."""
    for panel in range(len(panels)):
        for i in range(len(values)):
            _dissimilarities(
                metric,
                values[i],
                masses[i],
                panels[panel],
                panel_masses[panel],
                weights,
                p,
                scratch,
            )
            target = out[i, panel * WIDTH : (panel + 1) * WIDTH]
            if metric == formulas.ARCS:
                for j in range(len(target)):
                    target[j] = unit * _rooted(formulas.ARCS, scratch[j], exponent)
            elif exponent == 0.5:
                for j in range(len(target)):
                    target[j] = unit * math.sqrt(scratch[j])
            elif exponent == 1:
                for j in range(len(target)):
                    target[j] = unit * scratch[j]
            else:
                for j in range(len(target)):
                    target[j] = unit * scratch[j] ** exponent


@kernel
def nearest(
    metric: int,
    values: np.ndarray,
    masses: np.ndarray,
    groups: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
    panels: np.ndarray,
    panel_masses: np.ndarray,
    panel_groups: np.ndarray,
    cores: np.ndarray,
    weights: np.ndarray,
    p: float,
    scratch: np.ndarray,
    best: np.ndarray,
    keys: np.ndarray,
) -> None:
    """Lower `best` and `keys` of each of `rows` over the packed rows of other groups.

    No row counts as nearer than its entry in `cores`.
    """
    for panel in range(len(panels)):
        others = panel_groups[panel]
        for i in range(len(rows)):
            row = rows[i]
            _dissimilarities(
                metric, values[row], masses[row], panels[panel], panel_masses[panel], weights, p,
                scratch,
            )  # fmt: skip
            value = best[i]
            key = keys[i]
            group = groups[row]
            candidates = 0
            for j in range(WIDTH):
                candidates += (scratch[j] <= value) & (others[j] != group)
            if candidates:
                for j in range(WIDTH):
                    tie = row ^ columns[panel, j]
                    offer = max(scratch[j], cores[columns[panel, j]])
                    if others[j] != group and precedes(offer, tie, value, key):
                        value = offer
                        key = tie
                best[i] = value
                keys[i] = key
