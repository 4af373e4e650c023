"""Each step of the method, against its definition."""

from itertools import combinations

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist
from sklearn.metrics import adjusted_rand_score

from gpuclust.data.arrays import as_source
from gpuclust.distances.lazy import lazy_rows
from gpuclust.embedding.communities import contracted, louvain, rank_graph
from gpuclust.embedding.layers import by_worth, layer_counts
from gpuclust.embedding.microclusters import group_means, microclusters_around
from gpuclust.embedding.refinement import refined
from gpuclust.embedding.tree import clusters_at, merge_order
from gpuclust.ops.choice import host_ops
from gpuclust.ops.sequential import Groups, greedy_merges
from tests.embedding.tables import sheet, topics
from tests.spectral.oracle import neighbours


def graph_of(X, k):
    return rank_graph(neighbours(cdist(X, X), k)[0].astype(np.int32))


def test_edges_sum_the_weights_of_both_ranks():
    second = 0.5**0.5
    expected = [[0, 2, 2 * second], [2, 0, 1 + second], [2 * second, 1 + second, 0]]
    assert_allclose(graph_of([[0], [1], [3]], 2).toarray(), expected, rtol=1e-6)


@pytest.mark.parametrize("resolution", [0.5, 3, 20])
def test_no_merge_of_communities_raises_the_modularity(monkeypatch, resolution):
    monkeypatch.setattr("gpuclust.embedding.communities._ROWS_AT_A_TIME", 70)
    graph = graph_of(sheet(200), 6)
    labels = louvain(graph, resolution, np.random.default_rng(0))
    members = np.eye(labels.max() + 1)[labels]
    links = members.T @ graph.toarray() @ members
    assert_allclose(contracted(graph, labels).toarray(), links, rtol=1e-5)
    gains = links - resolution * np.outer(links.sum(0), links.sum(0)) / links.sum()
    assert gains[~np.eye(len(gains), dtype=bool)].max() < 1e-4
    assert np.trace(gains) > 0


def test_louvain_finds_planted_communities():
    X, groups = topics([30] * 6)
    assert adjusted_rand_score(groups, louvain(graph_of(X, 12), 1, np.random.default_rng(0))) == 1


@pytest.mark.parametrize("seed", range(3))
def test_each_merge_has_the_least_cost_for_its_density(seed):
    rng = np.random.default_rng(seed)
    m = 14
    means = rng.normal(size=(m, 3))
    sizes = rng.integers(1, 30, m).astype(float)
    links = rng.lognormal(0, 2, (m, m))
    links += links.T
    volumes = links.sum(axis=1)

    def ratio(first, second):
        left, right = members[first], members[second]
        gap = np.average(means[left], 0, sizes[left]) - np.average(means[right], 0, sizes[right])
        cost = gap @ gap / (1 / sizes[left].sum() + 1 / sizes[right].sum())
        return cost * volumes[left].sum() * volumes[right].sum() / links[np.ix_(left, right)].sum()

    costs = cdist(means, means, "sqeuclidean") / (1 / sizes[:, None] + 1 / sizes)
    groups = Groups(links / np.outer(volumes, volumes), costs, volumes.copy(), sizes.copy())
    members = {i: [i] for i in range(m)}
    for keep, drop in greedy_merges(groups):
        assert_array_equal(
            sorted([keep, drop]), min(combinations(members, 2), key=lambda p: ratio(*p))
        )
        members[keep] += members.pop(drop)


def test_cuts_are_ranked_by_the_formula_of_the_manual():
    rng = np.random.default_rng(0)
    m = 30
    links = rng.lognormal(0, 2, (m, m)) + np.diag(rng.uniform(100, 900, m))
    links += links.T
    slots = rng.permutation(m)
    merges = np.array([(slots[rng.integers(last)], slots[last]) for last in range(m - 1, 0, -1)])
    scores = {k: rng.uniform(0.2, 0.3) for k in range(2, m + 1)}

    def worth(k):
        members = np.eye(k)[clusters_at(merges, k, np.ones(m))]
        shares = members.T @ links @ members / links.sum()
        chance = 1 - np.sum(shares.sum(axis=1) ** 2)
        leak = (1 - np.trace(shares)) / chance
        return scores[k] * chance**0.25 * np.exp(-3.5 * leak**2 - 0.008 * np.log(k) ** 2)

    assert by_worth(scores, csr_array(links), merges) == sorted(scores, key=worth, reverse=True)


def test_layers_lie_apart():
    assert layer_counts([5, 6, 100, 10, 2], 5) == [2, 5, 10, 100]
    assert layer_counts([5, 6, 100, 10, 2], 6) == [2, 6, 100]


def test_refinement_mends_a_border_and_the_tree_keeps_it():
    X, groups = topics([60, 60, 60])
    rows = lazy_rows(as_source(X, "X"), "cosine", host_ops(), 4)
    graph = graph_of(X, 10)
    rough = np.where((groups == 1) & (np.arange(180) < 12), 3, groups)  # a stray micro-cluster
    micro, _ = microclusters_around(group_means(rows, rough), rows, spherical=True)
    cut = np.array([0, 1, 2, 0])
    assert adjusted_rand_score(groups, cut[micro.labels]) < 0.97
    micro, cut = refined(rows, graph, micro, cut, spherical=True)
    assert_array_equal(cut[micro.labels], groups)
    assert refined(rows, graph, micro, cut, spherical=True) is None

    odd = np.arange(len(cut)) % 2  # which the merges would never choose
    merges = merge_order(micro, contracted(graph, micro.labels), rows.ops, odd)
    assert adjusted_rand_score(odd, clusters_at(merges, 2, micro.sizes)) == 1
