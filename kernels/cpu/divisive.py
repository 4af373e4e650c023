"""Splitting many clusters at once; `ops/portable/divisive.py` defines each kernel's result.

Sums are float64, and one thread makes each, so the number of threads does not show.
"""

import numpy as np
from numpy import uint32

from gpuclust.kernels.cpu.jit import helper, inlined, kernel

_SUBTRACTED = 2.0**-29  # more than the relative error of the sums of `peel`


@kernel
def survey(
    matrix: np.ndarray,
    rows: np.ndarray,
    edges: np.ndarray,
    owners: np.ndarray,
    start: int,
    stop: int,
    totals: np.ndarray,
    farthest: np.ndarray,
) -> None:
    """For the positions from `start` to `stop`. Four running sums hide the latency of one."""
    for at in range(start, stop):
        distances = matrix[rows[at]]
        own = rows[edges[owners[at]] : edges[owners[at] + 1]]
        sum0 = sum1 = sum2 = sum3 = far0 = far1 = 0.0
        for j in range(len(own) // 4):
            a = distances[uint32(own[4 * j])]
            b = distances[uint32(own[4 * j + 1])]
            c, d = distances[uint32(own[4 * j + 2])], distances[uint32(own[4 * j + 3])]
            sum0 = sum0 + a
            sum1 = sum1 + b
            sum2 = sum2 + c
            sum3 = sum3 + d
            far0 = max(far0, max(a, b))
            far1 = max(far1, max(c, d))
        for row in own[len(own) // 4 * 4 :]:
            sum0 = sum0 + distances[row]
            far0 = max(far0, distances[row])
        totals[at], farthest[at] = (sum0 + sum1) + (sum2 + sum3), max(far0, far1)


@inlined
def _excess(total: float, part: float, gone: int, others: int) -> float:
    """The difference of the two means, times both of their counts."""
    return (total - part) * gone - part * others


@helper
def _has_rival(
    matrix: np.ndarray, own: np.ndarray, sums: np.ndarray, parts: np.ndarray, gone: int,
    leaver: int, least: float,
) -> bool:  # fmt: skip
    """Whether any row but the leaver and its copies has that excess. -1 stands for no leaver."""
    for j in range(len(own)):
        if _excess(sums[j], parts[j], max(gone, 1), len(own) - gone - 1) < least:
            continue
        if leaver < 0 or sums[j] != sums[leaver] or matrix[own[leaver], own[j]] != 0:
            return True
    return False


@helper
def _splinter(
    matrix: np.ndarray, own: np.ndarray, sums: np.ndarray, parts: np.ndarray, most: int,
    error: float,
) -> bool:  # fmt: skip
    """Of the cluster `own`. Tells whether the group was complete before it reached `most` rows.

    It gives up where a relative `error` in the sums could decide which row leaves.
    """
    leaver = 0
    for j in range(len(own)):
        if sums[j] > sums[leaver]:
            leaver = j
    doubt = error * sums[leaver]
    if doubt and _has_rival(matrix, own, sums, parts, np.int64(0), leaver, sums[leaver] - doubt):
        return False
    for gone in range(1, most):
        distances = matrix[own[leaver]]
        others = len(own) - gone - 1
        largest = 0.0
        sums[leaver] = -np.inf
        leaver = -1
        for j in range(len(own)):
            parts[j] += distances[uint32(own[j])]
            excess = _excess(sums[j], parts[j], gone, others)
            if excess > largest:
                largest = excess
                leaver = j
        least = largest - gone * doubt
        if doubt and _has_rival(matrix, own, sums, parts, gone, leaver if least > 0 else -1, least):
            return False
        if leaver < 0:
            return True
    return False


@kernel
def splinter(
    matrix: np.ndarray,
    rows: np.ndarray,
    edges: np.ndarray,
    clusters: np.ndarray,
    totals: np.ndarray,
    to_gone: np.ndarray,
) -> None:
    """The total of a row that leaves becomes minus infinity. `to_gone` starts as zeros."""
    for cluster in clusters:
        start = edges[cluster]
        stop = edges[cluster + 1]
        own = rows[start:stop]
        _splinter(matrix, own, totals[start:stop], to_gone[start:stop], len(own), 0.0)


@helper
def _diameter(matrix: np.ndarray, own: np.ndarray, farthest: np.ndarray) -> float:
    """`farthest` holds upper bounds. Only those that could be the diameter are brought down."""
    highest = 0
    for j in range(len(own)):
        if farthest[j] > farthest[highest]:
            highest = j
    diameter = 0.0
    for step in range(-1, len(own)):
        j = highest if step < 0 else step
        if farthest[j] > diameter:
            distances = matrix[own[j]]
            far = 0.0
            for row in own:
                far = max(far, distances[uint32(row)])
            farthest[j] = far
            diameter = max(diameter, far)
    return diameter


@kernel
def peel(
    matrix: np.ndarray,
    own: np.ndarray,
    sums: np.ndarray,
    farthest: np.ndarray,
    floors: np.ndarray,
    parts: np.ndarray,
    lopsided: int,
    turns: np.ndarray,
    diameters: np.ndarray,
) -> int:
    """Returns the number of splits. `turns` is by row, and the other arrays close their gaps.

    Sums are updated by subtraction, so it stops before one loses digits by falling to its floor.
    It also stops at a near tie, so that the splits are those that fresh sums give.
    """
    size = len(own)
    for turn in range(len(diameters)):
        diameters[turn] = _diameter(matrix, own[:size], farthest)
        for j in range(size):
            parts[j] = 0
        error = _SUBTRACTED if turn else 0.0
        most = size // lopsided
        if diameters[turn] == 0 or not _splinter(matrix, own[:size], sums, parts, most, error):
            return turn
        kept = 0
        worn = False
        for j in range(size):
            if sums[j] == -np.inf:
                turns[own[j]] = turn
                continue
            own[kept] = own[j]
            sums[kept] = sums[j] - parts[j]
            farthest[kept] = farthest[j]
            floors[kept] = floors[j]
            worn |= sums[kept] <= floors[kept]
            kept += 1
        size = kept
        if worn:
            return turn + 1
    return len(diameters)


def _products(x: np.ndarray, plane: np.ndarray) -> float:
    total = 0.0
    for c in range(len(x)):
        total += x[c] * plane[c]
    return total


_dot = helper(_products, fastmath={"contract", "reassoc"}, forceinline=True)


@kernel
def less_centres(
    values: np.ndarray, rows: np.ndarray, owners: np.ndarray, centres: np.ndarray, out: np.ndarray
) -> None:
    for i in range(len(out)):
        x = values[rows[i]]
        centre = centres[owners[i]]
        point = out[i]
        for c in range(len(point)):
            point[c] = x[c] - centre[c]


@kernel
def squared_gaps(
    points: np.ndarray, owners: np.ndarray, centres: np.ndarray, out: np.ndarray
) -> None:
    for i in range(len(out)):
        x = points[i]
        centre = centres[owners[i]]
        total = 0.0
        for c in range(len(x)):
            total += np.float64(x[c] - centre[c]) ** 2
        out[i] = total


@kernel
def right_sums(
    points: np.ndarray, runs: np.ndarray, planes: np.ndarray, sides: np.ndarray, sums: np.ndarray
) -> None:
    """`sums` starts as zeros. Rows on the left add zero, since a branch could not be predicted."""
    d = points.shape[1]
    for run in range(len(runs)):
        start = runs[run, 0]
        stop = runs[run, 1]
        plane = planes[runs[run, 2]]
        total = sums[run]
        block, own = points[start:stop], sides[start:stop]
        for i in range(len(block)):
            own[i] = _dot(block[i], plane) > plane[d]
        count = 0
        for i in range(len(block)):
            x, side = block[i], own[i]
            count += side
            for c in range(d):
                total[c] += side * x[c]
        total[d] = count


@kernel
def sweep(
    deviations: np.ndarray,
    codes: np.ndarray,
    shares: np.ndarray,
    weights: np.ndarray,
    order: np.ndarray,
    edges: np.ndarray,
    sums: np.ndarray,
    counts: np.ndarray,
    norms: np.ndarray,
) -> None:
    """The runs between `edges`. `counts` (categories, levels) starts and ends as zeros."""
    for run in range(len(edges) - 1):
        start = edges[run]
        stop = edges[run + 1]
        squares = shared = 0.0
        for c in range(len(sums)):
            sums[c] = 0
        for at in range(start, stop):
            position = order[at]
            for c in range(len(sums)):
                sums[c] += deviations[position, c]
            for c in range(len(weights)):
                squares += weights[c] * (2 * counts[c, codes[position, c]] + 1)
                counts[c, codes[position, c]] += 1
            shared += shares[position]
            norms[at] = _dot(sums, sums) + (squares - 2 * (at - start + 1) * shared)
        for at in range(start, stop):
            for c in range(len(weights)):
                counts[c, codes[order[at], c]] = 0
