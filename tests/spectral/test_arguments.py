"""scikit-learn's arguments: those that change the result do so as there, and the others do not."""

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import cluster
from sklearn.metrics import adjusted_rand_score
from sklearn.neighbors import kneighbors_graph

from gpuclust import SpectralClustering

GROUP = np.arange(90) % 3
X = np.abs(3 * np.eye(3)[GROUP] + np.random.default_rng(0).normal(0, 0.6, (90, 3)))


def overlap(x, y, power):
    return np.minimum(x, y).sum() ** power


def fit(rows=X, k=3, **options):
    return SpectralClustering(k, random_state=0, **options).fit(rows)


@pytest.mark.parametrize(
    "options",
    [
        {"gamma": 0.3},
        {"affinity": "cosine"},
        {"affinity": "linear"},
        {"affinity": "laplacian"},
        {"affinity": "chi2", "gamma": 0.5},
        {"affinity": "poly", "gamma": 0.5, "degree": 2, "coef0": 0.1},
        {"affinity": "sigmoid", "gamma": 0.05, "coef0": 0},
        {"affinity": overlap, "kernel_params": {"power": 3}},
    ],
    ids=lambda options: str(options.get("affinity"))[:12],
)
def test_kernels_give_scikit_learns_graph_and_clusters(options):
    theirs = cluster.SpectralClustering(3, random_state=0, **options).fit(X)
    ours = fit(**options)
    assert_allclose(ours.affinity_matrix_.toarray(), theirs.affinity_matrix_ * (1 - np.eye(90)))
    assert adjusted_rand_score(ours.labels_, theirs.labels_) == 1


def test_a_kernel_takes_sparse_rows():
    sparse = fit(scipy.sparse.csr_array(X), affinity="cosine").affinity_matrix_
    assert_allclose(sparse.toarray(), fit(affinity="cosine").affinity_matrix_.toarray())


def test_discretize_ends_where_scikit_learns_does():
    """On rows where its random starts agree with each other, and not with `cluster_qr`."""
    noisy = X + np.random.default_rng(6).normal(0, 1.2, X.shape)
    options = {"gamma": 0.3, "assign_labels": "discretize"}
    ours = fit(noisy, **options).labels_
    theirs = cluster.SpectralClustering(3, random_state=0, **options).fit_predict(noisy)
    assert adjusted_rand_score(ours, theirs) == 1
    assert adjusted_rand_score(ours, fit(noisy, gamma=0.3, assign_labels="cluster_qr").labels_) < 1


@pytest.mark.parametrize("count", [2, 5, 14])
def test_k_means_runs_on_so_many_eigenvectors(count):
    model = fit(gamma=0.3, n_components=count)
    embedding = model.embedding_
    graph = model.affinity_matrix_.toarray()
    walked = graph @ embedding / graph.sum(axis=1, keepdims=True)
    assert_allclose(walked, embedding * (1 - model.eigenvalues_[:count]), atol=1e-4)
    means = np.array([embedding[model.labels_ == c].mean(axis=0) for c in range(3)])
    assert_array_equal(np.linalg.norm(embedding[:, None] - means, axis=2).argmin(1), model.labels_)


@pytest.mark.parametrize("assign_labels", ["cluster_qr", "discretize"])
def test_other_labellers_make_a_cluster_of_each_eigenvector(assign_labels):
    model = fit(k=8, n_components=3, assign_labels=assign_labels)
    assert adjusted_rand_score(model.labels_, GROUP) == 1


def test_given_neighbours_make_the_graph_of_the_rows():
    graph = kneighbors_graph(X, 15, mode="distance")
    given = fit(graph, affinity="precomputed_nearest_neighbors", n_neighbors=8).affinity_matrix_
    assert_allclose(given.toarray(), fit(n_neighbors=8).affinity_matrix_.toarray())


def test_what_has_no_effect_changes_no_bit():
    expected = fit().embedding_
    assert_array_equal(fit(eigen_solver="amg", eigen_tol=0.1, n_jobs=-1).embedding_, expected)
    assert_array_equal(fit(affinity="nearest_neighbors", gamma=1.0).embedding_, expected)
    for name, value in ("gamma", 2), ("kernel_params", {"gamma": 2}):
        with pytest.warns(UserWarning, match=f"{name} .*has no effect"):
            model = fit(affinity="nearest_neighbors", **{name: value})
        assert_array_equal(model.embedding_, expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"eigen_solver": "eigh"}, "eigen_solver must"),
        ({"eigen_tol": -1}, "eigen_tol must"),
        ({"n_jobs": 1.5}, "n_jobs must"),
        ({"n_components": 91}, "n_components is 91"),
        ({"degree": "2"}, "degree must"),
        ({"coef0": np.nan}, "coef0 must"),
        ({"kernel_params": 1}, "kernel_params must"),
        ({"affinity": "cosine", "metric": "manhattan"}, "takes no metric"),
        ({"affinity": "additive_chi2"}, r"not negative, but in the kernel's matrix cell \[0, 1\]"),
    ],
)
def test_a_bad_argument_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        fit(**options)
