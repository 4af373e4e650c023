"""What a user may choose when clustering a table. Light enough for --help to import."""

import math
import os
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, fields, replace
from numbers import Integral, Real
from typing import Any, NoReturn, Self

from gpuclust.distances import catalogue
from gpuclust.table.methods import CODES, METHODS, MIXED, NAMED, PRESENCE, Recipe, methods_taking

LINKAGES = ("ward", "average", "complete", "single", "weighted", "centroid", "median")
METRICS = (*catalogue.METRICS, *catalogue.WITH_BLANKS, "cityblock")
SCALES = ("auto", "standard", "rank", "none")
COVARIANCES = ("full", "tied", "diag", "spherical")

EUCLIDEAN_LINKAGES = ("ward", "centroid", "median")
USUAL_CANDIDATES = range(2, 11)
SAMPLE_WEIGHT = "sample_weight"  # the column that `gpuclust sample` adds

_FORM_BY_CELLS = {"mixed": MIXED, "codes": CODES, "presence": PRESENCE}
_WITHOUT_A_METRIC = ("bisecting", "monothetic")  # variants
_HEAVIEST = 1_000_000  # weight of a column
_FLAGS = {
    "n_clusters": "-k",
    "p": "-p",
    "covariance_type": "--covariance",
    "n_neighbors": "--neighbors",
    "n_init": "--starts",
    "sample_size": "--sample",
    "random_state": "--seed",
    "column_weights": "--column-weight",
}
_COLUMN_OPTIONS = ("label", "describe", "categorical", "numeric", "ignore", "text")


