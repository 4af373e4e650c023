"""Squared extrapolation (Varadhan and Roland, 2008), from the moments of three EM steps in a row.

Moments serve every family, and the M step turns any of them into valid parameters.
"""

from collections.abc import Sequence

import numpy as np

from gpuclust.mixture.family import Family
from gpuclust.mixture.moments import Moments, variances_of

_REACH = 0.9  # of the way to a limit, such as a probability of 0, from which EM would not return


def step_length(trail: Sequence[Moments]) -> float:
    """1 / (1 - rate), if the steps shrink at one rate. Lengths do not depend on units."""
    last = trail[-1]
    total = last.masses.sum()
    shares = last.weights[:, None]
    variances = np.abs(variances_of(last.spreads))
    variances = variances + 1e-3 * (shares * variances).sum(axis=0)
    scales = np.where(variances > 0, variances, np.inf) ** -0.5
    mean_units = np.sqrt(shares) * scales
    full = last.spreads.ndim == 3
    spread_units = mean_units[:, :, None] * scales[:, None, :] if full else mean_units * scales

    def coordinates(moments: Moments) -> np.ndarray:
        roots = (2 * np.sqrt(field / total) for field in (moments.masses, moments.tallies))
        means = (moments.means - last.means) * mean_units
        return np.concatenate([*roots, means, moments.spreads * spread_units], axis=None)

    first, second, third = map(coordinates, trail)
    speed = np.square(second - first).sum()
    bend = np.square(third - 2 * second + first).sum()
    return float(np.sqrt(speed / bend)) if bend > 0 else 1.0


def extrapolate(trail: Sequence[Moments], length: float, family: Family) -> Moments:
    """A length of 1 gives the last of the trail."""

    def ahead(field: str, low: np.ndarray | float, high: np.ndarray | float = np.inf) -> np.ndarray:
        start, middle, end = (getattr(moments, field) for moments in trail)
        step = middle - start
        value = start + 2 * length * step + length**2 * (end - middle - step)
        return np.clip(value, end + _REACH * (low - end), end + _REACH * (high - end))

    spreads = ahead("spreads", 0 if trail[0].spreads.ndim == 2 else -np.inf)
    means = ahead("means", *family.mean_limits())
    return Moments(ahead("masses", 0), trail[-1].present, means, spreads, ahead("tallies", 0))
