"""Searches by brute force, in the data's own type and with the columns added in order."""

import numpy as np


def squared_distances(anchors, offsets=None):
    """Between rows or, with `offsets`, between centroids."""
    offsets = np.zeros_like(anchors) if offsets is None else offsets
    total = np.zeros((len(anchors), len(anchors)), anchors.dtype)
    for anchor, offset in zip(anchors.T, offsets.T, strict=True):
        total += ((anchor[:, None] - anchor) + (offset[:, None] - offset)) ** 2
    return total


def nearest(dissimilarities, rows, columns, groups):
    """The indices and the values. A tie goes to the least XOR."""
    block = dissimilarities[np.ix_(rows, columns)]
    block = np.where(groups[rows, None] == groups[columns], np.inf, block)
    best = np.lexsort((rows[:, None] ^ columns, block))[:, 0]
    return columns[best], block.min(axis=1)
