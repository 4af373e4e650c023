"""The clusters of DBSCAN (Ester, Kriegel, Sander and Xu, 1996), free of the order of the rows."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from gpuclust.data.labels import NOISE
from gpuclust.density.condensed import by_first_row
from gpuclust.distances.space import Space
from gpuclust.ops.portable.density import Threshold
from gpuclust.progress import Advance

_EXACT_BITS = 52


class Regions(NamedTuple):
    is_core: np.ndarray
    labels: np.ndarray  # of the core rows that have weight; NOISE for all others
    candidates: np.ndarray  # the other rows that may be within the radius of those


def threshold_of(radius: float, weights: np.ndarray, min_samples: int) -> Threshold:
    """Weights are rounded up until their sums are exact, so ten tenths make one in any order."""
    enough = float(min_samples)
    if weights.min() >= 0:
        weights = np.minimum(weights, enough)
    exponent = math.frexp(np.abs(weights).max())[1] + len(weights).bit_length() - _EXACT_BITS
    return Threshold(radius, np.ldexp(np.ceil(np.ldexp(weights, -exponent)), exponent), enough)


def dense_regions(space: Space, threshold: Threshold, advance: Advance) -> Regions:
    """Rows of weight 0 can be core rows, but connect no others. It advances n steps."""
    weights = threshold.weights
    totals, roots = space.dense_rows(threshold, advance)
    is_core = totals >= threshold.enough
    if not weights.all():
        kept = np.flatnonzero(weights)
        among_kept = threshold._replace(weights=weights[kept])
        roots[kept] = space.take(kept).dense_rows(among_kept, lambda steps: None).roots
    labels = by_first_row(np.where(is_core & (weights != 0), roots, NOISE))[0]
    has_company = (totals != weights) | (weights.min() < 0)
    return Regions(is_core, labels, np.flatnonzero((labels == NOISE) & has_company))


def by_precedence(labels: np.ndarray, sort_keys: Iterable[np.ndarray]) -> np.ndarray:
    """The positions of the labels that are not noise, in the order in which they claim a tie.

    That is the cluster with more core rows, and of equal ones that with the least row by the keys.
    """
    members = least = np.flatnonzero(labels != NOISE)
    sizes = np.bincount(labels[members])
    k = len(sizes)
    distinct, ranks = np.unique(-sizes, return_inverse=True)
    for column in sort_keys:
        if len(distinct) == k:
            break
        values = np.nan_to_num(column[least].astype(np.float64), nan=math.inf)
        lowest = np.full(k, math.inf)
        np.minimum.at(lowest, labels[least], values)
        least = least[values == lowest[labels[least]]]
        finer = ranks * k + np.unique(lowest, return_inverse=True)[1]
        distinct, ranks = np.unique(finer, return_inverse=True)
    narrow = ranks.astype(np.min_scalar_type(k))  # NumPy sorts narrow integers in linear time
    return members[np.argsort(narrow[labels[members]], kind="stable")]


def claimed_labels(rows: Space, cores: Space, labels: np.ndarray, radius: float) -> np.ndarray:
    """That of the first of the nearest core rows within the radius, or else noise."""
    nearest = rows.nearest_within(cores, radius)
    return np.where(nearest >= 0, labels[nearest], NOISE)
