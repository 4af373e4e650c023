"""From the options and the kinds of column to an estimator, and the form of table it takes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from gpuclust.hierarchy.agglomerative import AgglomerativeClustering
from gpuclust.hierarchy.divisive import DivisiveClustering
from gpuclust.medoids.kmedoids import KMedoids
from gpuclust.mixture.gaussian import GaussianMixture
from gpuclust.mixture.latent_class import LatentClassMixture
from gpuclust.partition.kmeans import KMeans
from gpuclust.partition.kprototypes import KModes, KPrototypes
from gpuclust.spectral.estimator import SpectralClustering
from gpuclust.table.features import CODES, MATRIX, MIXED, NAMED, PRESENCE, Encoding
from gpuclust.table.options import EUCLIDEAN_LINKAGES, ROW_SHAPE_METRICS, VARIANTS, Options

_STARTS = 10
_INDICATOR_RIDGE = 0.05
_WITH_A_METRIC = ("kmedoids", "agglomerative", "divisive", "spectral")
_FORM_BY_METRIC = {"gower": MIXED, "hamming": CODES, "jaccard": PRESENCE}
_FORM_BY_METHOD = {"kmodes": CODES, "kprototypes": MIXED, "latent-class": MIXED}


@dataclass(frozen=True)
class Plan:
    """The options with their defaults worked out."""

    method: str
    metric: str | None
    linkage: str | None
    variant: str | None
    scale: str
    form: str


def make_plan(options: Options, numbers: bool, categories: bool) -> Plan:
    method = options.method
    metric = options.metric
    linkage = options.linkage
    if method == "auto":
        method = "kprototypes" if numbers and categories else "kmeans" if numbers else "kmodes"
    variant = options.variant or VARIANTS.get(method, [None])[0]
    if method in _WITH_A_METRIC and variant not in ("bisecting", "monothetic") and not metric:
        metric = "gower" if categories and linkage not in EUCLIDEAN_LINKAGES else "euclidean"
    if method == "agglomerative" and not linkage:
        linkage = "ward" if metric == "euclidean" else "average"
    form = _FORM_BY_METRIC.get(metric or "") or _FORM_BY_METHOD.get(method, MATRIX)
    form = NAMED if variant == "monothetic" else form
    scale = options.scale or ("none" if metric in ROW_SHAPE_METRICS else "standard")
    if form in (CODES, NAMED, PRESENCE):
        scale = "none"
    return Plan(method, metric, linkage, variant, scale, form)


def make_estimator(plan: Plan, options: Options, encoding: Encoding, k: int | None) -> Any:
    """Unfitted, and for the encoding's floats."""
    return _BUILDERS[plan.method](plan, options, encoding, k).set_params(device=options.device)


def _starts(options: Options) -> dict[str, Any]:
    return {"n_init": options.n_init or _STARTS, "random_state": options.random_state}


def _metric(plan: Plan, options: Options, encoding: Encoding) -> dict[str, Any]:
    params: dict[str, Any] | None = None if options.p is None else {"p": options.p}
    if plan.metric == "gower":
        nominal = sorted(set(encoding.code_positions) - set(encoding.ordinal))
        params = {"categorical": nominal, "ordinal": encoding.ordinal}
    return {"metric": plan.metric, "metric_params": params}


def _kmeans(plan: Plan, options: Options, encoding: Encoding, k: int) -> Any:
    return KMeans(k, **_starts(options))


def _kmodes(plan: Plan, options: Options, encoding: Encoding, k: int) -> Any:
    return KModes(k, **_starts(options))


def _kprototypes(plan: Plan, options: Options, encoding: Encoding, k: int) -> Any:
    gamma = "auto" if options.gamma is None else options.gamma
    categorical = encoding.code_positions
    return KPrototypes(k, categorical=categorical, gamma=gamma, scale=False, **_starts(options))


def _kmedoids(plan: Plan, options: Options, encoding: Encoding, k: int) -> Any:
    metric = _metric(plan, options, encoding)
    return KMedoids(k, method=str(plan.variant), **metric, **_starts(options))


def _agglomerative(plan: Plan, options: Options, encoding: Encoding, k: int | None) -> Any:
    return AgglomerativeClustering(
        k,
        linkage=str(plan.linkage),
        distance_threshold=options.height,
        **_metric(plan, options, encoding),
    )


def _divisive(plan: Plan, options: Options, encoding: Encoding, k: int | None) -> Any:
    # DIANA's whole tree costs little beside its matrix; the others are for large tables.
    own = _metric(plan, options, encoding) if plan.metric else {"compute_full_tree": False}
    if plan.variant == "bisecting":
        own["random_state"] = options.random_state
    return DivisiveClustering(k, method=str(plan.variant), distance_threshold=options.height, **own)


def _gmm(plan: Plan, options: Options, encoding: Encoding, k: int) -> Any:
    # An indicator is often constant within a component, which would then collapse onto it.
    ridge = _INDICATOR_RIDGE if encoding.categorical else "auto"
    covariance = options.covariance_type or ("diag" if encoding.categorical else "full")
    return GaussianMixture(k, covariance_type=covariance, reg_covar=ridge, **_starts(options))


def _latent_class(plan: Plan, options: Options, encoding: Encoding, k: int) -> Any:
    categorical = encoding.code_positions
    return LatentClassMixture(k, categorical=categorical, families="gaussian", **_starts(options))


def _spectral(plan: Plan, options: Options, encoding: Encoding, k: int) -> Any:
    own: dict[str, Any] = {"n_neighbors": options.n_neighbors} if options.n_neighbors else {}
    metric = _metric(plan, options, encoding)
    return SpectralClustering(k, **own, **metric, random_state=options.random_state)


_BUILDERS: dict[str, Callable[..., Any]] = {
    "kmeans": _kmeans,
    "kmodes": _kmodes,
    "kprototypes": _kprototypes,
    "kmedoids": _kmedoids,
    "agglomerative": _agglomerative,
    "divisive": _divisive,
    "spectral": _spectral,
    "gmm": _gmm,
    "latent-class": _latent_class,
}
