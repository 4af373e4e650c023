"""Files as other programs really write them."""

import csv
import gzip
import io
import random
import warnings

import duckdb
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter

from gpuclust import read_table
from gpuclust.io.cells.store import connect
from gpuclust.io.formats import delimited
from gpuclust.io.reading import load_table
from gpuclust.io.source import Hints, unique_names
from tests.io.sheets import as_csv, as_xlsx

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def as_parquet(names, *columns):
    data = io.BytesIO()
    pq.write_table(pa.table(list(map(pa.array, columns)), names), data)
    return data.getvalue()


def merged_book(rows, *ranges):
    data = io.BytesIO()
    with xlsxwriter.Workbook(data, {"in_memory": True}) as book:
        sheet = book.add_worksheet()
        for cells in ranges:
            sheet.merge_range(cells, "")
        for i, row in enumerate(rows):
            sheet.write_row(i, 0, row)
    return data.getvalue()


TEAMS = [["Team", "W", "L", "W", "W_2"], ["x", 1, 2, 3, 4], ["y", 5, 6, 7, 9]]


@pytest.mark.parametrize(
    "content",
    [as_csv(TEAMS), as_xlsx(TEAMS), as_parquet(TEAMS[0], *zip(*TEAMS[1:], strict=True))],
    ids=["csv", "xlsx", "parquet"],
)
def test_repeated_names_are_numbered(read, content):
    with pytest.warns(UserWarning, match="repeated names are numbered: 'W_3'$"):
        frame = read(content)
    assert list(frame.columns) == ["Team", "W", "L", "W_3", "W_2"]
    assert frame.to_numpy().tolist() == TEAMS[1:]


def test_numbered_names_never_collide():
    rng = random.Random(0)
    for _ in range(200):
        header = rng.choices(["a", "a_2", "a_3", "a_2_2", "", "column1"], k=6)
        names = unique_names(header)
        assert len(set(names)) == 6
        assert set(header) - {""} <= set(names)


def test_row_names_as_r_writes_them(read):
    with pytest.warns(UserWarning, match="first column is taken for row names"):
        frame = read('"x"\t"y"\n"1"\t5.1\t3.5\n"2"\t4.9\t3\n"3"\t4.7\t3.2\n')
    assert frame.to_dict("list") == {"column1": [1, 2, 3], "x": [5.1, 4.9, 4.7], "y": [3.5, 3, 3.2]}


@pytest.mark.parametrize("header", [None, 1])
@pytest.mark.parametrize(("names", "rows"), [("", ","), ("", ",,"), (",", ""), (",,,", ",")])
def test_separators_after_each_row_or_after_the_header(read, names, rows, header):
    frame = read(f"a,b,c{names}\n1,2,3{rows}\n3,4,4{rows}\n5,7,0{rows}\n", header=header)
    assert frame.to_dict("list") == {"a": [1, 3, 5], "b": [2, 4, 7], "c": [3, 4, 0]}


def test_a_title_as_wide_as_the_filled_columns_is_no_header(read):
    with pytest.warns(UserWarning, match="line 2 is read as the header"):
        frame = read("Station,Oslo\nday,rain,\n1,0.5,\n2,1.5,\n4,0,\n")
    assert frame.to_dict("list") == {"day": [1, 2, 4], "rain": [0.5, 1.5, 0]}


def test_years_under_a_header_with_gaps_are_no_row_in_silence(read):
    content = "region,kind,Sales,\n,,2020,2021\nNorth,a,5,7\nSouth,b,3,9\nWest,a,4,1\n"
    with pytest.warns(UserWarning, match="line 2 is read as data.*--header 2"):
        read(content)
    assert read(content, header=2)["2021"].tolist() == [7, 9, 1]


def test_a_name_keeps_a_space_after_a_quote(read):
    assert list(read('"5"" ,or so" ,b\n1,2\n3,5\n').columns) == ['5" ,or so', "b"]


def test_a_long_cell_leaves_the_limit_of_the_csv_module_alone(read):
    assert len(read(f'a,b\n1,"{"x" * 200_000}"\n2,y\n').b[0]) == 200_000
    with pytest.raises(csv.Error, match="limit"):
        next(csv.reader(["x" * 200_000]))


@pytest.mark.parametrize(("comments", "rows"), [(120, 300), (120, 8), (900, 50)])
def test_a_long_preamble(read, comments, rows):
    lines = [f"# COLUMN c{i}: mass{', in kg, or not' * (i % 40 == 7)}" for i in range(comments)]
    lines += ["name,mass,radius", *(f"p{i},{i / 4},{i % 7}" for i in range(rows))]
    with pytest.warns(UserWarning, match=f"line {comments + 1} is read as the header"):
        frame = read("\n".join(lines))
    assert frame.mass.tolist() == [i / 4 for i in range(rows)]


