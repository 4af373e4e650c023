"""The methods as their definitions read, one cluster at a time."""

import numpy as np
import pandas as pd


def splits_of(Z):
    """From the root down: the rows of the two parts of each split, and its height."""
    members = [[row] for row in range(len(Z) + 1)]
    for a, b in Z[:, :2].astype(int):
        members.append(sorted(members[a] + members[b]))
    return [(members[int(a)], members[int(b)], height) for a, b, height, _ in Z[::-1]]


def diana(D):
    """Each cluster of two rows or more, with its diameter."""
    heights, waiting = {}, [list(range(len(D)))]
    while waiting:
        rest = waiting.pop()
        if len(rest) == 1:
            continue
        heights[tuple(rest)], gone = D[np.ix_(rest, rest)].max(), []
        while len(rest) > 1:
            urges = D[np.ix_(rest, rest)].sum(axis=1) / (len(rest) - 1)
            if gone:
                urges -= D[np.ix_(rest, gone)].mean(axis=1)
                if urges.max() <= 0:
                    break
            gone.append(rest.pop(np.argmax(urges)))
        waiting += [rest, sorted(gone)]
    return heights


def squares(X):
    return ((X - X.mean(axis=0)) ** 2).sum()


def standardised(frame):
    """Each column, or its indicators together, with variance 1."""
    parts = []
    for _, column in frame.items():
        if column.dtype.kind != "f":
            column = pd.get_dummies(column, dummy_na=True)
        part = column.to_numpy(float).reshape(len(frame), -1)
        parts.append(part / np.sqrt(part.var(axis=0).sum()))
    return np.hstack(parts)


def questions(frame):
    """Every way to part the rows by one threshold or one level."""
    for _, column in frame.items():
        if column.dtype.kind == "f":
            yield from ((column <= value).to_numpy() for value in np.unique(column)[:-1])
        elif len(levels := np.unique(codes := pd.factorize(column)[0])) > 1:
            yield from (codes == level for level in levels)
