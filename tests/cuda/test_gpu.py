"""`Gpu` and the launcher, by what reaches the driver."""

import warnings
from importlib import import_module

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gpuclust import GaussianMixture, KMeans, linkage
from gpuclust.ops import gpu
from gpuclust.ops.choice import back_end
from gpuclust.ops.plan import Job
from tests.hard_inputs import blobs
from tests.support.signatures import Signature


@pytest.fixture
def cupy(driver):
    gpu._require_usable.cache_clear()
    gpu._description.cache_clear()
    yield import_module("cupy")
    gpu._require_usable.cache_clear()
    gpu._description.cache_clear()


@pytest.fixture
def card(cupy):
    with (card := gpu.open_gpu()).activate():
        yield card


@pytest.fixture
def planted(driver):
    return import_module("tests.proof.planted_kernels")


def test_the_users_current_device_comes_back(cupy):
    cupy.cuda.Device(1).use()
    try:
        assert gpu.open_gpu().index == 1
        with pytest.raises(KeyError), gpu.open_gpu(0).activate():
            raise KeyError
        assert KMeans(2, device="cuda:0").fit(blobs(50)).device_ == "cuda:0"
        assert cupy.cuda.runtime.getDevice() == 1
    finally:
        cupy.cuda.Device(0).use()


def test_a_fit_stays_on_the_gpu_of_its_input(cupy, driver):
    with cupy.cuda.Device(1):
        X = cupy.asarray(blobs(50))
    with driver.traced(cub=False) as trace:
        model = KMeans(2, random_state=0).fit(X)
    assert (model.device_, model.labels_.device.id, trace.devices) == ("cuda:1", 1, {1})


def test_a_copy_between_gpus_waits_for_both(cupy, driver):
    strided = cupy.asarray(np.eye(4))[:, ::2]
    other = gpu.open_gpu(1)
    with other.activate(), driver.traced(cub=False) as trace:
        copied = other.upload(strided)
    assert (copied.device.id, trace.waits) == (1, 2)
    assert_array_equal(copied.get(), np.eye(4)[:, ::2])


def test_a_large_upload_goes_in_pieces(card, driver, monkeypatch):
    monkeypatch.setattr(gpu, "_LARGEST_PINNED", 100)
    X = np.arange(30.0).reshape(3, 10).T
    with driver.traced(cub=False) as trace:
        copied = card.upload(X)
    assert trace.uploads == [96, 96, 48]
    assert_array_equal(copied.get(), X)


def test_a_download_of_several_arrays_waits_once(card, driver):
    arrays = [np.arange(6.0).reshape(2, 3).T, np.arange(4), np.float32(3), np.empty((0, 2))]
    on_gpu = [card.xp.asarray(array) for array in arrays]
    with driver.traced(cub=False) as trace:
        found = card.download(*on_gpu)
    assert trace.waits == 1
    for copy, array in zip(found, arrays, strict=True):
        assert_array_equal(copy, array, strict=True)


def test_the_product_of_halves_keeps_float32(cuda):
    rng = np.random.default_rng(0)
    a, b = (rng.uniform(100, 200, (n, 70)).astype("float16") for n in (5, 3))
    with cuda.gpu.activate():
        halves = (cuda.gpu.to_half(cuda.asarray(rows.astype("float32"))) for rows in (a, b))
        out = cuda.asarray(np.zeros((5, 3), "float32"))
        cuda.gpu.half_product(*halves, out)
    assert_allclose(out.get(), a.astype(float) @ b.T.astype(float), rtol=70 * 2.0**-22)


@pytest.mark.parametrize(
    "fit",
    [KMeans(3, random_state=0).fit, GaussianMixture(2, random_state=0).fit, linkage],
    ids=["k-means", "mixture", "linkage"],
)
def test_all_work_goes_to_the_current_stream(cupy, driver, fit):
    X = cupy.asarray(blobs(300, 5).astype("float32"))
    with cupy.cuda.Stream(non_blocking=True) as stream, driver.traced(cub=False) as trace:
        fit(X)
    assert trace.streams == {stream.ptr}
    assert any(launch.ours for launch in trace.launches)


@pytest.mark.parametrize("real", ["float32", "float64"])
def test_a_launch_never_waits(card, driver, planted, real):
    values = card.upload(np.arange(64, dtype=real))
    with driver.traced(cub=False) as trace:
        for _ in range(3):
            card.launch(planted.rotate_in_place, (1,), 64, values, 2, variant=planted.SOUND)
    assert ([launch.name for launch in trace.launches], trace.waits) == (
        ["rotate_in_place_0"] * 3,
        0,
    )
    assert_array_equal(values.get(), np.roll(np.arange(64), -6))


