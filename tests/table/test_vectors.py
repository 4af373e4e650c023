"""A column of vectors is one block of numbers, whatever holds it."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal

from gpuclust import read_table
from gpuclust.io.cells import store
from gpuclust.io.formats import parquet
from gpuclust.io.reading import load_table
from gpuclust.table.columns import Columns
from gpuclust.table.options import Options
from gpuclust.table.roles import VECTORS, judge_columns

BLOCK = np.random.default_rng(0).normal(size=(50, 4))
BLOCK[[0, 17]] = np.nan
LISTS = [None if np.isnan(row[0]) else row.tolist() for row in BLOCK]


@pytest.fixture(params=["file", "folder", "frame of a file", "pyarrow", "pandas", "polars"])
def columns(request, tmp_path, monkeypatch):
    monkeypatch.setattr(store, "_NUMBERS_A_QUERY", 64)

    def columns(cells, kind):
        table = pa.table({"v": pa.array(cells, kind)})
        pl.from_arrow(table).write_parquet(path := tmp_path / "t.parquet")
        return Columns(
            {
                "file": lambda: load_table(path),
                "folder": lambda: load_table(tmp_path),
                "frame of a file": lambda: read_table(path),
                "pyarrow": lambda: table,
                "pandas": lambda: table.to_pandas(types_mapper=pd.ArrowDtype),
                "polars": lambda: pl.from_arrow(table),
            }[request.param]()
        )

    return columns


@pytest.mark.parametrize(("dtype", "size"), [(np.float32, 4), (np.float32, -1), (np.float64, -1)])
def test_lists_of_floats_keep_their_bits_and_their_type(columns, dtype, size):
    table = columns(LISTS, pa.list_(pa.from_numpy_dtype(dtype), size))
    assert_array_equal(table.vectors("v"), BLOCK.astype(dtype), strict=True)
    assert judge_columns(table, Options())["v"].role == VECTORS


def test_an_empty_list_and_a_blank_number_are_nan(columns):
    table = columns([[1.5, None], [], [2.0, 3.0]], pa.list_(pa.float64()))
    assert_array_equal(table.vectors("v"), [[1.5, np.nan], [np.nan, np.nan], [2, 3]])


@pytest.mark.parametrize(
    "cells",
    [
        [[1.5, 2], [1.5]],
        [[1, 2], [3, 4]],
        [[1.5], [2.5]],
        [[[1.5, 2]], [[3.5, 4]]],
        [{"a": 1.5}] * 2,
    ],
    ids=["ragged", "whole numbers", "one number", "matrices", "records"],
)
def test_other_lists_are_no_vectors(columns, cells):
    assert columns(cells, None).vectors("v") is None


def test_quantised_vectors_become_floats(tmp_path):
    block = np.int8([[-128, 3], [127, 0]])
    pq.write_table(pa.table({"v": list(block)}), path := tmp_path / "t.parquet")
    for table in load_table(path), pd.DataFrame({"v": list(block)}):
        assert_array_equal(Columns(table).vectors("v"), block.astype(np.float32), strict=True)


def test_json_lines_and_a_frame_of_lists(tmp_path):
    rows = [*LISTS, [1, 0, 0, 2]]
    (path := tmp_path / "t.jsonl").write_text("\n".join(json.dumps({"v": row}) for row in rows))
    for table in load_table(path), pd.DataFrame({"v": rows}):
        assert_array_equal(Columns(table).vectors("v"), [*BLOCK, rows[-1]], strict=True)


def test_a_files_cells_are_views_of_its_block_and_its_pieces_count_each_number(
    tmp_path, monkeypatch
):
    pq.write_table(pa.table({"v": LISTS[18:]}), path := tmp_path / "t.parquet")
    table = load_table(path)
    assert all(cell.base is table.vectors["v"] for cell in table.values.v)
    monkeypatch.setattr(parquet, "_PIECE_CELLS", 64)
    assert [piece.size for piece in parquet.open_parquet(path, None).pieces] == [16, 16]
