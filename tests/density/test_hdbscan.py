"""HDBSCAN against its definition and against scikit-learn's."""

import numpy as np
import pytest
import sklearn.cluster
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist
from sklearn.metrics import adjusted_rand_score

from gpuclust import HDBSCAN, neighbors_graph
from gpuclust.estimator import membership
from tests import hard_inputs
from tests.density import oracle
from tests.density.oracle import in_noise, numbered
from tests.density.tables import each_route, table_of
from tests.searches.tables import STRAINING

pytestmark = pytest.mark.filterwarnings("ignore:every row is noise")

X = in_noise(400)


@pytest.fixture(scope="module")
def model():
    return HDBSCAN(15, 5).fit(X)


def assert_exact_tree(model, distances, rtol=1e-9):
    cores, lengths = oracle.reachabilities(distances, model.min_samples, model.alpha)
    ends = tuple(model.spanning_tree_.T[:2].astype(int))
    heights = model.spanning_tree_[:, 2]
    assert_allclose(model.core_distances_, cores, rtol, atol=1e-14)
    assert_allclose(heights, oracle.tree_lengths(lengths), rtol, atol=1e-14)
    assert_allclose(heights, lengths[ends], rtol, atol=1e-14)
    assert connected_components(coo_array((heights + 1, ends), lengths.shape))[0] == 1


@each_route
@pytest.mark.parametrize(("min_samples", "alpha"), [(1, 1), (6, 1), (4, 0.7), (50, 1.5)])
def test_the_tree_is_exact_and_fitted_rows_keep_their_labels(route, min_samples, alpha):
    X, options, distances = table_of(route)
    model = HDBSCAN(8, min_samples, alpha=alpha, **options).fit(X)
    assert_exact_tree(model, distances)
    assert_array_equal(model.predict(X), model.labels_)
    assert_allclose(membership(model, X)["probability"], model.probabilities_)


@pytest.mark.parametrize(
    ("d", "metric"), [(3, "euclidean"), (67, "euclidean"), (3, "cityblock"), (3, "precomputed")]
)
def test_each_back_end(backend, d, metric):
    X = in_noise(160, d).astype("float32")
    distances = cdist(X, X, "cityblock" if metric == "cityblock" else "euclidean")
    given = backend.asarray(distances.astype("float32") if metric == "precomputed" else X)
    model = HDBSCAN(8, 5, metric=metric, device=backend.device).fit(given)
    assert_exact_tree(model, distances, 1e-5)
    assert type(model.labels_) is type(model.probabilities_) is type(given)
    assert_array_equal(backend.to_numpy(model.predict(given)), backend.to_numpy(model.labels_))


@pytest.mark.parametrize("d", [3, 20, 40])
@pytest.mark.parametrize("table", [name for name in STRAINING if "underflow" not in name])
def test_tables_that_strain_a_filter(table, d, monkeypatch):
    monkeypatch.setattr("gpuclust.ops.cpu.neighbours.FEWEST_ROWS_FOR_A_TREE", 0)
    monkeypatch.setattr("gpuclust.ops.cpu.neighbours._COLUMNS_PER_PAIR", 99)  # so 20 take the tree
    X = STRAINING[table](d).astype("float32")
    assert_exact_tree(HDBSCAN(10, 4).fit(X), cdist(X, X), 1e-5)


