"""Every public estimator on CuPy's arrays, in both precisions, against its oracle."""

import pickle
from unittest import mock

import numpy as np
import pandas as pd
import pytest
import sklearn.cluster
import sklearn.mixture
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster import hierarchy
from scipy.spatial.distance import cdist
from sklearn.metrics import adjusted_rand_score

import gpuclust as gc
from gpuclust.mixture.independent import Independent
from tests.density import oracle as density
from tests.divisive import oracle as divisive
from tests.medoids import oracle as medoids
from tests.mixture import oracle as mixture
from tests.partition import oracle as partition
from tests.spectral import oracle as spectral

pytestmark = pytest.mark.filterwarnings("ignore:EM has not converged")

N, K = 330, 3
GROUPS = np.arange(N) % K
START = np.where(np.arange(N) % 5 == 0, (GROUPS + 1) % K, GROUPS)  # a fifth of it is wrong
STEPS = 4
PLAIN_EM = {"init_params": START, "max_iter": STEPS, "tol": 0, "n_init": 1, "accelerate": False}


class Case:
    """Tables in one precision. Oracles get the same values in float64."""

    def __init__(self, cuda, dtype):
        self.cuda = cuda
        self.dtype = dtype
        self.rtol = 1e-4 if dtype == "float32" else 1e-8
        self.rng = np.random.default_rng(0)

    def exact(self, values):
        return values.astype(self.dtype).astype(np.float64)

    def numbers(self, d=8, gap=3):
        return self.exact(gap * np.eye(d)[GROUPS] + self.rng.normal(size=(N, d)))

    def counts(self, d=4):
        return self.exact(self.rng.poisson(1 + 3 * np.eye(d)[GROUPS]))

    def fit(self, model, X):
        import cupy

        on_gpu = cupy.asarray(X, self.dtype)
        labels = model.fit_predict(on_gpu)
        assert type(labels) is cupy.ndarray
        assert model.device_ == "cuda:0"
        assert_array_equal(on_gpu.get(), X)
        if hasattr(model, "predict"):
            assert_array_equal(model.predict(on_gpu).get(), labels.get())
            assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X), labels.get())
        return labels.get()

    def assert_close(self, found, expected):
        assert_allclose(self.cuda.to_numpy(found), expected, self.rtol, atol=self.rtol)


def agglomerative_clustering(case):
    X = case.numbers()
    model = gc.AgglomerativeClustering(K)
    labels = case.fit(model, X)
    tree = hierarchy.linkage(X, "ward")
    case.assert_close(model.linkage_matrix_, tree)
    assert adjusted_rand_score(labels, hierarchy.fcluster(tree, K, "maxclust")) == 1


def divisive_clustering(case):
    X = case.numbers()[:40]
    model = gc.DivisiveClustering(K)
    case.fit(model, X)
    splits = divisive.splits_of(model.linkage_matrix_)
    heights = {tuple(sorted(left + right)): height for left, right, height in splits}
    assert heights == pytest.approx(divisive.diana(cdist(X, X)), rel=case.rtol)


def dbscan(case):
    X = case.numbers(3, gap=5)
    model = gc.DBSCAN(0.9)
    labels = case.fit(model, X)
    density.assert_is_dbscan(labels, model.core_sample_indices_.get(), cdist(X, X), 0.9, 5)


def hdbscan(case):
    X = case.numbers(3, gap=5)
    model = gc.HDBSCAN(15, 5)
    labels = case.fit(model, X)
    lengths = density.reachabilities(cdist(X, X), 5)[1]
    case.assert_close(model.spanning_tree_[:, 2], density.tree_lengths(lengths))
    assert_array_equal(labels, density.hdbscan(lengths, 15))


def embedding_clustering(case):
    X = case.numbers(16, gap=8)
    model = gc.EmbeddingClustering()
    assert adjusted_rand_score(case.fit(model, X), GROUPS) == 1
    remoteness = np.sort(cdist(X, X, "cosine"))[:, 1:16].sum(axis=1)
    case.assert_close(model.outlier_scores_, remoteness / (remoteness + np.median(remoteness)))


