"""The nearest neighbour by a k-d tree, which only filters: direct differences decide."""

from typing import NamedTuple

import numpy as np

from gpuclust.kernels.cpu.hints import on_stack
from gpuclust.kernels.cpu.jit import kernel, precedes
from gpuclust.kernels.cpu.kdtree import DEEPEST, Axes, Tree, gap, squared_distance
from gpuclust.kernels.cpu.sketch import UNDERFLOW, exact

_MARGIN = 1 + 2.0**-14  # for the rounding of float32 dissimilarities
_SLACK = 2.0**-48  # for the rounding of a centroid's coordinates, as a share of them


class Extremes(NamedTuple):
    """Of each node's points."""

    heaviest: np.ndarray  # a dissimilarity is at least the squared distance over the two masses
    first_rows: np.ndarray
    last_rows: np.ndarray


@kernel
def nearest(
    axes: Axes, metric: int, values: np.ndarray, masses: np.ndarray, groups: np.ndarray,
    tree: Tree, divisors: np.ndarray, extremes: Extremes, asked: np.ndarray, best: np.ndarray,
    keys: np.ndarray,
) -> None:  # fmt: skip
    """Lower `best` and `keys` for the points `asked`. `divisors` and `groups` follow the tree."""
    leaves = len(tree.starts) - 1
    waiting = on_stack(keys, DEEPEST)
    gaps = on_stack(divisors, DEEPEST)
    for i in range(len(asked)):
        at = asked[i]
        x = tree.points[at]
        row = tree.rows[at]
        value = best[i]
        key = keys[i]
        slack = 0.0
        for c in range(len(axes)):
            slack += _SLACK * abs(x[c])
        waiting[0] = 1
        gaps[0] = 0.0
        count = 1
        while count:
            count -= 1
            node = waiting[count]
            reach = _MARGIN * value + UNDERFLOW
            if gaps[count] > reach * (divisors[at] + extremes.heaviest[node]):
                continue
            # Among equal rows only the key can improve, and it is at least the gap in row numbers.
            apart = max(extremes.first_rows[node] - row, row - extremes.last_rows[node])
            if value == 0 and apart > key:
                continue
            if node < leaves:
                left = gap(axes, x, x, tree.boxes[2 * node], slack)
                right = gap(axes, x, x, tree.boxes[2 * node + 1], slack)
                turn = right < left or (right == left and row > extremes.last_rows[2 * node])
                waiting[count], gaps[count] = 2 * node + 1 - turn, max(left, right)
                waiting[count + 1], gaps[count + 1] = 2 * node + turn, min(left, right)
                count += 2
                continue
            for j in range(tree.starts[node - leaves], tree.starts[node - leaves + 1]):
                squares = squared_distance(axes, x, tree.points[j])
                # The error of a squared distance is at most 2^-14 of it plus 2^15 slacks squared.
                limit = _MARGIN * reach * (divisors[at] + divisors[j]) + 2.0**15 * slack * slack
                if squares <= limit and groups[j] != groups[at]:
                    distance = exact(metric, values, masses, row, tree.rows[j])
                    if precedes(distance, row ^ tree.rows[j], value, key):
                        value = distance
                        key = row ^ tree.rows[j]
                        reach = _MARGIN * value + UNDERFLOW
        best[i] = value
        keys[i] = key
