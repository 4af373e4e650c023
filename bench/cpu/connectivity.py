"""Linkage along a graph, beside scikit-learn: an image's pixels, and nearest neighbours."""

from collections.abc import Iterator

import numpy as np
import sklearn.cluster
from sklearn.datasets import load_sample_image, make_swiss_roll
from sklearn.feature_extraction.image import grid_to_graph
from sklearn.metrics import adjusted_rand_score
from sklearn.neighbors import kneighbors_graph

import gpuclust
from bench.measure import Row, beside, measured, median_seconds


def rows(quick: bool) -> Iterator[Row]:
    side, n = (48, 1000) if quick else (512, 20_000)
    work = f"a {side} x {side} image"
    yield _compare(work, "ward", _pixels(side), grid_to_graph(side, side))
    roll = make_swiss_roll(n, noise=0.05, random_state=0)[0]
    graph = kneighbors_graph(roll, 10)
    for method in ("ward", "average", "complete", "single"):
        yield _compare(f"10 neighbours, {n:,} x 3", method, roll, graph)


def _pixels(side: int) -> np.ndarray:
    """A photograph, mirrored to fill the square. Noise below one grey level breaks its ties."""
    photograph = load_sample_image("china.jpg")
    square = np.pad(photograph, [(0, side), (0, 0), (0, 0)], "reflect")[:side, :side]
    return (square + np.random.default_rng(0).random(square.shape)).reshape(-1, 3)


def _compare(work: str, method: str, X: np.ndarray, graph: object) -> Row:
    ours, theirs = (
        library.AgglomerativeClustering(27, linkage=method, connectivity=graph)
        for library in (gpuclust, sklearn.cluster)
    )
    ours.fit(X)  # loads the kernels
    row, labels = measured(lambda: ours.fit_predict(X), 3)
    seconds, expected = median_seconds(lambda: theirs.fit_predict(X), 1)
    row = beside({"work": f"{method}, {work}"} | row, "scikit-learn", seconds)
    return row | {"agrees": bool(adjusted_rand_score(labels, expected) == 1)}
