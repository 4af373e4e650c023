"""The report: one HTML page that needs no other file."""

import base64
import io
import os
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

import gpuclust
from gpuclust.io.atomic import replacing
from gpuclust.plot.canvas import NOISE_GREY, PALETTE

if TYPE_CHECKING:
    from gpuclust.plot.overview import Pictures
    from gpuclust.table.clustering import TableClustering

Draw = Callable[[Axes], None]

_MOST_MEANS = 1000


def report(
    model: "TableClustering", X: Any, path: str | os.PathLike[str], *, title: str = "Segments"
) -> None:
    """Write a page with a table's segments, their pictures, and what was done with each column.

    Topics come with a map and their layers. The page has no scripts, loads nothing, and appears
    whole or not at all.

    Parameters
    ----------
    model : fitted TableClustering
    X : data frame or array
        The table that it was fitted on.
    path : str or path-like
    title : str

    Examples
    --------
    >>> import pathlib, tempfile
    >>> from gpuclust import TableClustering
    >>> X = [[0.5], [1.5], [2.5], [8.5], [9.5]]
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     report(TableClustering(2).fit(X), X, path := pathlib.Path(folder, "report.html"))
    ...     "5 rows in 2 clusters" in path.read_text("utf-8")
    True
    """
    from gpuclust.plot.overview import Pictures, fitted_columns  # which imports the estimators
    from gpuclust.plot.topics import MAP_SIZE, topic_map
    from gpuclust.table.display import templates

    table = fitted_columns(model, X)
    has_tree = False
    if "topics" in model.summary_:
        drawn = {"map": _as_png(partial(topic_map, model, table), MAP_SIZE)}
    else:
        pictures = Pictures(model, X)
        drawn = {name: _as_png(draw, size) for name, draw, size in _meaningful(pictures)}
        has_tree = pictures.found.tree is not None
    template = templates().get_template("plot/page.html")
    page = template.render(
        title=title,
        result=model.summary_,
        pictures=drawn,
        has_tree=has_tree,
        colours=(255 * PALETTE).round().astype(int).tolist(),
        grey=round(255 * NOISE_GREY[0]),
        version=gpuclust.__version__,
    )
    with replacing(Path(path).expanduser()) as scratch:
        scratch.write_text(page, "utf-8", "backslashreplace")


def _meaningful(pictures: "Pictures") -> Iterator[tuple[str, Draw, tuple[float, float]]]:
    """Those that have a meaning for this fit, with their sizes in inches."""
    model = pictures.model
    tree = pictures.found.tree
    n = len(pictures.clustered)
    k = len(set(model.labels_[pictures.clustered].tolist()))  # a stream's preview may lack some
    yield "scatter", pictures.scatter, (6.4, 5)
    if 1 < k < n:
        yield "silhouette", pictures.silhouette, (6.4, 5)
    if k > 1 or 0 < n < len(model.labels_):
        traits = min(20, len(pictures.values) + 2 * len(pictures.encoding.categorical))
        yield "heatmap", pictures.heatmap, (min(13, 6 + 0.7 * k), 2.2 + 0.25 * traits)
    if 2 < k <= _MOST_MEANS or tree is not None:
        yield "dendrogram", pictures.dendrogram, (6.4 if tree is None else 10, 4)
    if model.summary_["method"] == "hdbscan":
        yield "condensed_tree", pictures.condensed_tree, (6.4, 4)
    if model.summary_["selection"]:
        yield "k_curve", pictures.k_curve, (6.4, 4)


def _as_png(draw: Draw, size: tuple[float, float]) -> dict[str, Any]:
    figure = Figure(figsize=size, dpi=130, layout="constrained")
    file = io.BytesIO()
    draw(figure.subplots())
    figure.savefig(file, format="png", metadata={"Software": None})
    return {"data": base64.b64encode(file.getvalue()).decode(), "width": round(85 * size[0])}
