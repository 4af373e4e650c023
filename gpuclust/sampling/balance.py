"""How well a weighted sample reproduces the totals of its table."""

import numpy as np
import pandas as pd

from gpuclust.sampling.population import Population

_BLANK = "(missing)"


def balance_report(
    population: Population,
    rows: np.ndarray,
    weights: np.ndarray,
    size: int,
    level_counts: list[np.ndarray],
) -> pd.DataFrame:
    """A line for each numeric column and each level that occurs, in the order of the columns.

    `size` and `level_counts` are of the whole table, of which `population` may be a part.
    """
    layout = population.layout
    parts = {}
    for c, position in enumerate(layout.numeric):
        mean = population.moments.means[c]
        deviations = np.nan_to_num(population.numbers[rows, c].astype(np.float64) - mean)
        estimate = mean * weights.sum() + (deviations * weights).sum()
        parts[position] = np.array([None]), np.array([mean * size]), np.array([estimate])
    for position, levels, counts, estimates in zip(
        layout.categorical,
        layout.levels,
        level_counts,
        population.level_totals(weights, rows),
        strict=True,
    ):
        names = np.append(np.array([_BLANK], object), levels.to_numpy(object))
        parts[position] = names[counts > 0], counts[counts > 0], estimates[counts > 0]

    ordered = [parts[position] for position in sorted(parts)]
    level, total, estimated = (np.concatenate(field) for field in zip(*ordered, strict=True))
    return pd.DataFrame(
        {
            "column": pd.Series(layout.columns).repeat([len(part[0]) for part in ordered]).array,
            "level": pd.Series(level, dtype=object),
            "total": total.astype(np.float64),
            "estimate": estimated,
            "error": estimated - total,
        }
    )
