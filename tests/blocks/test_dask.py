"""Dask collections on a cluster of two processes give what one process gives."""

import os
import pickle
from unittest import mock

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.metrics import adjusted_rand_score

import gpuclust as gc
from gpuclust.rows.on_dask import DaskBlocks
from tests.blocks.tables import K, mixed, numbers, weights

pytestmark = [
    pytest.mark.filterwarnings("ignore:EM has not converged"),
]

X, FRAME = numbers(3000), mixed(3000)
CHUNKINGS = {
    "uneven": lambda: da.from_array(X, ((1, 2000, 7, 992), (2, 4))),
    "empty": lambda: da.from_array(X, ((0, 1500, 0, 1500, 0), 6)),
    "unknown": lambda: (lambda Y: Y[Y[:, 0] < 1e9])(da.from_array(X, (800, 6))),
}


@pytest.fixture(autouse=True, scope="module")
def client(dask_cluster):
    with Client(dask_cluster) as client:
        client.wait_for_workers(2)
        yield client


@pytest.mark.parametrize("chunking", CHUNKINGS)
def test_k_means(chunking):
    whole = gc.KMeans(K, init=X[:K]).fit(X)
    spread = clone(whole).fit(table := CHUNKINGS[chunking]())
    assert isinstance(spread.labels_, da.Array)
    assert_array_equal(spread.labels_.compute(), whole.labels_)
    assert_allclose(spread.cluster_centers_, whole.cluster_centers_, atol=1e-12)
    assert spread.n_iter_ == whole.n_iter_
    assert_allclose([spread.inertia_, -spread.score(table)], whole.inertia_, rtol=1e-12)
    assert_allclose(spread.transform(table).compute(), whole.transform(X), atol=1e-10)


@pytest.mark.parametrize("chunking", CHUNKINGS)
def test_gaussian_mixture(chunking):
    whole = gc.GaussianMixture(K, max_iter=6, random_state=0).fit(X)
    spread = clone(whole).fit(table := CHUNKINGS[chunking]())
    assert_allclose(spread.covariances_, whole.covariances_, atol=1e-9)
    assert_allclose(spread.predict_proba(table).compute(), whole.predict_proba(X), atol=1e-8)
    assert spread.bic(table) == pytest.approx(whole.bic(X), rel=1e-10)


@pytest.mark.parametrize("lazy", [False, True])
def test_weights_need_not_be_chunked_like_the_rows(lazy):
    w = weights(len(X))
    whole = gc.KMeans(K, init=X[:K]).fit(X, sample_weight=w)
    spread = clone(whole).fit(da.from_array(X, 900), None, da.from_array(w, 700) if lazy else w)
    assert_allclose(spread.cluster_centers_, whole.cluster_centers_, atol=1e-12)


@pytest.mark.parametrize("as_category", [False, True])
def test_partitions_agree_on_category_codes(as_category):
    """Each partition has other levels, and as a category also other codes for them."""
    frame = FRAME.sort_values("town", ascending=False, ignore_index=True)
    table = dd.from_pandas(frame, npartitions=5)
    table = table.astype({"town": "category"}) if as_category else table
    whole = gc.KPrototypes(K, init=frame.dropna().iloc[::500][:K]).fit(frame)
    spread = clone(whole).fit(table)
    assert_array_equal(spread.labels_.compute(), whole.labels_)
    assert spread.cluster_centers_.town.tolist() == whole.cluster_centers_.town.tolist()

    whole = gc.LatentClassMixture(K, max_iter=4, random_state=0).fit(frame)
    assert_allclose(clone(whole).fit(table).score(table), whole.score(frame), rtol=1e-9)


def test_k_means_parallel_seeds_well_whatever_the_chunks():
    rng = np.random.default_rng(0)
    truth = np.repeat(np.arange(8), [2000, 900, 50, 20, 10, 10, 5, 5])
    table = 100 * np.eye(8)[truth] + rng.normal(size=(len(truth), 8))
    model = gc.KMeans(8, max_iter=1, random_state=0)
    first, second = (clone(model).fit(da.from_array(table, (size, 8))) for size in (700, 1600))
    assert adjusted_rand_score(truth, first.labels_.compute()) == 1
    assert_allclose(first.cluster_centers_, second.cluster_centers_, atol=1e-10)


@pytest.mark.parametrize(
    "model",
    [gc.KMeans(K, init=X[:K]), gc.GaussianMixture(K, max_iter=6, random_state=0)],
    ids=lambda model: type(model).__name__,
)
def test_the_death_of_a_worker_changes_nothing(client, model):
    table, passes, total = da.from_array(X, (400, 6)), [], DaskBlocks.total
    expected, before = clone(model).fit(table), set(client.run(os.getpid).values())

    def with_a_death(blocks, function):
        passes.append(function)
        if len(passes) == 3:
            held = client.has_what()
            victim = max(held, key=lambda worker: len(held[worker]))
            assert held[victim]
            os.kill(client.run(os.getpid, workers=[victim])[victim], 9)
        return total(blocks, function)

    with mock.patch.object(DaskBlocks, "total", with_a_death):
        found = clone(model).fit(table)
    client.wait_for_workers(2)
    assert len(before - set(client.run(os.getpid).values())) == 1
    assert len(passes) > 4
    assert found.n_iter_ == expected.n_iter_
    name = "means_" if hasattr(found, "means_") else "cluster_centers_"
    # k-means updates a block's sums by the rows that moved, and sums a lost block afresh.
    assert_allclose(getattr(found, name), getattr(expected, name), rtol=0, atol=1e-14)
    assert_array_equal(found.predict(X), expected.predict(X))


