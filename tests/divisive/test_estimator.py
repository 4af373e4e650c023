import copy
import doctest
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy.cluster import hierarchy
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from gpuclust import cut_tree
from gpuclust.hierarchy.divisive import DivisiveClustering
from tests.hard_inputs import blobs, gps, timestamps, two_cities

METHODS = ["diana", "bisecting", "monothetic"]
each_method = pytest.mark.parametrize("method", METHODS)


def divisive(k, method, **arguments):
    return DivisiveClustering(k, method=method, random_state=0, **arguments)


@parametrize_with_checks([DivisiveClustering(method=method) for method in METHODS])
def test_scikit_learns_conventions(estimator, check):
    check(estimator)


def test_the_example_runs():
    (example,) = doctest.DocTestFinder(recurse=False).find(DivisiveClustering)
    assert doctest.DocTestRunner().run(example) == (0, 5)


@each_method
def test_results_are_of_the_inputs_kind_and_pickle_as_numpy(backend, method):
    X = blobs(30)
    given = backend.asarray(X.copy())
    model = divisive(4, method, device=backend.device).fit(given)
    expected = divisive(4, method).fit_predict(X)
    for result in [model.labels_, *([model.predict(given)] if method != "diana" else [])]:
        assert (type(result), result.device) == (type(given), given.device)
        assert_array_equal(backend.to_numpy(result), expected)
    assert_array_equal(backend.to_numpy(given), X)
    assert model.device_.startswith("cuda:") == (backend.device == "cuda")
    assert type(pickle.loads(pickle.dumps(model)).labels_) is np.ndarray


@each_method
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.filterwarnings("ignore:the cut into")  # the rows are on a lattice
def test_every_way_to_cut_agrees(method, seed):
    X = np.round(blobs(90, 2, seed))  # equal rows, and tied heights
    whole = divisive(30, method).fit(X)
    Z = whole.linkage_matrix_
    assert hierarchy.is_valid_linkage(Z)
    assert hierarchy.is_monotonic(Z)
    for k in 1, 2, 7, 30:
        recut = copy.copy(whole)
        recut._cut(k)
        partial = divisive(k, method, compute_full_tree=False).fit(X)
        for model in recut, partial, divisive(k, method).fit(X):
            assert model.n_clusters_ == k
            assert_array_equal(model.labels_, cut_tree(Z, k))
            assert_array_equal(model.labels_, cut_tree(model.linkage_matrix_, k))
            if method != "diana":
                assert_array_equal(model.predict(X), model.labels_)
        assert getattr(recut, "rules_", None) == getattr(partial, "rules_", None)
    for full in True, False:
        model = divisive(None, method, distance_threshold=Z[-5, 2], compute_full_tree=full)
        assert_array_equal(model.fit_predict(X), cut_tree(Z, height=Z[-5, 2]))


@each_method
def test_a_cluster_with_no_spread_is_not_split(backend, method):
    X = np.tile([[0.1, 0.7], [0.3, 0.7], [0.3, 1e3]], (7, 1))
    with pytest.warns(ConvergenceWarning, match="too few distinct rows for 5 clusters"):
        model = divisive(5, method, device=backend.device).fit(backend.asarray(X))
    assert_array_equal(backend.to_numpy(model.labels_), np.arange(21) % 3)
    assert np.count_nonzero(model.linkage_matrix_[:, 2]) == model.n_clusters_ - 1 == 2


@each_method
def test_equal_rows_make_a_shallow_tree(method):
    model = divisive(None, method, distance_threshold=0).fit(np.ones((2000, 2)))
    assert not model.labels_.any()
    assert len(hierarchy.dendrogram(model.linkage_matrix_, no_plot=True)["leaves"]) == 2000


@each_method
@pytest.mark.parametrize("X", [gps(), timestamps(), two_cities()], ids=["gps", "times", "cities"])
def test_far_from_the_origin(method, X):
    k = 4 if X.min() < 0 else 3
    model = divisive(k, method).fit(X)
    assert_array_equal(model.labels_, divisive(k, method).fit_predict(X.astype("f8") - X[0]))
    if method != "diana":
        assert_array_equal(model.predict(X), model.labels_)
    if k == 4:
        assert adjusted_rand_score(np.arange(300) // 75, model.labels_) == 1


@pytest.mark.parametrize(("method", "n"), [("diana", 1600), ("bisecting", 9000)])
def test_threads_do_not_change_a_bit(method, n, monkeypatch):
    monkeypatch.setattr("gpuclust.kernels.cpu.threads._WORK_PER_THREAD", 1000)
    trees = []
    for threads in "12":
        monkeypatch.setenv("OMP_NUM_THREADS", threads)
        trees.append(divisive(2, method).fit(blobs(n)).linkage_matrix_)
    assert_array_equal(*trees)


@each_method
def test_frames_are_matched_by_name(method):
    frame = pd.DataFrame(blobs(30), columns=["a", "b", "c"])
    model = divisive(4, method).fit(frame)
    assert list(model.feature_names_in_) == ["a", "b", "c"]
    if method == "diana":
        assert not hasattr(model, "predict")
    else:
        assert_array_equal(model.predict(frame[["c", "a", "b"]]), model.labels_)


@each_method
@pytest.mark.parametrize(
    ("X", "arguments", "error", "message"),
    [
        (blobs(3), {"n_clusters": 4}, ValueError, "only 3 rows"),
        (blobs(1), {}, ValueError, "only 1 rows"),
        (blobs(9), {"distance_threshold": 1}, ValueError, "exactly one of"),
        (blobs(9), {"method": "mona"}, ValueError, "method must be one of diana"),
        (blobs(9), {"max_memory": 10}, MemoryError, "max_memory is 10 bytes"),
        ([[1, 2], [3, np.inf]], {}, ValueError, "infinity at row 1, column 1"),
    ],
)
def test_mistakes_are_named(method, X, arguments, error, message):
    with pytest.raises(error, match=message):
        divisive(2, method).set_params(**arguments).fit(X)


def test_progress_reaches_the_end(capsys):
    DivisiveClustering(verbose=True).fit(np.round(blobs(30)))
    assert "100%" in capsys.readouterr().err
