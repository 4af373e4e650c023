"""Sampled k-means, k-modes and k-prototypes."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.metrics import adjusted_rand_score
from sklearn.utils.estimator_checks import parametrize_with_checks

import gpuclust
from gpuclust import KMeans, KModes, KPrototypes, SampledClustering
from tests.hard_inputs import THIRDS, gps
from tests.sampling.tables import mixed_frame


@parametrize_with_checks([SampledClustering(kind(3), 30) for kind in (KMeans, KPrototypes)])
def test_scikit_learns_conventions(estimator, check):
    check(estimator)


@pytest.mark.parametrize("refine", [0, 2])
def test_k_means_on_every_back_end(backend, refine):
    given = backend.asarray(gps())
    model = SampledClustering(KMeans(3, device=backend.device), 30, refine=refine, random_state=0)
    labels = model.fit_predict(given)
    assert type(labels) is type(given)
    assert adjusted_rand_score(backend.to_numpy(labels), THIRDS) == 1
    assert_array_equal(model.predict(gps()), backend.to_numpy(labels))


def test_a_mixed_frame_with_blanks():
    frame = mixed_frame(600).assign(floor=np.arange(600) % 3)
    prototypes = KPrototypes(4, categorical=["floor"])
    plain, refined = (
        SampledClustering(prototypes, 60, refine=refine, random_state=0).fit(frame)
        for refine in (0, 5)
    )
    assert plain.balance_.query("column == 'floor'")["level"].tolist() == [0, 1, 2]
    assert_array_equal(plain.labels_, plain.estimator_.predict(frame))
    assert_array_equal(refined.predict(frame[frame.columns[::-1]]), refined.labels_)


def test_a_gower_hierarchy_labels_by_the_nearest_sampled_row(monkeypatch):
    monkeypatch.setattr("gpuclust.sampling.mapping._PREDICTED_CELLS", 200)
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"age": rng.normal(size=300), "town": rng.choice(list("abc"), 300)})
    tree = gpuclust.AgglomerativeClustering(7, linkage="average", metric="gower")
    model = SampledClustering(tree, 40, random_state=0).fit(frame)
    sample = frame.iloc[model.sample_indices_]
    gaps = np.abs(frame[["age"]].to_numpy() - sample["age"].to_numpy()) / np.ptp(sample["age"])
    gaps += frame[["town"]].to_numpy() != sample["town"].to_numpy()
    assert_array_equal(model.labels_, model.estimator_.labels_[gaps.argmin(axis=1)])


def test_k_modes_samples_codes_as_categories():
    X = np.random.default_rng(0).integers(3, size=(200, 2))
    model = SampledClustering(KModes(3), 30, random_state=0).fit(X)
    assert model.balance_["level"].tolist() == [0, 1, 2] * 2


def test_a_sample_of_heavy_tailed_data_costs_little_more_than_the_full_fit(data_dir):
    frame = pd.read_csv(data_dir / "uci" / "shuttle.csv.gz").drop(columns="class")
    X = ((frame - frame.mean()) / frame.std()).to_numpy()
    means = KMeans(7, n_init=10, random_state=0)
    sampled = [SampledClustering(means, 1000, random_state=seed).fit(X) for seed in range(5)]
    cost = np.mean([-model.estimator_.score(X) for model in sampled])
    assert cost <= 1.05 * means.fit(X).inertia_
