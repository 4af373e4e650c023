"""Frames of other libraries, with odd names and with odd types, cluster as plain ones do."""

import datetime as dt
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

import gpuclust
from gpuclust import TableClustering

pytestmark = pytest.mark.filterwarnings("ignore:column.* (is read as numbers|nearly repeat)")

rng = np.random.default_rng(0)
LARGE = np.arange(60) % 3 == 0
PLAIN = pd.DataFrame(
    {
        "size": np.where(LARGE, 90, 10) + rng.integers(0, 20, 60),
        "mass": [f"{x} kg" for x in np.where(LARGE, 900, 100) + rng.integers(0, 99, 60)],
        "kind": np.where(LARGE, "lorry", "car"),
    }
)


def fitted(table, **arguments):
    model = TableClustering(2, n_init=1, **arguments).fit(table)
    assert_array_equal(model.labels_, LARGE)
    return model


ARROW = pa.table(
    {
        **PLAIN.to_dict("list"),
        "kind": pa.array(PLAIN.kind.tolist()).dictionary_encode(),
        "tags": [["a"] * (i % 3) for i in range(60)],
        "vector": pa.array([[i, 0.5] for i in range(60)], pa.list_(pa.float32(), 2)),
        "address": [{"street": "Main", "number": i % 4} for i in range(60)],
        "day": [dt.date(2024, 1, 1 + i % 7) for i in range(60)],
        "nothing": pa.nulls(60),
    }
)


@pytest.mark.parametrize(
    "convert",
    [lambda table: table, lambda table: table.to_pandas(types_mapper=pd.ArrowDtype), pl.from_arrow],
    ids=["pyarrow", "pandas", "polars"],
)
def test_arrow_columns_that_hold_no_single_value_are_left_out(convert):
    model = fitted(table := convert(ARROW))
    roles = model.columns_.role
    assert roles.drop("vector").tolist() == ["numeric"] * 2 + ["categorical"] + ["left out"] * 4
    assert roles["vector"] == "vectors"
    assert model.columns_.reason[["tags", "address"]].tolist() == ["lists or other objects"] * 2
    assert_array_equal(model.predict(table), LARGE)


NAMES = {
    "numbers and their text": ["7", 7, 0.5],
    "flags": [False, True, "kind"],
    "blanks": [np.nan, "", " "],
    "fractions": [0.5, np.nan, 2.5],
    "pairs": [("a", "x"), ("a", "y"), ("b", "")],
    "days": pd.date_range("2024-01-01", periods=3),
    "attributes": ["columns", "shape", "file"],
}


@pytest.mark.parametrize("names", NAMES.values(), ids=NAMES)
def test_odd_names(names, tmp_path):
    frame = PLAIN.set_axis(pd.Index(names), axis="columns")
    model = fitted(frame)
    assert model.columns_.role.tolist() == ["numeric", "numeric", "categorical"]
    assert "Cluster 1" in str(model)
    gpuclust.save(model, tmp_path / "model")
    again = gpuclust.load(tmp_path / "model").assign(frame.iloc[:, ::-1])
    pd.testing.assert_frame_equal(again, fitted(PLAIN).assign(PLAIN))
    assert fitted(frame, ignore=[names[0]]).columns_.reason.iloc[0] == "ignored"


@pytest.mark.parametrize("edit", [{"unit": 5}, {"decimal": ";"}])
def test_a_model_file_with_an_impossible_spelling_is_refused(edit, tmp_path):
    model = fitted(PLAIN)
    model.summary_["columns"]["mass"] |= edit
    gpuclust.save(model, tmp_path / "model")
    with pytest.raises(ValueError, match=next(iter(edit))):
        gpuclust.load(tmp_path / "model")


TYPES = {
    **{name: name for name in ("uint8", "uint64", "float16", "longdouble", "Int8", "Float32")},
    "sparse": pd.SparseDtype(int, 10),
    "Arrow": pd.ArrowDtype(pa.uint16()),
}


@pytest.mark.parametrize(
    "column",
    [
        *(pytest.param(PLAIN["size"].astype(dtype), id=name) for name, dtype in TYPES.items()),
        pytest.param(PLAIN["size"].map(Decimal), id="Decimal"),
        pytest.param(PLAIN["size"].map(Fraction), id="Fraction"),
        pytest.param([Decimal(x) if x % 2 else float(x) for x in PLAIN["size"].tolist()], id="mix"),
        pytest.param(
            PLAIN["size"].map(Decimal).astype(pd.ArrowDtype(pa.decimal128(9, 2))), id="decimal128"
        ),
    ],
)
def test_odd_number_types(column, tmp_path):
    frame = PLAIN.assign(size=column)
    model = fitted(frame)
    pd.testing.assert_frame_equal(model.assign(frame), fitted(PLAIN).assign(PLAIN))
    gpuclust.save(model, tmp_path / "model")
