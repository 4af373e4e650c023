"""The command line's picture: the clusters beside their tree."""

from matplotlib.figure import Figure

from gpuclust.plot.canvas import literal
from gpuclust.plot.points import scatter
from gpuclust.plot.tree import dendrogram
from gpuclust.table.segmentation import Segmentation


def overview(result: Segmentation, name: str) -> Figure:
    """A figure that needs neither pyplot nor a display."""
    figure = Figure(figsize=(13, 5.8), dpi=130, layout="constrained")
    left, right = figure.subplots(1, 2)
    options = result.options
    scatter(result.points(), result.labels, ax=left)
    dendrogram(result.linkage_matrix, result.labels, height=options.height, ax=right)
    scaled = ", standardised columns" if options.chosen_scale == "standard" else ""
    figure.suptitle(
        f"{literal(name)}: {options.chosen_linkage} linkage, {options.metric} distance{scaled}"
    )
    return figure
