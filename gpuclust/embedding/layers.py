"""Which cuts of the tree become layers, and which of them serves best."""

import math

import numpy as np

from gpuclust.distances.lazy import LazyRows, squared_distances
from gpuclust.embedding.microclusters import Microclusters

_SCORED_ROWS = 2048
_SCORED_CELLS = 1 << 23  # of their distances to the micro-clusters
_STEP = 1.06  # between the numbers of clusters that are scored
_PRICE = 0.0022  # in silhouette, times the square of the logarithm of the number of clusters
_LEAST_RATIO = 1.8  # between the numbers of clusters of two layers


def candidate_counts(m: int, asked: int | None) -> list[int]:
    """Every small number of clusters, and larger ones a step apart."""
    ladder = np.geomspace(1, m, 2 + int(math.log(m, _STEP))).round().astype(int)
    return sorted({*ladder[ladder > 1].tolist(), m, asked or m})


def silhouettes(
    rows: LazyRows,
    repeated: np.ndarray,
    micro: Microclusters,
    merges: np.ndarray,
    counts: list[int],
    rng: np.random.Generator,
) -> dict[int, float]:
    """By number of clusters, the mean silhouette of some rows, by squared distances.

    The mean squared distance to a group follows from its mean and its spread. A row that is a
    cluster by itself scores 0, unless it is `repeated` in the table.
    """
    m = len(micro.sizes)
    count = min(len(rows), _SCORED_ROWS, _SCORED_CELLS // m + 1)
    sample = np.sort(rng.choice(len(rows), count, replace=False))
    scored = np.arange(count)
    means = squared_distances(micro.means, rows.on_host(sample), rows.ops)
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


def ranked_layers(scores: dict[int, float], asked: int | None) -> list[int]:
    """Numbers of clusters that lie well apart: the one asked for or the best, then the next best.

    Texts come in bunches of paraphrases, so the silhouette creeps up as topics are cut into those.
    Finer layers must therefore pay a price.
    """
    by_worth = sorted(scores, key=lambda k: _PRICE * math.log(k) ** 2 - scores[k])
    layers = [asked or by_worth[0]]
    for k in by_worth:
        if all(max(k, other) >= _LEAST_RATIO * min(k, other) for other in layers):
            layers.append(k)
    return layers
