"""Scores of a clustering."""

from gpuclust.metrics.agreement import purity
from gpuclust.metrics.scatter import (
    between_cluster_score,
    calinski_harabasz_score,
    davies_bouldin_score,
    within_cluster_score,
)
from gpuclust.metrics.silhouette import silhouette_samples, silhouette_score
from gpuclust.metrics.trees import (
    agglomerative_coefficient,
    cophenetic_correlation,
    divisive_coefficient,
)

__all__ = [
    "agglomerative_coefficient",
    "between_cluster_score",
    "calinski_harabasz_score",
    "cophenetic_correlation",
    "davies_bouldin_score",
    "divisive_coefficient",
    "purity",
    "silhouette_samples",
    "silhouette_score",
    "within_cluster_score",
]