@pytest.mark.parametrize("seed", range(6))
def test_labels_follow_the_definition_whatever_the_ties_and_the_order(seed):
    rng = np.random.default_rng(seed)
    X = np.round(in_noise(120, 2, seed) * rng.choice([1, 2, 100]))
    model = HDBSCAN(int(rng.integers(3, 9)), int(rng.integers(1, 7))).fit(X)
    lengths = oracle.reachabilities(cdist(X, X), model.min_samples)[1]
    assert_array_equal(model.labels_, oracle.hdbscan(lengths, model.min_cluster_size))
    order = rng.permutation(len(X))
    shuffled = HDBSCAN(**model.get_params()).fit(X[order])
    assert_array_equal(shuffled.labels_, numbered(model.labels_[order]))
    assert_array_equal(shuffled.probabilities_, model.probabilities_[order])
    assert_array_equal(shuffled.outlier_scores_, model.outlier_scores_[order])


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"cluster_selection_method": "leaf"},
        {"max_cluster_size": 60},
        {"allow_single_cluster": True},
        {"allow_single_cluster": True, "min_cluster_size": 250},
    ],
    ids=str,
)
def test_scikit_learns_result_where_no_edges_tie(options):
    """With min_samples=2, no core distance lengthens an edge."""
    options = {"min_cluster_size": 10, "min_samples": 2, "store_centers": "both"} | options
    model = HDBSCAN(**options).fit(X)
    expected = sklearn.cluster.HDBSCAN(**options, copy=True).fit(X)
    assert model.n_clusters_ > 0
    assert_array_equal(model.labels_, numbered(expected.labels_))
    assert_allclose(model.probabilities_, expected.probabilities_)
    theirs = [expected.labels_[model.labels_ == label][0] for label in range(model.n_clusters_)]
    assert_allclose(model.centroids_, expected.centroids_[theirs])
    assert_array_equal(model.medoids_, expected.medoids_[theirs])
    assert_array_equal(model.dbscan_clustering(0.4), numbered(expected.dbscan_clustering(0.4)))


def test_ties_move_only_a_few_rows_from_scikit_learns_labels(model):
    expected = sklearn.cluster.HDBSCAN(15, 5, copy=True).fit_predict(X)
    assert adjusted_rand_score(model.labels_, expected) > 0.98


def test_clusters_that_part_below_epsilon_stay_one():
    line = (np.repeat([0, 3, 20, 30], 10) + np.tile(np.arange(10) / 10, 4))[:, None]
    for epsilon, expected in (0, [0, 1, 2, 3]), (3, [0, 0, 1, 2]), (10, [0, 0, 1, 1]):
        labels = HDBSCAN(5, 2, epsilon).fit_predict(line)
        assert_array_equal(labels, np.repeat(expected, 10))


@pytest.mark.parametrize(
    "params",
    [{"min_cluster_size": 6}, {"cluster_selection_method": "leaf"}, {"max_cluster_size": 90}],
    ids=str,
)
def test_another_cut_equals_another_fit(model, params):
    before = model.labels_.copy()
    cut = model.recut(**params)
    expected = HDBSCAN(15, 5).set_params(**params).fit(X)
    assert cut.get_params() == expected.get_params()
    for name in "labels_", "probabilities_", "outlier_scores_", "condensed_tree_":
        assert_array_equal(getattr(cut, name), getattr(expected, name))
    assert_array_equal(cut.predict(X + 0.1), expected.predict(X + 0.1))
    assert_array_equal(model.labels_, before)
    with pytest.raises(ValueError, match="another min_samples needs a fit"):
        model.recut(min_samples=3)


def test_outlier_scores_follow_from_the_condensed_tree(model):
    tree = model.condensed_tree_

    def peak(cluster):
        own = tree[tree["parent"] == cluster]
        return max(*own["lambda_val"], *map(peak, own["child"][own["child_size"] > 1]))

    rows = tree[tree["child_size"] == 1]
    assert_array_equal(rows["child"], np.arange(len(X)))
    peaks = np.array([peak(parent) for parent in rows["parent"]])
    assert_allclose(model.outlier_scores_, 1 - rows["lambda_val"] / peaks, atol=1e-12)
    for _, cluster, _, size in tree[tree["child_size"] > 1]:
        assert tree["child_size"][tree["parent"] == cluster].sum() == size


def test_new_rows_join_the_cluster_that_they_lie_in(model):
    sure = model.probabilities_ > 0.8
    assert_array_equal(model.predict(X[sure] + 1e-3), model.labels_[sure])
    assert_array_equal(model.predict(X[:3] + 1e3), -1)


