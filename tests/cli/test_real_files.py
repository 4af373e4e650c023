"""Untidy files run with no options, streamed or not, and `predict` reads them as the fit did."""

import datetime as dt
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyreadstat
import pytest

from gpuclust import read_table
from gpuclust.io import streaming
from gpuclust.io.formats import delimited, parquet

rng = np.random.default_rng(0)
N = 400
HEAVY = np.arange(N) % 4 == 0
WEIGHT = np.where(HEAVY, 2000, 500) + rng.integers(0, 400, N)
NOISE = rng.integers(100, 130, N)


@pytest.fixture(params=["whole", "streamed"])
def either(request, gpuclust, monkeypatch):
    if request.param == "streamed":
        for name, value in {"_LARGE_CELLS": 0, "_LARGE_BYTES": 0, "_PREVIEW_ROWS": 100}.items():
            monkeypatch.setattr(streaming, name, value)
        monkeypatch.setattr(parquet, "_PIECE_CELLS", 300)
        monkeypatch.setattr(delimited, "_BATCH_CELLS", 100)
        monkeypatch.setattr(streaming, "_COPY_BYTES", 2000)
    return gpuclust


def write(name, **columns):
    frame = pl.DataFrame(columns)
    frame.write_parquet(name) if name.endswith(".parquet") else frame.write_csv(name)


def summary_of(result):
    return json.loads(result.stdout)


def clusters(name):
    return pl.read_csv(name, infer_schema=False)["cluster"].cast(int).to_numpy()


@pytest.mark.parametrize("name", ["in.csv", "in.parquet"])
def test_units_and_words_are_read_and_told_once(either, name):
    cells = [f"{weight} kg" for weight in WEIGHT]
    ages = ["Unknown" if row in (301, 398) else str(age) for row, age in enumerate(NOISE)]
    write(name, weight=cells, price=[f"${2 * weight:,}" for weight in WEIGHT], age=ages)
    result = either("cluster", name, "-k", 2, "--save", "model", "-o", "out.parquet", "--json")
    told = [line for line in summary_of(result)["warnings"] if "is read as numbers" in line]
    assert [line.split("'")[1] for line in told] == ["weight", "price", "age"]
    assert [result.stderr.count(line) for line in told] == [1, 1, 1]
    out = pl.read_parquet("out.parquet")
    assert (out["weight"].to_list(), out["age"].to_list()) == (cells, ages)
    assert (out["cluster"].to_numpy() == HEAVY).all()

    again = either("predict", "model", name, "-o", "again.csv")
    assert (clusters("again.csv") == HEAVY).all()
    assert (again.stderr.count("'Unknown'"), again.stderr.count("'kg'")) == (1, 0)
    assert either("sample", name, "-n", 20, "-o", "some.csv").stderr.count("'kg'") == 1


@pytest.mark.parametrize("name", ["in.csv", "in.parquet"])
def test_infinity_is_a_blank(either, name):
    write(name, weight=WEIGHT, ratio=np.where(np.arange(N) == 301, np.inf, WEIGHT / 8 + NOISE))
    result = either("cluster", name, "-k", 2, "--starts", 1, "-o", "out.csv")
    assert result.stderr.count("such as 'inf' at ") == 1
    assert (clusters("out.csv") == HEAVY).all()


def test_another_unit_than_the_fits_is_not_taken_for_it(gpuclust):
    write("in.csv", weight=[f"{weight} kg" for weight in WEIGHT])
    gpuclust("cluster", "in.csv", "-k", 2, "--save", "model")
    write("new.csv", weight=["2100 kg", "2100 lb", "2100 lb"], other=[1, 2, 3])
    assert "'2100 lb' at line 3" in gpuclust("predict", "model", "new.csv", "-o", "out.csv").stderr
    assert clusters("out.csv").tolist() == [1, 0, 0]


@pytest.mark.parametrize("flags", [(), ("--decimal", ",")])
def test_thousands_points_hold_for_rows_too_few_to_show_them(either, flags):
    write("in.csv", sales=[f"{weight:,}".replace(",", ".") for weight in WEIGHT], n=NOISE)
    result = either("cluster", "in.csv", "-k", 2, "--ignore", "n", "--save", "model", *flags)
    assert ("--decimal ." in result.stderr) == (not flags)
    write("new.csv", sales=["2.100", "2.250"], n=[1, 2])
    assert "'.' for thousands" in either("predict", "model", "new.csv", "-o", "out.csv").stderr
    assert clusters("out.csv").tolist() == [1, 1]


@pytest.mark.parametrize(
    "other", [NOISE, [f"{n},5" for n in NOISE]], ids=["alone", "beside commas"]
)
def test_decimal_points_hold_for_rows_that_only_suggest_thousands(gpuclust, other):
    write("in.csv", length=WEIGHT / 8, other=other)
    gpuclust("cluster", "in.csv", "-k", 2, "--ignore", "other", "--save", "model")
    write("new.csv", length=["64.125", "270"], other=[1, 2])
    told = gpuclust("predict", "model", "new.csv", "-o", "out.csv").stderr
    assert clusters("out.csv").tolist() == [0, 1]
    assert "the fit's decimal point, though line 2 has '64.125'" in told


