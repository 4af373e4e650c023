"""From rows to layers of clusters."""

import math
from typing import NamedTuple

import numpy as np

from gpuclust.distances.lazy import LazyRows
from gpuclust.embedding.communities import contracted, rank_graph
from gpuclust.embedding.layers import by_worth, layer_counts, silhouettes
from gpuclust.embedding.microclusters import find_microclusters, memberships
from gpuclust.embedding.refinement import refined
from gpuclust.embedding.tree import clusters_at, merge_order
from gpuclust.ops.records import Neighbours
from gpuclust.progress import Advance

_GRAPH_STEPS = 4  # of progress, for each row
STEPS_PER_ROW = _GRAPH_STEPS + 2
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
            lambda done: advance(_GRAPH_STEPS * done),
        )
    outlier_scores = _outlier_scores(near.values)
    graph = rank_graph(near.indices)
    del near

    micro = find_microclusters(rows, graph, options.k or 1, options.spherical, rng)
    links = contracted(graph, micro.labels)
    merges = merge_order(micro, links, rows.ops)
    repeated = copies > 1
    if options.k:
        k = min(options.k, len(micro.sizes))
    else:
        k = by_worth(silhouettes(rows, repeated, micro, merges, None, rng), links, merges)[0]
    advance(n)

    cut = clusters_at(merges, k, micro.sizes)
    if k > 1 and (better := refined(rows, graph, micro, cut, options.spherical)):
        micro, cut = better
        links = contracted(graph, micro.labels)
        merges = merge_order(micro, links, rows.ops, cut)
    scores = silhouettes(rows, repeated, micro, merges, k, rng)
    counts = layer_counts(by_worth(scores, links, merges), k)
    advance(n)

    sizes = np.bincount(micro.labels, copies)
    clusters = np.array([clusters_at(merges, count, sizes) for count in counts])
    chosen = counts.index(k)
    return Layers(
        prototypes=micro.prototypes,
        clusters=clusters,
        silhouettes=np.array([scores[count] for count in counts]),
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
