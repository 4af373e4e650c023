"""How each cluster differs from the whole table in one column, in the column's own units."""

import math
from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gpuclust.data.wording import shortened
from gpuclust.table.dates import date_text
from gpuclust.table.ordinal import Order, steps_of
from gpuclust.table.weights import group_medians

BLANK = "(blank)"
Trait = dict[str, Any]

_LISTED_LEVELS = 5
_PEAK = 0.8  # a large effect, by Cohen's convention
ABSENCE = 0.6  # what a cluster has says more than what it lacks


class Comparison(NamedTuple):
    """One column, for each of the first k clusters."""

    traits: list[Trait | None]  # None where a cluster has only blanks
    figures: dict[str, np.ndarray]  # named lines of k + 1 figures, the whole table's first
    oddness: np.ndarray  # (n,) how far each row is from what is usual in its cluster
    spares: list[Trait | None] | None = None  # what each has most, where its trait is a lack


def compare_numbers(
    name: Hashable,
    values: np.ndarray,
    labels: np.ndarray,
    k: int,
    weights: np.ndarray | None = None,
) -> Comparison:
    """The effect is the difference of the means, in standard deviations; a blank adds nothing."""
    exponent = int(np.frexp(np.nanmax(np.abs(values)))[1])  # sums cannot overflow
    values, blank = np.ldexp(values, -exponent), np.isnan(values)
    filled = values[~blank]
    own = None if weights is None else weights[~blank]
    centre = np.average(filled, weights=own)
    spread = np.sqrt(np.average((filled - centre) ** 2, weights=own)) if np.ptp(filled) else np.inf

    def sums(cells: np.ndarray) -> np.ndarray:
        return np.bincount(labels, cells if weights is None else cells * weights)

    sizes = np.bincount(labels, weights)
    counts = sums(~blank)
    effects = sums(np.where(blank, 0, values - centre)) / (sizes * spread)
    mostly_blank = counts < sizes / 2
    if weights is None:
        medians = pd.Series(values).groupby(labels).median().to_numpy()
        middle = np.median(filled)
    else:
        medians = group_medians(values, labels, weights)
        (middle,) = group_medians(values, np.zeros_like(labels), weights)
    oddness = np.where(blank, 0, np.abs(values - medians[labels]) / spread)
    oddness += 2.0 * (blank != mostly_blank[labels])
    with np.errstate(invalid="ignore"):
        means = sums(np.where(blank, 0, values)) / counts
    lines = {
        "median": np.ldexp(np.append(middle, medians[:k]), exponent),
        "mean": np.ldexp(np.append(centre, means[:k]), exponent),
    }

    def trait(cluster: int) -> Trait:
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


def compare_ranks(
    name: Hashable,
    ranks: np.ndarray,
    order: Order,
    labels: np.ndarray,
    k: int,
    weights: np.ndarray | None = None,
) -> Comparison:
    """As numbers, but told in the column's words: by the answers from some step up, or down.

    A cluster that keeps to one of the middle answers is told by that, as its mean says little.
    """
    as_numbers = compare_numbers(name, ranks, labels, k, weights)
    steps = steps_of(order)
    words = list(steps.values())
    codes = np.searchsorted(list(steps), ranks)  # a blank comes last
    counts = _level_counts(codes, len(words) + 1, labels, k, weights)[:, :-1]
    counts = np.vstack([counts.sum(axis=0), counts[:k]])
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), np.finfo(float).tiny)

    def trait(cluster: int, effect: float) -> Trait:
        gains = _cohens_h(shares[cluster + 1], shares[0])
        peak = int(gains.argmax())
        if 0 < peak < len(words) - 1 and gains[peak] > max(_PEAK, abs(effect)):
            share, whole = shares[[cluster + 1, 0], peak]
            text = _share_text(name, shortened(words[peak]), share, whole)
            return _trait(name, "share", words[peak], share, whole, gains[peak], text)
        way = -1 if effect > 0 else 1
        own, overall = np.minimum(shares[[cluster + 1, 0], ::way].cumsum(axis=1), 1)
        step = int(np.argmax((own - overall)[:-1])) if len(words) > 1 else 0
        word = words[::way][step]
        statistic = "at least" if effect > 0 else "at most"
        answers = shortened(word) + f" or {'higher' if effect > 0 else 'lower'}" * (step > 0)
        text = _share_text(name, answers, own[step], overall[step])
        return _trait(name, statistic, word, own[step], overall[step], effect, text)

    traits = [own and trait(i, own["effect"]) for i, own in enumerate(as_numbers.traits)]
    figures = {f"{name} = {word}": shares[:, level] for level, word in enumerate(words)}
    return Comparison(traits, figures, as_numbers.oddness)


