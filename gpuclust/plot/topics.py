"""The map of a table's topics."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.font_manager import FontProperties, findfont, get_font
from matplotlib.patheffects import withStroke
from sklearn.decomposition import PCA
from sklearn.manifold import TSNE
from sklearn.preprocessing import normalize

from gpuclust.data.labels import NOISE
from gpuclust.plot.canvas import NEUTRAL, PALETTE, literal
from gpuclust.table.clustering import TableClustering, embedded_rows
from gpuclust.table.columns import Columns

MAP_SIZE = (11, 7.5)  # inches

_ROWS = 1500
_LEAST_ROWS = 30  # for t-SNE
_AXES = 50
_STEPS = 400
_NAMED = 30  # topics with their words; the others have only their number
_LETTER = 0.0095  # of the map's width
_LINE = 0.033  # of its height


def topic_map(model: TableClustering, table: Columns, ax: Axes) -> None:
    """Some rows of the fitted table, with similar ones near each other."""
    rows = _drawn_rows(model.labels_)
    vectors = embedded_rows(model, table, rows)
    if model.summary_["metric"] == "cosine":
        vectors = normalize(vectors)
    points = _layout(vectors)
    labels = model.labels_[rows]
    size = float(np.clip(400 / np.sqrt(len(rows)), 10, 60))
    x, y = points.T
    ax.scatter(x, y, s=size, c=PALETTE[labels % len(PALETTE)], alpha=0.75, linewidths=0)
    _name_topics(ax, points, labels, model.summary_["segments"])
    if len(rows) < (n := sum(model.summary_["sizes"])):
        ax.set_title(f"{len(rows):,} random rows of {n:,}", loc="left", fontsize=8, color=NEUTRAL)
    ax.set(xlim=(-0.08, 1.08), ylim=(-0.04, 1.06))
    ax.set_axis_off()


def _drawn_rows(labels: np.ndarray) -> np.ndarray:
    """Random ones, with one of each topic among them."""
    order = np.random.default_rng(0).permutation(np.flatnonzero(labels != NOISE))
    firsts = order[np.unique(labels[order], return_index=True)[1]]
    return np.union1d(firsts, order[:_ROWS])


def _layout(vectors: np.ndarray) -> np.ndarray:
    """Within the unit square. Equal rows share a place, where t-SNE would push them apart."""
    distinct, places = np.unique(vectors.astype(np.float64), axis=0, return_inverse=True)
    n = len(distinct)
    points = np.zeros((n, 2))
    if n > 1:
        axes = PCA(min(_AXES, *distinct.shape), random_state=0).fit_transform(distinct)
        points[:, : axes.shape[1]] = axes[:, :2]
        if n >= _LEAST_ROWS and axes.shape[1] > 2:
            tsne = TSNE(perplexity=min(20, n / 5), max_iter=_STEPS, angle=0.7, random_state=0)
            points = tsne.fit_transform(axes / axes[:, 0].std())
    extent = np.ptp(points, axis=0)
    centred = points - (points.min(axis=0) + extent / 2)
    return np.asarray(0.5 + centred / np.maximum(extent, max(extent.max() / 100, 1e-300)))[places]


def _name_topics(
    ax: Axes, points: np.ndarray, labels: np.ndarray, topics: list[dict[str, Any]]
) -> None:
    """The largest first, each by as much of its name as hides no other and the font can draw."""
    letters = get_font(findfont(FontProperties())).get_charmap()
    taken: list[tuple[float, float, float]] = []  # the centre of a name, and half its width
    for topic in topics:
        cluster = topic["cluster"]
        members = points[labels == cluster]
        gaps = np.linalg.norm(members[:, None] - members, axis=2)
        x, y = members[np.sqrt(gaps).sum(axis=1).argmin()]  # within its largest patch
        words = [word for word in topic["words"] if all(ord(c) in letters for c in word)]
        for count in (2, 1, 0) if cluster < _NAMED else (0,):
            name = literal(f"{cluster} {', '.join(words[:count])}".strip(), 32)
            half = _LETTER * (len(name) + 1) / 2
            if all(abs(x - a) > half + other or abs(y - b) > _LINE for a, b, other in taken):
                taken.append((x, y, half))
                outline = [withStroke(linewidth=3, foreground="white")]
                ax.text(x, y + _LINE / 2, name, ha="center", size=10, path_effects=outline)
                break
