import doctest
import pickle

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV
from sklearn.utils.estimator_checks import parametrize_with_checks

from gpuclust import KMedoids, pairwise_distances
from gpuclust.ops import gpu
from tests.hard_inputs import blobs

REPEATS = "a random start, and ties, depend on the order and the number of the rows"


@parametrize_with_checks(
    [KMedoids(3), KMedoids(3, method="clara", sample_size=15), KMedoids(3, metric="gower")],
    expected_failed_checks=lambda _: {
        f"check_sample_weight_equivalence_on_{form}_data": REPEATS for form in ("dense", "sparse")
    },
)
@pytest.mark.filterwarnings("ignore:n_clusters is")
def test_scikit_learns_conventions(estimator, check):
    check(estimator)


def test_the_example_runs():
    (example,) = doctest.DocTestFinder(recurse=False).find(KMedoids)
    assert doctest.DocTestRunner().run(example) == (0, 2)


@pytest.mark.parametrize("metric", ["manhattan", "gower", "precomputed"])
def test_results_are_of_the_inputs_kind_and_pickle_as_numpy(backend, metric):
    X = blobs(40).astype("f4")
    D = pairwise_distances(X, metric="manhattan" if metric == "precomputed" else metric)
    X = D if metric == "precomputed" else X
    given, new = backend.asarray(X), backend.asarray(X[:9])
    model = KMedoids(3, metric=metric, random_state=0, device=backend.device).fit(given)
    medoids, labels = map(backend.to_numpy, (model.medoid_indices_, model.labels_))
    expected = [
        (model.medoid_indices_, np.sort(medoids)),
        (model.labels_, D[:, medoids].argmin(axis=1)),
        (model.predict(new), labels[:9]),
        (model.transform(new), D[:9, medoids]),
        *([] if metric == "precomputed" else [(model.cluster_centers_, X[medoids])]),
    ]
    for result, values in expected:
        assert (type(result), result.device) == (type(given), given.device)
        assert_allclose(backend.to_numpy(result), values, 1e-5, strict=True)
    assert model.score(given) == -model.inertia_
    assert model.device_.startswith("cuda:") == (backend.device == "cuda")
    assert_array_equal(model.predict(X), labels)

    opened = pickle.loads(pickle.dumps(model))
    assert type(opened.labels_) is type(opened.medoid_indices_) is np.ndarray
    assert isinstance(
        opened.cluster_centers_, type(None) if metric == "precomputed" else np.ndarray
    )


def test_a_gpu_model_predicts_where_there_is_no_gpu(emulated, monkeypatch):
    X = blobs(30)
    stored = pickle.dumps(KMedoids(3, device="cuda").fit(emulated.asarray(X)))

    def no_gpu(index=None):
        raise gpu.GpuUnavailableError("none")

    with monkeypatch.context() as patch:
        patch.setattr(gpu, "open_gpu", no_gpu)
        model = pickle.loads(stored)
        assert_array_equal(model.predict(X), model.labels_)


def shop(n=60):
    rng = np.random.default_rng(0)
    sizes = pd.CategoricalDtype(["S", "M", "L"], ordered=True)
    columns = {
        "colour": rng.choice(["red", "blue", None], n),
        "count": rng.integers(100, size=n),
        "size": pd.Categorical.from_codes(rng.integers(-1, 3, n), dtype=sizes),
    }
    return pd.DataFrame(columns, index=np.arange(n) * 10)


def test_frames_keep_their_rows_and_match_by_name():
    X = shop()
    model = KMedoids(4, metric="gower", random_state=0).fit(X)
    pd.testing.assert_frame_equal(model.cluster_centers_, X.iloc[model.medoid_indices_])
    assert_array_equal(model.predict(X.iloc[:, ::-1].assign(note="x")), model.labels_)
    # One row has no ranges of its own.
    assert_allclose(model.transform(X[:1]), model.transform(X)[:1])
    unseen = model.transform(pd.DataFrame({"colour": ["green"], "count": [None], "size": [None]}))
    assert_array_equal(unseen, np.ones((1, 4)))
    with pytest.raises(ValueError, match="X lacks column 'size'"):
        model.predict(X[["count", "colour"]])


def test_numeric_and_polars_frames_and_mixed_lists():
    polars = pytest.importorskip("polars")
    columns = dict(zip("abc", blobs(30).T, strict=True))
    for X in (pd.DataFrame(columns), polars.DataFrame(columns)):
        model = KMedoids(3).fit(X)
        assert type(model.cluster_centers_) is type(X)
        assert_array_equal(model.predict(model.cluster_centers_[["c", "a", "b"]]), [0, 1, 2])
    model = KMedoids(1, metric="gower").fit([[1, "a"], [2, "a"], [4, "b"]])
    assert model.cluster_centers_.tolist() == [[2, "a"]]


@pytest.mark.parametrize("metric", ["euclidean", "gower"])
@pytest.mark.parametrize(
    "arguments", [{}, {"init": "random"}, {"method": "clara", "sample_size": 30}]
)
def test_weight_zero_equals_deleting_the_row(metric, arguments):
    rng = np.random.default_rng(0)
    X, weights = rng.random((200, 2)), rng.integers(3, size=200)
    X[0, 0], weights[0] = 9999, 0  # would stretch one of Gower's ranges
    kept = np.flatnonzero(weights)
    weighted, deleted = (KMedoids(6, metric=metric, random_state=1, **arguments) for _ in range(2))
    weighted.fit(X, sample_weight=weights)
    deleted.fit(X[kept], sample_weight=weights[kept])
    assert_array_equal(weighted.medoid_indices_, kept[deleted.medoid_indices_])
    assert_array_equal(weighted.labels_, deleted.predict(X))
    assert weighted.inertia_ == deleted.inertia_ == -weighted.score(X, sample_weight=weights)


