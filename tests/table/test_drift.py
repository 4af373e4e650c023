"""`predict` warns of rows that are unlike the fit's, and of no others."""

import re
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from gpuclust import TableClustering, load
from gpuclust.table import drift
from gpuclust.table.columns import Columns
from tests.persistence.cases import MIXED


def customers(seed, n, shares=(0.5, 0.3, 0.2)):
    rng = np.random.default_rng(seed)
    group = rng.choice(3, n, p=shares)
    return pd.DataFrame(
        {
            "age": rng.normal(25 + 20 * group, 3),
            "kg": rng.normal(60 + 15 * group, 4),
            "spent": np.where(rng.random(n) < 0.7, 0, rng.lognormal(3, 1, n)),
            "score": np.where(rng.random(n) < 0.2, np.nan, rng.normal(5 * group, 1)),
            "shop": rng.choice(["north", "south", "web"], n),
        }
    )


def fitted(frame, k=3, **options):
    with warnings.catch_warnings(action="ignore"):
        return TableClustering(k, **options).fit(frame)


def warnings_of(model, frame):
    with warnings.catch_warnings(record=True, action="always") as caught:
        model.predict(frame)
    return [str(warning.message) for warning in caught]


@pytest.fixture(scope="module")
def model():
    return fitted(customers(0, 600))


@pytest.mark.parametrize("method", ["kmeans", "kmodes", "gmm", "agglomerative"])
@pytest.mark.parametrize("n", [40, 400])
def test_fresh_rows_of_the_same_population_pass_quietly(method, n):
    model = fitted(customers(n, n), method=method)
    for seed, size in enumerate([1, 30, 100, 3000, 12_000]):
        assert warnings_of(model, customers(seed, size)) == []


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("width", [1, 3, 40])
def test_heavy_tails_and_many_columns_are_no_drift(seed, width):
    X = np.random.default_rng(seed).lognormal(0, seed / 2 + 0.1, (2200, width))
    assert warnings_of(fitted(X[:200], 4), X[200:]) == []


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"kg": lambda f: f.kg * 2.2}, r"in other units: 'kg' \(typically 1\d\d against [67]\d"),
        ({"spent": lambda f: f.spent / 100}, r"in other units: 'spent' \(typically 0\.\d+ against"),
        ({"score": np.nan}, r"blank than at the fit: 'score' \(wholly blank, against \d\d%"),
        ({"shop": lambda f: f.shop.where(f.index < 50)}, r"blank .*'shop' \(75% against 0%"),
        ({"shop": "web"}, r"other shares .*'shop' \('\w+' has \d+% against 3\d%"),
        ({"age": lambda f: f.age.mask(f.index < 30, 150)}, "far from every centre.*: 30 of 200"),
        ({"age": lambda f: f.age.mask(f.index < 1, 1e9)}, "far from every centre.*: 1 of 200"),
    ],
)
def test_a_change_is_named_but_not_in_a_tiny_batch(model, change, expected):
    frame = customers(1, 200).assign(**change)
    assert re.search(expected, "\n".join(warnings_of(model, frame)))
    assert warnings_of(model, frame[1:30]) == []


def counts_of(model, frame):
    return model._assign(Columns(frame))[1]


def test_shares_that_moved():
    model = fitted(customers(0, 600), ignore=["spent", "shop"])
    (text,) = warnings_of(model, customers(1, 2000, (0.3, 0.32, 0.38)))
    assert text.startswith("the clusters' shares have moved since the fit: cluster")
    assert text.count(" against ") == 2


def test_a_weighted_fit_expects_its_sample_or_the_population():
    sample = customers(0, 900, (0.1, 0.3, 0.6))
    weights = np.select([sample.age < 35, sample.age < 55], [5, 1], 1 / 3)
    model = TableClustering(3, ignore=["spent", "shop"]).fit(sample, sample_weight=weights)
    assert warnings_of(model, customers(1, 2000)) == []
    assert warnings_of(model, customers(1, 2000, (0.1, 0.3, 0.6))) == []
    assert "shares have moved" in warnings_of(model, customers(1, 2000, (0.3, 0.6, 0.1)))[-1]


def test_a_piece_counts_by_its_rows_and_not_by_its_sample(model, monkeypatch):
    monkeypatch.setattr(drift, "_SAMPLED_ROWS", 1000)
    usual = counts_of(model, customers(1, 9000))
    blank = counts_of(model, customers(2, 1000).assign(score=np.nan))
    dated = dict.fromkeys(customers(0, 1), False)
    sizes = model.summary_["sizes"]

    def lines(*pieces):
        tallies = [piece.tallies for piece in pieces]
        return drift.drift_warnings(model._baseline, tallies, dated, np.array(sizes))

    assert lines(usual, blank) == []
    assert "'score' (6" in lines(usual, *[blank] * 10)[0]


def test_a_model_of_format_1_has_nothing_to_compare_with():
    old = load(Path(__file__).parents[1] / "persistence/fixtures/v1/TableClustering.gpuclust")
    frame = pd.concat([MIXED] * 10)
    numbers = frame.select_dtypes(float)
    assert not numbers.empty
    assert warnings_of(old, frame.assign(**numbers * 1000)) == []
