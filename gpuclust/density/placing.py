"""Where new rows stand in a fitted HDBSCAN, and the centres of its clusters."""

from typing import NamedTuple

import numpy as np

from gpuclust.data.labels import NOISE
from gpuclust.density.condensed import FlatClusters
from gpuclust.distances.space import Space
from gpuclust.ops.plan import spans

_LISTED_AT_ONCE = 1 << 22
_FEWEST_TO_SEARCH = 512  # members. For fewer, blocks of distances cost less than a search's setup.


class Attachment(NamedTuple):
    """Each new row's shortest edge to the fitted rows."""

    labels: np.ndarray
    levels: np.ndarray
    ends: np.ndarray  # the fitted row that it leads to


def attach(
    rows: Space, known: Space, cores: np.ndarray, flat: FlatClusters, min_samples: int, alpha: float
) -> Attachment:
    """Of a row's `min_samples` nearest, the one that it reaches at the lowest level.

    The last of them gives its core distance. So a fitted row keeps its own, and attaches to itself.
    """
    found = Attachment(np.empty(rows.n, np.intp), np.empty(rows.n), np.empty(rows.n, np.intp))
    for span in spans(rows.n, _LISTED_AT_ONCE // min_samples):
        part = rows.take(np.arange(span.start, span.stop))
        near = part.neighbours_in(known, min_samples, lambda steps: None)
        distances = near.values * rows.unit
        ends = near.indices.clip(max=known.n - 1)  # where no distance is known, any will do
        levels = np.maximum(np.maximum(distances / alpha, distances[:, -1:]), cores[ends])
        # Blanks can put other rows at distance 0 too. The row itself has the same core distance.
        with np.errstate(invalid="ignore"):
            misfits = np.nan_to_num(np.abs(cores[ends] - distances[:, -1:]))
        misfits[distances > 0] = np.inf
        best = np.where(distances[:, :1] > 0, levels, misfits).argmin(axis=1, keepdims=True)
        found.ends[span] = np.take_along_axis(ends, best, 1)[:, 0]
        labels = flat.labels[found.ends[span]]
        found.levels[span] = np.take_along_axis(levels, best, 1)[:, 0]
        reaches = np.append(flat.reaches, 0)[labels]
        is_within = (found.levels[span] <= reaches) | (distances[:, 0] <= 0)
        found.labels[span] = np.where(is_within, labels, NOISE)
    return found


def memberships(
    rows: Space, known: Space, own: Attachment, flat: FlatClusters, alpha: float
) -> np.ndarray:
    """(n, k) shares that fall with the square of the level at which a row would join each cluster.

    They add up to 1 in a cluster. For noise they add up to less, the farther it is out of reach.
    """
    k = len(flat.reaches)
    levels = np.empty((rows.n, k))
    if not k:
        return levels
    for label, members in enumerate(members_of(flat.labels)):
        cluster = known.take(members)
        if len(members) < _FEWEST_TO_SEARCH:
            levels[:, label] = rows.nearest(cluster).values
        else:
            levels[:, label] = rows.neighbours_in(cluster, 1, lambda steps: None).values[:, 0]
    levels *= rows.unit / alpha

    # A row in a cluster joins the others no earlier than that cluster does.
    clustered = np.flatnonzero(own.labels != NOISE)
    earliest = np.zeros(rows.n)
    earliest[clustered] = np.nextafter(flat.reaches[own.labels[clustered]], np.inf)
    np.maximum(levels, earliest[:, None], out=levels)
    levels[clustered, own.labels[clustered]] = own.levels[clustered]

    nearest = levels.argmin(axis=1)
    lowest = levels.min(axis=1, keepdims=True)
    shares = np.divide(lowest, levels, out=np.ones_like(levels), where=levels > lowest)
    shares *= shares
    reached = np.maximum(lowest[:, 0], own.levels)
    reaches = flat.reaches[nearest]
    totals = np.divide(reaches, reached, out=np.ones(rows.n), where=reached > reaches) ** 2
    totals[clustered] = 1
    shares *= totals[:, None] / shares.sum(axis=1, keepdims=True)
    return shares


def members_of(labels: np.ndarray) -> list[np.ndarray]:
    """The rows of each cluster."""
    ends = np.cumsum(np.bincount(labels + 1))
    return np.split(np.argsort(labels, kind="stable"), ends)[1:-1]


def medoid_of(cluster: Space, weights: np.ndarray) -> int:
    """The member with the least weighted sum of distances to the others."""
    parts = cluster.blocks(np.arange(cluster.n))
    blocks = (cluster.ops.download(cluster.take(rows).to(cluster))[0] for rows in parts)
    return int(np.concatenate([(block * weights).sum(axis=1) for block in blocks]).argmin())