def k_means(case):
    X = case.numbers()
    spherical = gc.KMeans(5, init=X[:5], metric="cosine")
    assert_array_equal(case.fit(spherical, X), partition.spherical(X, np.arange(5))[0])
    model = gc.KMeans(5, init=X[:5])
    expected = sklearn.cluster.KMeans(5, init=X[:5], tol=0).fit(X)
    assert_array_equal(case.fit(model, X), expected.labels_)
    case.assert_close(model.cluster_centers_, expected.cluster_centers_)
    case.assert_close(model.inertia_, expected.inertia_)


def bisecting_k_means(case):
    X = case.numbers(gap=10)
    model = gc.BisectingKMeans(K, random_state=0)
    labels = case.fit(model, X)
    assert adjusted_rand_score(labels, GROUPS) == 1
    means = np.array([X[labels == label].mean(axis=0) for label in range(K)])
    case.assert_close(model.cluster_centers_, means)
    case.assert_close(model.inertia_, np.sum((X - means[labels]) ** 2))


def mini_batch_k_means(case):
    X = case.numbers(gap=10)
    model = gc.MiniBatchKMeans(K, batch_size=100, random_state=0)
    assert adjusted_rand_score(case.fit(model, X), GROUPS) == 1
    centres = case.cuda.to_numpy(model.cluster_centers_)
    case.assert_close(model.inertia_, cdist(X, centres, "sqeuclidean").min(axis=1).sum())
    assert model.inertia_ < 1.02 * sklearn.cluster.KMeans(K, init=X[:K]).fit(X).inertia_


def k_modes(case):
    X = case.counts().clip(max=3)
    model = gc.KModes(K, init=X[:K])
    labels = case.fit(model, X)
    none, codes = np.empty((N, 0)), X.astype(int)
    assert_array_equal(labels, partition.lloyd(none, codes, np.arange(K), gamma=1)[0])


def k_prototypes(case):
    numbers, codes = case.numbers(4), case.counts().clip(max=3).astype(int)
    X = np.column_stack([numbers, codes])
    model = gc.KPrototypes(K, categorical=[4, 5, 6, 7], init=X[:K], gamma=0.7, scale=False)
    expected = partition.lloyd(numbers, codes, np.arange(K), gamma=0.7)
    assert_array_equal(case.fit(model, X), expected[0])


def k_medoids(case):
    X = case.numbers()[:120]
    model = gc.KMedoids(K, random_state=0)
    case.fit(model, X)
    chosen = case.cuda.to_numpy(model.medoid_indices_)
    case.assert_close(model.inertia_, medoids.cost(cdist(X, X), chosen))
    medoids.assert_no_swap_helps(cdist(X, X), chosen, rtol=case.rtol)


def gaussian_mixture(case):
    X = case.numbers()
    for shape, precisions in ("full", np.tile(np.eye(8), (K, 1, 1))), ("diag", np.ones((K, 8))):
        options = {
            "covariance_type": shape,
            "weights_init": np.full(K, 1 / K),
            "means_init": X[:K],
            "precisions_init": precisions,
            "reg_covar": 1e-6,
            "max_iter": STEPS,
            "tol": 0,
        }
        model = gc.GaussianMixture(K, **options, accelerate=False)
        with pytest.warns(sklearn.exceptions.ConvergenceWarning):
            expected = sklearn.mixture.GaussianMixture(K, **options).fit(X)
        assert_array_equal(case.fit(model, X), expected.predict(X))
        case.assert_close(model.means_, expected.means_)
        case.assert_close(model.covariances_, expected.covariances_)


def bayesian_gaussian_mixture(case):
    X = case.numbers()
    options = {"reg_covar": 1e-6, "max_iter": STEPS, "tol": 0}
    model = gc.BayesianGaussianMixture(K, **options, init_params=START, accelerate=False)
    expected = mixture.variational_fit(X, START, n_components=K, **options)
    assert_array_equal(case.fit(model, X), expected.predict(X))
    case.assert_close(model.weights_, expected.weights_)
    case.assert_close(model.covariances_, expected.covariances_)


def assert_em(case, model, X, step):
    with mock.patch.object(Independent, "start", Independent.update):  # as the oracle, unsoftened
        case.fit(model, X)
    weights, _, _, history = mixture.em(step, np.eye(K)[START], STEPS)
    case.assert_close(model.weights_, weights)
    case.assert_close(model.score(X), history[-1])


