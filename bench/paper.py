"""Rebuild the tables and Fig. 2 of "Cube Sampled K-Prototype Clustering for Featured Data".

Prints Markdown. The six data sets are read from the folder `uci` under GPUCLUST_DATA.
"""

import argparse
import time
import warnings
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_rand_score

import gpuclust
from bench.paper_data import PUBLISHED, SETS, Problem, load
from bench.workloads import data_folder
from gpuclust.metrics import purity

METHODS = ("k-prototypes", "k-means", "Ward", "spectral")
SAMPLINGS: dict[str, dict[str, Any] | None] = {
    "unsampled": None,
    "random": {"sampler": "random"},
    "cube, pca": {"probabilities": "pca"},
    "cube, distance": {"probabilities": "distance"},
}
_SIZES = (50, 100, 200, 500, 1000, 2000, 5000)
_FORMATS = {"ARI": ".3f", "cost": ".3f", "seconds": ".2f"}


class Run(NamedTuple):
    data: str
    method: str
    sampling: str
    size: int
    purity: float
    ARI: float
    cost: float
    seconds: float


def run(problem: Problem, method: str, sampling: str, size: int, seed: int) -> Run:
    """k-prototypes reads the table as it is, and the other methods its numeric form."""
    k = problem.k
    X = problem.table if method == "k-prototypes" else problem.numeric
    model: Any = {
        "k-prototypes": lambda: gpuclust.KPrototypes(k, scale=False, gamma=0.5, random_state=seed),
        "k-means": lambda: gpuclust.KMeans(k, n_init=10, random_state=seed),
        "Ward": lambda: gpuclust.AgglomerativeClustering(k),
        "spectral": lambda: gpuclust.SpectralClustering(k, random_state=seed),
    }[method]().set_params(device="cpu")
    if options := SAMPLINGS[sampling]:
        model = gpuclust.SampledClustering(model, size, random_state=seed, **options)
    start = time.perf_counter()
    labels = model.fit_predict(X)
    seconds = time.perf_counter() - start
    fitted = getattr(model, "estimator_", model)
    cost = -fitted.score(X) if hasattr(fitted, "score") else _squares(X, labels)
    agreement = purity(problem.classes, labels), adjusted_rand_score(problem.classes, labels)
    return Run(problem.name, method, sampling, size, *agreement, cost, seconds)


def _squares(X: np.ndarray, labels: np.ndarray) -> float:
    return float(sum(X[labels == k].var(axis=0).sum() * np.sum(labels == k) for k in set(labels)))


def tables(problems: list[Problem], methods: list[str], seeds: int) -> pd.DataFrame:
    """Means over the seeds. A cost is that of all rows, over the unsampled fit's."""
    runs = []
    for problem, method, sampling in product(problems, methods, SAMPLINGS):
        # An unsampled hierarchy draws nothing, and a spectral fit draws only its last k-means.
        once = sampling == "unsampled" and method in ("Ward", "spectral")
        runs += [
            run(problem, method, sampling, problem.size, s) for s in range(1 if once else seeds)
        ]
    means = pd.DataFrame(runs).groupby(["data", "method", "sampling"], sort=False).mean()
    full = means["cost"].xs("unsampled", level="sampling")
    return means.assign(cost=means["cost"] / full.reindex(means.index.droplevel(2)).to_numpy())


def print_tables(means: pd.DataFrame, problems: list[Problem], methods: list[str]) -> None:
    """The paper's four tables of purity, with its figures in brackets, then our other scores."""
    sampled = (METHODS[0], "cube, pca")
    for title, columns in {
        "II: unsampled": [(method, "unsampled") for method in methods],
        "III: random sample": [(method, "random") for method in methods],
        "IV: cube sample, first component": [(method, "cube, pca") for method in methods],
        "IV: cube sample, distance": [(method, "cube, distance") for method in methods],
        "V: cube-sampled k-prototypes, and unsampled fits": [
            *([sampled] if METHODS[0] in methods else []),
            *((method, "unsampled") for method in methods),
        ],
    }.items():
        lines = [
            [p.name, f"{p.floor:.2f}", *(_beside_paper(means, p.name, *c) for c in columns)]
            for p in problems
        ]
        names = [f"cube {c[0]}" if c is sampled else c[0] for c in columns]
        _print_table(f"Table {title}", ["data", "floor", *names], lines)
    for score, form in _FORMATS.items():
        groups = means[score].groupby(["method", "sampling"], sort=False)
        lines = [[*names, *(format(x, form) for x in own)] for names, own in groups]
        _print_table(score, ["method", "sampling", *(p.name for p in problems)], lines)


def _beside_paper(means: pd.DataFrame, data: str, method: str, sampling: str) -> str:
    ours = f"{means.loc[(data, method, sampling), 'purity']:.2f}"
    theirs = PUBLISHED.get(sampling)
    return f"{ours} ({theirs[data][METHODS.index(method)]:.2f})" if theirs else ours


def _print_table(title: str, header: list[str], lines: list[list[str]]) -> None:
    print(f"\n### {title}\n")
    for cells in (header, ["---"] * len(header), *lines):
        print(f"| {' | '.join(cells)} |")


def draw_sizes(problems: list[Problem], seeds: int, path: Path) -> None:
    """Fig. 2: the purity of sampled k-prototypes by the size of the sample."""
    from matplotlib.figure import Figure

    figure = Figure((10, 5.6), layout="constrained")
    for ax, problem in zip(figure.subplots(2, 3).flat, problems, strict=False):
        sizes = [size for size in _SIZES if size < len(problem.classes)]
        for sampling in list(SAMPLINGS)[1:]:
            runs = [[run(problem, METHODS[0], sampling, n, s) for s in range(seeds)] for n in sizes]
            ax.plot(sizes, [np.mean([r.purity for r in own]) for own in runs], ".-", label=sampling)
        ax.axhline(problem.floor, color="grey", linestyle=":", label="floor")
        ax.set(title=problem.name, xscale="log", xlabel="rows sampled", ylabel="purity")
        ax.set(ylim=(0.2, 1), xticks=sizes[::2], xticklabels=sizes[::2])
        ax.minorticks_off()
    figure.axes[0].legend(loc="lower left")
    figure.savefig(path, dpi=80)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.paper", description=__doc__)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--sets", nargs="+", choices=list(SETS), default=list(SETS))
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    parser.add_argument("--figure", type=Path, default=Path("sample-sizes.png"))
    options = parser.parse_args()
    folder = data_folder() / "uci"
    if not folder.is_dir():
        parser.error(f"there is no folder {folder}; set GPUCLUST_DATA")
    problems = [load(folder, name) for name in options.sets]
    warnings.simplefilter("ignore")  # of graphs in several parts, once for each seed
    for method in options.methods:  # loads or compiles the kernels
        run(problems[0], method, "cube, distance", 300, 0)
    print_tables(tables(problems, options.methods, options.seeds), problems, options.methods)
    draw_sizes(problems, options.seeds, options.figure)


if __name__ == "__main__":
    main()
