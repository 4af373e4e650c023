"""Each public estimator, with a table in which it must find three groups."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.utils.validation import has_fit_parameter

import gpuclust
from gpuclust.estimator import abilities

GROUP = np.repeat([0, 1, 2], 60)
_rng = np.random.default_rng(0)
# Multiples of 2^-10, which neither float32 nor the shifts below will round.
POINTS = np.round(1024 * (20 * np.eye(3)[GROUP] + _rng.normal(size=(180, 3)))) / 1024
CODES = (3 * GROUP[:, None] + (_rng.random((180, 6)) < 0.1)).astype(float)
MIXED = np.column_stack([POINTS, GROUP])
COUNTS = _rng.poisson(5 + 60 * np.eye(3)[GROUP]).astype(float)
TIMES = _rng.exponential(1 + 1e3 * np.repeat(np.eye(3), 3, axis=1)[GROUP])
WORDS = [list(_rng.choice([*("ab", "cd", "ef")[group]], 12)) for group in GROUP]


class Case(NamedTuple):
    name: str
    X: Any
    options: dict[str, Any] = {}  # noqa: RUF012

    def new(self, k=3):
        kind, fixed = getattr(gpuclust, self.name), {"random_state": 0, "device": "cpu"}
        if self.name == "SampledClustering":
            inner = Case(self.options["estimator"], self.X).new(k)
            return kind(inner, 90, random_state=0)
        model = kind(k, **self.options) if abilities(kind()).k_name else kind(**self.options)
        return model.set_params(**{n: v for n, v in fixed.items() if n in model.get_params()})

    def labels(self, X, k=3):
        return np.asarray(self.new(k).fit_predict(X))

    @property
    def answers(self):
        return answers(fitted(self)[0], self.X)

    @property
    def takes_weights(self):
        return has_fit_parameter(self.new(), "sample_weight")

    def __eq__(self, other):
        return self.title == other.title

    def __hash__(self):
        return hash(self.title)

    @property
    def title(self):
        return "-".join([self.name, *(v for v in self.options.values() if isinstance(v, str))])


GEOMETRIC = [
    *(
        Case("AgglomerativeClustering", POINTS, {"linkage": linkage})
        for linkage in ("ward", "average", "single", "centroid")
    ),
    Case("BayesianGaussianMixture", POINTS),
    *(
        Case("DivisiveClustering", POINTS, {"method": method})
        for method in ("diana", "bisecting", "monothetic")
    ),
    *(
        Case("GaussianMixture", POINTS, {"covariance_type": kind})
        for kind in ("full", "tied", "diag", "spherical")
    ),
    Case("HDBSCAN", POINTS, {"min_cluster_size": 20}),
    Case("EmbeddingClustering", POINTS, {"metric": "euclidean"}),
    Case("KMeans", POINTS),
    Case("BisectingKMeans", POINTS),
    Case("KMedoids", POINTS),
    Case("KMedoids", POINTS, {"method": "clara", "sample_size": 60}),
    Case("KMedoids", POINTS, {"metric": "gower"}),
    Case("KModes", CODES),
    Case("KPrototypes", MIXED, {"categorical": [3]}),
    Case("LatentClassMixture", MIXED, {"categorical": [3]}),
    Case("MiniBatchKMeans", POINTS),
    Case("SampledClustering", POINTS, {"estimator": "KMeans"}),
    Case("SampledClustering", POINTS, {"estimator": "AgglomerativeClustering"}),
    Case("SpectralClustering", POINTS),
    Case("SpectralClustering", POINTS, {"affinity": "rbf"}),
    Case("TableClustering", POINTS),
]
# Waiting times have a unit but no other origin, and counts have neither.
SCALABLE = [*GEOMETRIC, Case("ExponentialMixture", TIMES)]
TABULAR = [*SCALABLE, Case("MultinomialMixture", COUNTS), Case("PoissonMixture", COUNTS)]
TABULAR.append(Case("DBSCAN", POINTS, {"eps": 12}))  # whose radius has a unit
ALL = [*TABULAR, Case("MarkovMixture", WORDS)]


def each(cases):
    return pytest.mark.parametrize("case", cases, ids=[case.title for case in cases])


@cache
def fitted(case):
    model = case.new()
    return model, np.asarray(model.fit_predict(case.X))


def answers(model, X):
    """All that a fitted model says about rows."""
    methods = ("predict", "predict_proba", "transform", "score")
    found = {name: getattr(model, name)(X) for name in methods if hasattr(model, name)}
    return found | {"labels_": getattr(model, "labels_", 0)}


def fit_and_answer(model, X):
    return answers(model.fit(X), X)


def assert_same_bits(found, expected):
    assert found.keys() == expected.keys()
    for name in expected:
        assert_array_equal(found[name], expected[name], err_msg=name)
