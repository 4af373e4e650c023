"""The estimator for raw tables."""

import os
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from gpuclust.data.arguments import as_row_weights
from gpuclust.data.frames import record_columns
from gpuclust.data.labels import NOISE, count_labels
from gpuclust.data.warning import warn_caller
from gpuclust.estimator import Clusterer, Membership, Model, abilities, findings
from gpuclust.io.source import FileTable
from gpuclust.io.streaming import Stream
from gpuclust.progress import compile_notice, is_watched
from gpuclust.rows.prediction import as_indices, by_rows
from gpuclust.table.cautions import cautions
from gpuclust.table.choosing import choose_k, with_stability
from gpuclust.table.columns import Columns, warn_of
from gpuclust.table.display import as_html, summary_lines
from gpuclust.table.drift import Baseline, drift_warnings, learn_baseline, tally
from gpuclust.table.features import Encoding
from gpuclust.table.fitting import Fit, Rows, check_rows
from gpuclust.table.options import Options
from gpuclust.table.prediction import RowCounts, added_counts, place_rows, renumbered
from gpuclust.table.preparing import Prepared, prepare, with_final_starts
from gpuclust.table.profile import Profile, agreement, describe_extremes, make_profile
from gpuclust.table.requests import WEIGHT, column_weights, requested_roles
from gpuclust.table.roles import (
    CATEGORICAL,
    NUMERIC,
    Column,
    check_size,
    evident_count,
    log_hint,
)
from gpuclust.table.sizes import extreme_rows, fit_large_enough, least_size
from gpuclust.table.sql.dialects import dialect_of
from gpuclust.table.sql.query import FittedTable, assigning_query
from gpuclust.table.stability import stability
from gpuclust.table.stream import column_frames
from gpuclust.table.stream_fitting import EncodedStream
from gpuclust.table.summary import describe_fit, spelling_of
from gpuclust.table.topics.describing import describe_topics
from gpuclust.table.topics.finding import NO_COLUMNS, find_topics
from gpuclust.table.topics.reading import Embedded, Subject
from gpuclust.table.topics.subject import has_subject

Names = Hashable | Sequence[Hashable]