@pytest.mark.parametrize(
    "name", ["in.csv", "in.parquet", "dask.parquet", "named.parquet", "again.csv"]
)
def test_a_frames_index_is_left_out(either, name):
    frame = pd.DataFrame({"weight": WEIGHT, "n": NOISE}, rng.choice(10**6, N, replace=False))
    frame.to_csv("in.csv")
    frame.to_parquet("in.parquet")
    frame.rename_axis("__null_dask_index__").to_parquet("dask.parquet")
    frame.rename_axis("account").to_parquet("named.parquet")
    pd.read_csv("in.csv").to_csv("again.csv")
    columns = summary_of(either("cluster", name, "-k", 2, "--json"))["columns"]
    assert [name for name, c in columns.items() if c["role"] != "left out"] == ["weight", "n"]


@pytest.mark.parametrize("name", ["in.csv", "in.parquet"])
def test_versions_are_text_when_they_are_categories(either, name):
    write(name, version=np.where(HEAVY, "1.10", "1.1").tolist())
    either("cluster", name, "-k", 2, "--categorical", "version", "--save", "model", "-o", "out.csv")
    assert (clusters("out.csv") == HEAVY).all()
    write(name, version=["1.10", "1.10"])
    either("predict", "model", name, "-o", "out.csv")
    assert clusters("out.csv").tolist() == [1, 1]


def test_parquets_strings_are_written_back_as_strings(either):
    versions = np.where(HEAVY, "1.10", "1.1").tolist()
    write("in.parquet", version=versions, weight=WEIGHT)
    either("cluster", "in.parquet", "-k", 2, "-o", "out.parquet")
    assert pl.read_parquet("out.parquet")["version"].to_list() == versions
    either("cluster", "in.parquet", "-k", 2, "-o", "out.xlsx")
    either("sample", "out.xlsx", "-n", N, "-o", "all.parquet")
    assert pl.read_parquet("all.parquet")["version"].to_list() == versions


def test_names_that_differ_in_case_are_told_apart(either):
    write("in.parquet", t=WEIGHT, T=NOISE)
    either("cluster", "in.parquet", "-k", 2, "--ignore", "T", "-o", "out.csv")
    assert list(read_table("out.csv").columns) == ["t", "T", "cluster"]
    assert (clusters("out.csv") == HEAVY).all()


def test_repeated_names_are_written_back_as_they_were(either):
    Path("in.csv").write_text("W,W\n" + "".join(map("{},{}\n".format, NOISE, WEIGHT)))
    result = either("cluster", "in.csv", "-k", 2, "--ignore", "W", "-o", "out.csv")
    assert result.stderr.count("'W_2'") == 1
    assert Path("out.csv").read_text().startswith(f"W,W,cluster\n{NOISE[0]},{WEIGHT[0]},1\n")


def test_zoned_times_are_written_in_utc(tmp_path):
    write(str(tmp_path / "in.parquet"), t=[dt.datetime(2020, 6, 1, 12, tzinfo=dt.UTC)])
    code = (
        "import pathlib, sys; from gpuclust.io import reading, writing\n"
        "source, *outputs = map(pathlib.Path, sys.argv[1:])\n"
        "for path in outputs: writing.write_rows(path, reading.load_table(source), {})"
    )
    paths = [tmp_path / name for name in ("in.parquet", "out.csv", "out.xlsx")]
    subprocess.run([sys.executable, "-c", code, *paths], env=os.environ | {"TZ": "Asia/Tokyo"})
    assert [read_table(path).t[0] for path in paths[1:]] == ["2020-06-01 12:00:00+00"] * 2


@pytest.mark.parametrize("name", ["in.sav", "in.dta", "in.jsonl"])
def test_other_programs_files_serve_every_command(gpuclust, name):
    def save(frame):
        labels = {"variable_value_labels": {"size": {1: "small", 2: "large", 3: "huge"}}}
        if name == "in.jsonl":
            words = frame["size"].map(labels["variable_value_labels"]["size"])
            frame.assign(size=words).to_json(name, orient="records", lines=True)
        else:
            (pyreadstat.write_sav if name == "in.sav" else pyreadstat.write_dta)(
                frame, name, **labels
            )

    save(pd.DataFrame({"weight": WEIGHT, "size": 1 + HEAVY}))
    gpuclust("cluster", name, "-k", 2, "--save", "model", "-o", "out.csv")
    assert (clusters("out.csv") == HEAVY).all()
    assert Path("out.csv").read_text().startswith(f"weight,size,cluster\n{WEIGHT[0]},large,1\n")
    gpuclust("sample", name, "-n", 20, "-o", "some.parquet")
    assert set(read_table("some.parquet")["size"]) == {"small", "large"}

    save(pd.DataFrame({"weight": [2100, 600, 600], "size": [2, 1, 7]}))  # 7 has no label
    result = gpuclust("predict", "model", name, "-o", "again.csv", "--json")
    assert clusters("again.csv").tolist() == [1, 0, 0]
    assert summary_of(result)["unseen"] == ({} if name == "in.jsonl" else {"size": 1})


def test_vectors_have_a_role_and_reach_the_outputs(either):
    block = np.random.default_rng(1).normal(size=(N, 3)).astype(np.float32)
    write("in.parquet", weight=WEIGHT, embedding=block)
    result = either("cluster", "in.parquet", "-k", 2, "--save", "model", "-o", "out.parquet")
    assert "embedding (3 numbers each, not clustered on)" in result.stdout
    either("predict", "model", "in.parquet", "-o", "again.parquet")
    either("sample", "in.parquet", "-n", N, "-o", "all.parquet")
    for name in "out.parquet", "again.parquet", "all.parquet":
        written = np.stack(pl.read_parquet(name)["embedding"].to_numpy())
        np.testing.assert_array_equal(written, block, strict=True)
