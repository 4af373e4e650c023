"""The estimator for spectral clustering."""

import math
import warnings
from dataclasses import replace
from numbers import Real
from typing import Any, Self

from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags

from gpuclust.data.arguments import as_cluster_count, as_count, as_generator, check_jobs
from gpuclust.data.arrays import Source
from gpuclust.data.frames import record_columns
from gpuclust.data.warning import warn_caller
from gpuclust.distances.catalogue import skips_blanks, takes_sparse_rows
from gpuclust.distances.input import DistanceInput
from gpuclust.distances.metric import is_gower
from gpuclust.estimator import Abilities, Clusterer, Findings
from gpuclust.ops.transfer import to_kind_of
from gpuclust.progress import progress_bar
from gpuclust.spectral.affinity import open_graph, read_affinity_input, spectrum_fits
from gpuclust.spectral.cut import CutOptions, normalised_cut
from gpuclust.spectral.kernels import KERNELS, as_kernel

_GIVEN_NEIGHBOURS = "precomputed_nearest_neighbors"
_CHOICES: dict[str, tuple[Any, ...]] = {
    "affinity": ("auto", "nearest_neighbors", "rbf", "precomputed", _GIVEN_NEIGHBOURS, *KERNELS),
    "assign_labels": ("auto", "kmeans", "cluster_qr", "discretize"),
    "eigen_solver": (None, "arpack", "lobpcg", "amg"),
}
_AUTO_LIMIT = 20
_CROWDED_LIMIT = 200
_LEAST_LIMIT = 10
_LOOK_AHEAD = 2


