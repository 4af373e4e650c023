"""Which cuts of the tree become layers, and which of them serves best."""

import math

import numpy as np
from scipy.sparse import csr_array

from gpuclust.distances.lazy import LazyRows, squared_distances
from gpuclust.embedding.microclusters import Microclusters

_SCORED_ROWS = 1024
_DECIDING_ROWS = 2048  # where the number of clusters hangs on them
_SCORED_CELLS = 1 << 23  # of their distances to the micro-clusters
_STEP = 1.06  # between the numbers of clusters that are scored
# The exponents of a cut's worth, fitted to 50 labelled sets. docs/embeddings.md has the formula.
_BALANCE = 0.25
_LEAK = 3.5
_FINENESS = 0.008
_LEAST_SILHOUETTE = 1e-3
_LEAST_RATIO = 1.8  # between the numbers of clusters of two layers


def _candidate_counts(m: int, asked: int | None) -> list[int]:
    """Every small number of clusters, and larger ones a step apart."""
    ladder = np.geomspace(1, m, 2 + int(math.log(m, _STEP))).round().astype(int)
    return sorted({*ladder[ladder > 1].tolist(), m, asked or m})


def silhouettes(
    rows: LazyRows,
    repeated: np.ndarray,
    micro: Microclusters,
    merges: np.ndarray,
    asked: int | None,
    rng: np.random.Generator,
) -> dict[int, float]:
    """By number of clusters, the mean silhouette of a sample of rows, by squared distances.

    The mean squared distance to a group follows from its mean and its spread. A row that is a
    cluster by itself scores 0, unless it is `repeated` in the table.
    """
    m = len(micro.sizes)
    counts = _candidate_counts(m, asked)
    count = min(len(rows), _SCORED_ROWS if asked else _DECIDING_ROWS, _SCORED_CELLS // m + 1)
    sample = np.sort(rng.choice(len(rows), count, replace=False))
    scored = np.arange(count)
    means = squared_distances(micro.means, rows.floats(sample), rows.ops)
    means += micro.spreads[:, None]
    sizes = micro.sizes.astype(np.float64)
    homes = micro.labels[sample]
    scores = {1: 0.0}
    for k, (keep, drop) in zip(range(m, 1, -1), merges.tolist(), strict=True):
        if k in counts:
            live = np.flatnonzero(sizes)
            others = means[live]
            others[np.searchsorted(live, homes), scored] = np.inf
            apart = others.min(axis=0)
            within = means[homes, scored] * (sizes[homes] / np.maximum(sizes[homes] - 1, 1))
            larger = np.maximum(apart, within)
            widths = (apart - within) / np.where(larger > 0, larger, 1)
            scores[k] = float(np.where(sizes[homes] > 1, widths, repeated[sample]).mean())
        sizes[keep] += sizes[drop]
        means[keep] += (means[drop] - means[keep]) * (sizes[drop] / sizes[keep])
        sizes[drop] = 0
        homes[homes == drop] = keep
    return {k: scores[k] for k in counts}


def by_worth(scores: dict[int, float], links: csr_array, merges: np.ndarray) -> list[int]:
    """The numbers of clusters that have a silhouette in `scores`, best first.

    The silhouette alone misleads at both ends. It rewards setting a few remote rows apart, and it
    creeps up as topics are cut into bunches of paraphrases, which cuts many `links`.
    """
    shares = links.toarray().astype(np.float64)
    shares /= max(shares.sum(), 1)
    volumes = shares.sum(axis=1)
    homes = np.arange(len(shares))
    across = shares.sum() - shares.trace()
    worth = {1: 0.0}
    for k, (keep, drop) in zip(range(len(shares), 1, -1), merges.tolist(), strict=True):
        if k in scores:
            by_chance = 1 - np.square(volumes).sum()  # the share of random links that it would cut
            leak = min(across / by_chance, 1)
            price = math.exp(_LEAK * leak**2 + _FINENESS * math.log(k) ** 2)
            worth[k] = max(scores[k], _LEAST_SILHOUETTE) * by_chance**_BALANCE / price
        across -= 2 * shares[drop, homes == keep].sum()
        shares[keep] += shares[drop]
        volumes[keep] += volumes[drop]
        volumes[drop] = 0
        homes[homes == drop] = keep
    return sorted(scores, key=lambda k: -worth[k])


def layer_counts(ranked: list[int], chosen: int) -> list[int]:
    """The chosen number of clusters and the best others that lie well apart, ascending."""
    layers = [chosen]
    for k in ranked:
        if all(max(k, other) >= _LEAST_RATIO * min(k, other) for other in layers):
            layers.append(k)
    return sorted(layers)
