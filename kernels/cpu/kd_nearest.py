"""The nearest neighbour by a k-d tree, which only filters: direct differences decide."""

from typing import NamedTuple

import numpy as np

from gpuclust.kernels.cpu.hints import on_stack, wide_vectors
from gpuclust.kernels.cpu.jit import inlined, kernel, precedes
from gpuclust.kernels.cpu.kdtree import (
    DEEPEST,
    FIRST,
    LEAF,
    RIGHT,
    KdTree,
    Norm,
    next_lane,
    to_point,
)
from gpuclust.kernels.cpu.lanes import LANES, add, at, lanes_at_most, load, multiply, subtract
from gpuclust.kernels.cpu.sketch import UNDERFLOW, exact
from gpuclust.kernels.formulas import SQUARES

_MARGIN = 1 + 2.0**-14  # for the rounding of float32 dissimilarities
_SLACK = 2.0**-48  # for the rounding of a centroid's coordinates, as a share of them


class Extremes(NamedTuple):
    """Of each node's points."""

    heaviest: np.ndarray  # a dissimilarity is at least the squared distance over the two masses
    first_rows: np.ndarray
    last_rows: np.ndarray


@inlined
def _gap(tree: KdTree, i: int, node: int, slack: float) -> float:
    """The squared distance from point i to a node's box, with `slack` taken off each column."""
    total = 0.0
    for c in range(len(tree.points)):
        x = at(tree.points, (c, i))
        apart = max(at(tree.boxes, (node, 0, c)) - x, x - at(tree.boxes, (node, 1, c))) - slack
        apart = apart if apart > 0 else 0.0
        total += apart * apart
    return total


@kernel
def nearest(
    metric: int, values: np.ndarray, masses: np.ndarray, groups: np.ndarray, tree: KdTree,
    divisors: np.ndarray, extremes: Extremes, asked: np.ndarray, best: np.ndarray, keys: np.ndarray,
) -> None:  # fmt: skip
    """Lower `best` and `keys` for the points `asked`.

    `groups` follow the tree, and so do `divisors`, which are filled up to whole leaves.
    """
    wide_vectors()
    norm = Norm(SQUARES, divisors, 2.0)  # whose weights are not read
    waiting = on_stack(keys, DEEPEST)
    gaps = on_stack(divisors, DEEPEST)
    for turn in range(len(asked)):
        i = asked[turn]
        row = tree.rows[i]
        divisor = divisors[i]
        value = best[turn]
        key = keys[turn]
        slack = 0.0
        for c in range(len(tree.points)):
            slack += _SLACK * abs(tree.points[c, i])
        waiting[0] = 0
        gaps[0] = 0.0
        depth = 1
        while depth:
            depth -= 1
            node = np.uint32(waiting[depth])
            reach = _MARGIN * value + UNDERFLOW
            if gaps[depth] > reach * (divisor + extremes.heaviest[node]):
                continue
            # Among equal rows only the key can improve, and it is at least the gap in row numbers.
            if value == 0 and (
                extremes.first_rows[node] - row > key or row - extremes.last_rows[node] > key
            ):
                continue
            right = tree.nodes[node, RIGHT]
            if right:
                left = np.int32(node + 1)
                to_left = _gap(tree, i, left, slack)
                to_right = _gap(tree, i, right, slack)
                turns = to_right < to_left or (
                    to_right == to_left and row > extremes.last_rows[left]
                )
                waiting[depth] = left if turns else right
                waiting[depth + 1] = right if turns else left
                gaps[depth] = max(to_left, to_right)
                gaps[depth + 1] = min(to_left, to_right)
                depth += 2
                continue
            first = tree.nodes[node, FIRST] * LEAF
            for start in range(first, first + LEAF, LANES):
                # The error of a squared distance is at most 2^-14 of it plus 2^15 slacks squared.
                squares = subtract(
                    to_point(norm, tree.points, start, tree.points, i), 2.0**15 * slack**2
                )
                both = add(load(divisors, (start,)), divisor)
                near = lanes_at_most(squares, multiply(both, _MARGIN * reach))
                while near:
                    lane, near = next_lane(near)
                    if at(groups, (start + lane,)) == groups[i]:
                        continue
                    other = at(tree.rows, (start + lane,))
                    distance = exact(metric, values, masses, row, other)
                    if precedes(distance, row ^ other, value, key):
                        value = distance
                        key = row ^ other
                        reach = _MARGIN * value + UNDERFLOW
                        near &= lanes_at_most(squares, multiply(both, _MARGIN * reach))
        best[turn] = value
        keys[turn] = key