def test_whole_weights_equal_repeated_rows():
    X, weights = blobs(60), np.random.default_rng(0).integers(4, size=60)
    weighted = KMedoids(4, init="build").fit(X, sample_weight=weights)
    repeated = KMedoids(4, init="build").fit(np.repeat(X, weights, axis=0))
    assert_array_equal(weighted.cluster_centers_, repeated.cluster_centers_)
    assert_allclose(weighted.inertia_, repeated.inertia_)


@pytest.mark.parametrize(
    "arguments", [{}, {"init": "random"}, {"init": "build"}, {"method": "clara", "sample_size": 6}]
)
def test_three_distinct_rows_give_three_clusters(backend, arguments):
    X = np.tile([[0.0, 0], [1, 0], [5, 5]], (10, 1))
    model = KMedoids(5, random_state=0, device=backend.device, **arguments)
    with pytest.warns(ConvergenceWarning, match="n_clusters is 5, but only 3"):
        model.fit(backend.asarray(X))
    centres, labels = map(backend.to_numpy, (model.cluster_centers_, model.labels_))
    assert len(centres) == 3
    assert_array_equal(centres[labels], X)


def test_one_row():
    model = KMedoids(1).fit([[3, 4]])
    assert (model.labels_.tolist(), model.inertia_, model.score([[0, 0]])) == ([0], 0, -5)


def test_given_distances_stay_unchanged_and_cross_validate():
    D = cdist(blobs(60), blobs(60))
    D.flags.writeable = False
    search = GridSearchCV(KMedoids(metric="precomputed"), {"n_clusters": [1, 4]}, cv=2).fit(D)
    assert search.best_params_ == {"n_clusters": 4}
    with pytest.raises(ValueError, match="X has 3 features, but KMedoids is expecting 60"):
        search.predict(D[:, :3])
    with pytest.raises(ValueError, match=r"cell \[0, 0\] is negative"):
        search.predict(D[:1] - 1)
    with pytest.warns(UserWarning, match='metric="precomputed"'):
        KMedoids(2).fit(D)


def test_verbose_shows_a_bar(capsys):
    KMedoids(2, verbose=True).fit(blobs(20))
    assert "K-medoids of 20 rows" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"n_clusters": 11}, "only 10 rows"),
        ({"n_clusters": 0}, "n_clusters must be"),
        ({"weights": [1] + [0] * 9}, "only 1 rows have a sample_weight"),
        ({"weights": [-1] * 10}, "sample_weight is -1"),
        ({"method": "fastermsc"}, "method must be one of"),
        ({"init": "k-means++"}, "init must be one of"),
        ({"init": np.ones((2, 3))}, "or 2 row numbers"),
        ({"init": [1, 1]}, "distinct row numbers from 0 to 9"),
        ({"init": [1, 10]}, "distinct row numbers from 0 to 9"),
        ({"init": [3, 0], "weights": range(10)}, "row 0, whose weight is zero"),
        ({"n_init": 0}, "n_init must be"),
        ({"max_iter": -1}, "max_iter must be"),
        ({"sample_size": 5}, 'sample_size belongs to method="clara"'),
        ({"method": "clara", "sample_size": 1}, "sample_size must be a whole number, 2 or more"),
        ({"metric_params": {"q": 1}}, "metric_params must be"),
        ({"metric": "precomputed"}, "must be square"),
        ({"metric": "precomputed", "metric_params": {"ordinal": [0]}}, "ordinal does not apply"),
        ({"metric": "precomputed", "X": [[0, 1], [2, 0]]}, r"not symmetric: cell \[0, 1\]"),
        ({"X": [[0, 1], [2, 3], [4, np.nan]]}, "NaN at row 2, column 1"),
        ({"metric": "cosine", "X": [[1, 1], [0, 0], [1, 2]]}, "row 1 of X is all zero"),
    ],
)
def test_bad_arguments(arguments, message):
    arguments = {"n_clusters": 2, "X": blobs(10), "weights": None} | arguments
    X, weights = arguments.pop("X"), arguments.pop("weights")
    with pytest.raises(ValueError, match=message):
        KMedoids(**arguments).fit(X, sample_weight=weights)


def test_a_streamed_transform_has_a_column_for_each_medoid():
    X = blobs(60)
    model = KMedoids(3, random_state=0).fit(X)
    lazy = model.transform(da.from_array(X, (25, 3)))
    assert (model.n_clusters_, lazy.shape) == (3, (60, 3))
    assert_array_equal(lazy.compute(scheduler="sync"), model.transform(X))


def test_weights_that_name_the_columns_in_another_order_are_refused():
    model = KMedoids(2, metric="gower", metric_params={"w": pd.Series({"b": 0, "a": 1})})
    with pytest.raises(ValueError, match="w names the columns in another order"):
        model.fit(pd.DataFrame({"a": [1, 2, 3], "b": [*"xyy"]}))
