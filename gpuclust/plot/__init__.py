"""Pictures of a clustering, drawn with matplotlib."""

from gpuclust.plot.points import scatter
from gpuclust.plot.tree import dendrogram

__all__ = ["dendrogram", "scatter"]
