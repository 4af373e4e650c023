"""The emulated GPU runs a sound host routine, and stops each mistake that would cost on a GPU."""

from importlib import import_module

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gpuclust.ops import gpu as gpu_module

ROWS = np.arange(3 * 64, dtype=np.float32).reshape(3, 64)


def add_mirror_image(gpu, rows, out):
    planted = import_module("tests.proof.planted_kernels")
    with gpu.activate():
        gpu.launch(planted.add_mirror_image, (3,), 64, rows, out, variant=planted.SOUND)


def test_a_sound_routine_runs_and_is_counted(emulated):
    gpu = gpu_module.open_gpu()
    rows = gpu.upload(ROWS)
    out = gpu.xp.empty_like(rows)
    add_mirror_image(gpu, rows, out)
    result, total = gpu.download(out, gpu.xp.sum(out))

    assert_array_equal(result, ROWS + ROWS[:, ::-1])
    assert total == result.sum()
    assert gpu is emulated.gpu
    assert gpu.launches == {("add_mirror_image", 0): 1}
    assert (gpu.waits, gpu.downloaded_bytes) == (1, ROWS.nbytes + 4)


def test_only_device_arrays_are_on_a_gpu(emulated):
    assert gpu_module.gpu_index_of(emulated.asarray(ROWS)) == 0
    assert gpu_module.gpu_index_of(emulated.gpu.xp.asarray(ROWS)) is None
    assert gpu_module.gpu_index_of(ROWS) is None
    with pytest.raises(gpu_module.GpuUnavailableError, match="no GPU 1"):
        gpu_module.open_gpu(1)


HOST_CONVERSIONS = {
    "np.asarray": lambda xp, x: np.asarray(x),
    "np.from_dlpack": lambda xp, x: np.from_dlpack(x),
    "float": lambda xp, x: float(x[0]),
    "int": lambda xp, x: int(x[0]),
    "if": lambda xp, x: 1 if xp.any(x > 0) else 0,
    "index": lambda xp, x: range(x[1]),
    "to_device": lambda xp, x: x.to_device(xp.Device("CPU_DEVICE")),
    "xp.asarray": lambda xp, x: xp.asarray(x, device=xp.Device("CPU_DEVICE")),
}


@pytest.mark.parametrize("convert", HOST_CONVERSIONS.values(), ids=HOST_CONVERSIONS)
def test_a_host_conversion_fails_for_device_arrays_alone(emulated, convert):
    xp = emulated.gpu.xp
    convert(xp, xp.arange(3))
    with pytest.raises(RuntimeError, match="device"):
        convert(xp, xp.arange(3, device=emulated.gpu.device))


def test_a_hidden_upload_fails(emulated):
    gpu = emulated.gpu
    with pytest.raises(RuntimeError, match="between host and device"):
        gpu.xp.asarray(ROWS, device=gpu.device)


def test_a_forgotten_device_fails_in_a_launch_and_in_arithmetic(emulated):
    gpu = emulated.gpu
    rows, forgotten = gpu.upload(ROWS), gpu.xp.zeros(ROWS.shape, dtype=gpu.xp.float32)
    with pytest.raises(TypeError, match="host array"):
        add_mirror_image(gpu, rows, forgotten)
    with pytest.raises(ValueError, match="different devices"):
        rows + forgotten


def test_a_numpy_argument_is_refused(emulated):
    with pytest.raises(TypeError, match="host array"):
        add_mirror_image(emulated.gpu, emulated.asarray(ROWS), ROWS.copy())


def test_a_launch_needs_the_gpu_to_be_current(emulated):
    planted = import_module("tests.proof.planted_kernels")
    with pytest.raises(RuntimeError, match="activate"):
        emulated.gpu.launch(planted.rotate_in_place, (1,), 64, emulated.asarray(ROWS[0]), 1)


def test_a_block_larger_than_the_compile_check_assumes_is_refused(emulated):
    planted = import_module("tests.proof.planted_kernels")
    gpu, values = emulated.gpu, emulated.asarray(np.zeros(512))
    with gpu.activate(), pytest.raises(RuntimeError, match="registers for 512 threads"):
        gpu.launch(planted.rotate_in_place, (1,), 512, values, 1, variant=planted.SOUND)


def test_new_memory_is_poisoned(emulated):
    xp, device = emulated.gpu.xp, emulated.gpu.device
    reals, indices = emulated.gpu.download(
        xp.empty(3, dtype=xp.float32, device=device), xp.empty(3, dtype=xp.int32, device=device)
    )
    assert np.isnan(reals).all()
    assert (indices > 2**30).all()


def test_upload_copies_host_memory_but_not_its_own(emulated):
    gpu, host = emulated.gpu, ROWS.copy()
    rows = gpu.upload(host)
    gpu.upload(rows)[0, 0] = -1.0
    assert host[0, 0] == 0
    assert emulated.to_numpy(rows)[0, 0] == -1
