"""What a user may choose when clustering a table. Light enough for --help to import."""

import math
from dataclasses import dataclass

METHODS = ("auto", "agglomerative")
LINKAGES = ("ward", "average", "complete", "single", "weighted", "centroid", "median")
METRICS = (
    *("euclidean", "sqeuclidean", "manhattan", "cityblock", "chebyshev", "minkowski"),
    *("cosine", "correlation", "hamming", "jaccard"),
)
SCALES = ("standard", "none")

_EUCLIDEAN_LINKAGES = ("ward", "centroid", "median")
# These compare the shapes of rows, which shifting a column or dropping a constant one changes.
ROW_SHAPE_METRICS = ("cosine", "correlation", "jaccard")


@dataclass(frozen=True)
class Options:
    """The choices, checked; errors name the command-line flag."""

    n_clusters: int | None = None
    height: float | None = None
    method: str = "auto"
    linkage: str | None = None
    metric: str = "euclidean"
    p: float | None = None
    scale: str | None = None
    label: str | None = None
    ignore: tuple[str, ...] = ()
    device: str = "auto"

    def __post_init__(self) -> None:
        for flag, value, choices in (
            ("--method", self.method, METHODS),
            ("--linkage", self.linkage, LINKAGES),
            ("--metric", self.metric, METRICS),
            ("--scale", self.scale, SCALES),
        ):
            if value is not None and value not in choices:
                raise ValueError(f"{flag} must be one of {', '.join(choices)}, not {value!r}")
        if (self.n_clusters is None) == (self.height is None):
            raise ValueError("give either -k, the number of clusters, or --height, where to cut")
        if self.n_clusters is not None and self.n_clusters < 1:
            raise ValueError(f"-k must be at least 1, not {self.n_clusters}")
        if self.height is not None and not 0 <= self.height < math.inf:
            raise ValueError(f"--height must be finite and at least 0, not {self.height}")
        if self.p is not None and self.metric != "minkowski":
            raise ValueError("-p goes with --metric minkowski")
        if self.p is not None and not 0 < self.p < math.inf:
            raise ValueError(f"-p must be finite and above 0, not {self.p}")
        if self.linkage in _EUCLIDEAN_LINKAGES and self.metric != "euclidean":
            raise ValueError(
                f"--linkage {self.linkage} needs Euclidean distances; with --metric "
                f"{self.metric}, choose average, complete, single or weighted"
            )

    @property
    def chosen_linkage(self) -> str:
        """Ward by default, or average where Ward is not defined."""
        return self.linkage or ("ward" if self.metric == "euclidean" else "average")

    @property
    def chosen_scale(self) -> str:
        """Standard by default, except where it would change what the metric means."""
        if self.metric in ("hamming", "jaccard"):
            return "none"
        return self.scale or ("none" if self.metric in ROW_SHAPE_METRICS else "standard")
