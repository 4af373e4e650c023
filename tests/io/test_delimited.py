import gzip
import io
import random
import warnings

import numpy as np
import pandas as pd
import pytest

from gpuclust import read_table
from gpuclust.io.formats.delimited import parse_delimited
from gpuclust.io.source import Hints

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

CLEAN = "name,spend,visits\nAnn,44992.81,3\nZoë,-1.5,12\nBo,0.25,7\n"
EXPECTED = pd.DataFrame(
    {"name": ["Ann", "Zoë", "Bo"], "spend": [44992.81, -1.5, 0.25], "visits": [3, 12, 7]}
)
SAME = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
    "bom": "\ufeff" + CLEAN,
    "gzip": gzip.compress(CLEAN.encode()),
    "no last line end": CLEAN.rstrip(),
    "blank lines": "\n" + CLEAN.replace("\n", "\n\n"),
    "lines of spaces": CLEAN.replace("\n", "\n  \n") + " ",
    "padded": CLEAN.replace(",", "  ,  "),
    "padded quotes": CLEAN.replace("Ann,", '  "Ann"  ,'),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": 'name,spend,visits\nAnn,"44992,81",3\nZoë,"-1,5",12\nBo,"0,25",7\n',
    "empty last column and rows": CLEAN.replace("\n", ",\n") + ",,,\n,,,\n",
    "typographic minus": CLEAN.replace("-", "\u2212"),
}


@pytest.mark.parametrize("content", SAME.values(), ids=SAME)
def test_everyday_forms_give_the_clean_result(read, content):
    pd.testing.assert_frame_equal(read(content), EXPECTED)


@pytest.mark.parametrize("title", ["Sales\n", "Sales,,\n,,\n", "Sales, 2024\n\n", "# a\n# b\n"])
def test_a_title_is_skipped_with_a_warning(read, title):
    with pytest.warns(UserWarning, match=f"line {title.count(chr(10)) + 1} is read as the header"):
        pd.testing.assert_frame_equal(read(title + CLEAN), EXPECTED)


@pytest.mark.parametrize(
    "content", ["Ann,1.5\nBo,2\nDi,7\n", "1,5;2,5\n3,5;4\n1;9,5\n", "y,n\nn,n\ny,y\n", "4\n9\n2\n"]
)
def test_without_a_header_the_first_row_is_kept(read, content):
    with pytest.warns(UserWarning, match="line 1 looks like data"):
        frame = read(content)
    assert (len(frame), frame.columns[0]) == (3, "column1")


@pytest.mark.parametrize("header", ["country,2019,2021", "id,0,1"])
def test_years_and_positions_can_be_names(read, header):
    with pytest.warns(UserWarning, match="line 1 is read as the header"):
        assert list(read(f"{header}\nDE,1.5,2\nFR,3,4\n").columns) == header.split(",")


def test_category_text_is_kept(read):
    frame = read("country,pet,zip,x\nNA,None,01234,1\nDE,cat,80331,2\nNA,,10115,3\n")
    assert frame["country"].tolist() == ["NA", "DE", "NA"]
    assert frame["pet"].fillna("blank").tolist() == ["None", "cat", "blank"]
    assert frame["zip"].tolist() == ["01234", "80331", "10115"]


@pytest.mark.parametrize("blank", ["", " ", '""', "NA", "?", "n/a", "NaN", "NULL"])
def test_blanks_among_numbers(read, blank):
    np.testing.assert_array_equal(read(f"a,x\nu,1\nv,{blank}\nw,3\n")["x"], [1, np.nan, 3])


def test_quoted_cells_hold_separators_quotes_and_line_breaks(read):
    frame = read('a,x\n"u, ""v""\n\nw",1\n5" disk,2\n#3,3\n')
    assert frame["a"].tolist() == ['u, "v"\n\nw', '5" disk', "#3"]


def test_numbers_are_exact(read):
    frame = read("big,small\n9007199254740993,0.1234567890123456789\n1,1e-300\n")
    assert frame["big"][0] == 9007199254740993
    assert frame["small"].tolist() == [0.1234567890123456789, 1e-300]


def test_one_column_with_decimal_commas(read):
    assert read("spend\n44992,81\n3,5\n2,25\n")["spend"].tolist() == [44992.81, 3.5, 2.25]


def test_another_column_settles_what_a_comma_means(read):
    assert read("a;b\n1,234;0,5\n2,345;1,25\n")["a"].tolist() == [1.234, 2.345]


