import doctest
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn import cluster
from sklearn.metrics import adjusted_rand_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from gpuclust import AgglomerativeClustering, SampledClustering, sampling
from tests.hard_inputs import THIRDS, blobs, gps, timestamps


@parametrize_with_checks(
    [
        SampledClustering(AgglomerativeClustering(3), 30),
        SampledClustering(cluster.KMeans(3, n_init=2), 30, refine=2),
    ]
)
def test_scikit_learns_conventions(estimator, check):
    check(estimator)


@pytest.mark.parametrize("item", [SampledClustering, *map(vars(sampling).get, sampling.__all__)])
def test_the_examples_run(item):
    (test,) = doctest.DocTestFinder(recurse=False).find(item)
    assert test.examples
    assert doctest.DocTestRunner().run(test).failed == 0


@pytest.mark.parametrize(
    ("metric", "params"), [("euclidean", {}), ("minkowski", {"p": 3, "w": [1, 9, 0]})]
)
def test_rows_take_the_label_of_the_nearest_sampled_row(backend, metric, params):
    X = np.random.default_rng(0).random((150, 3))
    given, options = backend.asarray(X), {"metric": metric, "metric_params": params}
    tree = AgglomerativeClustering(5, linkage="average", device=backend.device, **options)
    model = SampledClustering(tree, 0.2, random_state=0).fit(given)

    rows = X[model.sample_indices_]
    direct = AgglomerativeClustering(5, linkage="average", device="cpu", **options).fit(rows)
    expected = direct.labels_[cdist(X, rows, metric, **params).argmin(axis=1)]
    assert len(rows) == 30
    assert type(model.labels_) is type(model.predict(given)) is type(given)
    assert_array_equal(backend.to_numpy(model.labels_), expected)
    assert_array_equal(backend.to_numpy(model.predict(given)), expected)
    assert_array_equal(model.predict(X), expected)
    assert model.device_ == model.estimator_.device_
    assert not hasattr(tree, "labels_")

    restored = pickle.loads(pickle.dumps(model))
    assert type(restored.labels_) is np.ndarray
    assert_array_equal(restored.predict(X), expected)


def test_distances_stay_on_the_gpu(emulated):
    model = SampledClustering(AgglomerativeClustering(3, device="cuda"), 40, random_state=0)
    model.fit(blobs(60))
    before, launches = emulated.gpu.downloaded_bytes, sum(emulated.gpu.launches.values())
    model.predict(blobs(200))
    assert sum(emulated.gpu.launches.values()) > launches
    assert emulated.gpu.downloaded_bytes - before < 2 * 8 * 200 + 64  # a position and a distance


@pytest.mark.parametrize("estimator", [AgglomerativeClustering(4), cluster.KMeans(4)])
def test_blocks_change_no_label(estimator, monkeypatch):
    X = blobs(500)
    model = SampledClustering(estimator, 50, random_state=0).fit(X)
    monkeypatch.setattr("gpuclust.sampling.mapping._PREDICTED_CELLS", 350)
    monkeypatch.setattr("gpuclust.ops.cpu.CpuOps.block_cells", 350)
    assert_array_equal(model.predict(X), model.labels_)


def test_an_error_in_a_later_block_says_where_the_block_starts(monkeypatch):
    X, tree = blobs(100), AgglomerativeClustering(linkage="average", metric="cosine")
    model = SampledClustering(tree, 10, random_state=0).fit(X)
    monkeypatch.setattr("gpuclust.sampling.mapping._PREDICTED_CELLS", 10 * 3)
    X[83] = 0
    with pytest.raises(ValueError, match=r"row 3 of X is all zero.*from row 80"):
        model.predict(X)


@pytest.mark.parametrize("X", [gps(), timestamps()])
def test_data_far_from_the_origin(X):
    model = SampledClustering(AgglomerativeClustering(3), 30, random_state=0).fit(X)
    assert adjusted_rand_score(model.labels_, THIRDS) == 1
    assert_array_equal(model.predict(X), model.labels_)


@pytest.mark.filterwarnings("ignore:the cut into")  # equal rows are split on purpose
def test_sampled_rows_keep_their_labels_and_a_small_table_is_used_whole():
    X = np.repeat([[0.0], [1.0]], 3, axis=0)
    model = SampledClustering(AgglomerativeClustering(4), 100).fit(X)
    assert_array_equal(model.labels_, AgglomerativeClustering(4).fit(X).labels_)
    assert_array_equal(model.sample_weight_, np.ones(6))


def test_the_fit_is_weighted_and_refinement_continues_it():
    X = np.random.default_rng(0).lognormal(size=(600, 2))
    means = cluster.KMeans(4, random_state=0)
    plain, refined = (SampledClustering(means, 40, refine=r, random_state=0).fit(X) for r in (0, 3))
    start = means.fit(X[plain.sample_indices_], sample_weight=plain.sample_weight_)
    assert_allclose(plain.estimator_.cluster_centers_, start.cluster_centers_)
    continued = cluster.KMeans(4, init=start.cluster_centers_, n_init=1, max_iter=3).fit(X)
    assert_array_equal(refined.labels_, continued.labels_)
    assert refined.estimator_.score(X) > plain.estimator_.score(X)


def test_frames_are_matched_by_name():
    frame = pd.DataFrame(blobs(120), columns=list("abc"), index=np.arange(120)[::-1])
    model = SampledClustering(AgglomerativeClustering(4), 30, random_state=0).fit(frame)
    assert model.balance_["column"].tolist() == model.feature_names_in_.tolist() == list("abc")
    assert_array_equal(model.predict(frame[["c", "a", "b"]]), model.labels_)
    with pytest.raises(ValueError, match="lacks column 'b'"):
        model.predict(frame[["a", "c"]])


def test_a_blank_is_named_by_its_row_in_the_whole_table():
    X = blobs(100)
    X[77, 1] = np.nan
    with pytest.raises(ValueError, match="NaN at row 77, column 1"):
        SampledClustering(AgglomerativeClustering(), 0.9).fit(X)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"estimator": AgglomerativeClustering(metric="precomputed")}, "cannot be sampled"),
        ({"estimator": AgglomerativeClustering(8)}, "in the sample of 5 rows"),
        ({"estimator": "kmeans"}, "must be a clustering estimator"),
        ({"refine": 2}, "AgglomerativeClustering has no init, n_init, max_iter"),
        ({"refine": -1}, "refine must be"),
        ({"sample_size": 1.5}, "sample_size must be"),
        ({"sample_size": 0}, "sample_size must be"),
        ({"sample_size": "all"}, "sample_size must be"),
    ],
)
def test_bad_arguments_are_named(options, message):
    model = SampledClustering(
        **{"estimator": AgglomerativeClustering(), "sample_size": 5} | options
    )
    with pytest.raises(ValueError, match=message):
        model.fit(blobs(20))
