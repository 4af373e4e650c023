"""The adjusted Rand index of spectral clustering on data with known classes, beside two peers.

python -m bench.quality [tables] [gower] [shapes] [embeddings]
"""

import argparse
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd
import sklearn.cluster
from sklearn.metrics import adjusted_rand_score

from bench import real_data
from bench.real_data import Labelled
from gpuclust import KMeans, SpectralClustering, pairwise_distances

Problems = Iterator[tuple[str, Labelled, str]]  # the name, the data and its metric


def tables() -> Problems:
    for name in real_data.TABLES:
        frame, classes = real_data.load_table(name)
        yield name, Labelled(real_data.as_matrix(frame), classes), "euclidean"


def gower() -> Problems:
    for name in real_data.TABLES:
        frame, classes = real_data.load_table(name)
        yield name, Labelled(pairwise_distances(frame, metric="gower"), classes), "precomputed"


def shapes() -> Problems:
    for name in real_data.SHAPES:
        yield name, real_data.load_shape(name), "euclidean"


def embeddings() -> Problems:
    for name in real_data.INTENTS:
        for intents in 5, 20, None:
            yield f"{name}, {intents or 'all'}", real_data.load_embeddings(name, intents), "cosine"


SUITES: dict[str, Callable[[], Problems]] = {
    suite.__name__: suite for suite in (tables, gower, shapes, embeddings)
}


def ari(data: Labelled, model: Any) -> float:
    scored = data.classes >= 0
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about components
        labels = model.fit_predict(data.X)
    return float(adjusted_rand_score(data.classes[scored], labels[scored]))


def scikit_learn(data: Labelled, metric: str) -> Any:
    """With 10 neighbours, which on unit rows are the cosine's. ARPACK is slow on many rows."""
    return sklearn.cluster.SpectralClustering(
        data.k,
        affinity="precomputed_" * (metric == "precomputed") + "nearest_neighbors",
        n_neighbors=10,
        eigen_solver="lobpcg" if len(data.classes) > 10_000 else "arpack",
        random_state=0,
    )


def scores(data: Labelled, metric: str) -> dict[str, float]:
    ours = SpectralClustering(data.k, metric=metric, random_state=0, device="cpu")
    row = {"ours": ari(data, ours), "scikit-learn": ari(data, scikit_learn(data, metric))}
    if metric != "precomputed":
        row["k-means"] = ari(data, KMeans(data.k, n_init=3, random_state=0, device="cpu"))
    row["ours, auto"] = ari(data, ours.set_params(n_clusters="auto"))
    return row | {"auto's k": ours.n_clusters_, "classes": data.k}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.quality", description=__doc__)
    parser.add_argument("suites", nargs="*", help="default all")
    asked = parser.parse_args().suites or list(SUITES)
    if unknown := set(asked) - set(SUITES):
        parser.error(f"no suite {unknown.pop()!r}; choose from {', '.join(SUITES)}")
    for suite in asked:
        try:
            rows = {name: scores(data, metric) for name, data, metric in SUITES[suite]()}
        except real_data.MissingDataError as error:
            print(f"{suite}: skipped, as {error}\n")
            continue
        table = pd.DataFrame.from_dict(rows, orient="index")
        means = table.select_dtypes(np.floating).mean()
        print(f"{suite}\n{table.to_string(float_format='%.2f')}")
        print("mean:", ", ".join(f"{name} {mean:.3f}" for name, mean in means.items()), "\n")


if __name__ == "__main__":
    main()
