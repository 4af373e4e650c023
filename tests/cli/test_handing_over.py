"""What the commands give to other people: a workbook, and warnings about later rows."""

import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from python_calamine import CalamineWorkbook

from gpuclust import read_table
from gpuclust.io import streaming
from gpuclust.io.formats import parquet
from tests.table.databases import in_sqlite
from tests.table.test_drift import customers


def test_a_workbook_has_the_rows_and_then_what_they_mean(gpuclust):
    frame = pd.DataFrame(
        {
            "=1+1": [1.5, 2, 3, 2.5, 40, 42],
            "=plan": ["=A1", "=A1", "=A1", "=A1", "<r>x</r>", "<r>x</r>"],
            "day": pd.date_range("2024-01-01", periods=6, freq="2D"),
        }
    )
    frame.to_csv("in.csv", index=False)
    gpuclust("cluster", "in.csv", "-k", 2, "--numeric", "day", "-o", "out.xlsx")
    book = CalamineWorkbook.from_path("out.xlsx")
    assert book.sheet_names == ["Sheet1", "Segments", "Profile", "Settings"]
    sheets = (book.get_sheet_by_index(i, load_merged_cells=False) for i in range(4))
    rows, segments, profile, settings = (sheet.to_python() for sheet in sheets)
    assert [row[-1] for row in rows] == ["cluster", 0, 0, 0, 0, 1, 1]
    segments = pd.DataFrame(segments[1:], columns=segments[0])
    np.testing.assert_allclose(
        segments[["cluster", "rows", "share"]], [[0, 4, 4 / 6], [1, 2, 2 / 6]]
    )
    assert "41" in segments.traits[1]
    figures = {name: values for name, *values in profile}
    assert figures["figure"] == ["overall", "cluster 0", "cluster 1"]
    assert figures["median =1+1"] == [2.75, 2.25, 41]
    assert figures["median day"] == ["2024-01-06", "2024-01-04", "2024-01-10"]
    assert figures["=plan = =A1"] == pytest.approx([4 / 6, 1, 0])
    assert dict(settings)["Input"] == "in.csv"
    assert dict(settings)["Column =plan"].startswith("categorical")
    with zipfile.ZipFile("out.xlsx") as archive:
        assert not any(b"<f>" in archive.read(name) for name in archive.namelist())
    assert list(read_table("out.xlsx")) == [*frame, "cluster"]  # though it is the smallest sheet


def test_streamed_pieces_give_the_warnings_of_the_whole(gpuclust, monkeypatch):
    customers(0, 300).to_parquet("fit.parquet")
    gpuclust("cluster", "fit.parquet", "-k", 3, "--save", "model")
    fresh = customers(1, 100).sort_values("age")  # so each piece is unlike the whole
    fresh.to_parquet("fresh.parquet", index=False)
    fresh.assign(score=np.nan).to_parquet("blank.parquet", index=False)

    def drift(name):
        result = gpuclust("predict", "model", name, "-o", "out.csv", "--json")
        lines = json.loads(result.stdout).get("drift", [])
        assert result.stderr.splitlines() == [f"Warning: {line}" for line in lines]
        return lines

    whole = drift("blank.parquet")
    assert "'score' (wholly blank" in whole[0]
    monkeypatch.setattr(streaming, "_LARGE_CELLS", 0)
    monkeypatch.setattr(parquet, "_PIECE_CELLS", 125)  # 25 rows, too few to judge alone
    assert drift("blank.parquet") == whole
    assert drift("fresh.parquet") == []


def test_the_query_gives_a_files_rows_what_the_command_gives(gpuclust):
    for name, seed in ("fit.csv", 0), ("later.csv", 1):
        frame = customers(seed, 200)
        frame = frame.assign(shop=frame.shop.mask(frame.index % 3 == 0), old=1.0 * (frame.age > 40))
        frame.to_csv(name, index=False, na_rep="?")
    options = "--sql", "out.sql", "--sql-dialect", "sqlite", "--sql-table", "crm.people"
    assert (
        "Wrote out.sql" in gpuclust("cluster", "fit.csv", "-k", 5, "--save", "m", *options).stdout
    )
    gpuclust("predict", "m", "later.csv", "-o", "out.csv")
    text = pd.read_csv("later.csv", dtype=str)  # as SQLite's own import leaves it
    _, rows = in_sqlite(text, Path("out.sql").read_text("utf-8"), "crm", "people")
    assert [row[-1] for row in rows] == read_table("out.csv").cluster.tolist()

    gpuclust("cluster", "fit.csv", "-k", 2, "--sql", "out.sql")
    assert 'FROM "fit" AS' in Path("out.sql").read_text("utf-8")


@pytest.mark.parametrize(
    ("options", "fault"),
    [
        (["--sql", "out.sql", "--linkage", "ward"], "agglomerative does not assign rows so"),
        (["--sql", "out.sql", "--sql-dialect", "mysql"], "--sql-dialect must be one of"),
        (["--sql", "out.sql", "--save", "out.sql"], "two outputs are the same file"),
        (["--sql-table", "t"], "go with --sql"),
    ],
)
def test_a_query_that_cannot_be_written_is_refused_before_the_reading(gpuclust, options, fault):
    assert fault in gpuclust("cluster", "absent.csv", *options, status=2).stderr
