import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import brentq

from gpuclust.sampling import inclusion_probabilities, sample_rows
from tests.sampling.tables import mixed_frame, standardised


@pytest.mark.parametrize("n", [1, 7, 60, 179])
def test_probabilities_solve_the_defining_equation(n):
    sizes = np.random.default_rng(0).lognormal(0, 3, 200)
    sizes[::10] = 0
    factor = brentq(lambda z: np.minimum(z * sizes, 1).sum() - n, 0, 1e9, xtol=1e-300, maxiter=999)
    assert_allclose(inclusion_probabilities(sizes, n), np.minimum(factor * sizes, 1), rtol=1e-10)


@pytest.mark.parametrize(
    ("sizes", "n", "expected"),
    [
        ([5, 0, 1], 2, [1, 0, 1]),
        ([1e308] * 4, 2, [0.5] * 4),
        ([1e200, 1e-200, 3e-200], 2, [1, 0.25, 0.75]),
    ],
)
def test_extreme_sizes(sizes, n, expected):
    assert_allclose(inclusion_probabilities(sizes, n), expected)


def test_probabilities_are_of_the_inputs_kind(backend):
    sizes = backend.asarray(np.array([1.0, 3.0]))
    result = inclusion_probabilities(sizes, 1)
    assert type(result) is type(sizes)
    assert_allclose(backend.to_numpy(result), [0.25, 0.75])


@pytest.mark.parametrize(
    ("sizes", "n", "message"),
    [
        ([1, -2, 3], 1, "row 1 has -2"),
        ([1, 2, np.nan], 1, "row 2 has nan"),
        ([1, 0, 0], 2, "positive sizes, but there are 1"),
        ([], 1, "there are 0"),
        ([[1, 2]], 1, "one number for each unit"),
        ([1, 2], 1.5, "n must be a whole number"),
    ],
)
def test_bad_sizes_are_named(sizes, n, message):
    with pytest.raises(ValueError, match=message):
        inclusion_probabilities(sizes, n)


def test_distance_probabilities_equal_the_one_hot_formula():
    frame = mixed_frame(500)
    table = standardised(frame)
    squares = ((table - table.mean(axis=0)) ** 2).sum(axis=1)
    expected = 10 * (0.5 + squares / (2 * squares.mean())) / 500
    assert_allclose(sample_rows(frame, 10, random_state=0).probabilities, expected)


def test_pca_probabilities_follow_the_first_component():
    frame = mixed_frame(500)
    frame["spending"] = frame["income"] + np.random.default_rng(1).normal(size=500)
    table = standardised(frame)
    scores = np.linalg.svd(table - table.mean(axis=0), full_matrices=False)[0][:, 0]
    scores *= np.sign((scores**3).sum())
    sizes = 0.1 + (scores - scores.min()) / (scores - scores.min()).mean()
    found = sample_rows(frame, 10, probabilities="pca", random_state=0).probabilities
    assert_allclose(found, 10 * sizes / sizes.sum(), rtol=1e-5)


@pytest.mark.parametrize("rule", ["distance", "pca"])
@pytest.mark.parametrize(("unit", "offset"), [(1e-200, 0), (-1e200, 0), (1000, 1.7e9)])
def test_probabilities_ignore_offset_and_units(rule, unit, offset):
    frame = mixed_frame(300)
    moved = frame.assign(income=frame["income"] * unit + offset)
    first, second = (sample_rows(X, 20, probabilities=rule, random_state=0) for X in (frame, moved))
    assert_allclose(second.probabilities, first.probabilities, rtol=1e-5)
