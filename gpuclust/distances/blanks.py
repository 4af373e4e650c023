"""The metrics that compare two rows on the columns in which neither is blank."""

from typing import Any

import numpy as np

from gpuclust.data.arguments import as_count
from gpuclust.data.arrays import as_source, require_width
from gpuclust.distances.catalogue import WITH_BLANKS
from gpuclust.ops.transfer import to_numpy


def read_rows_with_blanks(data: Any, name: str, metric: str, params: dict[str, Any]) -> np.ndarray:
    """A float64 copy. Every row has a distance to itself."""
    for key in params.keys() - {"min_periods"}:
        raise ValueError(f'{key} does not apply to metric="{metric}"')
    least = _least(params)
    if hasattr(data, "iloc") and hasattr(data, "notna") and data.isna().to_numpy().any():
        data = data.astype(object).where(data.notna(), np.nan)  # for pandas' own blank, NA
    source = as_source(data, name)
    source.require_rows(1)
    rows = np.array(to_numpy(source.array), np.float64, order="C")
    for row, column in np.argwhere(np.isinf(rows))[:1]:
        raise ValueError(f"{name} contains infinity at row {row}, column {source.column(column)}")
    faults = {
        f"has fewer than {least} numbers": (~np.isnan(rows)).sum(axis=1) < least,
        "is constant": np.fmin.reduce(rows, axis=1) == np.fmax.reduce(rows, axis=1),
    }
    for fault, faulty in faults.items():
        if faulty.any():
            raise ValueError(
                f"row {faulty.argmax()} of {name} {fault}, so it has no {metric} distance; "
                "leave out such rows"
            )
    return rows


def distances_with_blanks(
    left: list[np.ndarray], right: list[np.ndarray], metric: str, params: dict[str, Any]
) -> np.ndarray:
    from gpuclust.ops.correlation import pearson_distances, spearman_distances

    x = np.array(left, np.float64)
    y = np.array(right, np.float64)
    require_width(x.shape[1], y.shape[1], "X", f"the {metric} metric")
    distances = spearman_distances if WITH_BLANKS[metric] == "spearman" else pearson_distances
    return distances(x, y, _least(params))


def _least(params: dict[str, Any]) -> int:
    return max(2, as_count(params.get("min_periods", 1), "min_periods"))
