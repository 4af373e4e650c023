import numpy as np
import pandas as pd
import pytest

from gpuclust.table import roles
from gpuclust.table.cautions import cautions
from gpuclust.table.columns import Columns
from gpuclust.table.options import Options

N = 200
rng = np.random.default_rng(0)
NOISE = rng.normal(size=N)


def assigned(columns, **options):
    table = Columns(pd.DataFrame({"noise": NOISE, **columns}))
    return table, roles.assign_roles(table, Options(**options))


def role_of(values, name="x", **options):
    return assigned({name: values}, **options)[1][name]


def warned(columns, scale="standard", **options):
    return cautions(*assigned(columns, **options), Options(scale=scale, **options))


@pytest.mark.parametrize(
    ("values", "role", "reason"),
    [
        (rng.integers(18, 90, N), "numeric", "numbers"),
        (np.sort(rng.choice(10**6, N, replace=False)), "numeric", "numbers"),  # sorted amounts
        ([f"{x:.2f}" for x in NOISE[1:]] + [" "], "numeric", "numbers"),
        (rng.choice([1.0, 2.0, np.nan], N), "categorical", "two values"),
        (rng.random(N) < 0.5, "categorical", "2 levels"),
        (rng.choice(["NA", "None", "DE"], N), "categorical", "3 levels"),
        (pd.Categorical(rng.integers(5, size=N), categories=range(9)), "categorical", "5 levels"),
        ([f"{i % 30:05}" for i in range(N)], "categorical", "30 levels"),
        (["yes"] * 150 + [None] * 50, "categorical", "1 level"),
        (np.full(N, 7), "left out", "constant"),
        (["a"] * N, "left out", "constant"),
        ([None] * N, "left out", "all blank"),
        (np.where(np.arange(N) < 101, np.nan, NOISE), "left out", "over half blank"),
        (np.arange(N), "left out", "identifiers"),
        (rng.choice(3 * N, N, replace=False) + 10**6, "left out", "identifiers"),
        ([f"C{i}" for i in range(N)], "left out", "identifiers or names"),
        ([f"the parcel came {i} days late" for i in range(N)], "left out", "free text"),
        (pd.date_range("2020-01-01", periods=N), "left out", "dates"),
        ([f"2021-03-{i % 9 + 1:02} 10:00:00" for i in range(N)], "left out", "dates"),
        ([f"{i % 9 + 1}/3/2021" for i in range(N)], "left out", "dates"),
        ([[i] for i in range(N)], "left out", "lists"),
    ],
)
def test_a_column_gets_a_role_and_a_reason(values, role, reason):
    found = role_of(values)
    assert found.role == role
    assert found.reason.startswith(reason)


def test_names_mark_codes():
    few, many = rng.integers(5, size=N), rng.integers(10**6, size=N)
    assert role_of(few, "store_id").role == "categorical"
    assert role_of(many, "CustomerID").role == "left out"
    assert role_of(many, "paid").role == "numeric"


def test_every_role_can_be_overruled():
    assert role_of(np.arange(N), numeric="X").role == "numeric"
    assert role_of(np.arange(N) % 5, categorical=["x"]).role == "categorical"
    assert role_of(NOISE, ignore="x").role == "left out"
    outcome = role_of(np.arange(N) % 5, describe="x", categorical="x")
    assert (outcome.role, list(outcome.values.categories)) == ("described", list("01234"))
    assert role_of(np.where(NOISE > 1, NOISE, np.nan), describe="x").role == "described"


def test_numbers_never_become_categories_in_silence():
    cells = [f"{x:.2f}" for x in NOISE]
    cells[7] = "#DIV/0!"
    for options in {}, {"numeric": "x"}:
        table, found = assigned({"x": cells}, **options)
        assert "'#DIV/0!' at row 7" in table.notes["x"]
        np.testing.assert_array_equal(np.flatnonzero(np.isnan(found["x"].values)), [7])


def test_limits_are_checked(monkeypatch):
    for limit, what in (("MOST_LEVELS", "200 levels"), ("MOST_ROWS", "200 rows")):
        monkeypatch.setattr(roles, limit, 100)
        with pytest.raises(ValueError, match=f"{what}; the limit is 100"):
            role_of(np.arange(N), categorical="x")


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (np.where(np.arange(N) < 192, 999, np.arange(N) - 190), "'x' (999 in 96% of rows)"),
        (np.where(np.arange(N) < 100, -1, np.arange(N) // 2), "'x' (-1 in 50% of rows)"),
        (np.exp(3 * NOISE[::-1]), "heavy skew in: 'x'; scale='rank'"),
        (32 - 1.8 * NOISE, "'x' follows 'noise'"),
        (rng.choice(["Paris", "paris", "Rome"], N), "'Paris' and 'paris' in 'x'"),
        (np.resize([">50K", ">50K.", "low"], N), "'>50K' and '>50K.' in 'x'"),
        (np.resize(["Le Mans", "Le  Mans", "Pau"], N), "'Le  Mans' and 'Le Mans' in 'x'"),
        (np.resize(["Ulm", "\uff35lm", "Pau"], N), "'Ulm' and '\uff35lm' in 'x'"),
        (rng.integers(1, 5, N), "'x'; if they are codes, use categorical"),
    ],
)
def test_what_would_mislead_gets_a_warning(values, message):
    assert any(message in text for text in warned({"x": values}))


def test_ordinary_columns_get_no_warning():
    ages = np.append(rng.integers(18, 99, N - 2), [99, 99])
    assert warned({"age": ages, "town": rng.choice(["Ulm", "Pau"], N)}) == []
    assert warned({"x": np.exp(3 * NOISE[::-1])}, scale="rank") == []


def test_a_row_of_blanks_gets_a_warning():
    (text,) = warned({"x": np.where(np.arange(N) == 3, np.nan, NOISE)}, ignore="noise")
    assert "blank in every clustered column: row 3;" in text