@pytest.mark.parametrize("cell", ["#DIV/0!", '"1,234"', "12 kg", "inf", "1e999", "$5", "1_000"])
def test_a_nearly_numeric_column_names_its_cell(read, cell):
    with pytest.warns(UserWarning, match="column 'x' is kept as text: line 6 has"):
        frame = read(f'a,x\n"t\nu",1\n\nv,2\nw,{cell}\n')
    assert frame["x"].tolist() == ["1", "2", cell.strip('"')]


def test_a_point_is_not_trusted_beside_decimal_commas(read):
    with pytest.warns(UserWarning, match="line 2 has '1.234', where '.' may mark thousands"):
        read("a;b\n1.234;0,5\n980;1,25\n")


def test_skipped_and_suspect_rows_are_reported(read):
    with pytest.warns(UserWarning, match="line 3 holds no values"):
        read("a,x\nu,1\n,\nv,2\n")
    with pytest.warns(UserWarning, match="line 3 holds no values"):
        read("x\n1\n\n2\n")
    with pytest.warns(UserWarning, match="line 5 looks like a row of totals"):
        assert len(read(CLEAN + "Total,44991.56,22\n")) == 4


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN + "Di,1\n", "line 5 has 2 cells but line 1 has 3"),
        (CLEAN + "Di,1,5,2\nEd,1,1\n", "line 5 has 4 cells"),
        (CLEAN + "Di,1,1\n" * 500 + "Ed,1,1,\n", "line 505 has 4 cells"),
        ("x,y\n1,5,2,5\n3,5,4,5\n7,1,2,2\n", "line 2 has 4 cells but line 1 has 2"),
        ("x,y\nr1,1,2\nr1,3,4\nr3,5,7\n", "line 2 has 3 cells but line 1 has 2"),
        (CLEAN + '"Di,1,1\nEd,1,1\n', "line 5: a cell opens a quote"),
        ("x,y\n", "no rows below the header"),
        (" \n", "empty"),
        (CLEAN.encode("cp1252"), "line 3 is not UTF-8"),
        (CLEAN.encode("utf-16"), "line 1 is not UTF-8"),
        ("x\n1\n".encode("utf-16-le"), "line 1 is not UTF-8"),
        (gzip.compress(CLEAN.encode())[:-12], "gzip file is damaged"),
    ],
    ids=lambda value: value[-30:] if isinstance(value, str) else "bytes",
)
def test_errors_name_the_line_and_the_cause(read, content, message):
    with pytest.raises(ValueError, match=f"table.csv: .*{message}"):
        read(content)


def test_a_path_is_one_local_file(read, tmp_path):
    read("x\n5\n6\n", "sales1.csv")
    assert read("x\n7\n", "sales[1].csv")["x"].tolist() == [7]
    with pytest.raises(FileNotFoundError):
        read_table(tmp_path / "*.csv")
    with pytest.raises(ValueError, match="save the table as CSV"):
        read(b"{}", "rows.json")


def test_damaged_text_gives_a_row_for_each_line_number_or_a_value_error():
    rng = random.Random(0)
    for _ in range(150):
        text = list(CLEAN)
        for _ in range(rng.randint(1, 4)):
            at = rng.randrange(len(text))
            text[at : at + rng.randint(0, 6)] = rng.choice([*'",;\t\n .0?\ufeff', '""', ""])
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            try:
                table = parse_delimited(io.StringIO("".join([*text, "\n"])), Hints())
            except ValueError as error:
                message = str(error)
            else:
                message = "line"
                assert len(table.values) == table.store.n_rows == len(table.lines)
        assert "line" in message


@pytest.mark.parametrize("line", [2, 2000, 3335, 3336, 3337, 8000])
def test_a_long_plain_file_is_checked_line_by_line(read, line):
    lines = ["a,b,c", *(f"{i},x{i % 3},{i / 4}" for i in range(8000))]

    def read_with(*odd):
        return read("\n".join([*lines[: line - 1], *odd, *lines[line - 1 :]]))

    clean = read_with()
    for empty in ("", ",,", " , ,\xa0"):
        with warnings.catch_warnings(action="ignore"):
            pd.testing.assert_frame_equal(read_with(empty), clean)
    assert read_with('7,"x,\ny",1.5').b[line - 2] == "x,\ny"
    with pytest.raises(ValueError, match=f"line {line} has 2 cells"):
        read_with("1,x", "2,x,3.5,4")