def as_dates(comparison: Comparison) -> Comparison:
    """Of a column of days since 1970."""

    def dated(trait: Trait) -> Trait:
        days = (date_text(trait[key]) for key in ("value", "overall"))
        text = "{} {} {} against {}".format(trait["statistic"], shortened(trait["column"]), *days)
        return trait | {"text": text, "date": True}

    return comparison._replace(traits=[trait and dated(trait) for trait in comparison.traits])


def span_text(values: np.ndarray, are_dates: bool) -> str:
    ends = np.nanmin(values), np.nanmax(values)
    low, high = map(date_text, ends) if are_dates else _figures(*ends)
    return f"always {low}" if low == high else f"from {low} to {high}"


def compare_levels(
    name: Hashable,
    values: pd.Categorical,
    labels: np.ndarray,
    k: int,
    outcome: bool,
    weights: np.ndarray | None = None,
) -> Comparison:
    """The effect is Cohen's h. An outcome of two levels is always told by the rarer one."""
    words = [BLANK, *values.categories]
    codes = values.codes.astype(np.intp) + 1
    counts = _level_counts(codes, len(words), labels, k, weights)
    overall = counts.sum(axis=0) / counts.sum(axis=0).sum()
    shares = counts[:k] / counts[:k].sum(axis=1, keepdims=True)
    effects = _cohens_h(shares, overall)
    telling = np.maximum(effects, -ABSENCE * effects) + 1e-9 * shares
    chosen = telling.argmax(axis=1)
    most = (effects + 1e-9 * shares).argmax(axis=1)
    is_rate = outcome and len(words) == 3
    if is_rate:
        chosen[:] = 1 if overall[1] < overall[2] else 2

    def spelt(level: int) -> str:
        return shortened(words[level]) if level else "blank"

    def trait(cluster: int, level: int) -> Trait:
        share = shares[cluster, level]
        word = words[level]
        effect = effects[cluster, level]
        text = _share_text(name, spelt(level), share, overall[level])
        if effect < 0 and not is_rate:  # told by the other levels, and not by a share near 0
            others = [spelt(other) for other in np.flatnonzero(overall).tolist() if other != level]
            answers = " or ".join(others) if len(others) <= 2 else f"other than {spelt(level)}"
            text = _share_text(name, answers, 1 - share, 1 - overall[level])
        return _trait(name, "share", word if level else None, share, overall[level], effect, text)

    common = np.argsort(-overall, kind="stable")[: min(_LISTED_LEVELS, np.count_nonzero(overall))]
    figures = {
        f"{name} = {words[level]}": np.append(overall[level], shares[:, level])
        for level in dict.fromkeys([*common, *chosen])
    }
    oddness = codes != counts.argmax(axis=1)[np.minimum(labels, k)]
    spares = [None if own == chosen[i] else trait(i, own) for i, own in enumerate(most)]
    return Comparison([trait(*pair) for pair in enumerate(chosen)], figures, oddness, spares)


def _cohens_h(shares: np.ndarray, overall: np.ndarray) -> np.ndarray:
    return np.asarray(2 * (np.arcsin(np.sqrt(shares)) - np.arcsin(np.sqrt(overall))))


def _level_counts(
    codes: np.ndarray, width: int, labels: np.ndarray, k: int, weights: np.ndarray | None
) -> np.ndarray:
    """Of shape (k + 1, width): the clusters after the first k count as one."""
    cells = np.minimum(labels, k) * width + codes
    return np.bincount(cells, weights, (k + 1) * width).reshape(k + 1, width)


def _share_text(name: Hashable, answers: str, share: float, overall: float) -> str:
    own, whole = (percent(round(float(part), 9)) for part in (share, overall))
    return f"{shortened(name)} is {answers} for {own} against {whole}"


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
) -> Trait:
    return {
        "column": str(name),
        "statistic": statistic,
        "level": level,
        "value": float(value),
        "overall": float(overall),
        "effect": float(effect),
        "text": text,
    }
