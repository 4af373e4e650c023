"""Exact clustering on tuned CPU and CUDA kernels."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from gpuclust.released import keep_moved_names

if TYPE_CHECKING:
    from gpuclust.hierarchy.agglomerative import AgglomerativeClustering
    from gpuclust.hierarchy.divisive import DivisiveClustering
    from gpuclust.hierarchy.linkage import linkage
    from gpuclust.hierarchy.tree import cut_tree
    from gpuclust.io.reading import read_table
    from gpuclust.medoids.kmedoids import KMedoids
    from gpuclust.metrics.distances import closest_pair, pairwise_distances
    from gpuclust.mixture.gaussian import GaussianMixture
    from gpuclust.mixture.latent_class import LatentClassMixture
    from gpuclust.mixture.markov import MarkovMixture
    from gpuclust.mixture.multinomial import MultinomialMixture
    from gpuclust.mixture.rates import ExponentialMixture, PoissonMixture
    from gpuclust.partition.kmeans import KMeans
    from gpuclust.partition.kprototypes import KModes, KPrototypes
    from gpuclust.partition.minibatch import MiniBatchKMeans
    from gpuclust.persistence.files import load, save
    from gpuclust.sampling.clustering import SampledClustering
    from gpuclust.selection.search import select_k
    from gpuclust.spectral.estimator import SpectralClustering
    from gpuclust.table.clustering import TableClustering

__version__ = "0.1.0"

__all__ = [
    "AgglomerativeClustering",
    "DivisiveClustering",
    "ExponentialMixture",
    "GaussianMixture",
    "KMeans",
    "KMedoids",
    "KModes",
    "KPrototypes",
    "LatentClassMixture",
    "MarkovMixture",
    "MiniBatchKMeans",
    "MultinomialMixture",
    "PoissonMixture",
    "SampledClustering",
    "SpectralClustering",
    "TableClustering",
    "closest_pair",
    "cut_tree",
    "linkage",
    "load",
    "pairwise_distances",
    "read_table",
    "save",
    "select_k",
]

# Numba, scikit-learn and pandas take seconds to import, so each name loads on first use.
_HOMES = {
    "AgglomerativeClustering": "hierarchy.agglomerative",
    "DivisiveClustering": "hierarchy.divisive",
    "ExponentialMixture": "mixture.rates",
    "GaussianMixture": "mixture.gaussian",
    "KMeans": "partition.kmeans",
    "KMedoids": "medoids.kmedoids",
    "KModes": "partition.kprototypes",
    "KPrototypes": "partition.kprototypes",
    "LatentClassMixture": "mixture.latent_class",
    "MarkovMixture": "mixture.markov",
    "MiniBatchKMeans": "partition.minibatch",
    "MultinomialMixture": "mixture.multinomial",
    "PoissonMixture": "mixture.rates",
    "SampledClustering": "sampling.clustering",
    "SpectralClustering": "spectral.estimator",
    "TableClustering": "table.clustering",
    "closest_pair": "metrics.distances",
    "cut_tree": "hierarchy.tree",
    "linkage": "hierarchy.linkage",
    "load": "persistence.files",
    "pairwise_distances": "metrics.distances",
    "read_table": "io.reading",
    "save": "persistence.files",
    "select_k": "selection.search",
}
_SUBPACKAGES = ("metrics", "plot", "sampling")

keep_moved_names()


def __getattr__(name: str) -> Any:
    if name in _SUBPACKAGES:
        return import_module(f"gpuclust.{name}")
    if name in _HOMES:
        return getattr(import_module(f"gpuclust.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'gpuclust' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, *_SUBPACKAGES, "__version__"]
