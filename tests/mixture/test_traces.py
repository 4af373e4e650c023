"""The figures of `bench.traces.mixture` at a small size, and mixtures on a full GPU."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from bench.traces import mixture as traces
from bench.traces.partition import narrow_read, traced_with_check
from gpuclust import GaussianMixture, PoissonMixture
from gpuclust.mixture.spread import column_ranges
from gpuclust.ops.cpu import CpuOps


@pytest.mark.parametrize("name", traces.families(8))
def test_a_pass_takes_few_launches_and_one_wait(driver, name):
    launches, waits = traces.cost_of_a_pass(driver, traces.families(200)[name])
    assert 0 < launches <= 12
    assert waits == 1


@pytest.mark.parametrize("name", traces.fits(8))
def test_a_fit_keeps_within_its_check(driver, name):
    trace, allowed = traced_with_check(driver, traces.fits(2000)[name])
    assert allowed / 4 < trace.peak_bytes <= allowed


def test_a_small_prediction_keeps_within_its_check(driver):
    kind, X = traces.families(20)["multinomial"]
    model = kind(1, device="cuda").fit(X)
    trace, allowed = traced_with_check(driver, lambda: model.predict(X))
    assert trace.peak_bytes <= allowed


def test_long_reads_have_many_blocks(driver):
    with driver.traced() as trace:
        traces.fits(33_000)["full Gaussian"]()
    assert narrow_read(trace) < 1e6 < max(each.bytes_read for each in trace.launches)


@pytest.mark.parametrize("shape", [(1, 1), (9, 70_000), (50_001, 3)])
def test_ranges_count_the_rows_left_over(shape):
    X = np.random.default_rng(0).random(shape, np.float32)
    X[-1] += 2
    assert_array_equal(column_ranges(X, CpuOps()), np.ptp(X.astype("f8"), axis=0))


@pytest.mark.parametrize("kind", [GaussianMixture, PoissonMixture])
def test_a_full_gpu_refuses_its_own_rows_and_leaves_the_model(driver, kind):
    import cupy

    X = np.random.default_rng(0).poisson(9, (2000, 4)).astype("f4")
    model = kind(1, device="cuda").fit(X[:100, :2])
    before, rows = dict(vars(model)), cupy.asarray(X)
    with driver.room(20_000), pytest.raises(MemoryError, match=r"2,000 rows needs .* is free"):
        model.fit(rows)
    assert vars(model).keys() == before.keys()
    assert all(vars(model)[name] is value for name, value in before.items())
