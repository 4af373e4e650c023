"""Tables to sample from, and estimates worked out directly."""

import numpy as np
import pandas as pd
from scipy.stats import binom


def mixed_frame(n, seed=0):
    """Numbers and categories, with blanks in both."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "income": rng.lognormal(size=n),
            "town": rng.choice(["Ulm", "Pau", "Ely", None], n, p=[0.5, 0.3, 0.1, 0.1]),
            "age": rng.normal(40, 10, n),
            "member": rng.random(n) < 0.3,
        }
    )
    frame.loc[::7, "age"] = np.nan
    return frame


def standardised(frame):
    """Z-scores with blanks at 0, and one-hot levels such that a mismatch is a distance of 1."""
    numbers = frame.select_dtypes("number")
    scores = ((numbers - numbers.mean()) / numbers.std(ddof=0)).fillna(0)
    levels = pd.get_dummies(frame.drop(columns=numbers.columns).astype(object), dummy_na=True)
    return np.hstack([scores.to_numpy(), levels.to_numpy(float) / np.sqrt(2)])


def errors_of_totals(X, probabilities, rows):
    return (X[rows] / probabilities[rows, None]).sum(axis=0) - X.sum(axis=0)


def draw_systematic(probabilities, rng):
    """Systematic sampling in random order: the given probabilities, a fixed size, no balance."""
    order = rng.permutation(len(probabilities))
    marks = rng.random() + np.arange(round(probabilities.sum()))
    return order[np.searchsorted(np.cumsum(probabilities[order]), marks)]


def assert_frequencies_match(draws, probabilities):
    """Each unit's count lies within its binomial range, and together they spread as they should."""
    counts = np.bincount(np.concatenate(draws), minlength=len(probabilities))
    low, high = binom.interval(1 - 1e-3 / len(probabilities), len(draws), probabilities)
    assert np.all((low <= counts) & (counts <= high))
    free = (probabilities > 0) & (probabilities < 1)
    expected = len(draws) * probabilities[free]
    squares = (counts[free] - expected) ** 2 / (expected * (1 - probabilities[free]))
    assert squares.mean() < 1 + 4 * np.sqrt(2 / free.sum())