class TableClustering(Clusterer):
    """Cluster a raw table, and say what sets each segment apart.

    Columns are sorted into numbers, categories and those to leave out; skew, wild cells and
    repeated facts are evened out; blanks are handled, and no row is dropped. Print the fitted
    model to read the result.

    Parameters
    ----------
    n_clusters : "auto", int or a sequence of ints
        "auto" chooses among 2 to 10, and a sequence among its members.
    method : str
        "kmeans", "kmodes", "kprototypes", "kmedoids", "gmm", "bayesian-gmm", "latent-class",
        "agglomerative", "divisive", "bisecting-kmeans", "spectral", "embedding", "hdbscan" or
        "dbscan". "auto"
        is k-means, unless an option of another method is given; with another `scale`, it picks one
        of the first three.
    metric, p : str and float, optional
        For kmedoids, agglomerative, divisive, spectral, hdbscan and dbscan: one of
        `pairwise_distances`' metrics, and Minkowski's power. By default "euclidean", or "gower" if
        there are categories. method="kmeans" takes "cosine".
    linkage, height : str and float, optional
        For agglomerative: by default "ward", or "average" if the metric is not Euclidean; and, for
        divisive too, where to cut the tree instead of `n_clusters`.
    variant : str, optional
        For kmedoids "fasterpam" or "clara"; for divisive "diana", "bisecting" or "monothetic".
    gamma, covariance_type, n_neighbors, n_init : optional
        As for `KPrototypes`, `GaussianMixture`, `SpectralClustering` and `KMeans`.
    eps, min_samples : float and int, optional
        For "dbscan", the radius after scaling; and for "hdbscan" too, the rows that make a place
        dense. By default they follow the table. "hdbscan" takes `min_size` as its least cluster.
    scale : {"auto", "standard", "rank", "none"}
        "auto" takes the logarithm of skewed numbers, caps wild cells, and lets no column or
        repeated fact outweigh the rest. "standard" only gives numbers mean 0 and variance 1, and
        "rank" replaces them by their ranks first.
    min_size : int or float, optional
        The fewest rows in a segment, or their fraction. Under ``scale="auto"`` it is 1%.
    sample_size : int or float, optional
        Fit to a balanced sample of so many rows, or of that fraction, and then label all of them.
    label : column name, optional
        Known classes to compare with.
    describe, categorical, numeric, ignore : column name or list of names, optional
        Columns to profile without clustering on them, to take as of that kind, or to leave out.
    columns : name, pattern or a list of them, optional
        Cluster on these alone. A pattern has wildcards, as in "Q*".
    ordinal : name, pattern, a list of them or a dict, optional
        Categories that count by rank. A dict lists each one's levels from low to high.
    column_weights : dict, optional
        From names or patterns to weights. A column of weight 2 counts as two.
    text : column name or list of names, optional
        Find the topics of these texts, and profile the other columns beside them. A table whose
        only usable column is text needs no `text`, and a column of vectors is taken as embeddings.
    embed : str or path, optional
        The name on the Hugging Face hub, or the folder, of a model that embeds the texts. It needs
        the `embed` extra. Without one, texts are compared by TF-IDF.
    random_state : int, Generator, RandomState or None
    device : {"auto", "cpu", "cuda", "cuda:N"}
    verbose : bool or "auto"
        Show the progress of long work; "auto" does so on a terminal and in a notebook.

    Attributes
    ----------
    labels_ : NumPy array of shape (n,)
        Clusters are numbered by size, the largest 0. Noise and empty texts are -1.
    probabilities_ : NumPy array of shape (n,), or None
        For the mixtures: that each row belongs to its cluster.
    n_clusters_ : int
    profile_ : a record of the frames `segments`, `figures` and `typical`
    columns_ : DataFrame
        Each column's `role`, the `reason` for it, and its `treatment`.
    extreme_rows_ : NumPy array
        The positions of rows that have a wild cell or would have made a tiny segment.
    summary_ : dict
        The whole result in plain types, as ``gpuclust cluster --json`` prints it.
    estimator_ : the fitted estimator, which saw encoded rows and has its own numbering
    sample_indices_ : NumPy array, or None
    n_features_in_, feature_names_in_, device_

    Examples
    --------
    >>> table = pd.DataFrame(
    ...     {"plan": ["monthly"] * 4 + ["yearly"] * 2, "tenure": [2, 5, 3, None, 40, 46]}
    ... )
    >>> print(TableClustering(2).fit(table).profile_.segments.description[1])
    plan is yearly for 100% against 33%; median tenure 43 against 5
    """

    _input_tags = ("allow_nan", "string")

    def __init__(
        self,
        n_clusters: int | str | Sequence[int] = "auto",
        *,
        method: str = "auto",
        metric: str | None = None,
        p: float | None = None,
        linkage: str | None = None,
        height: float | None = None,
        variant: str | None = None,
        gamma: float | None = None,
        covariance_type: str | None = None,
        n_neighbors: int | None = None,
        eps: float | None = None,
        min_samples: int | None = None,
        n_init: int | None = None,
        scale: str | None = "auto",
        sample_size: float | None = None,
        label: Hashable = None,
        describe: Names = None,
        categorical: Names = None,
        numeric: Names = None,
        ignore: Names = None,
        columns: Names = None,
        ordinal: Names | Mapping[Hashable, Sequence[Any] | None] = None,
        column_weights: Mapping[Hashable, float] | None = None,
        min_size: float | None = None,
        text: Names = None,
        embed: str | os.PathLike[str] | None = None,
        random_state: Any = 0,
        device: str = "auto",
        verbose: bool | str = "auto",
    ) -> None:
        self.n_clusters = n_clusters
        self.method = method
        self.metric = metric
        self.p = p
        self.linkage = linkage
        self.height = height
        self.variant = variant
        self.gamma = gamma
        self.covariance_type = covariance_type
        self.n_neighbors = n_neighbors
        self.eps = eps
        self.min_samples = min_samples
        self.n_init = n_init
        self.scale = scale
        self.sample_size = sample_size
        self.label = label
        self.describe = describe
        self.categorical = categorical
        self.numeric = numeric
        self.ignore = ignore
        self.columns = columns
        self.ordinal = ordinal
        self.column_weights = column_weights
        self.min_size = min_size
        self.text = text
        self.embed = embed
        self.random_state = random_state
        self.device = device
        self.verbose = verbose

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Cluster the rows of a data frame or an array. `y` is ignored.

        `sample_weight` holds a weight for each row, or names the column that does.
        """
        options = Options(**self.get_params(), flags=isinstance(X, FileTable | Stream))
        if isinstance(sample_weight, str):
            self._fit(X, replace(options, weight=sample_weight))
        else:
            self._fit(X, options, sample_weight)
        return self

    def _fit(self, X: Any, options: Options, sample_weight: Any = None) -> Fit:
        is_streamed = isinstance(X, Stream)
        table = Columns(X.preview if is_streamed else X)
        n = len(X if is_streamed else table)
        check_size(table)
        size = options.sample_count(n)
        if options.k and options.k > size:
            raise ValueError(
                f"{options.spell('n_clusters')} is {options.k:,}, but the "
                f"{'table' if size == n else 'sample'} has only {size:,} rows"
            )
        roles = requested_roles(table, options)
        table.notes |= log_hint(table, roles, options)
        weight = next((name for name, column in roles.items() if column.role == WEIGHT), None)
        weights = as_row_weights(sample_weight, len(table))
        if weights is None and weight is not None:
            weights = np.asarray(roles[weight].values)
        if has_subject(roles):
            return self._fit_topics(table, roles, options, weights)
        is_automatic = options.is_automatic
        if options.candidates and (count := evident_count(table, roles, options)):
            options = replace(options, n_clusters=count)
            is_automatic = False  # every level is a group, however rare
        prepared = prepare(roles, options, n, weights, column_weights(table, roles, options))
        options = prepared.options
        encoding = prepared.encoding
        least_size(options, n, is_automatic)  # which refuses what cannot be had
        stream = _encoded_stream(X, table, roles, encoding, weight) if is_streamed else None
        rows = Rows(encoding.encode(prepared.values), weights, stream)
        check_rows(rows.encoded, table, options.metric)
        notes = warn_of(table.notes)

        def note(text: str) -> None:
            warn_caller(text)
            notes.append(text)

        for caution in cautions(table, roles, options, encoding.lightened):
            note(caution)
        verbose = self._shows_progress()
        build = partial(_new_estimator, encoding, False)
        with compile_notice(verbose):
            selection = None
            if ks := options.candidates:
                least = least_size(options, n, is_automatic)
                selection = choose_k(build, rows, encoding.owners, least, options, verbose)
                options = replace(options, n_clusters=selection["best"] if selection else ks[0])
                if selection is None:
                    note(f"there are too few different rows to choose k, so it is {ks[0]}")
            sized = fit_large_enough(
                lambda own: _new_estimator(encoding, verbose, own.for_sample(n), size),
                rows,
                with_final_starts(options, n, encoding),
                least_size(options, n, is_automatic),
            )
            fit = sized.fit
            if options.k:
                options = replace(options, n_clusters=len(fit.sizes))
            refits = stability(build, sized.rows, fit.placed["cluster"], options)
        can = abilities(fit.estimator)
        if sized.note:
            note(sized.note)
        for shortcut in findings(fit.estimator).shortcuts:
            note(shortcut)
        if weights is not None and not can.takes_weights and (stream or fit.sample is None):
            note(f"{options.method} takes no weights, so they count in the scales and the profile")

        profile = make_profile(table, roles, fit.placed["cluster"], fit.sizes, fit.noise, weights)
        self._keep(fit, table, roles, prepared, profile)
        self._subject: Subject | None = None
        self.extreme_rows_, where = extreme_rows(encoding, prepared.values, sized.rows.aside)
        self._baseline: Baseline | None = learn_baseline(
            prepared.values, self.labels_, self.n_clusters_, weights
        )
        records = self.profile_.records
        segments = [record for record in records if record["cluster"] != NOISE]
        for record, own in zip(segments, refits.of_segments if refits else (), strict=False):
            record["stability"] = None if np.isnan(own) else float(own)
        self.summary_ = {
            "rows": n,
            "profiled_rows": len(table),
            "n_clusters": self.n_clusters_,
            "sizes": fit.sizes.tolist(),
            **describe_fit(roles, options, fit, encoding),
            "treatment": {str(name): steps for name, steps in prepared.treatment.items() if steps},
            "weighted": weights is not None,
            "min_size": sized.least,
            "warnings": (table.file.notes if table.file else []) + notes,
            "selection": selection and with_stability(selection, refits),
            "stability": refits and refits.record,
            "segments": segments,
            "extreme_rows": describe_extremes(
                table, roles, self.labels_, self.extreme_rows_, where
            ),
            "label": agreement(roles, self.labels_, self.n_clusters_),
        }
        if fit.noise or can.marks_noise:
            self.summary_["noise"] = records[-1] if fit.noise else None
        return fit

    def _fit_topics(
        self,
        table: Columns,
        roles: dict[Hashable, Column],
        options: Options,
        weights: np.ndarray | None,
    ) -> Fit:
        column_weights(table, roles, options)  # which refuses them, as no column is clustered on
        notes = warn_of(table.notes)
        verbose = self._shows_progress()
        with compile_notice(verbose):
            build = partial(_new_estimator, NO_COLUMNS)
            found = find_topics(table, roles, options, weights, build, verbose)
        for note in found.notes:
            warn_caller(note)
        fit = found.fit
        profile, topics = describe_topics(table, roles, found, weights)
        self._keep(fit, table, roles, Prepared(found.options, {}, NO_COLUMNS, {}), profile)
        self._subject = found.subject
        self._baseline = None
        self.extreme_rows_ = np.array([], np.intp)
        self.summary_ = {
            "rows": len(table),
            "profiled_rows": len(table),
            "n_clusters": self.n_clusters_,
            "sizes": fit.sizes.tolist(),
            **describe_fit(roles, found.options, fit, NO_COLUMNS),
            "weighted": weights is not None,
            "min_size": found.least,
            "warnings": (table.file.notes if table.file else []) + notes + found.notes,
            "selection": found.selection,
            "topics": topics,
            "segments": [record for record in profile.records if record["cluster"] != NOISE],
            "noise": profile.records[-1] if fit.noise else None,
            "label": agreement(roles, self.labels_, self.n_clusters_),
        }
        return fit

    def _keep(
        self,
        fit: Fit,
        table: Columns,
        roles: dict[Hashable, Column],
        prepared: Prepared,
        profile: Profile,
    ) -> None:
        found = findings(fit.estimator)
        k = len(fit.sizes)
        if found.tree is not None and not found.tree[len(found.tree) + 1 - k :, 2].all():
            warn_caller("rows at distance 0 are split between clusters")
        self._numbers = fit.numbers
        self._names = table.names
        self._encoding = prepared.encoding
        self._landmarks = fit.landmarks
        self.labels_ = fit.placed["cluster"]
        self.n_clusters_ = k
        self.probabilities_ = fit.placed.get("probability")
        self.estimator_ = fit.estimator
        self.sample_indices_ = fit.seen if fit.landmarks else fit.sample
        self.device_ = found.device
        record_columns(self, table.names, len(table.names))
        self.columns_ = pd.DataFrame(
            [column[:2] for column in roles.values()], table.names, ["role", "reason"]
        )
        self.columns_["treatment"] = ["; ".join(prepared.treatment.get(n, ())) for n in roles]
        self.profile_ = profile
        rules = dict(zip(fit.numbers.tolist(), found.rules, strict=False))
        for record in self.profile_.records:
            record["rule"] = rules.get(record["cluster"])

    @by_rows(as_indices)
    def predict(self, X: Any) -> np.ndarray:
        """The cluster of each row. A frame needs only the clustered columns, in any order."""
        return np.array(self.assign(X)["cluster"])

    def assign(self, X: Any) -> pd.DataFrame:
        """Each row's `cluster`, with its `distance` from it or its `probability` of being in it."""
        check_is_fitted(self)
        table = Columns(X)
        placed, counts = self._assign(table)
        self._warn_of_drift([counts], added_counts([counts]).sizes)
        return pd.DataFrame(placed, index=table.frame.index)

    def to_sql(self, table: str | Sequence[str], dialect: str = "duckdb") -> str:
        """One SELECT of a database table's columns and the `cluster` that `predict` would give.

        `table` is a name such as "sales.customers", or a list of its parts. `dialect` is "duckdb",
        "postgresql" or "sqlite". It is for k-means, k-modes, k-prototypes and k-medoids.
        """
        check_is_fitted(self)
        return assigning_query(fitted_table(self), table, dialect_of(dialect, "dialect"), False)

    def _assign(self, table: Columns) -> tuple[Membership, RowCounts]:
        if self._subject:
            return self._assign_topics(table)
        values = self._values(table)
        rows = self._encoding.encode(values)
        check_rows(rows, table, self.summary_["metric"])
        with compile_notice(self._shows_progress()):
            placed = renumbered(self._numbers, place_rows(self.estimator_, self._landmarks, rows))
        sizes = count_labels(placed["cluster"], self.n_clusters_)
        tallies = (
            tally(self._baseline, self._encoding.with_ranks(values)) if self._baseline else None
        )
        return placed, RowCounts(sizes, self._encoding.unseen(values), table.notes, tallies)

    def _assign_topics(self, table: Columns) -> tuple[Membership, RowCounts]:
        embedded = self._embedded(table)
        count, width = embedded.vectors.shape
        X = embedded.vectors if count else np.eye(1, width)  # to learn which columns are due
        with compile_notice(self._shows_progress()):
            placed = renumbered(self._numbers, place_rows(self.estimator_, self._landmarks, X))
        placed = embedded.spread({part: cells[:count] for part, cells in placed.items()})
        sizes = count_labels(placed["cluster"], self.n_clusters_)
        return placed, RowCounts(sizes, {}, {}, None, embedded.skipped)

    def _embedded(self, table: Columns) -> Embedded:
        """A lone column without a name is taken for the one that was clustered."""
        assert self._subject is not None
        subject = self._subject.with_model(self.embed)
        names = table.names
        if not (names == [0] and len(subject.needed) == 1):
            own = table.match(self._names, subject.needed, type(self).__name__)
            names = [own[name] for name in subject.needed]
        return subject.embed(table, names, self.device, self._shows_progress())

    def _warn_of_drift(self, counts: list[RowCounts], sizes: np.ndarray) -> list[str]:
        """Of the pieces of one table, and their added sizes. A model of format 1 cannot tell."""
        if self._baseline is None:
            return []
        clustered = [*self._encoding.numeric, *self._encoding.categorical]
        dated = {name: bool(spelling_of(self.summary_, name).date) for name in clustered}
        pieces = [own.tallies for own in counts if own.tallies]
        lines = drift_warnings(self._baseline, pieces, dated, sizes[1:])
        for line in lines:
            warn_caller(line)
        return lines

    def _values(self, table: Columns) -> dict[Hashable, Any]:
        """The clustered columns of any table, each of the kind that it had at the fit."""
        encoding = self._encoding
        clustered = [*encoding.numeric, *encoding.categorical]
        own = table.match(self._names, clustered, type(self).__name__)
        values: dict[Hashable, Any] = {}
        for name in encoding.numeric:
            if name in encoding.orders:
                values[name] = table.levels_like(own[name], list(encoding.orders[name]))
            else:
                values[name] = table.read_numbers(own[name], spelling_of(self.summary_, name))
        for name, known in zip(encoding.categorical, encoding.levels, strict=True):
            values[name] = table.levels_like(own[name], known)
        return values

    def _shows_progress(self) -> bool:
        return is_watched() if self.verbose == "auto" else bool(self.verbose)

    def __str__(self) -> str:
        if not hasattr(self, "summary_"):
            return repr(self)
        return "\n".join(text for _, text in summary_lines(self.summary_, type(self).__name__))

    def _repr_mimebundle_(self, **_: Any) -> dict[str, str]:
        html = {"text/html": as_html("summary", self.summary_)} if hasattr(self, "summary_") else {}
        return {"text/plain": str(self)} | html


