import csv
import datetime as dt
import zipfile

import numpy as np
import polars as pl
import pytest
from python_calamine import CalamineWorkbook

from gpuclust.io import writing
from gpuclust.io.reading import load_table
from gpuclust.io.writing import TABLE_SUFFIXES, check_output, check_room, write_rows
from tests.io.sheets import as_csv, as_xlsx

ROWS = [
    ["zip", "x", 'say "a", b', "card"],
    ["007", "1.50", "two\nlines", "4111111111111111111"],
    ["80331", "NA", " padded ", "1"],
    ["010", "-3", "", "2"],
]
ADDED = {"cluster": np.array([1, 0, 1], np.int32), "distance": np.array([0.25, 0.1, 2.0])}


@pytest.fixture
def load(tmp_path):
    def load(content, name="in.csv"):
        (tmp_path / name).write_bytes(content)
        return load_table(tmp_path / name)

    return load


def read_back(path):
    """The header and the rows, by other readers than ours."""
    if path.suffix == ".parquet":
        frame = pl.read_parquet(path.read_bytes())
        return [frame.columns, *map(list, frame.rows())]
    if path.suffix == ".xlsx":
        book = CalamineWorkbook.from_path(str(path))
        return book.get_sheet_by_index(0, load_merged_cells=False).to_python()
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.reader(file, delimiter="," if path.suffix == ".csv" else "\t"))


@pytest.mark.parametrize("suffix", [".csv", ".tsv"])
def test_text_files_keep_every_cell(load, tmp_path, suffix):
    write_rows(path := tmp_path / f"out{suffix}", load(as_csv(ROWS)), ADDED)
    added = [["cluster", "distance"], ["1", "0.25"], ["0", "0.1"], ["1", "2.0"]]
    assert read_back(path) == [row + more for row, more in zip(ROWS, added, strict=True)]


@pytest.mark.parametrize(("suffix", "blank", "card"), [(".parquet", None, int), (".xlsx", "", str)])
def test_typed_files_have_numbers_but_lose_no_digit(load, tmp_path, suffix, blank, card):
    write_rows(path := tmp_path / f"out{suffix}", load(as_csv(ROWS)), ADDED)
    assert read_back(path) == [
        [*ROWS[0], *ADDED],
        ["007", 1.5, "two\nlines", card(ROWS[1][3]), 1, 0.25],
        ["80331", blank, " padded ", card(1), 0, 0.1],
        ["010", -3, blank, card(2), 1, 2],
    ]


@pytest.mark.parametrize("suffix", TABLE_SUFFIXES)
def test_chosen_rows_come_in_the_given_order(load, tmp_path, suffix):
    path = tmp_path / f"o'ut[1]*{suffix}"
    write_rows(path, load(as_csv(ROWS)), {"weight": np.array([5.5, 6.5])}, np.array([2, 0]))
    found = [(row[0], float(row[1]), float(row[-1])) for row in read_back(path)[1:]]
    assert found == [("010", -3, 5.5), ("007", 1.5, 6.5)]


@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
def test_many_rows_stay_beside_their_labels(load, tmp_path, suffix):
    n = 260_000
    table = load(b"i\n" + "\n".join(map(str, range(n))).encode())
    write_rows(path := tmp_path / f"out{suffix}", table, {"cluster": np.arange(n)})
    written = (pl.read_csv if suffix == ".csv" else pl.read_parquet)(path).to_numpy()
    np.testing.assert_array_equal(written, np.arange(n)[:, None] * [1, 1])


def test_a_sheets_types_survive(load, tmp_path):
    cells = [
        ["day", "n", "flag"],
        [dt.date(2024, 2, 29), 3, True],
        [dt.date(1999, 1, 1), "", False],
    ]
    table = load(as_xlsx(cells), "in.xlsx")
    write_rows(path := tmp_path / "out.xlsx", table, {})
    assert read_back(path) == cells
    write_rows(path := tmp_path / "out.csv", table, {})
    assert read_back(path)[1:] == [["2024-02-29", "3", "true"], ["1999-01-01", "", "false"]]


def test_parquet_keeps_its_types(tmp_path):
    frame = pl.DataFrame(
        {"n": pl.Series([1, None], dtype=pl.Int16), "l": [[1], [2, 3]], "d": [dt.date.min, None]}
    )
    frame.write_parquet(tmp_path / "in.parquet")
    write_rows(tmp_path / "out.parquet", load_table(tmp_path / "in.parquet"), {})
    written = pl.read_parquet(tmp_path / "out.parquet")
    assert (written.schema, written.rows()) == (frame.schema, frame.rows())


def test_text_never_becomes_a_formula(load, tmp_path):
    risky = ["=1+1", " +A1", "-2+3", "@SUM(A1)", "\t=A1"]
    safe = ["-3.5", "-", "{=A1}", "<r></r></is><f>1+1</f><is><r></r>", "mailto:x", "a", "b", "c"]
    table = load(as_csv([["=name", "x"], *([cell, 1] for cell in risky + safe)]))
    write_rows(path := tmp_path / "out.csv", table, {})
    assert [row[0] for row in read_back(path)] == [f"'{c}" for c in ["=name", *risky]] + safe
    write_rows(path := tmp_path / "out.xlsx", table, {})
    assert [row[0] for row in read_back(path)] == ["=name", *risky, *safe]
    xml = zipfile.ZipFile(path).read("xl/worksheets/sheet1.xml")
    assert b"<f>" not in xml
    assert b"hyperlink" not in xml


def test_what_a_format_cannot_hold_is_refused_beforehand(load, tmp_path, monkeypatch):
    table, sheet = load(as_csv(ROWS)), tmp_path / "out.xlsx"
    with pytest.raises(ValueError, match="already has a column 'zip'"):
        write_rows(tmp_path / "out.csv", table, {"ZIP": np.zeros(3)})
    check_room(sheet, table, ["cluster"], 1_048_575)
    with pytest.raises(ValueError, match="holds 1,048,575 rows, but there are 1,048,576"):
        check_room(sheet, table, ["cluster"], 1_048_576)
    with pytest.raises(ValueError, match="32,767 characters, but line 3 has more in 'a'"):
        check_room(sheet, load(as_csv([["a", "x"], ["u", 1], ["v" * 32_768, 2]])), [])
    with pytest.raises(ValueError, match="'a' and 'A' differ only in case"):
        check_room(tmp_path / "out.parquet", load(b"a,A\n1,2\n3,5\n"), [])
    monkeypatch.setattr(writing, "_MOST_COLUMNS", 4)
    with pytest.raises(ValueError, match="holds 4 columns, but there are 5"):
        check_room(sheet, table, ["cluster"])


def test_the_input_is_refused_under_any_name(tmp_path):
    (source := tmp_path / "in.csv").write_text("x\n1\n")
    (link := tmp_path / "link.csv").symlink_to(source)
    with pytest.raises(ValueError, match="is the input file"):
        check_output(link, "-o", TABLE_SUFFIXES, source)


def test_an_interrupted_write_leaves_the_old_file_and_nothing_else(load, tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    table = load(as_csv(ROWS))
    (path := tmp_path / "out.csv").write_text("old")
    monkeypatch.setattr(writing.shutil, "copyfileobj", interrupt)
    with pytest.raises(KeyboardInterrupt):
        write_rows(path, table, ADDED)
    assert path.read_text() == "old"
    assert sorted(file.name for file in tmp_path.iterdir()) == ["in.csv", "out.csv"]