def poisson_mixture(case):
    X = case.counts()
    step = mixture.columns_step(pd.DataFrame(X), dict.fromkeys(range(4), "poisson"))
    assert_em(case, gc.PoissonMixture(K, **PLAIN_EM), X, step)


def exponential_mixture(case):
    X = case.exact(case.rng.exponential(1 + 5 * np.eye(3)[GROUPS]))
    step = mixture.columns_step(pd.DataFrame(X), dict.fromkeys(range(3), "exponential"))
    assert_em(case, gc.ExponentialMixture(K, **PLAIN_EM), X, step)


def latent_class_mixture(case):
    X = np.column_stack([case.numbers(3), case.counts().clip(max=2)])
    families = {c: "gaussian" if c < 3 else "categorical" for c in range(7)}
    model = gc.LatentClassMixture(K, categorical=[3, 4, 5, 6], **PLAIN_EM)
    assert_em(case, model, X, mixture.columns_step(pd.DataFrame(X), families))


def multinomial_mixture(case):
    X = case.counts()
    model = gc.MultinomialMixture(K, alpha=0.5, **PLAIN_EM)
    assert_em(case, model, X, mixture.multinomial_step(X, 0.5))


def markov_mixture(case):
    X = case.counts(9).clip(max=2)
    model = gc.MarkovMixture(K, alpha=0.5, **PLAIN_EM)
    assert_em(case, model, X, mixture.markov_step(X.astype(int).tolist(), 3, 0.5))


def spectral_clustering(case):
    X = case.numbers(16, gap=5)
    model = gc.SpectralClustering(K, n_neighbors=10, random_state=0)
    assert adjusted_rand_score(case.fit(model, X), GROUPS) > 0.95
    graph = model.affinity_matrix_.toarray()
    nearest = np.argsort(cdist(X, X), axis=1)[:, 1:5]
    assert np.take_along_axis(graph, nearest, axis=1).all()
    assert_allclose(model.eigenvalues_[:K], spectral.spectrum(graph)[0][:K], 1e-5, 1e-9)


def sampled_clustering(case):
    X = case.numbers(gap=10)
    model = gc.SampledClustering(gc.KMeans(K, random_state=0), 90, random_state=0)
    labels = model.fit_predict(case.cuda.asarray(X.astype(case.dtype))).get()
    assert model.estimator_.device_ == "cuda:0"
    assert_array_equal(labels, partition.nearest(X, model.estimator_.cluster_centers_.get()))
    assert adjusted_rand_score(labels, GROUPS) == 1


def table_clustering(case):
    X = case.numbers(3)
    model = gc.TableClustering(K, method="agglomerative", scale="standard", device="cuda")
    labels = model.fit_predict(case.cuda.asarray(X.astype(case.dtype)))
    assert model.estimator_.device_ == "cuda:0"
    expected = hierarchy.fcluster(hierarchy.linkage(X / X.std(axis=0), "ward"), K, "maxclust")
    assert adjusted_rand_score(case.cuda.to_numpy(labels), expected) == 1


CHECKS = {
    "AgglomerativeClustering": agglomerative_clustering,
    "BayesianGaussianMixture": bayesian_gaussian_mixture,
    "BisectingKMeans": bisecting_k_means,
    "DBSCAN": dbscan,
    "DivisiveClustering": divisive_clustering,
    "EmbeddingClustering": embedding_clustering,
    "ExponentialMixture": exponential_mixture,
    "GaussianMixture": gaussian_mixture,
    "HDBSCAN": hdbscan,
    "KMeans": k_means,
    "KMedoids": k_medoids,
    "KModes": k_modes,
    "KPrototypes": k_prototypes,
    "LatentClassMixture": latent_class_mixture,
    "MarkovMixture": markov_mixture,
    "MiniBatchKMeans": mini_batch_k_means,
    "MultinomialMixture": multinomial_mixture,
    "PoissonMixture": poisson_mixture,
    "SampledClustering": sampled_clustering,
    "SpectralClustering": spectral_clustering,
    "TableClustering": table_clustering,
}


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", [name for name in gc.__all__ if name[0].isupper()])
def test_against_its_oracle(cuda, name, dtype):
    CHECKS[name](Case(cuda, dtype))
