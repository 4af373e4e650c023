"""Covariances, precisions and their factors, as matrices (k, d, d) or as diagonals (k, d)."""

import numpy as np

from gpuclust.mixture.moments import variances_of
from gpuclust.ops.host import one_blas_thread
from gpuclust.ops.sequential import are_definite

FORMS = ("covariances_", "precisions_cholesky_", "precisions_")
_ROUNDING = 1e-7


def as_covariances(form: np.ndarray, name: str) -> np.ndarray:
    if name == "covariances_":
        return require_definite(form, name)
    return inverted(form if name == "precisions_" else squared(form), name)


def squared(factors: np.ndarray) -> np.ndarray:
    if factors.ndim == 2:
        return factors**2
    with one_blas_thread():
        return factors @ factors.mT


def differ(given: np.ndarray, own: np.ndarray) -> bool:
    """By more than rounding on another machine, or to float32, would."""
    if own.ndim == 2:
        return not np.allclose(given, own, rtol=_ROUNDING, atol=0)
    return bool((np.abs(given - own) > _ROUNDING * np.abs(own).max(axis=2, keepdims=True)).any())


def require_definite(matrices: np.ndarray, name: str) -> np.ndarray:
    """Or their diagonals, if that is all there is."""
    sound = variances_of(matrices).min() > 0
    if sound and matrices.ndim == 3:
        scaled = matrices / _units(matrices)
        sound = np.allclose(scaled, scaled.mT, atol=1e-5) and are_definite(scaled).all()
    if not sound:
        raise ValueError(f"{name} must be symmetric and positive definite")
    return matrices


def inverted(precisions: np.ndarray, name: str) -> np.ndarray:
    require_definite(precisions, name)
    if precisions.ndim == 2:
        return 1 / precisions
    units = _units(precisions)
    with one_blas_thread():
        return np.linalg.inv(precisions / units) / units


def _units(matrices: np.ndarray) -> np.ndarray:
    roots = np.sqrt(variances_of(matrices))
    return roots[:, :, None] * roots[:, None, :]
