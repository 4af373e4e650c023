import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist
from sklearn import cluster
from sklearn.metrics import adjusted_rand_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from gpuclust import AgglomerativeClustering
from tests.hard_inputs import blobs


@parametrize_with_checks([AgglomerativeClustering(), AgglomerativeClustering(linkage="average")])
def test_scikit_learns_conventions(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "arguments",
    [
        {"n_clusters": 5},
        {"n_clusters": 3, "linkage": "complete", "metric": "l1"},
        {"n_clusters": None, "distance_threshold": 2.0, "linkage": "average"},
        {"n_clusters": 6, "linkage": "single", "compute_full_tree": True},
    ],
)
def test_changing_the_import_is_enough(arguments):
    X = blobs(120)
    ours = AgglomerativeClustering(compute_distances=True, **arguments).fit(X)
    theirs = cluster.AgglomerativeClustering(compute_distances=True, **arguments).fit(X)
    assert adjusted_rand_score(ours.labels_, theirs.labels_) == 1
    np.testing.assert_array_equal(ours.children_, np.sort(theirs.children_, axis=1))
    np.testing.assert_allclose(ours.distances_, theirs.distances_)
    for name in ("n_clusters_", "n_leaves_", "n_connected_components_", "n_features_in_"):
        assert getattr(ours, name) == getattr(theirs, name)


def test_labels_are_of_the_inputs_kind_and_pickle_as_numpy(backend):
    X = blobs(30)
    given = backend.asarray(X)
    model = AgglomerativeClustering(4, device=backend.device).fit(given)
    assert type(model.labels_) is type(given)
    assert model.labels_.device == given.device
    assert isinstance(model.linkage_matrix_, np.ndarray)
    assert model.device_.startswith(
        {"cpu": "cpu", "portable": "array_api"}.get(backend.name, "cuda:")
    )

    stored = pickle.dumps(model)
    assert b"cupy" not in stored
    labels = pickle.loads(stored).labels_
    assert isinstance(labels, np.ndarray)
    np.testing.assert_array_equal(labels, AgglomerativeClustering(4).fit_predict(X))
    np.testing.assert_array_equal(labels, backend.to_numpy(model.labels_))


def test_metric_params_and_precomputed():
    X = blobs(50)
    params = {"p": 3, "w": [1, 5, 0]}
    direct = AgglomerativeClustering(linkage="average", metric="minkowski", metric_params=params)
    given = AgglomerativeClustering(linkage="average", metric="precomputed")
    np.testing.assert_allclose(
        direct.fit(X).linkage_matrix_, given.fit(cdist(X, X, "minkowski", **params)).linkage_matrix_
    )
    with pytest.raises(ValueError, match="metric_params"):
        AgglomerativeClustering(metric_params={"V": 1}).fit(X)


def test_frames_and_pipelines():
    frame = pd.DataFrame(blobs(40), columns=["a", "b", "c"])
    pipeline = make_pipeline(StandardScaler(), AgglomerativeClustering(3))
    labels = pipeline.set_output(transform="pandas").fit_predict(frame)
    assert list(pipeline[-1].feature_names_in_) == ["a", "b", "c"]
    scaled = (frame - frame.mean()) / frame.std()
    np.testing.assert_array_equal(labels, AgglomerativeClustering(3).fit_predict(scaled))


def test_progress_goes_to_standard_error(capsys):
    AgglomerativeClustering(verbose=True).fit(blobs(400))
    shown = capsys.readouterr()
    assert "Ward linkage of 400 rows" in shown.err
    assert "100%" in shown.err
    assert not shown.out


def test_arguments_without_effect_are_checked(tmp_path):
    X = blobs(20)
    model = AgglomerativeClustering(memory=str(tmp_path), compute_full_tree=False)
    np.testing.assert_array_equal(model.fit_predict(X), AgglomerativeClustering().fit_predict(X))
    assert not list(tmp_path.iterdir())
    for name in ("memory", "compute_full_tree", "compute_distances"):
        with pytest.raises(ValueError, match=f"^{name} must be"):
            AgglomerativeClustering(**{name: 1e9}).fit(X)


def test_a_bad_cut_is_refused_before_the_work():
    with pytest.raises(ValueError, match="n_clusters is 5, but there are only 3 rows"):
        AgglomerativeClustering(5, linkage="never looked at").fit(blobs(3))
    with pytest.raises(ValueError, match="exactly one of n_clusters and distance_threshold"):
        AgglomerativeClustering(distance_threshold=1).fit(blobs(3))
