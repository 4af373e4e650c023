"""Swaps, on grids of blobs where Lloyd's loop gets stuck."""

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster.hierarchy import fcluster, linkage

from gpuclust import KMeans
from gpuclust.ops.portable.partition import DeviceTable
from gpuclust.partition.swaps import merged
from gpuclust.rows.host import HostBlocks
from tests.partition import oracle


def grid(side, rows_each, gap, seed=0):
    centres = gap * np.column_stack(divmod(np.arange(side**2), side))
    noise = np.random.default_rng(seed).normal(size=(side**2 * rows_each, 2))
    return centres.repeat(rows_each, axis=0) + noise, centres


def finds_all(found, centres):
    return len(set(oracle.nearest(np.asarray(found), centres))) == len(centres)


def test_auto_finds_every_blob_of_a_grid_where_restarts_do_not():
    X, centres = grid(10, 30, 5)
    restarted = KMeans(100, n_init=10, random_state=0).fit(X)
    assert not finds_all(restarted.cluster_centers_, centres)
    models = [KMeans(100, swaps="auto", random_state=seed).fit(X) for seed in range(10)]
    assert sum(finds_all(model.cluster_centers_, centres) for model in models) >= 9


def test_each_round_can_only_lower_the_cost_and_ends_where_lloyd_would():
    rng = np.random.default_rng(0)
    X = rng.random((600, 3))
    weights = rng.integers(3, size=600)
    options = {"feature_weights": [1, 9, 0], "random_state": 0}
    models = [KMeans(12, swaps=n, **options).fit(X, sample_weight=weights) for n in range(6)]
    costs = [model.inertia_ for model in models]
    assert costs == sorted(costs, reverse=True)
    assert costs[-1] < costs[0]
    last = models[-1]
    assert_array_equal(
        last.labels_, oracle.nearest(X * [1, 3, 0], last.cluster_centers_ * [1, 3, 0])
    )
    for cluster, centre in enumerate(last.cluster_centers_):
        assert_allclose(centre, np.average(X, 0, weights * (last.labels_ == cluster)))


def test_a_bad_start_is_cured_on_every_back_end(backend):
    X, centres = grid(3, 20, 12)
    model = KMeans(9, init=X[:9], swaps=3, random_state=0, device=backend.device)
    assert not finds_all(KMeans(9, init=X[:9]).fit(X).cluster_centers_, centres)
    assert finds_all(backend.to_numpy(model.fit(backend.asarray(X)).cluster_centers_), centres)


@pytest.mark.parametrize(
    "form", [scipy.sparse.csr_array, lambda X: HostBlocks.of_table(X, 100, "cpu")]
)
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_sparse_rows_blocks_and_cosine(form, metric):
    X, centres = grid(3, 20, 12)
    X = np.column_stack([X, np.full(len(X), 100)])
    model = KMeans(9, init=X[:9], metric=metric, swaps=3, random_state=0).fit(form(X))
    assert finds_all(100 * model.cluster_centers_[:, :2] / model.cluster_centers_[:, 2:], centres)


@pytest.mark.parametrize("seed", range(4))
def test_merges_are_wards(seed):
    rng = np.random.default_rng(seed)
    means = rng.normal(size=(30, 3))
    sizes = rng.integers(1, 5, 30)
    table = DeviceTable(means, None, None, np.array([1.0, 4, 9]), np.empty(0), 9)
    rows = means.repeat(sizes, axis=0)
    labels = fcluster(linkage(rows * [1, 2, 3], "ward"), 8, "maxclust")
    expected = [rows[labels == label].mean(axis=0) for label in range(1, 9)]
    assert_allclose(np.sort(merged(means, sizes, 8, table), axis=0), np.sort(expected, axis=0))


@pytest.mark.parametrize(("k", "n"), [(1, 9), (8, 9), (9, 9)])
def test_there_may_be_nothing_to_move(k, n):
    X = np.arange(n)[:, None] ** 2
    assert KMeans(k, swaps=4, random_state=0).fit(X).n_clusters_ == k
