"""A large file is streamed, and gives what it would give if it were read whole."""

import gzip
import json
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score

from gpuclust.io import streaming, workers
from gpuclust.io.formats import delimited, parquet
from tests.table.customers import customers

FRAME = pd.concat([customers(seed)[0] for seed in range(10)], ignore_index=True)
FRAME["customer"] = [f"C{i:05}" for i in range(len(FRAME))]
FRAME.loc[::7, "customer"] += ',\n"b"'
# DuckDB 1.3 does not know the str type of pandas 3.
FRAME = FRAME.astype(dict.fromkeys(["customer", "plan", "region"], object))
TRUTH = np.concatenate([customers(seed)[1] for seed in range(10)])
FILES = ["in.csv", "in.csv.gz", "in.parquet", "folder"]


@pytest.fixture(autouse=True)
def files(gpuclust):
    FRAME.to_csv("in.csv", index=False)
    Path("in.csv.gz").write_bytes(gzip.compress(Path("in.csv").read_bytes()))
    duckdb.from_df(FRAME).write_parquet("in.parquet")
    Path("folder").mkdir()
    for number, (start, stop) in {1: (0, 40), 2: (40, 40), 3: (40, 1700), 10: (1700, 3000)}.items():
        part = duckdb.from_df(FRAME).limit(stop - start, offset=start)
        part.write_parquet(f"folder/part.{number}.parquet")


@pytest.fixture
def streamed(monkeypatch):
    """From this call on every file counts as large, and none can be read whole."""

    def begin():
        for name, value in {"_LARGE_CELLS": 0, "_LARGE_BYTES": 0, "_PREVIEW_ROWS": 1000}.items():
            monkeypatch.setattr(streaming, name, value)
        monkeypatch.setattr(parquet, "_PIECE_CELLS", 5000)
        monkeypatch.setattr(streaming, "_COPY_BYTES", 40_000)
        monkeypatch.setattr(delimited, "_BATCH_CELLS", 500)
        monkeypatch.setattr("gpuclust.io.reading.load_table", None)

    return begin


def read(name):
    return duckdb.read_parquet(name).df() if name.endswith(".parquet") else pd.read_csv(name)


@pytest.mark.parametrize("output", ["out.csv", "out.parquet"])
@pytest.mark.parametrize("file", FILES)
def test_predict_writes_the_same_file(gpuclust, streamed, file, output):
    gpuclust("cluster", "in.csv", "-k", 3, "--save", "model")
    whole = gpuclust("predict", "model", file, "-o", f"whole-{output}", "--json").stdout
    streamed()
    assert gpuclust("predict", "model", file, "-o", output, "--json").stdout == whole
    pd.testing.assert_frame_equal(read(output), read(f"whole-{output}"))
    assert read(output).customer.tolist() == FRAME.customer.tolist()


@pytest.mark.parametrize(
    ("file", "flags"),
    [
        ("in.csv", "--sample 200"),
        ("folder", "--sample 200 --method agglomerative -k 3"),
        ("in.parquet", "-k 3"),
        ("in.parquet", "-k 3 --method latent-class"),
        ("in.csv.gz", "-k 3 --method gmm --sample 500"),
    ],
)
def test_cluster_labels_every_row(gpuclust, streamed, file, flags):
    streamed()
    flags = [*flags.split(), "--ignore", "region", "--describe", "churn", "--save", "model"]
    summary = json.loads(gpuclust("cluster", file, *flags, "-o", "out.csv", "--json").stdout)
    out = read("out.csv")
    assert out.customer.tolist() == FRAME.customer.tolist()
    assert adjusted_rand_score(TRUTH, out.cluster) > 0.98
    assert (summary["rows"], summary["profiled_rows"]) == (3000, 1000)
    assert summary["sizes"] == np.bincount(out.cluster).tolist()
    gpuclust("predict", "model", file, "-o", "again.csv")
    assert read("again.csv").cluster.equals(out.cluster)


