"""Edit distances and callable metrics give what their matrix gives, in every method."""

import pickle
import sys
from unittest import mock

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster import hierarchy
from scipy.spatial.distance import cdist, cityblock, minkowski, squareform
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score

from gpuclust import AgglomerativeClustering, KMedoids, closest_pair, linkage, pairwise_distances
from gpuclust.hierarchy.divisive import DivisiveClustering
from gpuclust.metrics import cophenetic_correlation, silhouette_samples, silhouette_score
from gpuclust.selection.search import select_k
from gpuclust.spectral.estimator import SpectralClustering
from tests.hard_inputs import blobs
from tests.scores.oracle import silhouettes


def edits(a, b):
    """Wagner and Fischer's table, a row at a time."""
    above = list(range(len(b) + 1))
    for i, x in enumerate(a, 1):
        row = [i]
        for j, y in enumerate(b):
            row.append(min(row[j] + 1, above[j + 1] + 1, above[j] + (x != y)))
        above = row
    return above[-1]


def matrix(metric, left, right):
    return np.array([[metric(a, b) for b in right] for a in left], float)


def misspelt(word, rng):
    at = rng.integers(len(word))
    return word[:at] + rng.choice(list("aeiouäß")) + word[at + rng.integers(2) :]


def unshared(a, b):
    return len(a ^ b) / len(a | b)


RNG, STEMS = np.random.default_rng(0), ["constantinople", "thessaloniki", "alexandria"]
TRUTH = np.arange(45) % 3
WORDS = [misspelt(STEMS[group], RNG) for group in TRUTH]
WORDS[-1] = WORDS[2]
SETS = [set(word) for word in WORDS]
EDITS = matrix(edits, WORDS, WORDS)
CASES = {
    "strings": (WORDS, "levenshtein", EDITS),
    "sequences": ([[(letter,) for letter in word] for word in WORDS], "levenshtein", EDITS),
    "sets": (SETS, unshared, matrix(unshared, SETS, SETS)),
}
ESTIMATORS = {
    "linkage": AgglomerativeClustering(3, linkage="average"),
    "medoids": KMedoids(3, random_state=0),
    "clara": KMedoids(3, method="clara", sample_size=20, random_state=0),
    "diana": DivisiveClustering(3),
    "spectral": SpectralClustering(3, random_state=0),
    "rbf": SpectralClustering(3, affinity="rbf", random_state=0),
}
each_case = pytest.mark.parametrize(("objects", "metric", "distances"), CASES.values(), ids=CASES)
each_estimator = pytest.mark.parametrize("estimator", ESTIMATORS.values(), ids=ESTIMATORS)


@each_case
@each_estimator
def test_estimators(backend, estimator, objects, metric, distances):
    model = clone(estimator).set_params(metric=metric, device=backend.device).fit(objects)
    expected = clone(model).set_params(metric="precomputed").fit(distances)
    assert adjusted_rand_score(TRUTH, model.labels_) == 1
    name = next(n for n in ("linkage_matrix_", "inertia_", "eigenvalues_") if hasattr(model, n))
    assert_allclose(getattr(model, name), getattr(expected, name), atol=1e-12)
    assert model.device_.startswith("cuda:") == (backend.device == "cuda")


@each_case
def test_functions(objects, metric, distances, monkeypatch):
    monkeypatch.setattr("gpuclust.distances.objects._STRIPE", 7)
    assert_array_equal(pairwise_distances(objects, metric=metric), distances)
    assert_array_equal(pairwise_distances(objects[:4], objects[2:], metric), distances[:4, 2:])
    i, j = np.argwhere(np.triu(distances == 0, 1))[0]
    assert closest_pair(objects, metric) == (i, j, 0)
    Z = linkage(objects, "single", metric, optimal_ordering=True)
    assert_array_equal(Z[:, 2], hierarchy.linkage(squareform(distances))[:, 2])
    expected = hierarchy.cophenet(Z, squareform(distances))[0]
    assert cophenetic_correlation(Z, objects, metric=metric) == pytest.approx(expected)


@each_case
@pytest.mark.parametrize("kept", [0, 10**6])
def test_the_silhouette(backend, objects, metric, distances, kept, monkeypatch):
    monkeypatch.setattr("gpuclust.metrics.scoring.KEPT_CELLS", kept)
    expected, options = silhouettes(distances, TRUTH), {"metric": metric, "device": backend.device}
    assert_allclose(silhouette_samples(objects, TRUTH, **options), expected)
    sampled = silhouette_score(objects, TRUTH, sample_size=1, random_state=0, **options)
    assert np.isclose(sampled, expected).any()