@dataclass(frozen=True, kw_only=True)
class Options:
    """The arguments of `TableClustering`, checked: as they were given, until `resolved`."""

    n_clusters: Any = "auto"
    method: str = "auto"
    # Those of some methods only, in the order in which they pick one.
    linkage: str | None = None
    variant: str | None = None
    height: float | None = None
    covariance_type: str | None = None
    n_neighbors: int | None = None
    gamma: float | None = None
    eps: float | None = None
    min_samples: int | None = None
    metric: str | None = None
    n_init: int | None = None

    p: float | None = None
    scale: str | None = None
    sample_size: float | None = None
    label: Hashable | None = None
    describe: Any = None
    categorical: Any = None
    numeric: Any = None
    ignore: Any = None
    columns: Any = None
    ordinal: Any = None
    text: Any = None
    embed: str | os.PathLike[str] | None = None
    column_weights: Mapping[Hashable, float] | None = None
    min_size: float | None = None
    random_state: Any = 0
    device: str = "auto"
    verbose: bool | str = "auto"
    weight: Hashable | None = None  # the column of the rows' weights, which `fit` is told
    flags: bool = False  # whether messages name the command line's flags, or Python's arguments

    def __post_init__(self) -> None:
        self._check_words()
        self._check_numbers()
        self._check_column_weights()
        self._check_cluster_count()
        self._check_combination()

    @property
    def arguments(self) -> dict[str, Any]:
        names = (field.name for field in fields(self) if field.name not in ("weight", "flags"))
        return {name: getattr(self, name) for name in names}

    def named(self, name: str) -> list[Hashable]:
        """Those that an option names."""
        given = getattr(self, name)
        if name != "label" and isinstance(given, Iterable) and not isinstance(given, str):
            return list(given)
        return [] if given is None else [given]

    def spell(self, name: str, value: Any = None) -> str:
        """An option, with a value if one is given, as this user would type it."""
        if self.flags:
            flag = _FLAGS.get(name) or f"--{name.replace('_', '-')}"
            shown = repr(value) if name in _COLUMN_OPTIONS else value
            return flag if value is None else f"{flag} {shown}"
        name = SAMPLE_WEIGHT if name == "weight" else name
        shown = "N" if value == "N" and name not in _COLUMN_OPTIONS else repr(value)
        return name if value is None else f"{name}={shown}"

    @property
    def implied_method(self) -> str:
        """As asked, or as an option of one implies; still "auto" if the columns are to decide."""
        method = self.method
        reason = self.spell("method", method)
        for name, value in self.arguments.items():
            if value is None or not (takers := methods_taking(name)):
                continue
            if name == "metric" and method != "auto" and (own := METHODS[method].metrics):
                if value not in own:
                    raise ValueError(
                        f"{self.spell(name, value)} does not go with {reason}: {method} takes only "
                        f"{' or '.join(own)}. Any other is for {', '.join(takers)}"
                    )
                continue
            if name == "variant":
                takers = [taker for taker in takers if value in METHODS[taker].variants]
            if method == "auto" and name != "n_init":
                method = takers[0]
                reason = self.spell(name)
            elif method not in ("auto", *takers):
                raise ValueError(
                    f"{self.spell(name)} does not go with {reason}; it is for {', '.join(takers)}"
                )
        return method

    @property
    def recipe(self) -> Recipe:
        """The methods that the columns decide among differ only in their builder and form."""
        method = self.implied_method
        return METHODS["kmeans" if method == "auto" else method]

    @property
    def asks_for_topics(self) -> bool:
        return self.text is not None or self.embed is not None

    @property
    def is_auto(self) -> bool:
        return isinstance(self.n_clusters, str) and self.n_clusters == "auto"

    @property
    def is_automatic(self) -> bool:
        """Whether the treatment of the columns is left to us. Ask before `resolved`."""
        return self.scale in (None, "auto")

    @property
    def ranks_levels(self) -> bool:
        """Whether levels in an evident order count by rank. Models of categories keep them."""
        has_numbers = self.form not in (CODES, NAMED, PRESENCE) and self.method != "latent-class"
        return self.is_automatic and has_numbers

    @property
    def k(self) -> int | None:
        """The number of clusters, if it is settled."""
        return int(self.n_clusters) if isinstance(self.n_clusters, Integral) else None

    @property
    def candidates(self) -> list[int] | None:
        """The numbers of clusters to choose among, if there is a choice to make."""
        if self.is_auto:
            needed = self.height is None and self.recipe.k == "needed"
            return list(USUAL_CANDIDATES) if needed else None
        return None if self.k else sorted(set(map(int, self.n_clusters)))

    @property
    def form(self) -> str:
        """Of the table, once the options are resolved."""
        if self.variant == "monothetic":
            return NAMED
        if catalogue.skips_blanks(self.metric):
            return MIXED
        return _FORM_BY_CELLS.get(self.definition.cells, self.recipe.form)

    @property
    def definition(self) -> catalogue.Definition:
        """Of the metric. A method that takes none treats the columns as the Euclidean one does."""
        metric = catalogue.WITH_BLANKS.get(str(self.metric), self.metric)
        return catalogue.definition_of(metric) or catalogue.METRICS["euclidean"]

    def sample_count(self, n: int) -> int:
        """How many of n rows the estimator sees."""
        size = self.sample_size or n
        return min(int(size), n) if size >= 1 else max(2, round(size * n))

    def least_rows(self, n: int) -> int | None:
        """`min_size` for a table of n rows, if it is given."""
        size = self.min_size
        return None if size is None else math.ceil(round(size * n, 6) if size < 1 else size)

    def for_sample(self, n: int) -> Self:
        """With `min_size` in the rows that the estimator sees of a table of n."""
        least = self.least_rows(n)
        return replace(self, min_size=-(-least * self.sample_count(n) // n)) if least else self

    def resolved(self, numbers: bool, categories: bool) -> Self:
        """With the defaults worked out, for a table that has these kinds of column."""
        method = self.implied_method
        if method == "auto":
            method = "kprototypes" if numbers and categories else "kmeans" if numbers else "kmodes"
        recipe = METHODS[method]
        variant = self.variant or next(iter(recipe.variants), None)
        metric = self.metric
        if "metric" in recipe.options and variant not in _WITHOUT_A_METRIC and not metric:
            is_mixed = categories and self.linkage not in EUCLIDEAN_LINKAGES
            metric = next(iter(recipe.metrics), "gower" if is_mixed else "euclidean")
        if categories and catalogue.skips_blanks(metric):
            raise ValueError(
                f"{self.spell('metric', metric)} takes only numbers; leave out the columns of "
                f"categories with {self.spell('ignore')} or {self.spell('describe')}"
            )
        linkage = self.linkage
        if "linkage" in recipe.options and not linkage:
            linkage = "ward" if metric == "euclidean" else "average"
        options = replace(self, method=method, variant=variant, metric=metric, linkage=linkage)
        scale = self.scale
        if self.is_automatic:
            # To a method that finds k from the density, capped cells would be a cluster.
            usual = "standard" if recipe.k == "refused" else "auto"
            scale = recipe.scale or (usual if options.definition.standardised else "none")
        return replace(options, scale="none" if options.form in (CODES, NAMED, PRESENCE) else scale)

    def _refuse(self, name: str, demand: str) -> NoReturn:
        raise ValueError(f"{self.spell(name)} must be {demand}, not {getattr(self, name)!r:.60}")

    def _check_words(self) -> None:
        if self.method not in ("auto", *METHODS):
            self._refuse("method", f"one of auto, {', '.join(METHODS)}")
        if not (self.embed is None or (isinstance(self.embed, str | os.PathLike) and self.embed)):
            self._refuse("embed", "a model's name on the hub, or its folder")
        variants = {name: method.variants for name, method in METHODS.items()}
        for name, choices in (
            ("linkage", LINKAGES),
            ("metric", METRICS),
            ("scale", SCALES),
            ("covariance_type", COVARIANCES),
            ("variant", variants.get(self.method) or sum(variants.values(), ())),
        ):
            if getattr(self, name) not in (*choices, None):
                self._refuse(name, f"one of {', '.join(choices)}")

    def _check_numbers(self) -> None:
        for name in ("height", "gamma", "p", "eps"):
            value = getattr(self, name)
            usable = isinstance(value, Real) and 0 <= float(value) < math.inf
            takes_zero = name in ("height", "gamma")
            if value is not None and not (usable and (value or takes_zero)):
                self._refuse(name, f"finite and {'at least' if takes_zero else 'above'} 0")
        for name in ("n_init", "n_neighbors", "min_samples"):
            if getattr(self, name) is not None and not _is_count(getattr(self, name)):
                self._refuse(name, "a whole number, 1 or more")
        size = self.sample_size
        if not (size is None or _is_count(size, 2) or (isinstance(size, float) and 0 < size < 1)):
            self._refuse("sample_size", "2 or more rows, or a fraction below 1")
        least = self.min_size
        if not (least is None or _is_count(least) or (isinstance(least, float) and 0 < least < 1)):
            self._refuse("min_size", "1 or more rows, or a fraction below 1")
        if isinstance(self.random_state, Integral) and not _is_count(self.random_state, 0):
            self._refuse("random_state", "a whole number, 0 or more")

    def _check_column_weights(self) -> None:
        weights = {} if self.column_weights is None else self.column_weights
        if not isinstance(weights, Mapping):
            self._refuse("column_weights", "a dict from columns to their weights")
        for name, weight in weights.items():
            if not (isinstance(weight, Real) and 0 <= float(weight) <= _HEAVIEST):
                raise ValueError(
                    f"{self.spell('column_weights')}: the weight of {name!r:.60} must be a number "
                    f"from 0 to {_HEAVIEST:,}, not {weight!r:.60}"
                )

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

    def _check_combination(self) -> None:
        if self.recipe.k == "refused" and not self.is_auto:
            raise ValueError(
                f"{self.spell('n_clusters')} does not go with {self.implied_method}, which finds "
                "the number of clusters itself"
            )
        if self.min_size is not None and self.implied_method == "dbscan":
            raise ValueError(
                f"{self.spell('min_size')} does not go with dbscan; raise "
                f"{self.spell('min_samples')}, or use {self.spell('method', 'hdbscan')}"
            )
        if self.p is not None and self.metric != "minkowski":
            raise ValueError(f"{self.spell('p')} goes with {self.spell('metric', 'minkowski')}")
        if self.linkage in EUCLIDEAN_LINKAGES and self.metric not in (None, "euclidean"):
            raise ValueError(
                f"{self.spell('linkage', self.linkage)} needs Euclidean distances; with "
                f"{self.spell('metric', self.metric)}, choose average, complete, single or weighted"
            )
        if (columns := self.definition.columns) and self.scale not in (None, "auto", "none"):
            raise ValueError(
                f"{self.spell('metric', self.metric)} takes the {' and '.join(columns)} as they "
                f"are, so leave out {self.spell('scale', self.scale)}"
            )
        if self.metric is not None and self.variant in _WITHOUT_A_METRIC:
            raise ValueError(f"{self.spell('variant', self.variant)} takes no metric")


def _is_count(value: Any, least: int = 1) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= least
