"""The emulator computes what a GPU would, and finds each planted fault in either order."""

from importlib import import_module

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.support.emulator import KernelFault, run_kernel

pytestmark = pytest.mark.toolchain

both_orders = pytest.mark.parametrize("reverse", [False, True], ids=["forward", "reverse"])
both_reals = pytest.mark.parametrize("real", [np.float32, np.float64])


@pytest.fixture
def planted():
    return import_module("tests.proof.planted_kernels")


def random_values(*shape, real=np.float32):
    return np.random.default_rng(0).normal(size=shape).astype(real)


def run_on_rows(kernel, fault, reverse):
    rows = random_values(3, 64)
    out = np.zeros_like(rows)
    run_kernel(kernel, (3,), 64, rows, out, variant=fault, reverse=reverse)
    return rows, out


@both_orders
def test_threads_exchange_values_through_shared_memory(planted, reverse):
    rows, out = run_on_rows(planted.add_mirror_image, planted.SOUND, reverse)
    assert_array_equal(out, rows[:, ::-1] + rows)


@both_orders
@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("NO_BARRIER_BEFORE_READ", "uninitialised shared memory"),
        ("NO_BARRIER_BEFORE_REUSE", "race on shared memory"),
        ("BLOCKS_OVERLAP", "race on global memory.*another block"),
        ("UNINITIALISED", "uninitialised shared memory: element 5"),
        ("RETURN_BEFORE_BARRIER", "divergent barrier: thread 40 has returned"),
        ("BARRIER_IN_BRANCH", "divergent barrier: thread 32 waits at"),
    ],
)
def test_faulty_synchronisation_is_found(planted, fault, message, reverse):
    with pytest.raises(KernelFault, match=message):
        run_on_rows(planted.add_mirror_image, getattr(planted, fault), reverse)


@both_orders
def test_barriers_order_global_memory_within_a_block(planted, reverse):
    values = random_values(1024)
    expected = np.roll(values, -100)
    options = {"variant": planted.SOUND, "reverse": reverse}
    run_kernel(planted.rotate_in_place, (1,), 1024, values, 100, **options)
    assert_array_equal(values, expected)


@both_orders
def test_a_missing_barrier_over_global_memory_is_found(planted, reverse):
    options = {"variant": planted.NO_BARRIER_OVER_GLOBAL, "reverse": reverse}
    with pytest.raises(KernelFault, match=r"race on global memory.*another thread"):
        run_kernel(planted.rotate_in_place, (1,), 64, random_values(64), 1, **options)


@both_orders
def test_reading_what_another_block_writes_is_found(planted, reverse):
    rows = random_values(3, 64)
    options = {"variant": planted.SOUND, "reverse": reverse}
    with pytest.raises(KernelFault, match=r"race on global memory.*another block"):
        run_kernel(planted.add_mirror_image, (2,), 64, rows[:2], rows[1:], **options)


@both_orders
def test_a_syncwarp_orders_memory_within_a_warp(planted, reverse):
    values = np.arange(64.0, dtype=np.float32)
    run_kernel(planted.swap_neighbours, (1,), 64, values, variant=planted.SOUND, reverse=reverse)
    assert_array_equal(values, np.arange(64) ^ 1)


@both_orders
@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("NO_SYNCWARP", "race on global memory"),
        ("ACROSS_WARPS", "race on global memory"),
        ("SYNCWARP_IN_BRANCH", "divergent syncwarp"),
    ],
)
def test_a_faulty_syncwarp_is_found(planted, fault, message, reverse):
    options = {"variant": getattr(planted, fault), "reverse": reverse}
    with pytest.raises(KernelFault, match=message):
        run_kernel(planted.swap_neighbours, (1,), 64, random_values(64), **options)


def test_indices_within_bounds_pass(planted):
    rows, out = random_values(2, 64), np.zeros(64, np.float32)
    run_kernel(planted.copy_first_row, (1,), 64, rows, out, variant=planted.SOUND)
    assert_array_equal(out, rows[0])


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("PAST_THE_END", "index 64 is out of bounds for size 64"),
        ("PAST_THE_ROW", "index 64 is out of bounds for size 64"),
        ("PAST_SHARED", "index 64 is out of bounds for size 64"),
        ("PAST_LOCAL", "index 1 is out of bounds for size 1"),
        ("NEGATIVE_INDEX", "negative index -1"),
    ],
)
def test_a_bad_index_is_found_with_its_line(planted, fault, message):
    rows, out = random_values(2, 64), np.zeros(64, np.float32)
    with pytest.raises(KernelFault, match=message + r" \(planted_kernels.py:\d+, block"):
        run_kernel(planted.copy_first_row, (1,), 64, rows, out, variant=getattr(planted, fault))


def run_warp_minimum(planted, fault, values, reverse):
    least, totals = np.zeros_like(values), np.zeros(2, np.int32)
    options = {"variant": fault, "reverse": reverse}
    run_kernel(planted.warp_minimum, (1,), 64, values, least, totals, **options)
    return least, totals


@both_orders
@both_reals
def test_shuffles_reduce_each_warp(planted, real, reverse):
    values = random_values(64, real=real)
    least, totals = run_warp_minimum(planted, planted.SOUND, values, reverse)
    assert_array_equal(least, values.reshape(2, 32).min(axis=1).repeat(32))
    assert_array_equal(totals, np.arange(64).reshape(2, 32).sum(axis=1))


@both_orders
@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("SHUFFLE_IN_BRANCH", "lanes of its mask wait elsewhere"),
        ("SHUFFLE_AFTER_RETURN", "takes no part"),
        ("LANE_OUTSIDE_MASK", "not in its own mask"),
    ],
)
def test_a_divergent_shuffle_is_found(planted, fault, message, reverse):
    with pytest.raises(KernelFault, match=f"divergent shuffle: .*{message}"):
        run_warp_minimum(planted, getattr(planted, fault), random_values(64), reverse)


@both_reals
def test_math_functions_on_a_two_dimensional_grid(planted, real):
    values, out = random_values(12, real=real), np.zeros((5, 12), real)
    run_kernel(planted.apply_functions, (4, 3), 1, values, out, 0.25)
    size = np.abs(values)
    expected = [np.sqrt(size), size**0.25, size**0.25, np.maximum(values, 0.25), values < 0]
    assert_allclose(out, expected, rtol=4 * np.finfo(real).eps)


@pytest.mark.parametrize(
    ("grid", "block"),
    [((0,), 1), ((1,), 0), ((1,), 1025), ((1, 65536), 1), ((), 1), ((np.int64(1),), 1)],
)
def test_a_launch_shape_that_a_gpu_refuses_is_refused(planted, grid, block):
    values, out = random_values(12), np.zeros((5, 12), np.float32)
    with pytest.raises(KernelFault, match="invalid launch shape"):
        run_kernel(planted.apply_functions, grid, block, values, out, 0.25)