def fit_table(X: Any, options: Options) -> tuple[TableClustering, Fit]:
    """As `TableClustering.fit`, for a caller that holds the options and writes the rows."""
    model = TableClustering(**options.arguments)
    return model, model._fit(X, options)


def fitted_table(model: TableClustering) -> FittedTable:
    parts = model.estimator_, model._encoding, model._numbers, model._names, model.summary_
    return FittedTable(*parts)


def as_fitted(
    model: TableClustering, table: Columns
) -> tuple[dict[Hashable, Any], Encoding, np.ndarray]:
    """For pictures: the clustered columns, their encoding, and the numbers of `Fit`."""
    return model._encoding.with_ranks(model._values(table)), model._encoding, model._numbers


def embedded_rows(model: TableClustering, table: Columns, rows: np.ndarray) -> np.ndarray:
    """For the map of topics: the vectors of some rows that have one."""
    return model._embedded(Columns(table.frame.iloc[rows])).vectors


def is_of_topics(table: FileTable, options: Options) -> bool:
    return has_subject(requested_roles(Columns(table), options))


def _encoded_stream(
    stream: Stream,
    preview: Columns,
    roles: dict[Hashable, Column],
    encoding: Encoding,
    weight: Hashable,
) -> EncodedStream:
    read = {name: c for name, c in roles.items() if c.role in (NUMERIC, CATEGORICAL, WEIGHT)}
    encoded = EncodedStream(stream, column_frames(stream, read, preview), encoding)
    return encoded if weight is None else encoded.weighted_by(weight)


def _new_estimator(encoding: Encoding, verbose: bool, options: Options, n: int) -> Model:
    model = options.recipe.build(options, encoding, n)
    shared = {"device": options.device, "verbose": verbose}
    return model.set_params(**{name: shared[name] for name in shared.keys() & model.get_params()})
