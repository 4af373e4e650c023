"""`select_k` finds the k that is there, and says so when there is none."""

import warnings
from unittest import mock

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from gpuclust import AgglomerativeClustering, KMeans, KMedoids, KModes, TableClustering, read_table
from gpuclust.hierarchy import agglomerative, divisive
from gpuclust.selection.search import select_k
from tests import hard_inputs

CORNERS = np.array([[0, 0], [12, 0], [0, 12], [12, 12]])
X = CORNERS[np.arange(120) % 4] + np.random.default_rng(0).normal(size=(120, 2))
NOISE = np.random.default_rng(1).random((200, 2))
WARD = AgglomerativeClustering()


def test_the_silhouette_picks_4_on_ruspini(data_dir):
    ruspini = pd.read_csv(data_dir / "classic" / "ruspini.csv")
    found = select_k(KMedoids(), ruspini, range(2, 9), random_state=0)
    assert (found.best_k, found.runner_up, found.clear) == (4, 5, True)
    assert found.table["silhouette"][2] == pytest.approx(0.737657, abs=1e-6)
    assert found.message.startswith("k = 4 stands out (silhouette 0.738, against")


@pytest.mark.parametrize("name", ["R15", "s-set1"])
def test_the_silhouette_picks_15(data_dir, name):
    rows = read_table(data_dir / "shapes" / f"{name}.arff").iloc[:, :2]
    found = select_k(KMeans(), rows, range(2, 21), "silhouette", random_state=0)
    assert (found.best_k, found.clear) == (15, True)


@pytest.mark.parametrize("seed", range(3))
def test_the_gap_picks_1_on_uniform_noise(seed):
    noise = np.random.default_rng(seed).random((150, 2 + seed))
    found = select_k(KMeans(n_init=2), noise, range(1, 7), "gap", random_state=seed)
    assert (found.best_k, found.clear) == (1, False)
    assert "no clusters" in found.message


def test_the_gap_has_the_value_that_theory_gives():
    """Uniform rows on a line of length L have the variance L^2 / (12 k^2) within k equal parts."""
    line = (np.arange(600) % 2 * 10 + np.random.default_rng(0).normal(size=600))[:, None]
    table = select_k(KMeans(n_init=1), line, [1, 2, 3], "gap", random_state=0).table
    chance = 600 * np.ptp(line) ** 2 / 12 / table["k"] ** 2
    assert_allclose(table["gap"], np.log(chance / table["cost"]), atol=0.04)
    assert_allclose(table["gap_se"], np.sqrt(0.8 / 600), rtol=0.5)


@pytest.mark.parametrize("criterion", ["silhouette", "knee", "gap", "stability"])
def test_clusters_stand_out_and_noise_does_not(criterion):
    found = select_k(WARD, X, range(1, 9), criterion, n_resamples=8, random_state=0)
    assert (found.best_k, found.clear, found.criterion) == (4, True, criterion)
    ranked = found.table.sort_values("rank")["k"].tolist()
    assert ranked[:2] == [4, found.runner_up]
    for noise in (NOISE, NOISE[:, :1], NOISE * [10, 1]):
        found = select_k(KMedoids(), noise, range(1, 8), criterion, n_resamples=8, random_state=0)
        assert not found.clear
        assert found.message.startswith("No k stands out")


@pytest.mark.parametrize(
    ("ks", "reason"), [([2, 3, 4], "largest k"), ([4, 5, 6], "smallest k"), ([4], "no rival")]
)
def test_a_winner_at_the_end_of_the_range_is_not_clear(ks, reason):
    found = select_k(WARD, X, ks, random_state=0)
    assert (found.best_k, found.clear) == (4, False)
    assert reason in found.message


def test_without_a_reference_a_silhouette_must_be_strong():
    model = KMedoids(metric="precomputed")
    assert select_k(model, cdist(X, X), range(2, 7), random_state=0).clear
    assert (
        "may be chance" in select_k(model, cdist(NOISE, NOISE), range(2, 7), random_state=0).message
    )


