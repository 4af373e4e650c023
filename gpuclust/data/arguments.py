"""Checks of the arguments that many estimators share."""

from numbers import Integral
from typing import Any

import numpy as np

from gpuclust.data.arrays import as_source
from gpuclust.ops.transfer import to_numpy


def as_count(value: Any, name: str, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise ValueError(f"{name} must be a whole number, {least} or more, not {value!r}")
    return int(value)


def check_jobs(n_jobs: Any) -> None:
    """Other libraries' number of workers. Our threads follow `OMP_NUM_THREADS`."""
    if not (n_jobs is None or (isinstance(n_jobs, Integral) and n_jobs != 0)):
        raise ValueError(f"n_jobs must be None or a whole number other than 0, not {n_jobs!r}")


def as_flag(value: Any, name: str) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def as_cluster_count(n_clusters: Any, n: int) -> int:
    k = as_count(n_clusters, "n_clusters")
    if k > n:
        raise ValueError(f"n_clusters is {k}, but there are only {n} rows (n_samples={n})")
    return k


def as_generator(random_state: Any) -> np.random.Generator:
    """The one source of random numbers of a call. It is on the host, so all devices start alike."""
    if isinstance(random_state, np.random.RandomState):
        return np.random.default_rng(random_state.randint(2**31 - 1, size=4))
    try:
        return np.random.default_rng(random_state)
    except (TypeError, ValueError) as error:
        raise ValueError(
            "random_state must be None, a whole number that is not negative, a Generator or a "
            f"RandomState, not {random_state!r}"
        ) from error


def as_row_weights(sample_weight: Any, n: int, signed: bool = False) -> np.ndarray | None:
    """Float64 weights on the host, or None if there are none. `signed` ones may be negative."""
    if sample_weight is None:
        return None
    weights = to_numpy(as_source(sample_weight, "sample_weight").array).astype(np.float64)
    if weights.ndim == 0:
        weights = np.full(n, weights)
    if weights.shape != (n,):
        raise ValueError(f"sample_weight must have the shape ({n},), not {weights.shape}")
    faulty = np.flatnonzero(~np.isfinite(weights) | ((weights < 0) & (not signed)))
    if len(faulty):
        raise ValueError(f"sample_weight is {weights[faulty[0]]} at row {faulty[0]}")
    if not weights.any():
        raise ValueError("sample_weight must contain at least one non-zero number")
    return weights
