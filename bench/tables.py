"""The adjusted Rand index of `TableClustering` with no options, beside scale="standard".

python -m bench.tables [suite] [planted]
"""

import argparse
import warnings
from collections.abc import Iterator

import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_rand_score

from bench import real_data
from bench.real_data import Labelled
from gpuclust import TableClustering

Tables = Iterator[tuple[str, Labelled]]


def suite() -> Tables:
    for name in real_data.TABLES:
        yield name, real_data.load_table(name)


def planted() -> Tables:
    """Three groups in four columns, each time with one of the faults that real tables have."""
    rng = np.random.default_rng(0)
    n = 600
    classes = rng.integers(3, size=n)
    centres = np.array([[0, 0, 4, 2], [4, 0, 0, 4], [2, 4, 0, 0]])
    X = 20 + centres[classes] + rng.normal(size=(n, 4))
    one_cell = np.arange(X.size).reshape(X.shape) == 0
    lacks = rng.random((n, 1)) < 0.25
    tables = {
        "clean": [X],
        "one typing error": [np.where(one_cell, 1000 * X, X)],
        "1% of cells times 100": [np.where(rng.random(X.shape) < 0.01, 100 * X, X)],
        "lognormal": [np.exp(X)],
        "six copies of noise": [X, rng.normal(size=(n, 1)) + rng.normal(0, 0.1, (n, 6))],
        "three random categories": [X, rng.choice([*"ab"], (n, 3))],
        "one level in six columns": [X, np.where(lacks, "none", rng.choice([*"ab"], (n, 6)))],
    }
    for name, parts in tables.items():
        frame = pd.concat(map(pd.DataFrame, parts), axis=1, ignore_index=True)
        yield name, Labelled(frame, classes)


def scores(data: Labelled, seed: int) -> dict[str, float]:
    row = {}
    for scale in ("auto", "standard"):
        for heading, k in (("told k", data.k), ("not told", "auto")):
            model = TableClustering(k, scale=scale, random_state=seed, device="cpu", verbose=False)
            with warnings.catch_warnings(action="ignore", category=UserWarning):
                labels = model.fit_predict(data.X)
            row[f"{scale}, {heading}"] = adjusted_rand_score(data.classes, labels)
    return row


def main() -> None:
    suites = {"suite": suite, "planted": planted}
    parser = argparse.ArgumentParser(prog="python -m bench.tables", description=__doc__)
    parser.add_argument("suites", nargs="*", help="default all")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    if unknown := set(options.suites) - set(suites):
        parser.error(f"no suite {unknown.pop()!r}; choose from {', '.join(suites)}")
    for name in options.suites or suites:
        try:
            rows = {title: scores(data, options.seed) for title, data in suites[name]()}
        except real_data.MissingDataError as error:
            print(f"{name}: skipped, as {error}\n")
            continue
        table = pd.DataFrame.from_dict(rows, orient="index")
        table.loc["mean"] = table.mean()
        print(f"{name}\n{table.to_string(float_format='%.3f')}\n")


if __name__ == "__main__":
    main()
