"""Sparse rows give what the dense ones give, and are never made dense."""

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist
from sklearn.metrics import adjusted_rand_score

import gpuclust
from gpuclust import KMeans, KMedoids, SampledClustering, SpectralClustering, pairwise_distances
from gpuclust.ops.cpu import CpuOps

RNG = np.random.default_rng(0)
GROUP = np.arange(90) % 3
TOPICS = np.repeat(np.eye(3), 8, axis=1)[GROUP]
DENSE = (RNG.random((90, 24)) < 0.7 * TOPICS + 0.03) * RNG.uniform(1, 2, (90, 24))
DENSE[3] = DENSE[0]
ROWS = csr_array(DENSE)
# As a dense table, it would take 1.5 TB.
WIDE = csr_array((ROWS.data, ROWS.indices * 2**26, ROWS.indptr), (90, 2**31 - 1))
METRICS = ("euclidean", "sqeuclidean", "cityblock", "cosine", "jaccard")


def expected(X, Y, metric):
    return cdist(X != 0, Y != 0, metric) if metric == "jaccard" else cdist(X, Y, metric)


@pytest.mark.parametrize("metric", METRICS)
def test_distances_are_scipys(metric, monkeypatch):
    monkeypatch.setattr(CpuOps, "block_cells", 2000)
    found = pairwise_distances(WIDE, metric=metric, device="cpu")
    assert_allclose(found, expected(DENSE, DENSE, metric), atol=1e-14)
    assert_array_equal(found, found.T)
    assert found[0, 3] == found.diagonal().max() == 0
    for X, Y in (ROWS[:7].tocsc(), DENSE), (DENSE[:7], scipy.sparse.coo_matrix(DENSE)):
        assert_allclose(pairwise_distances(X, Y, metric), found[:7], atol=1e-14)
    assert pairwise_distances(ROWS.astype("f4"), metric=metric).dtype == np.float32


@pytest.mark.parametrize("unit", [1e-150, 1, 1e140])
def test_large_entries_and_units_cost_no_digits(unit):
    X = np.column_stack([DENSE, (GROUP == 0) * 1.7e9, 1.7e9 + GROUP])
    found = pairwise_distances(csr_array(X * unit), metric="sqeuclidean")
    assert_allclose(found / unit / unit, cdist(X, X, "sqeuclidean"), rtol=1e-5)


def test_rows_with_no_column_in_common_tie_exactly():
    assert (pairwise_distances(ROWS, metric="cosine")[DENSE @ DENSE.T == 0] == 1).all()


@pytest.mark.parametrize(
    ("Y", "options", "message"),
    [
        (DENSE[:, :5], {}, "Y has 5 features"),
        (csr_array(DENSE * np.nan), {}, "Y contains NaN at row 0, column 0"),
        (csr_array((2, 24)), {"metric": "cosine"}, "row 0 of Y is all zero"),
        (ROWS * 1e200, {"metric": "sqeuclidean"}, "can overflow"),
        (None, {"w": np.ones(24)}, "with no weights"),
    ],
)
def test_what_has_no_distance_is_named(Y, options, message):
    with pytest.raises(ValueError, match=message):
        pairwise_distances(ROWS, Y, **options)


def test_other_metrics_refuse_sparse_rows():
    model = KMedoids(3, metric="chebyshev").fit(DENSE)
    for call in (model.predict, lambda X: pairwise_distances(X, metric="chebyshev")):
        with pytest.raises(TypeError, match=r"a sparse X takes the euclidean, .* or jaccard"):
            call(ROWS)


@pytest.mark.parametrize("metric", ["cosine", "manhattan"])
def test_medoids_are_those_of_the_dense_rows(metric, tmp_path):
    dense = KMedoids(3, metric=metric, random_state=0).fit(DENSE)
    gpuclust.save(KMedoids(**dense.get_params()).fit(WIDE), tmp_path / "model")
    wide = gpuclust.load(tmp_path / "model")
    assert_array_equal(wide.medoid_indices_, dense.medoid_indices_)
    assert (wide.cluster_centers_ != WIDE[wide.medoid_indices_]).nnz == 0
    assert_array_equal(wide.predict(WIDE), dense.labels_)
    assert_allclose(wide.transform(WIDE), dense.transform(DENSE), atol=1e-14)
    assert_array_equal(dense.predict(ROWS), dense.labels_)
    assert_array_equal(KMedoids(**dense.get_params()).fit(ROWS).predict(DENSE), dense.labels_)


@pytest.mark.parametrize("affinity", ["auto", "rbf"])
def test_the_graph_is_that_of_the_dense_rows(affinity):
    model = SpectralClustering(3, affinity=affinity, metric="cosine", random_state=0)
    graph = model.fit(DENSE).affinity_matrix_.toarray()
    assert_allclose(model.fit(WIDE).affinity_matrix_.toarray(), graph, atol=1e-12)
    assert adjusted_rand_score(model.labels_, GROUP) == 1


@pytest.mark.parametrize(
    ("inner", "X", "options"),
    [
        (SpectralClustering(3, metric="cosine"), WIDE, {}),
        (KMedoids(3, metric="cosine", n_init=3), WIDE, {"refine": 5}),
        (KMeans(3, n_init=3), ROWS.tocoo(), {"sampler": "stratified", "strata": GROUP}),
    ],
)
def test_a_sample_labels_all_rows(inner, X, options, tmp_path):
    model = SampledClustering(inner, 45, random_state=0, **options).fit(X)
    assert adjusted_rand_score(model.labels_, GROUP) == 1
    assert_allclose(model.balance_["total"], DENSE.sum(axis=0))
    assert_allclose(model.balance_["estimate"], model.sample_weight_ @ DENSE[model.sample_indices_])
    gpuclust.save(model, tmp_path / "model")
    assert_array_equal(gpuclust.load(tmp_path / "model").predict(X), model.labels_)


def test_a_sample_keeps_a_small_remote_group():
    X = scipy.sparse.block_diag([scipy.sparse.vstack([ROWS] * 20), np.full((3, 30), 50.0)])
    model = SampledClustering(KMedoids(2), 30, random_state=0).fit(X)
    assert set(model.sample_indices_) >= {1800, 1801, 1802}


@pytest.mark.parametrize("options", [{"sampler": "vq"}, {"probabilities": "pca"}])
def test_designs_that_need_every_column_are_refused(options):
    with pytest.raises(ValueError, match="needs dense rows"):
        SampledClustering(KMeans(3), 45, **options).fit(ROWS)
