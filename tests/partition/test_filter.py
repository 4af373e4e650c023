"""The CPU's search for the nearest centre, with and without its 16-bit stage."""

from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.spatial.distance import cdist

from gpuclust.kernels.cpu import bounded
from gpuclust.ops.cpu.partition import CpuBounds

ROWS = 4500  # more than one list


def uniform(rng, d, k):
    return rng.random((ROWS, d)), rng.random((k, d))


def bisectors(rng, d, k):
    """Nearly halfway between two centres, by amounts on both sides of each stage's error."""
    centres = rng.normal(size=(k, d))
    first = rng.integers(k - 1, size=ROWS)
    shares = 0.5 + rng.normal(size=(ROWS, 1)) * 10 ** rng.uniform(-6, 0, (ROWS, 1))
    shares[rng.random(ROWS) < 0.6] = 0.9  # or the 16-bit stage would give up
    return shares * centres[first] + (1 - shares) * centres[first + 1], centres


def all_lengths(rng, d, k):
    """From the origin, the centres' median, to far beyond them."""
    centres = rng.normal(size=(k, d))
    lengths = 10 ** rng.uniform(-32, 4, (ROWS, 1)) * (rng.random((ROWS, 1)) < 0.98)
    return rng.normal(size=(ROWS, d)) * lengths, centres - np.sort(centres, axis=0)[k // 2]


def one_column_each(rng, d, k):
    """The largest numbers that 16 bits have to hold."""
    return rng.normal(size=(ROWS, 1)) * np.eye(d)[rng.integers(d, size=ROWS)], np.eye(k, d)


def tight_and_far_apart(rng, d, k):
    X = rng.normal(size=(ROWS, d)) + 3e3 * rng.normal(size=(3, d))[rng.integers(3, size=ROWS)]
    return X, X[:k]


def equal_centres(rng, d, k):
    return rng.normal(size=(ROWS, d)), np.zeros((k, d))


KINDS = {
    kind.__name__: kind
    for kind in (
        uniform, bisectors, all_lengths, one_column_each, tight_and_far_apart, equal_centres
    )
}  # fmt: skip


class Table(SimpleNamespace):
    def __len__(self):
        return len(self.numbers)


def searched(X, centres, shorts):
    """The labels, and the margins in the units of X."""
    table = Table(numbers=X, peak=float(np.abs(X).max()), scales=np.ones(X.shape[1]), levels=())
    labels = np.zeros(len(X), np.int32)
    bounds = CpuBounds(table, centres)
    with mock.patch.object(bounded, "SHORTS_ARE_QUICK", shorts):
        bounds.relabel(centres, labels)
    return labels, bounds.margins / np.sqrt(bounds.factors[0])


@pytest.mark.parametrize("shorts", [True, False])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("kind", KINDS)
def test_labels_and_margins(kind, dtype, shorts):
    for seed, (d, k) in enumerate([(16, 32), (33, 35), (150, 130)]):
        X, centres = (a.astype(dtype) for a in KINDS[kind](np.random.default_rng(seed), d, k))
        labels, margins = searched(X, centres, shorts)
        distances = cdist(X, centres)
        least, second = np.sort(distances, axis=1)[:, :2].T
        is_clear = second - least > 1e-13 * second
        assert_array_equal(labels[is_clear], distances.argmin(axis=1)[is_clear])
        assert (distances[np.arange(ROWS), labels] <= least * (1 + 1e-13)).all()
        assert (margins <= second - least).all()


def test_the_16_bit_stage_decides_most_ordinary_rows():
    """Its margins are a little smaller than those of float32."""
    X, centres = uniform(np.random.default_rng(0), 64, 64)
    coarse, fine = (searched(X, centres, shorts)[1] for shorts in (True, False))
    assert np.mean(coarse < fine) > 0.9
    assert np.median(coarse / fine) > 0.95
