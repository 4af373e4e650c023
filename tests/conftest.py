"""Markers and fixtures of all tests; docs/testing.md describes them."""

import gc
from functools import cache, partial

import pytest

from tests.support.cache import isolate_numba_cache
from tests.support.requirements import (
    has_gpu,
    missing_driver,
    missing_toolchain,
    skip_unless_ci,
    unfit_machine,
)

# This comes before Numba is imported, which is why gpuclust is imported only inside functions.
isolate_numba_cache()

BACKENDS = [
    "cpu",
    "portable",
    pytest.param("emulated", marks=pytest.mark.toolchain),
    pytest.param("cuda", marks=pytest.mark.gpu),
]


def pytest_addoption(parser):
    parser.addoption(
        "--side-stream",
        action="store_true",
        help="run the cuda back end on a non-default, non-blocking stream",
    )


def pytest_configure(config):
    config.addinivalue_line("markers", "gpu: runs on an NVIDIA GPU, or else on the stand-in driver")
    config.addinivalue_line("markers", "driver: runs on the stand-in driver")
    config.addinivalue_line("markers", "toolchain: needs gcc and the test-cuda extra, but no GPU")
    if not has_gpu() and not missing_driver():
        from tests.support.driver import stand_in

        stand_in()  # before CuPy or Numba looks for a driver


@pytest.hookimpl(tryfirst=True)  # before -m selects
def pytest_collection_modifyitems(items):
    for item in items:
        fixtures = getattr(item, "fixturenames", ())
        if "emulated" in fixtures:
            item.add_marker(pytest.mark.toolchain)
        if "cuda" in fixtures:
            item.add_marker(pytest.mark.gpu)
        if "driver" in fixtures or (item.get_closest_marker("gpu") and not has_gpu()):
            item.add_marker(pytest.mark.driver)


def pytest_runtest_setup(item):
    # CuPy collects garbage whenever it runs out of memory, which many tests make it do. Each time
    # it would visit all that the compilers have kept.
    gc.collect()
    gc.freeze()
    if item.get_closest_marker("toolchain") and (reason := missing_toolchain()):
        skip_unless_ci(reason)
    if item.get_closest_marker("driver"):
        if has_gpu():
            pytest.skip("the stand-in driver cannot share a process with NVIDIA's")
        if reason := unfit_machine():
            pytest.skip(reason)
        if reason := missing_driver():
            skip_unless_ci(reason)
    elif item.get_closest_marker("gpu") and (reason := missing_gpu()):
        pytest.skip(reason)


@cache
def missing_gpu():
    from gpuclust.ops import gpu

    try:
        gpu.count_gpus()
    except gpu.GpuUnavailableError as error:
        return str(error)
    return None


@pytest.fixture(params=BACKENDS)
def backend(request):
    """Each route in turn, as a `tests.support.backends.Backend`."""
    from tests.support import backends

    routes = {
        "cpu": backends.cpu,
        "portable": backends.portable,
        "emulated": backends.emulated,
        "cuda": partial(backends.cuda, request.config.getoption("--side-stream")),
    }
    with routes[request.param]() as route:
        yield route


@pytest.fixture(autouse=True)
def routes_for_many_rows(request):
    """The tests of these folders are small, but aim at the CPU's routes for large inputs."""
    if request.path.parent.name in ("hierarchy", "scores", "searches"):
        from tests.support.backends import no_shortcuts_for_few_rows

        with no_shortcuts_for_few_rows():
            yield
    else:
        yield


@pytest.fixture
def emulated():
    """The emulated route alone. Its `gpu` counts launches and waits."""
    from tests.support import backends

    with backends.emulated() as route:
        yield route


@pytest.fixture
def cuda(request):
    """The route through the real CuPy alone, on a GPU or else on the stand-in driver."""
    from tests.support import backends

    with backends.cuda(request.config.getoption("--side-stream")) as route:
        yield route


@pytest.fixture
def driver():
    """The stand-in driver, with its traces and its settable cards."""
    from tests.support import backends

    with backends.plugged_in() as stand_in:
        yield stand_in


@pytest.fixture(scope="session")
def data_dir():
    """The public data sets, which a clone need not have."""
    from bench.workloads import data_folder

    folder = data_folder()
    if not folder.is_dir():
        pytest.skip(f"there are no data sets in {folder}; set GPUCLUST_DATA to their folder")
    return folder


@pytest.fixture(scope="session")
def dask_cluster():
    """Two worker processes of one thread each, on loopback. A worker that dies is replaced."""
    from distributed import LocalCluster

    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(n_workers=2, processes=True, **options) as cluster:
        yield cluster
