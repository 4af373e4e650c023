"""The silhouette (Rousseeuw, 1987), exact and in memory linear in the number of rows."""

from typing import Any

import numpy as np
import scipy.sparse

from gpuclust.data.arguments import as_count, as_generator, check_jobs
from gpuclust.distances.metric import keyword_params
from gpuclust.distances.space import Space
from gpuclust.metrics.labels import as_codes, require_labels
from gpuclust.metrics.scoring import open_space
from gpuclust.ops.records import Array
from gpuclust.ops.transfer import to_kind_of


def silhouette_samples(
    X: Any,
    labels: Any,
    *,
    metric: Any = "euclidean",
    p: float | None = None,
    w: Any = None,
    categorical: Any = None,
    ordinal: Any = None,
    asymmetric: Any = None,
    device: str = "auto",
    n_jobs: int | None = None,
    **metric_params: Any,
) -> Array:
    """How much nearer each row is to its own cluster than to the next one.

    With a the mean distance to the other rows of its cluster, and b the least mean distance to
    the rows of another cluster, a row scores (b - a) / max(a, b). A row that is alone in its
    cluster scores 0.

    Parameters
    ----------
    X : array or data frame of shape (n, d), or n objects
        With `metric="precomputed"`, a square or condensed distance matrix. Rows may be sparse.
    labels : array-like of shape (n,)
        Of any type, forming from 2 to n - 1 clusters.
    metric, p, w, categorical, ordinal, asymmetric, device, n_jobs, **metric_params
        As for `pairwise_distances`.

    Returns
    -------
    array of shape (n,)
        From -1 to 1, of X's kind; float32 if X is, and otherwise float64.

    Examples
    --------
    >>> silhouette_samples([[0], [2], [5], [9]], ["a", "a", "b", "c"])
    array([0.6       , 0.33333333, 0.        , 0.        ])
    """
    params = keyword_params(
        p=p, w=w, categorical=categorical, ordinal=ordinal, asymmetric=asymmetric, **metric_params
    )
    check_jobs(n_jobs)
    codes = as_codes(labels, "labels")
    with open_space(X, metric, params, device) as space:
        require_labels(codes, space.n, "the silhouette")
        widths = silhouette_widths(space, codes)
        dtype = (X if scipy.sparse.issparse(X) else space.kind).dtype
        narrow = str(dtype).endswith(("float32", "float16"))
        return to_kind_of(space.kind, widths.astype(np.float32) if narrow else widths)


def silhouette_score(
    X: Any,
    labels: Any,
    *,
    metric: Any = "euclidean",
    sample_size: int | None = None,
    random_state: Any = None,
    p: float | None = None,
    w: Any = None,
    categorical: Any = None,
    ordinal: Any = None,
    asymmetric: Any = None,
    device: str = "auto",
    n_jobs: int | None = None,
    **metric_params: Any,
) -> float:
    """The mean of `silhouette_samples`. Higher is better.

    Parameters
    ----------
    X, labels, metric, p, w, categorical, ordinal, asymmetric, device, n_jobs, **metric_params
        As for `silhouette_samples`.
    sample_size : int, optional
        Average over this many random rows. Each is still scored against all rows, so the estimate
        has no bias, and small clusters are not lost.
    random_state : int, Generator or RandomState, optional

    Returns
    -------
    float
        From -1 to 1.

    Examples
    --------
    >>> round(silhouette_score([[0], [1], [10], [11]], [0, 0, 1, 1]), 4)
    0.8997
    """
    params = keyword_params(
        p=p, w=w, categorical=categorical, ordinal=ordinal, asymmetric=asymmetric, **metric_params
    )
    check_jobs(n_jobs)
    codes = as_codes(labels, "labels")
    rng = as_generator(random_state)
    n = len(codes)
    size = n if sample_size is None else min(n, as_count(sample_size, "sample_size"))
    scored = None if size == n else np.sort(rng.choice(n, size, replace=False))
    with open_space(X, metric, params, device, size / n) as space:
        require_labels(codes, space.n, "the silhouette")
        return float(silhouette_widths(space, codes, scored).mean())


def silhouette_widths(
    space: Space, codes: np.ndarray, scored: np.ndarray | None = None
) -> np.ndarray:
    """Float64 on the host. The codes run from 0 with no gaps, and there are at least two."""
    sizes = np.bincount(codes)[codes if scored is None else codes[scored]]
    own, nearest = space.mean_distances(codes, scored)
    own = own * (sizes / np.maximum(sizes - 1, 1))
    larger = np.maximum(own, nearest)
    defined = (sizes > 1) & (larger > 0)
    return np.divide(nearest - own, larger, out=np.zeros(len(own)), where=defined)
