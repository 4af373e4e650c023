"""The methods for a table. Light enough for --help to import: estimators load when they are built.

A builder gets the resolved options, the encoding, and the number of rows that the estimator is
going to see, for defaults that scale with it. `device` and `verbose` are set afterwards.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import gpuclust

if TYPE_CHECKING:
    from gpuclust.estimator import Model
    from gpuclust.table.features import Encoding
    from gpuclust.table.options import Options

# The forms that a table can take.
MIXED = "mixed"  # scaled numbers, then the codes of categories; NaN where blank
MATRIX = "matrix"  # scaled numbers, then indicators of categories; no blanks
PRESENCE = "presence"  # the same with 0 for absent, and for blank
CODES = "codes"  # codes only, with numbers in bins and a code for blank
NAMED = "named"  # a frame of the columns as they are, for rules in the user's own words

_STARTS = 10
_FEWEST_DENSE = 5  # rows
_INDICATOR_RIDGE = 0.05
_MOST_COMPONENTS = 10  # of a Bayesian mixture without a k


@dataclass(frozen=True)
class Recipe:
    build: Callable[[Options, Encoding, int], Model]
    options: tuple[str, ...] = ()  # those that it takes, of the ones that not all methods take
    variants: tuple[str, ...] = ()  # the first is the default
    form: str = MATRIX  # unless its metric or its variant needs another
    streams: bool = False  # without a sample
    # Without a k, a "needed" one is searched for, and an "optional" one is left to the estimator.
    k: Literal["needed", "optional", "refused"] = "needed"
    probabilities: bool = False  # its output has a column of them
    metrics: tuple[str, ...] = ()  # the few that it takes when it is named; they do not pick it
    scale: str | None = None  # its default, if that is not the usual one


def methods_taking(option: str) -> list[str]:
    return [name for name, method in METHODS.items() if option in method.options]


def metric_arguments(options: Options, encoding: Encoding) -> dict[str, Any]:
    params: dict[str, Any] | None = None if options.p is None else {"p": options.p}
    if options.metric == "gower":
        nominal = sorted(set(encoding.code_positions) - set(encoding.ordinal))
        params = {"categorical": nominal, "ordinal": encoding.ordinal}
    return {"metric": options.metric, "metric_params": params}


def _starts(options: Options) -> dict[str, Any]:
    return {"n_init": options.n_init or _STARTS, "random_state": options.random_state}


def _kmeans(options: Options, encoding: Encoding, n: int) -> Model:
    metric = options.metric or "euclidean"
    return gpuclust.KMeans(options.n_clusters, metric=metric, **_starts(options))


def _bisecting_kmeans(options: Options, encoding: Encoding, n: int) -> Model:
    return gpuclust.BisectingKMeans(options.n_clusters, **_starts(options))


def _kmodes(options: Options, encoding: Encoding, n: int) -> Model:
    return gpuclust.KModes(options.n_clusters, **_starts(options))


def _kprototypes(options: Options, encoding: Encoding, n: int) -> Model:
    return gpuclust.KPrototypes(
        options.n_clusters,
        categorical=encoding.code_positions,
        gamma="auto" if options.gamma is None else options.gamma,
        scale=False,
        **_starts(options),
    )


def _kmedoids(options: Options, encoding: Encoding, n: int) -> Model:
    arguments = metric_arguments(options, encoding) | _starts(options)
    return gpuclust.KMedoids(options.n_clusters, method=str(options.variant), **arguments)


def _gmm(options: Options, encoding: Encoding, n: int) -> Model:
    return gpuclust.GaussianMixture(options.n_clusters, **_gaussians(options, encoding))


def _bayesian_gmm(options: Options, encoding: Encoding, n: int) -> Model:
    most = min(_MOST_COMPONENTS, n) if options.is_auto else options.n_clusters
    return gpuclust.BayesianGaussianMixture(most, **_gaussians(options, encoding))


def _gaussians(options: Options, encoding: Encoding) -> dict[str, Any]:
    return _starts(options) | {
        "covariance_type": options.covariance_type or ("diag" if encoding.categorical else "full"),
        # An indicator is often constant within a component, which would then collapse onto it.
        "reg_covar": _INDICATOR_RIDGE if encoding.categorical else "auto",
    }


def _latent_class(options: Options, encoding: Encoding, n: int) -> Model:
    return gpuclust.LatentClassMixture(
        options.n_clusters,
        categorical=encoding.code_positions,
        families="gaussian",
        **_starts(options),
    )


def _agglomerative(options: Options, encoding: Encoding, n: int) -> Model:
    return gpuclust.AgglomerativeClustering(
        options.k,
        linkage=str(options.linkage),
        distance_threshold=options.height,
        **metric_arguments(options, encoding),
    )


def _divisive(options: Options, encoding: Encoding, n: int) -> Model:
    # DIANA's whole tree costs little beside its matrix; the others are for large tables.
    own = metric_arguments(options, encoding) if options.metric else {"compute_full_tree": False}
    if options.variant == "bisecting":
        own["random_state"] = options.random_state
    return gpuclust.DivisiveClustering(
        options.k, method=str(options.variant), distance_threshold=options.height, **own
    )


def _spectral(options: Options, encoding: Encoding, n: int) -> Model:
    return gpuclust.SpectralClustering(
        options.n_clusters,
        n_neighbors=options.n_neighbors or "auto",
        random_state=options.random_state,
        **metric_arguments(options, encoding),
    )


def _embedding(options: Options, encoding: Encoding, n: int) -> Model:
    return gpuclust.EmbeddingClustering(
        options.n_clusters,
        metric=str(options.metric),
        n_neighbors=options.n_neighbors or "auto",
        random_state=options.random_state,
    )


def _min_samples(options: Options, n: int) -> int:
    return options.min_samples or min(max(math.ceil(math.log2(n)), _FEWEST_DENSE), n)


def _hdbscan(options: Options, encoding: Encoding, n: int) -> Model:
    size = max(options.least_rows(n) or max(_FEWEST_DENSE, math.isqrt(n), n // 100), 2)
    min_samples = options.min_samples or min(_min_samples(options, n), size)
    return gpuclust.HDBSCAN(size, min_samples, **metric_arguments(options, encoding))


def _dbscan(options: Options, encoding: Encoding, n: int) -> Model:
    arguments = metric_arguments(options, encoding)
    return gpuclust.DBSCAN(options.eps or "auto", min_samples=_min_samples(options, n), **arguments)


# With method="auto", an option picks the first method that takes it.
METHODS = {
    "kmeans": Recipe(_kmeans, ("n_init",), metrics=("euclidean", "cosine"), streams=True),
    "kmodes": Recipe(_kmodes, ("n_init",), form=CODES, streams=True),
    "kprototypes": Recipe(_kprototypes, ("gamma", "n_init"), form=MIXED, streams=True),
    "kmedoids": Recipe(_kmedoids, ("variant", "metric", "n_init"), ("fasterpam", "clara")),
    "gmm": Recipe(_gmm, ("covariance_type", "n_init"), streams=True, probabilities=True),
    "bayesian-gmm": Recipe(
        _bayesian_gmm, ("covariance_type", "n_init"), streams=True, k="optional", probabilities=True
    ),
    "latent-class": Recipe(
        _latent_class, ("n_init",), form=MIXED, streams=True, probabilities=True
    ),
    "agglomerative": Recipe(_agglomerative, ("linkage", "height", "metric")),
    "divisive": Recipe(
        _divisive, ("variant", "height", "metric"), ("diana", "bisecting", "monothetic")
    ),
    "bisecting-kmeans": Recipe(_bisecting_kmeans, ("n_init",)),
    "spectral": Recipe(_spectral, ("n_neighbors", "metric")),
    "hdbscan": Recipe(_hdbscan, ("min_samples", "metric"), k="refused", probabilities=True),
    "dbscan": Recipe(_dbscan, ("eps", "min_samples", "metric"), k="refused"),
    "embedding": Recipe(
        _embedding,
        ("n_neighbors", "metric"),
        k="optional",
        probabilities=True,
        metrics=("cosine", "euclidean"),
        scale="none",
    ),
}
