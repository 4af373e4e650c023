"""The figures of bench/traces/searches.py, at small sizes."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

from bench.traces import searches
from bench.traces.searches import FITS, MEGABYTE, Sizes, blobs
from gpuclust import AgglomerativeClustering, DivisiveClustering, KMedoids, closest_pair, linkage
from gpuclust.metrics import silhouette_samples
from tests.hierarchy.oracle import assert_same_tree

SIZES = Sizes(square=700, tall=20_000)  # a matrix, and a table, of over 1 MB


@pytest.mark.toolchain
@pytest.mark.parametrize("real", ["float32", "float64"])
def test_the_filter_takes_few_instructions(real):
    assert 1 < searches.instructions_a_term(real) <= 1.5


def test_ward_evaluates_few_pairs(driver):
    ward = searches.ward_work(driver, 8000)
    assert 0 < ward.pairs <= 1.3 * 8000**2
    assert 0 < ward.small_grid_bytes <= MEGABYTE


def sifting(driver, X):
    with driver.traced(cub=False) as trace:
        closest_pair(X, device="cuda")
    return next(launch for launch in trace.launches if launch.name == "sift_products")


def test_rows_beyond_float16_are_ruled_out_for_the_others(driver):
    X = blobs(400, 64)
    X[::10, 3] = 999_999
    measured = sifting(driver, X).multiply_adds / (32 * 64)  # all lanes add a pair's terms
    assert 400 <= measured < 400 * 40 / 4


def test_equal_rows_are_not_taken_one_by_one(driver):
    """That would have all 32 lanes read the row's number, which is 128 bytes a pair."""
    assert sifting(driver, np.ones((500, 64), "float32")).bytes_read < 64 * 500**2


def test_a_round_waits_once_and_uploads_only_news(driver):
    rounds = searches.ward_rounds(driver, 600)
    assert len(rounds) > 2
    assert set(rounds) == {searches.Round(waits=1, repeated=0)}


@pytest.mark.parametrize(
    ("job", "kernel"),
    [(searches.silhouette, "tally_points"), (searches.neighbours, "nearest_filtered")],
)
def test_few_launches_and_no_stored_distances(driver, job, kernel):
    X = blobs(100_000)
    trace = searches.without_kernels(driver, partial(job, X))
    assert any(kernel in launch.name for launch in trace.launches)
    assert len(trace.launches) <= 30
    assert trace.peak_bytes <= 6 * X.nbytes


@pytest.mark.parametrize("fit", FITS)
def test_no_small_grid_reads_much(driver, fit):
    most, kernel = searches.small_grid_bytes(driver, partial(FITS[fit], SIZES))
    assert 0 < most <= MEGABYTE, kernel


def test_a_small_grid_that_reads_much_is_seen(driver):
    import cupy

    table = cupy.ones((100_000, 4), "float32")
    assert searches.small_grid_bytes(driver, lambda: table.min(axis=0))[0] == table.nbytes


@pytest.mark.parametrize("fit", FITS)
def test_a_fit_stays_within_its_check(driver, fit):
    assert 0 < searches.share_of_check(driver, fit, SIZES) <= 1


def test_a_gpu_with_room_for_little_but_the_matrix_takes_blocks(driver):
    X = blobs(1000)
    with driver.room(1000 * 1000 * X.itemsize):
        tree = linkage(X, "average", max_memory=1e9, device="cuda")
    assert_same_tree(tree, linkage(X, "average", device="cuda"))


def test_a_nearly_full_gpu_scores_given_distances_in_blocks(driver):
    X = blobs(700)
    labels = np.arange(700) % 3
    distances = np.linalg.norm(X[:, None] - X, axis=2)
    with driver.room(1.2 * distances.nbytes):
        widths = silhouette_samples(distances, labels, metric="precomputed", device="cuda")
    assert_allclose(widths, silhouette_samples(X, labels, device="cuda"), atol=1e-6)


@pytest.mark.parametrize("checked", [True, False], ids=["refused", "filled after the check"])
@pytest.mark.parametrize(
    "model",
    [AgglomerativeClustering(3), KMedoids(3, random_state=0), DivisiveClustering(3)],
    ids=lambda model: type(model).__name__,
)
def test_a_full_gpu_leaves_the_model_as_it_was(driver, monkeypatch, model, checked):
    model = clone(model).set_params(device="cuda").fit(blobs(40, 3))
    before = dict(vars(model))
    labels = model.labels_.copy()
    if not checked:
        monkeypatch.setattr("gpuclust.ops.gpu.Gpu.free_memory", lambda gpu: 1 << 30)
    message = "needs .* is free" if checked else "cuda:0 has run out of memory"
    with driver.room(50_000), pytest.raises(MemoryError, match=message):
        model.fit(blobs(600))
    assert vars(model).keys() == before.keys()
    assert all(getattr(model, name) is value for name, value in before.items())
    assert_array_equal(model.labels_, labels)