def test_ditto_marks_do_not_join_rows_in_silence(read):
    with pytest.warns(UserWarning, match="one row of lines 3 to 4.*ditto"):
        read('item\tshop\tprice\ntea\tAldi\t1\nmilk\t"\t2\neggs\t"\t3\nrice\tLidl\t4\n')


def test_a_list_of_choices_is_no_fraction_in_silence(read):
    with pytest.warns(UserWarning, match="column 'choices'.*--categorical 'choices'"):
        read('age,score,choices\n31,0.5,"1,3"\n45,1.25,2\n27,2.5,"2,4"\n')


@pytest.mark.parametrize("write", [as_csv, as_xlsx])
def test_points_that_may_mark_thousands(read, write):
    content = write([["town", "sales"], ["Ulm", 980], ["Bonn", "1.250"], ["Kiel", "12.500"]])
    with pytest.warns(UserWarning, match=r"'1.250', where '.' may mark thousands \(--decimal ,\)"):
        assert read(content).sales.tolist() == ["980", "1.250", "12.500"]
    assert read(content, decimal=",").sales.tolist() == [980, 1250, 12500]
    assert read(content, decimal=".").sales.tolist() == [980, 1.25, 12.5]


@pytest.mark.parametrize("cells", ["1.250 2.500 0", "1.125 7 2.375", "1.250 980 0.5", "1.250 1980"])
def test_three_decimals_alone_are_no_thousands(read, cells):
    frame = read("\n".join(["x", *cells.split()]))
    assert frame.x.tolist() == list(map(float, cells.split()))


@pytest.mark.parametrize("code", [-1, -999, 999])
def test_a_code_for_no_data_makes_no_thousands(read, code):
    frame = read(f"latitude,depth\n48.850,1.125\n{code},2.250\n47.312,3.875\n")
    assert frame.to_dict("list") == {
        "latitude": [48.85, code, 47.312],
        "depth": [1.125, 2.25, 3.875],
    }


def test_a_sheets_number_keeps_its_value_beside_text_in_another_notation(read):
    rows = [
        ["length", "price"],
        [1.234, "1.200,50"],
        ["NA", "980,00"],
        [2.125, 7.125],
        [3, "2.300"],
    ]
    frame = read(as_xlsx(rows))
    assert frame.length.fillna(0).tolist() == [1.234, 0, 2.125, 3]
    assert frame.price.tolist() == [1200.5, 980, 7.125, 2300]


def test_a_merged_cell_counts_in_each_of_its_rows(read):
    rows = [["region", "a"], [], ["North", 1], ["", 3], ["", 5], ["South", 7], ["", 9]]
    with pytest.warns(UserWarning, match="row 2 holds no values"):
        frame = read(merged_book(rows, "A1:A2", "B1:B2", "A3:A5", "A6:A7"))
    assert frame.region.tolist() == ["North"] * 3 + ["South"] * 2


@pytest.mark.parametrize("parts", [(2020, 2021), ("Q1", "Q2")])
@pytest.mark.parametrize(
    "write", [as_csv, lambda rows: merged_book(rows, "A1:A2", "B1:C1", "D1:E1")]
)
def test_a_header_of_two_rows(read, write, parts):
    rows = [["Ulm", 1, 2, 3, 4], ["Bonn", 3, 4, 5, 6], ["Kiel", 5, 7, 1, 1]]
    with pytest.warns(UserWarning, match="2 and the one above it are read as one header"):
        frame = read(write([["city", "Sales", "", "Cost", ""], ["", *parts, *parts], *rows]))
    assert list(frame.columns) == ["city", *(f"{a} {b}" for a in ("Sales", "Cost") for b in parts)]
    assert frame.to_numpy().tolist() == rows


def test_parquet_names_keep_their_case_beside_nested_columns(read, tmp_path):
    names = ["t", "deep", "T", "T_1"]
    content = as_parquet(names, [1, 2], [{"t": [1], "u": 2}] * 2, [3, 4], [5, 6])
    for frame in read(content, "t.parquet"), read_table(tmp_path):
        assert list(frame.columns) == names
        assert frame["T"].tolist() == [3, 4]


@pytest.mark.parametrize(
    ("log", "kind"),
    [
        ("_delta_log/0.json", "Delta"),
        ("metadata/v1.metadata.json", "Iceberg"),
        (".hoodie/a", "Hudi"),
    ],
)
def test_a_table_with_a_history_is_refused(tmp_path, log, kind):
    (tmp_path / "part.parquet").write_bytes(as_parquet(["x"], [1, 2]))
    (tmp_path / log).parent.mkdir()
    (tmp_path / log).touch()
    with pytest.raises(ValueError, match=f"{kind} table, whose files also hold deleted"):
        read_table(tmp_path)


