"""Correlation distances that skip blanks pair by pair, against pandas."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform
from sklearn.metrics import adjusted_rand_score, silhouette_samples
from typer.testing import CliRunner

import gpuclust
from gpuclust import KMedoids, SampledClustering, SpectralClustering, pairwise_distances
from gpuclust.cli import app

RNG = np.random.default_rng(0)
GROUP = np.arange(60) % 3
GENES = 3 * RNG.normal(size=(3, 21))[GROUP] + RNG.normal(size=(60, 21))
GENES[RNG.random(GENES.shape) < 0.2] = np.nan
FRAME = pd.DataFrame(GENES).add_prefix("sample")
METHODS = {"nan_correlation": "pearson", "nan_spearman": "spearman"}

each_metric = pytest.mark.parametrize("metric", METHODS)


def by_pandas(X, metric, **options):
    return 1 - pd.DataFrame(X.T).corr(METHODS[metric], **options).fillna(0).to_numpy()


@each_metric
@pytest.mark.parametrize("min_periods", [1, 4])
def test_ties_and_pairs_with_little_in_common(metric, min_periods):
    rng = np.random.default_rng(1)
    X = np.where(rng.random((200, 9)) < 0.5, np.nan, rng.integers(3, size=(200, 9)))
    X = X[(pd.DataFrame(X).nunique(axis=1) > 1) & (np.isfinite(X).sum(axis=1) >= min_periods)]
    found = pairwise_distances(X / 10, metric=metric, min_periods=min_periods)
    assert_allclose(found, by_pandas(X, metric, min_periods=min_periods), atol=1e-12)
    assert_array_equal(found, found.T)
    assert not found.diagonal().any()


@each_metric
def test_offsets_units_and_a_skipped_outlier_change_nothing(metric):
    X = np.round(GENES * 64)
    expected = by_pandas(X, metric)
    for moved in (X + 2.0**40, X * 1e-200, X * 1e200, pd.DataFrame(X).astype("Int64")):
        assert_allclose(pairwise_distances(moved, metric=metric), expected, atol=1e-12)
    far = pairwise_distances(np.c_[np.full(60, 1e15), X], np.c_[np.full(60, np.nan), X], metric)
    assert_allclose(far, expected, atol=1e-12)


@each_metric
def test_linkage_medoids_and_the_silhouette(metric, tmp_path):
    distances = by_pandas(GENES, metric)
    tree = hierarchy.linkage(squareform(distances, checks=False), "average")
    assert_allclose(gpuclust.linkage(FRAME, "average", metric=metric)[:, 2], tree[:, 2])
    widths = silhouette_samples(distances, GROUP, metric="precomputed")
    assert_allclose(gpuclust.metrics.silhouette_samples(GENES, GROUP, metric=metric), widths)
    gpuclust.save(KMedoids(3, metric=metric, random_state=0).fit(FRAME), tmp_path / "model")
    model = gpuclust.load(tmp_path / "model")
    to_medoids = distances[:, model.medoid_indices_]
    assert_allclose(model.transform(FRAME.iloc[:, ::-1]), to_medoids, atol=1e-12)
    assert adjusted_rand_score(model.labels_, GROUP) == 1


def test_a_sample_matches_columns_by_name():
    inner = SpectralClustering(3, metric="nan_correlation")
    model = SampledClustering(inner, 45, random_state=0).fit(FRAME)
    assert adjusted_rand_score(model.predict(FRAME.iloc[:, ::-1]), GROUP) == 1


@pytest.mark.parametrize(
    ("Y", "options", "message"),
    [
        ([[1, np.nan, np.nan]], {}, "row 0 of Y has fewer than 2 numbers"),
        ([[1, 2, 3], [4, np.nan, 4]], {}, "row 1 of Y is constant"),
        ([[1, np.inf, 3]], {}, "Y contains infinity at row 0, column 1"),
        ([[1, 2]], {}, "X has 3 features, but .* 2"),
        (None, {"min_periods": 4}, "row 0 of X has fewer than 4 numbers"),
        (None, {"w": [1, 2, 3]}, "w does not apply"),
    ],
)
def test_what_has_no_distance_is_named(Y, options, message):
    with pytest.raises(ValueError, match=message):
        pairwise_distances([[1, 2, 4]], Y, "nan_spearman", **options)


def test_the_command_line_keeps_the_blanks(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    FRAME.to_csv("genes.csv", index=False)
    options = "--method agglomerative --metric nan_spearman -k 3 -o out.csv --save model.gpuclust"
    assert CliRunner().invoke(app, f"cluster genes.csv {options}".split()).exit_code == 0
    labels = pd.read_csv("out.csv")["cluster"]
    assert adjusted_rand_score(labels, GROUP) == 1
    model = gpuclust.load("model.gpuclust")
    tree = hierarchy.linkage(squareform(by_pandas(GENES, "nan_spearman"), checks=False), "average")
    assert_allclose(model.estimator_.distances_, tree[:, 2])
    assert_array_equal(model.predict(FRAME), labels)


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (FRAME.assign(kind=[*"abc"] * 20), "takes only numbers"),
        (FRAME.mask(FRAME.index.to_series() == 5, 1.0, axis=0), "5 has no two different numbers"),
    ],
)
def test_a_table_that_does_not_suit_is_refused(frame, message):
    with pytest.raises(ValueError, match=message):
        gpuclust.TableClustering(3, metric="nan_correlation").fit(frame)