def test_stability_as_a_check_keeps_an_unstable_k_from_winning():
    """Three clusters at the corners of a triangle can be paired in three ways that are as good."""
    corners = 20 * np.array([[0, 0], [1, 0], [0.5, 0.866]])
    rows = corners[np.arange(90) % 3] + np.random.default_rng(0).normal(size=(90, 2))
    alone = select_k(WARD, rows, [2, 3, 12], "knee", random_state=0)
    found = select_k(WARD, rows, [2, 3, 4], ["silhouette", "stability"], random_state=0)
    assert alone.best_k == found.best_k == 3
    assert found.table["stability"][0] < 0.8 < found.table["stability"][1]

    scores = found.table.assign(silhouette=[0.9, 0.8, 0.1])["silhouette"].to_numpy()
    with mock.patch(
        "gpuclust.selection.criteria.Study.silhouettes", side_effect=[scores, [0.1]] * 2
    ):
        assert select_k(WARD, rows, [2, 3, 4], "silhouette", random_state=0).best_k == 2
        assert (
            select_k(WARD, rows, [2, 3, 4], ["silhouette", "stability"], random_state=0).best_k == 3
        )


@pytest.mark.parametrize("name", ["gps", "timestamps"])
def test_data_far_from_the_origin(name):
    rows, criteria = getattr(hard_inputs, name)(), ["silhouette", "knee", "gap"]
    found = select_k(KMedoids(), rows, range(1, 6), criteria, n_resamples=3, random_state=0)
    assert (found.best_k, found.clear) == (3, True)
    assert found.table[criteria].idxmax().tolist() == [2, 2, 2]


@pytest.mark.parametrize(
    ("estimator", "module", "builder"),
    [
        (AgglomerativeClustering(None, distance_threshold=1), agglomerative, "build_hierarchy"),
        (divisive.DivisiveClustering(method="monothetic"), divisive, "divide"),
    ],
)
def test_a_hierarchy_is_built_once(estimator, module, builder):
    with mock.patch.object(module, builder, wraps=getattr(module, builder)) as build:
        found = select_k(estimator, X, range(2, 9), random_state=0)
    assert build.call_count == 2  # the other is of random rows, for comparison
    direct = clone(found.best_estimator).fit(X)
    assert direct.n_clusters == found.best_estimator.n_clusters_ == 4
    assert_array_equal(found.best_estimator.labels_, direct.labels_)
    assert getattr(found.best_estimator, "rules_", None) == getattr(direct, "rules_", None)


@pytest.mark.parametrize("estimator", [KMeans(n_init=1), WARD])
def test_every_route_gives_the_same_table(backend, estimator):
    options = {
        "criterion": ["silhouette", "stability", "knee"],
        "n_resamples": 2,
        "random_state": 0,
    }
    expected, rows = select_k(estimator, X[:40], [3, 4, 5], **options), backend.asarray(X[:40])
    found = select_k(clone(estimator).set_params(device=backend.device), rows, [3, 4, 5], **options)
    pd.testing.assert_frame_equal(found.table, expected.table)
    assert type(found.best_estimator.labels_) is type(rows)


@pytest.mark.parametrize("kind", ["array", "frame"])
def test_host_data_moves_to_the_gpu_once(emulated, kind):
    rows = X[:40] if kind == "array" else pd.DataFrame(X[:40], columns=["x", "y"])
    copies, upload = [], emulated.gpu.upload

    def watched(array):
        copies.append(isinstance(array, np.ndarray) and np.array_equal(array, X[:40]))
        return upload(array)

    with mock.patch.object(emulated.gpu, "upload", watched):
        found = select_k(KMeans(n_init=1, device="cuda"), rows, [3, 4, 5], random_state=0)
    model = found.best_estimator
    assert sum(copies) == 1 + (kind == "frame")  # whose winner is fitted again, for the names
    assert isinstance(model.labels_, np.ndarray)
    assert isinstance(model.cluster_centers_, np.ndarray)
    assert hasattr(model, "feature_names_in_") == (kind == "frame")
    assert_array_equal(model.labels_, found.labels[found.best_k])


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_a_search_on_a_sample(frame):
    table, options = frame({"x": X[:, 0], "y": X[:, 1]}), {"sample_size": 60, "random_state": 0}
    found = select_k(KMeans(), table, [5, 3, 4, 4], **options)
    assert found.table["k"].tolist() == [3, 4, 5]
    assert found.message.endswith("judged on 60 of 120 rows.")
    assert len(found.best_estimator.labels_) == 120
    unfitted = select_k(KMeans(), table, [3, 4, 5], refit=False, **options)
    assert_array_equal(unfitted.best_estimator.predict(table[:])[found.rows], found.labels[4])
    assert len(unfitted.best_estimator.labels_) == found.n_rows == 60
    assert repr(unfitted) == repr(found)


