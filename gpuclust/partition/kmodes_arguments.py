"""The arguments of the kmodes package, so that its programs run."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gpuclust.data.fitted import as_attribute
from gpuclust.data.mixed import Encoded, Layout
from gpuclust.ops.transfer import is_array, to_numpy

_OWN_COSTS = {"cat_dissim": "matching_dissim", "num_dissim": "euclidean_dissim"}


def as_dissimilarity(function: Any, argument: str) -> Callable[..., Any] | None:
    """None also for kmodes' default, which is the cost that our kernels have."""
    if not (function is None or callable(function)):
        raise ValueError(f"{argument} must be None or a function, not {function!r}")
    is_theirs = getattr(function, "__module__", None) == "kmodes.util.dissim"
    return None if is_theirs and function.__name__ == _OWN_COSTS[argument] else function


def is_pair(init: Any, k: int) -> bool:
    """Whether it is the numbers and the categories. Two flat arrays for k = 2 are two rows."""
    if not (isinstance(init, list | tuple) and len(init) == 2 and all(map(is_array, init))):
        return False
    return k != 2 or any(part.ndim == 2 for part in init)


def read_pair(init: Any, layout: Layout, order: list[int], k: int) -> Encoded:
    """The second array has the columns `order`, and numbers the sorted levels of each from 0."""
    numbers, given = (np.column_stack([to_numpy(part)]) for part in init)
    numbers = as_attribute(numbers, "init[0], the numbers,", (k, len(layout.numeric)))
    given = as_attribute(given, "init[1], the numbers of the levels,", (k, len(order)))
    codes = given[:, np.argsort(order)]
    for position, levels, own in zip(layout.categorical, layout.levels, codes.T, strict=True):
        if not np.isin(own, np.arange(len(levels))).all():
            raise ValueError(
                f"init[1] must number the sorted levels of column {layout.columns[position]!r} "
                f"from 0 to {len(levels) - 1}; or pass rows like those of X as init"
            )
    return Encoded(numbers, codes.astype(np.int32) + 1)
