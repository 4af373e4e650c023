"""How each cluster differs from the whole table in one column, in the column's own units."""

import math
from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gpuclust.data.wording import shortened

BLANK = "(blank)"
_LISTED_LEVELS = 5
_ABSENCE = 0.6  # what a cluster has says more than what it lacks


class Comparison(NamedTuple):
    """One column, for each of the first k clusters."""

    traits: list[dict[str, Any] | None]  # None where a cluster has only blanks
    figures: dict[str, np.ndarray]  # named lines of k + 1 figures, the whole table's first
    oddness: np.ndarray  # (n,) how far each row is from what is usual in its cluster


def compare_numbers(name: Hashable, values: np.ndarray, labels: np.ndarray, k: int) -> Comparison:
    """The effect is the difference of the means, in standard deviations; a blank adds nothing."""
    exponent = int(np.frexp(np.nanmax(np.abs(values)))[1])  # sums cannot overflow
    values, blank = np.ldexp(values, -exponent), np.isnan(values)
    filled = values[~blank]
    centre = filled.mean()
    spread = filled.std() if np.ptp(filled) else np.inf
    sizes = np.bincount(labels)
    counts = np.bincount(labels, ~blank)
    effects = np.bincount(labels, np.where(blank, 0, values - centre)) / (sizes * spread)
    mostly_blank = counts < sizes / 2
    medians = pd.Series(values).groupby(labels).median().to_numpy()
    oddness = np.where(blank, 0, np.abs(values - medians[labels]) / spread)
    oddness += 2.0 * (blank != mostly_blank[labels])
    with np.errstate(invalid="ignore"):
        means = np.bincount(labels, np.where(blank, 0, values)) / counts
    lines = {
        "median": np.ldexp(np.append(np.median(filled), medians[:k]), exponent),
        "mean": np.ldexp(np.append(centre, means[:k]), exponent),
    }

    def trait(cluster: int) -> dict[str, Any]:
        # Where most rows share one value, medians hide a difference that means show.
        by_median, by_mean = (line[cluster + 1] - line[0] for line in lines.values())
        statistic = "median" if by_median * np.sign(by_mean) >= abs(by_mean) / 4 else "mean"
        value, overall = lines[statistic][[cluster + 1, 0]]
        text = "{} {} {} against {}".format(statistic, shortened(name), *_figures(value, overall))
        if mostly_blank[cluster]:
            text += f", but {percent(1 - counts[cluster] / sizes[cluster])} are blank"
        return _trait(name, statistic, None, value, overall, effects[cluster], text)

    traits = [trait(cluster) if counts[cluster] else None for cluster in range(k)]
    return Comparison(traits, {f"{word} {name}": line for word, line in lines.items()}, oddness)


def span_text(values: np.ndarray) -> str:
    low, high = _figures(np.nanmin(values), np.nanmax(values))
    return f"always {low}" if low == high else f"from {low} to {high}"


def compare_levels(
    name: Hashable, values: pd.Categorical, labels: np.ndarray, k: int, outcome: bool
) -> Comparison:
    """The effect is Cohen's h. An outcome of two levels is always told by the rarer one."""
    words = [BLANK, *values.categories]
    codes = values.codes.astype(np.intp) + 1
    groups = np.minimum(labels, k)  # the clusters after the first k, as one
    counts = np.bincount(groups * len(words) + codes, minlength=(k + 1) * len(words))
    counts = counts.reshape(k + 1, len(words))
    overall = counts.sum(axis=0) / len(codes)
    shares = counts[:k] / counts[:k].sum(axis=1, keepdims=True)
    effects = 2 * (np.arcsin(np.sqrt(shares)) - np.arcsin(np.sqrt(overall)))
    telling = np.maximum(effects, -_ABSENCE * effects) + 1e-9 * shares
    chosen = telling.argmax(axis=1)
    if outcome and len(words) == 3:
        chosen[:] = 1 if overall[1] < overall[2] else 2

    def trait(cluster: int, level: int) -> dict[str, Any]:
        share = shares[cluster, level]
        word = words[level]
        text = (
            f"{percent(share)} {shortened(name)} = {shortened(word)} "
            f"against {percent(overall[level])}"
        )
        effect = effects[cluster, level]
        return _trait(name, "share", word if level else None, share, overall[level], effect, text)

    common = np.argsort(-overall, kind="stable")[: min(_LISTED_LEVELS, np.count_nonzero(overall))]
    figures = {
        f"{name} = {words[level]}": np.append(overall[level], shares[:, level])
        for level in dict.fromkeys([*common, *chosen])
    }
    oddness = codes != counts.argmax(axis=1)[groups]
    return Comparison([trait(*pair) for pair in enumerate(chosen)], figures, oddness)


def percent(share: float) -> str:
    """Never 0% for some, nor 100% for nearly all."""
    if 0 < share < 0.0005 or 0.9995 <= share < 1:
        return "under 0.1%" if share < 0.5 else "over 99.9%"
    return f"{share:.1%}" if 0 < share < 0.0095 or 0.9945 < share < 1 else f"{share:.0%}"


def figure(value: float, digits: int = 3) -> str:
    """At least so many significant digits, and every digit before the point."""
    if not value or not 1e-4 <= abs(value) < 1e15:
        return f"{value + 0.0:.{digits}g}"
    decimals = max(0, digits - 1 - math.floor(math.log10(abs(value))))
    text = f"{value:{',' * int(abs(value) >= 10_000)}.{decimals}f}"
    return text.rstrip("0").rstrip(".") if decimals else text


def _figures(value: float, overall: float) -> tuple[str, str]:
    """With the digits that it takes to tell them apart."""
    digits = next((d for d in range(3, 16) if figure(value, d) != figure(overall, d)), 3)
    return figure(value, digits), figure(overall, digits)


def _trait(
    name: Hashable,
    statistic: str,
    level: str | None,
    value: float,
    overall: float,
    effect: float,
    text: str,
) -> dict[str, Any]:
    return {
        "column": str(name),
        "statistic": statistic,
        "level": level,
        "value": float(value),
        "overall": float(overall),
        "effect": float(effect),
        "text": text,
    }