def test_a_streamed_fit_has_a_summary_a_picture_and_a_report(gpuclust, streamed):
    streamed()
    flags = "-k", 3, "--sample", 300, "--plot", "out.png", "--report", "out.html"
    shown = gpuclust("cluster", "in.parquet", *flags).stdout
    for text in (shown, Path("out.html").read_text()):
        assert "3,000 rows" in text
        assert "1,000" in text
    assert Path("out.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("file", FILES)
def test_sample_writes_rows_of_the_file_with_balanced_weights(gpuclust, streamed, file):
    streamed()
    gpuclust("sample", file, "-n", 300, "-o", "out.csv")
    out = read("out.csv")
    assert out.customer.nunique() == 300
    same = FRAME.set_index("customer").loc[out.customer]
    np.testing.assert_allclose(out.spend, same.spend)
    assert out.tenure @ out.sample_weight == pytest.approx(FRAME.tenure.sum(), rel=0.02)


def test_a_word_far_down_is_named_and_counts_as_blank(gpuclust, streamed):
    frame = FRAME.drop(columns="customer").astype({"tenure": object})
    frame.loc[2501, "tenure"] = "forty"
    frame.to_csv("bad.csv", index=False)
    streamed()
    flags = "-k", 3, "--sample", 200, "-o", "out.csv"
    assert "'forty' at line 2503" in gpuclust("cluster", "bad.csv", *flags).stderr
    assert read("out.csv").tenure[2501] == "forty"


def test_a_ragged_line_far_down_is_named_and_nothing_is_written(gpuclust, streamed):
    lines = FRAME.drop(columns="customer").to_csv(index=False).splitlines()
    Path("bad.csv").write_text("\n".join([*lines[:2502], "1,2", *lines[2502:]]))
    streamed()
    result = gpuclust("cluster", "bad.csv", "-k", 3, "-o", "out.csv", status=2)
    assert "line 2503 has 2 cells" in result.stderr
    assert not list(Path().glob("*out*"))


def test_files_of_a_folder_must_have_the_same_columns(gpuclust):
    duckdb.from_df(FRAME.drop(columns="plan")).write_parquet("folder/part.11.parquet")
    assert "in the column 'plan'" in gpuclust("cluster", "folder", status=2).stderr


@pytest.mark.parametrize(
    "command",
    [
        "cluster folder -k 3",
        "cluster folder -k 3 --sample 300 --method kmedoids",
        "sample folder -n 100",
    ],
)
def test_a_cluster_of_workers_gives_what_one_process_gives(
    gpuclust, streamed, dask_cluster, command
):
    streamed()
    gpuclust(*command.split(), "-o", "here.parquet")
    gpuclust(*command.split(), "-o", "there.parquet", "--scheduler", dask_cluster.scheduler_address)
    pd.testing.assert_frame_equal(read("there.parquet"), read("here.parquet"))


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("cluster in.csv -k 3", "takes a Parquet file or folder"),
        ("cluster folder -k 3 --method spectral", "add --sample N"),
        ("cluster folder -k 3 -o out.xlsx", "cannot write a workbook"),
    ],
)
def test_what_workers_cannot_do_is_refused(gpuclust, dask_cluster, command, message):
    address = dask_cluster.scheduler_address
    assert message in gpuclust(*command.split(), "--scheduler", address, status=2).stderr


def test_workers_get_the_permissions_of_the_outputs_folder(gpuclust, dask_cluster, monkeypatch):
    modes, join = [], streaming.join_parts

    def noted(parts, path):
        modes.append(path.parent.stat().st_mode & 0o777)
        join(parts, path)

    monkeypatch.setattr(streaming, "join_parts", noted)
    Path("shared").mkdir()
    Path("shared").chmod(0o775)
    address = dask_cluster.scheduler_address
    gpuclust("cluster", "folder", "-k", 3, "-o", "shared/out.csv", "--scheduler", address)
    assert modes == [0o775]


def test_a_folder_that_workers_cannot_see_is_refused_before_the_fit(
    gpuclust, dask_cluster, monkeypatch
):
    """Their file system is made to lack it by an addition to the path that they are given."""
    try_writing = workers._try_writing
    monkeypatch.setattr(workers, "_try_writing", lambda path: try_writing(path / "elsewhere"))
    monkeypatch.setattr("gpuclust.table.clustering.TableClustering._fit", None)
    flags = "-k", 3, "-o", "out.csv", "--scheduler", dask_cluster.scheduler_address
    message = gpuclust("cluster", "folder", *flags, status=2).stderr
    assert f"cannot write to {Path.cwd()} (No such file or directory)" in message
    assert not list(Path().glob(".gpuclust*"))


def test_a_streamed_summary_says_which_rows_its_figures_are_from(gpuclust, streamed):
    streamed()
    shown = gpuclust("cluster", "in.parquet", "-k", "2-3", "--starts", 1, "--label", "churn").stdout
    assert "stability, on 1,000 random rows of 3,000\n" in shown
    assert shown.endswith(", on 1,000 random rows\n")


@pytest.mark.parametrize("is_streamed", [False, True])
def test_the_summary_and_the_report_keep_the_readers_warnings(gpuclust, streamed, is_streamed):
    Path("titled.csv").write_text("Customers\n" + Path("in.csv").read_text())
    if is_streamed:
        streamed()
    result = gpuclust("cluster", "titled.csv", "-k", 1, "--json", "--report", "out.html")
    (warning,) = json.loads(result.stdout)["warnings"]
    assert warning.startswith("line 2 is read as the header")
    assert result.stderr.count(warning) == 1
    assert "line 2 is read as the header" in Path("out.html").read_text()


@pytest.mark.parametrize("flags", [(), ("--sample", 600)], ids=str)
def test_weights_orders_and_the_least_size_hold_for_every_row(gpuclust, streamed, flags):
    frame = FRAME[["tenure", "spend"]].assign(
        size=np.array(["S", "M", "L"])[TRUTH], w=np.where(TRUTH == 2, 9, 1)
    )
    frame.loc[:11, "spend"] = 2e5
    frame.to_csv("survey.csv", index=False)
    streamed()
    options = (
        "--weight w --ordinal size=S,M,L --column-weight ten*=2 --scale standard --min-size 2%"
    )
    result = gpuclust("cluster", "survey.csv", "-k", 3, *options.split(), *flags, "-o", "out.csv")
    assert "size (by rank)" in result.stdout
    labels = read("out.csv").cluster
    assert (labels[12:] == (TRUTH[12:] + 1) % 3).mean() > 0.99  # the heaviest comes first
