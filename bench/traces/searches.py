"""What searches, hierarchies, scores and medoids ask of a GPU, by trace and by machine code."""

import ctypes
import math
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from importlib import import_module
from typing import Any, NamedTuple
from unittest import mock

import numpy as np
from scipy.spatial.distance import cdist, squareform

import gpuclust
from gpuclust import metrics
from gpuclust.distances.space import PointSpace
from gpuclust.hierarchy.clusters import CentroidClusters
from gpuclust.ops.gpu import Gpu

MEGABYTE = 1e6
SEQUENTIAL = ("splinter",)  # each step needs the one before, and only a block can wait for itself


class Sizes(NamedTuple):
    """Rows, for work that grows with their square and for work that grows with their number."""

    square: int
    tall: int


def figures(driver: Any) -> Iterator[tuple[str, float, float]]:
    """What is counted, the count, and its upper limit."""
    for real in ("float32", "float64"):
        yield f"filter of {real} rows: instructions a term", instructions_a_term(real), 1.5

    n = 20_000
    ward = ward_work(driver, n)
    yield f"Ward, {n:,} x 16: pairs / n^2", ward.pairs / n**2, 1.3
    yield f"Ward, {n:,} x 16: MB read by under 100 blocks", ward.small_grid_bytes / MEGABYTE, 1
    rounds = ward_rounds(driver, 2000)
    yield "Ward: waits a round", max(each.waits for each in rounds), 1
    yield "Ward: unchanged bytes uploaded in a round", max(each.repeated for each in rounds), 0

    X = blobs(1_000_000)
    for name, job in (("silhouette", silhouette), ("neighbours", neighbours)):
        trace = without_kernels(driver, partial(job, X))
        yield f"{name}, 1,000,000 x 16: launches", len(trace.launches), 200
        yield f"{name}, 1,000,000 x 16: peak memory / table", trace.peak_bytes / X.nbytes, 4

    sizes = Sizes(square=2000, tall=60_000)
    for name, fit in FITS.items():
        most = small_grid_bytes(driver, partial(fit, sizes))[0]
        yield f"{name}: MB read by under 100 blocks", most / MEGABYTE, 1
        yield f"{name}: peak memory / its check", share_of_check(driver, name, sizes), 1


def blobs(n: int, d: int = 16) -> np.ndarray:
    """20 Gaussian blobs in float32, with the rows in random order."""
    rng = np.random.default_rng(0)
    centres = rng.normal(0, 4, (20, d))
    return (centres[rng.integers(20, size=n)] + rng.normal(size=(n, d))).astype(np.float32)


def instructions_a_term(real: str) -> float:
    """In the inner loop, on the worst of the targets. A term is one float32 multiply-add."""
    from gpuclust.kernels.cuda.filtered import nearest_filtered

    signature = import_module("tests.support.signatures").Signature.of(nearest_filtered, None, real)
    compiled = import_module("tests.support.machine_code").compile_signature(signature)
    loops = [code.inner_loop() for code in compiled.values()]
    return max(len(loop) / sum(opcode.startswith("FFMA") for opcode in loop) for loop in loops)


class Work(NamedTuple):
    pairs: float  # every 16 multiply-adds of any kernel count as one
    small_grid_bytes: int


def ward_work(driver: Any, n: int) -> Work:
    with driver.traced() as trace:
        gpuclust.linkage(blobs(n), "ward", device="cuda")
    pairs = sum(launch.multiply_adds for launch in trace.launches) / 16
    return Work(pairs, max(launch.small_grid_bytes for launch in trace.launches))


class Round(NamedTuple):
    waits: int
    repeated: int  # bytes of uploads that equal one of the round before, or that escaped the check


def ward_rounds(driver: Any, n: int) -> list[Round]:
    rounds: list[Round] = []
    uploads: list[list[bytes]] = [[]]
    merge = CentroidClusters.merge
    upload = Gpu.upload

    def noted_upload(gpu: Gpu, array: np.ndarray) -> Any:
        uploads[-1].append(array.tobytes())
        return upload(gpu, array)

    def traced_merge(*arguments: Any) -> Any:
        uploads.append([])
        with driver.traced(cub=False) as trace:
            found = merge(*arguments)
        changed = sum(len(each) for each in uploads[-1] if each not in uploads[-2])
        rounds.append(Round(trace.waits, sum(trace.uploads) - changed))
        return found

    with (
        mock.patch.object(Gpu, "upload", noted_upload),
        mock.patch.object(CentroidClusters, "merge", traced_merge),
    ):
        gpuclust.linkage(blobs(n), "ward", device="cuda")
    return rounds


def without_kernels(driver: Any, job: Callable[[], Any]) -> Any:
    """The trace of a job that launches the same whatever it finds. It finds zeros."""
    cupy = import_module("cupy")
    allocate = cupy.cuda.get_allocator()

    def zeros(size: int) -> Any:
        memory = allocate(size)
        ctypes.memset(memory.ptr, 0, size)
        return memory

    with cupy.cuda.using_allocator(zeros), driver.traced(run_kernels=False, cub=False) as trace:
        job()
    return trace


