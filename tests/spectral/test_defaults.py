"""The default graph, labelling and number of clusters, on real data and in many dimensions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist
from sklearn import datasets
from sklearn.metrics import adjusted_rand_score
from sklearn.preprocessing import normalize, scale

from bench import quality
from gpuclust.spectral.suggestion import cut_value
from tests.spectral import oracle
from tests.spectral.test_estimator import spectral


def topics(k, seed=0, spread=1.0):
    """Like sentence embeddings: unit rows, topics of uneven spread, and sets of near copies."""
    rng = np.random.default_rng(seed)
    topic = np.repeat(np.arange(k), 30)
    spreads = spread * rng.uniform(0.8, 1.8, k)[topic, None]
    originals = rng.normal(size=(k, 48))[topic] + spreads * rng.normal(size=(len(topic), 48))
    rows = np.repeat(np.arange(len(topic)), rng.choice([1, 2, 8], len(topic), p=[0.6, 0.3, 0.1]))
    return normalize(originals[rows] + rng.normal(0, 0.3, (len(rows), 48))), topic[rows]


@pytest.mark.parametrize(
    ("load", "least"), [(datasets.load_breast_cancer, 0.76), (datasets.load_wine, 0.88)]
)
@pytest.mark.parametrize("told", [True, False], ids=["told k", "auto"])
def test_textbook_tables(load, least, told):
    X, truth = load(return_X_y=True)
    labels = spectral(truth.max() + 1 if told else "auto").fit_predict(scale(X))
    assert adjusted_rand_score(truth, labels) >= least


@pytest.mark.usefixtures("data_dir")
def test_the_table_suite_is_clustered_no_worse_than_by_scikit_learn():
    ours = []
    theirs = []
    for _, data, metric in quality.tables():
        ours.append(quality.ari(data, spectral(data.k)))
        theirs.append(quality.ari(data, quality.scikit_learn(data, metric)))
    assert np.mean(ours) >= np.mean(theirs) > 0.35


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("k", [12, "auto"])
def test_near_copies_take_no_cluster_from_the_topics(k, seed):
    X, truth = topics(12, seed)
    assert adjusted_rand_score(truth, spectral(k, metric="cosine").fit_predict(X)) > 0.85


@pytest.mark.filterwarnings("ignore:the graph has")
@pytest.mark.parametrize("spread", [0.3, 0.75], ids=["apart", "touching"])
def test_auto_looks_beyond_twenty_clusters_unless_it_is_limited(spread):
    X, truth = topics(30, spread=spread)
    model = spectral("auto", metric="cosine")
    assert adjusted_rand_score(truth, model.fit_predict(X)) > 0.9
    assert model.set_params(max_clusters=20).fit(X).n_clusters_ <= 20
    with pytest.warns(UserWarning, match="may have more than 20 clusters"):
        model.set_params(max_clusters=None, max_memory=12_000 * len(X)).fit(X)
    assert model.n_clusters_ <= 20


@pytest.mark.parametrize("d", [3, 8, 50])
def test_one_cloud_is_one_cluster(d):
    assert spectral("auto").fit(np.random.default_rng(d).normal(size=(400, d))).n_clusters_ == 1


@pytest.mark.parametrize("d", [3, 20])
def test_shapes_are_found_among_columns_of_noise(d):
    rings, truth = datasets.make_circles(300, factor=0.5, random_state=0)
    X = np.pad(rings, [(0, 0), (0, d - 2)]) + np.random.default_rng(0).normal(0, 0.03, (300, d))
    assert adjusted_rand_score(truth, spectral(2).fit_predict(X)) == 1


@pytest.mark.parametrize(
    ("dimension", "n", "asked", "graph"),
    [
        (12, 300, "auto", (30, 21, 1)),
        (12, 100, "auto", (20, 14, 1)),
        (2, 300, "auto", (10, 7, 4)),
        (12, 300, 10, (10, 7, 4)),
        (12, 300, 30, (30, 21, 4)),
    ],
)
def test_the_graph_suits_the_dimension_unless_neighbours_are_given(dimension, n, asked, graph):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, dimension)) @ rng.normal(size=(dimension, 16))
    expected = oracle.neighbour_graph(cdist(X, X), *graph)
    for rows, metric in (X, "euclidean"), (cdist(X, X), "precomputed"):
        model = spectral(2, n_neighbors=asked, metric=metric).fit(rows)
        assert_allclose(model.affinity_matrix_.toarray(), expected, rtol=1e-9)


@pytest.mark.parametrize(("assign_labels", "scaled"), [("auto", True), ("kmeans", False)])
def test_rows_of_the_embedding_are_scaled_only_by_default(assign_labels, scaled):
    model = spectral(6, assign_labels=assign_labels)
    labels = model.fit_predict(np.random.default_rng(0).normal(size=(400, 12)))

    def share_at_nearest_mean(rows):
        means = [rows[labels == cluster].mean(axis=0) for cluster in range(6)]
        return np.mean(cdist(rows, means).argmin(axis=1) == labels)

    assert (share_at_nearest_mean(normalize(model.embedding_)) > 0.995) == scaled
    assert (share_at_nearest_mean(model.embedding_) > 0.995) != scaled


def test_the_order_and_unit_of_columns_do_not_matter():
    X = topics(5)[0]
    assert_array_equal(spectral(5).fit_predict(1e6 * X[:, ::-1] + 7), spectral(5).fit_predict(X))


def test_the_value_of_a_cut():
    rng = np.random.default_rng(0)
    weights = rng.random((30, 30)) * (rng.random((30, 30)) < 0.3)
    weights += weights.T
    clusters = np.arange(30) % 3
    leaving = [
        weights[clusters == c][:, clusters != c].sum() / weights[clusters == c].sum()
        for c in range(3)
    ]
    assert cut_value(csr_array(weights), clusters, 3) == pytest.approx(sum(leaving))
    assert cut_value(csr_array(weights), clusters, 4) == pytest.approx(sum(leaving) + 1)
