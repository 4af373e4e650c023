"""Columns that are nearly numbers get a role, the same in every kind of table, and one line."""

import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from gpuclust import read_table
from gpuclust.io.reading import load_table
from gpuclust.table.columns import Columns
from gpuclust.table.options import Options
from gpuclust.table.roles import assign_roles
from tests.io.sheets import as_csv, as_xlsx

rng = np.random.default_rng(0)
WHOLE = rng.integers(5, 9000, 60) * 3
HALVES = WHOLE / 2


@pytest.fixture(params=["csv", "xlsx", "parquet", "frame", "frame of a file"])
def judge(request, tmp_path):
    """The role of a column of these cells, and the note on it."""

    def judge(cells, **options):
        frame = pd.DataFrame({"id": [f"r{i}" for i in range(len(cells))], "x": cells})
        frame["y"] = np.arange(len(cells)) % 7
        rows = [list(frame.columns), *frame.to_numpy().tolist()]
        path = tmp_path / "table"
        if request.param == "parquet":
            pl.DataFrame(frame.to_dict("list")).write_parquet(path)
        else:
            path.write_bytes((as_xlsx if request.param == "xlsx" else as_csv)(rows))
        with warnings.catch_warnings(action="ignore"):
            readers = {"frame": lambda _: frame, "frame of a file": read_table}
            table = Columns(readers.get(request.param, load_table)(path))
        return assign_roles(table, Options(**options))["x"], table.notes.get("x")

    return judge


def with_cells(cells, odd):
    return [odd.get(row, str(cell)) for row, cell in enumerate(cells)]


@pytest.mark.parametrize(
    ("spell", "values", "said"),
    [
        ("{}%".format, WHOLE, "without '%'"),
        ("${:,}".format, WHOLE, "without '$', with ',' for thousands"),
        ("{} kg".format, HALVES, "without 'kg'"),
        ("{}km/h".format, HALVES, "without 'km/h'"),
        (lambda x: f"{x} €".replace(".", ","), HALVES, "without '€'"),
        (lambda x: f"(£{-x})" if x < 0 else f"£{x}", HALVES - 5000, "without '£'"),
        ("{:,}".format, WHOLE, "with ',' for thousands"),
        (lambda x: f"{x:,}".replace(",", "."), WHOLE, "with '.' for thousands"),
        (lambda x: f"{x:,} m²".replace(",", "."), WHOLE, "with '.' for thousands"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_numbers_with_one_symbol_or_unit(judge, spell, values, said):
    column, note = judge(list(map(spell, values)))
    assert column.role == "numeric"
    assert_array_equal(column.values, values)
    assert said in note


@pytest.mark.parametrize("unit", ["", " kg"])
def test_a_few_words_are_blanks(judge, unit):
    odd = {3: "**", 9: ":", 20: "Unknown", 21: "Unknown", 40: "12 lb"}
    column, note = judge(with_cells([f"{x}{unit}" for x in HALVES], odd))
    assert column.role == "numeric"
    assert_array_equal(column.values, np.where(np.isin(range(60), list(odd)), np.nan, HALVES))
    assert "blanks for other text, such as '**' at " in note


@pytest.mark.parametrize(
    ("cells", "role"),
    [
        (with_cells(WHOLE, {4: "B/7 2210", 30: "PC 17599"}), "left out"),
        ([f"{x} {'lb' if i % 3 else 'kg'}" for i, x in enumerate(HALVES)], "left out"),
        (["1", "2", "3", "1,2,3", "2"] * 12, "categorical"),
        (["0", "1", "2", "0", "1", "3+"] * 10, "categorical"),
    ],
    ids=["codes", "two units", "lists", "an open class"],
)
def test_other_text_among_numbers_is_no_blank(judge, cells, role):
    column, note = judge(cells)
    assert column.role == role
    if role == "left out":
        assert "is left out, since it mixes numbers with text" in note


def test_numbers_outnumbered_by_a_placeholder_are_still_no_categories(judge):
    cells = [*map(str, HALVES[:25]), *["-"] * 35]
    assert judge(cells)[0][:2] == ("left out", "numbers in under half of the cells")
    assert_array_equal(judge(cells, describe="x")[0].values[:25], HALVES[:25])


@pytest.mark.parametrize(
    "cells",
    [["1st", "2nd", "3rd"], ["A11", "A12", "A13"], ["01234", "80331", "04109"], ["0-9", "10-19"]],
    ids=str,
)
def test_levels_with_digits_stay_categories(judge, cells):
    column, note = judge(cells * 10)
    assert (column.role, note) == ("categorical", None)


def test_asking_for_numbers_drops_any_symbol(judge):
    cells = ["$1,234.50", "12%", "(5)", "7-", "007", "", "none yet", " 3 €", "#REF!"]
    column, note = judge(cells, numeric="x")
    assert_array_equal(column.values, [1234.5, 12, -5, -7, 7, np.nan, np.nan, 3, np.nan])
    assert "'none yet'" in note