class SpectralClustering(Clusterer):
    """Cut a graph of the rows where its edges are weakest, which finds clusters of any shape.

    Parameters
    ----------
    n_clusters : int or "auto"
        "auto" takes `suggested_n_clusters_`.
    affinity : {"auto", "nearest_neighbors", "rbf", "precomputed"}, another kernel, or callable
        Edges to each row's neighbours, weighted by the local scale of the data; a Gaussian kernel
        between all rows; or X itself, a symmetric matrix of weights, dense or sparse. "auto" is
        the first, or "rbf" if `gamma` is given. "precomputed_nearest_neighbors" is the first with
        `metric="precomputed"`. scikit-learn's other kernels, and a function of two rows, are
        computed on the host for all pairs, and must not be negative.
    n_neighbors : int or "auto"
        "auto" takes 10, or up to 30 if the neighbours show that the data has many dimensions.
    gamma : float, optional
        For "rbf", whose weights are exp(-gamma d^2). By default it is taken from the data. For
        the other kernels that have one, the default is 1.
    metric : str or callable
        Any metric of `linkage`, or "precomputed" for a square distance matrix. Infinite cells, and
        those absent from a sparse one such as `neighbors_graph` gives, have no edge.
    metric_params : dict, optional
        The metric's arguments, such as `p` and `w`, as `pairwise_distances` takes them.
    max_clusters : int, optional
        The largest k that can be suggested: by default `n_clusters` + 2, or 10 if that is more.
        For "auto" it is 20, or 200 if data of many dimensions shows signs of more than 20.
    assign_labels : {"auto", "kmeans", "cluster_qr", "discretize"}
        How the embedding is partitioned. "auto" is k-means, on rows scaled to length 1 if the data
        has many dimensions, and k is above 2 and not at the eigengap.
    n_init : int
        Starts of k-means: the first from the clusters of "cluster_qr", the rest random.
    max_memory : number of bytes, optional
        A fit that needs more than this, or than is free, raises `MemoryError` before it starts.
    random_state : int, Generator or RandomState, optional
    device : {"auto", "cpu", "cuda", "cuda:N"}
    verbose : bool
        Show a progress bar.
    n_components : int, default k
        The eigenvectors in the embedding. "cluster_qr" and "discretize" make a cluster of each, so
        for them it takes the place of `n_clusters`, as in scikit-learn.
    degree, coef0 : float
        Of the polynomial kernel; `coef0` is the sigmoid kernel's too.
    kernel_params : dict, optional
        The keywords of a function as `affinity`.
    eigen_solver, eigen_tol, n_jobs
        scikit-learn's. They are checked, and have no effect.

    Attributes
    ----------
    labels_ : array of shape (n,), of the input's kind
        Clusters are numbered from 0, in the order of their first rows.
    n_clusters_ : int
    suggested_n_clusters_ : int
        Where the eigenvalues rise most, or more if data of many dimensions has more bottlenecks;
        or the number of components, if that is above `max_clusters`.
    eigenvalues_ : NumPy array of shape (max_clusters + 1,)
        The least of the normalised Laplacian.
    embedding_ : array of shape (n, n_components), of the input's kind
        The eigenvectors that were partitioned, before any scaling of their rows.
    affinity_matrix_ : SciPy CSR array of shape (n, n)
        Of equal rows, the first has all the edges.
    n_connected_components_ : int
        If there are more than k, a warning says so. The k largest are then clusters, and each
        other joins the nearest of them; with a precomputed affinity, the smallest.
    gamma_ : float or None
        That of the "rbf" kernel.
    n_features_in_, feature_names_in_
        As in scikit-learn.
    device_ : str
        Where the fit ran, such as "cpu" or "cuda:0".

    Examples
    --------
    >>> import numpy as np
    >>> circle = np.exp(2j * np.pi * np.arange(100) / 100)
    >>> rings = np.concatenate([circle, 3 * circle])
    >>> model = SpectralClustering("auto").fit(np.column_stack([rings.real, rings.imag]))
    >>> model.n_clusters_, model.labels_[[0, 99, 100, 199]]
    (2, array([0, 0, 1, 1]))
    """

    def __init__(
        self,
        n_clusters: int | str = 8,
        *,
        affinity: Any = "auto",
        n_neighbors: int | str = "auto",
        gamma: float | None = None,
        metric: Any = "euclidean",
        metric_params: dict[str, Any] | None = None,
        max_clusters: int | None = None,
        assign_labels: str = "auto",
        n_init: int = 3,
        max_memory: float | None = None,
        random_state: Any = None,
        device: str = "auto",
        verbose: bool = False,
        n_components: int | None = None,
        degree: float = 3,
        coef0: float = 1,
        kernel_params: dict[str, Any] | None = None,
        eigen_solver: str | None = None,
        eigen_tol: float | str = "auto",
        n_jobs: int | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.affinity = affinity
        self.n_neighbors = n_neighbors
        self.gamma = gamma
        self.metric = metric
        self.metric_params = metric_params
        self.max_clusters = max_clusters
        self.assign_labels = assign_labels
        self.n_init = n_init
        self.max_memory = max_memory
        self.random_state = random_state
        self.device = device
        self.verbose = verbose
        self.n_components = n_components
        self.degree = degree
        self.coef0 = coef0
        self.kernel_params = kernel_params
        self.eigen_solver = eigen_solver
        self.eigen_tol = eigen_tol
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any = None) -> Self:
        """Cluster the rows of X. `y` is ignored."""
        self._check_choices()
        given = read_affinity_input(X, self._affinity(), self.metric, self.metric_params)
        n = given.data.shape[0]
        rng = as_generator(self.random_state)
        options = self._options(given)
        steps = (3 if options.affinity == "rbf" else 2) * n
        with (
            progress_bar(f"Spectral clustering of {n:,} rows", steps, self.verbose) as advance,
            open_graph(given, options, self.max_memory, self.device, advance) as (graph, ops),
        ):
            cut = normalised_cut(graph, options, rng, ops)
            if cut.crowded and options.k is None and self.max_clusters is None:
                wider = options._replace(eigenvalues=max(options.eigenvalues, _CROWDED_LIMIT + 1))
                if spectrum_fits(graph, wider, self.max_memory):
                    cut = normalised_cut(graph, wider, rng, ops)
                else:
                    warnings.warn(
                        f"X may have more than {_AUTO_LIMIT} clusters, but memory is too short to "
                        f"consider {_CROWDED_LIMIT}. Give max_clusters, or use SampledClustering",
                        stacklevel=2,
                    )
            advance(n)

        if isinstance(given.data, Source):
            record_columns(self, given.data.columns, given.data.shape[1])
        self.labels_ = to_kind_of(given.kind, cut.labels)
        self.embedding_ = to_kind_of(given.kind, cut.embedding)
        self.n_clusters_ = int(cut.labels.max()) + 1
        self.suggested_n_clusters_ = cut.suggestion
        self.eigenvalues_ = cut.eigenvalues
        self.n_connected_components_ = cut.components
        self.affinity_matrix_ = graph.between_rows()
        self.gamma_ = graph.gamma
        self.device_ = ops.name
        self._warn(options, cut.distinct)
        return self

    def _check_choices(self) -> None:
        for name, choices in _CHOICES.items():
            value = getattr(self, name)
            is_function = name == "affinity" and callable(value)
            if not (is_function or (isinstance(value, str | None) and value in choices)):
                names = ", ".join(map(str, choices))
                raise ValueError(f"{name} must be one of {names}; got {value!r}")
        check_jobs(self.n_jobs)
        tol = self.eigen_tol
        if not (0 <= float(tol) < math.inf if isinstance(tol, Real) else str(tol) == "auto"):
            raise ValueError(f'eigen_tol must be "auto" or a number, 0 or more, not {tol!r}')

    def _affinity(self) -> Any:
        if self.affinity != "auto":
            return self.affinity
        return "nearest_neighbors" if self.gamma is None else "rbf"

    def _options(self, given: DistanceInput) -> CutOptions:
        n = given.data.shape[0]
        k = None
        if not isinstance(self.n_clusters, str):
            k = as_cluster_count(self.n_clusters, n)
        elif self.n_clusters != "auto":
            raise ValueError(f'n_clusters must be a number or "auto", not {self.n_clusters!r}')
        vectors = None if self.n_components is None else as_count(self.n_components, "n_components")
        if vectors and vectors > n:
            raise ValueError(f"n_components is {vectors}, but there are only {n} rows")
        if vectors and self.assign_labels in ("cluster_qr", "discretize"):
            k = vectors
        limit = max(k + _LOOK_AHEAD, _LEAST_LIMIT) if k else _AUTO_LIMIT
        if self.max_clusters is not None:
            limit = max(as_count(self.max_clusters, "max_clusters"), k or 1)
        affinity = self._affinity()
        kernel = as_kernel(affinity, self.gamma, self.degree, self.coef0, self.kernel_params)
        has_gamma = affinity == "rbf" or "gamma" in KERNELS.get(str(affinity), ())
        if kernel:
            affinity = "precomputed"
        elif affinity == _GIVEN_NEIGHBOURS:
            affinity = "nearest_neighbors"
        if self.gamma is not None and not (
            isinstance(self.gamma, Real) and 0 < self.gamma < math.inf
        ):
            raise ValueError(f"gamma must be a positive number, not {self.gamma!r}")
        if not has_gamma and self.gamma not in (None, 1):  # 1 is scikit-learn's default
            warn_caller(f"gamma has no effect with affinity={self.affinity!r}")
        automatic = isinstance(self.n_neighbors, str) and self.n_neighbors == "auto"
        return CutOptions(
            k=k,
            eigenvalues=max(limit, vectors or 0) + 1,
            affinity=affinity,
            n_neighbors=None if automatic else as_count(self.n_neighbors, "n_neighbors"),
            gamma=self.gamma if affinity == "rbf" else None,
            assign_labels=self.assign_labels,
            n_init=as_count(self.n_init, "n_init"),
            planar=given.metric is not None and given.metric.width <= 2,
            n_components=vectors,
            kernel=kernel,
        )

    def _warn(self, options: CutOptions, distinct: int) -> None:
        asked = options.k or 0
        k = self.n_clusters_
        components = self.n_connected_components_
        if components > k:
            host = "smallest" if options.affinity == "precomputed" else "nearest"
            warnings.warn(
                f"the graph has {components} connected components, more than the {k} clusters: "
                f"the {k} largest are clusters, and each other joins the {host} of them. Ask for "
                "more clusters, or connect the graph with more neighbours or a wider kernel",
                stacklevel=3,
            )
        if k < asked:
            too_few = distinct < asked
            cause = "X has too few distinct rows" if too_few else "the embedding has too few groups"
            warnings.warn(
                f"{cause} for {asked} clusters, so there are {k}", ConvergenceWarning, stacklevel=3
            )

    def _abilities(self) -> Abilities:
        usual = super()._abilities()
        if self.affinity == _GIVEN_NEIGHBOURS:
            return replace(usual, input="distances", metric="precomputed")
        return usual

    def _findings(self) -> Findings:
        return replace(super()._findings(), embedding=self.embedding_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        is_given = self.affinity in ("precomputed", _GIVEN_NEIGHBOURS)
        tags.input_tags.pairwise = is_given or self.metric == "precomputed"
        tags.input_tags.sparse = tags.input_tags.pairwise or takes_sparse_rows(self.metric)
        tags.input_tags.string = is_gower(self.metric)
        tags.input_tags.allow_nan = is_gower(self.metric) or skips_blanks(self.metric)
        return tags
