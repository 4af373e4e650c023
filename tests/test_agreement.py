from itertools import combinations_with_replacement

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics.cluster import adjusted_rand_score, contingency_matrix

from gpuclust.metrics import purity
from gpuclust.metrics.agreement import adjusted_rand


def test_equals_the_contingency_table_definition():
    rng = np.random.default_rng(0)
    classes, clusters = rng.integers(0, 4, 200), rng.integers(-1, 9, 200)
    assert (
        purity(classes, clusters) == contingency_matrix(classes, clusters).max(axis=0).sum() / 200
    )


def test_is_not_symmetric():
    assert purity([0, 0, 0, 1], [5, 5, 5, 5]) == 0.75
    assert purity([5, 5, 5, 5], [0, 0, 0, 1]) == 1


def test_takes_labels_of_any_type():
    assert purity([1, "1", None, np.nan], ["a", "a", "b", "b"]) == 0.75
    assert purity(pd.Series(["x", "y", None], dtype="category"), [0, 0, 1]) == 2 / 3


def test_a_cluster_for_each_row_needs_no_square_table():
    assert purity(np.arange(200_000), np.arange(200_000)) == 1


@pytest.mark.parametrize(
    ("classes", "clusters", "message"),
    [([0, 1], [0], "2 rows"), ([], [], "labels_true"), ([0, 1], [[0], [1]], "labels_pred")],
)
def test_bad_shapes_are_named(classes, clusters, message):
    with pytest.raises(ValueError, match=message):
        purity(classes, clusters)


@pytest.mark.parametrize("n", [1, 2, 7, 300, 200_000])
def test_the_adjusted_rand_index_is_scikit_learns(n):
    rng = np.random.default_rng(n)
    some = rng.integers(-1, 3, n)
    alike = np.where(rng.random(n) < 0.8, some, 9)
    labellings = [some, alike, rng.integers(0, 5, n), np.zeros(n, int), np.arange(n)]
    for first, second in combinations_with_replacement(labellings, 2):
        expected = adjusted_rand_score(first, second)
        assert adjusted_rand(first, second) == pytest.approx(expected, abs=1e-12)
