"""Whether a table is taken whole or in blocks."""

import math
from collections.abc import Callable
from functools import partial, wraps
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from gpuclust.data.arguments import as_row_weights
from gpuclust.data.arrays import is_dask
from gpuclust.data.mixed import is_frame
from gpuclust.estimator import device_after_fit, portable_state
from gpuclust.ops.choice import back_end
from gpuclust.ops.plan import EmSpace, Extent, Job, LloydSpace, Workspace
from gpuclust.rows.contract import Blocks, Output
from gpuclust.rows.host import HostBlocks

_SMALL = 1 << 16  # cells, below which the question costs more than it could save
_BYTES_PER_ROW = 64  # labels, bounds, weights and the costs of a few candidates, on the CPU
_ENCODED_BYTES_PER_CELL = 24  # numbers or codes, their sparse indicators, and a start's copy
_ONE_CLUSTER = LloydSpace(1)


def as_blocks(
    X: Any,
    sample_weight: Any,
    device: str,
    passes: int,
    encoded: bool = False,
    job: str = "k-means",
    workspace: Workspace = _ONE_CLUSTER,
) -> Blocks | None:
    """None, unless X is a Dask collection, or a host table that is too large to take whole.

    `passes` is the work for each cell, and `encoded` says that the host makes its own form of X.
    `job` names the trial on a new GPU, and `workspace` is what the work needs on any GPU.
    """
    if isinstance(X, Blocks):
        return X
    if is_dask(X):
        from gpuclust.rows.on_dask import DaskBlocks

        return DaskBlocks.of_collection(X, device, sample_weight)
    if _is_small(X, device):
        return None
    (n, d) = X.shape
    plain = isinstance(X, np.ndarray) and X.dtype in (np.float32, np.float64)
    size = n * d * (X.itemsize if plain else 8)
    in_place = plain and X.flags.c_contiguous
    copies = _ENCODED_BYTES_PER_CELL * n * d if encoded else 0 if in_place else 2 * size
    weights = as_row_weights(sample_weight, n)
    # Integers are converted on the GPU, and a mixture copies the rows that have weight.
    tables = 1 + (not plain) + (weights is not None and not weights.all())
    gpu_bytes = partial(_gpu_bytes, d, size // (n * d), tables, encoded, workspace)
    on_host = copies + n * _BYTES_PER_ROW
    on_gpu = gpu_bytes(n)
    with back_end(np.empty(0), "cpu") as host:
        free = host.free_memory()
    # Only a table that the host cannot take whole goes to a GPU in blocks under "auto".
    name = job if on_host >= 0.8 * free else None
    whole = Job(name, n, d, size // (n * d), n * d * passes, on_gpu)
    with back_end(np.empty(0), device, whole) as ops:
        room = ops.free_gpu_memory()
        if on_host < 0.8 * free and on_gpu < 0.8 * room:
            return None
    block_bytes = min(ops.block_bytes, min(free, room) / 16)
    step = max(int(block_bytes // (size / n + _BYTES_PER_ROW)), 1)
    while gpu_bytes(step) > room / 2 > gpu_bytes(1):
        step //= 2
    return HostBlocks.of_table(X, step, ops.name, weights, plain and not encoded)


def _gpu_bytes(
    d: int, itemsize: int, tables: int, encoded: bool, workspace: Workspace, n: int
) -> int:
    """Before the columns are known, each that is to be encoded counts as a number and as counts."""
    extent = Extent(n, d, itemsize)
    if encoded:
        extent = Extent(n, d, 8, levels=2 * d, entries=n * d, gaps=True)
    return tables * n * d * extent.itemsize + workspace(extent)


def blocks_after_fit(model: Any, X: Any, sample_weight: Any = None) -> Blocks | None:
    """For new rows. Dask's workers each find out for themselves whether they have the GPU."""
    check_is_fitted(model)
    device = getattr(model, "device", "auto")
    device = device if is_dask(X) else device_after_fit(device)
    k = _cluster_count(model)
    encoded = model.__sklearn_tags__().input_tags.allow_nan
    workspace = EmSpace(k) if _is_mixture(model) else LloydSpace(k)
    return as_blocks(X, sample_weight, device, k, encoded, workspace=workspace)


def on_block(model: Any, method: str, blocks: Blocks, **options: Any) -> Callable[..., Any]:
    """A method of a copy of the model, which has no labels to carry to each block."""
    shipped = object.__new__(type(model))
    vars(shipped).update(portable_state({n: v for n, v in vars(model).items() if n != "labels_"}))
    if hasattr(shipped, "device"):
        shipped.device = blocks.device
    return partial(_call_whole, shipped, method, **options)


def by_rows(output: Callable[[Any, Any], Output]) -> Callable[[Any], Any]:
    """Make a method that gives a result for each row of X take blocks too.

    `output` gets the model and X.
    """

    def decorate(method: Callable[[Any, Any], Any]) -> Any:
        @wraps(method)
        def streamed(self: Any, X: Any) -> Any:
            if (blocks := blocks_after_fit(self, X)) is None:
                return method(self, X)
            return blocks.joined(on_block(self, method.__name__, blocks), output(self, X))

        vars(streamed)["whole"] = method
        return streamed

    return decorate


def as_labels(model: Any, X: Any) -> Output:
    return Output(np.int32)


def as_indices(model: Any, X: Any) -> Output:
    return Output(np.int64)


def by_cluster(model: Any, X: Any) -> Output:
    """A number for each cluster, in the precision of X."""
    dtypes = list(X.dtypes) if is_frame(X) else [getattr(X, "dtype", None)]
    narrow = all(dtype == np.float32 for dtype in dtypes)
    return Output(np.float32 if narrow else np.float64, (_cluster_count(model),))


def _is_mixture(model: Any) -> bool:
    return hasattr(model, "weights_")


def _cluster_count(model: Any) -> int:
    """From attributes that users may edit, and that the model checks when it reads them."""
    parts: Any = model.weights_ if _is_mixture(model) else getattr(model, "cluster_centers_", None)
    shape = (len(parts),) if isinstance(parts, list | tuple) else np.shape(parts)
    return max(int(shape[0]), 1) if shape else int(getattr(model, "n_clusters_", 1))


def _is_small(X: Any, device: str) -> bool:
    """Or else of a kind that is always taken whole."""
    if not (is_frame(X) or (isinstance(X, np.ndarray) and X.ndim == 2)):
        return True
    return math.prod(X.shape) < (1 if str(device).startswith("cuda") else _SMALL)


def _call_whole(model: Any, method: str, *arguments: Any, **options: Any) -> Any:
    """Past `by_rows`, and past scikit-learn's wrapper that makes frames of results."""
    function = getattr(type(model), method)
    return getattr(function, "whole", function)(model, *arguments, **options)
