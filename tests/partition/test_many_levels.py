"""Categories with more levels than a count for each cluster could be kept for."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gpuclust import KModes, KPrototypes
from gpuclust.ops import plan
from gpuclust.rows.host import HostBlocks
from tests.mixture.samples import peak_bytes
from tests.partition import oracle


def test_a_thousand_modes_of_ten_thousand_levels_take_little_memory():
    codes = np.random.default_rng(0).integers(10_000, size=(20_000, 4))
    model = KModes(1000, init=codes[:1000], max_iter=2, device="cpu")
    KModes(2, init=codes[:2], device="cpu").fit(codes)  # loads the kernels
    assert peak_bytes(lambda: model.fit(codes)) < 20e6


def test_counts_that_cannot_fit_are_refused_first(monkeypatch):
    monkeypatch.setattr("gpuclust.partition.kprototypes.free_host_memory", lambda: 1e6)
    with pytest.raises(MemoryError, match=r"Counting 1,001 levels in 100 clusters needs 4\.0 MB"):
        KModes(100).fit(np.arange(1000)[:, None])


def test_sparse_counts_give_the_modes_of_the_textbook(backend, monkeypatch):
    monkeypatch.setattr(plan, "_LEAST_DENSE", 0)
    rng = np.random.default_rng(0)
    numbers, codes = rng.normal(size=(200, 2)), rng.integers([3, 400, 400], size=(200, 3))
    X, weights = np.hstack([codes, numbers]), rng.integers(1, 4, 200) / 2
    options = {"categorical": [0, 1, 2], "gamma": 0.7, "scale": False, "device": backend.device}
    model = KPrototypes(12, init=X[:12], **options).fit(backend.asarray(X), sample_weight=weights)
    assert plan.counts_are_sparse(200, 3, sum(map(len, model._layout.levels)), 12)
    labels, _, modes, _ = oracle.lloyd(numbers, codes, range(12), weights=weights, gamma=0.7)
    assert_array_equal(backend.to_numpy(model.labels_), labels)
    assert_array_equal(backend.to_numpy(model.cluster_centers_)[:, :3], modes)


@pytest.mark.parametrize("step", [50, 270], ids=["all sparse", "dense and sparse"])
def test_the_counts_of_blocks_add_up(monkeypatch, step):
    monkeypatch.setattr(plan, "_LEAST_DENSE", 0)
    codes = np.random.default_rng(0).integers(40, size=(300, 3))
    model = KModes(6, init=codes[:6]).fit(HostBlocks.of_table(codes, step, "cpu"))
    labels, _, modes, _ = oracle.lloyd(np.empty((300, 0)), codes, range(6), gamma=1)
    assert_array_equal(model.labels_, labels)
    assert_array_equal(model.cluster_centers_, modes)
