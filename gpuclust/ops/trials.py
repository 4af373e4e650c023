"""Tiny runs of each algorithm, whose results must be the same on a GPU as on the CPU.

They go through the public API, with the device spelled out, so they launch what a fit would.
"""

import math
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

import gpuclust
from gpuclust.ops.gpu import GpuFallbackWarning
from gpuclust.ops.plan import Job
from gpuclust.ops.records import Method

NARROW, WIDE = 5, 64  # columns. From 64 on, Euclidean searches run other kernels.
_ROWS = 400  # enough for rounds of merges, with the matrix too, and then for the queue
_SORTED_ROWS = 1030  # enough for a search to sort them, and then to skip whole tiles
_WIDE_ROWS = 520  # enough for blocks to share the columns of a float16 product
_CENTRES = 40  # enough for k-means to take its products on tensor cores
_TOLERANCES = {8: 1e-9, 4: 1e-4}


class Trial(NamedTuple):
    """All that decides which kernels a job launches."""

    name: str
    itemsize: int
    columns: int = NARROW
    metric: str = "euclidean"
    weighted: bool = False

    @staticmethod
    def of(job: Job) -> "Trial":
        columns = WIDE if job.columns >= WIDE else NARROW
        columns = job.columns if job.fixed_columns else columns
        return Trial(str(job.name), job.itemsize, columns, job.metric, job.weighted)

    def __str__(self) -> str:
        parts = [self.name]
        if self.metric != "euclidean" or self.weighted:
            parts.append(f"weighted {self.metric}" if self.weighted else self.metric)
        if self.columns == WIDE:
            parts.append(f"{WIDE} columns")
        return ", ".join([*parts, f"float{8 * self.itemsize}"])


class TrialResult(NamedTuple):
    name: str
    error: float  # the largest relative difference
    ok: bool


def compare(trial: Trial, device: str) -> TrialResult:
    from sklearn.exceptions import ConvergenceWarning  # which `gpuclust info` need not wait for

    run = partial(ALGORITHMS[trial.name], *_input(trial))
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # EM is cut short
        warnings.simplefilter("error", GpuFallbackWarning)
        try:
            result = np.asarray(run(device))
        except GpuFallbackWarning:  # the CPU would be compared with itself
            return TrialResult(str(trial), math.inf, False)
        expected = np.asarray(run("cpu"))
    error = float(np.max(np.abs(result - expected) / np.maximum(np.abs(expected), 1e-3)))
    return TrialResult(str(trial), error, error <= _TOLERANCES[trial.itemsize])


Options = dict[str, Any]  # `metric` and its parameters


def _input(trial: Trial) -> tuple[np.ndarray, Options]:
    """Three groups of rows, taken in turn, with no ties that rounding could break."""
    rng = np.random.default_rng(0)
    counted = trial.metric in ("hamming", "jaccard")
    columns = WIDE if counted else trial.columns
    centres = rng.normal(0, 3, (3, columns))
    rows = _SORTED_ROWS if trial.name in ("single linkage", "ward linkage", "HDBSCAN") else _ROWS
    if trial.columns == WIDE:
        rows = _WIDE_ROWS
    X = centres[_groups(rows)] + rng.normal(size=(rows, columns))
    if columns < NARROW:  # the metric's own columns, which may be angles
        X /= 16
    options: Options = {"metric": trial.metric}
    if trial.weighted or counted:
        options["w"] = rng.uniform(1, 2, columns)
    if trial.metric == "minkowski":
        options["p"] = 3
    return (X > 0 if counted else X).astype(f"f{trial.itemsize}"), options


def _groups(rows: int) -> np.ndarray:
    return np.arange(rows) % 3


def _for_estimator(options: Options) -> Options:
    parameters = {name: value for name, value in options.items() if name != "metric"}
    return {"metric": options["metric"], "metric_params": parameters}


def _distances(X: np.ndarray, options: Options, device: str) -> Any:
    return gpuclust.pairwise_distances(X, device=device, **options)


def _closest_pair(X: np.ndarray, options: Options, device: str) -> Any:
    return gpuclust.closest_pair(X, device=device, **options)


def _linkage(method: str, X: np.ndarray, options: Options, device: str) -> Any:
    heights = [gpuclust.linkage(X, method, device=device, **options)[:, 2]]
    if method in ("complete", "average", "weighted"):  # which have a route without the matrix
        tree = gpuclust.linkage(X[:100], method, max_memory=10_000, device=device, **options)
        heights.append(tree[:, 2])
    return np.concatenate(heights)


def _given_linkage(X: np.ndarray, options: Options, device: str) -> Any:
    distances = gpuclust.pairwise_distances(X, device="cpu")
    return gpuclust.linkage(distances, "average", "precomputed", device=device)[:, 2]


def _k_means(X: np.ndarray, options: Options, device: str) -> Any:
    model = gpuclust.KMeans(4, n_init=1, random_state=0, device=device).fit(X)
    many = gpuclust.KMeans(_CENTRES, init=X[:_CENTRES], max_iter=1, device=device).fit(X)
    return [model.inertia_, many.inertia_, *model.transform(X).sum(axis=0)]