@each_estimator
@pytest.mark.filterwarnings("ignore:the graph has")
def test_select_k(estimator):
    model = clone(estimator).set_params(metric="levenshtein")
    assert select_k(model, WORDS, [2, 3, 4], random_state=0).best_k == 3


def test_medoids_label_new_objects(monkeypatch):
    monkeypatch.setattr("gpuclust.distances.objects._BLOCK_CELLS", 10)
    model = pickle.loads(pickle.dumps(KMedoids(3, metric="levenshtein", random_state=0).fit(WORDS)))
    assert model.cluster_centers_ == [WORDS[row] for row in model.medoid_indices_]
    new = ["", *STEMS, "alexander"]
    expected = matrix(edits, new, model.cluster_centers_)
    assert_array_equal(model.transform(new), expected)
    assert_array_equal(model.predict(new), expected.argmin(axis=1))
    assert model.score(new) == -expected.min(axis=1).sum()


def test_medoids_weigh_objects_and_drop_equal_ones():
    words = ["ab", "ab", "abc", "xyz"]
    model = KMedoids(1, metric="levenshtein").fit(words, sample_weight=[1, 1, 5, 0])
    assert (model.cluster_centers_, model.inertia_) == (["abc"], 2)
    with pytest.warns(ConvergenceWarning, match="only 3 of the medoids"):
        assert KMedoids(4, metric="levenshtein").fit(words).cluster_centers_ == words[1:]


@pytest.mark.parametrize(
    "kind",
    [tuple, np.array, pd.Series, pl.Series, pd.DataFrame, pl.DataFrame, lambda w: np.c_[w]],
)
def test_containers(kind):
    assert_array_equal(pairwise_distances(kind(WORDS), metric="levenshtein"), EDITS)
    model = KMedoids(3, metric="levenshtein", random_state=0).fit(kind(WORDS))
    assert_array_equal(model.predict(model.cluster_centers_), [0, 1, 2])


def test_symbols_are_compared_by_equality():
    sequences = [[97, 98], "ab", ["a", "b"], [], [-1], [-2], np.array([97, 98])]
    expected = matrix(edits, sequences, sequences)
    assert_array_equal(pairwise_distances(sequences, metric="levenshtein"), expected)


def test_a_function_gets_rows_and_keywords_and_each_pair_once():
    X, metric = blobs(12), mock.Mock(wraps=minkowski)
    model = AgglomerativeClustering(linkage="complete", metric=metric, metric_params={"p": 3})
    expected = hierarchy.linkage(squareform(cdist(X, X, "minkowski", p=3)), "complete")
    assert_allclose(model.fit(X).linkage_matrix_, expected)
    assert metric.call_count == 66
    frame = pd.DataFrame(X, columns=list("abc"))
    model = KMedoids(3, metric=cityblock).fit(frame)
    assert_array_equal(model.predict(frame[["c", "a", "b"]]), model.labels_)


@each_estimator
@pytest.mark.parametrize(
    ("objects", "options", "error", "message"),
    [
        (["a", None, "b"], {}, ValueError, "None at position 1"),
        ([["a"], [["b"]], []], {}, ValueError, "cannot be hashed"),
        ("abc", {}, ValueError, "not one str"),
        ([], {}, ValueError, "0 object"),
        (["a", "b"], {}, ValueError, "only 2"),
        (WORDS, {"metric_params": {"p": 1}}, ValueError, "p does not apply"),
        (WORDS, {"metric": lambda a, b: -1}, ValueError, "the metric gave -1 for '"),
        (WORDS, {"metric": lambda a, b: np.nan}, ValueError, "the metric gave nan"),
        (WORDS, {"metric": lambda a, b: None}, ValueError, "the metric gave None"),
        (WORDS, {"metric": lambda a, b: 1 / 0, "max_memory": 99}, MemoryError, "max_memory"),
    ],
)
def test_mistakes_are_named(estimator, objects, options, error, message):
    with pytest.raises(error, match=message):
        clone(estimator).set_params(**{"metric": "levenshtein"} | options).fit(objects)


def test_ward_is_refused_before_any_distance():
    with pytest.raises(ValueError, match="ward linkage is defined for the euclidean metric only"):
        AgglomerativeClustering(metric=lambda a, b: 1 / 0).fit(WORDS)


def test_without_rapidfuzz(monkeypatch):
    monkeypatch.setitem(sys.modules, "rapidfuzz.distance", None)
    with pytest.raises(ImportError, match="text extra"):
        linkage(WORDS, metric="levenshtein")
