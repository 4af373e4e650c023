"""The silhouette against its definition and against R."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist, pdist

from gpuclust import KMedoids, pairwise_distances
from gpuclust.metrics import silhouette_samples, silhouette_score
from gpuclust.ops.cpu import CpuOps
from gpuclust.ops.portable import Ops
from tests import hard_inputs
from tests.hard_inputs import THIRDS, blobs
from tests.scores.oracle import silhouettes

X = blobs(180, 5)
LABELS = np.append(np.random.default_rng(0).integers(3, size=178), [7, 8])  # two are alone
EXPECTED = silhouettes(cdist(X, X), LABELS)


@pytest.fixture
def samples(backend):
    def run(X, labels, **options):
        found = silhouette_samples(backend.asarray(X), labels, device=backend.device, **options)
        assert type(found) is type(backend.asarray(X))
        return backend.to_numpy(found)

    return run


def test_every_route_equals_the_definition(samples, backend):
    assert_allclose(samples(X, backend.asarray(LABELS)), EXPECTED, atol=1e-13)
    for distances in (cdist(X, X), pdist(X)):
        assert_allclose(samples(distances, LABELS, metric="precomputed"), EXPECTED, atol=1e-13)


def test_clusters_may_straddle_blocks(samples, backend, monkeypatch):
    monkeypatch.setattr(CpuOps, "block_cells", 1 << 16)
    monkeypatch.setattr(Ops, "block_cells", 1 << 16)
    if backend.gpu:
        monkeypatch.setattr("gpuclust.ops.cuda.CudaOps.block_cells", 1 << 16)
    X, labels = blobs(290, 2), np.arange(290) % 3
    expected = silhouettes(cdist(X, X), labels)
    assert_allclose(samples(X, labels), expected, atol=1e-13)
    assert_allclose(samples(cdist(X, X), labels, metric="precomputed"), expected, atol=1e-13)


@pytest.mark.parametrize(
    "sizes", [[128, 128], [127, 2, 256, 1], [1, 700, 60, 7], [2000, 1, 2250], [3] * 90]
)
def test_clusters_may_end_anywhere_in_a_panel(sizes):
    labels = np.repeat(np.arange(len(sizes)), sizes)
    X = blobs(len(labels), 2)
    sums = np.stack([cdist(X, X[labels == c]).sum(axis=1) for c in range(len(sizes))], axis=1)
    inside, peers = labels[:, None] == np.arange(len(sizes)), np.take(sizes, labels) - 1
    a, b = sums[inside] / np.maximum(peers, 1), np.where(inside, np.inf, sums / sizes).min(axis=1)
    expected = (b - a) / np.maximum(a, b) * (peers > 0)
    assert_allclose(silhouette_samples(X, labels), expected, atol=1e-12)


@pytest.mark.parametrize(
    "metric", ["sqeuclidean", "cityblock", "chebyshev", "minkowski", "cosine", "hamming", "jaccard"]
)
def test_metrics_and_weights(metric):
    options = {"w": [1, 2, 0.5, 3, 1]} | ({"p": 3} if metric == "minkowski" else {})
    rows = X > 0 if metric in ("hamming", "jaccard") else X
    expected = silhouettes(cdist(rows, rows, metric, **options), LABELS)
    found = silhouette_samples(rows, LABELS, metric=metric, **options)
    assert_allclose(found, expected, atol=1e-12)


def test_gower_with_blanks_and_labels_of_any_type():
    table = pd.DataFrame({"a": np.where(X[:, 0] > 3, np.nan, X[:, 1]), "b": list("xyz") * 60})
    expected = silhouettes(pairwise_distances(table, metric="gower"), LABELS)
    names = [None if label == 0 else f"c{label}" for label in LABELS]
    assert_allclose(silhouette_samples(table, names, metric="gower"), expected, atol=1e-13)


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "cityblock"])
def test_sparse_rows(metric):
    rows = np.where(X.max(axis=1, keepdims=True) == X, X, np.maximum(X, 0))
    found = silhouette_samples(scipy.sparse.csr_matrix(rows), LABELS, metric=metric)
    assert_allclose(found, silhouettes(cdist(rows, rows, metric), LABELS), atol=1e-7)


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "cityblock"])
@pytest.mark.parametrize("timed", [180, 60])
@pytest.mark.parametrize("unit", [1, 2.0**-600, 2.0**600])
def test_sparse_rows_with_unix_times_and_wide_indices(metric, timed, unit):
    times = np.where(np.arange(180) < timed, 1.7e9 + X[:, 0], 0)
    rows = unit * np.column_stack([times, np.where(X > 0, X, 0), np.eye(9)[np.arange(180) % 9]])
    sparse = scipy.sparse.csr_array(rows)
    sparse.indices, sparse.indptr = sparse.indices.astype("i8"), sparse.indptr.astype("i8")
    units = rows / unit
    if metric == "cosine":
        units /= np.linalg.norm(units, axis=1, keepdims=True)
    expected = silhouettes(cdist(units, units, metric.replace("cosine", "sqeuclidean")), LABELS)
    assert_allclose(silhouette_samples(sparse, LABELS, metric=metric), expected, atol=1e-9)


@pytest.mark.parametrize("kind", [scipy.sparse.csr_matrix, scipy.sparse.csr_array])
def test_the_way_out_for_empty_documents_works(kind):
    documents = kind(np.array([[1, 0], [2, 0], [0, 0], [0, 3], [0, 1]]))
    labels = np.array([0, 0, 0, 1, 1])
    with pytest.raises(ValueError, match=r"rows np.unique\(X.nonzero\(\)\[0\]\) and their"):
        silhouette_score(documents, labels, metric="cosine")
    kept = np.unique(documents.nonzero()[0])
    assert silhouette_score(documents[kept], labels[kept], metric="cosine") == 1
    assert -1 < silhouette_score(documents, labels) < 1


def test_values_of_r(data_dir):
    """cluster 2.1.4: pam(ruspini, 4), and silhouette(rep(1:3, 6), daisy(flower, asymm = 3))."""
    ruspini = pd.read_csv(data_dir / "classic" / "ruspini.csv")
    labels = KMedoids(4, init="build").fit(ruspini).labels_
    assert silhouette_score(ruspini, labels) == pytest.approx(0.737656990881, abs=1e-11)
    by_cluster = pd.Series(silhouette_samples(ruspini, labels)).groupby(labels).mean()
    assert_allclose(by_cluster, [0.726234655590, 0.754834429483, 0.669115423603, 0.804228474993])

    flower = pd.read_csv(data_dir / "classic" / "flower.csv")
    kinds = {"categorical": [0, 1, 3], "asymmetric": [2], "ordinal": [4, 5]}
    found = silhouette_score(flower, [1, 2, 3] * 6, metric="gower", **kinds)
    assert found == pytest.approx(-0.081255753597, abs=1e-11)


@pytest.mark.parametrize("name", ["gps", "timestamps", "two_cities"])
def test_data_far_from_the_origin(samples, name):
    X = getattr(hard_inputs, name)()[::3]
    labels = np.arange(100) // 25 if name == "two_cities" else THIRDS[::3]
    found = samples(X, labels)
    assert found.dtype == X.dtype
    assert_allclose(found, silhouettes(cdist(X, X), labels), atol=1e-6)
    assert found.mean() > 0.85


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_units_do_not_matter(unit):
    assert_allclose(silhouette_samples(X * unit, LABELS), EXPECTED, atol=1e-13)
    given = silhouette_samples(cdist(X, X) * unit, LABELS, metric="precomputed")
    assert_allclose(given, EXPECTED, atol=1e-13)


def test_equal_rows_score_zero(samples):
    assert_array_equal(samples(np.ones((6, 2)), [0, 0, 0, 1, 1, 1]), 0)


def test_float32_sums_keep_their_digits_on_a_gpu(emulated):
    from gpuclust.ops.choice import back_end

    with back_end(X, "cuda") as ops:
        block = ops.upload(np.full((30_001, 1), 0.1, np.float32))
        sizes = np.array([30_000, 1])
        means = ops.scoring().means_of_blocks(lambda span, _: block[span, :], sizes, np.array([0]))
        assert_allclose(means, 0.1, rtol=2e-7)


def test_one_wait_for_the_sums_on_a_gpu(emulated):
    silhouette_score(X, LABELS, device="cuda")
    assert emulated.gpu.waits == 2  # the other is the check for NaN
    assert emulated.gpu.downloaded_bytes < 20 * len(X)


def test_sampled_rows_are_scored_against_all_rows(backend):
    rows, options = backend.asarray(X), {"device": backend.device}
    for seed in range(3):  # one row alone has no silhouette within its sample
        one = silhouette_score(rows, LABELS, sample_size=1, random_state=seed, **options)
        assert np.abs(EXPECTED - one).min() < 1e-13
        assert one != 0
    whole = silhouette_score(rows, LABELS, sample_size=10**6, **options)
    assert whole == pytest.approx(EXPECTED.mean())


def test_the_sample_is_unbiased_and_seeded():
    scores = [silhouette_score(X, LABELS, sample_size=30, random_state=s) for s in range(100)]
    assert np.mean(scores) == pytest.approx(EXPECTED.mean(), abs=3 * np.std(scores) / 10)
    assert silhouette_score(X, LABELS, sample_size=30, random_state=5) == scores[5] != scores[6]


@pytest.mark.parametrize("k", [5, 2000])
def test_threads_do_not_change_a_bit_and_memory_is_linear(k, monkeypatch):
    X, labels = blobs(4000, 8), np.arange(4000) % k
    both = silhouette_samples(X, labels)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    tracemalloc.start()
    one = silhouette_samples(X, labels)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_array_equal(one, both)
    assert peak < 600 * len(X)


def test_distances_as_observations_warn():
    with pytest.warns(UserWarning, match='metric="precomputed"'):
        silhouette_score(cdist(X, X), LABELS)


@pytest.mark.parametrize(
    ("rows", "labels", "options", "message"),
    [
        (X, LABELS[1:], {}, "180 rows, but there are 179 labels"),
        (X, 0 * LABELS, {}, "labels form 1 of 180"),
        (X, np.arange(180), {}, "labels form 180 of 180"),
        (X, LABELS[:, None], {}, "one-dimensional"),
        (X, LABELS, {"sample_size": 0.5}, "sample_size must be a whole number"),
        (X, LABELS, {"metric": "precomputed"}, "must be square"),
        (np.triu(cdist(X, X)), LABELS, {"metric": "precomputed"}, r"symmetric: cell \[0, 1\]"),
        ([[1], [np.nan], [2]], [0, 0, 1], {}, "NaN at row 1"),
        ([[1, 1], [0, 0], [2, 1]], [0, 0, 1], {"metric": "cosine"}, "row 1 of X is all zero"),
        (scipy.sparse.eye(3, k=1), [0, 0, 1], {"metric": "cosine"}, "row 2 of X is all zero"),
        (scipy.sparse.eye(3) * np.nan, [0, 0, 1], {}, "NaN at row 0, column 0"),
        (scipy.sparse.eye(3), [0, 0, 1], {"metric": "hamming"}, "toarray"),
    ],
)
def test_bad_input(rows, labels, options, message):
    with pytest.raises(ValueError, match=message):
        silhouette_score(rows, labels, **options)
