"""Pictures of a clustering, drawn with matplotlib."""

from gpuclust.plot.curves import k_curve
from gpuclust.plot.density import condensed_tree, neighbor_distances
from gpuclust.plot.matrix import clustermap
from gpuclust.plot.page import report
from gpuclust.plot.points import scatter
from gpuclust.plot.profiles import heatmap
from gpuclust.plot.silhouettes import silhouette
from gpuclust.plot.tree import dendrogram

__all__ = [
    "clustermap",
    "condensed_tree",
    "dendrogram",
    "heatmap",
    "k_curve",
    "neighbor_distances",
    "report",
    "scatter",
    "silhouette",
]
