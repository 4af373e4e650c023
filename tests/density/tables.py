"""One table and metric for each route that a search can take on the CPU."""

from functools import cache

import numpy as np
import pytest
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import haversine_distances

from gpuclust import pairwise_distances
from tests.density.oracle import in_noise

N = 300


def _by_scipy(d, metric, **params):
    X = in_noise(N, d, seed=d)
    return X, metric, params, cdist(X, X, metric, **params)


def _places():
    X = in_noise(N) / 30
    return X, "haversine", {}, haversine_distances(X)


def _with_blanks():
    X = in_noise(N, 4)
    X[::7, 1] = np.nan
    return X, "gower", {}, pairwise_distances(X, metric="gower")


def _given():
    distances = _by_scipy(3, "euclidean")[-1]
    return distances, "precomputed", {}, distances


def _sparse_rows():
    X = np.where(abs(in_noise(N, 20)) > 2, in_noise(N, 20), 0)
    return csr_array(X), "cosine", {}, cdist(X, X, "cosine")


def _objects():
    X, _, _, distances = _by_scipy(1, "cityblock")
    return X[:80], lambda a, b: abs(a[0] - b[0]), {}, distances[:80, :80]


ROUTES = {
    "tree": lambda: _by_scipy(2, "euclidean"),
    "weighted": lambda: _by_scipy(3, "euclidean", w=[1.0, 4, 0.5]),
    "manhattan": lambda: _by_scipy(5, "cityblock"),
    "chebyshev": lambda: _by_scipy(4, "chebyshev"),
    "minkowski": lambda: _by_scipy(3, "minkowski", p=3),
    "haversine": _places,
    "bytes": lambda: _by_scipy(40, "euclidean"),
    "cosine": lambda: _by_scipy(24, "cosine"),
    "panels": lambda: _by_scipy(20, "cityblock"),
    "canberra": lambda: _by_scipy(6, "canberra"),
    "gower": _with_blanks,
    "matrix": _given,
    "sparse rows": _sparse_rows,
    "function": _objects,
}
each_route = pytest.mark.parametrize("route", ROUTES)


@cache
def table_of(route):
    """The input, the arguments that name its metric, and its distances."""
    X, metric, params, distances = ROUTES[route]()
    distances = distances * (1 - np.eye(len(distances)))
    return X, {"metric": metric, "metric_params": params or None}, distances