def small_grid_bytes(driver: Any, job: Callable[[], Any]) -> tuple[int, str]:
    """The most different bytes that a launch of under 100 blocks reads, and its kernel."""
    with driver.traced() as trace:
        job()
    parallel = [launch for launch in trace.launches if launch.name not in SEQUENTIAL]
    return max((int(launch.small_grid_bytes), str(launch.name)) for launch in parallel)


def share_of_check(driver: Any, fit: str, sizes: Sizes) -> float:
    """The peak over the least free memory that the fit accepts; infinite if it then runs out."""
    if fit == "complete linkage":  # which then has no matrix, and takes a few rows a launch
        sizes = sizes._replace(square=sizes.square // 10)
    room = 0
    while True:
        try:
            with _exact_messages(), driver.room(room), driver.traced(cub=False) as trace:
                FITS[fit](sizes)
        except MemoryError as error:
            refusal = re.search(r"needs (\d+), but only (\d+) is free", str(error))
            if not refusal:
                return math.inf
            room += int(refusal[1]) - int(refusal[2])
        else:
            return float(trace.peak_bytes / room)


def _exact_messages() -> Any:
    return mock.patch("gpuclust.data.memory._size", math.ceil)


def silhouette(X: np.ndarray, **options: Any) -> Any:
    return metrics.silhouette_score(X, _labels(len(X)), device="cuda", **options)


class _SearchIsDoneError(Exception):
    """Ends spectral clustering before its eigenvectors."""


def neighbours(X: np.ndarray, **options: Any) -> None:
    """The search for 10 neighbours that spectral clustering begins with, memory check included."""
    model = gpuclust.SpectralClustering(2, n_neighbors=10, device="cuda", **options)
    # Without kernels the rows could all seem equal, and one of them would be searched for.
    all_distinct = mock.patch.object(PointSpace, "originals", lambda space: np.arange(space.n))
    try:
        with all_distinct, _ending_after("among_points"), _ending_after("in_matrix"):
            model.fit(X)
    except _SearchIsDoneError:
        return
    raise RuntimeError("the fit made no search")


@contextmanager
def _ending_after(method: str) -> Iterator[None]:
    from gpuclust.ops.cuda.neighbours import CudaSearch

    search = getattr(CudaSearch, method)

    def last_step(*arguments: Any) -> None:
        search(*arguments)
        raise _SearchIsDoneError

    with mock.patch.object(CudaSearch, method, last_step):
        yield


def _labels(n: int) -> np.ndarray:
    return np.arange(n) % 20


@cache
def _distances(n: int) -> np.ndarray:
    X = blobs(n)
    return np.asarray(cdist(X, X), np.float32)


def _linkage(y: np.ndarray, method: str, metric: str = "euclidean") -> Any:
    return gpuclust.linkage(y, method, metric, device="cuda")


def _medoids(X: np.ndarray, **options: Any) -> Any:
    model = gpuclust.KMedoids(8, n_init=1, random_state=0, device="cuda", **options)
    return model.fit(X)


def _divisive(X: np.ndarray, method: str) -> Any:
    options = {"compute_full_tree": False, "random_state": 0, "device": "cuda"}
    return gpuclust.DivisiveClustering(3, method=method, **options).fit(X)  # type: ignore[arg-type]


FITS: dict[str, Callable[[Sizes], Any]] = {
    "Ward": lambda n: _linkage(blobs(n.square), "ward"),
    "single linkage": lambda n: _linkage(blobs(n.square), "single"),
    "average of cosine, 64 columns": lambda n: _linkage(blobs(n.square, 64), "average", "cosine"),
    "complete linkage": lambda n: _linkage(blobs(n.square), "complete"),
    "linkage of given distances": lambda n: _linkage(squareform(_distances(n.square)), "average"),
    "closest pair": lambda n: gpuclust.closest_pair(blobs(n.square, 64), "cosine", device="cuda"),
    "neighbours": lambda n: neighbours(blobs(n.square)),
    "neighbours by given distances": lambda n: neighbours(
        _distances(n.square), metric="precomputed"
    ),
    "silhouette": lambda n: silhouette(blobs(n.square)),
    "sampled silhouette": lambda n: silhouette(blobs(n.tall), sample_size=100, random_state=0),
    "silhouette of given distances": lambda n: silhouette(
        _distances(n.square), metric="precomputed"
    ),
    "Davies-Bouldin score": lambda n: metrics.davies_bouldin_score(
        blobs(n.tall), _labels(n.tall), device="cuda"
    ),
    "k-medoids": lambda n: _medoids(blobs(n.square)),
    "CLARA": lambda n: _medoids(blobs(n.tall), method="clara", sample_size=300, n_samplings=1),
    "DIANA": lambda n: _divisive(blobs(n.square), "diana"),
    "bisecting k-means": lambda n: _divisive(blobs(n.tall), "bisecting"),
    "monothetic splits": lambda n: _divisive(blobs(n.tall, 6), "monothetic"),
}
