"""The plane on which rows, and a mixture's components, are drawn."""

from typing import Any, NamedTuple

import numpy as np

from gpuclust.plot.canvas import literal, on_host


class Plane(NamedTuple):
    origin: np.ndarray  # (d,)
    axes: np.ndarray  # (d, 2); for one column the second is 0
    names: list[str]

    def project(self, rows: np.ndarray) -> np.ndarray:
        return (rows - self.origin) @ self.axes


def as_rows(X: Any) -> np.ndarray:
    try:
        rows = on_host(X, np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"X must hold only numbers, in a dense table ({error})") from None
    if rows.ndim == 1:
        rows = rows[:, None]
    if rows.ndim != 2 or not rows.size:
        raise ValueError(f"X must have rows and columns; its shape is {rows.shape}")
    if not np.isfinite(rows).all():
        row, column = np.argwhere(~np.isfinite(rows))[0]
        raise ValueError(f"X has {rows[row, column]} in row {row}, column {column}")
    return rows


def choose_plane(rows: np.ndarray, columns: Any = None) -> Plane:
    """The columns themselves if there are two or fewer, else two principal components."""
    d = rows.shape[1]
    if d <= 2:
        names = ["column 0", "column 1"] if columns is None else list(map(literal, columns))
        return Plane(np.zeros(d), np.eye(d, 2), names if d == 2 else [names[0], "row"])
    names = ["principal component 1", "principal component 2"]
    origin = rows.mean(axis=0)
    if not np.ptp(rows, axis=0).any():
        return Plane(origin, np.eye(d, 2), names)
    from sklearn.decomposition import PCA

    # Centred here because scikit-learn's covariance solver cancels badly on offset data.
    pca = PCA(2, copy=False, random_state=0).fit(rows - origin)
    shares = zip(names, pca.explained_variance_ratio_, strict=True)
    return Plane(
        origin, pca.components_.T, [f"{a} ({share:.0%} of variance)" for a, share in shares]
    )