def test_a_k_with_too_few_distinct_rows_never_wins_and_does_not_warn():
    estimator = KMeans()
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        found = select_k(estimator, CORNERS[np.arange(30) % 3], range(2, 6))
    assert (found.best_k, found.runner_up, found.clear) == (3, 2, True)
    assert found.table["degenerate"].tolist() == [False, False, True, True]
    assert "too few distinct rows" in found.table["note"][3]
    assert estimator.get_params() == KMeans().get_params()


def test_the_winner_s_warnings_are_passed_on():
    with pytest.warns(UserWarning, match="looks like a square distance matrix"):
        select_k(WARD, cdist(X, X), [1, 4, 8], "stability", n_resamples=2)


@pytest.mark.parametrize("sample_size", [None, 60])
def test_weights_that_name_the_columns_in_another_order_are_refused(sample_size):
    table, w = pd.DataFrame(X, columns=["x", "y"]), pd.Series({"y": 0, "x": 1})
    monothetic = divisive.DivisiveClustering(method="monothetic", metric_params={"w": w})
    for estimator in monothetic, KMeans(feature_weights=w), KMedoids(metric_params={"w": w}):
        with pytest.raises(ValueError, match="names the columns in another order"):
            select_k(estimator, table, [2, 3], sample_size=sample_size, refit=False)


@pytest.mark.parametrize("estimator", [KMeans(), KModes(n_init=1)])
def test_a_dask_collection_is_refused(estimator):
    with pytest.raises(TypeError, match="X is a Dask collection"):
        select_k(estimator, da.from_array(X.round(), (60, 2)), [2, 3])


def test_progress_is_shown(capsys):
    select_k(KMeans(n_init=1), X, [2, 3, 4], ["silhouette", "gap"], n_resamples=2, verbose=True)
    shown = capsys.readouterr().err
    assert "Choosing k" in shown
    assert "100%" in shown


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"estimator": KMeans}, "must be a clustering estimator"),
        ({"estimator": make_pipeline(StandardScaler(), KMeans())}, "of a pipeline"),
        ({"estimator": TableClustering()}, "chooses k itself"),
        ({"k_values": 5}, r"such as range\(2, 11\)"),
        ({"k_values": []}, "k_values is empty"),
        ({"k_values": [0, 2.5]}, "each of k_values"),
        ({"k_values": [2, 121]}, "need 121 rows, but there are 120"),
        ({"k_values": [2, 61], "criterion": "stability"}, "need 122 rows"),
        ({"k_values": [1]}, "undefined for every candidate"),
        ({"criterion": "elbow"}, "criterion must be"),
        ({"criterion": "bic"}, "needs a likelihood"),
        ({"criterion": "knee"}, "at least three"),
        ({"estimator": KMedoids(metric="precomputed"), "criterion": "gap"}, "cannot do"),
        ({"covariance_types": "all"}, "GaussianMixture only"),
        ({"n_resamples": 1}, "n_resamples"),
        ({"X": np.ones((9, 2))}, "every candidate is degenerate"),
        ({"X": [[1], [np.nan], [2]]}, "NaN at row 1"),
        ({"X": "data.csv"}, "X must be an array"),
    ],
)
def test_bad_input(arguments, message):
    with pytest.raises(ValueError, match=message):
        select_k(**{"estimator": KMeans(), "X": X, "k_values": [2, 3]} | arguments)
