"""The stand-in driver computes what a GPU would, and each fault planted for it shows."""

import ctypes
from importlib import import_module
from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gpuclust.ops import gpu
from gpuclust.ops.trials import Trial, compare
from tests.support import requirements
from tests.support.driver import build
from tests.support.driver.instructions import translate_instruction


@pytest.fixture
def cupy(driver):
    return import_module("cupy")


@pytest.fixture
def planted(driver):
    return import_module("tests.proof.planted_kernels")


def run_c(cupy, body, threads=64):
    """A kernel in CUDA C++ over 64 floats `x`, with the thread's number in `i`."""
    source = f'extern "C" __global__ void run(float *x) {{ int i = threadIdx.x; {body} }}'
    values = cupy.arange(64, dtype="float32")
    cupy.RawKernel(source, "run")((1,), (threads,), (values,))
    return values.get()


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_functions_of_floats_are_numpy_s(cupy, dtype):
    def functions(xp, x):
        size = xp.abs(x)
        return [xp.exp(x), xp.log(size), size**x, xp.sqrt(size), xp.sin(x), 1 / x, xp.floor(x)]

    x = np.random.default_rng(0).normal(0, 5, 200).astype(dtype)
    for found, expected in zip(functions(cupy, cupy.asarray(x)), functions(np, x), strict=True):
        assert_allclose(found.get(), expected, rtol=8 * np.finfo(dtype).eps)


def test_integers_casts_and_scans_are_numpy_s(cupy):
    def functions(xp, x):
        halves = (x / 7).astype("float32").astype("float16")
        return [x // -7, x % 11, x >> 3, x.astype("int8"), halves, xp.cumsum(x), xp.argmin(x)]

    x = np.random.default_rng(0).integers(-(10**5), 10**5, 3000)
    for found, expected in zip(functions(cupy, cupy.asarray(x)), functions(np, x), strict=True):
        assert_array_equal(found.get(), expected)


def test_products_are_numpy_s(cupy):
    a, b = np.random.default_rng(0).normal(size=(2, 7, 5))
    assert_allclose((cupy.asarray(a) @ cupy.asarray(b[:3]).T).get(), a @ b[:3].T)
    assert_allclose((cupy.asarray(a).T @ cupy.asarray(b[:, 0])).get(), a.T @ b[:, 0])


def test_multiply_adds_are_fused_and_cupy_flushes_subnormals(cupy):
    fused = run_c(cupy, "float a = 1 + x[i] / 8192; x[i] = a * a - 1;")
    assert fused[1] == np.float32((1 + 2.0**-13) ** 2 - 1) != np.float32(1 + 2.0**-13) ** 2 - 1
    assert (cupy.asarray(np.float32([1e-40])) * 2).get() == 0


def test_the_trace_counts(cupy, driver):
    with driver.traced(cub=False) as trace:
        run_c(cupy, "x[i] = x[i] * x[i] + 1;", threads=32)
        cupy.asarray(np.zeros(1000))
    launch = trace.launches[-1]
    assert (launch.name, launch.bytes_read, launch.multiply_adds) == ("run", 128, 32)
    assert (trace.uploads, trace.downloads, trace.waits) == ([8000], [256], 1)
    assert trace.peak_bytes == 8192  # the pool gives multiples of 512


@pytest.mark.parametrize(
    ("body", "error"),
    [
        ("x[i + (1LL << 44)] = 0;", "ILLEGAL_ADDRESS"),
        ("*(float4 *)(x + i % 2) = float4{x[9], 1, 2, 3};", "MISALIGNED_ADDRESS"),
        ("if (x[i] > 5) __trap();", "ASSERT"),
        ("if (x[i] < 5) __syncthreads(); else x[i] = __shfl_sync(~0u, x[i], 0);", "TIMEOUT"),
        ('asm volatile("pmevent 1;");', "INVALID_PTX"),
    ],
)
def test_a_faulty_kernel_fails_its_launch_and_the_next_one_runs(cupy, body, error):
    with pytest.raises(RuntimeError, match=error):
        run_c(cupy, body)
    assert run_c(cupy, "x[i] = __shfl_xor_sync(~0u, x[i], 1);")[:2].tolist() == [1, 0]


def test_a_block_that_a_gpu_refuses_is_refused(cupy):
    with pytest.raises(RuntimeError, match="INVALID_VALUE"):
        run_c(cupy, "", threads=1025)


@pytest.mark.parametrize("fault", ["SOUND", "NO_BARRIER_BEFORE_READ", "UNINITIALISED"])
def test_a_fault_in_a_numba_kernel_spoils_its_result(cupy, planted, fault):
    rows = np.arange(128, dtype="float32").reshape(2, 64)
    out = cupy.empty_like(cupy.asarray(rows))
    arguments = planted.add_mirror_image, (2,), 64, cupy.asarray(rows), out
    gpu.open_gpu().launch(*arguments, variant=getattr(planted, fault))
    assert np.array_equal(out.get(), rows + rows[:, ::-1]) == (fault == "SOUND")


def test_new_memory_and_a_download_that_is_not_waited_for_read_as_nan(cupy):
    assert np.isnan(cupy.empty(3).get()).all()
    pinned = import_module("cupyx").empty_pinned(3)
    cupy.ones(3).get(out=pinned, blocking=False)
    assert np.isnan(pinned).all()
    cupy.cuda.get_current_stream().synchronize()
    assert_array_equal(pinned, 1)


def test_a_wrong_instruction_in_a_kernel_of_ours_fails_the_check(cupy):
    """As a fault of a compiler would. The CPU's route does not change."""
    from gpuclust.kernels.cuda import launch

    def miscompiled(ptx, translate=build.kernel_library):
        return translate(ptx.replace("sub.f64", "add.f64") if "pairwise" in ptx else ptx)

    trial = Trial("distances", 8)
    with (
        mock.patch.object(launch, "dispatcher", launch.dispatcher.__wrapped__),
        mock.patch.object(build, "kernel_library", miscompiled),
    ):
        assert not compare(trial, "cuda").ok
    assert compare(trial, "cuda").ok


def test_what_the_stand_in_lacks_fails_and_is_not_skipped(cupy):
    with pytest.raises(RuntimeError, match="NotSupported"):
        cupy.cuda.runtime.deviceGetPCIBusId(0)
    with pytest.raises(RuntimeError, match="CUBLAS_STATUS"):
        import_module("cupy.cublas").asum(cupy.ones(3))
    with pytest.raises(NotImplementedError, match=r"lacks the instruction mma\.sync"):
        translate_instruction("mma.sync %r1, %r2")
    module = ctypes.c_void_p()
    assert ctypes.CDLL("libcuda.so.1").cuModuleLoadData(ctypes.byref(module), b"\x7fELF")


@pytest.mark.parametrize(
    ("name", "value", "reason"),
    [("platform.machine", "aarch64", "x86-64 Linux"), ("shutil.which", None, "gcc")],
)
def test_another_machine_is_told_why_it_cannot_run_the_stand_in(driver, name, value, reason):
    with mock.patch(name, return_value=value):
        assert reason in requirements.unfit_machine.__wrapped__()
