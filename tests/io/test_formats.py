"""Workbooks, Parquet, NumPy files, encodings, standard input and the limits."""

import datetime as dt
import decimal
import gzip
import io
import random
import sys
from types import SimpleNamespace

import numpy as np
import pandas as pd
import polars as pl
import psutil
import pytest
import xlsxwriter

from gpuclust import read_table
from gpuclust.io.cells.store import CellStore
from gpuclust.io.reading import load_table
from tests.io.sheets import as_csv, as_xlsx

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

ROWS = [["town", "x"], ["Zürich", 1.5], ["Bern", 2.0], ["Basel", 7.0]]
EXPECTED = pd.DataFrame(ROWS[1:], columns=ROWS[0])


def as_parquet(columns):
    data = io.BytesIO()
    pl.DataFrame(columns).write_parquet(data)
    return data.getvalue()


def as_npy(array):
    data = io.BytesIO()
    np.save(data, array)
    return data.getvalue()


FORMATS = {
    "t.csv": as_csv(ROWS),
    "t.csv.gz": gzip.compress(as_csv(ROWS)),
    "t.xlsx": as_xlsx(ROWS),
    "t.parquet": as_parquet(EXPECTED.to_dict("list")),
    "t.npy": as_npy(np.array(list(map(tuple, ROWS[1:])), [("town", "U9"), ("x", ">f8")])),
}


@pytest.mark.parametrize("name", FORMATS)
def test_each_format_from_a_file_and_from_standard_input(read, name, monkeypatch):
    pd.testing.assert_frame_equal(read(FORMATS[name], f"k=[1]{name}"), EXPECTED)
    monkeypatch.setattr(sys, "stdin", SimpleNamespace(buffer=io.BytesIO(FORMATS[name])))
    pd.testing.assert_frame_equal(read_table("-"), EXPECTED)


@pytest.mark.parametrize("name", ["t.xlsx", "t.parquet", "t.npy"])
@pytest.mark.filterwarnings("ignore")
def test_damaged_files_give_a_table_or_a_value_error(read, name):
    rng, refused = random.Random(0), 0
    for _ in range(25):
        data = bytearray(FORMATS[name])
        at = rng.randrange(len(data))
        data[at : at + rng.choice([1, 1, 9, 10_000])] = rng.randbytes(1)
        try:
            read(bytes(data), name)
        except ValueError as error:
            refused += name in str(error)
    assert refused >= 5


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_other_encodings_are_read_when_named(read, encoding):
    content = as_csv(ROWS).decode().encode(encoding)
    with pytest.raises(ValueError, match=f"is not UTF-8 text.*--encoding {encoding}"):
        read(content)
    pd.testing.assert_frame_equal(read(content, encoding=encoding), EXPECTED)
    with pytest.raises(ValueError, match="'klingon' is not a known encoding"):
        read(content, encoding="klingon")


def test_the_largest_visible_sheet_is_read_unless_another_is_named(read):
    sheets = {"Notes": [["n"], *[[]] * 50, [4]], "Data": ROWS, "Old": [*ROWS, ["Thun", 3]], "E": []}
    book = as_xlsx(hidden=["Old"], **sheets)
    with pytest.warns(UserWarning, match="'Data' is the largest.*--sheet chooses 'Notes'$"):
        pd.testing.assert_frame_equal(read(book, "t.xlsx"), EXPECTED)
    assert len(read(book, "t.xlsx", sheet="old")) == 4
    with pytest.raises(ValueError, match="no sheet 'X'; --sheet chooses 'Notes' or 'Data'"):
        read(book, "t.xlsx", sheet="X")


def test_a_sheets_dates_and_flags_keep_their_types(read):
    frame = read(as_xlsx([["d", "b", "x"], [dt.date(2024, 2, 29), True, 1.234], ["", False, 2]]))
    assert frame["d"].tolist() == [pd.Timestamp("2024-02-29"), pd.NaT]
    assert frame["b"].tolist() == [True, False]
    assert frame["x"].tolist() == [1.234, 2]


def test_a_sheets_own_numbers_ignore_the_decimal_mark(read):
    book = as_xlsx([["x", "y"], [1.234, 1.234], [2.345, "2,5"], [7, 3]])
    assert read(book, decimal=",").to_numpy().tolist() == [[1.234, 1.234], [2.345, 2.5], [7, 3]]


def test_a_formula_without_a_result_is_not_a_blank(read):
    with pytest.warns(UserWarning, match="row 5 has '#UNCALCULATED!'"):
        read(as_xlsx([*ROWS, ["Thun", "=B2+B3"]]))


