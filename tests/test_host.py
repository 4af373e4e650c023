"""What the machine can do to a fit: damaged caches, memory limits and shared BLAS threads."""

import errno
import runpy
import sys
from concurrent.futures import ThreadPoolExecutor

import numba
import pytest
from numba.core.caching import IndexDataCacheFile
from threadpoolctl import threadpool_info, threadpool_limits

from gpuclust.ops import host
from gpuclust.ops.host import one_blas_thread

GB = 10**9
SOURCE = """
from gpuclust.kernels.cpu.jit import kernel

@kernel
def double(x):
    return 2 * x
"""


@pytest.fixture
def new_kernel(tmp_path, monkeypatch):
    """Each call gives the kernel as a new process finds it, with its cache under tmp_path."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    (tmp_path / "doubling.py").write_text(SOURCE)
    return lambda: runpy.run_path(str(tmp_path / "doubling.py"), run_name=__name__)["double"]


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
@pytest.mark.parametrize(
    "damage",
    [lambda data: b"", lambda data: data[: len(data) // 2], lambda data: bytes(len(data))],
    ids=["empty", "cut off", "zeroed"],
)
def test_a_damaged_cache_is_mended(new_kernel, tmp_path, suffix, damage):
    new_kernel()(1)
    (path,) = tmp_path.rglob(f"*.{suffix}")
    path.write_bytes(damage(path.read_bytes()))
    assert new_kernel()(2) == 4
    later = new_kernel()
    assert later(3) == 6
    assert later.stats.cache_hits


def test_a_cache_whose_folder_is_lost_is_done_without(new_kernel, tmp_path):
    double = new_kernel()
    (tmp_path / "cache").rename(tmp_path / "elsewhere")
    (tmp_path / "cache").write_text("a file, in which not even root can write a folder")
    assert double(2) == 4


def test_a_full_disk_leaves_no_entry_that_names_other_code(new_kernel, tmp_path, monkeypatch):
    def full(*arguments):
        raise OSError(errno.ENOSPC, "No space left on device")

    new_kernel()(1)
    next(tmp_path.rglob("*.nbi")).unlink()  # the next entry takes the name of the integers' code
    with monkeypatch.context() as patch:
        patch.setattr(IndexDataCacheFile, "_save_data", full)
        assert new_kernel()(0.25) == 0.5
    later = new_kernel()
    assert later(0.25) == 0.5
    assert not later.stats.cache_hits


@pytest.mark.skipif(sys.platform != "linux", reason="control groups are Linux's")
@pytest.mark.parametrize(
    ("memberships", "files", "limit"),
    [
        ("0::/", {"memory.max": 7 * GB}, 7),
        ("0::/", {"memory.max": 9 * GB, "memory.high": 7 * GB}, 7),
        ("0::/a/b", {"a/b/memory.max": 7 * GB, "a/memory.max": "max"}, 7),
        ("0::/a/b", {"a/b/memory.max": "max", "a/memory.high": 7 * GB, "c/memory.max": GB}, 7),
        ("4:memory:/a:1/b\n3:cpu:/c\n0::/", {"memory/a:1/memory.limit_in_bytes": 7 * GB}, 7),
        ("4:memory:/docker/hidden", {"memory/memory.limit_in_bytes": 7 * GB}, 7),
        ("4:memory:/", {"memory/memory.limit_in_bytes": 2**63 - 4096}, 50),
        (None, {}, 50),
    ],
)
def test_the_tightest_control_group_counts(tmp_path, monkeypatch, memberships, files, limit):
    for name, value in (files | ({"own": memberships} if memberships else {})).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{value}\n")
    monkeypatch.setattr(host, "_CGROUP", tmp_path)
    monkeypatch.setattr(host, "_MEMBERSHIPS", tmp_path / "own")
    memory = host.psutil.virtual_memory()._replace(available=50 * GB)
    usage = host.psutil.Process().memory_info()._replace(rss=3 * GB, shared=GB)
    monkeypatch.setattr(host.psutil, "virtual_memory", lambda: memory)
    monkeypatch.setattr(host.psutil.Process, "memory_info", lambda self: usage)
    assert host.free_host_memory() == (limit - 2 if limit < 50 else 50) * GB


def blas_threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


@pytest.mark.parametrize("leaving", [(0, 1, 2), (2, 1, 0), (1, 0, 2)])
def test_blas_gets_its_threads_back_whichever_thread_leaves_last(leaving):
    before = blas_threads()
    if before == {1}:
        pytest.skip("BLAS has only one thread")
    threads = [ThreadPoolExecutor(1) for _ in range(3)]
    limits = [one_blas_thread() for _ in range(3)]
    for thread, limit in zip(threads, limits, strict=True):
        thread.submit(limit.__enter__).result()
    for i in leaving:
        assert blas_threads() == {1}
        threads[i].submit(limits[i].__exit__, None, None, None).result()
    assert blas_threads() == before
    with threadpool_limits(1, "blas"):  # while the others live, the user's own limits still work
        assert blas_threads() == {1}
    for thread in threads:
        thread.shutdown()
