import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import pdist
from scipy.stats import rankdata, zscore

from gpuclust.table.features import learn_encoding
from gpuclust.table.methods import CODES, MATRIX, MIXED, PRESENCE


def encoded(form, scale="standard", **columns):
    return learn_encoding(columns, form, scale).encode(columns)


@pytest.mark.parametrize(("unit", "offset"), [(1, 0), (1e200, 0), (1e-200, 0), (1, 1.7e9)])
def test_standard_scale_ignores_units_and_offset(unit, offset):
    x = np.array([1.0, 2, 6])
    np.testing.assert_allclose(encoded(MATRIX, x=x * unit + offset)[:, 0], zscore(x), rtol=1e-9)


def test_rank_scale_gives_standardised_mid_ranks():
    x = np.random.default_rng(0).poisson(2, 100) ** 5.0
    np.testing.assert_allclose(encoded(MATRIX, "rank", x=x)[:, 0], zscore(rankdata(x)))


@pytest.mark.parametrize(("form", "blank"), [(MATRIX, 3), (MIXED, np.nan), (PRESENCE, 0)])
def test_a_blank_number(form, blank):
    X = encoded(form, "none", x=np.array([1, np.nan, 5]))
    np.testing.assert_array_equal(X[:, 0], [1, blank, 5])


def test_squared_distances_in_a_matrix_count_differing_categories():
    rng = np.random.default_rng(0)
    codes = np.column_stack(
        [rng.integers(low, high, 40) for low, high in [(0, 2), (-1, 1), (-1, 4)]]
    )
    columns = {
        name: pd.Categorical.from_codes(own, list("pqrs")[: own.max() + 1])
        for name, own in zip("abc", codes.T, strict=True)
    }
    distances = pdist(encoded(MATRIX, **columns), "sqeuclidean")
    np.testing.assert_allclose(distances, 3 * pdist(codes, "hamming"))


@pytest.mark.parametrize("levels", ["ab", "abc"])
def test_an_unseen_level_is_equally_far_from_all(levels):
    known, new = {"x": pd.Categorical(list(levels))}, {"x": pd.Categorical(["z"])}
    encoding = learn_encoding(known, MATRIX, "standard")
    distances = np.linalg.norm(encoding.encode(known) - encoding.encode(new), axis=1)
    assert distances.min() == distances.max() > 0
    assert encoding.unseen(new) == {"x": 1}


def test_flags_are_present_or_absent():
    X = encoded(PRESENCE, "none", flag=pd.Categorical(["yes", "no", None]))
    np.testing.assert_array_equal(X, [[1], [0], [0]])


def test_numbers_become_codes_by_value_or_by_fifths():
    X = encoded(CODES, many=np.arange(100.0) ** 3, few=np.arange(100.0) % 4 * 10)
    np.testing.assert_array_equal(X, np.column_stack([np.arange(100) // 20, np.arange(100) % 4]))
