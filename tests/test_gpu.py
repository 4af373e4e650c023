"""What the emulator replaces: `Gpu` itself, here over a mock of CuPy that keeps a log."""

import sys
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gpuclust import KMeans
from gpuclust.data.rows import take_rows
from gpuclust.ops import gpu
from gpuclust.ops.choice import back_end


class OutOfMemoryError(MemoryError):
    pass


class DeviceArray:
    def __init__(self, values, index, log):
        self.values, self.index, self.log = values, index, log
        self.__cuda_array_interface__ = {}

    def __dlpack_device__(self):
        return 2, self.index

    def __getitem__(self, rows):
        return DeviceArray(self.values[rows], self.index, self.log)

    def set(self, piece):
        assert piece.flags.c_contiguous
        self.values[:] = piece
        self.log.append(f"set {piece.nbytes} bytes")


class MockCupy:
    """Two GPUs."""

    ndarray = DeviceArray

    def __init__(self):
        self.log, self.current, self.capability, self.version = [], 0, "90", 13000
        facts = {"name": b"Some GPU", "major": 7, "minor": 0, "totalGlobalMem": 16e9}
        runtime = SimpleNamespace(
            getDevice=lambda: self.current,
            setDevice=lambda index: setattr(self, "current", index),
            memGetInfo=lambda: (10**9, 10**10),
            runtimeGetVersion=lambda: self.version,
            getDeviceProperties=lambda index: facts,
        )
        stream = SimpleNamespace(synchronize=lambda: self.log.append(f"wait on {self.current}"))
        self.cuda = SimpleNamespace(
            Device=self._device,
            runtime=runtime,
            get_current_stream=lambda: stream,
            memory=SimpleNamespace(OutOfMemoryError=OutOfMemoryError),
        )

    def _device(self, index):
        cupy = self

        class Device:
            compute_capability = cupy.capability

            def __enter__(self):
                cupy.current = index

            def __exit__(self, *error):
                cupy.current = 0  # the last `with`, and not what `use` chose

            def synchronize(self):
                cupy.log.append(f"wait on {index}")

        return Device()

    def get_default_memory_pool(self):
        return SimpleNamespace(free_bytes=lambda: 0, get_limit=lambda: 0)

    def empty(self, shape, dtype):
        return DeviceArray(np.empty(shape, dtype), self.current, self.log)

    def asarray(self, array, order):
        self.log.append(f"copy from {getattr(array, 'index', 'host')} to {self.current}")
        return DeviceArray(np.array(getattr(array, "values", array)), self.current, self.log)


@pytest.fixture
def cupy(monkeypatch):
    mock = MockCupy()
    monkeypatch.setitem(sys.modules, "cupy", mock)
    monkeypatch.setattr(gpu, "import_module", lambda name: None)
    monkeypatch.setattr(gpu, "count_gpus", lambda: 2)
    gpu._require_usable.cache_clear()
    yield mock
    gpu._require_usable.cache_clear()


@contextmanager
def on_gpu(index):
    device = gpu.open_gpu(index)
    with device.activate():
        yield device


def test_the_users_current_device_comes_back(cupy):
    cupy.current = 1
    assert gpu.open_gpu().index == 1
    with pytest.raises(KeyError), on_gpu(0):
        raise KeyError(cupy.current)
    assert cupy.current == 1


def test_a_copy_between_gpus_waits_for_both(cupy):
    strided = DeviceArray(np.eye(4)[:, ::2], 0, cupy.log)
    with on_gpu(1) as device:
        assert device.upload(strided).index == 1
    assert cupy.log == ["copy from 0 to 0", "wait on 0", "copy from 0 to 1", "wait on 1"]


def test_a_large_upload_pins_no_host_memory(cupy, monkeypatch):
    monkeypatch.setattr(gpu, "_LARGEST_PINNED", 100)
    X = np.arange(30.0).reshape(3, 10).T
    with on_gpu(0) as device:
        device.upload(X[:4])
        assert_array_equal(device.upload(X).values, X)
    copies = [line for line in cupy.log if not line.startswith("wait")]
    assert copies == ["copy from host to 0", "set 96 bytes", "set 96 bytes", "set 48 bytes"]


@pytest.mark.parametrize(
    "error",
    [
        OutOfMemoryError("Out of memory allocating 8 bytes"),
        RuntimeError("cudaErrorMemoryAllocation: out of memory"),
        Exception("CUDA_ERROR_OUT_OF_MEMORY: the module could not be loaded"),
    ],
    ids=["pool", "runtime", "driver"],
)
def test_a_full_gpu_is_one_memory_error_with_a_way_out(cupy, error):
    pattern = r'^cuda:1 has run out of memory .* device="cpu"'
    with pytest.raises(MemoryError, match=pattern) as caught, on_gpu(1), on_gpu(1):
        raise error
    assert caught.value.__cause__ is error


def test_the_hosts_memory_error_is_left_alone(cupy):
    with pytest.raises(MemoryError, match=r"^of the host$"), on_gpu(0):
        raise MemoryError("of the host")


@pytest.mark.parametrize("code", ["cudaErrorDevicesUnavailable", "cudaErrorMemoryAllocation"])
def test_a_gpu_that_takes_no_work_is_named_and_auto_avoids_it(cupy, code):
    def refuse():
        raise RuntimeError(code)

    cupy.cuda.runtime.memGetInfo = refuse
    with pytest.raises(gpu.GpuUnavailableError, match=rf"cuda:0 takes no work \({code}\)"):
        KMeans(1, device="cuda").fit(np.eye(2))
    with back_end(np.eye(2), "auto", work=1e20) as ops:
        assert ops.name == "cpu"


def test_a_gpu_that_the_compiler_does_not_know_is_refused(cupy):
    cupy.capability = "70"
    with pytest.raises(gpu.GpuUnavailableError, match=r"capability 7\.0.* too old for CUDA 13"):
        gpu.open_gpu()
    cupy.version = 12080
    assert gpu.open_gpu().index == 0


def test_a_sparse_matrix_on_a_gpu_is_refused_by_name():
    matrix = type("csr_matrix", (), {"__module__": "cupyx.scipy.sparse._csr"})()
    with pytest.raises(TypeError, match=r"sparse matrix on a GPU; use X\.get\(\)"):
        KMeans(1).fit(matrix)


def test_rows_of_a_cudf_frame_are_taken_by_position():
    frame = SimpleNamespace(columns=["x"], iloc=np.array([5, 6, 7]))
    assert take_rows(frame, np.array([0, 2])).tolist() == [5, 7]
