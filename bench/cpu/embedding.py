"""`EmbeddingClustering` beside EVoC, and the recall of the approximate graph.

There are only 34,768 real embeddings (`python -m bench.embeddings`). Larger tables are made from
them: see `blended`. The quick sizes use blobs in their place.
"""

from collections.abc import Iterator
from functools import partial
from importlib.util import find_spec

import numpy as np
from sklearn.preprocessing import normalize

from bench import embeddings
from bench.labelled import labelled_blobs
from bench.measure import Row, beside, in_new_process, measured, median_seconds
from bench.real_data import load_embeddings
from gpuclust import EmbeddingClustering, neighbors_graph

_NEIGHBOURS = 15
_CHECKED_ROWS = 1000
_BLOCK = 10_000
_NOISE = 0.3  # the length of the random part of a blended row
_LEAST_RECALL = 0.95


def rows(quick: bool) -> Iterator[Row]:
    if quick:
        yield _fit(2000, "float32", quick)
        yield _graph(33_000, quick)
        return
    yield _fit(20_000, "float32", quick)
    yield _fit(200_000, "float32", quick)
    yield _graph(200_000, quick)
    yield in_new_process(_fit, 200_000, "float16", quick)
    yield in_new_process(_fit, 1_000_000, "float32", quick)


def blended(real: np.ndarray, n: int, dtype: str) -> np.ndarray:
    """Each row lies between two real neighbours, is moved by half the difference of two more, and
    gets noise. So the rows fill the space around the real ones, and form no bunches of copies."""
    rng = np.random.default_rng(0)
    near = neighbors_graph(real, 30, "cosine").indices.reshape(len(real), -1)
    X = np.empty((n, real.shape[1]), dtype)
    for start in range(0, n, _BLOCK):
        own = rng.integers(len(real), size=min(_BLOCK, n - start))
        first, second, third = real[near[own, rng.integers(30, size=(3, len(own)))]]
        block = real[own] + rng.random((len(own), 1), np.float32) * (first - real[own])
        block += (second - third) / 2
        block += rng.standard_normal(block.shape, np.float32) * (_NOISE / real.shape[1] ** 0.5)
        X[start : start + _BLOCK] = normalize(block)
    return X


def table(n: int, dtype: str, quick: bool) -> tuple[np.ndarray, str]:
    if quick:
        return normalize(labelled_blobs("touching", n, 32, 40)[0]).astype(dtype), "blobs"
    real = np.vstack([load_embeddings(name).X for name in embeddings.FILES])
    if n <= len(real):
        return np.random.default_rng(0).permutation(real)[:n].astype(dtype), "real"
    return blended(real, n, dtype), "blended"


def _fit(n: int, dtype: str, quick: bool) -> Row:
    X, kind = table(n, dtype, quick)
    repeats = 1 if quick else 3
    model = EmbeddingClustering(device="cpu")
    model.fit(X[:40_000])  # loads or compiles the kernels
    row, _ = measured(partial(model.fit, X), repeats)
    row |= {
        "work": f"embeddings, {kind}, {n:,} x {X.shape[1]} {dtype}",
        "clusters": model.n_clusters_,
        "graph": "exact" if model.exact_graph_ else "approximate",
    }
    if n >= 1_000_000:
        return row | {"recall": f"{_timed_graph(X)[1]:.3f}"}
    if dtype == "float32" and not quick and find_spec("evoc"):
        from evoc import EVoC

        EVoC(random_state=0).fit(X[:5000])
        seconds, _ = median_seconds(partial(EVoC(random_state=0).fit, X), repeats)
        return beside(row, "EVoC", seconds)
    return row


def _graph(n: int, quick: bool) -> Row:
    X, kind = table(n, "float32", quick)
    neighbors_graph(X[:33_000], _NEIGHBOURS, "cosine", exact=False, device="cpu")
    row, recall = _timed_graph(X)
    return row | {
        "work": f"approximate graph, {kind}, {n:,} x {X.shape[1]}, {_NEIGHBOURS} neighbours",
        "recall": f"{recall:.3f}",
        "agrees": recall >= _LEAST_RECALL,
    }


def _timed_graph(X: np.ndarray) -> tuple[Row, float]:
    """With the recall of some rows, by NumPy's products of all the unit rows."""
    search = partial(neighbors_graph, X, _NEIGHBOURS, "cosine", exact=False, device="cpu")
    row, graph = measured(search, 1)
    found = graph.indices.reshape(len(X), -1)
    checked = np.random.default_rng(2).choice(len(X), _CHECKED_ROWS, replace=False)
    hits = 0
    for some in np.split(checked, 20):
        products = X[some] @ X.T
        products[np.arange(len(some)), some] = -np.inf
        least = np.partition(products, -_NEIGHBOURS)[:, [-_NEIGHBOURS]]
        hits += int((np.take_along_axis(products, found[some], axis=1) >= least).sum())
    return row, hits / (_CHECKED_ROWS * _NEIGHBOURS)