def test_a_stray_cell_far_out_is_refused_before_it_is_read(read, monkeypatch):
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=10**9))
    data = io.BytesIO()
    with xlsxwriter.Workbook(data, {"in_memory": True}) as book:
        sheet = book.add_worksheet()
        sheet.write("A1", "x")
        sheet.write("ALL60000", "oops")
    with pytest.raises(MemoryError, match="reach as far as ALL60000"):
        read(data.getvalue(), "t.xlsx")


def test_parquet_types(read):
    moment = dt.datetime(2024, 1, 2, 3, tzinfo=dt.UTC)
    columns = {
        'a"; DROP TABLE cells; --': pl.Series([1, 2], dtype=pl.Int8),
        "gaps": [1, None],
        "single": pl.Series([0.5, None], dtype=pl.Float32),
        "money": [decimal.Decimal("1.25"), None],
        "flag": [True, None],
        "day": [dt.date(2024, 1, 2), None],
        "moment": [moment, moment],
        "zip": ["007", None],
        "level": pl.Series(["a", "b"], dtype=pl.Categorical),
        "list": [[1, 2], []],
    }
    frame = read(as_parquet(columns), "t.parquet")
    assert list(frame.columns) == list(columns)
    day, hour = pd.Timestamp("2024-01-02"), pd.Timestamp("2024-01-02 03:00")
    assert frame.iloc[0].tolist() == [1, 1, 0.5, 1.25, True, day, hour, "007", "a", "[1, 2]"]
    assert frame.iloc[1].isna().tolist() == [0, 1, 1, 1, 1, 1, 0, 1, 0, 0]
    assert frame.dtypes.iloc[:4].tolist() == [np.int64, np.float64, np.float32, np.float64]


def test_numpy_matrices_and_vectors(read):
    matrix = np.asfortranarray(np.float32([[1, 2.5], [np.nan, 4]]))
    frame = read(as_npy(matrix), "t.npy")
    assert list(frame.columns) == ["column1", "column2"]
    np.testing.assert_array_equal(frame.to_numpy(), matrix, strict=True)
    assert read(as_npy(np.arange(3)), "t.npy")["column1"].tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        (as_npy(np.array([{}, {}])), "t.npy", "Python objects"),
        (as_npy(np.zeros((2, 2, 2))), "t.npy", r"shape is \(2, 2, 2\)"),
        (as_npy(np.zeros(2, complex)), "t.npy", "real numbers"),
        (as_parquet({"x": pl.Series([], dtype=pl.Int8)}), "t.parquet", "no rows"),
        (as_csv(ROWS), "t.parquet", "Parquet file is damaged"),
        (as_csv(ROWS), "t.xlsx", "not a workbook"),
        (as_xlsx([]), "t.xlsx", "no values"),
        (as_csv([range(16_385)] * 2), "t.csv", "16,385 columns, and the limit is 16,384"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_no_table_is_refused(read, content, name, message):
    with pytest.raises(ValueError, match=message):
        read(content, name)


def test_a_file_that_unpacks_beyond_the_memory_is_refused(read, monkeypatch):
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=10**6))
    with pytest.raises(MemoryError, match="more memory than is free"):
        read(gzip.compress(b"1\n" * 10**6))


def test_a_url_is_only_a_file_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "scheme:").mkdir()
    (tmp_path / "scheme:" / "t.parquet").write_bytes(FORMATS["t.parquet"])
    pd.testing.assert_frame_equal(read_table("scheme://t.parquet"), EXPECTED)


def test_duckdb_may_not_fetch_or_load_extensions():
    query = "SELECT value FROM duckdb_settings() WHERE name LIKE 'auto%_known_extensions'"
    assert CellStore().fetch(query)[0].tolist() == ["false", "false"]


def test_a_large_file_keeps_its_order_and_its_line_numbers(tmp_path):
    """Large enough for several of DuckDB's row groups and threads, and several queries."""
    n, rng = 260_000, np.random.default_rng(0)
    levels = np.array(["a", "b, c", 'say "d"', "two\nlines", "é"])
    expected = pd.DataFrame(
        {
            "i": np.arange(n),
            "x": rng.normal(size=n),
            "level": levels[rng.choice(5, n, p=[0.5, 0.2, 0.1, 0.01, 0.19])],
            "name": np.char.add("n", np.arange(n).astype(str)),
        }
    )
    pl.DataFrame(expected.to_dict("list")).write_csv(tmp_path / "t.csv")
    table = load_table(tmp_path / "t.csv")
    pd.testing.assert_frame_equal(table.values, expected, check_exact=True)
    heights = 1 + (expected["level"] == "two\nlines").to_numpy()
    np.testing.assert_array_equal(table.lines, 2 + np.cumsum(heights) - heights)
