"""What a user may choose when clustering a table. Light enough for --help to import."""

import math
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

METHODS = (
    *("auto", "kmeans", "kmodes", "kprototypes", "kmedoids"),
    *("gmm", "latent-class", "agglomerative", "divisive", "spectral"),
)
MIXTURES = ("gmm", "latent-class")
STREAMED = ("auto", "kmeans", "kmodes", "kprototypes", *MIXTURES)  # without a sample
LINKAGES = ("ward", "average", "complete", "single", "weighted", "centroid", "median")
METRICS = (
    *("euclidean", "sqeuclidean", "manhattan", "cityblock", "chebyshev", "minkowski"),
    *("cosine", "correlation", "hamming", "jaccard", "gower"),
)
SCALES = ("standard", "rank", "none")
COVARIANCES = ("full", "tied", "diag", "spherical")
VARIANTS = {"kmedoids": ("fasterpam", "clara"), "divisive": ("diana", "bisecting", "monothetic")}

EUCLIDEAN_LINKAGES = ("ward", "centroid", "median")
# These compare the shapes of rows, which shifting a column or dropping a constant one changes.
ROW_SHAPE_METRICS = ("cosine", "correlation", "jaccard")
USUAL_CANDIDATES = range(2, 11)

# The methods that take each option. With method="auto", an option picks the first of them.
_TAKEN_BY = {
    "linkage": ("agglomerative",),
    "variant": ("kmedoids", "divisive"),
    "height": ("agglomerative", "divisive"),
    "covariance_type": ("gmm",),
    "n_neighbors": ("spectral",),
    "gamma": ("kprototypes",),
    "metric": ("kmedoids", "agglomerative", "divisive", "spectral"),
    "n_init": ("auto", "kmeans", "kmodes", "kprototypes", "kmedoids", "gmm", "latent-class"),
}
_FLAGS = {
    "n_clusters": "-k",
    "p": "-p",
    "covariance_type": "--covariance",
    "n_neighbors": "--neighbors",
    "n_init": "--starts",
    "sample_size": "--sample",
    "random_state": "--seed",
}
_COLUMN_LISTS = ("describe", "categorical", "numeric", "ignore")


@dataclass
class Options:
    """The arguments of `TableClustering`, checked."""

    n_clusters: Any = "auto"
    method: str = "auto"
    metric: str | None = None
    p: float | None = None
    linkage: str | None = None
    height: float | None = None
    variant: str | None = None
    gamma: float | None = None
    covariance_type: str | None = None
    n_neighbors: int | None = None
    n_init: int | None = None
    scale: str | None = None
    sample_size: float | None = None
    label: Hashable | None = None
    describe: Any = None
    categorical: Any = None
    numeric: Any = None
    ignore: Any = None
    random_state: Any = 0
    device: str = "auto"
    verbose: bool | str = "auto"
    flags: bool = False  # whether messages name the command line's flags, or Python's arguments

    def __post_init__(self) -> None:
        for name in _COLUMN_LISTS:
            given = getattr(self, name)
            several = isinstance(given, Iterable) and not isinstance(given, str)
            setattr(self, name, list(given) if several else [] if given is None else [given])
        self._check_words()
        self._check_numbers()
        self._check_cluster_count()
        self.method = self._implied_method()
        self._check_metric()

    def spell(self, name: str, value: Any = None) -> str:
        """An option, with a value if one is given, as this user would type it."""
        if self.flags:
            shown = repr(value) if name in (*_COLUMN_LISTS, "label") else value
            return _FLAGS.get(name, f"--{name}") + ("" if value is None else f" {shown}")
        shown = "N" if value == "N" and name not in _COLUMN_LISTS else repr(value)
        return name if value is None else f"{name}={shown}"

    @property
    def candidates(self) -> list[int] | None:
        """The numbers of clusters to choose among, if there is a choice to make."""
        if self.height is not None or isinstance(self.n_clusters, Integral):
            return None
        return sorted(set(USUAL_CANDIDATES if self.is_auto else map(int, self.n_clusters)))

    @property
    def is_auto(self) -> bool:
        return isinstance(self.n_clusters, str) and self.n_clusters == "auto"

    def _refuse(self, name: str, demand: str) -> None:
        raise ValueError(f"{self.spell(name)} must be {demand}, not {getattr(self, name)!r:.60}")

    def _check_words(self) -> None:
        for name, choices in (
            ("method", METHODS),
            ("linkage", LINKAGES),
            ("metric", METRICS),
            ("scale", SCALES),
            ("covariance_type", COVARIANCES),
            ("variant", VARIANTS.get(self.method) or sum(VARIANTS.values(), ())),
        ):
            if getattr(self, name) not in (*choices, *[None] * (name != "method")):
                self._refuse(name, f"one of {', '.join(choices)}")

    def _check_numbers(self) -> None:
        for name in ("height", "gamma", "p"):
            value = getattr(self, name)
            usable = isinstance(value, Real) and 0 <= float(value) < math.inf
            if value is not None and not (usable and (value or name != "p")):
                self._refuse(name, f"finite and {'above' if name == 'p' else 'at least'} 0")
        for name in ("n_init", "n_neighbors"):
            if getattr(self, name) is not None and not _is_count(getattr(self, name)):
                self._refuse(name, "a whole number, 1 or more")
        size = self.sample_size
        if not (size is None or _is_count(size, 2) or (isinstance(size, float) and 0 < size < 1)):
            self._refuse("sample_size", "2 or more rows, or a fraction below 1")
        if isinstance(self.random_state, Integral) and not _is_count(self.random_state, 0):
            self._refuse("random_state", "a whole number, 0 or more")

    def _check_cluster_count(self) -> None:
        k = self.n_clusters
        if self.is_auto:
            return
        if self.height is not None:
            raise ValueError(
                f"give {self.spell('n_clusters')}, the number of clusters, or "
                f"{self.spell('height')}, where to cut the tree, but not both"
            )
        if not isinstance(k, Iterable) or isinstance(k, str):
            if not _is_count(k):
                self._refuse("n_clusters", "auto or a whole number, at least 1")
        elif not (0 < len(k) <= 100 and all(_is_count(one, 2) for one in k)):  # type: ignore[arg-type]
            raise ValueError(
                f"the choices for {self.spell('n_clusters')} must be at most 100 whole numbers, "
                "each at least 2"
            )

    def _implied_method(self) -> str:
        method = self.method
        reason = self.spell("method", self.method)
        for name, takers in _TAKEN_BY.items():
            value = getattr(self, name)
            if value is None:
                continue
            if name == "variant":
                takers = tuple(taker for taker in takers if value in VARIANTS[taker])
            if method == "auto":
                method = takers[0]
                reason = self.spell(name)
            elif method not in takers:
                names = ", ".join(taker for taker in takers if taker != "auto")
                raise ValueError(f"{self.spell(name)} does not go with {reason}; it is for {names}")
        return method

    def _check_metric(self) -> None:
        if self.p is not None and self.metric != "minkowski":
            raise ValueError(f"{self.spell('p')} goes with {self.spell('metric', 'minkowski')}")
        if self.linkage in EUCLIDEAN_LINKAGES and self.metric not in (None, "euclidean"):
            raise ValueError(
                f"{self.spell('linkage', self.linkage)} needs Euclidean distances; with "
                f"{self.spell('metric', self.metric)}, choose average, complete, single or weighted"
            )
        if self.metric is not None and self.variant in ("bisecting", "monothetic"):
            raise ValueError(f"{self.spell('variant', self.variant)} takes no metric")


def _is_count(value: Any, least: int = 1) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= least
