"""Each solver against LAPACK's dense one."""

import warnings
from unittest import mock

import numpy as np
import pytest
import scipy.linalg
import scipy.sparse.linalg
from numpy.testing import assert_allclose
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist

from gpuclust import neighbors_graph
from gpuclust.kernels.cpu import triangular
from gpuclust.ops import eigen
from gpuclust.ops.gpu import GpuFallbackWarning
from gpuclust.ops.trials import Trial, compare
from gpuclust.spectral.estimator import SpectralClustering
from tests.hard_inputs import blobs
from tests.spectral import oracle


def uniform(n, d):
    X = np.random.default_rng(d).random((n, d)) * np.linspace(1, 1.7, d)
    return oracle.neighbour_graph(cdist(X, X))


def ring(n):
    return np.roll(np.eye(n), 1, axis=0) + np.roll(np.eye(n), -1, axis=0)


def cube(d):
    corners = np.arange(2**d)
    return (np.bitwise_count(corners[:, None] ^ corners) == 1).astype(float)


def assert_spectrum(model, weights):
    values, k = oracle.spectrum(weights)[0], model.embedding_.shape[1]
    assert_allclose(model.eigenvalues_[:k], values[:k], rtol=1e-6, atol=1e-10)
    assert_allclose(model.eigenvalues_, values[: len(model.eigenvalues_)], rtol=1e-2, atol=1e-10)
    degrees, vectors = weights.sum(axis=1)[:, None], model.embedding_
    assert_allclose(vectors.T @ (degrees * vectors) / degrees.sum(), np.eye(k), atol=1e-5)
    assert_allclose(weights @ vectors / degrees, vectors * (1 - values[:k]), atol=1e-3)


GRAPHS = {
    "small": lambda: uniform(90, 2),
    "plane": lambda: uniform(600, 2),
    "space": lambda: uniform(600, 12),
    "ring": lambda: ring(400),  # whose eigenvalues come in pairs
    "cube": lambda: cube(9),  # and these in nines
    "complete": lambda: 1 - np.eye(300),
    "parts": lambda: scipy.linalg.block_diag(uniform(300, 2), uniform(40, 3), ring(2)),
}


@pytest.mark.parametrize("thin", [False, True])
@pytest.mark.parametrize("name", GRAPHS)
def test_both_solvers_on_every_kind_of_graph(name, thin, monkeypatch):
    monkeypatch.setattr(eigen, "is_thin", lambda adjacency: thin)
    monkeypatch.setattr(eigen, "_CHEAP", 0)
    weights = GRAPHS[name]()
    model = SpectralClustering(5, affinity="precomputed", random_state=0).fit(csr_array(weights))
    assert_spectrum(model, weights)


@pytest.mark.parametrize("cheap", [True, False])
def test_a_slow_lanczos_gives_way_to_a_factorisation_if_that_is_cheap(cheap, monkeypatch):
    monkeypatch.setattr(eigen, "is_thin", lambda adjacency: False)
    if not cheap:
        monkeypatch.setattr(eigen, "_CHEAP", 0)
    weights = ring(900)
    with mock.patch.object(eigen, "inverse_iteration", wraps=eigen.inverse_iteration) as inverse:
        model = SpectralClustering(5, affinity="precomputed", random_state=0).fit(weights)
    assert inverse.called == cheap
    assert_spectrum(model, weights)


def test_a_factor_that_takes_several_calls_solves_its_system():
    X = np.random.default_rng(0).random((50_000, 2))
    graph = neighbors_graph(X, 20).sign()
    adjacency = csr_array(graph + graph.T) / 100
    with mock.patch.object(triangular, "factorise", wraps=triangular.factorise) as factorise:
        inverse = eigen.Inverse(adjacency)
    assert factorise.call_count > 1
    solution = np.ones((len(X), triangular.LANES))
    triangular.solve(inverse.factor, solution)
    residuals = solution - eigen.permuted(adjacency, inverse.order) @ solution - 1
    assert np.abs(residuals).max() < 1e-8


def test_only_thin_graphs_are_factorised():
    for d, thin in (2, True), (16, False):
        X = np.random.default_rng(0).normal(size=(3000, d))
        assert eigen.is_thin(SpectralClustering(2).fit(X).affinity_matrix_) == thin


@pytest.mark.parametrize("name", GRAPHS)
def test_cupy_s_solver(cuda, name, monkeypatch):
    """It may give up, with a warning, only where eigenvalues repeat."""
    monkeypatch.setattr(eigen, "is_thin", lambda adjacency: False)
    monkeypatch.setattr(eigen, "_CHEAP", 0)
    weights = GRAPHS[name]()
    model = SpectralClustering(5, affinity="precomputed", random_state=0, device="cuda")
    with warnings.catch_warnings(), mock.patch.object(eigen, "_cupy", wraps=eigen._cupy) as solver:
        if name in ("cube", "complete"):
            warnings.simplefilter("ignore", GpuFallbackWarning)
        else:
            warnings.simplefilter("error", GpuFallbackWarning)
        assert_spectrum(model.fit(weights), weights)
    assert solver.called == (name != "small")


def test_a_breakdown_of_cupy_s_solver_warns_and_fails_the_check(cuda, monkeypatch):
    def eigsh(operator, count, **options):
        return cuda.asarray(np.ones(count)), cuda.asarray(np.eye(operator.shape[0], count))

    monkeypatch.setattr("cupyx.scipy.sparse.linalg.eigsh", eigsh)
    weights = uniform(600, 12)
    model = SpectralClustering(4, affinity="precomputed", random_state=0, device="cuda")
    with pytest.warns(GpuFallbackWarning, match="SciPy's solves it on the CPU"):
        assert_spectrum(model.fit(weights), weights)
    assert not compare(Trial("spectral clustering", 8), "cuda").ok


@pytest.mark.parametrize("k", [2, 5, 12])
def test_the_eigengap_counts_touching_blobs(k):
    rng = np.random.default_rng(k)
    X = 4.2 * np.eye(12)[np.arange(80 * k) % k] + rng.normal(size=(80 * k, 12))
    model = SpectralClustering("auto", random_state=0).fit(X)
    assert model.n_connected_components_ < k
    assert model.n_clusters_ == model.suggested_n_clusters_ == k


def test_the_eigengap_suggests_one_cluster_for_one_cloud():
    assert SpectralClustering(3).fit(blobs(400, 5, k=1)).suggested_n_clusters_ == 1