@pytest.mark.toolchain
def test_a_launch_runs_a_signature_that_the_checks_cover(card, planted):
    from gpuclust.kernels.cuda.launch import dispatcher

    kernel, reals = planted.rotate_in_place, ("float32", "float64")
    for real in reals:
        card.launch(kernel, (1,), 64, card.upload(np.zeros(64, real)), 5, variant=planted.SOUND)
    checked = {Signature.of(kernel, planted.SOUND, real).numba_types() for real in reals}
    assert set(dispatcher(kernel, planted.SOUND).signatures) == checked


def test_small_grids_warn_only_for_other_peoples_kernels(card, planted):
    from gpuclust.kernels.cuda.launch import cuda

    values = card.upload(np.zeros(64))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        card.launch(planted.rotate_in_place, (1,), 32, values, 1, variant=planted.SOUND)
    assert [warning for warning in caught if "Grid size" in str(warning.message)] == []
    assert cuda.config.CUDA_LOW_OCCUPANCY_WARNINGS


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda cupy: np.zeros(64), "host array"),
        (lambda cupy: cupy.zeros(128)[::2], "contiguous"),
        (lambda cupy: cupy.zeros(0), "non-empty"),
        (lambda cupy: cupy.zeros((8, 8)), "1-dimensional"),
        (lambda cupy: cupy.zeros(64, np.float16), "float32 or float64"),
    ],
)
def test_an_undeclared_argument_is_refused(cupy, card, planted, make, message):
    with pytest.raises(TypeError, match=message):
        card.launch(planted.rotate_in_place, (1,), 64, make(cupy), 5, variant=planted.SOUND)


def test_an_undeclared_variant_is_refused(planted):
    with pytest.raises(ValueError, match="no variant 99"):
        planted.scale.function(99)


@pytest.mark.parametrize("allocator", ["pool", "runtime"])
def test_a_full_gpu_is_one_memory_error_with_a_way_out(cupy, driver, allocator):
    allocate = cupy.empty if allocator == "pool" else cupy.cuda.runtime.malloc
    card, pattern = gpu.open_gpu(1), r'^cuda:1 has run out of memory .* device="cpu"'
    with (
        driver.room(1000),
        pytest.raises(MemoryError, match=pattern) as caught,
        card.activate(),
        card.activate(),
    ):
        allocate(10**6)
    assert type(caught.value.__cause__).__module__.startswith("cupy")


def test_the_hosts_memory_error_is_left_alone(cupy):
    with pytest.raises(MemoryError, match=r"^of the host$"), gpu.open_gpu().activate():
        raise MemoryError("of the host")


def test_a_gpu_that_takes_no_work_is_named_and_auto_avoids_it(cupy, driver):
    with driver.changed(reserved=True):
        with pytest.raises(gpu.GpuUnavailableError, match=r"cuda:0 takes no work .*Unavailable"):
            KMeans(1, device="cuda").fit(np.eye(2))
        with back_end(np.eye(2), "auto", Job(None, 2, 2, 8, work=1e20)) as ops:
            assert ops.name == "cpu"


def test_a_gpu_that_the_compiler_does_not_know_is_refused(cupy, driver, monkeypatch):
    class Volta(cupy.cuda.Device):
        compute_capability = "70"  # CuPy remembers the one that the driver gave

    monkeypatch.setattr("cupy.cuda.Device", Volta)
    with driver.changed(capability=70):
        monkeypatch.setattr("cupy.cuda.runtime.runtimeGetVersion", lambda: 13_000)
        with pytest.raises(gpu.GpuUnavailableError, match=r"7\.0.* too old for CUDA 13"):
            gpu.open_gpu()
        monkeypatch.setattr("cupy.cuda.runtime.runtimeGetVersion", lambda: 12_090)
        assert gpu.open_gpu().index == 0


def test_no_gpu_and_a_wrong_number_are_named(cupy, driver):
    with pytest.raises(gpu.GpuUnavailableError, match="no GPU 2; the last one is cuda:1"):
        gpu.open_gpu(2)
    with driver.changed(count=0), pytest.raises(gpu.GpuUnavailableError, match="finds no NVIDIA"):
        gpu.open_gpu()
