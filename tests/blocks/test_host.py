"""A host table that is streamed gives what it gives when it is taken whole."""

import pickle
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score

import gpuclust as gc
from gpuclust.rows.host import HostBlocks
from tests.blocks.tables import K, mixed, numbers, weights

X, FRAME = numbers(), mixed()
COUNTS = np.random.default_rng(0).poisson(np.exp(X / 2)).astype(float)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("init", ["k-means++", X[:K]], ids=["seeded", "given"])
def test_k_means(small_host, init, weighted):
    w = weights(len(X)) if weighted else None
    whole = gc.KMeans(K, init=init, random_state=0).fit(X, sample_weight=w)
    with small_host():
        streamed = clone(whole).fit(X, sample_weight=w)
        score, distances = streamed.score(X, sample_weight=w), streamed.transform(X)
    assert_array_equal(streamed.labels_, whole.labels_)
    assert_allclose(streamed.cluster_centers_, whole.cluster_centers_, atol=1e-12)
    assert streamed.n_iter_ == whole.n_iter_ > 2
    assert_allclose([streamed.inertia_, -score], whole.inertia_, rtol=1e-12)
    assert_allclose(distances, whole.transform(X), atol=1e-10)


def test_an_empty_cluster_is_reseeded_from_any_block(small_host):
    whole = gc.KMeans(K, init=np.vstack([X[:2], np.full((2, 6), 1e3)])).fit(X)
    with small_host():
        assert_array_equal(clone(whole).fit(X).labels_, whole.labels_)


@pytest.mark.parametrize("init", ["k-means++", "random"])
def test_too_few_distinct_rows_give_fewer_clusters(small_host, init):
    with small_host(), pytest.warns(ConvergenceWarning, match="too few distinct rows"):
        model = gc.KMeans(K, init=init, n_init=1, random_state=0).fit(np.repeat(X[:2], 6000, 0))
    assert np.bincount(model.labels_).tolist() == [6000, 6000]


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    ("kind", "table"),
    [(gc.KPrototypes, FRAME), (gc.KModes, FRAME.round(-3).astype({"age": str}))],
    ids=["prototypes", "modes"],
)
def test_mixed_tables(small_host, kind, table, weighted):
    w = weights(len(table)) if weighted else None
    whole = kind(K, init=table.iloc[-8:-4]).fit(table, sample_weight=w)
    with small_host():
        streamed = clone(whole).fit(table, sample_weight=w)
    assert_array_equal(streamed.labels_, whole.labels_)
    pd.testing.assert_frame_equal(streamed.cluster_centers_, whole.cluster_centers_, rtol=1e-10)


@pytest.mark.parametrize("init", ["k-means++", "huang", "cao", "random"])
def test_every_start_finds_a_good_partition(small_host, init):
    model = gc.KPrototypes(K, init=init, n_init=3, max_iter=5, random_state=0)
    with small_host():
        streamed = clone(model).fit(FRAME)
    assert streamed.inertia_ < 1.02 * model.fit(FRAME).inertia_


def test_cao_s_start_makes_no_draws(small_host):
    with small_host():
        fits = [gc.KPrototypes(K, init="cao", max_iter=1, random_state=seed) for seed in (0, 1)]
        assert fits[0].fit(FRAME).inertia_ == fits[1].fit(FRAME).inertia_


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    ("model", "table"),
    [
        (gc.GaussianMixture(K), X),
        (gc.GaussianMixture(K, covariance_type="diag", n_init=2), X),
        (gc.GaussianMixture(K, covariance_type="spherical", hard=True), X),
        (gc.PoissonMixture(K), COUNTS),
        (gc.ExponentialMixture(2), np.exp(X)),
        (gc.MultinomialMixture(K), COUNTS),
        (gc.LatentClassMixture(K), FRAME),
    ],
    ids=lambda value: str(value)[:40] if hasattr(value, "fit") else "",
)
@pytest.mark.filterwarnings("ignore:EM has not converged")
def test_mixtures(small_host, model, table, weighted):
    w = weights(len(table)) if weighted else None
    whole = clone(model).set_params(random_state=0, max_iter=5, accelerate=False)
    whole.fit(table, sample_weight=w)
    streamed = clone(whole)
    with small_host():
        streamed.fit(table, sample_weight=w)
        answers = streamed.predict_proba(table), streamed.score_samples(table)
        bic = streamed.bic(table, w)
    assert_allclose(streamed.lower_bounds_, whole.lower_bounds_, rtol=1e-9)
    assert_allclose(answers[0], whole.predict_proba(table), atol=1e-8)
    densities = whole.score_samples(table)
    # A document without words has probability 1, and no error is small beside a logarithm of 0.
    certain = np.zeros(len(table), bool)
    if isinstance(model, gc.MultinomialMixture):
        certain = ~table.any(axis=1)
    assert_allclose([answers[1][certain], densities[certain]], 0, atol=1e-15)
    assert_allclose(answers[1][~certain], densities[~certain], rtol=1e-8)
    assert bic == pytest.approx(whole.bic(table, w), rel=1e-10)