def test_notes_beside_the_files_make_no_iceberg_table(tmp_path):
    (tmp_path / "part.parquet").write_bytes(as_parquet(["x"], [1, 2]))
    (tmp_path / "part.metadata.json").write_text("{}")
    assert read_table(tmp_path).x.tolist() == [1, 2]


def test_linked_folders_are_read_once_each(tmp_path):
    table = tmp_path / "table"
    for folder, x in (table / "b", 1), (tmp_path / "elsewhere", 2):
        folder.mkdir(parents=True)
        (folder / "part.parquet").write_bytes(as_parquet(["x"], [x]))
    for name, target in {"a": "table/b", "c": "elsewhere", "d": "elsewhere", "up": "."}.items():
        (table / name).symlink_to(tmp_path / target)
    assert read_table(table).x.tolist() == [1, 2]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"$FL2@(#) SPSS DATA FILE\xff\0", "the SPSS file is damaged"),
        (b"<stata_dta><header>\xff\0", "the Stata file is damaged"),
        (b"SQLite format 3\0\x10\0", "SQLite files cannot be read"),
        (b"ARROW1\0\0\xff\xff", "Arrow files cannot be read"),
        (b"\x89HDF\r\n\x1a\n\0", "HDF5 files cannot be read"),
        (gzip.compress(b"RDX3\nX\n\0\0"), "R data files cannot be read"),
        (b"\xd0\xcf\x11\xe0" + bytes(600) + "EncryptedPackage".encode("utf-16-le"), "a password"),
        (b"PK\x03\x04" + bytes(99), "another kind of archive"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_of_another_kind_is_named(read, content, message):
    with pytest.raises(ValueError, match=message):
        read(content, "data")


def test_a_wrong_encoding_is_not_advised_again(read):
    with pytest.raises(ValueError, match="line 2 is not CP1252 text") as caught:
        read("a,b\nxΏ,1\n".encode(), encoding="cp1252")
    assert "--encoding utf-8" in str(caught.value)
    assert "--encoding cp1252" not in str(caught.value)


@pytest.mark.parametrize(
    "content", ["x\n7\n".encode("utf-16-le"), "\ufeffx\n7\n".encode("utf-16-be")]
)
def test_utf16_in_either_order(read, content):
    assert read(content, encoding="utf-16").to_dict("list") == {"x": [7]}


def test_what_the_csv_module_writes_comes_back_in_batches_of_any_size(tmp_path, monkeypatch):
    rng = random.Random(0)
    for trial in range(25):
        monkeypatch.setattr(delimited, "_BATCH_CELLS", rng.choice([1, 7, 1000]))
        monkeypatch.setattr(delimited, "_CHARACTERS", rng.choice([5, 1000]))
        words = [
            "".join(["w", *rng.choices('ab ,;"\né', k=rng.randint(0, 5)), "w"]) for _ in range(20)
        ]
        rows = [[word, i, rng.choice("uv")] for i, word in enumerate(words)]
        path = tmp_path / "t.csv"
        with path.open("w", encoding="utf-8", newline="") as file:
            style = {"delimiter": rng.choice(",;\t|"), "quoting": trial % 3}
            csv.writer(file, **style).writerows([["word", "n", "level"], *rows])
        with warnings.catch_warnings(action="ignore"):
            table = load_table(path, hints=Hints(header=1))
        assert table.values.to_numpy().tolist() == rows
        heights = pd.Series([1 + word.count("\n") for word in words])
        assert table.lines.tolist() == (2 + heights.cumsum() - heights).tolist()


def test_a_cell_may_hold_a_long_document(read):
    document = "é, " * 1_000_000 + "end"
    assert read(as_csv([["text", "x"], [document, 1], ["b", 2]])).text[0] == document


def test_duckdb_keeps_to_our_threads_and_to_the_free_memory(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    monkeypatch.setattr("gpuclust.io.cells.store.free_host_memory", lambda: 1e7)
    connection = connect()
    assert connection.sql("SELECT current_setting('threads')").fetchall() == [(1,)]
    with pytest.raises(duckdb.OutOfMemoryException):
        connection.execute("CREATE TABLE t AS SELECT random() FROM range(5_000_000)")


def test_a_stray_nul_is_named(read):
    with pytest.raises(ValueError, match=r"line 3 is not UTF-8 text \(it has a NUL\)"):
        read(b"a,b\nx,1\ny\0,2\n")
