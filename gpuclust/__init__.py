"""Exact clustering on tuned CPU and CUDA kernels."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gpuclust.hierarchy.agglomerative import AgglomerativeClustering
    from gpuclust.hierarchy.linkage import linkage
    from gpuclust.hierarchy.tree import cut_tree
    from gpuclust.medoids.kmedoids import KMedoids
    from gpuclust.metrics.distances import closest_pair, pairwise_distances
    from gpuclust.partition.kmeans import KMeans
    from gpuclust.partition.kprototypes import KModes, KPrototypes
    from gpuclust.partition.minibatch import MiniBatchKMeans
    from gpuclust.sampling.clustering import SampledClustering
    from gpuclust.table.reading import read_table

__version__ = "0.1.0"

__all__ = [
    "AgglomerativeClustering",
    "KMeans",
    "KMedoids",
    "KModes",
    "KPrototypes",
    "MiniBatchKMeans",
    "SampledClustering",
    "closest_pair",
    "cut_tree",
    "linkage",
    "pairwise_distances",
    "read_table",
]

# Numba, scikit-learn and pandas take seconds to import, so each name loads on first use.
_HOMES = {
    "AgglomerativeClustering": "hierarchy.agglomerative",
    "KMeans": "partition.kmeans",
    "KMedoids": "medoids.kmedoids",
    "KModes": "partition.kprototypes",
    "KPrototypes": "partition.kprototypes",
    "MiniBatchKMeans": "partition.minibatch",
    "SampledClustering": "sampling.clustering",
    "closest_pair": "metrics.distances",
    "cut_tree": "hierarchy.tree",
    "linkage": "hierarchy.linkage",
    "pairwise_distances": "metrics.distances",
    "read_table": "table.reading",
}
_SUBPACKAGES = ("metrics", "plot", "sampling")


def __getattr__(name: str) -> Any:
    if name in _SUBPACKAGES:
        return import_module(f"gpuclust.{name}")
    if name in _HOMES:
        return getattr(import_module(f"gpuclust.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'gpuclust' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, *_SUBPACKAGES, "__version__"]
