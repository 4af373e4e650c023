"""Tables beyond the memory, and beyond one process."""

import pickle
import resource
import sys
import tempfile
import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score

from bench import command
from bench.cpu.table import mixed_table
from bench.measure import Row, beside, in_new_process, median_seconds
from bench.workloads import table
from gpuclust import GaussianMixture, KMeans

_K = 20
_D = 16
_CAP = 800_000_000


def rows(quick: bool) -> Iterator[Row]:
    warnings.simplefilter("ignore", ConvergenceWarning)
    yield from _two_workers(20_000 if quick else 10_000_000)
    with tempfile.TemporaryDirectory() as folder:
        yield _parquet(Path(folder), 2000 if quick else 1_000_000, 20)
        if sys.platform == "linux" and not quick:
            yield from _memory_map(Path(folder, "X.npy"), 4 * _CAP // (8 * _D))


def _models(X: np.ndarray, lloyd: int, em: int) -> dict[str, Any]:
    """With so many iterations."""
    start = X[np.random.default_rng(1).choice(len(X), _K, replace=False)]
    plain: Row = {"tol": 0, "accelerate": False, "random_state": 0, "device": "cpu"}
    mixture = GaussianMixture(_K, covariance_type="diag", means_init=start, max_iter=em, **plain)
    return {
        f"k-means, {lloyd} iterations": KMeans(_K, init=start, max_iter=lloyd, device="cpu"),
        f"EM, diag, {em} iterations": mixture,
    }


def _agrees(found: Any, expected: Any) -> bool:
    name = "means_" if hasattr(found, "means_") else "cluster_centers_"
    return bool(np.allclose(getattr(found, name), getattr(expected, name), rtol=0, atol=1e-6))


def _two_workers(n: int) -> Iterator[Row]:
    """The rows are on the workers already. The time of k-means includes its labels."""
    import dask.array as da
    from distributed import Client, wait

    X = table("blobs", n, _D)
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    one_thread = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    with Client(n_workers=2, env=one_thread, **options) as client:
        parts = client.scatter(np.array_split(X, 8))
        spread = da.concatenate([da.from_delayed(p, (n // 8, _D), X.dtype) for p in parts])

        def label(model: Any) -> None:
            if hasattr(model, "labels_"):
                wait(model.labels_.persist())

        for name, model in _models(X, 20, 3).items():
            label(clone(model).set_params(max_iter=2).fit(da.from_array(X[:8000], (1000, _D))))
            clone(model).fit(X[:8000])
            found = clone(model)
            expected = model
            steps = partial(found.fit, spread), partial(label, found), partial(expected.fit, X)
            times = [[median_seconds(step, 1)[0] for step in steps] for _ in range(3)]
            fit, labels, alone = map(float, np.median(times, axis=0))
            work = f"{name}, {n:,} x {_D}, k = {_K}, two Dask workers"
            row = beside({"work": work, "seconds": fit + labels}, "one process", alone)
            yield row | {"agrees": _agrees(found, expected)}
            if hasattr(found, "labels_"):
                lazy = {"work": "the same, with the labels left lazy", "seconds": fit}
                yield beside(lazy, "one process", alone)


def _parquet(folder: Path, n: int, copies: int) -> Row:
    source, output = folder / "in.parquet", folder / "out.parquet"
    frame, truth = mixed_table(n)
    frame = frame.iloc[:, :10]  # seven numbers and three categories
    connection = duckdb.connect()
    connection.register("frame", frame)
    connection.sql(" UNION ALL ".join(["FROM frame"] * copies)).write_parquet(str(source))
    flags = "-k", 8, "--sample", min(n, 20_000), "-o", output, "--device", "cpu"
    row, _ = command.run("cluster", source, *flags)
    labels = connection.read_parquet(str(output)).select("cluster").fetchnumpy()["cluster"]
    ari = adjusted_rand_score(np.tile(truth, copies)[::7], labels[::7])
    work = f"cluster --sample, {n * copies:,} x {frame.shape[1]} mixed, Parquet in and out"
    return {"work": work, **row, "ARI": ari, "agrees": bool(ari > 0.9)}


def _memory_map(path: Path, n: int) -> Iterator[Row]:
    """The cap is on all of the process's own memory, with Python and the libraries."""
    X = np.lib.format.open_memmap(path, "w+", np.float64, (n, _D))
    part = table("blobs", n // 25, _D)
    for i, rows in enumerate(np.split(X, 25)):
        rows[:] = part + i / 100
    for name, model in _models(X, 3, 3).items():
        clone(model).fit(np.array(X[:8000]))
        seconds, found = in_new_process(_capped, pickle.dumps(model), path)
        alone, expected = median_seconds(partial(model.fit, X), 1)
        work = f"{name}, {X.nbytes / 1e6:,.0f} MB mapped, {_CAP / 1e6:.0f} allowed"
        row = beside({"work": work, "seconds": seconds}, "with no cap", alone)
        yield row | {"agrees": _agrees(found, expected)}


def _capped(pickled: bytes, path: Path) -> tuple[float, Any]:
    resource.setrlimit(resource.RLIMIT_DATA, (_CAP, _CAP))
    warnings.simplefilter("ignore", ConvergenceWarning)
    model = pickle.loads(pickled)
    X = np.load(path, mmap_mode="r")
    clone(model).fit(np.array(X[:8000]))
    seconds, _ = median_seconds(partial(model.fit, X), 1)
    vars(model).pop("labels_", None)
    return seconds, model
