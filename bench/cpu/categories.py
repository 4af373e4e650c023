"""K-prototypes beside kmodes and FasterKModes, and k-modes beside kluster-fudge."""

from collections.abc import Iterator
from importlib.util import find_spec

import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_rand_score

from bench.measure import Row, beside, measured, median_seconds
from bench.workloads import data_folder
from gpuclust import KModes, KPrototypes
from gpuclust.ops.host import thread_count

_K = 8
_ITERATIONS = 10


def rows(quick: bool) -> Iterator[Row]:
    shrink, repeats = (100, 1) if quick else (1, 3)
    yield from _k_prototypes("blobs and words", mixed_table(50_000 // shrink, 6, 8, _K), repeats)
    adult = data_folder() / "uci" / "adult_full.csv.gz"
    if adult.exists() and not quick:
        frame = pd.read_csv(adult, keep_default_na=False).iloc[:, :-1]
        numbers = frame.select_dtypes("number")
        frame[numbers.columns] = (numbers - numbers.mean()) / numbers.std()
        yield from _k_prototypes("Adult", frame, repeats, by_kmodes=False)
    yield _k_modes(mixed_table(200_000 // shrink, 0, 8, _K), repeats)


def mixed_table(n: int, numeric: int, categorical: int, k: int) -> pd.DataFrame:
    """Blobs, beside words that are their cluster's own in half of the rows, and else any of 5."""
    rng = np.random.default_rng(0)
    labels = rng.integers(k, size=n)
    frame = pd.DataFrame(rng.normal(0, 2, (k, numeric))[labels] + rng.normal(size=(n, numeric)))
    words = np.array(["north", "east", "south", "west", "centre"], dtype=object)
    for column in range(numeric, numeric + categorical):
        own = rng.integers(5, size=k)[labels]
        frame[column] = words[np.where(rng.random(n) < 0.5, own, rng.integers(5, size=n))]
    return frame


def _codes(words: pd.DataFrame) -> np.ndarray:
    return np.column_stack([pd.factorize(words[name], sort=True)[0] for name in words])


def _k_prototypes(
    name: str, frame: pd.DataFrame, repeats: int, by_kmodes: bool = True
) -> Iterator[Row]:
    """All get the same start, and the words as codes."""
    numbers = frame.select_dtypes("number").to_numpy()
    codes = _codes(frame.select_dtypes(exclude="number"))
    X = np.ascontiguousarray(np.hstack([numbers, codes]))
    categorical = list(range(numbers.shape[1], X.shape[1]))
    start = np.random.default_rng(1).choice(len(X), _K, replace=False)
    ours = KPrototypes(
        _K, gamma=1, scale=False, categorical=categorical, init=X[start], max_iter=_ITERATIONS,
        device="cpu",
    )  # fmt: skip
    ours.fit(X)
    row, _ = measured(lambda: ours.fit(X), repeats)
    shape = f"{len(X):,} x ({numbers.shape[1]} + {len(categorical)})"
    row |= {"work": f"k-prototypes, {name}, {shape}, k = {_K}", "iterations": ours.n_iter_}

    def compared(peer: str, seconds: float, labels: np.ndarray) -> Row:
        """kmodes moves a prototype after each row, and FasterKModes does not square distances."""
        cost = ours.inertia_ / _cost(numbers, codes, labels)
        return beside(row, peer, seconds) | {
            "cost over peer's": f"{cost:.5f}",
            "ARI with peer": adjusted_rand_score(ours.labels_, labels),
            "agrees": bool(cost <= 1.01),
        }

    if by_kmodes and find_spec("kmodes"):
        from kmodes.kprototypes import KPrototypes as Usual

        usual = Usual(
            _K, gamma=1, init=[numbers[start], codes[start]], n_init=1, max_iter=_ITERATIONS
        )
        seconds, _ = median_seconds(lambda: usual.fit(X, categorical=categorical), 1)
        yield compared("kmodes", seconds, usual.labels_)
    if find_spec("FasterKModes"):
        from FasterKModes import FasterKPrototypes

        rival = FasterKPrototypes(_K, _ITERATIONS, n_jobs=thread_count(), print_log=False)
        centred = (numbers[start] - numbers.mean(axis=0)).astype(np.float32)
        arguments = X, categorical, codes[start].astype(np.uint8), centred
        rival.fit(*arguments)  # compiles
        seconds, _ = median_seconds(lambda: rival.fit(*arguments), repeats)
        yield compared("FasterKModes", seconds, rival.predict(X))


def _k_modes(frame: pd.DataFrame, repeats: int) -> Row:
    """Each makes one start of its own, by Cao's method."""
    X = _codes(frame)
    ours = KModes(_K, init="cao", n_init=1, max_iter=_ITERATIONS, device="cpu").fit(X)
    row, _ = measured(lambda: ours.fit(X), repeats)
    row["work"] = f"k-modes, {len(X):,} x {X.shape[1]}, k = {_K}"
    if find_spec("kluster_fudge") is None:
        return row
    import kluster_fudge

    rival = kluster_fudge.KModes(_K, n_init=1, max_iter=_ITERATIONS)
    rival.fit(X[:1000])  # compiles
    seconds, labels = median_seconds(lambda: rival.fit_predict(X), repeats)
    cost = ours.inertia_ / _cost(X[:, :0], X, labels)
    found = {"cost over peer's": f"{cost:.5f}", "agrees": bool(cost <= 1.01)}
    return beside(row, "kluster-fudge", seconds) | found


def _cost(numbers: np.ndarray, codes: np.ndarray, labels: np.ndarray) -> float:
    """About the clusters' own means and modes."""
    total = 0.0
    for rows in (labels == label for label in np.unique(labels)):
        total += ((numbers[rows] - numbers[rows].mean(axis=0)) ** 2).sum()
        total += sum(len(column) - np.bincount(column).max() for column in codes[rows].T)
    return total
