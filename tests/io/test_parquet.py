"""Folders of Parquet files, and what DuckDB would add to a table or let it take."""

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from gpuclust import read_table
from gpuclust.io.reading import load_table
from gpuclust.io.streaming import is_large

FRAME = pd.DataFrame({"x": [1.5, 2.5], "line": ["a", "b"]})


def write(path, frame=FRAME):
    path.parent.mkdir(parents=True, exist_ok=True)
    pl.DataFrame(frame.to_dict("list")).write_parquet(path)
    return path


def test_folders_above_the_table_neither_add_nor_replace_columns(tmp_path):
    path = write(tmp_path / "x=5" / "run=1" / "table" / "part.parquet")
    pd.testing.assert_frame_equal(read_table(path.parent), FRAME)


def test_folders_inside_the_table_add_columns(tmp_path):
    write(tmp_path / "year=2020" / "shop=007" / "part.parquet")
    write(tmp_path / "year=2021" / "shop=it's%2F%20ours" / "part.parquet")
    write(tmp_path / "year=2022" / "shop=__HIVE_DEFAULT_PARTITION__" / "part.parquet")
    frame = read_table(tmp_path)[::2]
    assert list(frame.columns) == ["x", "line", "year", "shop"]
    assert frame.year.tolist() == [2020, 2021, 2022]
    assert frame.shop.fillna("").tolist() == ["007", "it's/ ours", ""]


def test_a_key_that_the_files_hold_as_well_is_one_column(tmp_path):
    write(tmp_path / "year=2020" / "part.parquet", FRAME.assign(year=2020))
    pd.testing.assert_frame_equal(read_table(tmp_path), FRAME.assign(year=2020))


def test_a_column_may_have_the_name_of_duckdbs_row_numbers(tmp_path):
    path = write(tmp_path / "a.parquet", FRAME.assign(file_row_number=[7, 3]))
    assert not is_large(path)
    assert read_table(path).file_row_number.tolist() == [7, 3]


def test_a_small_file_of_too_many_cells_is_refused(tmp_path, monkeypatch):
    path = write(tmp_path / "a.parquet", pd.DataFrame({"x": [0] * 100_000}))
    monkeypatch.setattr("gpuclust.io.cells.store.free_host_memory", lambda: 1e6)
    with pytest.raises(MemoryError, match=r"100,000 rows.*--sample"):
        read_table(path)


def test_the_levels_of_a_frames_index_are_known_and_stay_columns(tmp_path):
    frame = FRAME.assign(shop=[7, 3])
    frame.set_index(["shop", "line"]).to_parquet(tmp_path / "a.parquet")
    for path in tmp_path / "a.parquet", tmp_path:
        table = load_table(path)
        assert table.index_names == ["shop", "line"]
        pd.testing.assert_frame_equal(table.values, frame[["x", "shop", "line"]])


@pytest.mark.parametrize("metadata", [b"{", b"[]", b"{}", b'{"index_columns": [{}]}', b"\xff"])
def test_odd_metadata_of_pandas_marks_no_index(tmp_path, metadata):
    pq.write_table(pa.table({"x": [1, 2]}, metadata={"pandas": metadata}), tmp_path / "a.parquet")
    assert load_table(tmp_path / "a.parquet").index_names == []
