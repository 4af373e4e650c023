"""The estimator for raw tables."""

import warnings
from collections.abc import Hashable, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from gpuclust.data.frames import record_columns
from gpuclust.estimator import Clusterer
from gpuclust.io.streaming import Stream
from gpuclust.progress import compile_notice, is_watched
from gpuclust.rows.choice import as_indices, by_rows
from gpuclust.table.cautions import cautions
from gpuclust.table.choosing import choose_k
from gpuclust.table.columns import Columns, warn_of
from gpuclust.table.display import summary_html, summary_lines
from gpuclust.table.features import learn_encoding
from gpuclust.table.fitting import check_cluster_count, check_rows, fit_rows, warn_of_ties
from gpuclust.table.methods import make_estimator, make_plan
from gpuclust.table.options import MIXTURES, Options
from gpuclust.table.prediction import membership, warn_of_unseen
from gpuclust.table.profile import agreement, make_profile
from gpuclust.table.roles import CATEGORICAL, NUMERIC, assign_roles, check_size, evident_count
from gpuclust.table.stream import column_frames
from gpuclust.table.stream_fitting import fit_stream
from gpuclust.table.summary import describe_fit, spelling_of

Names = Hashable | Sequence[Hashable]


class TableClustering(Clusterer):
    """Cluster a raw table, and say what sets each segment apart.

    Columns are sorted into numbers, categories and those to leave out; numbers are standardised;
    blanks are handled, and no row is dropped. Print the fitted model to read the result.

    Parameters
    ----------
    n_clusters : "auto", int or a sequence of ints
        "auto" chooses among 2 to 10, and a sequence among its members.
    method : str
        "kmeans", "kmodes", "kprototypes", "kmedoids", "gmm", "latent-class", "agglomerative",
        "divisive" or "spectral". "auto" picks one of the first three by the kinds of column,
        unless an option of another method is given.
    metric, p : str and float, optional
        For kmedoids, agglomerative, divisive and spectral: one of `pairwise_distances`' metrics,
        and Minkowski's power. By default "euclidean", or "gower" if there are categories.
    linkage, height : str and float, optional
        For agglomerative: by default "ward", or "average" if the metric is not Euclidean; and, for
        divisive too, where to cut the tree instead of `n_clusters`.
    variant : str, optional
        For kmedoids "fasterpam" or "clara"; for divisive "diana", "bisecting" or "monothetic".
    gamma, covariance_type, n_neighbors, n_init : optional
        As for `KPrototypes`, `GaussianMixture`, `SpectralClustering` and `KMeans`.
    scale : {"standard", "rank", "none"}, optional
        "rank" replaces numbers by their ranks first, so that skew and outliers lose their pull.
    sample_size : int or float, optional
        Fit to a balanced sample of so many rows, or of that fraction, and then label all of them.
    label : column name, optional
        Known classes to compare with.
    describe, categorical, numeric, ignore : column name or list of names, optional
        Columns to profile without clustering on them, to take as of that kind, or to leave out.
    random_state : int, Generator, RandomState or None
    device : {"auto", "cpu", "cuda", "cuda:N"}
    verbose : bool or "auto"
        Show the progress of long work; "auto" does so on a terminal and in a notebook.

    Attributes
    ----------
    labels_ : NumPy array of shape (n,)
        Clusters are numbered by size, the largest 0.
    probabilities_ : NumPy array of shape (n,), or None
        For the mixtures: that each row belongs to its cluster.
    n_clusters_ : int
    profile_ : a record of the frames `segments`, `figures` and `typical`
    columns_ : DataFrame
        Each column's `role` and the `reason` for it.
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
    100% plan = yearly against 33%; median tenure 43 against 5
    """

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
        n_init: int | None = None,
        scale: str | None = None,
        sample_size: float | None = None,
        label: Hashable = None,
        describe: Names = None,
        categorical: Names = None,
        numeric: Names = None,
        ignore: Names = None,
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
        self.n_init = n_init
        self.scale = scale
        self.sample_size = sample_size
        self.label = label
        self.describe = describe
        self.categorical = categorical
        self.numeric = numeric
        self.ignore = ignore
        self.random_state = random_state
        self.device = device
        self.verbose = verbose

    def fit(self, X: Any, y: Any = None) -> Self:
        """Cluster the rows of a data frame or an array. `y` is ignored."""
        stream = X if isinstance(X, Stream) else None
        table = Columns(X if stream is None else stream.preview)
        n = len(table if stream is None else stream)
        options = Options(**self.get_params(), flags=table.file is not None)
        check_size(table)
        check_cluster_count(options, n)
        roles = assign_roles(table, options)
        if options.candidates and (count := evident_count(table, roles, options)):
            options = Options(**self.get_params() | {"n_clusters": count}, flags=options.flags)
        kinds = {column.role for column in roles.values()}
        plan = make_plan(options, NUMERIC in kinds, CATEGORICAL in kinds)
        used = {name: c for name, c in roles.items() if c.role in (NUMERIC, CATEGORICAL)}
        values = {name: column.values for name, column in used.items()}
        encoding = learn_encoding(values, plan.form, plan.scale)
        rows = encoding.encode(values)
        check_rows(rows, table, plan.metric)
        frames = [] if stream is None else column_frames(stream, used, table)
        notes = warn_of(table.notes)
        for caution in cautions(table, roles, options, plan.scale):
            warnings.warn(caution, stacklevel=2)
            notes.append(caution)

        with compile_notice(self._shows_progress()):
            k = None if options.height is not None else options.n_clusters
            selection = None
            if options.candidates:
                model = make_estimator(plan, options, encoding, options.candidates[0])
                selection = choose_k(
                    model, rows, n, encoding.owners, options, self._shows_progress()
                )
                k = selection["best"] if selection else options.candidates[0]
                if selection is None:
                    notes.append(f"there are too few different rows to choose k, so it is {k}")
                    warnings.warn(notes[-1], stacklevel=2)
            model = make_estimator(plan, options, encoding, k)
            model.set_params(verbose=self._shows_progress())
            if stream is None:
                fit = fit_rows(model, rows, options)
            else:
                fit = fit_stream(model, rows, stream, frames, encoding, options)

        sizes = np.pad(fit.sizes, (0, max(0, (k or 0) - len(fit.sizes))))
        self._numbers = np.argsort(np.argsort(-sizes, kind="stable"))
        self._names = table.names
        self._encoding = encoding
        self._landmarks = fit.landmarks
        self.labels_ = self._numbers[fit.labels]
        self.n_clusters_ = int(np.count_nonzero(sizes))
        self.probabilities_ = None
        if plan.method in MIXTURES:
            self.probabilities_ = membership(fit.estimator, None, rows)["probability"]
        warn_of_ties(fit.estimator, self.n_clusters_)
        self.estimator_ = fit.estimator
        self.sample_indices_ = fit.sample
        self.device_ = fit.estimator.device_
        record_columns(self, table.names, len(table.names))
        self.columns_ = pd.DataFrame(
            [column[:2] for column in roles.values()], table.names, ["role", "reason"]
        )
        sizes = np.sort(sizes)[::-1][: self.n_clusters_]
        self.profile_ = make_profile(table, roles, self.labels_, sizes)
        for label, rule in enumerate(getattr(fit.estimator, "rules_", ())):
            if self._numbers[label] < len(self.profile_.records):
                self.profile_.records[self._numbers[label]]["rule"] = rule
        self.summary_ = {
            "rows": n,
            "profiled_rows": len(table),
            "n_clusters": self.n_clusters_,
            "sizes": sizes.tolist(),
            **describe_fit(roles, plan, options, fit),
            "warnings": (table.file.notes if table.file else []) + notes,
            "selection": selection,
            "segments": self.profile_.records,
            "label": agreement(roles, self.labels_, len(sizes)),
        }
        return self

    @by_rows(as_indices)
    def predict(self, X: Any) -> np.ndarray:
        """The cluster of each row. A frame needs only the clustered columns, in any order."""
        return np.array(self.assign(X)["cluster"])

    def assign(self, X: Any) -> pd.DataFrame:
        """Each row's `cluster`, with its `distance` from it or its `probability` of being in it."""
        check_is_fitted(self)
        table = Columns(X)
        found, unseen = self._assign(table)
        warn_of(table.notes)
        warn_of_unseen(unseen)
        return pd.DataFrame(found, index=table.frame.index)

    def _assign(self, table: Columns) -> tuple[dict[str, np.ndarray], dict[Hashable, int]]:
        """With the number of cells of each column that hold a new level."""
        values = self._values(table)
        rows = self._encoding.encode(values)
        check_rows(rows, table, self.summary_["metric"])
        with compile_notice(self._shows_progress()):
            found = membership(self.estimator_, self._landmarks, rows)
        found["cluster"] = self._numbers[found["cluster"]]
        return found, self._encoding.unseen(values)

    def _values(self, table: Columns) -> dict[Hashable, Any]:
        """The clustered columns of any table, each of the kind that it had at the fit."""
        encoding = self._encoding
        own = table.match(self._names, [*encoding.numeric, *encoding.categorical], self)
        values: dict[Hashable, Any] = {}
        for name in encoding.numeric:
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
        html = {"text/html": summary_html(self.summary_)} if hasattr(self, "summary_") else {}
        return {"text/plain": str(self)} | html

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags
