"""Each estimator is judged by the distances that it clusters by."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist, pdist

from gpuclust import (
    AgglomerativeClustering,
    KMeans,
    KMedoids,
    KModes,
    KPrototypes,
    MiniBatchKMeans,
    SampledClustering,
    pairwise_distances,
)
from gpuclust.hierarchy.divisive import DivisiveClustering
from gpuclust.selection.geometry import silhouettes
from gpuclust.selection.references import reference_for
from gpuclust.selection.search import select_k
from tests.hard_inputs import blobs
from tests.scores.oracle import scatter_scores
from tests.scores.oracle import silhouettes as oracle

X = blobs(60) * [1, 1000, 1]
CODES = np.random.default_rng(0).integers(3, size=(60, 2))
TABLE = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "c": np.array(list("xyz"))[CODES[:, 0]]})
TABLE["d"] = CODES[:, 1]
NUMBERS, MISMATCHES = X[:, :2], cdist(CODES, CODES, "hamming") * 2


def squares(rows, **options):
    return cdist(rows, rows, "sqeuclidean", **options)


def monothetic_distances():
    total = squares(NUMBERS / NUMBERS.std(axis=0))
    for column in CODES.T:
        indicators = np.eye(3)[column]
        total += squares(indicators) / indicators.var(axis=0).sum()
    return np.sqrt(total)


STANDARD = np.sqrt(squares(NUMBERS / NUMBERS.std(axis=0)) + 0.5 * MISMATCHES)
CASES = {
    "k-means": (KMeans(), X, cdist(X, X)),
    "weighted": (KMeans(feature_weights=[1, 1e-6, 2]), X, np.sqrt(squares(X, w=[1, 1e-6, 2]))),
    "sparse": (KMeans(n_init=1), scipy.sparse.csr_array(X), cdist(X, X)),
    "mini-batch": (MiniBatchKMeans(n_init=1), X.tolist(), cdist(X, X)),
    "k-modes": (KModes(n_init=1), TABLE[["c", "d"]], MISMATCHES),
    "k-prototypes": (KPrototypes(categorical=["d"], n_init=1), TABLE, STANDARD),
    "unscaled": (
        KPrototypes(categorical=[2, 3], scale=False, gamma=1e6, n_init=1),
        TABLE.to_numpy(),
        np.sqrt(squares(NUMBERS) + 1e6 * MISMATCHES),
    ),
    "sampled": (SampledClustering(KPrototypes(categorical=["d"], n_init=1), 40), TABLE, STANDARD),
    "medoids": (KMedoids(metric="cosine"), X, cdist(X, X, "cosine")),
    "given": (KMedoids(metric="precomputed"), STANDARD, STANDARD),
    "gower": (
        AgglomerativeClustering(linkage="average", metric="gower", metric_params={"ordinal": "d"}),
        TABLE,
        pairwise_distances(TABLE, metric="gower", ordinal="d"),
    ),
    "diana": (DivisiveClustering(metric="cityblock"), X, cdist(X, X, "cityblock")),
    "monothetic": (
        DivisiveClustering(method="monothetic", metric_params={"categorical": ["d"]}),
        TABLE,
        monothetic_distances(),
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_every_estimator_by_every_criterion_that_applies(name):
    estimator, rows, distances = CASES[name]
    criteria = ["silhouette", "stability", "knee"] + ["gap"] * (name not in ("sparse", "given"))
    found = select_k(estimator, rows, [2, 3, 4], criteria, n_resamples=2, random_state=0)
    expected = [oracle(distances, found.labels[k]).mean() for k in (2, 3, 4)]
    assert_allclose(found.table["silhouette"], expected, atol=1e-9)
    assert np.isfinite(found.table.loc[1, criteria].astype(float)).all()
    assert len(set(found.best_estimator.labels_)) == found.best_k
    assert_allclose(found.best_estimator.labels_, found.labels[found.best_k])


def test_mixed_rows_in_blocks_on_every_route(backend, monkeypatch):
    model = KPrototypes(3, categorical=["d"], init="cao").fit(TABLE)
    expected, model.device = oracle(STANDARD, model.labels_), backend.device
    assert_allclose(silhouettes(model, TABLE, model.labels_), expected, atol=1e-12)
    monkeypatch.setattr("gpuclust.selection.geometry.KEPT_CELLS", 0)
    assert_allclose(silhouettes(model, TABLE, model.labels_), expected, atol=1e-12)


def test_blanks_stand_at_the_mean_and_constant_columns_say_nothing():
    table = TABLE.assign(a=TABLE["a"].mask(TABLE.index < 5), e=0.1, f=np.nan)
    model = KPrototypes(3, categorical=["d"], init="cao").fit(table)
    numbers = table[["a", "b"]]
    numbers = ((numbers - numbers.mean()) / numbers.std(ddof=0)).fillna(0)
    expected = oracle(np.sqrt(squares(numbers) + 0.5 * MISMATCHES), model.labels_)
    assert_allclose(silhouettes(model, table, model.labels_), expected, atol=1e-12)


@pytest.mark.parametrize("unit", [1, 1e-100])
def test_the_cost_of_a_hierarchy(unit):
    found = select_k(AgglomerativeClustering(), X * unit, [2, 3, 4], "knee")
    expected = [scatter_scores(X * unit, found.labels[k])[0] for k in (2, 3, 4)]
    assert_allclose(found.table["cost"], expected)

    model = AgglomerativeClustering(linkage="average", metric="cityblock")
    found = select_k(model, X * unit, [1, 2, 3], "knee")
    groups = [X[found.labels[3] == label] * unit for label in range(3)]
    expected = sum(pdist(rows, "cityblock").sum() / len(rows) for rows in groups)
    assert_allclose(found.table["cost"][2], expected)


def test_references_keep_what_is_no_cluster():
    rng = np.random.default_rng(0)
    line = np.outer(np.r_[0:50, 950:1000], [1, 2]) + 1e9
    drawn = reference_for(KMeans(), line)(rng) - 1e9
    assert_allclose(drawn[:, 1], 2 * drawn[:, 0], atol=1e-5)
    assert np.histogram(drawn[:, 0], 4, (0, 999))[0].min() > 15

    table = TABLE.assign(a=TABLE["a"].mask(TABLE.index < 5), e=TABLE["c"])
    drawn = reference_for(KPrototypes(categorical=["d"]), table)(rng)
    assert drawn.dtypes.equals(table.dtypes)
    assert drawn["a"].isna().sum() == 5
    assert drawn["b"].between(table["b"].min(), table["b"].max()).all()
    assert not drawn["b"].isin(table["b"]).any()
    assert sorted(drawn["d"]) == sorted(table["d"])
    assert (drawn["c"] == drawn["e"]).mean() < 0.6
