"""SPSS, Stata and SAS files. pandas, which shares no code with the reader, writes Stata's."""

import datetime as dt
import gzip
import sys
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pyreadstat
import pytest

from gpuclust import read_table
from gpuclust.io.reading import load_table
from gpuclust.io.writing import write_rows
from gpuclust.table.columns import Columns

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

FRAME = pd.DataFrame({"zip": ["01234", "80331", "10115"], "x": [1.5, np.nan, -2], "n": [3, 1, 3]})
WRITERS = {
    "t.sav": pyreadstat.write_sav,
    "t.zsav": lambda frame, path: pyreadstat.write_sav(frame, path, compress=True),
    "t.dta": lambda frame, path: frame.to_stata(path, write_index=False, version=118),
    "old.dta": lambda frame, path: frame.to_stata(path, write_index=False, version=114),
    "t.xpt": pyreadstat.write_xport,
}


@pytest.fixture
def spss(tmp_path):
    def spss(values, labels, **options):
        frame = pd.DataFrame({"q": values})
        path = tmp_path / "t.sav"
        pyreadstat.write_sav(frame, str(path), variable_value_labels={"q": labels}, **options)
        return path

    return spss


@pytest.mark.parametrize("name", WRITERS)
def test_each_format_by_name_and_by_content(read, tmp_path, name):
    WRITERS[name](FRAME, str(tmp_path / name))
    pd.testing.assert_frame_equal(read_table(tmp_path / name), FRAME)
    pd.testing.assert_frame_equal(read(gzip.compress((tmp_path / name).read_bytes()), "t"), FRAME)


@pytest.mark.parametrize("name", WRITERS)
def test_a_file_cut_short_is_refused(read, tmp_path, name):
    WRITERS[name](pd.concat([FRAME] * 100), str(tmp_path / name))
    data = (tmp_path / name).read_bytes()
    for size in 30, len(data) // 2 + 1:
        with pytest.raises(ValueError, match=f"{name}: the (SPSS|Stata|SAS) file is damaged"):
            read(data[:size], name)


def test_a_missing_extra_is_named(read, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyreadstat", None)
    with pytest.raises(ValueError, match="Stata files need pyreadstat; install gpuclust's stats"):
        read(b"<stata_dta>", "t.dta")


def test_statas_labels_dates_and_floats_are_read_and_written_back(tmp_path):
    frame = pd.DataFrame(
        {
            "size": pd.Categorical(["small", None, "größer"], ["small", "größer"]),
            "day": pd.to_datetime(["2024-02-29", None, "1999-01-01"]),
            "single": np.float32([0.1, 2, np.nan]),
            "n": [1, np.nan, 3],
        }
    )
    frame.to_stata(tmp_path / "t.dta", write_index=False, version=118, convert_dates={"day": "td"})
    table = load_table(tmp_path / "t.dta")
    pd.testing.assert_frame_equal(table.values, frame.astype({"day": "datetime64[us]"}))
    write_rows(tmp_path / "out.csv", table, {})
    lines = (tmp_path / "out.csv").read_text("utf-8").splitlines()
    assert lines[1:] == ["small,2024-02-29,0.1,1", ",,2.0,", "größer,1999-01-01,,3"]


def test_times_of_day_are_text(tmp_path):
    pyreadstat.write_sav(pd.DataFrame({"t": [dt.time(9, 30), None]}), str(tmp_path / "t.sav"))
    assert read_table(tmp_path / "t.sav").t.fillna("").tolist() == ["09:30:00", ""]


def test_ordinal_labels_keep_their_order_and_their_values(spss):
    labels = {1: "never", 2: "often", 5: "always", 9: "refused"}
    options = {"variable_measure": {"q": "ordinal"}, "missing_ranges": {"q": [9]}}
    table = load_table(spss([5, 1, 9, 2], labels, **options))
    expected = pd.Categorical(
        ["always", "never", None, "often"], ["never", "often", "always"], True
    )
    pd.testing.assert_series_equal(table.values.q, pd.Series(expected, name="q"))
    np.testing.assert_array_equal(Columns(table).numbers("q").values, [5, 1, np.nan, 2])


def test_stata_does_not_say_which_labels_are_ordered_so_they_must_show_it(tmp_path):
    ordered = {
        "health": ["poor", "fair", "good"],
        "age": ["under 18", "18-64", "65+"],
        **{f"q{i}": ["not me", "partly me", "just like me"] for i in range(3)},
    }
    others = {"region": ["north", "south", "high plains"], "till": ["till 1", "till 2", "till 3"]}
    frame = pd.DataFrame({name: pd.Categorical(x, x) for name, x in (ordered | others).items()})
    frame.to_stata(tmp_path / "t.dta", write_index=False)
    found = read_table(tmp_path / "t.dta")
    levels = {name: x.cat.categories.tolist() for name, x in found.items() if x.cat.ordered}
    assert levels == ordered


@pytest.mark.parametrize(
    ("last", "measure", "is_ordered"),
    [(3, "scale", True), (3, "nominal", False), (9, "scale", False)],
)
def test_degrees_are_ordered_unless_spss_or_their_values_deny_it(spss, last, measure, is_ordered):
    labels = {1: "low", 2: "high", last: "other"}
    path = spss(list(labels), labels, variable_measure={"q": measure})
    assert read_table(path).q.cat.ordered == is_ordered


def test_numbers_with_a_labelled_code_stay_numbers_with_a_warning(spss):
    with pytest.warns(UserWarning, match="labels in 'q'.* 99 for 'refused'"):
        assert read_table(spss([31, 99, 45], {99: "refused"})).q.tolist() == [31, 99, 45]
    assert read_table(spss([31, 45], {99: "refused"})).q.tolist() == [31, 45]


def test_values_that_share_a_label_stay_apart(spss):
    labels = {1: "yes", 8: "other", 9: "other"}
    assert read_table(spss([9, 1, 8], labels)).q.tolist() == ["other (9)", "yes", "other (8)"]
    assert read_table(spss([9, 1], labels)).q.tolist() == ["other (9)", "yes"]


def test_labels_of_text_and_labels_that_spell_numbers(spss):
    cells = read_table(spss(["m", "x", ""], {"m": "male"})).q
    assert cells.astype(object).fillna("blank").tolist() == ["male", "x", "blank"]
    assert read_table(spss([1, 2, 3], {1: "1", 2: "2", 3: "3+"})).q.tolist() == ["1", "2", "3+"]


@pytest.mark.parametrize("catalog", ["t.sas7bcat", "formats.sas7bcat"])
def test_sas_labels_come_from_a_catalog_beside_the_file(tmp_path, monkeypatch, catalog):
    """No library writes catalogs, so a sound one is stood in for."""
    path = tmp_path / "t.xpt"
    pyreadstat.write_xport(FRAME, str(path), variable_format={"n": "SIZE"})
    (tmp_path / catalog).write_bytes(b"no catalog")
    with pytest.raises(ValueError, match=f"the catalog {catalog} is damaged"):
        read_table(path)
    formats = SimpleNamespace(value_labels={"SIZE": {1.0: "small", 3.0: "large"}})
    monkeypatch.setattr(pyreadstat, "read_sas7bcat", lambda *_, **__: (None, formats))
    assert read_table(path).n.tolist() == ["large", "small", "large"]