@pytest.mark.parametrize(
    "model",
    [
        gc.MiniBatchKMeans(K, random_state=0),
        gc.KMedoids(K, random_state=0),
        gc.DivisiveClustering(K, method="bisecting", random_state=0),
        gc.SampledClustering(gc.AgglomerativeClustering(K), 100, random_state=0),
        gc.TableClustering(K),
    ],
    ids=lambda model: type(model).__name__,
)
def test_every_predict_streams(small_host, model):
    expected = model.fit(X[:300]).predict(X)
    with small_host():
        found = model.predict(X)
    assert found.dtype == expected.dtype
    assert_array_equal(found, expected)


@pytest.mark.parametrize("refine", [0, 50])
def test_sampled_clustering(small_host, refine):
    inner = gc.KPrototypes(K, random_state=0)
    with small_host():
        model = gc.SampledClustering(inner, 400, refine=refine, random_state=0).fit(FRAME)
    assert len(model.sample_indices_) == 400
    assert adjusted_rand_score(model.labels_, inner.fit_predict(FRAME)) > (0.99 if refine else 0.85)


@pytest.mark.parametrize("model", [gc.KMeans(K), gc.GaussianMixture(K)], ids=str)
def test_a_bad_cell_is_placed_in_the_whole_table(small_host, model):
    bad = X.copy()
    bad[9001, 2] = np.inf
    with small_host(), pytest.raises(ValueError, match=r"row \d+") as raised:
        model.fit(bad)
    rows = [int(word.strip(",)")) for word in _after("row", str(raised.value).split())]
    assert sum(rows) == 9001


def _after(word, words):
    return [words[i + 1] for i, each in enumerate(words) if each == word]


@pytest.mark.filterwarnings("ignore:EM has not converged")
@pytest.mark.parametrize(
    ("model", "table"),
    [
        (gc.KMeans(K, init=X[:K], max_iter=3), X[:1500]),
        (gc.KPrototypes(K, init=FRAME.iloc[-8:-4], max_iter=3), FRAME.iloc[-1500:]),
        (gc.GaussianMixture(2, max_iter=2, random_state=0), X[:1500, :2]),
    ],
    ids=["means", "prototypes", "gaussian"],
)
def test_a_table_larger_than_the_gpu_passes_through_it(emulated, monkeypatch, model, table):
    monkeypatch.setattr("gpuclust.mixture.starts._STARTING_ROWS", 300)  # which have to fit whole
    monkeypatch.setattr("gpuclust.mixture.starts._STARTING_ROWS_A_COMPONENT", 1)
    expected = clone(model).set_params(device="cpu").fit_predict(table)
    emulated.gpu.free_bytes, sizes, upload = 100_000, [], emulated.gpu.upload
    monkeypatch.setattr(emulated.gpu, "upload", lambda x: sizes.append(x.shape) or upload(x))
    model = clone(model).set_params(device="cuda").fit(table)
    sizes.clear()
    assert_array_equal(model.predict(table), expected)
    assert model.device_ == "cuda:0"
    assert 0 < max(shape[0] for shape in sizes if shape) < len(table) / 4


