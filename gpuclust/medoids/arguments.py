"""From the arguments of `KMedoids` to the options of its search."""

from typing import TYPE_CHECKING, Any

import numpy as np

from gpuclust.data.arguments import as_cluster_count, as_count
from gpuclust.data.arrays import as_source
from gpuclust.medoids.classic import alternate, pam
from gpuclust.medoids.fasterpam import fasterpam
from gpuclust.medoids.methods import PamOptions
from gpuclust.medoids.seeding import RANDOM_SEEDINGS, SEEDINGS, Seeding
from gpuclust.ops.transfer import to_numpy

if TYPE_CHECKING:
    from gpuclust.medoids.kmedoids import KMedoids

_SAMPLE_ROWS = 1000
_SAMPLE_ROWS_PER_CLUSTER = 4
_SEARCHES = {
    "fasterpam": fasterpam,
    "clara": fasterpam,
    "pam": pam,
    "fastpam1": pam,  # it makes PAM's swaps
    "alternate": alternate,
}


def as_options(model: "KMedoids", weights: np.ndarray) -> PamOptions:
    """CLARA whose sample would hold every row is plain FasterPAM."""
    k = as_cluster_count(model.n_clusters, len(weights))
    n = int(np.count_nonzero(weights))
    if k > n:
        raise ValueError(f"n_clusters is {k}, but only {n} rows have a sample_weight above zero")
    if not (isinstance(model.method, str) and model.method in _SEARCHES):
        raise ValueError(f"method must be one of {', '.join(_SEARCHES)}; got {model.method!r}")
    init = _as_init(model.init, k, weights)
    n_init = as_count(model.n_init, "n_init")
    n_samplings = as_count(model.n_samplings, "n_samplings")
    if isinstance(init, np.ndarray) or model.init not in RANDOM_SEEDINGS:
        n_init = 1  # every start would be the same
    size = _SAMPLE_ROWS + _SAMPLE_ROWS_PER_CLUSTER * k
    if model.sample_size is not None:
        if model.method != "clara":
            raise ValueError('sample_size belongs to method="clara"')
        size = as_count(model.sample_size, "sample_size", k)
    max_iter = as_count(model.max_iter, "max_iter", 0)
    if model.method == "clara" and size < n:
        return PamOptions(k, init, n_init, max_iter, size, n_samplings)
    return PamOptions(k, init, n_init, max_iter, None, 1, _SEARCHES[model.method])


def _as_init(init: Any, k: int, weights: np.ndarray) -> Seeding | np.ndarray:
    if isinstance(init, str) and init in SEEDINGS:
        return SEEDINGS[init]
    unusable = init is None or isinstance(init, str) or callable(init)
    rows = np.empty(0, int) if unusable else to_numpy(as_source(init, "init").array)
    if rows.shape != (k,) or rows.dtype.kind not in "iu":
        raise ValueError(
            f"init must be one of {', '.join(SEEDINGS)}, or {k} row numbers; got {init!r:.80}"
        )
    if rows.min() < 0 or rows.max() >= len(weights) or len(np.unique(rows)) < k:
        raise ValueError(f"init must hold distinct row numbers from 0 to {len(weights) - 1}")
    if not weights[rows].all():
        raise ValueError(f"init names row {rows[np.argmin(weights[rows])]}, whose weight is zero")
    return rows.astype(np.int64)
