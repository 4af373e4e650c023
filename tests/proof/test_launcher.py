"""The real launcher and numba-cuda's real dispatcher, down to the call of the driver."""

import warnings
from contextlib import nullcontext
from importlib import import_module
from unittest import mock

import numpy as np
import pytest

from tests.support.fake_device import fake_device
from tests.support.machine_code import compile_signature
from tests.support.signatures import Signature

pytestmark = pytest.mark.toolchain


class DeviceArray:
    """Host memory that, like a CuPy array, offers itself through DLPack as being on a GPU."""

    def __init__(self, array):
        self.array = array
        self.streams = []

    def __getattr__(self, name):
        if name not in ("dtype", "flags", "ndim", "size"):
            raise AttributeError(name)
        return getattr(self.array, name)

    def __dlpack_device__(self):
        return (2, 0)

    def __dlpack__(self, *, stream=None, **keywords):
        self.streams.append(stream)
        return self.array.__dlpack__(**keywords)


@pytest.fixture
def launcher():
    return import_module("gpuclust.kernels.cuda.launch")


@pytest.fixture
def planted():
    return import_module("tests.proof.planted_kernels")


@pytest.fixture
def driver_launch(launcher):
    """The call that would hand a kernel to the driver."""
    from cuda.bindings.driver import CUstream
    from numba.cuda.cudadrv.driver import Stream

    def external_stream(handle):
        return Stream(CUstream(handle), external=True)

    with (
        fake_device((7, 5)),
        mock.patch.object(launcher.cuda, "gpus", [nullcontext()]),
        mock.patch.object(launcher.cuda, "external_stream", external_stream),
        mock.patch("numba.cuda.dispatcher._Kernel.bind"),
        mock.patch("numba.cuda.codegen.CUDACodeLibrary.get_cufunc"),
        mock.patch("numba.cuda.dispatcher.launch") as call,
    ):
        yield call
    launcher._queue.cache_clear()


def rotate(launcher, planted, values, stream=0):
    kernel = planted.rotate_in_place
    launcher.launch(kernel, planted.SOUND, (1,), 64, [values, 5], device=0, stream=stream)


@pytest.mark.parametrize("real", ["float32", "float64"])
def test_a_launch_runs_a_signature_that_the_checks_cover(launcher, planted, driver_launch, real):
    values = np.zeros(64, real)
    rotate(launcher, planted, DeviceArray(values))

    _, config, _, *arguments = driver_launch.call_args.args
    assert (config.grid, config.block) == ((1, 1, 1), (64, 1, 1))
    assert values.ctypes.data in arguments
    assert arguments[-1].value == 5
    kernel = planted.rotate_in_place
    checked = [Signature.of(kernel, 0, real).numba_types() for real in ("float32", "float64")]
    assert set(launcher.dispatcher(kernel, planted.SOUND).signatures) <= set(checked)


@pytest.mark.parametrize(
    ("stream", "in_dlpack"), [(0, None), (2, 2), (4096, 4096)], ids=["default", "thread", "own"]
)
def test_a_launch_goes_to_the_given_stream(launcher, planted, driver_launch, stream, in_dlpack):
    """CuPy warns about 0 in DLPack, and adds an event for a stream other than its current one."""
    values = DeviceArray(np.zeros(64))
    rotate(launcher, planted, values, stream)
    assert int(driver_launch.call_args.args[0].handle) == stream
    assert set(values.streams) - {-1} == {in_dlpack}  # -1 asks for no ordering


def test_small_grids_warn_only_for_other_peoples_kernels(launcher, planted, driver_launch):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        rotate(launcher, planted, DeviceArray(np.zeros(64)), stream=8192)
    assert [warning for warning in caught if "Grid size" in str(warning.message)] == []
    with pytest.warns(Warning, match="Grid size 1 "):
        launcher.cuda.jit(lambda: None)[1, 1]


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (np.zeros(64), "host array"),
        (DeviceArray(np.zeros(128)[::2]), "contiguous"),
        (DeviceArray(np.zeros(0)), "non-empty"),
        (DeviceArray(np.zeros((8, 8))), "1-dimensional"),
        (DeviceArray(np.zeros(64, np.float16)), "float32 or float64"),
    ],
)
def test_an_undeclared_argument_is_refused(launcher, planted, values, message):
    with pytest.raises(TypeError, match=message):
        rotate(launcher, planted, values)


def test_an_undeclared_variant_is_refused(planted):
    with pytest.raises(ValueError, match="no variant 99"):
        planted.scale.function(99)


def test_each_variant_comes_back_from_numbas_cache_as_itself(planted):
    variants = (planted.SOUND, planted.PAST_THE_END)
    signatures = [Signature.of(planted.copy_first_row, variant, "float32") for variant in variants]
    compiled = [compile_signature(signature) for signature in signatures]
    with mock.patch("numba.cuda.dispatcher.compile_cuda", side_effect=AssertionError("not cached")):
        loaded = [compile_signature(signature) for signature in signatures]
    assert loaded == compiled
    assert loaded[0] != loaded[1]