def test_a_block_is_dropped_only_after_the_gpu_has_finished_with_it(emulated):
    """It lies in the memory of the reader's stream, which does not wait for our kernels."""
    blocks = HostBlocks.of_table(np.zeros((30, 2)), 10, "cuda")
    assert blocks.map(lambda block: emulated.gpu.waits) == [0, 1, 2]
    assert emulated.gpu.waits == 3


_UNDER_A_CAP = """
import pickle, resource, sys
import numpy as np, psutil
X = np.load(sys.argv[1], mmap_mode="r")
models = pickle.load(sys.stdin.buffer)
for model in models:  # loads the kernels, and starts their threads
    model.fit(np.array(X[:20_000]))
cap = psutil.Process().memory_info().data + X.nbytes // 4
resource.setrlimit(resource.RLIMIT_DATA, (cap, cap))
try:
    np.array(X)
except MemoryError:
    pickle.dump([model.fit(X) for model in models], sys.stdout.buffer)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limit on a process's data")
@pytest.mark.filterwarnings("ignore:EM has not converged")
def test_a_memory_map_four_times_the_memory_that_is_left(tmp_path):
    """bench/cpu/scaling.py caps the whole process, which takes a map of several gigabytes."""

    table = np.tile(numbers(100_000, 32), (20, 1))
    table += np.linspace(0, 1, len(table))[:, None]
    np.save(tmp_path / "X.npy", table)
    start = {"means_init": table[:K], "max_iter": 2, "random_state": 0}
    models = [
        gc.KMeans(K, init=table[:K], max_iter=3),
        gc.GaussianMixture(K, covariance_type="diag", **start),
    ]
    command = [sys.executable, "-c", _UNDER_A_CAP, tmp_path / "X.npy"]
    done = subprocess.run(command, input=pickle.dumps(models), capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    means, mixture = pickle.loads(done.stdout)
    assert_array_equal(means.labels_, models[0].fit(table).labels_)
    assert_allclose(mixture.means_, models[1].fit(table).means_, atol=1e-9)


def test_a_sampled_start_keeps_the_heavy_rows_of_any_block(small_host, monkeypatch):
    monkeypatch.setattr("gpuclust.mixture.starts._STARTING_ROWS", 200)
    monkeypatch.setattr("gpuclust.mixture.starts._STARTING_ROWS_A_COMPONENT", 1)
    rows, w, heavy = X.copy(), weights(len(X)), [5000, 8000, 11_999]
    rows[heavy] = 100 * np.eye(6)[:3]
    w[heavy] = len(X)
    whole = gc.GaussianMixture(4, covariance_type="tied", max_iter=0, random_state=0)
    whole.fit(rows, sample_weight=w)
    with small_host():
        streamed = clone(whole).fit(rows, sample_weight=w)
    assert_allclose(streamed.means_, whole.means_, atol=1e-9)
    assert_allclose(whole.weights_[whole.predict(rows[heavy])], len(X) / w.sum(), rtol=0.05)


def test_documents_are_drawn_with_the_lengths_of_all_blocks(monkeypatch):
    monkeypatch.setattr("gpuclust.mixture.starts._STARTING_ROWS", 20)
    monkeypatch.setattr("gpuclust.mixture.starts._STARTING_ROWS_A_COMPONENT", 1)
    whole = gc.MultinomialMixture(1, random_state=0).fit(COUNTS[:600])
    streamed = clone(whole).fit(HostBlocks.of_table(COUNTS[:600], 250, "cpu"))
    assert_array_equal(streamed.sample(200)[0].sum(axis=1), whole.sample(200)[0].sum(axis=1))


def test_a_warm_start_names_a_new_level_by_its_row_in_the_table(small_host):
    model = gc.LatentClassMixture(2, n_init=1, tol=0.1, warm_start=True).fit(FRAME[-300:-5])
    with small_host(), pytest.raises(ValueError, match=r"level at row .* column 'town'") as refusal:
        model.fit(FRAME)
    assert sum(map(int, re.findall(r"row (\d+)", str(refusal.value)))) == len(FRAME) - 5
