"""From a mixture's public attributes, which users may edit, back to its components."""

import math
from typing import Any

import numpy as np

from gpuclust.data.fitted import Shape, as_attribute
from gpuclust.mixture.family import Components
from gpuclust.mixture.independent import Independent
from gpuclust.mixture.laws import LEAST_CHANCE

_ROUNDING = 1e-6  # of a sum of shares


def as_floats(value: Any, name: str, shape: Shape, fitted: np.ndarray | None = None) -> np.ndarray:
    """A copy. A library without float64, as JAX is by default, has only rounded the `fitted`."""
    array = as_attribute(value, name, shape, math.inf)
    with np.errstate(over="ignore"):
        if fitted is not None and np.array_equal(array, fitted.astype(array.dtype)):
            array = fitted
    return np.array(array, np.float64, order="C")


def with_weights(fitted: Components, value: Any) -> Components:
    """If their number has changed, the family has to replace the other fields that it uses."""
    weights = as_floats(value, "weights_", (None,), fitted.weights)
    if weights.min() <= 0:
        raise ValueError(
            "weights_ must be above 0; to drop a component, delete it from every attribute"
        )
    if abs(weights.sum() - 1) > _ROUNDING:
        weights /= weights.sum()
    if len(weights) != len(fitted.weights):
        fitted = Components._make(field.take([0] * len(weights), axis=0) for field in fitted)
    return fitted._replace(weights=weights)


def as_chances(value: Any, name: str, shape: Shape) -> np.ndarray:
    """Each row is a distribution. As in a fit, nothing is wholly ruled out."""
    chances = as_floats(value, name, shape)
    slack = _ROUNDING + LEAST_CHANCE * chances.shape[-1]
    if chances.size and (chances.min() < 0 or np.abs(chances.sum(axis=-1) - 1).max() > slack):
        raise ValueError(f"each row of {name} must be shares that add up to 1")
    return np.maximum(chances, LEAST_CHANCE)


def with_moments(
    components: Components, family: Independent, means: np.ndarray, variances: np.ndarray
) -> Components:
    """Both arrays are raised, in place, to the floors of the fit."""
    for law, own in family.by_law():
        low, high = law.limits
        if means[:, own].min() < low or means[:, own].max() > high:
            raise ValueError(f"means_ must be between {low} and {high} for {law.holds}")
        bounded = law.bounded(means[:, own], variances[:, own], family.floors[own])
        means[:, own], variances[:, own] = bounded
    return components._replace(means=means, spreads=variances)
