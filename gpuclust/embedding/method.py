"""From rows to layers of clusters."""

import math
from typing import NamedTuple

import numpy as np

from gpuclust.distances.lazy import LazyRows
from gpuclust.embedding.communities import rank_graph
from gpuclust.embedding.layers import candidate_counts, ranked_layers, silhouettes
from gpuclust.embedding.microclusters import find_microclusters, memberships
from gpuclust.embedding.tree import clusters_at, merge_order
from gpuclust.ops.records import Neighbours
from gpuclust.progress import Advance

STEPS_PER_ROW = 4  # of progress. The graph takes all but one.
_MOST_NEIGHBOURS = 15


class LayerOptions(NamedTuple):
    k: int | None
    n_neighbors: int
    spherical: bool
    exact: bool


class Layers(NamedTuple):
    prototypes: np.ndarray  # (m, d)
    clusters: np.ndarray  # (layers, m) of each prototype, from coarse to fine
    silhouettes: np.ndarray  # (layers,)
    chosen: int
    nearest: np.ndarray  # (n,) each row's prototype
    probabilities: np.ndarray  # (n,)
    outlier_scores: np.ndarray  # (n,)


def usual_neighbours(n: int) -> int:
    """Fewer for a small table, whose clusters may be smaller than the usual number."""
    return min(_MOST_NEIGHBOURS, round(math.sqrt(n)))


def find_layers(
    rows: LazyRows,
    copies: np.ndarray,
    options: LayerOptions,
    rng: np.random.Generator,
    advance: Advance,
) -> Layers:
    """The rows are distinct, and stand for so many `copies` each."""
    n = len(rows)
    near = Neighbours(np.empty((n, 0), np.int32), np.empty((n, 0)))
    if n > 1:
        near = rows.neighbours(
            min(options.n_neighbors, n - 1),
            options.exact,
            lambda done: advance((STEPS_PER_ROW - 1) * done),
        )
    outlier_scores = _outlier_scores(near.values)
    graph = rank_graph(near.indices)
    del near

    micro = find_microclusters(rows, graph, options.k or 1, options.spherical, rng)
    merges = merge_order(micro, graph, rows.ops)
    m = len(micro.sizes)
    asked = min(options.k, m) if options.k else None
    scores = silhouettes(rows, copies > 1, micro, merges, candidate_counts(m, asked), rng)
    ranked = ranked_layers(scores, asked)
    advance(n)

    counts = sorted(ranked)
    sizes = np.bincount(micro.labels, copies)
    clusters = np.array([clusters_at(merges, k, sizes) for k in counts])
    chosen = counts.index(ranked[0])
    return Layers(
        prototypes=micro.prototypes,
        clusters=clusters,
        silhouettes=np.array([scores[k] for k in counts]),
        chosen=chosen,
        nearest=micro.labels,
        probabilities=memberships(micro.near, clusters[chosen]),
        outlier_scores=outlier_scores,
    )


def _outlier_scores(squares: np.ndarray) -> np.ndarray:
    """From 0 to 1, by the mean squared distance to the neighbours. The median row has 0.5."""
    remoteness = squares.sum(axis=1)
    totals = remoteness + np.median(remoteness)
    return np.divide(remoteness, totals, out=np.full(len(totals), 0.5), where=totals > 0)
