"""What k-means and its relatives ask of a GPU, from the driver's traces and the machine code."""

from collections.abc import Callable, Iterator
from functools import partial
from importlib import import_module
from typing import Any
from unittest import mock

import numpy as np

from bench.workloads import table
from gpuclust import KMeans, KModes, KPrototypes, MiniBatchKMeans
from gpuclust.data.memory import require_memory

Figure = tuple[str, float, float]  # what, its value, and an upper limit
Call = Callable[[], Any]

ON_GPU: dict[str, Any] = {"device": "cuda", "random_state": 0}
_MANY_BLOCKS = 100


def instructions_per_term(real: str) -> float:
    """In the inner loop of the float32 filter, on the worst of the targets."""
    machine_code = import_module("tests.support.machine_code")
    signatures = import_module("tests.support.signatures").find_signatures()
    (search,) = (each for each in signatures if str(each) == f"search_centres-{real}")
    loops = [code.inner_loop() for code in machine_code.compile_signature(search).values()]
    return max(len(loop) / loop.count("FFMA") for loop in loops)


def share_off_tensor_cores(driver: Any, n: int, d: int, k: int) -> float:
    """The multiply-adds of our own kernels in a prediction, over n d k."""
    X = table("blobs", n, d, "float32")
    model = KMeans(k, init=X[:k], max_iter=1, device="cpu").fit(X).set_params(device="cuda")
    with driver.traced() as trace:
        model.predict(X)
    return float(sum(each.multiply_adds for each in trace.launches if each.ours) / (n * d * k))


def share_searched(driver: Any, n: int, d: int, k: int) -> float:
    """The multiply-adds of all searches of a fit, over those of searching every row each time."""
    X = table("blobs", n, d, "float32")
    with driver.traced() as trace:
        KMeans(k, init=X[:k], **ON_GPU).fit(X)
    searches = [each.multiply_adds for each in trace.launches if each.name == "search_centres"]
    return float(np.mean(searches) / searches[0])


def cost_of_an_iteration(driver: Any, n: int, d: int, k: int) -> tuple[int, int]:
    """Launches and waits."""
    X = table("uniform", n, d, "float32")
    traces = []
    for iterations in (1, 2):
        with driver.traced() as trace:
            KMeans(k, init=X[:k], max_iter=iterations, **ON_GPU).fit(X)
        traces.append(trace)
    shorter, longer = traces
    return len(longer.launches) - len(shorter.launches), longer.waits - shorter.waits


def waits_of_a_start(driver: Any, n: int, k: int) -> int:
    """Of k-means++ and one iteration."""
    with driver.traced() as trace:
        KMeans(k, max_iter=1, **ON_GPU).fit(table("uniform", n, 4, "float32"))
    return int(trace.waits)


def narrow_read(trace: Any) -> int:
    """The most bytes that a launch of few blocks reads, counting cached loads too."""
    narrow = (each.bytes_read for each in trace.launches if each.blocks < _MANY_BLOCKS)
    return max(narrow, default=0)


def traced_with_check(driver: Any, call: Call) -> tuple[Any, float]:
    """The trace, and the most GPU memory that the call's checks of the free memory allowed for."""
    pool = import_module("cupy").get_default_memory_pool()
    before = pool.used_bytes()
    allowed = []

    def check(needed: float, *others: Any) -> None:
        allowed.append(pool.used_bytes() - before + needed)
        require_memory(needed, *others)

    with (
        mock.patch("gpuclust.rows.upload.require_memory", check),
        mock.patch("gpuclust.data.memory.require_memory", check),
        driver.traced() as trace,
    ):
        call()
    return trace, max(allowed)


def peak_in_little_room(driver: Any, model: KMeans, X: np.ndarray) -> float:
    """In tables, with room for 1.42 of them."""
    with driver.room(1.42 * X.nbytes), driver.traced() as trace:
        model.fit(X)
    return float(trace.peak_bytes / X.nbytes)


def fits(n: int) -> dict[str, Call]:
    """Each estimator, each start and each filter. Those of k-means also predict and score."""
    narrow = table("blobs", n, 8, "float32")
    codes = (10 * table("uniform", n, 4, "float32")).round()
    mixed = np.column_stack([codes[:, :2], narrow])
    mixed[::9, -1] = np.nan
    weights = np.arange(n) % 3
    short: dict[str, Any] = ON_GPU | {"n_init": 1, "max_iter": 2}
    repeated = narrow[[0, 0, 1, 2]]  # which leaves a cluster empty

    def with_new_rows(model: Any, X: np.ndarray, sample_weight: Any = None) -> None:
        model.fit(X, sample_weight=sample_weight)
        model.predict(X)
        model.score(X)

    def wide() -> None:
        X = table("blobs", n // 2, 64, "float32")
        with_new_rows(KMeans(40, init=X[:40], **short), X)

    return {
        "k-means": partial(with_new_rows, KMeans(16, **short), narrow),
        "k-means, re-seeded": partial(
            with_new_rows, KMeans(4, init=repeated, **short), narrow, weights
        ),
        "k-means on tensor cores": wide,
        "mini-batches": partial(MiniBatchKMeans(4, batch_size=n // 2, **short).fit, narrow),
        "k-modes, Cao's start": partial(KModes(4, init="cao", **short).fit, codes),
        "k-modes, Huang's start": partial(KModes(4, init="huang", **short).fit, codes),
        "k-prototypes": partial(KPrototypes(4, categorical=[0, 1], **short).fit, mixed),
    }


def figures_of_fits(driver: Any, calls: dict[str, Call]) -> Iterator[Figure]:
    for name, call in calls.items():
        trace, allowed = traced_with_check(driver, call)
        yield f"{name}: MB read by a launch of under 100 blocks", narrow_read(trace) / 1e6, 1
        yield f"{name}: peak memory over what was checked", trace.peak_bytes / allowed, 1


def figures(driver: Any) -> Iterator[Figure]:
    for real in ("float32", "float64"):
        yield f"k-means, {real}: instructions a term", instructions_per_term(real), 1.5
    share = share_off_tensor_cores(driver, 4096, 128, 1024)
    yield "k-means, 128 columns, k = 1,024: share of terms off tensor cores", share, 0.1
    share = share_searched(driver, 20_000, 16, 20)
    yield "k-means of 20 blobs: share of rows searched in an iteration", share, 0.5
    for d, most_launches, most_waits in ((16, 12, 1), (128, 20, 2)):
        launches, waits = cost_of_an_iteration(driver, 4096, d, 64)
        yield f"k-means, {d} columns: launches of an iteration", launches, most_launches
        yield f"k-means, {d} columns: waits of an iteration", waits, most_waits
    growth = waits_of_a_start(driver, 4096, 256) - waits_of_a_start(driver, 4096, 4)
    yield "k-means++: more waits for k = 256 than for 4", growth, 0
    X = table("blobs", 4096, 256, "float32")
    peak = peak_in_little_room(driver, KMeans(128, init=X[:128], max_iter=1, **ON_GPU), X)
    yield "k-means of 4,096 x 256, k = 128, with little room: peak in tables", peak, 1.42
    yield from figures_of_fits(driver, fits(60_000))
