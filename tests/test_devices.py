"""The choice of back end, and what the CPU kernels promise about threads."""

import multiprocessing
import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from gpuclust import AgglomerativeClustering, diagnostics, linkage
from gpuclust.kernels.cpu import threads
from gpuclust.ops import eigen, gpu
from gpuclust.ops.host import one_blas_thread
from tests.hard_inputs import blobs
from tests.hierarchy.oracle import METHODS


def device_of(X, **arguments):
    return AgglomerativeClustering(**arguments).fit(X).device_


def test_auto_keeps_gpu_input_there_and_small_host_input_here(emulated):
    X = blobs(20)
    assert device_of(emulated.asarray(X)) == "cuda:0"
    assert device_of(X) == "cpu"
    assert device_of(X, device="cuda:0") == "cuda:0"
    assert device_of(emulated.asarray(X), device="cpu") == "cpu"


def test_auto_moves_a_large_job_if_it_fits(emulated, monkeypatch):
    monkeypatch.setattr("gpuclust.ops.choice._CORE_RATE", 1)  # which makes any job large
    X = blobs(20)
    assert device_of(X, linkage="average") == "cuda:0"
    assert device_of(X, linkage="centroid") == "cpu"
    monkeypatch.setattr(emulated.gpu, "free_memory", lambda: 100)
    assert device_of(X, linkage="average") == "cpu"
    with pytest.raises(MemoryError, match="only 100 bytes is free"):
        device_of(X, linkage="average", device="cuda")


def test_without_cupy_cuda_says_what_to_install_and_auto_carries_on(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    monkeypatch.setattr("gpuclust.ops.choice._START_SECONDS", 0)
    with pytest.raises(gpu.GpuUnavailableError, match=r"CuPy is not installed.*\[cuda13\]"):
        device_of(blobs(20), device="cuda")
    assert device_of(blobs(20)) == "cpu"


def test_the_users_own_check_passes_on_the_emulator(emulated):
    comparisons = diagnostics.compare_with_cpu("cuda")
    assert len(comparisons) > 20
    assert [comparison for comparison in comparisons if not comparison.ok] == []


def test_the_users_own_check_reaches_lanczos_method():
    with mock.patch.object(eigen, "_lanczos", wraps=eigen._lanczos) as lanczos:
        comparisons = diagnostics.compare_with_cpu("cpu")
    assert lanczos.called
    assert all(comparison.ok for comparison in comparisons)
    names = {comparison.name for comparison in comparisons}
    assert {"full Gaussian mixture, float32", "silhouette, float64"} <= names


@pytest.mark.parametrize("method", METHODS)
def test_the_same_bits_whatever_the_number_of_threads(monkeypatch, method):
    X, trees = np.round(blobs(1500, 8)).astype("float32"), []
    for count in (1, 2, 5):
        monkeypatch.setattr(threads, "thread_count", lambda count=count: count)
        trees.append(linkage(X, method).tobytes())
    assert len(set(trees)) == 1


def test_omp_num_threads_caps_the_threads(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    used = set()
    threads.for_ranges(lambda *span: used.add(threading.get_ident()), 10_000, 1, 1e12)
    assert (threads.thread_count(), used) == (1, {threading.get_ident()})
    monkeypatch.setenv("OMP_NUM_THREADS", "4096")
    assert threads.thread_count() <= os.cpu_count()


def test_an_error_in_one_thread_reaches_the_caller(monkeypatch):
    monkeypatch.setattr(threads, "thread_count", lambda: 3)
    with pytest.raises(ZeroDivisionError):
        threads.for_ranges(lambda start, stop: 1 / (start - 77), 100, 1, 1e12)


def test_overlapping_fits_hold_blas_to_one_thread_and_then_release_it():
    def counts():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    first, second = one_blas_thread(), one_blas_thread()
    with threadpool_limits(2, "blas"):
        first.__enter__(), second.__enter__()
        first.__exit__(None, None, None)
        during = counts()
        second.__exit__(None, None, None)
        assert (1 in during, counts()) == (True, {2})


def fit(seed):
    return linkage(blobs(1500, 8, seed), "average")


def test_concurrent_calls():
    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_array_equal(list(pool.map(fit, range(6))), list(map(fit, range(6))))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_call_after_a_fork():
    expected = fit(0)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        np.testing.assert_array_equal(pool.apply_async(fit, [0]).get(60), expected)


def test_kernels_compile_where_no_cache_can_be_written(monkeypatch):
    from numba.core.caching import CacheImpl

    from gpuclust.kernels.cpu.jit import kernel

    monkeypatch.setattr(CacheImpl, "_locator_classes", [])
    assert kernel(lambda x: x + 1)(2) == 3


def test_work_is_done_when_no_thread_can_start(monkeypatch):
    def refuse(*arguments):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(threads, "thread_count", lambda: 3)
    monkeypatch.setattr(threads, "start_new_thread", refuse)
    done = []
    threads.for_ranges(lambda start, stop: done.append(start), 100, 1, 1e12)
    assert done == list(range(100))
