"""The searches and starts of other packages, against their definitions."""

from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.spatial.distance import cdist

from gpuclust import KMedoids

RNG = np.random.default_rng(0)
X = RNG.normal(size=(50, 2))
WEIGHTS = RNG.uniform(0.5, 2, 50)
D = cdist(X, X)


def best_swap(medoids):
    swaps = ([*medoids[:c], row, *medoids[c + 1 :]] for c, row in product(range(4), range(50)))
    return min(swaps, key=lambda swapped: WEIGHTS @ D[:, swapped].min(axis=1))


def middles(medoids):
    labels = D[:, medoids].argmin(axis=1)
    costs = np.where(labels[:, None] == labels, D, 0) @ WEIGHTS
    return [np.argmin(np.where(labels == c, costs, np.inf)) for c in range(4)]


@pytest.mark.parametrize(("method", "step"), [("pam", best_swap), ("alternate", middles)])
@pytest.mark.parametrize("max_iter", [2, 20])
@pytest.mark.filterwarnings("ignore:the medoids were still changing")
def test_each_pass_is_the_textbooks(backend, method, step, max_iter):
    medoids = [0, 1, 2, 3]
    for _ in range(max_iter):
        medoids = step(medoids)
    model = KMedoids(4, method=method, init="first", max_iter=max_iter, device=backend.device)
    model.fit(backend.asarray(X), sample_weight=WEIGHTS)
    assert_array_equal(backend.to_numpy(model.medoid_indices_), sorted(medoids))
    assert model.n_iter_ < 20


def test_the_heuristic_start_is_the_most_central_rows():
    model = KMedoids(4, init="heuristic", max_iter=0).fit(X, sample_weight=WEIGHTS)
    assert_array_equal(model.medoid_indices_, np.sort(np.argsort(D @ WEIGHTS)[:4]))
