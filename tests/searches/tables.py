"""Tables that strain a filter by products, in any number of columns."""

import numpy as np

from tests import hard_inputs
from tests.hard_inputs import blobs


def _widened(X, d):
    """The columns repeated, with the rows of the copies shuffled within their sites."""
    rng = np.random.default_rng(0)
    sites = np.arange(len(X)).reshape(12, -1)
    copies = [X[rng.permuted(sites, axis=1).ravel()] for _ in range(-(-d // X.shape[1]))]
    return np.hstack(copies)[:, :d]


def _with_rows(X, rows):
    X[5 : 5 + len(rows)] = rows
    return X


def _with_codes(X):
    """Codes for a missing number, which leave the row's other numbers ordinary."""
    X[::7, 0] = 999_999
    X[::11, -1] = -1e15
    return X


def _scaled_rows(d, low, high):
    return blobs(300, d) * 2.0 ** np.random.default_rng(1).uniform(low, high, (300, 1))


STRAINING = {
    "blobs": lambda d: blobs(300, d),
    "gps": lambda d: _widened(hard_inputs.gps(), d),
    "timestamps": lambda d: _widened(hard_inputs.timestamps(), d),
    "two cities": lambda d: _widened(hard_inputs.two_cities(), d),
    "ties": lambda d: 1e6 + np.random.default_rng(0).integers(2, size=(300, d)),
    "tenths": lambda d: np.random.default_rng(0).integers(3, size=(300, d)) / 10,
    "three distinct rows": lambda d: blobs(3, d)[np.arange(300) % 3],
    "one huge outlier": lambda d: _with_rows(blobs(300, d), np.full((1, d), 1e12)),
    "a far group": lambda d: _with_rows(blobs(300, d), 1e5 + blobs(9, d)),
    "codes for blanks": lambda d: _with_codes(blobs(300, d)),
    "past float16's top": lambda d: _scaled_rows(d, -2, 30),
    "float16's subnormals": lambda d: _with_rows(blobs(300, d), 1e-6 * blobs(140, d, seed=1)),
    "squares that underflow": lambda d: _scaled_rows(d, -90, -55),
}