def test_soft_membership_agrees_with_the_labels(model):
    rows = np.vstack([X, X + 0.3, X[:1] + 1e3])
    labels = model.predict(rows)
    shares = model.predict_proba(rows)
    assert shares.shape == (len(rows), model.n_clusters_)
    assert_array_equal(shares[labels >= 0].argmax(axis=1), labels[labels >= 0])
    assert_allclose(shares[labels >= 0].sum(axis=1), 1)
    assert shares.min() >= 0
    assert shares[labels < 0].sum(axis=1).max() <= 1 + 1e-12
    assert shares[-1].sum() < 1e-4


def test_absent_pairs_are_unknown():
    graph = neighbors_graph(X, 8)
    distances = np.where((graph + graph.T).toarray() > 0, cdist(X, X), np.inf)
    np.fill_diagonal(distances, 0)
    lengths = oracle.tree_lengths(oracle.reachabilities(distances, 5)[1])
    for given in graph, distances:
        model = HDBSCAN(15, 5, metric="precomputed").fit(given)
        assert_allclose(model.spanning_tree_[:, 2], lengths)
        assert_array_equal(model.predict(given), model.labels_)
    with pytest.warns(UserWarning, match="rows have fewer than 14 known distances"):
        HDBSCAN(15, metric="precomputed").fit(graph)


def test_the_components_of_a_graph_are_clusters():
    model = HDBSCAN(60, 5, metric="precomputed").fit(neighbors_graph(hard_inputs.gps(), 10))
    assert_array_equal(model.labels_, hard_inputs.THIRDS)
    assert np.isinf(model.spanning_tree_[:, 2]).sum() == 2


@pytest.mark.parametrize("table", [hard_inputs.gps, hard_inputs.timestamps, hard_inputs.two_cities])
def test_far_from_the_origin(table):
    X = table()
    model = HDBSCAN(40).fit(X)
    sites = np.arange(len(X)) * model.n_clusters_ // len(X)
    assert model.n_clusters_ > 2
    assert_array_equal(model.labels_, sites)
    assert_array_equal(model.predict(X), sites)


@pytest.mark.parametrize(("n", "d"), [(20_000, 2), (2500, 24)])
def test_the_threads_change_no_bit(monkeypatch, n, d):
    X = np.round(in_noise(n, d) * 8)
    expected = HDBSCAN(20, 5).fit(X)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    model = HDBSCAN(20, 5).fit(X)
    assert_array_equal(model.spanning_tree_, expected.spanning_tree_)
    assert_array_equal(model.labels_, expected.labels_)


def test_all_noise_brings_advice():
    with pytest.warns(UserWarning, match="every row is noise.*min_cluster_size=300") as caught:
        model = HDBSCAN(300, 5).fit(X)
    assert caught[0].filename == __file__
    assert_array_equal(model.predict(X), -1)
    assert model.predict_proba(X).shape == (len(X), 0)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"min_cluster_size": 1}, "min_cluster_size"),
        ({"min_samples": 401}, "min_samples is 401, but there are only 400 rows"),
        ({"alpha": 0}, "alpha must be a finite positive number"),
        ({"cluster_selection_epsilon": np.nan}, "cluster_selection_epsilon"),
        ({"cluster_selection_method": "best"}, "one of eom, leaf"),
        ({"allow_single_cluster": "yes"}, "True or False"),
        ({"store_centers": "both", "metric": "gower"}, "store_centers needs rows of numbers"),
    ],
)
def test_bad_arguments_are_named(params, message):
    with pytest.raises(ValueError, match=message):
        HDBSCAN(**params).fit(X)


def test_scikit_learns_defaults_and_any_least_size_are_taken():
    model = HDBSCAN(**sklearn.cluster.HDBSCAN().get_params()).fit(X)
    assert_array_equal(model.labels_, HDBSCAN().fit_predict(X))
    assert_array_equal(model.recut(min_cluster_size=10**30).labels_, -1)


def test_edited_core_distances_are_checked():
    model = HDBSCAN().fit(X)
    model.core_distances_[0] = np.nan
    with pytest.raises(ValueError, match="core_distances_ must hold distances"):
        model.predict(X)


def test_work_that_will_not_fit_is_refused():
    with pytest.raises(MemoryError, match=r"HDBSCAN of 400 rows.*SampledClustering"):
        HDBSCAN(max_memory=10_000).fit(X)
