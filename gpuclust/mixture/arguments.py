"""Checks of the mixtures' arguments."""

from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from gpuclust.data.arrays import as_at_the_fit, as_source
from gpuclust.ops.transfer import to_numpy

if TYPE_CHECKING:
    from gpuclust.mixture.gaussian import GaussianMixture
    from gpuclust.mixture.rates import LawMixture

_LEAST_START = 1e-3  # of an equal share: a weight that starts at 0 would stay there


def as_amount(value: Any, name: str) -> float:
    if isinstance(value, bool) or not (isinstance(value, Real) and 0 <= float(value) < np.inf):
        raise ValueError(f"{name} must be a number, 0 or more, not {value!r}")
    return float(value)


def as_parameter(value: Any, name: str, shape: tuple[int, ...]) -> np.ndarray:
    array = np.array(to_numpy(as_source(value, name).array), np.float64)
    if array.shape != shape:
        raise ValueError(f"{name} must have the shape {shape}, not {array.shape}")
    if not np.isfinite(array).all():
        raise ValueError(f"{name} contains NaN or infinity")
    return array


def as_given_means(model: "GaussianMixture | LawMixture") -> np.ndarray:
    """`means_init`. A frame is matched by name with the columns of the fit."""
    means = model.means_init
    names = list(getattr(model, "feature_names_in_", ()))
    if names and hasattr(means, "columns"):
        means = as_at_the_fit(as_source(means, "means_init"), names, len(names), "the fit").array
    return as_parameter(means, "means_init", (model.n_components, model.n_features_in_))


def as_mixing_weights(value: Any, k: int) -> np.ndarray:
    weights = as_parameter(value, "weights_init", (k,))
    if weights.min() < 0 or abs(weights.sum() - 1) > 1e-6:
        raise ValueError(f"weights_init must be shares that add up to 1, not {weights}")
    weights[weights == 0] = _LEAST_START / k
    return weights / weights.sum()


def as_labels(value: Any, k: int, n: int, weights: np.ndarray | None) -> np.ndarray:
    """Of the n rows that have weight, from those of all rows."""
    shape = (n,) if weights is None else weights.shape
    labels = as_parameter(value, "init_params, unless it is a name,", shape)
    if not np.isin(labels, np.arange(k)).all():
        raise ValueError(f"the labels in init_params must be whole numbers from 0 to {k - 1}")
    return (labels if weights is None else labels[weights > 0]).astype(np.int32)