@pytest.mark.parametrize(
    "model",
    [
        gc.KMeans(K, max_iter=3, random_state=0),
        gc.KPrototypes(K, n_init=1, max_iter=3, random_state=0),
        gc.GaussianMixture(K, max_iter=3, random_state=0),
        gc.SampledClustering(gc.AgglomerativeClustering(K), 200, random_state=0),
    ],
    ids=lambda model: type(model).__name__,
)
def test_the_client_never_holds_the_data(client, model):
    table, received, gather = (
        da.random.default_rng(0).random((100_000, 4), chunks=(25_000, 4)),
        [],
        client.gather,
    )

    def measured(*arguments, **options):
        received.append(len(pickle.dumps(result := gather(*arguments, **options))))
        return result

    with mock.patch.object(client, "gather", measured):
        labels = model.fit_predict(table)
    assert isinstance(labels, da.Array)
    assert 0 < sum(received) < table.nbytes / 20
    assert int(labels.max().compute()) == K - 1


def counted_chunks(log):
    """X in three chunks, each of which adds a byte to the log whenever it is computed."""

    def noted(rows):
        with open(log, "ab") as file:
            file.write(b".")
        return rows

    return da.from_array(X, (1000, 6)).map_blocks(noted, meta=X[:0])


@pytest.mark.parametrize("scheduler", ["distributed", "threads"])
@pytest.mark.parametrize(
    "model",
    [gc.KMeans(K, init=X[:K]), gc.SampledClustering(gc.KMeans(K), 200, random_state=0)],
    ids=lambda model: type(model).__name__,
)
def test_a_fit_and_its_labels_compute_the_input_once(tmp_path, model, scheduler):
    with dask.config.set(scheduler=scheduler):
        model = clone(model).fit(counted_chunks(tmp_path / "log"))
        assert_array_equal(model.labels_.compute(), model.predict(X))
        assert (model.labels_ >= 0).sum().compute() == len(X)
    assert (tmp_path / "log").read_bytes() == b"..."


def test_a_mixtures_fit_predict_computes_the_input_once(tmp_path):
    model = gc.GaussianMixture(K, means_init=X[:K], tol=1)
    labels = model.fit_predict(counted_chunks(tmp_path / "log"))
    assert_array_equal(labels.compute(), model.predict(X))
    assert (tmp_path / "log").read_bytes() == b"..."


def test_labels_outlive_the_client_of_the_fit(dask_cluster):
    with Client(dask_cluster):
        model = gc.KMeans(K, init=X[:K]).fit(da.from_array(X, (800, 6)))
    assert_array_equal(model.labels_.compute(), model.predict(X))
    assert model.labels_.max().compute(scheduler="threads") == K - 1


def test_a_sample_of_a_frame_is_balanced_and_maps_back():
    table = dd.from_pandas(FRAME, npartitions=4)
    inner = gc.KMedoids(K, metric="gower")
    model = gc.SampledClustering(inner, 300, random_state=0).fit(table)
    assert len(np.unique(model.sample_indices_)) == 300
    spend = FRAME.spend[model.sample_indices_] @ model.sample_weight_
    assert spend == pytest.approx(FRAME.spend.sum(), rel=0.02)
    assert_array_equal(model.labels_.compute(), model.predict(FRAME))


def test_a_model_is_saved_without_its_lazy_labels(tmp_path):
    model = gc.KMeans(K, init=X[:K]).fit(da.from_array(X, (800, 6)))
    gc.save(model, tmp_path / "model")
    for copy in (gc.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert_array_equal(copy.predict(X), model.labels_.compute())


@pytest.mark.parametrize(
    "call",
    [
        gc.AgglomerativeClustering(2).fit,
        gc.DivisiveClustering(2).fit,
        gc.KMedoids(2).fit,
        gc.KMedoids(2, metric="gower").fit,
        gc.SpectralClustering(2).fit,
        gc.linkage,
    ],
    ids=lambda call: str(getattr(call, "__self__", "linkage")),
)
@pytest.mark.parametrize("table", [da.from_array(X), dd.from_pandas(FRAME)], ids=["array", "frame"])
def test_methods_that_need_all_rows_say_what_to_use(call, table):
    def never(*_, **__):
        pytest.fail("the data was collected")

    with dask.config.set(scheduler=never), pytest.raises(TypeError, match="SampledClustering"):
        call(table)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (da.zeros((0, 3)), "0 sample"),
        (da.zeros(5), "2D"),
        (da.zeros((3, 2)), "n_clusters"),
        (da.from_array(np.vstack([X, np.full(6, np.nan)]), 1000), "NaN.*row 3000"),
        (dd.from_pandas(pd.DataFrame({"word": list("abcde")})), "word"),
    ],
    ids=["no rows", "1D", "few rows", "NaN", "text"],
)
def test_bad_input_gives_its_cause(table, message):
    with pytest.raises(ValueError, match=message):
        gc.KMeans(K).fit(table)