def _k_prototypes(X: np.ndarray, options: Options, device: str) -> Any:
    mixed = np.column_stack([X[:, 0] > 0, X]).astype(X.dtype)
    model = gpuclust.KPrototypes(4, categorical=[0], n_init=1, random_state=0, device=device)
    return model.fit(mixed).inertia_


def _k_medoids(X: np.ndarray, options: Options, device: str) -> Any:
    model = gpuclust.KMedoids(4, init="build", device=device, **_for_estimator(options))
    return [model.fit(X).inertia_, model.score(X)]


def _divisive(method: str, X: np.ndarray, options: Options, device: str) -> Any:
    arguments = {} if method == "monothetic" else _for_estimator(options)
    model = gpuclust.DivisiveClustering(method=method, random_state=0, device=device, **arguments)
    return model.fit(X[:40]).linkage_matrix_[:, 2]


def _gaussian_mixture(shape: str, X: np.ndarray, options: Options, device: str) -> Any:
    model = gpuclust.GaussianMixture(
        3, covariance_type=shape, tol=0, max_iter=3, random_state=0, device=device
    )
    return model.fit(X[:, :20]).lower_bounds_  # a group supports no wider a covariance


def _mixture_of_counts(X: np.ndarray, options: Options, device: str) -> Any:
    mixed = np.column_stack([X[:, :2] > 0, X[:, 2:NARROW]])
    model = gpuclust.LatentClassMixture(
        3, categorical=[0, 1], n_init=1, tol=0, max_iter=3, random_state=0, device=device
    )
    return model.fit(mixed).lower_bounds_


def _spectral(X: np.ndarray, options: Options, device: str) -> Any:
    """Of a graph that is large and wide enough for Lanczos' method, which runs on the GPU."""
    shape = len(X), max(X.shape[1], 16)
    rng = np.random.default_rng(0)
    cloud = rng.normal(size=shape)
    if X.shape[1] < NARROW:  # the metric takes no more columns
        cloud = cloud[:, : X.shape[1]] / 16
    if options["metric"] in ("hamming", "jaccard"):
        cloud = np.heaviside(cloud, 0)
    if "w" in options:
        options = options | {"w": rng.uniform(1, 2, shape[1])}
    model = gpuclust.SpectralClustering(3, random_state=0, device=device, **_for_estimator(options))
    return model.fit(cloud.astype(X.dtype)).eigenvalues_[:3]


def _neighbours(X: np.ndarray, options: Options, device: str) -> Any:
    return gpuclust.neighbors_graph(X, 3, device=device, **_for_estimator(options)).data


def _hdbscan(X: np.ndarray, options: Options, device: str) -> Any:
    model = gpuclust.HDBSCAN(allow_single_cluster=True, device=device, **_for_estimator(options))
    return model.fit(X).spanning_tree_[:, 2]


def _dbscan(X: np.ndarray, options: Options, device: str) -> Any:
    """With a radius in the widest gap among the shorter distances, which rounding cannot cross."""
    distances = np.unique(gpuclust.pairwise_distances(X, device="cpu", **options))
    shorter = distances[len(distances) // 20 : len(distances) // 10]
    widest = np.diff(shorter).argmax()
    eps = float(shorter[widest : widest + 2].mean())
    model = gpuclust.DBSCAN(eps, min_samples=8, device=device, **_for_estimator(options))
    halves = np.full(len(X), 0.5)  # so that a full list of near rows decides nothing
    labels = model.fit(X, sample_weight=halves).labels_
    return 1 + np.where(np.isin(np.arange(len(X)), model.core_sample_indices_), labels, -1)


def _silhouette(X: np.ndarray, options: Options, device: str) -> Any:
    widths = gpuclust.metrics.silhouette_samples(X, _groups(len(X)), device=device, **options)
    return 2 + widths  # away from 0, where a relative error means nothing


def _scatter(X: np.ndarray, options: Options, device: str) -> Any:
    return gpuclust.metrics.davies_bouldin_score(X, _groups(len(X)), device=device)


ALGORITHMS: dict[str, Callable[[np.ndarray, Options, str], Any]] = {
    "distances": _distances,
    "closest pair": _closest_pair,
    **{f"{m.name.lower()} linkage": partial(_linkage, m.name.lower()) for m in Method},
    "linkage of given distances": _given_linkage,
    "k-means": _k_means,
    "k-prototypes": _k_prototypes,
    "k-medoids": _k_medoids,
    "DIANA": partial(_divisive, "diana"),
    "bisecting k-means": partial(_divisive, "bisecting"),
    "monothetic splits": partial(_divisive, "monothetic"),
    "full Gaussian mixture": partial(_gaussian_mixture, "full"),
    "diagonal Gaussian mixture": partial(_gaussian_mixture, "diag"),
    "mixture of counts": _mixture_of_counts,
    "spectral clustering": _spectral,
    "neighbours": _neighbours,
    "HDBSCAN": _hdbscan,
    "DBSCAN": _dbscan,
    "silhouette": _silhouette,
    "scatter": _scatter,
}
