"""The figures of `bench.traces.partition` at a small size, and k-means on a full GPU."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from bench.traces import partition as traces
from bench.workloads import table
from gpuclust import KMeans, KModes, MiniBatchKMeans
from gpuclust.ops.plan import Extent, LloydSpace


@pytest.mark.toolchain
@pytest.mark.parametrize("real", ["float32", "float64"])
def test_the_filter_takes_few_instructions_a_term(real):
    assert 1 < traces.instructions_per_term(real) <= 1.5


def test_wide_rows_meet_the_centres_on_tensor_cores(driver):
    assert traces.share_off_tensor_cores(driver, 256, 64, 64) < 0.1


@pytest.mark.parametrize("wild", [1e5, 1e12])
def test_a_wild_centre_leaves_the_other_rows_to_the_tensor_cores(driver, wild):
    X = table("blobs", 256, 64, "float32")
    X[0, 3] = wild
    model = KMeans(64, init=X[:64], max_iter=1, device="cpu").fit(X)
    with driver.traced(cub=False) as trace:
        labels = model.set_params(device="cuda").predict(X)
    assert_array_equal(labels, model.labels_)
    (search,) = (each for each in trace.launches if each.name == "search_products")
    assert search.multiply_adds < 0.2 * X.size * 64


def test_the_check_does_not_grow_with_the_square_of_k():
    rows = Extent(rows=1_000_000, numbers=384, itemsize=4)
    assert LloydSpace(65_536)(rows) < 1.5 * (1_000_000 * 384 * 4)


def test_most_rows_are_skipped(driver):
    assert traces.share_searched(driver, 4000, 8, 20) < 0.5


@pytest.mark.parametrize(("d", "expected"), [(8, (9, 1)), (64, (14, 2))])
def test_launches_and_waits_of_an_iteration(driver, d, expected):
    assert np.less_equal(traces.cost_of_an_iteration(driver, 400, d, 40), expected).all()


def test_the_waits_of_k_means_plus_plus_do_not_grow_with_k(driver):
    assert traces.waits_of_a_start(driver, 300, 24) == traces.waits_of_a_start(driver, 300, 3)


@pytest.mark.parametrize("name", traces.fits(8))
def test_a_fit_keeps_within_its_check(driver, name):
    trace, allowed = traces.traced_with_check(driver, traces.fits(3000)[name])
    assert allowed / 4 < trace.peak_bytes <= allowed


@pytest.mark.parametrize("name", ["k-means", "k-modes, Cao's start"])
def test_long_reads_have_many_blocks(driver, name):
    with driver.traced() as trace:
        traces.fits(33_000)[name]()
    assert traces.narrow_read(trace) < 1e6 < max(each.bytes_read for each in trace.launches)


def test_a_table_with_little_room_beside_it_goes_in_blocks(driver):
    X = table("blobs", 1024, 64, "float32")
    model, expected = (
        KMeans(33, init=X[:33], max_iter=1, device=device) for device in ("cuda", "cpu")
    )
    assert traces.peak_in_little_room(driver, model, X) < 1
    assert model.device_ == "cuda:0"
    assert_array_equal(model.labels_, expected.fit(X).labels_)
    assert_allclose(model.cluster_centers_, expected.cluster_centers_, atol=1e-5)


@pytest.mark.parametrize("kind", [KMeans, MiniBatchKMeans, KModes])
def test_a_full_gpu_refuses_its_own_rows_and_leaves_the_model(driver, kind):
    import cupy

    X = table("blobs", 2000, 4, "float32").round()
    model = kind(3, n_init=1, max_iter=2, random_state=0, device="cuda").fit(X[:100, :2])
    before, rows = dict(vars(model)), cupy.asarray(X)
    with driver.room(20_000), pytest.raises(MemoryError, match=r"2,000 rows needs .* is free"):
        model.fit(rows)
    assert vars(model).keys() == before.keys()
    assert all(vars(model)[name] is value for name, value in before.items())
