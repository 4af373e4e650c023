"""A fitted model's result for each row, a block at a time."""

from collections.abc import Callable
from functools import partial, wraps
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from gpuclust.data.arrays import is_dask
from gpuclust.data.mixed import is_frame
from gpuclust.estimator import abilities, device_after_fit, findings, shallow_copy
from gpuclust.ops.plan import LloydSpace
from gpuclust.ops.records import Array
from gpuclust.ops.transfer import to_kind_of
from gpuclust.rows.choice import as_blocks
from gpuclust.rows.contract import Block, Blocks, Loader, Output, Workload

LABELS = Output(np.int32)


def blocks_after_fit(X: Any, sample_weight: Any, workload: Workload) -> Blocks:
    """For new rows. Dask's workers each find out for themselves whether they have the GPU."""
    if not is_dask(X):
        workload = workload._replace(device=device_after_fit(workload.device))
    return as_blocks(X, sample_weight, workload)


def for_each_row(
    blocks: Blocks, loader: Loader, function: Callable[[Any], Array], output: Output
) -> Array:
    """Join what a function gives for each loaded block, in the kind of the input."""
    return blocks.joined(partial(_of_loaded, loader, blocks.workload, function), output)


def _of_loaded(
    loader: Loader, workload: Workload, function: Callable[[Any], Array], rows: Any
) -> Array:
    workload = workload._replace(device=device_after_fit(workload.device))
    with loader(workload, Block(rows)) as loaded:
        return to_kind_of(loaded.kind, function(loaded))


def by_rows(output: Callable[[Any, int], Output]) -> Callable[[Any], Any]:
    """Make a model's method that gives a result for each row of a table take any rows.

    `output` gets X and the number of clusters.
    """

    def decorate(method: Callable[[Any, Any], Any]) -> Any:
        @wraps(method)
        def blockwise(self: Any, X: Any) -> Any:
            check_is_fitted(self)
            able = abilities(self)
            k = max(findings(self).n_clusters, 1)
            workload = Workload(able.device or "auto", k, LloydSpace(k), encoded=able.takes_blanks)
            blocks = blocks_after_fit(X, None, workload)
            if blocks.resident:
                return method(self, X)
            return blocks.joined(partial(method, shallow_copy(self, "labels_")), output(X, k))

        return blockwise

    return decorate


def as_indices(X: Any, k: int) -> Output:
    return Output(np.int64)


def by_cluster(X: Any, k: int) -> Output:
    """A number for each cluster, in the precision of X."""
    dtypes = getattr(X, "dtypes", [None]) if is_frame(X) else [getattr(X, "dtype", None)]
    narrow = all(isinstance(dtype, np.dtype) and dtype == np.float32 for dtype in dtypes)
    return Output(np.float32 if narrow else np.float64, (k,))
