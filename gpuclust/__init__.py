"""Exact clustering on tuned CPU and CUDA kernels."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from gpuclust.released import keep_moved_names

if TYPE_CHECKING:
    from gpuclust.density.dbscan import DBSCAN as DBSCAN
    from gpuclust.density.hdbscan import HDBSCAN as HDBSCAN
    from gpuclust.distances.neighbours import neighbors_graph as neighbors_graph
    from gpuclust.embedding.estimator import EmbeddingClustering as EmbeddingClustering
    from gpuclust.hierarchy.agglomerative import AgglomerativeClustering as AgglomerativeClustering
    from gpuclust.hierarchy.bisecting_kmeans import BisectingKMeans as BisectingKMeans
    from gpuclust.hierarchy.divisive import DivisiveClustering as DivisiveClustering
    from gpuclust.hierarchy.linkage import linkage as linkage
    from gpuclust.hierarchy.named import average as average
    from gpuclust.hierarchy.named import centroid as centroid
    from gpuclust.hierarchy.named import complete as complete
    from gpuclust.hierarchy.named import median as median
    from gpuclust.hierarchy.named import single as single
    from gpuclust.hierarchy.named import ward as ward
    from gpuclust.hierarchy.named import weighted as weighted
    from gpuclust.hierarchy.tree import cut_tree as cut_tree
    from gpuclust.io.reading import read_table as read_table
    from gpuclust.medoids.kmedoids import KMedoids as KMedoids
    from gpuclust.metrics.distances import closest_pair as closest_pair
    from gpuclust.metrics.distances import pairwise_distances as pairwise_distances
    from gpuclust.mixture.bayesian import BayesianGaussianMixture as BayesianGaussianMixture
    from gpuclust.mixture.gaussian import GaussianMixture as GaussianMixture
    from gpuclust.mixture.latent_class import LatentClassMixture as LatentClassMixture
    from gpuclust.mixture.markov import MarkovMixture as MarkovMixture
    from gpuclust.mixture.multinomial import MultinomialMixture as MultinomialMixture
    from gpuclust.mixture.rates import ExponentialMixture as ExponentialMixture
    from gpuclust.mixture.rates import PoissonMixture as PoissonMixture
    from gpuclust.partition.kmeans import KMeans as KMeans
    from gpuclust.partition.kprototypes import KModes as KModes
    from gpuclust.partition.kprototypes import KPrototypes as KPrototypes
    from gpuclust.partition.minibatch import MiniBatchKMeans as MiniBatchKMeans
    from gpuclust.persistence.files import load as load
    from gpuclust.persistence.files import save as save
    from gpuclust.sampling.clustering import SampledClustering as SampledClustering
    from gpuclust.selection.search import select_k as select_k
    from gpuclust.spectral.estimator import SpectralClustering as SpectralClustering
    from gpuclust.table.clustering import TableClustering as TableClustering

__version__ = "0.2.0"

# Numba, scikit-learn and pandas take seconds to import, so each name loads on first use.
# Model files know an estimator by its name here.
_ESTIMATORS = {
    "AgglomerativeClustering": "hierarchy.agglomerative",
    "BayesianGaussianMixture": "mixture.bayesian",
    "BisectingKMeans": "hierarchy.bisecting_kmeans",
    "DBSCAN": "density.dbscan",
    "DivisiveClustering": "hierarchy.divisive",
    "EmbeddingClustering": "embedding.estimator",
    "ExponentialMixture": "mixture.rates",
    "GaussianMixture": "mixture.gaussian",
    "HDBSCAN": "density.hdbscan",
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
}
_FUNCTIONS = {
    "closest_pair": "metrics.distances",
    "cut_tree": "hierarchy.tree",
    "linkage": "hierarchy.linkage",
    "load": "persistence.files",
    "neighbors_graph": "distances.neighbours",
    "pairwise_distances": "metrics.distances",
    "read_table": "io.reading",
    "save": "persistence.files",
    "select_k": "selection.search",
    **dict.fromkeys(
        ("single", "complete", "average", "weighted", "centroid", "median", "ward"),
        "hierarchy.named",
    ),
}
_SUBPACKAGES = ("metrics", "plot", "sampling")

__all__ = [*_ESTIMATORS, *_FUNCTIONS]

keep_moved_names()


def __getattr__(name: str) -> Any:
    if name in _SUBPACKAGES:
        return import_module(f"gpuclust.{name}")
    if home := _ESTIMATORS.get(name) or _FUNCTIONS.get(name):
        return getattr(import_module(f"gpuclust.{home}"), name)
    raise AttributeError(f"module 'gpuclust' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, *_SUBPACKAGES, "__version__"]
